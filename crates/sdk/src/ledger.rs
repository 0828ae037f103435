//! Which sends are open or done, so that one that comes twice is transmitted once. It outlives connections.

use std::{
    collections::{BTreeMap, HashMap},
    hash::{BuildHasher, RandomState},
    time::Duration,
};

use switchyard_plugin_protocol::DeliveryResult;
use tokio::time::Instant;

use crate::{Outbound, Outcome};

const MAX_OPEN: usize = 1 << 16;
const MAX_OPEN_BYTES: usize = 256 << 20;
const MAX_UNSETTLED: usize = 1 << 16;
/// A node that names no `message_id` may one day give the same `corr` to a new message with the same text.
const ANONYMOUS_MEMORY: Duration = Duration::from_secs(600);

#[derive(Debug, PartialEq)]
pub(crate) enum Admission {
    /// For the adapter to transmit.
    New,
    /// The adapter has it already, and its result will answer both.
    Open,
    /// As `Open`, but it came on this connection before, so the node has timed it out.
    Overdue,
    Answered(DeliveryResult),
}

#[derive(Default)]
pub(crate) struct Ledger {
    hasher: RandomState,
    open: HashMap<i64, Open>,
    open_bytes: usize,
    /// Delivered, but the node has not said that it committed the result.
    unsettled: BTreeMap<Age, Unsettled>,
}

/// A `corr` that sorts by its delivery's id. A part's number is in the top bits, and would keep it from being forgotten.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Age(u64);

impl Age {
    fn of(corr: i64) -> Self {
        Self(corr.cast_unsigned().rotate_left(16))
    }
}

struct Open {
    fingerprint: u64,
    bytes: usize,
    came_on_this_connection: bool,
}

struct Unsettled {
    fingerprint: u64,
    since: Instant,
    result: DeliveryResult,
}

impl Ledger {
    pub(crate) fn admit(&mut self, send: &Outbound, person: Option<&str>, now: Instant) -> Admission {
        let busy = || {
            Admission::Answered(Outcome::unavailable("the adapter is busy").on_air(Duration::ZERO).answering(send.corr))
        };
        // A retry may be split in other places than the first attempt, and a part is then not the one that was sent.
        let body = (send.message_id.is_none() || send.part.is_some()).then_some(&send.body);
        let fingerprint = self.hasher.hash_one((&send.endpoint, person, &send.message_id, body));
        if let Some(done) = self.unsettled.get(&Age::of(send.corr))
            && done.fingerprint == fingerprint
            && (send.message_id.is_some() || now.duration_since(done.since) < ANONYMOUS_MEMORY)
        {
            return Admission::Answered(done.result.clone());
        }
        if let Some(open) = self.open.get_mut(&send.corr) {
            if open.fingerprint != fingerprint {
                return busy();
            }
            let came_before = std::mem::replace(&mut open.came_on_this_connection, true);
            return if came_before { Admission::Overdue } else { Admission::Open };
        }
        if self.open.len() >= MAX_OPEN || self.open_bytes >= MAX_OPEN_BYTES {
            return busy();
        }
        // Other nodes send every operator alert under one negative number, which therefore names nothing.
        if send.corr >= 0 {
            let bytes = send.body.len() + send.attachments.iter().map(|file| file.data.len()).sum::<usize>();
            self.open_bytes += bytes;
            self.open.insert(send.corr, Open { fingerprint, bytes, came_on_this_connection: true });
        }
        Admission::New
    }

    pub(crate) fn answer(&mut self, result: &DeliveryResult, now: Instant) {
        let Some(Open { fingerprint, bytes, .. }) = self.open.remove(&result.corr) else { return };
        self.open_bytes -= bytes;
        if result.delivered {
            if self.unsettled.len() >= MAX_UNSETTLED {
                self.unsettled.pop_first();
            }
            // A repeat is not transmitted.
            let result = DeliveryResult { airtime_ms: result.airtime_ms.map(|_| 0), ..result.clone() };
            self.unsettled.insert(Age::of(result.corr), Unsettled { fingerprint, since: now, result });
        }
    }

    pub(crate) fn settle(&mut self, corrs: &[i64]) {
        for &corr in corrs {
            self.unsettled.remove(&Age::of(corr));
        }
    }

    pub(crate) fn disconnect(&mut self) {
        self.open.values_mut().for_each(|open| open.came_on_this_connection = false);
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.open.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn deliver(ledger: &mut Ledger, send: &Outbound, now: Instant) -> Admission {
        let admission = ledger.admit(send, None, now);
        ledger.answer(&Outcome::sent().answering(send.corr), now);
        admission
    }

    #[test]
    fn a_reused_number_is_not_taken_for_a_repeat() {
        let (mut ledger, now) = (Ledger::default(), Instant::now());
        let send = |corr, body: &str| Outbound { corr, body: body.into(), ..Outbound::default() };
        assert_eq!(deliver(&mut ledger, &send(1, "a"), now), Admission::New);
        assert!(matches!(deliver(&mut ledger, &send(1, "a"), now), Admission::Answered(result) if result.delivered));
        assert_eq!(deliver(&mut ledger, &send(1, "b"), now), Admission::New);
        assert_eq!(deliver(&mut ledger, &send(1, "b"), now + ANONYMOUS_MEMORY), Admission::New);
        assert_eq!(deliver(&mut ledger, &send(-1, "alert"), now), Admission::New);
        assert_eq!(deliver(&mut ledger, &send(-1, "alert"), now), Admission::New);
    }

    #[test]
    fn only_a_repeat_on_the_same_connection_is_overdue() {
        let (mut ledger, now, send) = (Ledger::default(), Instant::now(), Outbound::default());
        assert_eq!(ledger.admit(&send, None, now), Admission::New);
        ledger.disconnect();
        assert_eq!(ledger.admit(&send, None, now), Admission::Open);
        assert_eq!(ledger.admit(&send, None, now), Admission::Overdue);
    }

    #[test]
    fn old_parts_that_were_never_settled_are_forgotten_before_newer_sends() {
        let (mut ledger, now) = (Ledger::default(), Instant::now());
        let send = |corr: usize| Outbound { corr: corr as i64, ..Outbound::default() };
        let corrs = (0..MAX_UNSETTLED).map(|id| id + (1 << 48)).chain([MAX_UNSETTLED, MAX_UNSETTLED + 1]);
        corrs.for_each(|corr| drop(deliver(&mut ledger, &send(corr), now)));
        assert!(matches!(ledger.admit(&send(MAX_UNSETTLED), None, now), Admission::Answered(_)));
        assert_eq!(ledger.admit(&send(1 << 48), None, now), Admission::New);
    }

    #[test]
    fn stays_bounded_against_a_node_that_never_settles_or_never_stops() {
        let (mut ledger, now) = (Ledger::default(), Instant::now());
        let send = |corr: usize| Outbound { corr: corr as i64, ..Outbound::default() };
        (0..=MAX_UNSETTLED).for_each(|corr| drop(deliver(&mut ledger, &send(corr), now)));
        assert_eq!(ledger.unsettled.len(), MAX_UNSETTLED);

        let mut ledger = Ledger::default();
        (0..MAX_OPEN).for_each(|corr| assert_eq!(ledger.admit(&send(corr), None, now), Admission::New));
        assert!(matches!(ledger.admit(&send(MAX_OPEN), None, now), Admission::Answered(result) if !result.delivered));
    }
}
