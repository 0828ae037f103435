//! The bounds and rules of a FederationPeer, and of the fields of other kinds that concern peers.

use serde_json::Value;
use switchyard_model::limits::*;

use crate::{
    constraints::{object_name, period, url},
    rules::{all, check, list, matches, range, raw, text},
};

pub(crate) fn of_peer() -> Value {
    check(
        "!has(self.addresses) || size(self.addresses) == 0 || has(self.nodeId)",
        "a peer is dialled only if its identity is known; set nodeId, or remove addresses and let it join with an invite",
    )
}

pub(crate) fn of_route() -> Value {
    all([
        check(
            "!has(self.sealedTo) || has(self.securityMode) && self.securityMode == 'sealed'",
            "with this securityMode nothing is sealed; set it to sealed, or remove sealedTo",
        ),
        check(
            "has(self.sealedTo) || !(has(self.sealedRoute) || has(self.sealedKey))",
            "the route does not say which node it seals to; set sealedTo, or remove sealedRoute and sealedKey",
        ),
    ])
}

pub(crate) fn source() -> Value {
    check(
        "!self.startsWith('fed:')",
        "fed: cannot be a source; remove it, and list this route in the peer's ingressRoutes",
    )
}

pub(crate) fn destination() -> Value {
    check(
        format!("!self.startsWith('fed:') || self.matches({})", raw("^fed:(@[^/]+$|[^@/]+/[^@])")),
        "this names neither a route of a peer nor a service; write fed:<peer>/<route>, or fed:@<service>",
    )
}

pub(crate) fn of_field(owner: &str, field: &str) -> Option<Value> {
    Some(match (owner, field) {
        ("FederationPeerSpec", "nodeId") | ("RouteSpec", "sealedTo") => node_id(),
        ("FederationPeerSpec" | "RouteSpec", "sealedKey") => {
            all([text(128), matches("^[0-9A-Fa-f]{64}$", "this is not an X25519 public key; write 64 hex digits")])
        }
        ("RouteSpec", "origins") => list(MAX_ORIGINS, node_id()),
        ("RouteSpec", "sealedRoute") | ("PublicServiceSpec", "route") => text(MAX_OBJECT_NAME_BYTES),
        ("RouteSpec", "serviceTrust") => {
            check("self in ['verified', 'trusted']", "no message crosses to such a peer; use verified or trusted")
        }
        ("FederationPeerSpec", "addresses") => list(MAX_PEER_ADDRESSES, address()),
        ("FederationPeerSpec", "ingressRoutes" | "egressRoutes") => list(MAX_PEER_ROUTES, text(MAX_OBJECT_NAME_BYTES)),
        ("FederationPeerSpec", "maxTtl") => period(),
        ("FederationPeerSpec", "maxHops") => range(PEER_HOPS.start(), PEER_HOPS.end(), "the number of hops"),
        ("FederationPeerSpec", "mailDomains") | ("MailSettings", "domains") => list(MAX_MAIL_DOMAINS, object_name()),
        ("MailSettings", "maxMailboxBytes" | "maxVaultBytes") => {
            range(MAILBOX_BYTES.start(), MAILBOX_BYTES.end(), "the size")
        }
        ("SignalsPeer" | "SignalsSettings", "url") => url(),
        ("SignalsPeer" | "SignalsSettings", "serviceId") => all([
            text("ak:did_core:web:".len() + MAX_STATION_BYTES),
            matches(
                "^(did|ak:did_core):web:[A-Za-z0-9][A-Za-z0-9._:%-]*$",
                "this is not a did:web; write it like did:web:signals.example.org",
            ),
        ]),
        ("SignalsPeer" | "SignalsSettings", "trustDomain") => all([
            text(MAX_OBJECT_NAME_BYTES),
            matches(
                "^ak:trust_domain:[a-z0-9][a-z0-9._:-]{0,127}$",
                "this is not a trust domain; write it like ak:trust_domain:example.org",
            ),
        ]),
        ("SignalsPeer", "publicKey") => {
            all([text(128), matches("^[0-9A-Fa-f]{64}$", "this is not an Ed25519 public key; write 64 hex digits")])
        }
        ("SignalsPeer", "ca") => text(MAX_CA_BYTES),
        ("SignalsSettings", "authorityTtl") => period(),
        ("SignalsSettings", "devicePerSecond" | "realmPerSecond" | "peerPerSecond" | "totalPerSecond") => {
            range(SIGNALS_PER_SECOND.start(), SIGNALS_PER_SECOND.end(), "the rate")
        }
        _ => return None,
    })
}

fn node_id() -> Value {
    all([text(128), matches("^(?i)rf:[0-9a-f]{64}$", "this is not a node id; write rf: and 64 hex digits")])
}

fn address() -> Value {
    all([
        text("noise://".len() + MAX_OBJECT_NAME_BYTES + ":65535/".len()),
        matches(
            r"^(?i)((quic|udp|noise|tcp)://)?([a-z0-9][a-z0-9_.-]*|\[[0-9a-f:.]+\]):[1-9][0-9]{0,4}/?$",
            "this is not a host and a port; write it like relay.example.org:4433, with quic:// or noise:// for one of them",
        ),
    ])
}
