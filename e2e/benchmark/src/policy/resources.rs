//! The configurations that are compared.

use std::ops::Range;

use serde_json::{Value, json};

use crate::{
    load::{SINK, SOURCE},
    resource::resource,
};

pub(super) const FEW_ROUTES: usize = 10;
pub(super) const MANY_ROUTES: usize = 10_000;
/// Of [`typical_policies`], those that match every message of the load. The others are asked, and do not.
pub(super) const MATCHING: [&str; 4] = ["attachments", "locations", "payload", "timestamps"];
/// A text that the pattern filter drops.
pub(super) const SPAM: &str = "Claim your FREE bitcoin today";

/// Routes from other endpoints of the load's own adapter, every other one with a wildcard.
pub(super) fn routes(numbers: Range<usize>) -> Vec<Value> {
    let route = |number| {
        let source = format!("{SOURCE}:area{number}/{}", if number % 2 == 0 { "chat" } else { "+/alarm" });
        let spec = json!({"sources": [source], "destinations": [format!("{SINK}:area{number}")]});
        resource("Route", &format!("area{number}"), spec)
    };
    numbers.map(route).collect()
}

pub(super) fn typical_policies() -> Vec<Value> {
    let blocked: Vec<_> = (0..50).map(|number| format!("spammer-{number}")).collect();
    let pattern = r"(?i)\b(free (bitcoin|money)|casino|click here)\b|https?://\S+\.(zip|exe)\b";
    let night = json!({"from": "22:00", "until": "06:30", "timeZone": "America/Los_Angeles"});
    let policies = [
        ("spam", json!({"text": pattern}), json!({"action": "drop"})),
        ("content", json!({"content": ["malformed-unicode", "dangerous-command"]}), json!({"action": "deny"})),
        ("blocked", json!({"senders": blocked}), json!({"action": "deny"})),
        ("oversize", json!({"minBytes": 65_536}), json!({"action": "deny"})),
        ("telemetry", json!({"types": ["telemetry"], "destinationProtocols": [SINK]}), json!({"action": "drop"})),
        ("quiet-hours", json!({"timeOfDay": night, "priorities": ["bulk"]}), json!({"action": "queue"})),
        ("attachments", json!({"sourceProtocols": [SOURCE]}), json!({"maxAttachmentBytes": 100_000})),
        ("locations", json!({"destinations": [format!("{SINK}:#")]}), json!({"location": "rounded"})),
        ("payload", json!({"types": ["text"]}), json!({"maxPayloadBytes": 1024, "maxParts": 3})),
        ("timestamps", json!({"sources": [format!("{SOURCE}:#")]}), json!({"timestampPrecision": "1m"})),
    ];
    policies.map(|(name, criteria, rules)| resource("Policy", name, json!({"match": criteria, "rules": rules}))).into()
}

pub(super) fn sender_quota(name: &str, messages: u64) -> Value {
    resource("Quota", name, json!({"per": ["sender"], "ingress": [{"messages": messages, "period": "1h"}]}))
}

pub(super) fn queue_quota(max_queued: u64) -> Value {
    resource("Quota", "per-route", json!({"per": ["route"], "maxQueued": max_queued}))
}
