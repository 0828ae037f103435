//! Builds the parts of a schema that constrain a value.

use std::fmt::Display;

use serde_json::{Value, json};

use crate::structural::merge;

pub(crate) const KEY: &str = "x-kubernetes-validations";

/// A CEL expression that must hold. Like the validator's, its message is a fault, a semicolon and a remedy.
pub(crate) fn rule(expression: impl Display, message: impl Display) -> Value {
    json!({"rule": expression.to_string(), "message": message.to_string()})
}

pub(crate) fn check(expression: impl Display, message: impl Display) -> Value {
    json!({KEY: [rule(expression, message)]})
}

/// A raw CEL string, so that a pattern needs no second round of escapes. It cannot hold a `'`.
pub(crate) fn raw(pattern: &str) -> String {
    format!("r'{pattern}'")
}

pub(crate) fn matches(pattern: &str, message: impl Display) -> Value {
    check(format!("self.matches({})", raw(pattern)), message)
}

pub(crate) fn all<const N: usize>(parts: [Value; N]) -> Value {
    let mut whole = json!({});
    for part in parts {
        let Value::Object(entries) = part else { continue };
        for (key, value) in entries {
            // A null must survive to remove its key from the schema.
            match value {
                Value::Null => whole[key] = Value::Null,
                value => merge(&mut whole, json!({key: value})),
            }
        }
    }
    whole
}

pub(crate) fn text(max: usize) -> Value {
    json!({"maxLength": max})
}

pub(crate) fn list(max: usize, items: Value) -> Value {
    json!({"maxItems": max, "items": items})
}

pub(crate) fn map(max: usize, values: Value) -> Value {
    json!({"maxProperties": max, "additionalProperties": values})
}

pub(crate) fn range<T: Display>(min: T, max: T, what: &str) -> Value {
    check(format!("self >= {min} && self <= {max}"), format!("{what} is out of range; use {min} to {max}"))
}

/// Before Kubernetes 1.34 the cost of a rule on such a value is estimated as if it filled a whole request. So one
/// inside a list or a map can afford only a `pattern`, and no CEL.
pub(crate) fn number_or_text(max: usize) -> Value {
    json!({"type": null, "x-kubernetes-int-or-string": true, "maxLength": max, "minimum": 0})
}
