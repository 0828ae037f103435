//! The sends that an adapter has not answered, and when to stop waiting. No I/O and no clock.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use switchyard_model::{DeliveryId, Endpoint, MessageId};
use tokio::time::Instant;

use super::queue::Load;
use crate::{budgets::Bill, clock::Moment};

/// Timed-out sends whose late answer is still recognised.
const REMEMBERED_OVERDUE: usize = 4096;

#[derive(Debug, Clone)]
pub(super) struct Flight {
    pub(super) destination: Endpoint,
    pub(super) message_id: MessageId,
    pub(super) route: Arc<str>,
    pub(super) attempt: u32,
    pub(super) load: Load,
    pub(super) received_at: Timestamp,
    pub(super) bill: Option<Arc<Bill>>,
    /// When it was last known not to have expired.
    pub(super) picked: Moment,
}

struct Waiting {
    flight: Flight,
    /// Its place among this lane's sends.
    order: u64,
    since: Instant,
}

#[derive(Default)]
pub(super) struct Flights {
    waiting: HashMap<DeliveryId, Waiting>,
    overdue: BTreeMap<DeliveryId, Flight>,
    sent: u64,
    /// The earliest send that has been answered since the last check for timeouts.
    earliest_answered: Option<u64>,
}

impl Flights {
    pub(super) fn launch(&mut self, id: DeliveryId, flight: Flight, now: Instant) {
        self.sent += 1;
        self.overdue.remove(&id);
        self.waiting.insert(id, Waiting { flight, order: self.sent, since: now });
    }

    pub(super) fn contains(&self, id: DeliveryId) -> bool {
        self.waiting.contains_key(&id)
    }

    pub(super) fn len(&self) -> usize {
        self.waiting.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub(super) fn land(&mut self, id: DeliveryId) -> Option<Flight> {
        let Waiting { flight, order, .. } = self.waiting.remove(&id)?;
        self.earliest_answered = Some(self.earliest_answered.map_or(order, |earliest| earliest.min(order)));
        Some(flight)
    }

    /// Notes that a part of a send was answered, which shows that the adapter is working through it.
    pub(super) fn progress(&mut self, id: DeliveryId, now: Instant) {
        if let Some(waiting) = self.waiting.get_mut(&id) {
            waiting.since = now;
            self.earliest_answered = Some(self.earliest_answered.map_or(waiting.order, |it| it.min(waiting.order)));
        }
    }

    /// A send that is unanswered, in time or not.
    pub(super) fn get(&self, id: DeliveryId) -> Option<&Flight> {
        self.waiting.get(&id).map(|waiting| &waiting.flight).or_else(|| self.overdue.get(&id))
    }

    /// A send that had timed out, and has not gone out again.
    pub(super) fn land_late(&mut self, id: DeliveryId) -> Option<Flight> {
        self.overdue.remove(&id)
    }

    /// Gives up on sends that have waited for `timeout`. A slow adapter works through its sends in turn, so a send's
    /// wait starts over whenever one before it is answered.
    pub(super) fn time_out(&mut self, timeout: Duration, now: Instant) -> Vec<(DeliveryId, Flight)> {
        let progress = self.earliest_answered.take();
        let is_overdue = |_: &DeliveryId, waiting: &mut Waiting| {
            if progress.is_some_and(|answered| answered < waiting.order) {
                waiting.since = now;
            }
            now.saturating_duration_since(waiting.since) >= timeout
        };
        let overdue: Vec<_> = self.waiting.extract_if(is_overdue).map(|(id, waiting)| (id, waiting.flight)).collect();
        self.overdue.extend(overdue.iter().cloned());
        while self.overdue.len() > REMEMBERED_OVERDUE {
            self.overdue.pop_first();
        }
        overdue
    }

    pub(super) fn abort(&mut self) -> impl Iterator<Item = (DeliveryId, Flight)> {
        self.waiting.drain().map(|(id, waiting)| (id, waiting.flight))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_send_times_out_only_when_nothing_before_it_moves() {
        let (mut flights, start, minute) = (Flights::default(), Instant::now(), Duration::from_secs(60));
        let flight = Flight {
            destination: "a:x".parse().unwrap(),
            message_id: MessageId(uuid::Uuid::nil()),
            route: "r".into(),
            attempt: 1,
            load: Load::default(),
            received_at: Timestamp::UNIX_EPOCH,
            bill: None,
            picked: Moment::now(),
        };
        (1..=3).for_each(|id| flights.launch(DeliveryId(id), flight.clone(), start));
        assert!(flights.land(DeliveryId(2)).is_some());
        let mut overdue = |now| flights.time_out(minute, now).into_iter().map(|(id, _)| id.0).collect::<Vec<_>>();
        assert_eq!(overdue(start + minute), [1]);
        assert_eq!(overdue(start + 2 * minute), [3]);
        assert!(flights.land(DeliveryId(1)).is_none());
        assert!(flights.land_late(DeliveryId(1)).is_some());
        assert!(flights.land_late(DeliveryId(9)).is_none());
    }
}
