//! The CustomResourceDefinitions in `crds/`. `UPDATE_GENERATED=1 cargo test -p switchyard-crds` rewrites them.
//!
//! The model's types give each schema its fields and descriptions (`structural`). To those, `constraints` adds bounds
//! and CEL rules, which refuse early what the model's validator would refuse. The validator has the last word.

mod constraints;
mod federation;
mod rules;
mod status;
mod structural;
#[cfg(test)]
mod tests;

use serde_json::{Value, json};
use switchyard_model::{
    API_VERSION, Adapter, AdapterSpec, FederationPeerSpec, PolicySpec, PublicService, PublicServiceSpec, QuotaSpec,
    RESERVED_ADAPTERS, Route, RouteSpec,
    limits::{MAX_NAME_BYTES, MAX_OBJECT_NAME_BYTES},
};

use crate::{
    rules::rule,
    structural::{description_of, schema_of},
};

const CATEGORY: &str = "switchyard";

/// The definitions of all six kinds.
pub fn definitions() -> Vec<Value> {
    let short_name = || {
        let message = format!("metadata.name is too long; use up to {MAX_NAME_BYTES} characters");
        rule(format!("size(self.metadata.name) <= {MAX_NAME_BYTES}"), message)
    };
    let free_name = rule(
        format!("!(self.metadata.name in {})", json!(RESERVED_ADAPTERS)),
        format!("metadata.name is reserved for built-in endpoints ({}); choose another", RESERVED_ADAPTERS.join(", ")),
    );
    let kinds = [
        Kind {
            name: "Adapter",
            plural: "adapters",
            short_name: "syadapter",
            description: description_of::<Adapter>(),
            spec: schema_of::<AdapterSpec>(),
            needs_spec: false,
            name_rules: vec![short_name(), free_name],
            columns: &[("Plugin", "string", ".spec.plugin"), ("Image", "string", ".spec.pod.image")],
        },
        Kind {
            name: "Route",
            plural: "routes",
            short_name: "syroute",
            description: description_of::<Route>(),
            spec: schema_of::<RouteSpec>(),
            needs_spec: true,
            name_rules: Vec::new(),
            columns: &[
                ("Sources", "string", ".spec.sources"),
                ("Destinations", "string", ".spec.destinations"),
                ("Security", "string", ".status.securityMode"),
            ],
        },
        Kind {
            name: "Policy",
            plural: "policies",
            short_name: "sypolicy",
            description: description_of::<PolicySpec>(),
            spec: schema_of::<PolicySpec>(),
            needs_spec: true,
            name_rules: Vec::new(),
            columns: &[("Action", "string", ".spec.rules.action")],
        },
        Kind {
            name: "Quota",
            plural: "quotas",
            short_name: "syquota",
            description: description_of::<QuotaSpec>(),
            spec: schema_of::<QuotaSpec>(),
            needs_spec: true,
            name_rules: Vec::new(),
            columns: &[("Per", "string", ".spec.per")],
        },
        Kind {
            name: "PublicService",
            plural: "publicservices",
            short_name: "syservice",
            description: description_of::<PublicService>(),
            spec: schema_of::<PublicServiceSpec>(),
            needs_spec: true,
            name_rules: vec![short_name()],
            columns: &[("Type", "string", ".spec.type"), ("URL", "string", ".spec.deadDrop.url")],
        },
        Kind {
            name: "FederationPeer",
            plural: "federationpeers",
            short_name: "sypeer",
            description: description_of::<FederationPeerSpec>(),
            spec: schema_of::<FederationPeerSpec>(),
            needs_spec: false,
            name_rules: vec![short_name()],
            columns: &[
                ("Trust", "string", ".status.trust"),
                ("Connected", "boolean", ".status.connected"),
                ("Last seen", "string", ".status.lastSeen"),
                ("Backlog", "integer", ".status.backlog"),
            ],
        },
    ];
    kinds.iter().map(Kind::definition).collect()
}

struct Kind {
    name: &'static str,
    plural: &'static str,
    /// Prefixed, because other projects have a Route, a Policy and a Quota too.
    short_name: &'static str,
    description: String,
    spec: Value,
    needs_spec: bool,
    name_rules: Vec<Value>,
    /// The heading, the type and the path of each column between Ready and Age.
    columns: &'static [(&'static str, &'static str, &'static str)],
}

impl Kind {
    fn definition(&self) -> Value {
        let (group, version) = API_VERSION.split_once('/').unwrap_or_default();
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{}.{group}", self.plural)},
            "spec": {
                "group": group,
                "scope": "Namespaced",
                "names": {
                    "kind": self.name,
                    "listKind": format!("{}List", self.name),
                    "singular": self.name.to_lowercase(),
                    "plural": self.plural,
                    "shortNames": [self.short_name],
                    "categories": [CATEGORY],
                },
                "versions": [{
                    "name": version,
                    "served": true,
                    "storage": true,
                    "subresources": {"status": {}},
                    "additionalPrinterColumns": self.printer_columns(),
                    "schema": {"openAPIV3Schema": self.schema()},
                }],
            },
        })
    }

    fn schema(&self) -> Value {
        let mut schema = json!({
            "type": "object",
            "description": self.description,
            "properties": {
                "apiVersion": {"type": "string"},
                "kind": {"type": "string"},
                "metadata": {
                    "type": "object",
                    "properties": {"name": {"type": "string", "maxLength": MAX_OBJECT_NAME_BYTES}},
                },
                "spec": self.spec,
                "status": status::of(self.name),
            },
        });
        if self.needs_spec {
            schema["required"] = json!(["spec"]);
        }
        if !self.name_rules.is_empty() {
            schema[rules::KEY] = json!(self.name_rules);
        }
        schema
    }

    fn printer_columns(&self) -> Vec<Value> {
        let text = |name: &str, path: &str| json!({"name": name, "type": "string", "jsonPath": path});
        let ready = |field: &str| format!(".status.conditions[?(@.type==\"Ready\")].{field}");
        let mut columns = vec![text("Ready", &ready("status")), text("Reason", &ready("reason"))];
        columns.extend(
            self.columns.iter().map(|(name, kind, path)| json!({"name": name, "type": kind, "jsonPath": path})),
        );
        columns.push(json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}));
        columns.push(json!({"name": "Message", "type": "string", "jsonPath": ready("message"), "priority": 1}));
        columns
    }
}
