//! The node's own file, and the history of what was applied.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use switchyard_model::IdentityMode;
use utoipa::{IntoParams, ToSchema};

use crate::ResourceChange;

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RevisionQuery {
    /// 1, the latest before the present one, to 5. By default, 1.
    pub n: Option<u8>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ConfigValid {
    pub valid: bool,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ConfigApplied {
    pub applied: bool,
    /// `daemon`, if a setting keeps its old value until a restart. The node restarts changed adapters itself.
    pub restart_required: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct HistoryQuery {
    /// Continues a list: the `next` of its previous page.
    pub before: Option<u64>,
    /// 1 to 100; by default, 20.
    pub limit: Option<u32>,
}

/// Newest first.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct History {
    pub generations: Vec<Generation>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Generation {
    pub generation: u64,
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    pub actor: String,
    /// How it differs from the one before it.
    pub changes: Vec<ResourceChange>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rollback {
    /// What was applied through the API is put back as it was in this generation.
    pub generation: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct PublicStatus {
    pub public: bool,
    pub services: Vec<ServiceStatus>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ServiceStatus {
    pub name: String,
    pub r#type: String,
    pub ingress: Vec<String>,
    pub egress: Vec<String>,
    pub identity_mode: IdentityMode,
    pub owner: switchyard_model::Owner,
}

/// What the `limits` and `transport_budgets` of a `relayfabric.yaml` say. 0 is no limit. Other Quotas are resources.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Limits {
    pub per_sender: SenderLimits,
    pub per_route: QueueLimit,
    pub per_destination: QueueLimit,
    pub global: GlobalLimits,
    pub transport_budgets: BTreeMap<String, TransportBudget>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
pub struct SenderLimits {
    pub messages_per_minute: u64,
    pub bytes_per_hour: u64,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
pub struct QueueLimit {
    pub queue_max: u64,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
pub struct GlobalLimits {
    pub queue_max: u64,
    pub cas_max_bytes: u64,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
pub struct TransportBudget {
    pub messages_per_minute: u64,
}
