//! What has been sent on a link and not yet answered.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use switchyard_engine::{LaneHandle, Outcome, lock};
use switchyard_federation_protocol::Answer;
use switchyard_model::{DeliveryId, MessageId, Progress, Reason, Refusal};
use tokio::sync::watch;
use tokio_util::sync::DropGuard;

use crate::link::{Link, printable};

/// Long enough for an advertisement to be withdrawn, or a quota to move.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(5);

/// How an answer names what it answers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Ticket {
    Number(u64),
    /// On a link with a RelayFabric node.
    Id(MessageId),
}

pub(super) enum Flight {
    Delivery {
        lane: LaneHandle,
        id: DeliveryId,
        /// A reply is none.
        is_message: bool,
        is_sealed: bool,
        to_service: bool,
        _ahead: Option<Arc<DropGuard>>,
    },
    Inquiry {
        route: Arc<str>,
        concern: watch::Sender<Option<String>>,
    },
}

#[derive(Default)]
pub(crate) struct Flights {
    last_number: u64,
    /// One message can be on its way to several of a RelayFabric node's routes.
    waiting: HashMap<Ticket, VecDeque<Flight>>,
}

impl Flight {
    fn delivery(&self) -> Option<DeliveryId> {
        if let Self::Delivery { id, .. } = self { Some(*id) } else { None }
    }
}

impl Flights {
    pub(super) fn launch(&mut self, flight: Flight) -> u64 {
        self.last_number += 1;
        self.waiting.insert(Ticket::Number(self.last_number), [flight].into());
        self.last_number
    }

    pub(super) fn launch_by_id(&mut self, id: MessageId, flight: Flight) {
        let same_id = self.waiting.entry(Ticket::Id(id)).or_default();
        same_id.retain(|earlier| earlier.delivery() != flight.delivery());
        same_id.push_back(flight);
    }

    fn land(&mut self, ticket: Ticket) -> Option<Flight> {
        let mut same = self.waiting.remove(&ticket)?;
        let first = same.pop_front();
        self.waiting.extend((!same.is_empty()).then_some((ticket, same)));
        first
    }

    pub(crate) fn clear(&mut self) {
        self.waiting = HashMap::new();
    }
}

fn outcome_of(answer: &Answer, to_service: bool) -> Outcome {
    let later = |reason| Outcome::Retry { reason, after: PAUSE_AFTER_REFUSAL };
    let code = match answer {
        Answer::Taken => return Outcome::Delivered(Progress::TransportAcknowledged),
        Answer::Busy => return Outcome::Unavailable,
        Answer::Incomplete => return Outcome::Retry { reason: Reason::SendFailed, after: Duration::ZERO },
        Answer::Refused(code) => code,
    };
    match code.parse() {
        Ok(Refusal::PeerNotTrusted) => Outcome::Unavailable,
        Ok(Refusal::RateLimited) => later(Reason::RateLimited),
        // Another peer may offer it.
        Ok(Refusal::RouteNotAllowed | Refusal::NoRoute) if to_service => later(Reason::RouteNotAllowed),
        Ok(Refusal::NoRoute) => Outcome::Rejected(Reason::DestinationUnknown),
        Ok(refusal) => Outcome::Rejected(refusal.as_str().parse().unwrap_or(Reason::SendFailed)),
        Err(_) => Outcome::Rejected(Reason::SendFailed),
    }
}

impl Link {
    /// An answer to nothing is ignored.
    pub(crate) async fn land(&self, ticket: Ticket, answer: &Answer) {
        let flight = lock(&self.flights).land(ticket);
        match flight {
            Some(Flight::Delivery { lane, id, is_message, is_sealed, to_service, .. }) => {
                if *answer == Answer::Taken {
                    self.node.metrics.messages.sent.inc_by(is_message.into());
                    self.node.metrics.sealed.sent.inc_by(is_sealed.into());
                }
                lane.answer(switchyard_engine::Answer { id, outcome: outcome_of(answer, to_service), native_id: None })
                    .await;
            }
            Some(Flight::Inquiry { route, concern }) => {
                if let Answer::Refused(code) = answer {
                    concern.send_replace(Some(format!(
                        "it refused the route {route}'s inquiry for sealing keys: {}",
                        printable(code)
                    )));
                }
            }
            None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_refusal_that_will_not_pass_gives_a_message_up() {
        let refused = |code: &str, to_service| outcome_of(&Answer::Refused(code.to_owned()), to_service);
        assert_eq!(refused("PEER_NOT_TRUSTED", false), Outcome::Unavailable);
        assert!(matches!(refused("RATE_LIMITED", false), Outcome::Retry { reason: Reason::RateLimited, .. }));
        assert!(matches!(refused("ROUTE_NOT_ALLOWED", true), Outcome::Retry { .. }));
        assert_eq!(refused("ROUTE_NOT_ALLOWED", false), Outcome::Rejected(Reason::RouteNotAllowed));
        assert_eq!(refused("SEAL_INVALID", false), Outcome::Rejected(Reason::SealInvalid));
        assert_eq!(refused("PURGED", false), Outcome::Rejected(Reason::SendFailed), "a peer cannot choose any reason");
    }
}
