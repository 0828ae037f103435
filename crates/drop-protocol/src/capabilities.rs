//! What a store says about itself.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Rule, Tier};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Capabilities {
    pub protocol: String,
    /// The name in its nonces.
    pub store: String,
    pub retention_secs: u64,
    pub limits: DropLimits,
    pub tiers: Vec<Tier>,
    pub review: Review,
    pub refusal_rules: Vec<RefusalRule>,
    pub namespaces: Vec<NamespacePolicy>,
    /// The negative policy of a namespace that was once listed and is no longer.
    pub unlisted_namespaces: String,
    /// By operation: what happens when the store cannot tell.
    pub failure_directions: BTreeMap<String, FailureDirection>,
    /// How many other stores get a copy of each deposit that is left here, and leave copies of theirs.
    #[serde(default)]
    pub mirrors: u64,
    pub accepting_deposits: bool,
    pub closing_notice: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    #[serde(serialize_with = "crate::to_the_millisecond")]
    pub as_of: Timestamp,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct DropLimits {
    pub max_payload_bytes: u64,
    /// Each of `measured_by`, `scope` and `description`.
    pub max_field_bytes: u64,
    /// A deposit counts as its payload, those fields and this.
    pub overhead_bytes: u64,
    pub max_bytes_per_claim_key: u64,
    pub max_total_bytes: u64,
    /// What one source network may take of either.
    pub source_share_percent: u64,
    pub per_source: Vec<SourceRate>,
    pub proofs_per_minute: u32,
    pub source_ipv4_prefix: u8,
    pub source_ipv6_prefix: u8,
    /// The least work that is asked of a source over its rate. 0 means that none is taken.
    pub work_bits: u32,
    pub nonce_ttl_secs: u64,
    pub idempotency_secs: u64,
    pub max_wait_secs: u32,
    pub max_ids: u64,
    /// Emptied claim keys that answer EXPIRED. Older ones answer UNKNOWN.
    pub remembered_claim_keys: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SourceRate {
    pub deposits: Option<u32>,
    pub bytes: Option<u64>,
    pub period_secs: u64,
}

/// The review that is really in force.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Review {
    /// What patterns look for in open payloads, and in the envelope fields of both tiers.
    pub built_in: Vec<Rule>,
    /// Whether the operator's reviewer sees each open deposit before it is stored.
    pub reviewer: bool,
    /// Always false.
    pub inspects_sealed_payloads: bool,
    pub summary: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RefusalRule {
    pub rule: Rule,
    pub refuses: String,
    /// Any of `patterns`, `reviewer`, `limits` and `takedown`.
    pub enforced_by: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct NamespacePolicy {
    pub name: String,
    pub concealed: bool,
    /// `explicit`, or `absent-or-denied`.
    pub negative_policy: String,
    pub meaning: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct FailureDirection {
    /// `closed`: nothing is given or taken on a guess. `never`: the operation needs no storage.
    pub fails: String,
    pub meaning: String,
}

/// For the whole cluster, since its store was made.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct DropStats {
    /// Deposits that were accepted or imported.
    pub deposits: u64,
    /// Those that are still here.
    pub held: u64,
    pub percent_full: u64,
    /// The rest, by how they went: `expired`, `deleted`, `read_once` or `taken_down`.
    pub removed: BTreeMap<String, u64>,
    /// By rule.
    pub refusals: BTreeMap<String, u64>,
    /// By rule.
    pub takedowns: BTreeMap<String, u64>,
    /// Emptied claim keys that are no longer remembered exactly. The more there are, the more unused ones answer
    /// UNKNOWN.
    pub forgotten_claim_keys: u64,
    #[schema(value_type = String, format = DateTime)]
    #[serde(serialize_with = "crate::to_the_millisecond")]
    pub as_of: Timestamp,
}
