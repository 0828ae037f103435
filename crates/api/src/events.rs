//! What happens on a node, as it happens. No event has content or a sender.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use switchyard_model::{MessageId, NodeId, Reason, Refusal};
use utoipa::ToSchema;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Event {
    #[serde(flatten)]
    pub what: Happening,
    #[schema(value_type = String, format = DateTime)]
    pub ts: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Happening {
    Ingress {
        id: MessageId,
        /// The adapter that it came from.
        protocol: String,
        /// Always `****`.
        sender_masked: String,
        routes: Vec<String>,
    },
    Refusal {
        id: MessageId,
        protocol: String,
        reason: Refusal,
    },
    Delivery {
        id: MessageId,
        route: String,
        /// The adapter, peer or `api:` endpoint that it is for.
        lane: String,
        /// `delivered`, `retry`, `expired` or `dead_letter`.
        state: String,
        reason: Option<Reason>,
    },
    Plugin {
        name: String,
        up: bool,
    },
    LinkVerified {
        link_id: i64,
    },
    ConfigApplied {
        restart_required: Vec<String>,
    },
    Federation {
        peer: String,
        up: bool,
    },
    Advert {
        node_id: NodeId,
        name: String,
    },
    /// Events came faster than they could be passed on.
    Lagged {
        missed: u64,
    },
}

impl Happening {
    pub const fn name(&self) -> &'static str {
        match self {
            Self::Ingress { .. } => "ingress",
            Self::Refusal { .. } => "refusal",
            Self::Delivery { .. } => "delivery",
            Self::Plugin { .. } => "plugin",
            Self::LinkVerified { .. } => "link_verified",
            Self::ConfigApplied { .. } => "config_applied",
            Self::Federation { .. } => "federation",
            Self::Advert { .. } => "advert",
            Self::Lagged { .. } => "lagged",
        }
    }
}
