//! A day of a busy gateway on a virtual clock, judged by what its radio transmitted.

use std::{collections::BTreeMap, time::Duration};

use proptest::prelude::*;
use switchyard_model::{Airtime, DeliveryId, Priority};

use super::*;
use crate::Fit;

const HOUR: u64 = 3_600_000;
const SENDERS: u64 = 500;
const PATIENCE: Duration = Duration::from_secs(60);
/// A radio tries each message up to three times, this far apart.
const RETRY_GAP: u64 = 9000;

struct Gateway {
    budget: Budget,
    ledger: Ledger,
    turns: Turns,
    /// Each with the time of one transmission.
    waiting: BTreeMap<DeliveryId, (Share, u64)>,
    now: u64,
    /// When the ledger's clock started.
    started: u64,
    /// When each began, and how long it took.
    transmissions: Vec<(u64, u64)>,
}

impl Gateway {
    fn lines(&self) -> Vec<Line> {
        let line = |(id, (share, _)): (&DeliveryId, &(Share, u64))| Line {
            share: *share,
            destination: "radio:x".parse().unwrap(),
            first: (Priority::Normal, *id),
        };
        self.waiting.iter().map(line).collect()
    }

    /// Waits for room, sends the next message `tries` times, and returns whose it was.
    fn send_next(&mut self, tries: u64, crashes: bool) -> Share {
        let id = self.turns.next(&self.lines()).unwrap().first.1;
        let (share, ms) = self.waiting.remove(&id).unwrap();
        match self.ledger.fit(self.budget.limit_for(share.class()), 3 * ms, self.now - self.started) {
            Fit::After(wait) => self.now += wait.as_millis() as u64,
            fit => assert_eq!(fit, Fit::Now),
        }
        self.ledger.reserve(id, 3 * ms, PATIENCE, self.now - self.started);
        self.turns.serve(share, 3 * ms);
        let saved = self.ledger.entries(self.now - self.started);
        self.transmissions.extend((0..tries).map(|number| (self.now + number * RETRY_GAP, ms)));
        let took = (tries - 1) * RETRY_GAP + ms;
        self.now += took;
        if crashes {
            (self.ledger, self.started) = (Ledger::restore(saved, Duration::from_millis(took)), self.now);
        } else {
            self.ledger.settle(id, Some(tries * ms), self.now - self.started);
        }
        share
    }

    fn busiest_hour(&self) -> u64 {
        let touching = |end: u64| self.transmissions.iter().filter(move |(at, ms)| *at < end && at + ms + HOUR > end);
        self.transmissions.iter().map(|(at, _)| touching(at + 1).map(|(_, ms)| ms).sum()).max().unwrap()
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 4, ..crate::testing::seeded() })]

    #[test]
    fn five_hundred_senders_never_exceed_the_budget_and_an_emergency_goes_next(
        sizes in prop::collection::vec(400..1911_u64, SENDERS as usize),
        fates in prop::collection::vec((1..=3_u64, prop::bool::weighted(0.05)), 600),
        legal_ms in prop::option::of(36_000..360_000_u32),
    ) {
        let budget = Budget::of(&Airtime::default(), legal_ms);
        // Each sender's two messages come together, so in order of arrival half of them would wait for all the others.
        let message = |id: u64| (DeliveryId(id as i64), (Share::new(Class::Remote, (id / 2) << 8), sizes[id as usize / 2]));
        let waiting = (0..2 * SENDERS).map(message).collect();
        let (ledger, turns) = Default::default();
        let mut gateway = Gateway { budget, ledger, turns, waiting, now: 0, started: 0, transmissions: Vec::new() };

        let mut served = Vec::new();
        for (turn, (tries, crashes)) in (0..).zip(fates) {
            if turn % 150 == 149 {
                let (emergency, asked) = (Share::new(Class::Emergency, 0), gateway.now);
                gateway.waiting.insert(DeliveryId(i64::MAX), (emergency, 1911));
                prop_assert_eq!(gateway.send_next(1, false), emergency);
                prop_assert_eq!(gateway.now, asked + 1911, "it waited");
            }
            served.push(gateway.send_next(tries, crashes).0);
        }

        prop_assert!((budget.total_ms / 2..=budget.total_ms).contains(&gateway.busiest_hour()));
        prop_assert!(gateway.now > 12 * HOUR);
        prop_assert!(served[..SENDERS as usize].is_sorted_by(|one, next| one < next), "somebody had a second turn early");
    }
}
