//! The kinds that restrict traffic: Policy and Quota.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use std::time::Duration;

use crate::{ApiVersion, Criteria, Endpoint, IdentityMode, Metadata, Period, names::named_enum};

/// Decides whether and how a message may pass.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Policy {
    pub api_version: ApiVersion,
    pub metadata: Metadata,
    pub spec: PolicySpec,
}

/// Decides whether and how a message may pass. Every Policy that matches applies, and a denial wins.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicySpec {
    /// The messages that it applies to. By default, all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub r#match: Option<Criteria>,
    /// The messages that it does not apply to, although they match.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unless: Option<Criteria>,
    /// Applies only on the Routes that list it in `policies`, and not on every Route.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub only_where_named: bool,
    /// What happens to them.
    pub rules: PolicyRules,
}

/// What a Policy does. Where several set a limit, the strictest holds.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PolicyRules {
    /// `deny` dead-letters the message, `drop` discards it, and `queue` holds it for as long as it matches. `allow`
    /// passes it on a Route whose `defaultAction` is `deny`. Without an action, only the other rules apply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action: Option<PolicyAction>,
    /// Denies messages of these types.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub drop_types: Vec<String>,
    /// Denies a message unless its adapter or peer vouches that it was signed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub require_signature: bool,
    /// Denies a message unless its adapter or peer vouches that it was encrypted.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub require_encryption: bool,
    /// Refuses what is over this rate. All the messages that match share it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate_limit: Option<Rate>,
    /// Cuts the text to this many bytes, the sender's tag included.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_payload_bytes: Option<u32>,
    /// Splits a longer text into up to this many numbered parts before it cuts any. By default, 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_parts: Option<u32>,
    /// `reject` replaces each attachment by a note. By default, `allow`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attachments: Option<AttachmentRule>,
    /// Replaces a larger attachment by a note.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_attachment_bytes: Option<u32>,
    /// How much of a position crosses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<LocationRule>,
    /// Whether messages of the type `presence` cross. By default they do not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub presence: Option<PresenceRule>,
    /// Lays out the text, in place of the Route's template.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<String>,
    /// Rounds the message's times down to a multiple of this, such as `5m`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timestamp_precision: Option<Period>,
    /// Lets no native metadata cross, whatever the Route allows.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub strip_metadata: bool,
    /// Shows the sender no more openly than this, whatever the Route allows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity_mode: Option<IdentityMode>,
    /// Delivers to these endpoints instead of the destination.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub redirect: Vec<Endpoint>,
    /// Delivers to these endpoints as well as the destination.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mirror: Vec<Endpoint>,
}

named_enum! {
    /// Whether a message passes.
    PolicyAction as "action" {
        Allow = "allow",
        Deny = "deny",
        Drop = "drop",
        Queue = "queue",
    }
}

named_enum! {
    /// Whether attachments cross.
    AttachmentRule as "attachment rule" {
        Allow = "allow",
        Reject = "reject",
    }
}

named_enum! {
    /// Whether presence crosses.
    PresenceRule as "presence rule" {
        Allow = "allow",
        Drop = "drop",
    }
}

named_enum! {
    /// How much of a position crosses, from most to least.
    #[derive(Default)]
    LocationRule as "location rule" {
        Exact = "exact",
        /// To about a kilometre.
        Rounded = "rounded",
        /// To about a hundred.
        Region = "region",
        #[default]
        Strip = "strip",
    }
}

/// Limits traffic and storage.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Quota {
    pub api_version: ApiVersion,
    pub metadata: Metadata,
    pub spec: QuotaSpec,
}

/// Limits traffic and storage, for the cluster as a whole.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct QuotaSpec {
    /// The messages that count. By default, all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub r#match: Option<Criteria>,
    /// Gives each combination of these an allowance of its own. By default, all share one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub per: Vec<QuotaKey>,
    /// Rates of arrival. A message that is over any of them is refused.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ingress: Vec<Rate>,
    /// Rates of sending. A delivery that is over any of them waits.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub egress: Vec<Rate>,
    /// Lets an emergency pass the `egress` rates, and count against them. Without it they are hard limits.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub exempt_emergency: bool,
    /// Deliveries that may be owed at once. Beyond it, the least urgent and newest is dead-lettered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_queued: Option<u64>,
    /// Bytes of attachments that the whole store may hold. Beyond it, an attachment is replaced by a note.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_stored_bytes: Option<u64>,
    /// Lets these messages claim the priority `emergency`. Without a grant, they get `high`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub grant_emergency: bool,
}

named_enum! {
    /// What a Quota counts separately.
    QuotaKey as "quota key" {
        Adapter = "adapter",
        Route = "route",
        Endpoint = "endpoint",
        Sender = "sender",
        Pseudonym = "pseudonym",
        Type = "type",
    }
}

/// An allowance of messages, bytes or both.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Rate {
    /// Messages in each period.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub messages: Option<u32>,
    /// Bytes in each period.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    /// The period, such as `1h`. By default, a minute.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub period: Option<Period>,
}

impl Rate {
    pub fn period(&self) -> Duration {
        self.period.map_or(Duration::from_secs(60), Period::get)
    }
}
