//! A scenario's runs as tables of medians, and the verdict on its targets.

use std::fmt;

use crate::{
    floor::BATCH,
    measure::{Measurement, median},
    node::{NodeFigures, PACED_RATE, Phase},
    scenario::Run,
    table::{Row, Target, cell, mib, millis, write_cpu, write_line},
};

/// Of the floor in batches, for the saturated node.
const MIN_THROUGHPUT_RATIO: f64 = 1.0 / 3.0;
/// Of the floor's median one at a time, for the paced node's median.
const MAX_LATENCY_RATIO: f64 = 5.0;

pub(crate) struct Report {
    title: &'static str,
    runs: Vec<Run>,
}

impl Report {
    pub(crate) fn new(title: &'static str) -> Self {
        Self { title, runs: Vec::new() }
    }

    pub(crate) fn add(&mut self, run: Run) {
        self.runs.push(run);
    }

    /// None when only the floor was measured.
    pub(crate) fn targets(&self) -> Vec<Target> {
        if self.nodes().next().is_none() {
            return Vec::new();
        }
        let [one_at_a_time, batched, paced, saturated] = self.rows();
        let throughput = saturated.median(Measurement::rate) / batched.median(Measurement::rate);
        let latency = paced.median(|run| millis(run.p50)) / one_at_a_time.median(|run| millis(run.p50));
        vec![
            Target {
                met: throughput >= MIN_THROUGHPUT_RATIO,
                finding: format!(
                    "throughput is {throughput:.3} of the floor in batches (target: at least {MIN_THROUGHPUT_RATIO:.3})"
                ),
            },
            Target {
                met: latency <= MAX_LATENCY_RATIO,
                finding: format!(
                    "paced p50 is {latency:.2} times the floor's one at a time (target: at most {MAX_LATENCY_RATIO})"
                ),
            },
        ]
    }

    fn nodes(&self) -> impl Iterator<Item = &NodeFigures> {
        self.runs.iter().filter_map(|run| run.node.as_ref())
    }

    fn rows(&self) -> [Row<'_>; 4] {
        let floor =
            |label, pick: fn(&Run) -> &Measurement| Row { label, measurements: self.runs.iter().map(pick).collect() };
        let node = |label, pick: fn(&NodeFigures) -> &Phase| Row {
            label,
            measurements: self.nodes().map(|node| &pick(node).measurement).collect(),
        };
        [
            floor("floor, one at a time".to_owned(), |run| &run.floor.one_at_a_time),
            floor(format!("floor, batches of {BATCH}"), |run| &run.floor.batched),
            node(format!("node, paced at {PACED_RATE}/s"), |node| &node.paced),
            node("node, saturated".to_owned(), |node| &node.saturated),
        ]
    }

    /// For each of the rows.
    fn store_reads(&self) -> [Option<f64>; 4] {
        let of = |pick: fn(&NodeFigures) -> &Phase| median(self.nodes().map(|node| pick(node).store_reads as f64));
        [None, None, Some(of(|node| &node.paced)), Some(of(|node| &node.saturated))]
    }

    /// Each router's highest over all runs.
    fn write_peak_memory(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (router, _) in self.nodes().take(1).flat_map(|node| &node.peak_memory) {
            let peaks = self.nodes().flat_map(|node| &node.peak_memory).filter(|(name, _)| name == router);
            let kib = peaks.map(|&(_, kib)| kib).max().unwrap_or_default();
            writeln!(f, "peak memory of {router}: {:.1} MiB", mib(kib))?;
        }
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows: Vec<_> = self.rows().into_iter().filter(|row| !row.measurements.is_empty()).collect();
        writeln!(f, "{}: median of {} run(s)\n", self.title, self.runs.len())?;
        write_line(f, "", ["messages", "messages/s", "p50 ms", "p99 ms", "store reads"])?;
        for (row, store_reads) in rows.iter().zip(self.store_reads()) {
            write_line(f, &row.label, row.speed_cells().into_iter().chain([cell(store_reads, 0)]))?;
        }
        writeln!(f)?;
        write_cpu(f, "CPU µs per message", &rows)?;

        if self.nodes().next().is_some() {
            writeln!(f)?;
        }
        self.write_peak_memory(f)?;
        self.targets().iter().try_for_each(|target| writeln!(f, "{target}"))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::floor::Floor;

    fn measurement(rate: u64, p50_micros: u64) -> Measurement {
        let p50 = Duration::from_micros(p50_micros);
        Measurement { messages: rate, elapsed: Duration::from_secs(1), p50, p99: p50, cpu: Vec::new() }
    }

    /// For runs of a node's saturated rate and paced median, against a floor of 30,000 a second and 1 ms.
    fn verdicts(runs: &[(u64, u64)]) -> Vec<bool> {
        let mut report = Report::new("test");
        let phase = |measurement| Phase { measurement, store_reads: 0 };
        for &(rate, p50_micros) in runs {
            report.add(Run {
                floor: Floor { one_at_a_time: measurement(1000, 1000), batched: measurement(30_000, 8000) },
                node: Some(NodeFigures {
                    paced: phase(measurement(200, p50_micros)),
                    saturated: phase(measurement(rate, 300_000)),
                    peak_memory: Vec::new(),
                }),
            });
        }
        report.targets().iter().map(|target| target.met).collect()
    }

    #[test]
    fn each_target_can_be_missed_alone() {
        assert_eq!(verdicts(&[(10_000, 5000)]), [true, true]);
        assert_eq!(verdicts(&[(9999, 5000)]), [false, true]);
        assert_eq!(verdicts(&[(10_000, 5001)]), [true, false]);
    }

    #[test]
    fn one_lucky_run_meets_no_target() {
        assert_eq!(verdicts(&[(9000, 6000), (29_000, 1000), (9000, 6000)]), [false, false]);
    }
}
