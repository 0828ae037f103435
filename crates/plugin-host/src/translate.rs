//! Between the protocol's frames and the engine's words.

use std::time::Duration;

use switchyard_api::Receipt;
use switchyard_engine::{Answer, Dispatch, Incoming, Outcome, Sending, part_id};
use switchyard_model::{
    Attachment, DeliveryId, Endpoint, Location, Progress, Reason, Vouched, limits::MAX_NATIVE_REF_BYTES,
};
use switchyard_plugin_protocol::{
    self as protocol, Ack, AckOutcome, DeliveryResult, Inbound, NodeFrame, Outbound, Part, Security, SendDirect,
    SendOutcome,
};
use switchyard_routing::airtime::{Tariff, Tariffs};

/// The reasons that only a network can know. The rest describe the node's own decisions.
const ADAPTER_REASONS: [Reason; 8] = [
    Reason::PayloadTooLarge,
    Reason::DestinationUnknown,
    Reason::PolicyDenied,
    Reason::IdentityInvalid,
    Reason::PluginUnavailable,
    Reason::TtlExpired,
    Reason::UnsupportedCapability,
    Reason::PartlyDelivered,
];

/// A priority, a reply or a trail that makes no sense is left out: it is no reason to lose the message.
pub(crate) fn incoming(source: Endpoint, inbound: Inbound) -> Incoming {
    let attachment = |protocol::Attachment { filename, mime, data }| Attachment::new(filename, mime, data);
    let location = |protocol::Location { latitude, longitude, altitude }| Location { latitude, longitude, altitude };
    let vouched = |Security { authenticated, signed, encrypted }| Vouched { authenticated, signed, encrypted };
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
        location: inbound.location.map(location),
        vouched: inbound.security.map(vouched),
    }
}

/// `receipt` is absent for a checkpoint that was stored.
pub(crate) fn ack(seq: u64, receipt: Option<Receipt>) -> Ack {
    let (outcome, id, refusal) = match receipt {
        None => (AckOutcome::Accepted, None, None),
        Some(Receipt::Accepted { id }) => (AckOutcome::Accepted, Some(id), None),
        Some(Receipt::Duplicate { id }) => (AckOutcome::Duplicate, Some(id), None),
        Some(Receipt::Refused { id, reason, detail }) => (AckOutcome::Refused, id, Some((reason.to_string(), detail))),
    };
    let (reason, detail) = refusal.unzip();
    Ack { seq, outcome, message_id: id.map(|id| id.to_string()), reason, detail }
}

/// The frames of one delivery: one, or one for each part. The first part has the attachments, the location and the reply.
pub(crate) fn sends(Sending { mut dispatch, parts }: Sending, with_envelope: bool, frames: &mut Vec<NodeFrame>) {
    let (id, mut texts) = (dispatch.id, std::mem::take(&mut dispatch.content.parts));
    let of = texts.len() as u32;
    let whole = parts.is_empty().then_some(None);
    for number in parts.into_iter().map(Some).chain(whole) {
        let corr = number.map_or(id, |number| part_id(id, number)).0;
        let body = texts.get_mut(usize::from(number.unwrap_or(1)) - 1).map(std::mem::take).unwrap_or_default();
        let part = number.map(|number| Part { number: number.into(), of });
        frames.push(match &dispatch.recipient {
            Some(native_ref) => NodeFrame::SendDirect(SendDirect { corr, native_ref: native_ref.clone(), body }),
            None => NodeFrame::Send(Box::new(Outbound { corr, body, ..outbound(&mut dispatch, part, with_envelope) })),
        });
    }
}

fn outbound(dispatch: &mut Dispatch, part: Option<Part>, with_envelope: bool) -> Outbound {
    let (content, is_first) = (&mut dispatch.content, part.is_none_or(|part| part.number == 1));
    let attachment = |Attachment { filename, mime, data, .. }| protocol::Attachment { filename, mime, data };
    let plain = Outbound {
        endpoint: dispatch.destination.name().to_owned(),
        kind: content.kind.clone(),
        attachments: content.attachments.drain(..).filter(|_| is_first).map(attachment).collect(),
        ..Outbound::default()
    };
    if !with_envelope {
        return plain;
    }
    let location = |Location { latitude, longitude, altitude }| protocol::Location { latitude, longitude, altitude };
    let (reply_to_native, sender) =
        dispatch.native_subject.take().filter(|_| is_first).map(|it| (it.id, it.sender)).unzip();
    Outbound {
        message_id: Some(dispatch.message_id.to_string()),
        reply_to: dispatch.reply_to.map(|id| id.to_string()),
        reply_to_native,
        reply_to_sender: sender.flatten(),
        priority: Some(dispatch.priority.as_str().to_owned()),
        created_at: Some(content.created_at),
        expires_at: Some(dispatch.expires_at),
        trail: Some(dispatch.trail.to_string()),
        location: content.location.filter(|_| is_first).map(location),
        native: content.native.clone(),
        part,
        author: dispatch.author.clone(),
        ..plain
    }
}

pub(crate) fn tariffs(protocol::Airtime { tariff, endpoints, legal_ms }: protocol::Airtime) -> Tariffs {
    let of = |protocol::Tariff { steps, us_per_byte }| Tariff {
        steps: steps.into_iter().collect(),
        micros_per_byte: us_per_byte,
    };
    Tariffs {
        general: of(tariff),
        by_endpoint: endpoints.into_iter().map(|(name, it)| (name, of(it))).collect(),
        legal_ms,
    }
}

/// Such a wait spends no attempt, so without one the lane would write in a loop until the message expires.
const SHORTEST_LIMITED_WAIT: Duration = Duration::from_millis(100);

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
        SendOutcome::Unavailable => {
            let wait = |ms| Duration::from_millis(ms).max(SHORTEST_LIMITED_WAIT);
            let limited = |ms| Outcome::Limited(wait(ms), named.unwrap_or(Reason::RateLimited));
            result.retry_after_ms.map_or(Outcome::Unavailable, limited)
        }
        SendOutcome::Rejected => Outcome::Rejected(reason),
    };
    let native_id = result.native_id.filter(|id| !id.is_empty() && id.len() <= MAX_NATIVE_REF_BYTES);
    Answer { id: DeliveryId(result.corr), outcome, native_id, airtime_ms: result.airtime_ms }
}
