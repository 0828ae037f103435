//! Between the protocol's frames and the engine's words.

use std::time::Duration;

use switchyard_api::Receipt;
use switchyard_engine::{Answer, Dispatch, Incoming, Outcome};
use switchyard_model::{Attachment, DeliveryId, Endpoint, Progress, Reason, limits::MAX_NATIVE_REF_BYTES};
use switchyard_plugin_protocol::{self as protocol, Ack, AckOutcome, DeliveryResult, Inbound, Outbound, SendOutcome};

/// The reasons that only a network can know. The rest describe the node's own decisions.
const ADAPTER_REASONS: [Reason; 7] = [
    Reason::PayloadTooLarge,
    Reason::DestinationUnknown,
    Reason::PolicyDenied,
    Reason::IdentityInvalid,
    Reason::PluginUnavailable,
    Reason::TtlExpired,
    Reason::UnsupportedCapability,
];

/// A priority, a reply or a trail that makes no sense is left out: it is no reason to lose the message.
pub(crate) fn incoming(source: Endpoint, inbound: Inbound) -> Incoming {
    let attachment = |protocol::Attachment { filename, mime, data }| Attachment { filename, mime, data };
    Incoming {
        source,
        sender: inbound.sender,
        kind: inbound.kind,
        body: inbound.body,
        attachments: inbound.attachments.into_iter().map(attachment).collect(),
        priority: inbound.priority.and_then(|priority| priority.parse().ok()).unwrap_or_default(),
        created_at: inbound.created_at,
        deadline: inbound.expires_at,
        native_id: inbound.id,
        reply_to: inbound.reply_to.and_then(|id| id.parse().ok()),
        trail: inbound.trail.and_then(|trail| trail.parse().ok()).unwrap_or_default(),
        native: inbound.native,
    }
}

/// `receipt` is absent for a checkpoint that was stored.
pub(crate) fn ack(seq: u64, receipt: Option<Receipt>) -> Ack {
    let (outcome, id, refusal) = match receipt {
        None => (AckOutcome::Accepted, None, None),
        Some(Receipt::Accepted { id }) => (AckOutcome::Accepted, Some(id), None),
        Some(Receipt::Duplicate { id }) => (AckOutcome::Duplicate, Some(id), None),
        Some(Receipt::Refused { reason, detail }) => (AckOutcome::Refused, None, Some((reason.to_string(), detail))),
    };
    let (reason, detail) = refusal.unzip();
    Ack { seq, outcome, message_id: id.map(|id| id.to_string()), reason, detail }
}

pub(crate) fn outbound(dispatch: Dispatch, with_envelope: bool) -> Outbound {
    let attachment = |Attachment { filename, mime, data }| protocol::Attachment { filename, mime, data };
    let plain = Outbound {
        corr: dispatch.id.0,
        endpoint: dispatch.destination.name().to_owned(),
        kind: dispatch.kind,
        body: dispatch.content.text,
        attachments: dispatch.content.attachments.into_iter().map(attachment).collect(),
        ..Outbound::default()
    };
    if !with_envelope {
        return plain;
    }
    Outbound {
        message_id: Some(dispatch.message_id.to_string()),
        reply_to: dispatch.reply_to.map(|id| id.to_string()),
        priority: Some(dispatch.priority.as_str().to_owned()),
        expires_at: Some(dispatch.expires_at),
        trail: Some(dispatch.trail.to_string()),
        native: dispatch.content.native,
        ..plain
    }
}

pub(crate) fn answer(result: DeliveryResult) -> Answer {
    let named = ADAPTER_REASONS.into_iter().find(|reason| Some(reason.as_str()) == result.reason.as_deref());
    let reason = named.unwrap_or(Reason::SendFailed);
    let outcome = match result.outcome.unwrap_or(if result.delivered { SendOutcome::Sent } else { SendOutcome::Retry })
    {
        SendOutcome::Sent => Outcome::Delivered(Progress::Sent),
        SendOutcome::TransportAcknowledged => Outcome::Delivered(Progress::TransportAcknowledged),
        SendOutcome::DestinationAcknowledged => Outcome::Delivered(Progress::DestinationAcknowledged),
        SendOutcome::Retry => {
            Outcome::Retry { reason, after: Duration::from_millis(result.retry_after_ms.unwrap_or(0)) }
        }
        SendOutcome::Unavailable => Outcome::Unavailable,
        SendOutcome::Rejected => Outcome::Rejected(reason),
    };
    let native_id = result.native_id.filter(|id| !id.is_empty() && id.len() <= MAX_NATIVE_REF_BYTES);
    Answer { id: DeliveryId(result.corr), outcome, native_id }
}
