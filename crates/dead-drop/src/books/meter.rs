//! Rates as leaky buckets: each holds one period's allowance, and drains in one period.

use std::time::Duration;

use jiff::Timestamp;
use minicbor::{Decode, Encode};
use switchyard_model::Rate;

/// A meter as it is stored.
#[derive(Debug, Default, Encode, Decode)]
pub(super) struct Reading {
    /// In milliseconds.
    #[n(0)]
    at: i64,
    #[n(1)]
    levels: Vec<f64>,
}

pub(super) struct Meter {
    at: i64,
    buckets: Vec<Bucket>,
}

struct Bucket {
    level: f64,
    capacity: f64,
    drain_per_second: f64,
    counts_bytes: bool,
}

impl Bucket {
    fn cost(&self, bytes: u64) -> f64 {
        if self.counts_bytes { bytes as f64 } else { 1.0 }
    }

    fn time_to_drain(&self, amount: f64) -> Duration {
        Duration::try_from_secs_f64(amount / self.drain_per_second).unwrap_or_default()
    }
}

impl Meter {
    /// `reading` as it stands at `now`, under `scale` times `rates`.
    pub(super) fn new(reading: Reading, rates: &[Rate], scale: f64, now: Timestamp) -> Self {
        // Routers' clocks differ, and one that is behind must not turn the meter back.
        let at = now.as_millisecond().max(reading.at);
        let elapsed = (at - reading.at) as f64 / 1000.0;
        let limits = rates.iter().flat_map(|rate| {
            let limits = [rate.messages.map(|limit| (limit.into(), false)), rate.bytes.map(|limit| (limit, true))];
            limits.into_iter().flatten().map(|(limit, counts_bytes)| (limit, counts_bytes, rate.period()))
        });
        let levels = reading.levels.into_iter().chain(std::iter::repeat(0.0));
        let bucket = |((limit, counts_bytes, period), level): ((u64, bool, Duration), f64)| {
            let capacity = limit as f64 * scale;
            let drain_per_second = capacity / period.as_secs_f64();
            // A level from other rates is cut to these, so that nobody waits longer than a period.
            let level = (level.min(capacity) - elapsed * drain_per_second).max(0.0);
            Bucket { level, capacity, drain_per_second, counts_bytes }
        };
        Self { at, buckets: limits.zip(levels).map(bucket).collect() }
    }

    /// `None` if a request fits now. One that is larger than a bucket fits when that is empty.
    pub(super) fn wait_for(&self, bytes: u64) -> Option<Duration> {
        let overflow = |bucket: &Bucket| (bucket.level + bucket.cost(bytes) - bucket.capacity).min(bucket.level);
        let full = self.buckets.iter().filter(|bucket| overflow(bucket) > 0.0);
        full.map(|bucket| bucket.time_to_drain(overflow(bucket))).max()
    }

    /// From 0 to 1.
    pub(super) fn fullness(&self) -> f64 {
        self.buckets.iter().map(|bucket| bucket.level / bucket.capacity).fold(0.0, f64::max)
    }

    /// The reading after one more request, and how long until it is nil again.
    pub(super) fn add(self, bytes: u64) -> (Reading, Duration) {
        let level = |bucket: &Bucket| (bucket.level + bucket.cost(bytes)).min(bucket.capacity);
        let drains_in = self.buckets.iter().map(|bucket| bucket.time_to_drain(level(bucket))).max();
        (Reading { at: self.at, levels: self.buckets.iter().map(level).collect() }, drains_in.unwrap_or_default())
    }
}
