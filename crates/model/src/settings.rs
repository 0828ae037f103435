//! What a node's own file says besides its resources.

use std::{collections::BTreeMap, fmt, path::PathBuf};

use serde::{Deserialize, Serialize};

use crate::{FederationSettings, LocationRule, Period, Priority, Resource};

const DAY: u32 = 86_400;

/// Everything that a node reads from its own files, validated.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct LocalConfig {
    pub settings: Settings,
    /// As written: secret references are not replaced.
    pub resources: Vec<Resource>,
    /// Each enabled adapter's `config` with `${env:}` and `${file:}` replaced, by adapter name.
    pub resolved: BTreeMap<String, ResolvedConfig>,
}

/// An adapter's `config` with secrets in clear. It cannot be serialised or printed by accident.
#[derive(Clone, PartialEq)]
pub struct ResolvedConfig(pub serde_json::Value);

impl fmt::Debug for ResolvedConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ResolvedConfig(..)")
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Settings {
    pub node_name: String,
    pub data_dir: PathBuf,
    /// A message that has crossed this many gateways goes no further.
    pub hop_limit: u8,
    pub ttl: TtlPolicy,
    pub retry: RetryPolicy,
    /// How long a message id or an `Idempotency-Key` is remembered.
    pub dedup_ttl: Period,
    /// How long a delivered message stays in the store.
    pub retention: Period,
    /// How long an expired or dead-lettered message stays in the store, where it can be retried.
    pub dead_letter_retention: Period,
    /// A larger attachment is replaced by a note.
    pub max_attachment_bytes: u64,
    pub queue: QueueLimits,
    /// By default, a node is public while a PublicService offers routed messages.
    pub public: Option<bool>,
    /// The hex digits of an alias. By default 4, or 8 on a public node.
    pub alias_length: Option<u8>,
    /// How much of a position crosses where no Policy says. By default, all toward a radio of a private node, and
    /// otherwise none.
    pub location: Option<LocationRule>,
    /// Without it, no identities are linked, and a Route that would link or show them is not in force.
    pub identity_linking: bool,
    pub federation: FederationSettings,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            node_name: "switchyard".to_owned(),
            data_dir: PathBuf::from("/var/lib/relayfabric"),
            hop_limit: 8,
            ttl: TtlPolicy::default(),
            retry: RetryPolicy::default(),
            dedup_ttl: Period::from_secs(DAY),
            retention: Period::from_secs(DAY),
            dead_letter_retention: Period::from_secs(7 * DAY),
            max_attachment_bytes: 8 << 20,
            queue: QueueLimits::default(),
            public: None,
            alias_length: None,
            location: None,
            identity_linking: true,
            federation: FederationSettings::default(),
        }
    }
}

/// How long a message may wait, counted from its receipt. Where a type and a priority both apply, the shorter wins.
#[derive(Debug, Clone, PartialEq)]
pub struct TtlPolicy {
    pub default: Period,
    pub by_priority: BTreeMap<Priority, Period>,
    pub by_kind: BTreeMap<String, Period>,
}

impl Default for TtlPolicy {
    fn default() -> Self {
        Self { default: Period::from_secs(DAY), by_priority: BTreeMap::new(), by_kind: BTreeMap::new() }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RetryPolicy {
    /// The wait after each failed attempt. The last one repeats.
    pub delays: Vec<Period>,
    /// When this attempt fails, the delivery is dead-lettered.
    pub max_attempts: u32,
    /// Each wait varies by up to this fraction either way, so that failures do not retry in step.
    pub jitter: f64,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self { delays: [5, 30, 120, 600, 3600].map(Period::from_secs).into(), max_attempts: 8, jitter: 0.2 }
    }
}

/// Bounds on deliveries that are still owed, for the whole cluster.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct QueueLimits {
    /// Beyond this, a destination's least urgent and newest delivery is dead-lettered.
    pub per_destination: u64,
    /// Senders are pushed back at this many in all. The last twentieth is kept for emergencies.
    pub total: u64,
    /// With less free disk than this, a lone node takes only emergencies.
    pub min_free_disk_bytes: u64,
}

impl QueueLimits {
    /// What a limit of 0 stands for: more than any store holds, yet safe to multiply and to pass to SQL.
    pub const UNLIMITED: u64 = 1 << 48;
}

impl Default for QueueLimits {
    fn default() -> Self {
        Self { per_destination: 100_000, total: 2_000_000, min_free_disk_bytes: 64 << 20 }
    }
}
