//! The one validator behind `--check-config`, reloads, the API and the operator.

mod criteria;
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
use serde_json::Value;

pub use self::{
    pod::{QUANTITY_SUFFIXES, RESERVED_VARIABLES},
    policy::one_too_many,
    whole::{Hindrance, Whole},
};
use crate::{
    API_ADAPTER, AdapterSpec, DROP_ADAPTER, Kind, Owner, Resource, ResourceKey, RetryPolicy,
    endpoint::is_adapter_name,
    limits::{
        MAX_ADAPTER_CONFIG_BYTES, MAX_ALIAS_PREFIX_BYTES, MAX_NAME_BYTES, MAX_OBJECT_NAME_BYTES, MAX_RETRY_ATTEMPTS,
        MAX_RETRY_DELAYS, MAX_WINDOW,
    },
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

/// A string in an adapter's `config` that stands for a secret.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SecretRef<'a> {
    /// `${env:NAME}`, for the node's own file only.
    Env(&'a str),
    /// `${file:/path}`, for the node's own file only.
    File(&'a str),
    /// `${secret:NAME}` or `${secret:NAME/KEY}`: a Kubernetes Secret, or a file in the node's folder for adapter
    /// secrets. It is read when the adapter starts.
    Named(&'a str),
}

impl<'a> SecretRef<'a> {
    /// Only a string that is wholly a reference is one.
    pub fn parse(text: &'a str) -> Option<Self> {
        match text.strip_prefix("${")?.strip_suffix('}')?.split_once(':')? {
            ("env", name) => Some(Self::Env(name)),
            ("file", path) => Some(Self::File(path)),
            ("secret", name) => Some(Self::Named(name)),
            _ => None,
        }
    }

    /// Calls `visit` with the path below `field`, and the text, of every string in `value`.
    pub fn visit_strings(value: &mut Value, field: &str, visit: &mut impl FnMut(&str, &mut String)) {
        Self::visit_values(value, field, &mut |field, value| {
            if let Value::String(text) = value {
                visit(field, text);
            }
        });
    }

    /// The same, for all that is neither a list nor a mapping.
    pub fn visit_values(value: &mut Value, field: &str, visit: &mut impl FnMut(&str, &mut Value)) {
        match value {
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    Self::visit_values(item, &format!("{field}[{index}]"), visit);
                }
            }
            Value::Object(entries) => {
                for (key, item) in entries {
                    Self::visit_values(item, &format!("{field}.{key}"), visit);
                }
            }
            other => visit(field, other),
        }
    }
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

/// Splits what follows `secret:` in a reference into a name and, if it has one, a key. Neither can leave a folder.
/// The error says what a good reference looks like.
pub fn split_secret_name(reference: &str) -> Result<(&str, Option<&str>), String> {
    let (name, key) = reference.split_once('/').map_or((reference, None), |(name, key)| (name, Some(key)));
    let is_word = |word: &str| {
        (1..=MAX_OBJECT_NAME_BYTES).contains(&word.len())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    let is_key = |key: &str| is_word(key) && key != "." && !key.starts_with("..");
    if is_word(name) && name.starts_with(|c: char| c.is_ascii_alphanumeric()) && key.is_none_or(is_key) {
        return Ok((name, key));
    }
    Err(format!(
        "write NAME or NAME/KEY, each of up to {MAX_OBJECT_NAME_BYTES} letters, digits, '-', '_' and '.', \
         and start NAME with a letter or a digit"
    ))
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

    fn adapter(&mut self, name: &str, spec: &AdapterSpec) {
        if let Err(remedy) = check_name(name) {
            self.error("metadata.name", format!("{name:?} cannot name an {}", Kind::Adapter), remedy);
        } else if RESERVED_ADAPTERS.contains(&name) {
            self.error("metadata.name", format!("{name:?} is reserved for built-in endpoints"), "choose another name");
        }
        if let Some(Err(remedy)) = spec.plugin.as_deref().map(check_name) {
            self.error("spec.plugin", "this is not the name of a plugin, such as mqtt", remedy);
        }
        match &spec.command {
            Some(_) if self.owner == Owner::Kubernetes => self.error(
                "spec.command",
                "a node runs a command only from its own configuration file",
                "set spec.plugin, or spec.pod.image and spec.pod.command",
            ),
            Some(_) if self.owner == Owner::Api => self.error(
                "spec.command",
                "a node runs a command only from its own configuration file",
                "name an installed plugin in spec.plugin",
            ),
            Some(_) if spec.plugin.is_some() => {
                self.error("spec.command", "both plugin and command are set", "keep one")
            }
            Some(command) if command.trim().is_empty() => {
                self.error("spec.command", "the command is empty", "remove it")
            }
            _ => {}
        }
        if let Some(Err(remedy)) = spec.protocol.as_deref().map(check_name) {
            self.error("spec.protocol", "this is not the name of a protocol, such as meshtastic", remedy);
        }
        if let Some(prefix) = &spec.alias_prefix
            && !((1..=MAX_ALIAS_PREFIX_BYTES).contains(&prefix.len())
                && prefix.bytes().all(|c| c.is_ascii_alphanumeric()))
        {
            let remedy = format!("use 1 to {MAX_ALIAS_PREFIX_BYTES} ASCII letters and digits, such as MESH");
            self.error("spec.aliasPrefix", "this cannot start an alias", remedy);
        }
        self.payload_bytes("spec.maxPayloadBytes", spec.max_payload_bytes);
        let of_transport = spec.transport.as_ref().and_then(|transport| transport.max_payload_bytes);
        self.payload_bytes("spec.transport.maxPayloadBytes", of_transport);
        if spec.window.is_some_and(|window| !(1..=MAX_WINDOW).contains(&window)) {
            self.error("spec.window", "the window is out of range", format!("use 1 to {MAX_WINDOW}"));
        }
        if spec.send_timeout.is_some_and(|timeout| timeout.get().as_secs() == 0) {
            self.error("spec.sendTimeout", "the timeout is under a second", "use 1s or more");
        }
        for (field, message, remedy) in spec.retry.iter().flat_map(check_retry) {
            self.error(&format!("spec.retry.{field}"), message, remedy);
        }
        spec.airtime.iter().for_each(|airtime| self.airtime(airtime));
        self.adapter_config(&spec.config);
        if let Some(pod) = &spec.pod {
            self.pod(spec, pod);
        }
        if self.owner == Owner::Kubernetes {
            self.warn_of_what_kubernetes_ignores(spec);
        }
    }

    fn airtime(&mut self, airtime: &crate::Airtime) {
        if !(1000..=3_600_000).contains(&airtime.per_hour().as_millis()) {
            self.error("spec.airtime.perHour", "the budget is out of range", "use 1s to 1h; 36s is 1% of the hour");
        } else if airtime.emergency_reserve() >= airtime.per_hour() {
            let message = "the reserve leaves nothing for other messages";
            self.error("spec.airtime.emergencyReserve", message, "make it less than perHour, which is 72s by default");
        }
        match (airtime.bit_rate, airtime.overhead_bytes) {
            (Some(0), _) => self.error("spec.airtime.bitRate", "nothing can be sent at this rate", "use 1 or more"),
            (None, Some(_)) => {
                self.error("spec.airtime.overheadBytes", "it has no effect by itself", "set bitRate too")
            }
            _ => {}
        }
    }

    fn adapter_config(&mut self, config: &Value) {
        if config.to_string().len() > MAX_ADAPTER_CONFIG_BYTES {
            let message = format!("the configuration is over the limit of {MAX_ADAPTER_CONFIG_BYTES} bytes");
            return self.error("spec.config", message, "move the bulk into a file that the adapter reads");
        }
        SecretRef::visit_strings(&mut config.clone(), "spec.config", &mut |field, text| {
            self.secret_reference(field, text);
        });
    }

    fn secret_reference(&mut self, field: &str, text: &str) {
        let in_kubernetes = self.owner == Owner::Kubernetes;
        match SecretRef::parse(text) {
            Some(SecretRef::Env(_) | SecretRef::File(_)) if self.owner != Owner::File => {
                let remedy = match in_kubernetes {
                    true => {
                        "put it in a Secret labelled switchyard.dev/adapter-secret=true and write ${secret:NAME/KEY}"
                    }
                    false => "put the secret in the node's adapter-secrets folder and write ${secret:NAME}",
                };
                self.error(field, "a node reads ${env:} and ${file:} only for its own configuration file", remedy);
            }
            Some(SecretRef::Named(reference)) => match split_secret_name(reference) {
                Err(remedy) => self.error(field, "this is not the name of a secret", remedy),
                Ok((name, _)) if in_kubernetes && !pod::is_object_name(name) => {
                    self.error(field, "this cannot name a Secret", pod::OBJECT_NAME_REMEDY);
                }
                Ok(_) => {}
            },
            None if text.contains("${") => {
                let remedy = match self.owner {
                    Owner::File => "make the whole value ${env:NAME}, ${file:/path} or ${secret:NAME}",
                    Owner::Api | Owner::Kubernetes => "make the whole value ${secret:NAME} or ${secret:NAME/KEY}",
                };
                let message = "this looks like a secret reference but is none, and stays as written";
                self.add(Severity::Warning, field, message, remedy);
            }
            _ => {}
        }
    }

    fn warn_of_what_kubernetes_ignores(&mut self, spec: &AdapterSpec) {
        if spec.peer_uid.is_some() {
            let remedy = "remove it, unless the same manifest also serves a lone node";
            self.add(Severity::Warning, "spec.peerUid", "in Kubernetes an adapter attaches with a token", remedy);
        }
        if spec.has_settings() && spec.plugin.is_none() && spec.pod.is_none() {
            let message = "the operator does not start this adapter, so it cannot hand it these settings";
            self.add(Severity::Warning, "spec.config", message, "set spec.plugin or spec.pod.image");
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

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
    fn names_that_become_paths_cannot_leave_their_folder() {
        let spec = json!({"plugin": "../sh", "config": {"password": "${secret:../storage.key}"}});
        assert_eq!(
            fields(&[resource("Adapter", "../x", spec)], Owner::Api),
            ["metadata.name", "spec.plugin", "spec.config.password"]
        );
    }

    #[test]
    fn a_secret_is_a_name_and_at_most_one_key() {
        assert_eq!(split_secret_name("mqtt"), Ok(("mqtt", None)));
        assert_eq!(split_secret_name("mqtt/.env"), Ok(("mqtt", Some(".env"))));
        for reference in ["", "/a", "a/", "a/.", "a/..", "a/..data", "../a", ".a", "a/b/c", "a b", &"a".repeat(254)] {
            assert!(split_secret_name(reference).is_err(), "{reference:?}");
        }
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
