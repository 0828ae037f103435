//! A FederationPeer's own part of its status, from what the routers say of its link.

use serde::{Deserialize, Serialize};
use switchyard_api::PeerStatus;
use switchyard_model::TrustLevel;

use crate::conditions::{Fault, Reason};

/// A time would move while the peer is connected, and have its status written for ever.
const STILL_SEEN: &str = "now";

/// What is unknown is written as null, which removes it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Link {
    node_id: Option<String>,
    trust: Option<String>,
    connected: Option<bool>,
    transport: Option<String>,
    last_seen: Option<String>,
    backlog: Option<u64>,
}

impl Link {
    pub(crate) fn of(peer: &PeerStatus) -> Self {
        let last_seen = peer.last_seen.map(|time| format!("{time:.0}"));
        Self {
            node_id: peer.node_id.map(String::from),
            trust: Some(peer.trust.to_string()),
            connected: Some(peer.connected),
            transport: peer.transport.filter(|_| peer.connected).map(|transport| transport.to_string()),
            last_seen: if peer.connected { Some(STILL_SEEN.to_owned()) } else { last_seen },
            backlog: Some(peer.backlog),
        }
    }

    /// What stays true while no router answers.
    pub(crate) fn remembered(&self) -> Self {
        Self { node_id: self.node_id.clone(), trust: self.trust.clone(), ..Self::default() }
    }

    /// Without what traffic changes. `None` if it is no peer's.
    pub(crate) fn steady(&self) -> Option<Self> {
        self.connected.map(|_| Self { last_seen: None, backlog: None, ..self.clone() })
    }
}

pub(crate) fn readiness(name: &str, peer: Option<&PeerStatus>) -> Result<String, Fault> {
    let Some(peer) = peer else { return Err(Fault::new(Reason::RoutersLagging, "No router reports on it yet")) };
    let explained = |state: String| match &peer.detail {
        Some(detail) => format!("{state}: {detail}"),
        None => state,
    };
    let (reason, message) = match (peer.trust, peer.node_id, peer.invite_expires_at) {
        (TrustLevel::Blocked, ..) => {
            (Reason::Blocked, "It is blocked, so it gets no link, and its backlog waits until it expires".to_owned())
        }
        (_, None, Some(until)) => {
            (Reason::AwaitingInvite, format!("It has not used its invite, which expires at {until:.0}"))
        }
        (_, None, None) => (
            Reason::AwaitingInvite,
            format!("It has not joined, and has no invite; run `switchyardctl invite {name}`, or set spec.nodeId"),
        ),
        (trust @ (TrustLevel::Unknown | TrustLevel::Seen), ..) => (
            Reason::NotTrusted,
            format!("No message crosses to or from a peer that is {trust}; set spec.trust to verified"),
        ),
        _ if peer.connected => return Ok(explained("It is connected".to_owned())),
        _ => (Reason::NotConnected, explained("It has no link, so its messages wait".to_owned())),
    };
    Err(Fault::new(reason, message))
}

#[cfg(test)]
pub(crate) mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// A connected peer, but for `changes`.
    pub(crate) fn peer(changes: &Value) -> PeerStatus {
        let mut peer = json!({
            "name": "r", "node_id": format!("rf:{}", "ab".repeat(32)), "trust": "verified", "connected": true,
            "last_seen": "2027-01-15T08:00:00.5Z", "backlog": 0, "transport": "quic",
        });
        changes.as_object().unwrap().iter().for_each(|(key, value)| peer[key] = value.clone());
        serde_json::from_value(peer).unwrap()
    }

    #[test]
    fn only_a_peer_that_messages_can_cross_to_is_ready() {
        assert!(readiness("r", Some(&peer(&json!({})))).is_ok());
        for (changes, reason) in [
            (json!({"connected": false}), Reason::NotConnected),
            (json!({"connected": false, "node_id": null, "trust": "unknown"}), Reason::AwaitingInvite),
            (json!({"connected": false, "node_id": null, "trust": "blocked"}), Reason::Blocked),
            (json!({"trust": "seen"}), Reason::NotTrusted),
        ] {
            assert_eq!(readiness("r", Some(&peer(&changes))).unwrap_err().reason, reason);
        }
    }

    #[test]
    fn the_time_shows_only_once_it_has_stopped_moving() {
        let later = json!({"last_seen": "2027-01-15T09:00:00Z"});
        assert_eq!(Link::of(&peer(&json!({}))), Link::of(&peer(&later)));
        let gone = Link::of(&peer(&json!({"connected": false})));
        assert_eq!((gone.last_seen.as_deref(), gone.transport), (Some("2027-01-15T08:00:00Z"), None));
    }
}
