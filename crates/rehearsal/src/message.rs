//! From a made-up message to the envelope that a node would make of it.

use jiff::{Timestamp, ZonedDateTime};
use switchyard_api::{TestAttachment, TestMessage};
use switchyard_model::{API_ADAPTER, Attachment, Endpoint, Envelope, MessageId, Trail};
use switchyard_routing::{RouteTable, hops_in_tags};
use uuid::Uuid;

use crate::Fault;

/// Far more than a node takes, and little enough that the sizes of a message's attachments can be added up.
const MAX_PRETENDED_BYTES: u64 = 1 << 40;
const MAX_SHOWN_NAME_BYTES: usize = 255;

/// What is wrong with a message, whatever the configuration.
pub fn faults(message: &TestMessage) -> Vec<Fault> {
    let mut faults = Vec::new();
    if message.source.is_fed() {
        let remedy = "give a local source; what a peer sends depends on its signatures";
        faults.push(Fault::new("message.source", "a test cannot stand in for a peer", remedy));
    }
    if message.time.as_deref().is_some_and(|time| parse_time(time).is_none()) {
        let remedy = "write it like 2026-01-05T23:00Z, 2026-01-05T23:00-08:00 or 2026-01-05T23:00[America/Los_Angeles]";
        faults.push(Fault::new("message.time", "this is not a date and time with an offset or a time zone", remedy));
    }
    if message.location.is_some_and(|location| !location.is_on_earth()) {
        let remedy = "give a latitude from -90 to 90, and a longitude from -180 to 180";
        faults.push(Fault::new("message.location", "there is no such place", remedy));
    }
    for (field, name) in [("message.alias", &message.alias), ("message.linked", &message.linked)] {
        if name.as_ref().is_some_and(|name| !(1..=MAX_SHOWN_NAME_BYTES).contains(&name.len())) {
            let limit = format!("a name has 1 to {MAX_SHOWN_NAME_BYTES} bytes");
            faults.push(Fault::new(field, limit, "correct it, or leave it out"));
        }
    }
    if let Some(index) = message.attachments.iter().position(|file| file.size > MAX_PRETENDED_BYTES) {
        let limit = format!("the limit is {MAX_PRETENDED_BYTES} bytes");
        faults.push(Fault::new(format!("message.attachments[{index}].size"), limit, "make it smaller"));
    }
    faults
}

fn parse_time(text: &str) -> Option<Timestamp> {
    let text = text.trim();
    if text.ends_with(']') { text.parse().ok().map(|time: ZonedDateTime| time.timestamp()) } else { text.parse().ok() }
}

pub(crate) fn time_of(message: &TestMessage, now: Timestamp) -> Timestamp {
    message.time.as_deref().and_then(parse_time).unwrap_or(now)
}

/// A short text and nothing else.
pub(crate) fn plain(table: &RouteTable, source: &Endpoint, sender: Option<&str>, time: Timestamp) -> Envelope {
    Envelope {
        id: MessageId(Uuid::nil()),
        source: source.clone(),
        sender: sender.unwrap_or(if source.is_api() { API_ADAPTER } else { "someone" }).to_owned(),
        kind: "text".to_owned(),
        body: "Hello".to_owned(),
        attachments: Vec::new(),
        notes: Vec::new(),
        priority: Default::default(),
        created_at: time,
        received_at: time,
        deadline: None,
        reply_to: None,
        trail: Trail::default(),
        native: Default::default(),
        native_id: None,
        location: None,
        vouched: table.vouched_for(source.adapter()),
        passage: None,
    }
}

pub(crate) fn envelope(table: &RouteTable, message: &TestMessage, time: Timestamp) -> Envelope {
    let plain = plain(table, &message.source, message.sender.as_deref(), time);
    let attachment = |file: &TestAttachment| Attachment {
        size: file.size,
        ..Attachment::new(file.filename.clone(), file.mime.clone(), Vec::new())
    };
    Envelope {
        id: MessageId(Uuid::max()),
        kind: message.kind.clone().unwrap_or(plain.kind),
        body: message.body.clone(),
        attachments: message.attachments.iter().map(attachment).collect(),
        priority: message.priority.unwrap_or_default(),
        reply_to: message.reply.as_ref().map(|_| plain.id),
        trail: Trail { hops: hops_in_tags(&message.body), marks: Vec::new() },
        native: message.native.clone(),
        location: message.location,
        vouched: message.security.unwrap_or(plain.vouched),
        ..plain
    }
}
