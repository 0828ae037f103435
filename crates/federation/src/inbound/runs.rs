//! Where each of a peer's runs was first put off. What follows in that run is put off too, or it would pass.

use std::collections::{HashMap, VecDeque};

/// Forgetting one costs at most its order.
const REMEMBERED: usize = 4096;

#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) run: u64,
    pub(super) number: u64,
}

#[derive(Default)]
pub(crate) struct StoppedRuns {
    first_put_off: HashMap<u64, u64>,
    /// In the order of stopping, which is not that of their numbers: a busy run may last for long.
    oldest_first: VecDeque<u64>,
}

impl StoppedRuns {
    pub(super) fn stop_at(&mut self, Place { run, number }: Place) {
        let first = self.first_put_off.entry(run).or_insert_with(|| {
            self.oldest_first.push_back(run);
            number
        });
        *first = number.min(*first);
        if self.oldest_first.len() > REMEMBERED
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.first_put_off.remove(&oldest);
        }
    }

    pub(super) fn holds_back(&self, Place { run, number }: Place) -> bool {
        self.first_put_off.get(&run).is_some_and(|&first| first < number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_follows_in_the_same_run_is_held_back_and_old_stops_are_forgotten() {
        let (mut stopped, at) = (StoppedRuns::default(), |run, number| Place { run, number });
        [9, 5, 7].into_iter().for_each(|number| stopped.stop_at(at(1, number)));
        assert_eq!([at(1, 4), at(1, 6), at(2, 6)].map(|place| stopped.holds_back(place)), [false, true, false]);
        (2..).take(REMEMBERED).for_each(|run| stopped.stop_at(at(run, 0)));
        assert_eq!([at(1, 6), at(2, 6)].map(|place| stopped.holds_back(place)), [false, true]);
        stopped.stop_at(at(0, 5));
        assert!(stopped.holds_back(at(0, 6)));
    }
}
