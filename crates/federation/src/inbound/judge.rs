//! What every arrival must pass, whichever protocol it is in.

use jiff::Timestamp;
use switchyard_engine::Prepared;
use switchyard_federation_protocol::{Cargo, Fault, Form, decode, v1};
use switchyard_model::{Envelope, NodeId, Priority, Reason, Refusal, SecurityMode, TrustLevel, limits::MAX_BODY_BYTES};
use switchyard_routing::RouteEntry;

use super::{Arrival, replies::Errand};
use crate::{
    Node,
    clock::Now,
    link::Link,
    roster::{Peer, Roster},
};

/// Room for the largest text and all that goes with it. Files travel apart.
const MAX_CARGO_BYTES: usize = 2 * MAX_BODY_BYTES;

#[derive(Default)]
pub(super) struct Accepted {
    pub(super) message: Option<Prepared>,
    /// To be run once the message is committed.
    pub(super) errands: Vec<Errand>,
    pub(super) is_emergency: bool,
    pub(super) bytes: u64,
}

pub(super) enum Declined {
    Busy,
    Incomplete,
    /// The detail quotes nothing that the peer sent.
    Refused(Refusal, String),
    /// It has counted and recorded that itself.
    ByEngine(Refusal),
}

pub(super) type Judged = Result<Accepted, Declined>;

impl Accepted {
    /// For a seal that this node may not open: it is kept as dead letters, where an operator sees it.
    pub(super) fn unopened(mut self) -> Self {
        self.message.iter_mut().for_each(|message| message.give_up(Reason::SecurityDowngradeRefused));
        self
    }
}

impl Declined {
    pub(super) fn refused(reason: Refusal, detail: &str) -> Self {
        Self::Refused(reason, detail.to_owned())
    }
}

impl From<Fault> for Declined {
    fn from(fault: Fault) -> Self {
        let reason = match fault {
            Fault::Malformed => Refusal::Malformed,
            Fault::Forged => Refusal::SignatureInvalid,
            Fault::TooManyHops => Refusal::HopLimit,
            Fault::Unopenable => Refusal::SealInvalid,
        };
        Self::Refused(reason, fault.to_string())
    }
}

/// Whatever is wrong with the store is no fault of the message.
impl From<switchyard_engine::Error> for Declined {
    fn from(error: switchyard_engine::Error) -> Self {
        tracing::debug!(%error, "left a message with its peer");
        Self::Busy
    }
}

/// The circumstances of one arrival.
pub(super) struct Door<'a> {
    pub(super) node: &'a Node,
    pub(super) roster: &'a Roster,
    pub(super) peer: &'a Peer,
    pub(super) from: NodeId,
    pub(super) now: Now,
}

fn is_sealed(cargo: &Cargo) -> bool {
    match cargo {
        Cargo::Parcel(parcel) => parcel.waybill.header().is_ok_and(|header| header.form == Form::Sealed),
        Cargo::V1(frame) => matches!(v1::Frame::decode(frame), Ok(v1::Frame::Sealed { .. })),
        Cargo::Reply(_) => false,
    }
}

impl Link {
    /// With whether it is a sealed message.
    pub(super) async fn judge(&self, arrival: &Arrival) -> (bool, Judged) {
        if arrival.cargo.len() > MAX_CARGO_BYTES {
            let detail = format!("without its files a message may have {MAX_CARGO_BYTES} bytes");
            return (false, Err(Declined::Refused(Refusal::PayloadTooLarge, detail)));
        }
        let (roster, cargo) = (self.node.roster(), decode::<Cargo>(&arrival.cargo));
        let is_sealed = cargo.as_ref().is_ok_and(is_sealed);
        let Some(peer) = self.peer_in(&roster).filter(|peer| peer.may_send) else {
            return (is_sealed, Err(Declined::refused(Refusal::PeerNotTrusted, "it is not trusted enough to send")));
        };
        let door = Door { node: &self.node, roster: &roster, peer, from: self.peer, now: self.node.clock.now() };
        let judged = match cargo {
            Ok(Cargo::Parcel(parcel)) => door.judge_parcel(&parcel, arrival).await,
            Ok(Cargo::Reply(reply)) => door.judge_reply(reply),
            Ok(Cargo::V1(frame)) => door.judge_v1(&frame, arrival),
            Err(fault) => Err(fault.into()),
        };
        (is_sealed, judged)
    }
}

