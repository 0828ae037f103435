//! The state of the node, its adapters and its routes.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use switchyard_model::{Endpoint, IdentityMode, Owner, SecurityMode, SenderTag, SourcePattern};
use utoipa::ToSchema;

use crate::{QueueCounts, SandboxStatus};

/// The answer of `/healthz` (`ok`) and `/readyz` (`ready`, or `unavailable` with status 503).
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Probe {
    pub status: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Status {
    pub node: String,
    pub node_id: String,
    pub public: bool,
    /// Whether each enabled adapter is attached to any router.
    pub plugins: BTreeMap<String, bool>,
    #[schema(value_type = BTreeMap<String, u64>)]
    pub queue: QueueCounts,
    pub version: String,
    /// The router that answered.
    pub router: String,
    /// The generation of applied resources that it serves.
    pub generation: u64,
    /// `sqlite` or `postgres`.
    pub store: String,
    pub conveyor: ConveyorState,
    pub admitting: Admitting,
    /// Every live router, this one included.
    pub routers: Vec<RouterStatus>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ConveyorState {
    /// There is no other router to hand anything to.
    InProcess,
    Connected,
    /// NATS is out of reach, so lanes poll the store. Nothing is lost.
    Polling,
}

/// Which new messages the node has room for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Admitting {
    All,
    Emergencies,
    Nothing,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RouterStatus {
    pub id: String,
    pub generation: u64,
}

/// `GET /v1/plugins` answers with one of these for each adapter, by name.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct PluginStatus {
    pub connected: bool,
    pub capabilities: Option<PluginCapabilities>,
    pub gauges: BTreeMap<String, Gauge>,
    /// When it last sent them.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub gauges_at: Option<Timestamp>,
    pub health: PluginHealth,
    pub detail: Option<String>,
    /// The router that holds its lane.
    pub router: Option<String>,
    pub version: Option<String>,
    pub extensions: Vec<String>,
    /// How often the router that answered has restarted it.
    pub restarts: u32,
    /// Deliveries that it is still owed.
    pub queued: u64,
    /// If its radio's time is budgeted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub airtime: Option<AirtimeStatus>,
    /// If the router that answered starts its program.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<SandboxStatus>,
}

/// Milliseconds of the last hour.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct AirtimeStatus {
    /// An unanswered send counts as the most that it can take.
    pub used_ms: u64,
    pub budget_ms: u64,
    /// The part of the budget that only emergencies may use.
    pub reserve_ms: u64,
    /// The limit of the radio's region, if its adapter knows of one.
    pub legal_ms: Option<u64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum PluginHealth {
    Healthy,
    Degraded,
    /// Attached, but its backend is out of reach.
    Down,
    /// Not attached.
    #[default]
    Offline,
    /// It keeps crashing, or cannot be started.
    Unhealthy,
    Disabled,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct PluginCapabilities {
    pub text: bool,
    pub direct_messages: bool,
    pub groups: bool,
    pub attachments: bool,
    pub location: bool,
    pub reactions: bool,
    pub edits: bool,
    pub replies: bool,
    pub receipts: bool,
    pub presence: bool,
    pub max_payload: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Gauge {
    pub value: f64,
    pub age_secs: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RouteList {
    pub routes: Vec<RouteStatus>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RouteStatus {
    pub name: String,
    pub sources: Vec<SourcePattern>,
    pub destinations: Vec<Endpoint>,
    pub identity_mode: IdentityMode,
    pub render: RouteRender,
    /// Those that can apply on it.
    pub policies: Vec<String>,
    /// Policies that it needs and that are not in force. While there is any, its messages are held.
    #[serde(default)]
    pub missing_policies: Vec<String>,
    #[serde(default)]
    pub security_mode: SecurityMode,
    /// Why it is not in force. Empty if it is.
    #[serde(default)]
    pub refusals: Vec<String>,
    pub owner: Owner,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
pub struct RouteRender {
    pub tag: SenderTag,
    pub max_chars: u32,
}
