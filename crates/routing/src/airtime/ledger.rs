//! What a radio has transmitted in the last hour, and what it may still be transmitting.

use std::{collections::BTreeMap, time::Duration};

use switchyard_model::{Airtime, DeliveryId};

use super::Class;
use crate::Fit;

const HOUR: u64 = 3_600_000;
/// Use is recorded to this, so it is given back up to that much late.
const SLOT: u64 = 10_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Budget {
    pub total_ms: u64,
    pub reserve_ms: u64,
}

impl Budget {
    /// Under a lower legal limit, the reserve keeps its proportion.
    pub fn of(airtime: &Airtime, legal_ms: Option<u32>) -> Self {
        let [wanted, reserve] = [airtime.per_hour(), airtime.emergency_reserve()].map(|time| time.as_millis() as u64);
        let total_ms = legal_ms.map_or(wanted, |legal| wanted.min(legal.into()));
        Self { total_ms, reserve_ms: (reserve.min(wanted) * total_ms).checked_div(wanted).unwrap_or(0) }
    }

    /// How full a message of this class may leave the hour.
    pub fn limit_for(self, class: Class) -> u64 {
        if class == Class::Emergency { self.total_ms } else { self.total_ms - self.reserve_ms }
    }
}

/// A send is charged the most that it can cost before it leaves, and what it did cost once it is answered. So no hour holds
/// more than the limit, whenever the node stops.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Ledger {
    /// By when it leaves the hour.
    spent: BTreeMap<u64, u64>,
    /// For each unanswered send, when it leaves the hour if it stays so, and its charge.
    open: BTreeMap<DeliveryId, (u64, u64)>,
}

impl Ledger {
    /// What [`Ledger::entries`] gave `elapsed` ago, for a clock that starts now at 0.
    pub fn restore(entries: impl IntoIterator<Item = (u64, u64)>, elapsed: Duration) -> Self {
        let mut ledger = Self::default();
        for (left, ms) in entries {
            ledger.spend(left.saturating_sub(elapsed.as_millis() as u64), ms);
        }
        ledger
    }

    /// For how much longer each charge counts, and what it is. The first to lapse comes first.
    pub fn entries(&self, now: u64) -> Vec<(u64, u64)> {
        let all = self.spent.iter().map(|(until, ms)| (*until, *ms)).chain(self.open.values().copied());
        let mut entries: Vec<_> = all.filter(|(until, _)| *until > now).map(|(until, ms)| (until - now, ms)).collect();
        entries.sort_unstable();
        entries
    }

    pub fn used_ms(&self, now: u64) -> u64 {
        self.entries(now).iter().map(|(_, ms)| ms).sum()
    }

    pub fn fit(&self, limit: u64, ms: u64, now: u64) -> Fit {
        if ms > limit {
            return Fit::Never;
        }
        let mut total = ms;
        let last_in_the_way = self.entries(now).into_iter().rev().find(|(_, charge)| {
            total += charge;
            total > limit
        });
        last_in_the_way.map_or(Fit::Now, |(left, _)| Fit::After(Duration::from_millis(left)))
    }

    /// How long it takes until `ms` have had room, which may be many hours' worth.
    pub fn time_for(&self, limit: u64, ms: u64, now: u64) -> Duration {
        let hours = ms.saturating_sub(1) / limit.max(1);
        let whole = Duration::from_millis(hours.saturating_mul(HOUR));
        match self.fit(limit, ms - hours * limit.max(1), now) {
            Fit::After(wait) => whole + wait,
            Fit::Now | Fit::Never => whole,
        }
    }

    /// Charges a send that is over within `patience` at the latest.
    pub fn reserve(&mut self, id: DeliveryId, ms: u64, patience: Duration, now: u64) {
        self.spent.retain(|until, _| *until > now);
        self.open.retain(|_, (until, _)| *until > now);
        if let Some((until, unanswered)) = self.open.insert(id, (now + patience.as_millis() as u64 + HOUR, ms)) {
            self.spend(until, unanswered);
        }
    }

    /// Replaces a send's charge with what it took, if that is known, and returns that.
    pub fn settle(&mut self, id: DeliveryId, used_ms: Option<u64>, now: u64) -> Option<u64> {
        let (_, reserved) = self.open.remove(&id)?;
        let ms = used_ms.unwrap_or(reserved).min(HOUR);
        self.spend(now + HOUR, ms);
        Some(ms)
    }

    fn spend(&mut self, until: u64, ms: u64) {
        if ms > 0 {
            *self.spent.entry(until.next_multiple_of(SLOT)).or_default() += ms;
        }
    }
}

#[cfg(test)]
mod tests {
    use switchyard_model::Period;

    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    fn after(ms: u64) -> Fit {
        Fit::After(Duration::from_millis(ms))
    }

    #[test]
    fn the_default_is_two_percent_and_nothing_lifts_the_legal_limit() {
        assert_eq!(Budget::of(&Airtime::default(), Some(360_000)), Budget { total_ms: 72_000, reserve_ms: 18_000 });
        let greedy = Airtime { per_hour: Some(Period::from_secs(3600)), ..Airtime::default() };
        let lawful = Budget::of(&greedy, Some(36_000));
        assert_eq!([Class::Emergency, Class::LocalRadio].map(|class| lawful.limit_for(class)), [36_000, 27_000]);
    }

    #[test]
    fn a_send_counts_at_its_worst_until_it_is_answered_and_then_for_an_hour() {
        let mut ledger = Ledger::default();
        ledger.reserve(DeliveryId(1), 900, MINUTE, 0);
        assert_eq!([100, 101, 1001].map(|ms| ledger.fit(1000, ms, 0)), [Fit::Now, after(HOUR + 60_000), Fit::Never]);
        assert_eq!(ledger.settle(DeliveryId(1), Some(300), 20_000), Some(300));
        assert_eq!(ledger.settle(DeliveryId(1), Some(300), 20_000), None);
        assert_eq!([700, 701].map(|ms| ledger.fit(1000, ms, 20_000)), [Fit::Now, after(HOUR)]);
        assert_eq!([HOUR + 19_999, HOUR + 20_000].map(|now| ledger.used_ms(now)), [300, 0]);
    }

    #[test]
    fn an_attempt_that_was_never_answered_stays_charged_beside_its_retry() {
        let mut ledger = Ledger::default();
        (0..2).for_each(|_| ledger.reserve(DeliveryId(1), 900, MINUTE, 0));
        ledger.settle(DeliveryId(1), None, 0);
        assert_eq!(ledger.used_ms(0), 1800);
    }

    #[test]
    fn a_restart_refills_only_what_the_hour_has() {
        let mut ledger = Ledger::default();
        ledger.reserve(DeliveryId(1), 900, MINUTE, 5000);
        let used = |minutes| Ledger::restore(ledger.entries(5000), MINUTE * minutes).used_ms(0);
        assert_eq!([0, 60, 61].map(used), [900, 900, 0]);
    }

    #[test]
    fn a_long_line_takes_hours() {
        let mut ledger = Ledger::default();
        ledger.spend(HOUR / 2, 600);
        let minutes = |ms| ledger.time_for(1000, ms, 0).as_secs() / 60;
        assert_eq!([0, 400, 1000, 1400, 2500].map(minutes), [0, 0, 30, 60, 150]);
    }
}
