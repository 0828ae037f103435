//! The figures of one stretch of work, taken in the same way for the floor and for the node.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::process::{self, ProcessGroup};

#[derive(Debug, Clone)]
pub(crate) struct Measurement {
    pub messages: u64,
    pub elapsed: Duration,
    pub p50: Duration,
    pub p99: Duration,
    /// By process group, for all the messages together.
    pub cpu: Vec<(&'static str, Duration)>,
}

impl Measurement {
    /// Times `work`, which returns the latency of each message that it completed.
    pub(crate) async fn take(
        groups: &[ProcessGroup],
        work: impl Future<Output = Result<Vec<Duration>>>,
    ) -> Result<Self> {
        let before = cpu_times(groups)?;
        let start = Instant::now();
        let mut latencies = work.await?;
        let elapsed = start.elapsed();
        let cpu = cpu_times(groups)?
            .into_iter()
            .zip(before)
            .map(|((name, after), (_, before))| (name, after.saturating_sub(before)))
            .collect();
        latencies.sort_unstable();
        let latency = |percent| percentile(&latencies, percent).context("no message was completed");
        Ok(Self { messages: latencies.len() as u64, elapsed, p50: latency(50)?, p99: latency(99)?, cpu })
    }

    /// One that took a second.
    #[cfg(test)]
    pub(crate) fn of(messages: u64, p50_micros: u64, p99_micros: u64) -> Self {
        let [p50, p99] = [p50_micros, p99_micros].map(Duration::from_micros);
        Self { messages, elapsed: Duration::from_secs(1), p50, p99, cpu: Vec::new() }
    }

    /// Messages a second.
    pub(crate) fn rate(&self) -> f64 {
        self.messages as f64 / self.elapsed.as_secs_f64()
    }

    pub(crate) fn cpu_per_message(&self, group: &str) -> Option<Duration> {
        let (_, total) = self.cpu.iter().find(|(name, _)| *name == group)?;
        Some(total.div_f64(self.messages as f64))
    }
}

fn cpu_times(groups: &[ProcessGroup]) -> Result<Vec<(&'static str, Duration)>> {
    let mut times = groups.iter().map(|group| Ok((group.name, group.cpu_time()?))).collect::<Result<Vec<_>>>()?;
    times.push(("load", process::own_cpu_time()?));
    Ok(times)
}

/// By nearest rank.
pub(crate) fn percentile(sorted: &[Duration], percent: usize) -> Option<Duration> {
    sorted.get((sorted.len() * percent).div_ceil(100).checked_sub(1)?).copied()
}

/// NaN for no values, which meets no target.
pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut sorted: Vec<f64> = values.into_iter().collect();
    sorted.sort_by(f64::total_cmp);
    match (sorted.get(sorted.len().saturating_sub(1) / 2), sorted.get(sorted.len() / 2)) {
        (Some(low), Some(high)) => low.midpoint(*high),
        _ => f64::NAN,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_by_nearest_rank() {
        let sorted: Vec<_> = (1..=200).map(Duration::from_millis).collect();
        assert_eq!(percentile(&sorted, 50), Some(Duration::from_millis(100)));
        assert_eq!(percentile(&sorted, 99), Some(Duration::from_millis(198)));
        assert_eq!(percentile(&sorted[..1], 99), Some(Duration::from_millis(1)));
        assert_eq!(percentile(&[], 50), None);
    }

    #[test]
    fn median_takes_odd_and_even_counts() {
        assert_eq!(median([9.0, 1.0, 2.0]), 2.0);
        assert_eq!(median([4.0, 1.0]), 2.5);
        assert!(median([]).is_nan());
    }
}
