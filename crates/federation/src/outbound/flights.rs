//! What has been sent on a link and not yet answered.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use switchyard_engine::{LaneHandle, Outcome, lock};
use switchyard_federation_protocol::Answer;
use switchyard_model::{DeliveryId, MessageId, Progress, Reason, Refusal};
use tokio::{sync::watch, time::Instant};
use tokio_util::sync::DropGuard;

use super::{inquiries::Concern, runs::Run};
use crate::link::{Link, printable};

/// Long enough for an advertisement to be withdrawn.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(5);
/// A backlog that a peer's quota holds back crosses the link again about this often.
const LONGEST_QUOTA_PAUSE: Duration = Duration::from_secs(15 * 60);

/// A RelayFabric node refuses in silence, so those flights never land. Forgetting them all costs the others one repeat.
const MAX_UNANSWERED_IDS: usize = 1 << 16;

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
        run: Arc<Run>,
        /// A reply is none.
        is_message: bool,
        is_sealed: bool,
        to_service: bool,
        is_emergency: bool,
        _ahead: Option<Arc<DropGuard>>,
    },
    Inquiry {
        route: Arc<str>,
        concern: watch::Sender<Option<Concern>>,
    },
}

#[derive(Default)]
pub(crate) struct Flights {
    last_number: u64,
    /// One message can be on its way to several of a RelayFabric node's routes.
    waiting: HashMap<Ticket, VecDeque<Flight>>,
    /// When the peer's quotas began to hold messages back, and when they last did.
    limited: Option<(Instant, Instant)>,
}

impl Flight {
    pub(super) fn run(&self) -> Option<u64> {
        if let Self::Delivery { run, .. } = self { Some(run.number) } else { None }
    }

    fn delivery(&self) -> Option<DeliveryId> {
        if let Self::Delivery { id, .. } = self { Some(*id) } else { None }
    }
}

impl Flights {
    /// For a flight or a run.
    pub(super) fn new_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    pub(super) fn launch(&mut self, flight: Flight) -> u64 {
        let number = self.new_number();
        self.waiting.insert(Ticket::Number(number), [flight].into());
        number
    }

    pub(super) fn launch_by_id(&mut self, id: MessageId, flight: Flight) {
        if self.waiting.len() >= MAX_UNANSWERED_IDS {
            self.clear();
        }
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

    /// It grows with the time for which the peer has been holding messages back. `chance` spreads a backlog over it.
    fn quota_pause(&mut self, now: Instant, chance: f64) -> Duration {
        let ongoing = self.limited.filter(|(_, last)| now - *last < 2 * LONGEST_QUOTA_PAUSE);
        let since = ongoing.map_or(now, |(since, _)| since);
        self.limited = Some((since, now));
        PAUSE_AFTER_REFUSAL + ((now - since) / 2).min(LONGEST_QUOTA_PAUSE).mul_f64(chance)
    }

    pub(crate) fn clear(&mut self) {
        self.waiting = HashMap::new();
    }
}

fn outcome_of(answer: &Answer, to_service: bool) -> Outcome {
    let code = match answer {
        Answer::Taken => return Outcome::Delivered(Progress::TransportAcknowledged),
        Answer::Busy => return Outcome::Unavailable,
        Answer::Incomplete => return Outcome::Retry { reason: Reason::SendFailed, after: Duration::ZERO },
        Answer::Refused(code) => code,
    };
    match code.parse() {
        Ok(Refusal::PeerNotTrusted) => Outcome::Unavailable,
        Ok(Refusal::RateLimited) => Outcome::Limited(PAUSE_AFTER_REFUSAL, Reason::RateLimited),
        // Another peer may offer it.
        Ok(Refusal::RouteNotAllowed | Refusal::NoRoute) if to_service => {
            Outcome::Retry { reason: Reason::RouteNotAllowed, after: PAUSE_AFTER_REFUSAL }
        }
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
            Some(Flight::Delivery { lane, id, run, is_message, is_sealed, to_service, is_emergency, .. }) => {
                if *answer == Answer::Taken {
                    self.node.metrics.messages.sent.inc_by(is_message.into());
                    self.node.metrics.sealed.sent.inc_by(is_sealed.into());
                }
                let outcome = match outcome_of(answer, to_service) {
                    Outcome::Limited(_, reason) if !is_emergency => {
                        Outcome::Limited(lock(&self.flights).quota_pause(Instant::now(), rand::random()), reason)
                    }
                    outcome => outcome,
                };
                if outcome == Outcome::Unavailable {
                    run.stop();
                }
                lane.answer(switchyard_engine::Answer::of(id, outcome)).await;
            }
            Some(Flight::Inquiry { route, concern }) => {
                if let Answer::Refused(code) = answer {
                    let text = format!("it refused the route {route}'s inquiry for sealing keys: {}", printable(code));
                    concern.send_replace(Some(Concern { route, text }));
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
        assert!(matches!(refused("RATE_LIMITED", false), Outcome::Limited(..)));
        assert!(matches!(refused("ROUTE_NOT_ALLOWED", true), Outcome::Retry { .. }));
        assert_eq!(refused("ROUTE_NOT_ALLOWED", false), Outcome::Rejected(Reason::RouteNotAllowed));
        assert_eq!(refused("SEAL_INVALID", false), Outcome::Rejected(Reason::SealInvalid));
        assert_eq!(refused("PURGED", false), Outcome::Rejected(Reason::SendFailed), "a peer cannot choose any reason");
    }

    #[test]
    fn what_a_quota_holds_back_is_offered_ever_more_seldom_until_it_stops() {
        let (mut flights, start) = (Flights::default(), Instant::now());
        let longest = |second| flights.quota_pause(start + Duration::from_secs(second), 1.0).as_secs();
        assert_eq!([0, 60, 1500, 3000, 9000].map(longest), [5, 35, 755, 905, 5]);
    }
}
