//! FederationPeer, and the node's own settings for federation.

use std::{net::SocketAddr, time::Duration};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{ApiVersion, Metadata, NodeId, PeerAddress, Period, Rate, SecurityMode, SignalsPeer, names::named_enum};

/// Another backbone or an edge site, and what may cross to and from it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct FederationPeer {
    pub api_version: ApiVersion,
    pub metadata: Metadata,
    #[serde(default)]
    pub spec: FederationPeerSpec,
}

/// Another backbone or an edge site, and what may cross to and from it. Its endpoints are `fed:<name>/<route>`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct FederationPeerSpec {
    /// Its identity: `rf:` and 64 hex digits. Without it, the peer joins with an invite.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_id: Option<String>,
    /// Where to dial it: `host:port` for QUIC and else Noise, or `quic://host:port` or `noise://host:port` for one of
    /// them. Without any, the peer dials.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<String>,
    /// How far it is trusted. By default, `verified`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trust: Option<TrustLevel>,
    /// The Routes that it may send into. By default, none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ingress_routes: Vec<String>,
    /// The Routes that may send to it. By default, any that names it or a service that it offers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub egress_routes: Vec<String>,
    /// `full` shows it native identities. By default, `pseudonymous`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity_exposure: Option<IdentityExposure>,
    /// Sends it only sealed messages.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub sealed_only: bool,
    /// The longest life of a message that crosses, either way. By default, `24h`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_ttl: Option<Period>,
    /// A message that crosses, either way, must have crossed fewer links than this, that one included. By default, 4.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_hops: Option<u32>,
    /// What may be sent to it. The rest waits. An emergency does not, and counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate_limit: Option<Rate>,
    /// What it may send here. It keeps the rest until there is room. A `trusted` peer's emergencies are not counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accept_rate: Option<Rate>,
    /// The X25519 public key of a RelayFabric node, as 64 hex digits. A sealed Route without `sealedTo` seals to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sealed_key: Option<String>,
    /// Mirrors dead-drop deposits with it, if it also opts in.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub mirror_dead_drop: bool,
    /// The domains of mail handles that it answers for. No other peer may list them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mail_domains: Vec<String>,
    /// Where it takes ephemeral signals.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signals: Option<SignalsPeer>,
}

/// 64 hex digits.
pub fn parse_hex_key(text: &str) -> Option<[u8; 32]> {
    let mut key = [0; 32];
    hex::decode_to_slice(text.trim(), &mut key).ok().map(|()| key)
}

impl FederationPeerSpec {
    pub fn node_id(&self) -> Option<NodeId> {
        self.node_id.as_ref()?.parse().ok()
    }

    pub fn addresses(&self) -> Vec<PeerAddress> {
        self.addresses.iter().filter_map(|address| address.parse().ok()).collect()
    }

    pub fn trust(&self) -> TrustLevel {
        self.trust.unwrap_or(TrustLevel::Verified)
    }

    pub fn max_ttl(&self) -> Duration {
        self.max_ttl.map_or(Duration::from_secs(86_400), Period::get)
    }

    /// Whether a message may cross to or from it as the `links`th link of its way.
    pub fn allows_link(&self, links: usize) -> bool {
        links < self.max_hops.unwrap_or(4) as usize
    }

    pub fn allows_egress(&self, route: &str) -> bool {
        self.egress_routes.is_empty() || self.egress_routes.iter().any(|listed| listed == route)
    }

    pub fn sees_native_identities(&self) -> bool {
        self.identity_exposure == Some(IdentityExposure::Full)
    }
}

named_enum! {
    /// How far a peer is trusted, from least to most. Messages cross only with `verified` and `trusted` peers, and only a
    /// `trusted` peer's emergencies need no grant.
    TrustLevel as "trust level" {
        Blocked = "blocked",
        Unknown = "unknown",
        Seen = "seen",
        Verified = "verified",
        Trusted = "trusted",
    }
}

named_enum! {
    /// How a peer sees senders.
    IdentityExposure as "identity exposure" {
        Pseudonymous = "pseudonymous",
        Full = "full",
    }
}

named_enum! {
    /// Who is told what this node offers.
    #[derive(Default)]
    DiscoveryScope as "discovery mode" {
        #[default]
        Disabled = "disabled",
        /// Peers that may send, while their link comes from a private or a loopback address.
        Local = "local",
        /// Peers that may send.
        Federation = "federation",
        /// Those, and in less detail any node that is not blocked.
        Public = "public",
    }
}

/// What it costs to reach a service, in coarse classes. A metered way is the dearest, then a narrow one, then a slow one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ServiceCost {
    /// Whether somebody pays for each byte.
    pub metered: bool,
    /// By default, `medium`.
    pub bandwidth: BandwidthClass,
    /// By default, `medium`.
    pub latency: LatencyClass,
}

named_enum! {
    /// How much a way carries, from most to least.
    #[derive(Default)]
    BandwidthClass as "bandwidth class" {
        High = "high",
        #[default]
        Medium = "medium",
        Low = "low",
    }
}

named_enum! {
    /// How long a way takes, from least to most.
    #[derive(Default)]
    LatencyClass as "latency class" {
        Low = "low",
        #[default]
        Medium = "medium",
        High = "high",
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct FederationSettings {
    /// For QUIC and for Noise, where no flag says otherwise.
    pub listen: Option<SocketAddr>,
    /// Where others reach this node. Invites carry them.
    pub addresses: Vec<PeerAddress>,
    /// The least that a peer must be trusted to send here.
    pub accept_from: TrustLevel,
    /// A link on which nothing arrives for this long is closed.
    pub link_timeout: Period,
    pub discovery: DiscoveryScope,
    pub advert_ttl: Period,
    /// A Route in a weaker mode is not in force.
    pub minimum_security: SecurityMode,
    /// Whether sealed messages may be opened, on a Route that does not say.
    pub allow_gateway_decryption: bool,
    /// Whether a message that was opened here may go on to a peer unsealed.
    pub allow_protocol_downgrade: bool,
}

impl Default for FederationSettings {
    fn default() -> Self {
        Self {
            listen: None,
            addresses: Vec::new(),
            accept_from: TrustLevel::Verified,
            link_timeout: Period::from_secs(30),
            discovery: DiscoveryScope::Disabled,
            advert_ttl: Period::from_secs(3600),
            minimum_security: SecurityMode::Gateway,
            allow_gateway_decryption: true,
            allow_protocol_downgrade: false,
        }
    }
}
