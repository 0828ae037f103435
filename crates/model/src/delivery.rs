use std::fmt;

use serde::{Deserialize, Serialize};

use crate::names::named_enum;

/// One copy of a message, for one destination of one route. It stays the same across retries and restarts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, utoipa::ToSchema)]
pub struct DeliveryId(pub i64);

impl fmt::Display for DeliveryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

named_enum! {
    /// Where a delivery stands in its queue (specification §41).
    QueueState as "state" {
        /// Waiting for its turn.
        Pending = "pending",
        /// With its adapter or reader, and not yet answered.
        Attempting = "attempting",
        /// The last attempt failed and the next is not yet due.
        Failed = "failed",
        Delivered = "delivered",
        Expired = "expired",
        DeadLetter = "dead_letter",
    }
}

impl QueueState {
    /// Whether the node still owes this delivery.
    pub const fn is_open(self) -> bool {
        matches!(self, Self::Pending | Self::Attempting | Self::Failed)
    }
}

named_enum! {
    /// How far a message got, as the network really reported it (specification §70).
    Progress as "delivery state" {
        /// Committed, and not yet tried.
        Accepted = "accepted",
        /// Being tried, or waiting to be tried again.
        Queued = "queued",
        /// The adapter's backend took it, and nobody confirmed more.
        Sent = "sent",
        /// A broker, relay or next radio confirmed it.
        TransportAcknowledged = "transport_acknowledged",
        /// The recipient confirmed it.
        DestinationAcknowledged = "destination_acknowledged",
        /// Expired or dead-lettered.
        Failed = "failed",
    }
}

named_enum! {
    /// Why a delivery was given up (specification §44), or why its last attempt failed.
    Reason as "reason" {
        PayloadTooLarge = "PAYLOAD_TOO_LARGE",
        DestinationUnknown = "DESTINATION_UNKNOWN",
        PolicyDenied = "POLICY_DENIED",
        IdentityInvalid = "IDENTITY_INVALID",
        PluginUnavailable = "PLUGIN_UNAVAILABLE",
        TtlExpired = "TTL_EXPIRED",
        UnsupportedCapability = "UNSUPPORTED_CAPABILITY",
        /// The adapter or reader reported a failure without naming one of the causes above.
        SendFailed = "SEND_FAILED",
        /// Some of the people behind its endpoint have it, and others have not.
        PartlyDelivered = "PARTLY_DELIVERED",
        RetryExhausted = "RETRY_EXHAUSTED",
        QueueFull = "QUEUE_FULL",
        HopLimit = "HOP_LIMIT",
        RouteLoop = "ROUTE_LOOP",
        RouteRemoved = "ROUTE_REMOVED",
        Purged = "PURGED",
        /// The stored envelope is damaged or in a newer format.
        Unreadable = "UNREADABLE",
        /// Over a Quota or a Policy's rate: refused on its way in, or waiting on its way out.
        RateLimited = "RATE_LIMITED",
        /// A Policy says to queue it, its route names a Policy that is not in force, or the key to seal it with has not come.
        Held = "HELD",
        /// It waits for its turn on a radio, or for room in the radio's hour.
        Airtime = "AIRTIME",
        PolicyDropped = "POLICY_DROPPED",
        /// It is a position and nothing else, and positions do not cross.
        LocationStripped = "LOCATION_STRIPPED",
        PresenceOff = "PRESENCE_OFF",
        /// A signature is missing or wrong, or is not that of the node that it should be.
        SignatureInvalid = "SIGNATURE_INVALID",
        /// The peer is not trusted enough to send.
        PeerNotTrusted = "PEER_NOT_TRUSTED",
        /// The peer may not send into that route, or there is no such route.
        RouteNotAllowed = "ROUTE_NOT_ALLOWED",
        /// The route does not list the node that it came from first.
        OriginNotAccepted = "ORIGIN_NOT_ACCEPTED",
        /// It is sealed to this node, and does not open.
        SealInvalid = "SEAL_INVALID",
        /// It would travel, or has travelled, less protected than a route or a peer demands.
        SecurityDowngradeRefused = "SECURITY_DOWNGRADE_REFUSED",
    }
}

impl Reason {
    /// Those of copies that are discarded: they cannot be retried, and a message that has no others is not stored.
    pub const DISCARDS: [Self; 3] = [Self::PolicyDropped, Self::LocationStripped, Self::PresenceOff];
}

named_enum! {
    /// Why a message was not taken in. Nothing of it is stored.
    Refusal as "refusal" {
        /// No route has a destination for its source.
        NoRoute = "NO_ROUTE",
        PayloadTooLarge = "PAYLOAD_TOO_LARGE",
        Malformed = "MALFORMED",
        /// Its `Idempotency-Key` was used before, for another message.
        IdempotencyConflict = "IDEMPOTENCY_CONFLICT",
        /// Every copy of it is over a Quota or a Policy's rate.
        RateLimited = "RATE_LIMITED",
        /// Every copy of it is discarded, for this reason or for one of the next two.
        PolicyDropped = "POLICY_DROPPED",
        LocationStripped = "LOCATION_STRIPPED",
        PresenceOff = "PRESENCE_OFF",
        /// A signature is missing or wrong, or is not that of the node that it should be.
        SignatureInvalid = "SIGNATURE_INVALID",
        /// The peer is not trusted enough to send.
        PeerNotTrusted = "PEER_NOT_TRUSTED",
        /// The peer may not send into that route, or there is no such route.
        RouteNotAllowed = "ROUTE_NOT_ALLOWED",
        /// The route does not list the node that it came from first.
        OriginNotAccepted = "ORIGIN_NOT_ACCEPTED",
        /// It is sealed to this node, and does not open.
        SealInvalid = "SEAL_INVALID",
        /// It would travel, or has travelled, less protected than a route or a peer demands.
        SecurityDowngradeRefused = "SECURITY_DOWNGRADE_REFUSED",
        TtlExpired = "TTL_EXPIRED",
        HopLimit = "HOP_LIMIT",
        /// It has been through this node before.
        RouteLoop = "ROUTE_LOOP",
    }
}
