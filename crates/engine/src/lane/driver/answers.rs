//! From what an adapter says of a send to the verdict that the next write commits.

use jiff::Timestamp;
use switchyard_model::{DeliveryId, Reason};
use switchyard_routing::after;
use switchyard_store::Verdict;
use tokio::time::Instant;

use super::Driver;
use crate::{
    dispatch::{Stop, after_failure},
    lane::{Answer, Outcome, air::Air, flights::Flight, parts::split_id},
};

impl Driver {
    pub(super) fn take_waiting_answers(&mut self) {
        for _ in 0..self.answers.len() {
            let Ok(answer) = self.answers.try_recv() else { break };
            self.take_answer(answer);
        }
    }

    pub(super) fn take_answer(&mut self, Answer { id, mut outcome, native_id, airtime_ms }: Answer) {
        self.air.iter_mut().for_each(|air| air.settle(id, airtime_ms));
        let (id, part) = split_id(id);
        if let (Outcome::Delivered(_), Some(native_id), Some(flight)) = (outcome, native_id, self.flights.get(id)) {
            self.references.push(self.engine.native_id(flight.message_id, part, &flight.destination, &native_id));
        }
        if part > 0 {
            self.flights.progress(id, Instant::now());
            let Some(whole) = self.parts.answer(id, part, outcome) else { return };
            outcome = whole;
        }
        let Some(flight) = self.flights.land(id) else {
            if let (Outcome::Delivered(progress), Some(flight)) = (outcome, self.flights.land_late(id)) {
                self.verdicts.retain(|(timed_out, ..)| *timed_out != id);
                self.verdicts.push((id, Verdict::Delivered(progress), flight));
            }
            return;
        };
        self.judge(id, flight, outcome);
    }

    pub(super) fn judge(&mut self, id: DeliveryId, flight: Flight, outcome: Outcome) {
        self.air.iter_mut().for_each(Air::look_now);
        let queue = self.queues.entry(flight.destination.clone()).or_default();
        queue.landed(flight.load);
        // Its deadline was by a clock that was wrong. The ledger's is corrected, and housekeeping judges by that.
        let is_misjudged = outcome == Outcome::Rejected(Reason::TtlExpired) && flight.picked.was_before_a_step();
        let verdict = match if is_misjudged { Outcome::Unavailable } else { outcome } {
            Outcome::Delivered(progress) => {
                queue.answered(flight.load);
                Verdict::Delivered(progress)
            }
            Outcome::Rejected(reason) => {
                queue.answered(flight.load);
                Verdict::Abandon(reason)
            }
            Outcome::Unavailable => {
                queue.unavailable(flight.load, Instant::now());
                self.refunds.extend(flight.bill.clone().filter(|_| !self.parts.has_begun(id)));
                Verdict::Requeue { counted: false }
            }
            Outcome::Held => {
                queue.held();
                self.refunds.extend(flight.bill.clone());
                Stop::deferred(None, Reason::Held).verdict()
            }
            Outcome::Limited(wait, reason) => {
                queue.answered(flight.load);
                Verdict::Defer(Some(after(Timestamp::now(), wait)), reason)
            }
            Outcome::Moved => return self.refunds.extend(flight.bill),
            Outcome::Retry { reason, after: wait } => {
                let served = self.engine.served();
                let policy = served.retry_policy(&self.name);
                match reason {
                    // One absent member must not slow the others down.
                    Reason::PartlyDelivered => queue.answered(flight.load),
                    _ => queue.failed(policy.delays.first().map(|it| it.get()).unwrap_or_default(), Instant::now()),
                }
                after_failure(policy, flight.attempt, reason, after(Timestamp::now(), wait))
            }
        };
        self.verdicts.push((id, verdict, flight));
    }
}
