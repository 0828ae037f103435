//! Sending to and reading from `api:` endpoints.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use switchyard_model::{
    DeliveryId, Endpoint, Location, MessageId, NativeMetadata, Priority, Refusal, Vouched, named_enum,
};
use utoipa::{IntoParams, ToSchema};

/// Messages in one batch, pull or acknowledgement.
pub const MAX_BATCH: usize = 1000;
pub const MAX_WAIT_SECS: u32 = 60;
pub const MAX_LEASE_SECS: u32 = 600;

/// A message for `POST /v1/messages`. The body of that request is one of these, or an array of them.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewMessage {
    /// The `api:` endpoint that it enters at. Routes decide where it goes.
    pub source: Endpoint,
    pub body: String,
    /// Who wrote it. Destinations see an alias of this. By default, `api`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sender: Option<String>,
    /// By default, `text`.
    #[serde(default, alias = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub priority: Option<Priority>,
    /// The sender's own id for it. The same id from the same sender at the same source is a duplicate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub created_at: Option<Timestamp>,
    /// Shortens its life. It cannot lengthen it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ttl_secs: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply_to: Option<MessageId>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
    #[serde(default, skip_serializing_if = "NativeMetadata::is_empty")]
    #[schema(value_type = Object)]
    pub native: NativeMetadata,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
    /// What you vouch for. By default, nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub security: Option<Vouched>,
    /// The `trail` of the delivery that this message passes on, so that a loop through your program ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trail: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Attachment {
    pub filename: String,
    pub mime: String,
    /// Base64. An attachment has either this or `id`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<String>,
    /// Names content at `/v1/attachments`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// In a delivery. A sender need not give it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
}

/// Content that a message can name as an attachment, for an hour.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Uploaded {
    pub id: String,
    pub size: u64,
}

named_enum! {
    /// How a reader gets attachments.
    #[derive(Default)]
    AttachmentForm as "form of attachments" {
        /// As `data`.
        #[default]
        Inline = "inline",
        /// As an `id`, which can be fetched for as long as the message is kept.
        Reference = "reference",
    }
}

/// What became of one submitted message. Each outcome is durable and final.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum Receipt {
    Accepted {
        id: MessageId,
    },
    /// It was accepted before, under this id.
    Duplicate {
        id: MessageId,
    },
    Refused {
        /// A trace of it gives the reason, while it is among the latest refusals.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        id: Option<MessageId>,
        reason: Refusal,
        detail: String,
    },
}

/// The answer to a batch, in its order.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Receipts {
    pub results: Vec<Receipt>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Pull {
    /// At most this many deliveries: 1 to 1000.
    #[schema(minimum = 1, maximum = 1000)]
    pub max: u32,
    /// How long to wait for the first: 0 to 60.
    #[schema(maximum = 60)]
    pub wait_secs: u32,
    /// A delivery that is not acknowledged within this time is handed out again: 1 to 600.
    #[schema(minimum = 1, maximum = 600)]
    pub lease_secs: u32,
    pub attachments: AttachmentForm,
}

impl Default for Pull {
    fn default() -> Self {
        Self { max: 100, wait_secs: 0, lease_secs: 30, attachments: AttachmentForm::Inline }
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct StreamOptions {
    /// The stream waits while this many of its deliveries are unsettled: 1 to 1000; by default, 100.
    pub max: u32,
    /// A delivery that is not acknowledged within this time is handed out again: 1 to 600; by default, 30.
    pub lease_secs: u32,
    /// By default, `inline`.
    pub attachments: AttachmentForm,
}

impl Default for StreamOptions {
    fn default() -> Self {
        let Pull { max, lease_secs, attachments, .. } = Pull::default();
        Self { max, lease_secs, attachments }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Pulled {
    pub deliveries: Vec<LeasedDelivery>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct LeasedDelivery {
    /// Settles this delivery, until it is handed out again.
    pub lease: String,
    /// The same each time that it is handed out.
    pub delivery_id: DeliveryId,
    pub message_id: MessageId,
    pub route: String,
    /// The sender's alias on this route. Absent where the route shows no sender.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sender: Option<String>,
    pub kind: String,
    /// The text as an adapter would get it, with the sender's tag in front if the route has one.
    pub body: String,
    /// Set if a Policy has split the text. `body` is then the first of these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
    pub priority: Priority,
    pub attempt: u32,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply_to: Option<MessageId>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
    #[serde(default, skip_serializing_if = "NativeMetadata::is_empty")]
    #[schema(value_type = Object)]
    pub native: NativeMetadata,
    pub trail: String,
}

/// The body of `ack`, which marks deliveries as delivered, and of `nack`, which schedules their retry.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Leases {
    pub leases: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Settled {
    pub settled: u64,
    /// Leases that settled nothing: the delivery is finished already, or was handed out again.
    pub stale: Vec<String>,
}
