//! Publishes that await the broker's answer.

use std::collections::VecDeque;

use switchyard_sdk::{Delivery, Outcome};
use tokio::time::Instant;

use crate::{echo::Echoes, message::Digest};

/// Connections that may end on one publish alone before that counts against the message.
const STRIKES: u32 = 3;

pub(crate) struct Flight {
    pub(crate) delivery: Delivery,
    /// Set if we expect it back.
    pub(crate) echo: Option<Digest>,
    pub(crate) since: Instant,
    /// Known once it is written.
    pub(crate) packet_id: Option<u16>,
}

/// A broker may answer a publish that it dislikes by hanging up, and 3.1.1 has no other way. Sending it again for ever
/// would stop everything behind it, so after a broken connection we publish one at a time, and watch for a culprit.
#[derive(Default)]
pub(crate) struct Suspicion {
    /// How many more publishes go alone.
    singly: usize,
    /// The delivery that was last alone on a connection that broke, and how often in a row.
    suspect: Option<(i64, u32)>,
}

impl Suspicion {
    /// Whether the connection broke on a culprit.
    fn broke_on(&mut self, unanswered: &[i64]) -> bool {
        self.singly = self.singly.max(unanswered.len());
        let &[alone] = unanswered else { return false };
        let earlier = self.suspect.filter(|(suspect, _)| *suspect == alone).map_or(0, |(_, strikes)| strikes);
        let strikes = earlier.saturating_add(1);
        self.suspect = Some((alone, strikes));
        strikes >= STRIKES
    }
}

/// Dropping it hands its deliveries back to the node, as not sent.
pub(crate) struct Window<'a> {
    flights: VecDeque<Flight>,
    size: usize,
    suspicion: &'a mut Suspicion,
}

impl<'a> Window<'a> {
    pub(crate) fn new(size: usize, suspicion: &'a mut Suspicion) -> Self {
        Self { flights: VecDeque::new(), size, suspicion }
    }

    pub(crate) fn has_room(&self) -> bool {
        self.flights.len() < if self.suspicion.singly > 0 { 1 } else { self.size }
    }

    pub(crate) fn oldest(&self) -> Option<Instant> {
        self.flights.front().map(|flight| flight.since)
    }

    pub(crate) fn push(&mut self, flight: Flight) {
        self.flights.push_back(flight);
    }

    /// rumqttc gives no handle for a publish, but writes them in our order.
    pub(crate) fn written(&mut self, packet_id: u16) {
        if let Some(flight) = self.flights.iter_mut().find(|flight| flight.packet_id.is_none()) {
            flight.packet_id = Some(packet_id);
        }
    }

    pub(crate) fn answer(&mut self, packet_id: u16, outcome: Outcome) {
        let position = self.flights.iter().position(|flight| flight.packet_id == Some(packet_id));
        if let Some(flight) = position.and_then(|position| self.flights.remove(position)) {
            self.suspicion.singly = self.suspicion.singly.saturating_sub(1);
            flight.delivery.finish(outcome);
        }
    }

    /// The connection broke.
    pub(crate) fn abandon(&mut self, echoes: &mut Echoes) {
        let unanswered: Vec<_> = self.flights.iter().map(|flight| flight.delivery.corr).collect();
        let has_culprit = self.suspicion.broke_on(&unanswered);
        for Flight { delivery, echo, .. } in self.flights.drain(..) {
            // If it did arrive, its echo is routed once. Expecting one that never comes could cost a real message.
            if let Some(digest) = echo {
                echoes.take(digest);
            }
            delivery.finish(if has_culprit {
                Outcome::retry("the broker hangs up on this message; it may be too large, or its topic forbidden")
            } else {
                Outcome::unavailable("the connection to the broker broke")
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_publish_that_breaks_connections_alone_is_blamed() {
        let mut suspicion = Suspicion::default();
        let breaks: [&[i64]; 9] = [&[1, 2], &[1, 2], &[1, 2], &[1], &[2], &[], &[2], &[2], &[2]];
        let blamed = breaks.map(|unanswered| suspicion.broke_on(unanswered));
        assert_eq!(blamed, [false, false, false, false, false, false, false, true, true]);
    }
}
