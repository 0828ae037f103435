//! Peers, invites, discovery and sealing keys.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use switchyard_model::{DiscoveryScope, LinkTransport, NodeId, Period, ServiceCost, TrustLevel};
use utoipa::ToSchema;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct PeerList {
    /// This node's.
    pub node_id: NodeId,
    /// What a RelayFabric node lists as this node's `sealed_key`.
    pub sealed_key: String,
    /// The FederationPeers, and then the strangers that have lately connected.
    pub peers: Vec<PeerStatus>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PeerStatus {
    /// A stranger has none.
    pub name: Option<String>,
    /// A peer that has not joined has none.
    pub node_id: Option<NodeId>,
    pub trust: TrustLevel,
    /// Whether a link is up on which it takes messages.
    pub connected: bool,
    /// While it is connected, now. After a router is killed, up to a minute early.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub last_seen: Option<Timestamp>,
    /// Deliveries that it is still owed.
    pub backlog: u64,
    /// The router that has its link.
    pub router: Option<String>,
    pub transport: Option<LinkTransport>,
    /// Whether it speaks Switchyard's extensions. Unknown while it is not connected.
    pub extensions: Option<bool>,
    /// When its unused invite expires.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub invite_expires_at: Option<Timestamp>,
    /// Why it is not connected, or what is wrong with its link.
    pub detail: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewInvite {
    /// Where the edge is to dial, as in a FederationPeer. By default, the node's `federation.addresses`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<String>,
    /// From `1s` to `30d`. By default, `24h`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl: Option<Period>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Invited {
    pub peer: String,
    /// A secret, shown once. It replaces any earlier invite for this peer.
    pub invite: String,
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SealingKeys {
    /// The id of the key that origins are now given.
    pub current: String,
    /// Earlier keys that still open what was sealed to them.
    pub retained: u32,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Discovery {
    pub mode: DiscoveryScope,
    /// What this node tells its peers, unless discovery is disabled.
    pub our_advert: Option<Advertisement>,
    pub peers: Vec<Advertisement>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Advertisement {
    pub rf_version: u32,
    pub node_id: NodeId,
    pub name: String,
    pub services: BTreeMap<String, bool>,
    pub protocols: BTreeMap<String, AdvertisedProtocol>,
    pub security: AdvertisedSecurity,
    /// Unix seconds.
    pub expires: i64,
    /// The services that a Route can name as `fed:@<service>`.
    pub offers: BTreeMap<String, ServiceCost>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub received_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct AdvertisedProtocol {
    pub rx: bool,
    pub tx: bool,
    pub text: bool,
    pub files: bool,
    pub max_payload: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct AdvertisedSecurity {
    pub translate: bool,
    pub signed: bool,
    pub sealed: bool,
    pub sealed_key: Option<String>,
}

/// The signatures that a message came with, each of which this node verified.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Provenance {
    /// The id that its origin gave it.
    pub id: switchyard_model::MessageId,
    pub origin: NodeId,
    /// Each node that passed it on, the origin first.
    pub attestations: Vec<Attested>,
    /// Whether it was sealed to this node, which opened it.
    pub opened: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Attested {
    pub node_id: NodeId,
    /// By that node's clock.
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
}
