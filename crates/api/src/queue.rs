//! Looking into the queue, and acting on it. Nothing here shows content or a sender.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use switchyard_model::{DeliveryId, Endpoint, MessageId, Progress, QueueState, Reason, Refusal};
use utoipa::{IntoParams, ToSchema};

/// Deliveries in the store by state. Empty states are left out.
pub type QueueCounts = BTreeMap<QueueState, u64>;

/// With none of these, `GET /v1/queue` answers with counts; with any, with a list.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct QueueQuery {
    pub state: Option<QueueState>,
    pub route: Option<String>,
    pub destination: Option<Endpoint>,
    pub reason: Option<Reason>,
    /// Continues a list: the `next` of its previous page.
    pub before: Option<DeliveryId>,
    /// 1 to 1000; by default, 100.
    pub limit: Option<u32>,
}

/// Newest first.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct DeliveryList {
    pub deliveries: Vec<DeliveryStatus>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<DeliveryId>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct DeliveryStatus {
    pub id: DeliveryId,
    pub message_id: MessageId,
    pub route: String,
    pub destination: String,
    pub state: QueueState,
    pub delivery_state: Progress,
    pub reason: Option<Reason>,
    /// The Policies that matched when it came in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub policies: Vec<String>,
    /// Why it has not arrived, and what to do about that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
    pub attempts: u32,
    /// 0 for `emergency` to 4 for `background`.
    pub priority: u8,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub next_attempt: Option<Timestamp>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub updated_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
}

/// Which deliveries to retry or purge. All that are given must match.
///
/// A retry takes `dead_letter`, `expired` and `failed` deliveries, and queues them afresh. A purge deletes finished
/// deliveries, and dead-letters `pending` and `failed` ones as `PURGED`.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Selector {
    /// By default `dead_letter`; for a retry of one message or delivery, any state that can be retried.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<QueueState>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message_id: Option<MessageId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delivery_id: Option<DeliveryId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub route: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub destination: Option<Endpoint>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Affected {
    pub affected: u64,
    /// Deliveries that a retry left alone, because no route leads to their destination any more.
    #[serde(default)]
    pub skipped: u64,
}

/// A message's way through the node (specification §90).
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Trace {
    pub id: MessageId,
    /// The source as the route names it: a wildcard stays one, since what it matched may identify a person.
    pub source: String,
    pub kind: String,
    pub body_bytes: u64,
    pub attachments: u32,
    /// Gateways that it had crossed before this one.
    pub hops: u8,
    pub reply_to: Option<MessageId>,
    /// How it came from a peer, or else the strongest mode of the routes that carry it.
    pub security_mode: String,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub received_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
    pub deliveries: Vec<DeliveryStatus>,
    /// Set if it came from a peer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provenance: Option<crate::Provenance>,
    /// Set if it was not taken in. Nothing more is known of it than its adapter and its time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<RefusalStatus>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RefusalStatus {
    pub id: MessageId,
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    pub adapter: String,
    pub reason: Refusal,
    pub detail: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RefusalQuery {
    /// Continues a list: the `next` of its previous page.
    pub before: Option<MessageId>,
    /// 1 to 1000; by default, 100.
    pub limit: Option<u32>,
}

/// Newest first.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RefusalList {
    pub refusals: Vec<RefusalStatus>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<MessageId>,
}

/// The deliveries in the store for one destination of one route.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Flow {
    pub route: String,
    pub destination: String,
    #[schema(value_type = BTreeMap<String, u64>)]
    pub states: QueueCounts,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct FlowList {
    pub flows: Vec<Flow>,
}
