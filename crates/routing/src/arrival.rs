//! Whether a message is taken in at all.

use switchyard_model::{Envelope, Reason, Refusal, limits::*};

use crate::PlannedDelivery;

/// A refusal, with a detail that quotes nothing of the message.
pub type Turned = (Refusal, String);

fn nests_deeper_than(value: &serde_json::Value, levels: usize) -> bool {
    let deeper = |inner| nests_deeper_than(inner, levels - 1);
    match value {
        serde_json::Value::Array(items) => levels == 0 || items.iter().any(deeper),
        serde_json::Value::Object(entries) => levels == 0 || entries.values().any(deeper),
        _ => false,
    }
}

/// Checks a message against the fixed limits, once its oversized attachments are shed.
pub fn check_limits(envelope: &Envelope) -> Result<(), Turned> {
    let Envelope { attachments, native, .. } = envelope;
    if native.values().any(|value| nests_deeper_than(value, MAX_NATIVE_METADATA_DEPTH)) {
        return Err((
            Refusal::Malformed,
            format!("native metadata may nest at most {MAX_NATIVE_METADATA_DEPTH} levels"),
        ));
    }
    if envelope.location.is_some_and(|location| !location.is_on_earth()) {
        return Err((Refusal::Malformed, "a latitude is within ±90, and a longitude within ±180".to_owned()));
    }
    let native = if native.is_empty() { 0 } else { serde_json::json!(native).to_string().len() };
    let label = attachments.iter().map(|file| file.filename.len().max(file.mime.len())).max().unwrap_or(0);
    let sizes = [
        ("bytes of text", envelope.body.len(), MAX_BODY_BYTES),
        ("bytes in its sender", envelope.sender.len(), MAX_NATIVE_REF_BYTES),
        ("bytes in its id", envelope.native_id.as_ref().map_or(0, String::len), MAX_NATIVE_REF_BYTES),
        ("bytes in its type", envelope.kind.len(), MAX_KIND_BYTES),
        ("bytes of native metadata", native, MAX_NATIVE_METADATA_BYTES),
        ("attachments", attachments.len() + envelope.notes.len(), MAX_ATTACHMENTS),
        ("bytes in an attachment's name or media type", label, MAX_ATTACHMENT_LABEL_BYTES),
        ("bytes of text and attachments", envelope.size() as usize, MAX_MESSAGE_BYTES),
    ];
    match sizes.into_iter().find(|(_, size, limit)| size > limit) {
        Some((what, size, limit)) => {
            Err((Refusal::PayloadTooLarge, format!("the message has {size} {what}; the limit is {limit}")))
        }
        None => Ok(()),
    }
}

/// Checks that a plan has a copy that is worth storing the message for.
pub fn check_plan(planned: &[PlannedDelivery<'_>]) -> Result<(), Turned> {
    let Some(first) = planned.first() else {
        return Err((Refusal::NoRoute, "no route takes this message from its source".to_owned()));
    };
    if !planned.iter().all(|copy| copy.refused.is_some_and(|reason| Reason::DISCARDS.contains(&reason))) {
        return Ok(());
    }
    let (route, policies) = (&first.route.name, &first.treatment.presentation.policies);
    Err(match first.refused {
        Some(Reason::LocationStripped) => (
            Refusal::LocationStripped,
            format!("positions do not cross on the route {route}; a Policy can set location"),
        ),
        Some(Reason::PresenceOff) => {
            (Refusal::PresenceOff, format!("presence does not cross on the route {route}; a Policy can allow it"))
        }
        _ => (
            Refusal::PolicyDropped,
            format!("it is dropped on the route {route}, where it matches {}", policies.join(", ")),
        ),
    })
}
