//! Manifests.

use serde_json::{Value, json};
use switchyard_model::API_VERSION;

pub(crate) fn resource(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec})
}
