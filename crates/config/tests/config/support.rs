use std::fs;

use serde_json::{Value, json};
use switchyard_config::{Diagnostic, Diagnostics, Loaded};
use switchyard_model::{API_VERSION, AdapterSpec, LocalConfig, Resource, RouteSpec};

pub(crate) const ROUTE: &str = "\
apiVersion: switchyard.dev/v1alpha1
kind: Route
metadata:
  name: chat
spec:
  sources: [api:in]
  destinations:
    - api:out
";

pub(crate) const ADAPTER: &str = "\
apiVersion: switchyard.dev/v1alpha1
kind: Adapter
metadata:
  name: radio
spec:
";

pub(crate) fn object(kind: &str, spec: Value) -> Value {
    json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": "it"}, "spec": spec})
}

pub(crate) fn load(text: impl AsRef<[u8]>) -> Result<Loaded, Diagnostics> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("node.yaml");
    fs::write(&path, text).unwrap();
    switchyard_config::load(&[path])
}

/// Loads with no error and no warning.
#[track_caller]
pub(crate) fn clean(text: impl AsRef<[u8]>) -> LocalConfig {
    let loaded = load(text).unwrap();
    assert_eq!(loaded.warnings, []);
    loaded.config
}

#[track_caller]
pub(crate) fn only(mut diagnostics: Vec<Diagnostic>) -> Diagnostic {
    assert_eq!(diagnostics.len(), 1, "{diagnostics:#?}");
    diagnostics.remove(0)
}

/// `line: field: message; remedy`.
pub(crate) fn brief(diagnostic: &Diagnostic) -> String {
    let Diagnostic { position, field, message, remedy, .. } = diagnostic;
    format!("{}: {field}: {message}; {remedy}", position.map_or(0, |position| position.line))
}

#[track_caller]
pub(crate) fn error(text: impl AsRef<[u8]>) -> String {
    brief(&only(load(text).unwrap_err().0))
}

#[track_caller]
pub(crate) fn warning(text: impl AsRef<[u8]>) -> String {
    brief(&only(load(text).unwrap().warnings))
}

#[track_caller]
pub(crate) fn assert_starts(found: &str, expected: &str) {
    assert!(found.starts_with(expected), "expected {expected:?}\n   found {found:?}");
}

pub(crate) fn route<'a>(config: &'a LocalConfig, name: &str) -> &'a RouteSpec {
    let spec = |resource: &'a Resource| match resource {
        Resource::Route(route) if route.metadata.name == name => Some(&route.spec),
        _ => None,
    };
    config.resources.iter().find_map(spec).unwrap()
}

pub(crate) fn adapter<'a>(config: &'a LocalConfig, name: &str) -> &'a AdapterSpec {
    let spec = |resource: &'a Resource| match resource {
        Resource::Adapter(adapter) if adapter.metadata.name == name => Some(&adapter.spec),
        _ => None,
    };
    config.resources.iter().find_map(spec).unwrap()
}

/// A relayfabric.yaml whose fourth line is `radio`'s setting `value`.
pub(crate) fn with_setting(value: &str) -> String {
    format!("plugins:\n  radio:\n    config:\n      value: {value}\n    plugin: radio\n")
}

pub(crate) fn setting(config: &LocalConfig) -> &Value {
    &config.resolved["radio"].0["value"]
}
