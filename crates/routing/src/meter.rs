//! What one allowance has been used for, as a sliding window. No period of its length ever holds more than its rate.

mod lines;

use std::time::Duration;

use jiff::Timestamp;
use minicbor::{Decode, Encode};
use switchyard_model::{DeliveryId, Priority, Rate};

use self::lines::Lines;

/// Use is recorded to this fraction of a period, so it is given back up to that much late.
const SLOTS: i64 = 60;
/// What waits for a policy or a quota is looked at again this soon, in case the news of a change was missed.
pub const LONGEST_DEFERRAL: Duration = Duration::from_secs(300);

/// A delivery's place in its queue.
pub type Place = (Priority, DeliveryId);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cost {
    pub messages: u64,
    pub bytes: u64,
}

/// Of two, the later is worse.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Now,
    After(Duration),
    /// It is larger than the whole allowance.
    Never,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
struct Slot {
    /// When it leaves the window, in milliseconds.
    #[n(0)]
    until: i64,
    #[n(1)]
    messages: u64,
    #[n(2)]
    bytes: u64,
}

/// For each length of period, its slots, oldest first. Rates can so be edited and reordered without a fresh start.
#[derive(Debug, Clone, Default, PartialEq, Eq, Encode, Decode)]
pub struct Meter(#[n(0)] Vec<(i64, Vec<Slot>)>, #[n(1)] Option<Lines>);

fn period_of(rate: &Rate) -> i64 {
    i64::try_from(rate.period().as_millis()).unwrap_or(i64::MAX / 4)
}

impl Meter {
    /// What cannot be read counts as unused.
    pub fn decode(state: &[u8]) -> Self {
        minicbor::decode(state).unwrap_or_default()
    }

    pub fn encode(&self) -> Vec<u8> {
        minicbor::to_vec(self).unwrap_or_default()
    }

    pub fn fit(&self, rates: &[Rate], cost: Cost, now: Timestamp) -> Fit {
        rates.iter().map(|rate| self.fit_one(rate, cost, now.as_millisecond())).max().unwrap_or(Fit::Now)
    }

    fn fit_one(&self, rate: &Rate, mut total: Cost, now: i64) -> Fit {
        let is_over = |total: Cost| {
            rate.messages.is_some_and(|max| total.messages > max.into())
                || rate.bytes.is_some_and(|max| total.bytes > max)
        };
        if is_over(total) {
            return Fit::Never;
        }
        let slots = self.0.iter().filter(|(period, _)| *period == period_of(rate)).flat_map(|(_, slots)| slots);
        for slot in slots.rev().take_while(|slot| slot.until > now) {
            total = Cost { messages: total.messages + slot.messages, bytes: total.bytes + slot.bytes };
            if is_over(total) {
                return Fit::After(Duration::from_millis((slot.until - now) as u64));
            }
        }
        Fit::Now
    }

    pub fn add(&mut self, rates: &[Rate], cost: Cost, now: Timestamp) {
        let now = now.as_millisecond();
        self.0.retain(|(period, _)| rates.iter().any(|rate| period_of(rate) == *period));
        for period in rates.iter().map(period_of) {
            if self.0.iter().all(|(known, _)| *known != period) {
                self.0.push((period, Vec::new()));
            }
        }
        for (period, slots) in &mut self.0 {
            let width = (*period / SLOTS).max(1);
            let until = (now.div_euclid(width) + 1) * width + *period;
            slots.retain(|slot| slot.until > now);
            // Another router's clock may be ahead, and then this use joins its slot.
            match slots.last_mut().filter(|last| last.until >= until) {
                Some(last) => (last.messages, last.bytes) = (last.messages + cost.messages, last.bytes + cost.bytes),
                None => slots.push(Slot { until, messages: cost.messages, bytes: cost.bytes }),
            }
        }
    }

    /// Takes back the latest use.
    pub fn give_back(&mut self, cost: Cost) {
        for (_, slots) in &mut self.0 {
            let mut left = cost;
            for slot in slots.iter_mut().rev() {
                let (messages, bytes) = (left.messages.min(slot.messages), left.bytes.min(slot.bytes));
                (slot.messages, slot.bytes) = (slot.messages - messages, slot.bytes - bytes);
                left = Cost { messages: left.messages - messages, bytes: left.bytes - bytes };
            }
        }
    }

    /// If others wait ahead of `place`, its turn behind them.
    pub fn join_line(&mut self, rates: &[Rate], cost: Cost, place: Place, now: Timestamp) -> Option<Timestamp> {
        let turn = self.1.as_mut()?.join(rates, cost, place, now);
        self.1.take_if(|lines| lines.is_empty());
        turn
    }

    /// Has all that come after `place` wait behind it.
    pub fn start_line(&mut self, rates: &[Rate], place: Place, turn: Timestamp) {
        self.1.get_or_insert_with(|| Lines::under(rates)).start(place, turn);
    }

    pub fn leave_line(&mut self, place: Place) {
        self.1.iter_mut().for_each(|lines| lines.leave(place));
        self.1.take_if(|lines| lines.is_empty());
    }

    /// When nothing of it is left.
    pub fn clears_at(&self) -> Timestamp {
        let last = self.0.iter().filter_map(|(_, slots)| slots.last()).map(|slot| slot.until);
        let last = last.chain(self.1.as_ref().and_then(Lines::gone_at)).max();
        Timestamp::from_millisecond(last.unwrap_or(0)).unwrap_or(Timestamp::MAX)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use switchyard_model::Period;

    use super::*;
    use crate::{after, testing::NOW};

    fn rate(messages: u32, bytes: Option<u64>, secs: u32) -> Rate {
        Rate { messages: Some(messages), bytes, period: Some(Period::from_secs(secs)) }
    }

    #[test]
    fn says_when_there_is_room_again_and_what_never_fits() {
        let (rates, one) = ([rate(2, Some(10), 60), rate(3, None, 3600)], Cost { messages: 1, bytes: 4 });
        let (mut meter, at) = (Meter::default(), |secs| after(NOW, Duration::from_secs(secs)));
        meter.add(&rates, one, at(0));
        meter.add(&rates, one, at(30));
        assert_eq!(meter.fit(&rates, one, at(40)), Fit::After(Duration::from_secs(21)));
        assert_eq!(meter.fit(&rates, one, at(61)), Fit::Now);
        assert_eq!(meter.fit(&rates, Cost { messages: 1, bytes: 7 }, at(61)), Fit::After(Duration::from_secs(30)));
        assert_eq!(meter.fit(&rates, Cost { messages: 1, bytes: 11 }, at(61)), Fit::Never);
        meter.add(&rates, one, at(61));
        let meter = Meter::decode(&meter.encode());
        assert_eq!(meter.fit(&[rates[1].clone()], one, at(200)), Fit::After(Duration::from_secs(3460)));
        assert_eq!(meter.clears_at(), at(3720));
    }

    #[test]
    fn gives_back_across_slots() {
        let (rates, one, mut meter) = ([rate(2, None, 60)], Cost { messages: 1, bytes: 0 }, Meter::default());
        let later = after(NOW, Duration::from_secs(5));
        [NOW, later].into_iter().for_each(|at| meter.add(&rates, one, at));
        let two = Cost { messages: 2, bytes: 0 };
        assert_ne!(meter.fit(&rates, one, later), Fit::Now);
        meter.give_back(two);
        assert_eq!(meter.fit(&rates, two, later), Fit::Now);
    }

    #[test]
    fn a_line_spaces_its_turns_and_lets_the_more_urgent_and_the_returning_try() {
        let (rates, one, mut meter) = ([rate(2, None, 60)], Cost { messages: 1, bytes: 0 }, Meter::default());
        let (normal, at) =
            (|id| (Priority::Normal, DeliveryId(id)), |millis| after(NOW, Duration::from_millis(millis)));
        assert_eq!(meter.join_line(&rates, one, normal(1), NOW), None);
        meter.start_line(&rates, normal(1), at(1000));
        let mut meter = Meter::decode(&meter.encode());
        assert_eq!(meter.join_line(&rates, one, normal(2), NOW), Some(at(31_500)));
        assert_eq!(meter.join_line(&rates, one, normal(3), NOW), Some(at(62_000)));
        assert_eq!(meter.join_line(&rates, one, (Priority::High, DeliveryId(4)), NOW), None);
        assert_eq!(meter.join_line(&rates, one, normal(1), at(1000)), None);
        assert_eq!(meter.clone().join_line(&rates, one, normal(5), at(70_000)), None);
        meter.leave_line(normal(3));
        assert_eq!(meter.join_line(&rates, one, normal(5), at(62_000)), None);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn no_period_holds_more_than_the_rate_and_little_is_wasted(gaps in prop::collection::vec(0u64..9000, 1..200)) {
            let (rates, one) = ([rate(10, None, 60)], Cost { messages: 1, bytes: 0 });
            let (mut meter, mut admitted, mut now) = (Meter::default(), Vec::<Timestamp>::new(), NOW);
            for gap in gaps {
                now = after(now, Duration::from_millis(gap));
                let within = |millis| admitted.iter().filter(|&&at| now.duration_since(at).as_millis() < millis).count();
                if meter.fit(&rates, one, now) == Fit::Now {
                    prop_assert!(within(60_000) < 10);
                    meter.add(&rates, one, now);
                    admitted.push(now);
                } else {
                    prop_assert!(within(61_001) >= 10);
                }
            }
        }
    }
}