impl<'a> Door<'a> {
    pub(super) fn entrance(&self, target: &str) -> Result<&'a RouteEntry, Declined> {
        let closed = || {
            Declined::refused(
                Refusal::RouteNotAllowed,
                "it names a route or a service that is not in its ingressRoutes",
            )
        };
        self.roster.entrance(self.peer, target).ok_or_else(closed)
    }

    /// Checks the way that a message has come, over `links` links, and gives its origin.
    pub(super) fn check_way(
        &self,
        route: &RouteEntry,
        gateways: &[(NodeId, Timestamp)],
        links: usize,
        is_opened_here: bool,
    ) -> Result<NodeId, Declined> {
        let &(origin, _) = gateways.first().ok_or(Fault::Forged)?;
        if gateways.iter().any(|(gateway, _)| *gateway == self.node.id) {
            return Err(Declined::refused(Refusal::RouteLoop, "it has been through this node before"));
        }
        let is_blocked = |node| self.roster.with_id(node).is_some_and(|peer| peer.spec.trust() == TrustLevel::Blocked);
        if gateways.iter().any(|(gateway, _)| is_blocked(*gateway)) {
            return Err(Declined::refused(Refusal::OriginNotAccepted, "it has been through a node that is blocked"));
        }
        if !self.peer.spec.allows_link(links) {
            return Err(Declined::Refused(
                Refusal::HopLimit,
                format!("it has crossed {links} links, which maxHops does not allow"),
            ));
        }
        let is_accepted = match route.spec.origins.as_slice() {
            // A seal hides a message from the peer that is trusted to send it, so that trust does not stand for its origin.
            [] => !is_opened_here || (origin == self.from && route.spec.mode() != SecurityMode::Sealed),
            listed => listed.iter().any(|listed| listed.parse() == Ok(origin)),
        };
        let unlisted = || {
            Declined::Refused(
                Refusal::OriginNotAccepted,
                format!("the route {} does not list {origin} in origins", route.name),
            )
        };
        is_accepted.then_some(origin).ok_or_else(unlisted)
    }

    /// Plans a message. Until `replayable_until`, another copy for the same route and recipient is a duplicate.
    pub(super) fn accept(&self, envelope: Envelope, recipient: Option<NodeId>, replayable_until: Timestamp) -> Judged {
        self.accept_as(envelope, recipient, &[], replayable_until)
    }

    /// As [`Door::accept`], where a copy is a duplicate only if it has the same `variant` too.
    pub(super) fn accept_as(
        &self,
        envelope: Envelope,
        recipient: Option<NodeId>,
        variant: &[u8],
        replayable_until: Timestamp,
    ) -> Judged {
        let passage = envelope.passage.as_deref().ok_or(Fault::Malformed)?;
        let (origin, recipient) =
            (passage.gateways.first().map_or(self.from, |first| first.0), recipient.unwrap_or(self.node.id));
        let parts: [&[u8]; 6] =
            [b"passage", &origin.0, passage.id.0.as_bytes(), passage.route.as_bytes(), &recipient.0, variant];
        let (identity, bytes) = (self.node.engine.keys().digest(parts), envelope.size());
        let is_emergency = envelope.priority == Priority::Emergency;
        // The margin is for routers whose clocks differ.
        let until = switchyard_routing::after(self.now.to_local(replayable_until), crate::clock::TOLERANCE);
        let message = self
            .node
            .engine
            .prepare_passage(envelope, identity, until)
            .map_err(|refused| Declined::ByEngine(refused.reason()))?;
        Ok(Accepted { message: Some(message), errands: Vec::new(), is_emergency, bytes })
    }
}
