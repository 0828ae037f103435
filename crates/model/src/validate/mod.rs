//! The one validator behind `--check-config`, reloads, the API and the operator.

mod adapter;
mod criteria;
mod ephemeral;
mod federation;
mod mail;
mod pod;
mod policy;
mod public_service;
mod route;
mod values;
mod whole;

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

pub use self::{
    pod::{QUANTITY_SUFFIXES, RESERVED_VARIABLES},
    policy::one_too_many,
    whole::{Hindrance, Whole},
};
use crate::{
    API_ADAPTER, DROP_ADAPTER, Owner, Resource, ResourceKey, RetryPolicy,
    endpoint::is_adapter_name,
    limits::{MAX_NAME_BYTES, MAX_RETRY_ATTEMPTS, MAX_RETRY_DELAYS},
    names::named_enum,
};

/// Endpoint prefixes of built-in services, which no adapter may take.
pub const RESERVED_ADAPTERS: [&str; 4] = [API_ADAPTER, crate::COMMAND_ADAPTER, crate::FED_ADAPTER, DROP_ADAPTER];

named_enum! {
    Severity as "severity" {
        Error = "error",
        Warning = "warning",
    }
}

/// A fault in a resource, and what to do about it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Problem {
    pub severity: Severity,
    pub resource: ResourceKey,
    /// The path from the top of the manifest, such as `spec.destinations[1]`.
    pub field: String,
    pub message: String,
    pub remedy: String,
    /// The setting is well formed, but asks for a feature that this version lacks.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unsupported: bool,
}

/// Checks each resource by itself, that no name is used twice, and that no two claim what only one can have.
pub fn validate(resources: &[Resource], owner: Owner) -> Vec<Problem> {
    let mut seen = HashSet::new();
    let mut problems = Vec::new();
    for resource in resources {
        let mut report = Report { resource: resource.key(), owner, problems: &mut problems };
        if !seen.insert(resource.key()) {
            report.error("metadata.name", format!("{} is defined twice", resource.key()), "rename or remove one");
        }
        match resource {
            Resource::Adapter(adapter) => report.adapter(&adapter.metadata.name, &adapter.spec),
            Resource::Policy(policy) => report.policy(&policy.spec),
            Resource::FederationPeer(peer) => report.peer(&peer.metadata.name, &peer.spec),
            Resource::Quota(quota) => report.quota(&quota.spec),
            Resource::Route(route) => report.route(&route.metadata.name, &route.spec),
            Resource::PublicService(service) => report.public_service(&service.metadata.name, &service.spec),
        }
    }
    let exclusive: Vec<_> = resources.iter().filter(|resource| resource.is_exclusive()).collect();
    for (place, resource) in exclusive.iter().enumerate() {
        problems.extend(exclusive[..place].iter().find_map(|first| resource.rivalry(first)));
    }
    problems
}

/// Checks the name of an adapter, a plugin, a secret or a token. The error says what a good one looks like.
pub fn check_name(name: &str) -> Result<(), String> {
    if is_adapter_name(name) {
        return Ok(());
    }
    Err(format!("use up to {MAX_NAME_BYTES} letters, digits, '-', '_' and '.', starting with a letter or a digit"))
}

/// The faults of a retry schedule, each as its field, a message and a remedy.
pub fn check_retry(retry: &RetryPolicy) -> Vec<(&'static str, &'static str, &'static str)> {
    let mut faults = Vec::new();
    if !(1..=MAX_RETRY_DELAYS).contains(&retry.delays.len()) || retry.delays.iter().any(|delay| delay.get().is_zero()) {
        faults.push(("delays", "a schedule needs 1 to 32 delays, none of them zero", "write it like [5s, 30s, 2m]"));
    }
    if !(1..=MAX_RETRY_ATTEMPTS).contains(&retry.max_attempts) {
        faults.push(("maxAttempts", "the number of attempts is out of range", "use 1 to 1000000"));
    }
    if !(0.0..=1.0).contains(&retry.jitter) {
        faults.push(("jitter", "jitter is a fraction of the delay", "use a number from 0 to 1, such as 0.2"));
    }
    faults
}

struct Report<'a> {
    resource: ResourceKey,
    owner: Owner,
    problems: &'a mut Vec<Problem>,
}

