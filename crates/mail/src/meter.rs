//! A count over a rolling window. No I/O.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// What is counted is forgotten up to one of these late, and never early.
const SLICES: i64 = 96;

/// By the millisecond at which each slice ends.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Meter(BTreeMap<i64, u32>);

impl Meter {
    /// The error is how long to wait.
    pub(crate) fn spend(&mut self, limit: u32, window: Duration, now: Timestamp) -> Result<(), Duration> {
        let (now, span) = (now.as_millisecond(), window.as_millis() as i64);
        self.0.retain(|end, _| end + span > now);
        if self.0.values().sum::<u32>() >= limit {
            return Err(self.0.keys().next().map_or(window, |end| Duration::from_millis((end + span - now) as u64)));
        }
        let slice = (span / SLICES).max(1);
        *self.0.entry(now - now.rem_euclid(slice) + slice).or_default() += 1;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::terms::DAY;

    #[test]
    fn no_day_holds_more_than_the_limit_and_the_limit_is_nearly_reached() {
        let mut meter = Meter::default();
        let seconds = (0..10 * 86_400).step_by(61);
        let taken: Vec<_> =
            seconds.filter(|at| meter.spend(50, DAY, Timestamp::from_second(*at).unwrap()).is_ok()).collect();
        assert!(taken.windows(51).all(|run| run[50] - run[0] >= 86_400));
        assert_eq!(taken.len(), 500);
    }
}
