//! What may cross to a peer, and what may become of a message that came from one.

use std::sync::Arc;

use jiff::Timestamp;
use switchyard_model::{
    AttachmentRule, Endpoint, Envelope, FederationPeer, FederationPeerSpec, IdentityMode, LocationRule, Passage,
    PolicyRules, Reason, RouteSpec, Seal, SecurityMode, SenderForm, TrustLevel,
};

use crate::{Limit, RouteEntry, RouteTable, after, criteria::Copy, policy::PolicyEntry};

#[derive(Debug)]
pub(crate) struct PeerEntry {
    pub(crate) spec: FederationPeerSpec,
    pub(crate) rate: Option<Arc<Limit>>,
}

impl PeerEntry {
    pub(crate) fn new(FederationPeer { metadata, spec, .. }: &FederationPeer) -> Self {
        Self { spec: spec.clone(), rate: spec.rate_limit.clone().map(|rate| Limit::of_peer(&metadata.name, rate)) }
    }
}

/// The passage of a copy that goes on as its origin signed it. One that was opened here starts a new journey.
pub(crate) fn in_transit<'a>(envelope: &'a Envelope, destination: &Endpoint) -> Option<&'a Passage> {
    envelope.passage.as_deref().filter(|passage| destination.is_fed() && !passage.is_opened())
}

/// Whether a route makes no copy for a destination at all, because the message has been there or is not for it.
pub(crate) fn passes_over(envelope: &Envelope, route: &RouteSpec, destination: &Endpoint) -> bool {
    let Some(passage) = &envelope.passage else { return *destination == envelope.source && !route.allow_echo };
    let recipient = match &passage.seal {
        Some(Seal::Inquiry { .. }) if !destination.is_fed() => return true,
        Some(Seal::Closed { recipient } | Seal::Inquiry { recipient }) => recipient.as_deref(),
        Some(Seal::Opened) | None => None,
    };
    let is_beside = |recipient: &str| route.destinations.iter().any(|to| to.peer() == Some(recipient));
    let is_for_another =
        recipient.is_some_and(|recipient| is_beside(recipient) && destination.peer() != Some(recipient));
    let origin = passage.gateways.first().map(|(origin, _)| *origin);
    let seals_to_origin = passage.is_opened()
        && destination.is_fed()
        && route.sealed_to.as_deref().is_some_and(|far| far.parse().ok() == origin);
    is_for_another
        || seals_to_origin
        || destination.peer().is_some_and(|peer| passage.visited.iter().any(|visited| visited == peer))
}

/// Whether `rules` would change a message, which would break its signature. They cannot see into a seal.
fn would_alter(rules: &PolicyRules, envelope: &Envelope, passage: &Passage) -> bool {
    let is_over = |size: u64, max: Option<u32>| max.is_some_and(|max| size > max.into());
    let bars = |size| rules.attachments == Some(AttachmentRule::Reject) || is_over(size, rules.max_attachment_bytes);
    if envelope.attachments.iter().any(|file| bars(file.size)) {
        return true;
    }
    let room = rules.max_payload_bytes.map(|bytes| bytes.saturating_mul(rules.max_parts.unwrap_or(1)));
    let is_finer = |step: switchyard_model::Period| {
        envelope.created_at.as_nanosecond().checked_rem(step.get().as_nanos() as i128).is_some_and(|rest| rest != 0)
    };
    !passage.is_opaque()
        && (is_over(envelope.body.len() as u64, room)
            || (rules.strip_metadata && !envelope.native.is_empty())
            || rules.timestamp_precision.is_some_and(is_finer)
            || rules.identity_mode.is_some_and(|mode| shows_more(passage.sender, mode)))
}

fn shows_more(sender: SenderForm, mode: IdentityMode) -> bool {
    match sender {
        SenderForm::Anonymous => false,
        SenderForm::Alias | SenderForm::Native => mode == IdentityMode::Anonymous,
    }
}

impl RouteTable {
    pub fn peer(&self, name: &str) -> Option<&FederationPeerSpec> {
        self.peers.get(name).map(|peer| &peer.spec)
    }

    pub(crate) fn peer_of(&self, endpoint: &Endpoint) -> Option<&PeerEntry> {
        self.peers.get(endpoint.peer()?)
    }

    /// Whether sealed messages may be opened into a route.
    pub fn opens_seals(&self, route: &RouteEntry) -> bool {
        route.spec.allow_gateway_decryption.unwrap_or(self.federation.allow_gateway_decryption)
    }

    /// Whether a peer may be chosen for what a route sends to a service.
    pub fn may_provide(&self, peer: &str, route: &RouteEntry) -> bool {
        self.peer(peer).is_some_and(|peer| {
            peer.trust() >= route.spec.service_trust.unwrap_or(TrustLevel::Verified)
                && peer.allows_egress(&route.name)
                && (!peer.sealed_only || route.spec.mode() == SecurityMode::Sealed)
        })
    }

    pub(crate) fn comes_from_trusted_peer(&self, envelope: &Envelope) -> bool {
        self.peer_of(&envelope.source).is_some_and(|peer| peer.spec.trust() == TrustLevel::Trusted)
    }

    pub(crate) fn within_peers_ttl(&self, expires_at: Timestamp, envelope: &Envelope, to: &Endpoint) -> Timestamp {
        self.peer_of(to).map_or(expires_at, |peer| expires_at.min(after(envelope.received_at, peer.spec.max_ttl())))
    }

    /// Why a copy may not go, on account of its security mode or of the peer that it is for.
    pub(crate) fn federation_refusal(
        &self,
        copy: Copy<'_>,
        matched: &[&PolicyEntry],
        location: LocationRule,
    ) -> Option<Reason> {
        let (envelope, route, destination) = (copy.case.envelope, &copy.route.spec, copy.destination);
        let passage = envelope.passage.as_deref();
        if passage.is_some_and(|passage| passage.mode < route.mode() || (passage.is_opaque() && !destination.is_fed()))
        {
            return Some(Reason::SecurityDowngradeRefused);
        }
        if !destination.is_fed() {
            return None;
        }
        let (transit, peer) = (in_transit(envelope, destination), self.peer_of(destination).map(|peer| &peer.spec));
        let leaves_sealed = transit.map_or(route.mode(), |passage| passage.mode) == SecurityMode::Sealed;
        let must_be_sealed = peer.is_some_and(|peer| peer.sealed_only)
            || (passage.is_some_and(Passage::is_opened) && !self.federation.allow_protocol_downgrade);
        if must_be_sealed && !leaves_sealed {
            return Some(Reason::SecurityDowngradeRefused);
        }
        let links = transit.map_or(0, |passage| usize::from(passage.links)) + 1;
        if transit.is_some_and(|passage| passage.links >= passage.hop_limit)
            || peer.is_some_and(|peer| !peer.allows_link(links))
        {
            return Some(Reason::HopLimit);
        }
        let cannot_pass = |passage: &Passage| {
            let has_position = envelope.location.is_some() || envelope.kind.eq_ignore_ascii_case("location");
            let exposes = passage.sender == SenderForm::Native && peer.is_some_and(|it| !it.sees_native_identities());
            matched.iter().any(|policy| would_alter(&policy.rules, envelope, passage))
                || (has_position && location != LocationRule::Exact)
                || shows_more(passage.sender, route.identity_mode)
                || exposes
        };
        let is_barred = peer.is_some_and(|peer| !peer.allows_egress(&copy.route.name));
        (is_barred || transit.is_some_and(cannot_pass)).then_some(Reason::PolicyDenied)
    }
}
