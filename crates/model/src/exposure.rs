//! The kinds that open a backbone to others: PublicService and FederationPeer.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{ApiVersion, DeadDrop, IdentityMode, Metadata, Period, Rate, names::named_enum};

/// Offers one service to the public. Nothing is public without one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct PublicService {
    pub api_version: ApiVersion,
    pub metadata: Metadata,
    pub spec: PublicServiceSpec,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct PublicServiceSpec {
    /// What is offered. A backbone may have one `dead-drop`. Any other word, such as `chat`, offers routed messages
    /// and makes the node public. `mail` and `signals` are not supported in this version.
    pub r#type: String,
    /// The adapters that the public may send from. On a public node, no Route takes messages from any other.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ingress: Vec<String>,
    /// The adapters that the public may reach. On a public node, no Route delivers to any other.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub egress: Vec<String>,
    /// On a public node, a Route through its adapters may show senders no more openly than this. By default,
    /// `pseudonymous`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity_mode: Option<IdentityMode>,
    /// The longest that a message or a deposit is kept for its recipient, such as `24h`. For a dead drop, by
    /// default `30d`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_ttl: Option<Period>,
    /// Limits and review, for the type `dead-drop`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dead_drop: Option<DeadDrop>,
}

/// Another backbone or an edge site, and what may cross to and from it. Its endpoints are `fed:<name>/<route>`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct FederationPeerSpec {
    /// Its identity: `rf:` and 64 hex digits. Without it, the peer joins with an invite.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_id: Option<String>,
    /// The `host:port` to dial. Without it, the peer dials.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    /// How far it is trusted. By default, `verified`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trust: Option<TrustLevel>,
    /// The Routes that it may send into. By default, none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ingress_routes: Vec<String>,
    /// The Routes that may send to it. By default, any that names it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub egress_routes: Vec<String>,
    /// `full` shows it native identities. By default, `pseudonymous`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity_exposure: Option<IdentityExposure>,
    /// Sends it no content that it could read.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub sealed_only: bool,
    /// The longest life of a message that crosses. By default, `24h`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_ttl: Option<Period>,
    /// The most gateways that a message may have crossed. By default, 4.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_hops: Option<u32>,
    /// What may be sent to it. The rest waits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate_limit: Option<Rate>,
    /// Its X25519 public key as 64 hex digits, if it does not announce one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sealed_key: Option<String>,
    /// Mirrors dead-drop deposits with it, if it also opts in.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub mirror_dead_drop: bool,
    /// The domains of mail handles that it answers for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mail_domains: Vec<String>,
    /// Where it takes ephemeral signals.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signals: Option<SignalsPeer>,
}

named_enum! {
    /// How far a peer is trusted, from least to most. Only `verified` and `trusted` peers may send.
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

/// A peer's relay for ephemeral signals.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SignalsPeer {
    /// The id that it signs requests as.
    pub service_id: String,
    /// The key that verifies them.
    pub public_key: String,
    /// Its HTTPS address.
    pub url: String,
}
