//! The turns of the deliveries that wait for one allowance. They are spaced as the rates free room, so that a backlog
//! is not all tried again whenever there is room for one.

use std::{cmp::Reverse, time::Duration};

use jiff::Timestamp;
use minicbor::{Decode, Encode};
use switchyard_model::Rate;

use super::{Cost, LONGEST_DEFERRAL, Place, SLOTS, period_of};
use crate::after;

/// A line whose last has not come back this many milliseconds after its turn is taken to be gone.
const PATIENCE: i64 = 3000;
/// Long enough for a backlog to be back in its queue after a change of configuration.
const RELEASE_TIME: Duration = Duration::from_secs(3);
/// Beyond them, the line that ends soonest is forgotten.
const MAX_LINES: usize = 16;

/// A rate's period, messages and bytes.
type Terms = (i64, Option<u32>, Option<u64>);

/// Only a line's end is known.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
struct Line {
    #[n(0)]
    last: (u8, i64),
    /// In milliseconds.
    #[n(1)]
    turn: i64,
}

/// Each priority has a line, and so have those that came back too early: the rest still hold their turns, and a
/// newcomer belongs behind them too.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub(super) struct Lines {
    /// What the turns were given under.
    #[n(0)]
    terms: Vec<Terms>,
    #[n(1)]
    lines: Vec<Line>,
}

fn stored((priority, id): Place) -> (u8, i64) {
    (priority.rank(), id.0)
}

fn terms_of(rate: &Rate) -> Terms {
    (period_of(rate), rate.messages, rate.bytes)
}

fn spacing(rate: &Rate, cost: Cost) -> i64 {
    let shares = [(cost.messages, rate.messages.map(u64::from)), (cost.bytes, rate.bytes)];
    let share = shares.into_iter().filter_map(|(cost, max)| Some(cost as f64 / max? as f64)).fold(0.0, f64::max);
    (share * (period_of(rate) + period_of(rate) / SLOTS) as f64).ceil() as i64
}

impl Lines {
    pub(super) fn under(rates: &[Rate]) -> Self {
        Self { terms: rates.iter().map(terms_of).collect(), lines: Vec::new() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    pub(super) fn gone_at(&self) -> Option<i64> {
        self.lines.iter().map(|line| line.turn + PATIENCE).max()
    }

    pub(super) fn join(&mut self, rates: &[Rate], cost: Cost, place: Place, now: Timestamp) -> Option<Timestamp> {
        self.lines.retain(|line| now.as_millisecond() < line.turn + PATIENCE);
        if !rates.iter().map(terms_of).eq(self.terms.iter().copied()) {
            return self.join_outdated(place, now);
        }
        let ahead = || self.lines.iter().filter(|line| line.last < stored(place));
        let (nearest, turn) = (ahead().map(|line| line.last).max()?, ahead().map(|line| line.turn).max()?);
        let turn = turn.saturating_add(rates.iter().map(|rate| spacing(rate, cost)).max().unwrap_or(0));
        let turn = Timestamp::from_millisecond(turn).unwrap_or(Timestamp::MAX).min(after(now, LONGEST_DEFERRAL));
        self.lines.retain(|line| line.last != nearest || line.last.0 != place.0.rank());
        self.start(place, turn);
        Some(turn)
    }

    /// Turns under other rates are void, and all who hold one are about to be judged again. A newcomer gives them a
    /// moment to come back, and the first who does ends the lines.
    fn join_outdated(&mut self, place: Place, now: Timestamp) -> Option<Timestamp> {
        if self.lines.iter().map(|line| line.last).max()? >= stored(place) {
            self.lines.clear();
            return None;
        }
        let turn = after(now, RELEASE_TIME);
        self.start(place, turn);
        Some(turn)
    }

    pub(super) fn start(&mut self, place: Place, turn: Timestamp) {
        self.leave(place);
        self.lines.sort_unstable_by_key(|line| Reverse(line.turn));
        self.lines.truncate(MAX_LINES - 1);
        self.lines.push(Line { last: stored(place), turn: turn.as_millisecond() });
    }

    pub(super) fn leave(&mut self, place: Place) {
        self.lines.retain(|line| line.last != stored(place));
    }
}

#[cfg(test)]
mod tests {
    use switchyard_model::{DeliveryId, Period, Priority};

    use super::*;
    use crate::testing::NOW;

    const ONE: Cost = Cost { messages: 1, bytes: 0 };
    const URGENT: Place = (Priority::High, DeliveryId(11));

    fn per_minute(messages: u32) -> [Rate; 1] {
        [Rate { messages: Some(messages), bytes: None, period: Some(Period::from_secs(60)) }]
    }

    fn normal(id: i64) -> Place {
        (Priority::Normal, DeliveryId(id))
    }

    fn at(millis: u64) -> Timestamp {
        after(NOW, Duration::from_millis(millis))
    }

    /// Returns the turn of the last of ten.
    fn line_up(lines: &mut Lines, first_turn: Timestamp) -> Option<Timestamp> {
        lines.start(normal(1), first_turn);
        (2..=10).filter_map(|id| lines.join(&per_minute(60), ONE, normal(id), NOW)).max()
    }

    #[test]
    fn a_newcomer_stays_behind_the_whole_backlog_whoever_is_put_off_before_it() {
        for interloper in [normal(1), URGENT] {
            let mut lines = Lines::under(&per_minute(60));
            assert_eq!(line_up(&mut lines, at(1000)), Some(at(10_153)));
            lines.start(interloper, at(1000));
            assert_eq!(lines.join(&per_minute(60), ONE, normal(12), NOW), Some(at(11_170)), "{interloper:?}");
        }
    }

    #[test]
    fn a_backlog_that_is_judged_again_gets_fresh_turns_and_one_line() {
        let mut lines = Lines::under(&per_minute(60));
        line_up(&mut lines, at(100_000));
        assert_eq!((line_up(&mut lines, at(1000)), lines.lines.len()), (Some(at(10_153)), 1));
    }

    #[test]
    fn too_many_lines_lose_those_that_end_soonest() {
        let mut lines = Lines::under(&per_minute(60));
        line_up(&mut lines, at(1000));
        (11..100).for_each(|id| lines.start(normal(id), NOW));
        assert_eq!((lines.lines.len(), lines.gone_at()), (MAX_LINES, Some(at(13_153).as_millisecond())));
    }

    #[test]
    fn other_rates_void_the_turns_once_one_who_waited_is_back() {
        for returning in [normal(1), normal(12)] {
            let mut lines = Lines::under(&per_minute(60));
            line_up(&mut lines, at(100_000));
            lines.start(URGENT, at(100_000));
            assert_eq!(lines.join(&per_minute(600), ONE, normal(12), NOW), Some(at(3000)));
            assert_eq!(lines.join(&per_minute(600), ONE, returning, at(3000)), None);
            assert!(lines.is_empty());
        }
    }
}