impl Report<'_> {
    fn add(&mut self, severity: Severity, field: &str, message: impl Into<String>, remedy: impl Into<String>) {
        self.problems.push(self.problem(severity, field, message.into(), remedy.into()));
    }

    fn problem(&self, severity: Severity, field: &str, message: String, remedy: String) -> Problem {
        let (resource, field) = (self.resource.clone(), field.to_owned());
        Problem { severity, resource, field, message, remedy, unsupported: false }
    }

    fn unsupported(&mut self, field: &str, message: impl Into<String>, remedy: &str) {
        let problem = self.problem(Severity::Error, field, message.into(), remedy.to_owned());
        self.problems.push(Problem { unsupported: true, ..problem });
    }

    fn error(&mut self, field: &str, message: impl Into<String>, remedy: impl Into<String>) {
        self.add(Severity::Error, field, message, remedy);
    }

    fn warn(&mut self, field: &str, message: impl Into<String>, remedy: impl Into<String>) {
        self.add(Severity::Warning, field, message, remedy);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn resource(kind: &str, name: &str, spec: Value) -> Resource {
        let manifest =
            json!({"apiVersion": crate::API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec});
        serde_json::from_value(manifest).unwrap()
    }

    fn fields(resources: &[Resource], owner: Owner) -> Vec<String> {
        validate(resources, owner).into_iter().map(|problem| problem.field).collect()
    }

    #[test]
    fn only_the_nodes_own_file_may_run_commands_or_read_its_environment() {
        let spec = json!({"command": "x", "config": {"a": ["${env:A}"], "b": "${file:/b}", "c": "${secret:c}"}});
        let adapter = [resource("Adapter", "mqtt", spec)];
        assert_eq!(fields(&adapter, Owner::File), [""; 0]);
        assert_eq!(fields(&adapter, Owner::Api), ["spec.command", "spec.config.a[0]", "spec.config.b"]);
    }

    #[test]
    fn a_secret_in_vault_or_a_keyring_is_an_error_and_never_passed_on_as_text() {
        let problem = |text: &str| {
            let adapter = resource("Adapter", "mqtt", json!({"config": {"password": text}}));
            let [problem] = validate(&[adapter], Owner::File).try_into().unwrap();
            problem
        };
        let warning = problem("Bearer ${vault:a}");
        assert_eq!(warning.severity, Severity::Warning);
        let message = "this version reads no secret from Vault or a keyring".to_owned();
        let error = Problem { severity: Severity::Error, message, ..warning };
        for text in ["${vault:kv/mqtt#password}", "${keyring:mqtt}"] {
            assert_eq!(problem(text), error, "{text}");
        }
    }

    #[test]
    fn names_that_become_paths_cannot_leave_their_folder() {
        let spec = json!({"plugin": "../sh", "config": {"password": "${secret:../storage.key}"}});
        assert_eq!(
            fields(&[resource("Adapter", "../x", spec)], Owner::Api),
            ["metadata.name", "spec.plugin", "spec.config.password"]
        );
    }

    #[test]
    fn a_route_is_refused_field_by_field() {
        let spec = json!({"sources": ["fed:a/b"], "destinations": ["fed:a", "mqtt:a/#"], "render": {"maxChars": 3}});
        assert_eq!(
            fields(&[resource("Route", "r", spec)], Owner::Api),
            ["spec.sources[0]", "spec.destinations[0]", "spec.destinations[1]", "spec.render.maxChars"]
        );
    }

    #[test]
    fn a_name_is_used_once_and_a_missing_adapter_gets_a_suggestion() {
        let route = resource("Route", "r", json!({"sources": ["api:in"], "destinations": ["mqt:out"]}));
        assert_eq!(fields(&[route.clone(), route.clone()], Owner::File), ["metadata.name"]);
        let adapter = resource("Adapter", "mqtt", json!({}));
        let problems = Whole::of(&crate::Settings::default(), [&adapter]).hindrances(&route);
        let found: Vec<_> = problems.iter().map(|(_, p)| (p.field.as_str(), p.remedy.as_str())).collect();
        assert_eq!(found, [("spec.destinations[0]", "did you mean \"mqtt\"?")]);
    }
}
