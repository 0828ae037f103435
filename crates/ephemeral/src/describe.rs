//! What the relay says of itself, to the public and to its operators.

use serde_json::{Value, json};
use switchyard_engine::Result;
use switchyard_ephemeral_protocol::{
    Call, MAX_ENVELOPE_BYTES, MAX_RELAY_BYTES, MAX_RELAY_SIGNALS, Operation, PROFILE, Refusal, RelayPeer, RelayStatus,
};
use switchyard_model::SignalsPeer;

use crate::{Relay, view::Wanted};

const UNREADABLE: &str = "the authority record cannot be read";

impl Relay {
    /// Those that are known without asking the store.
    pub(crate) fn obstacles(&self) -> Vec<&'static str> {
        let checks = [
            (self.engine.require_running().is_ok(), "this router is stopping"),
            (self.engine.store_is_up(), UNREADABLE),
            (self.engine.can_scatter(), "this router has no NATS, so it cannot reach the others"),
        ];
        checks.into_iter().filter(|(holds, _)| !holds).map(|(_, obstacle)| obstacle).collect()
    }

    /// It names the profile only while all of it works. The listener that asks has all four routes.
    pub async fn describe(&self) -> std::result::Result<Value, Refusal> {
        let terms = self.terms()?;
        let is_ready = self.obstacles().is_empty() && self.rows(vec![[0; 16]]).await.is_ok();
        let all = [Operation::DESCRIBE, Operation::SEND, Operation::SUBSCRIBE, Operation::RELAY].map(|it| it.id);
        Ok(json!({
            "service_id": terms.own.id,
            "trust_domain": terms.own.trust_domain,
            "transport_bindings": [{"kind": "http_json", "base_url": terms.own.base_url, "extension_profile_required": null}],
            "supported_operation_bundles": ["ak.operation_bundle.station.describe.v1"],
            "supported_profiles": Vec::from_iter(is_ready.then_some(PROFILE)),
            "verified_profiles": [],
            "x_switchyard": {
                "operations": if is_ready { &all[..] } else { &all[..1] },
                "public_key": hex::encode(terms.own.key.0),
                "limits": {
                    "envelope_bytes": MAX_ENVELOPE_BYTES,
                    "relay_signals": MAX_RELAY_SIGNALS,
                    "relay_bytes": MAX_RELAY_BYTES,
                    "peer_signature_seconds": Call::PEER_LIFETIME.as_secs(),
                    "device_per_second": terms.device_per_second,
                    "realm_per_second": terms.realm_per_second,
                    "peer_per_second": terms.peer_per_second,
                    "total_per_second": terms.total_per_second,
                },
            },
        }))
    }

    pub async fn status(&self, has_public_listener: bool) -> Result<RelayStatus> {
        let (terms, mut obstacles) = (self.terms()?, self.obstacles());
        let view = self.view(Wanted::default().stations(terms.peers.keys())).await.ok();
        obstacles.extend((view.is_none() && !obstacles.contains(&UNREADABLE)).then_some(UNREADABLE));
        obstacles.extend((!has_public_listener).then_some("this router has no public listener; set --public-listen"));
        let peers = terms.peers.iter().map(|(id, peer)| RelayPeer {
            name: peer.name.clone(),
            service_id: id.clone(),
            fresh_until: view.as_ref().and_then(|view| view.word_until(id)),
            is_fresh: view.as_ref().is_some_and(|view| view.believes(id)),
        });
        let mut peers: Vec<_> = peers.collect();
        peers.sort_by(|one, other| one.name.cmp(&other.name));
        let station = SignalsPeer {
            service_id: terms.own.id.to_string(),
            public_key: hex::encode(terms.own.key.0),
            url: terms.own.base_url.clone(),
            trust_domain: Some(terms.own.trust_domain.clone()),
            ca: None,
        };
        let obstacles = obstacles.into_iter().map(str::to_owned).collect();
        Ok(RelayStatus { obstacles, station, peers, subscribers: self.subscribers.count() })
    }
}
