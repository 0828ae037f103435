//! The schema of what the operator writes.

use serde_json::{Value, json};
use switchyard_model::{LinkTransport, SecurityMode, TrustLevel};

pub(crate) fn of(kind: &str) -> Value {
    let own = match kind {
        "Route" => json!({"securityMode": {
            "type": "string",
            "enum": SecurityMode::ALL,
            "description": "The mode of the version in force. In `gateway`, the backbone can read its messages.",
        }}),
        "FederationPeer" => link(),
        _ => json!({}),
    };
    let mut status = conditions();
    crate::structural::merge(&mut status, json!({"properties": own}));
    status
}

fn text(max: usize, description: &str) -> Value {
    json!({"type": "string", "maxLength": max, "description": description})
}

fn link() -> Value {
    json!({
        "nodeId": text(128, "Its identity, from spec.nodeId or as it was pinned when it joined."),
        "trust": {"type": "string", "enum": TrustLevel::ALL, "description": "How far it is trusted now."},
        "connected": {"type": "boolean", "description": "Whether a link is up on which it takes messages."},
        "transport": {"type": "string", "enum": LinkTransport::ALL, "description": "What carries that link."},
        "lastSeen": text(64, "`now` while it is connected, and otherwise when it last was, as RFC 3339."),
        "backlog": {
            "type": "integer",
            "format": "int64",
            "minimum": 0,
            "description": "Deliveries that it is still owed, as of up to 20 seconds ago.",
        },
    })
}

/// The bounds are those of Kubernetes's own `Condition`.
fn conditions() -> Value {
    let generation = json!({
        "type": "integer",
        "format": "int64",
        "minimum": 0,
        "description": "The metadata.generation that this describes.",
    });
    json!({
        "type": "object",
        "description": "What the operator last found.",
        "properties": {
            "observedGeneration": generation,
            "conditions": {
                "type": "array",
                "description": "Accepted, ResolvedRefs, Programmed, and Ready, which sums them up.",
                "maxItems": 8,
                "x-kubernetes-list-type": "map",
                "x-kubernetes-list-map-keys": ["type"],
                "items": {
                    "type": "object",
                    "required": ["lastTransitionTime", "message", "reason", "status", "type"],
                    "properties": {
                        "type": text(316, "What the condition is about."),
                        "status": {
                            "type": "string",
                            "enum": ["True", "False", "Unknown"],
                            "description": "Whether it holds.",
                        },
                        "reason": text(1024, "Why, as one word for programs."),
                        "message": text(32_768, "Why, and what to do about it."),
                        "observedGeneration": generation,
                        "lastTransitionTime": {
                            "type": "string",
                            "format": "date-time",
                            "maxLength": 64,
                            "description": "When the status last changed.",
                        },
                    },
                },
            },
        },
    })
}
