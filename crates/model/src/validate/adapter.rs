//! An Adapter, and the secrets that it names.

use serde_json::Value;

use super::{RESERVED_ADAPTERS, Report, check_name, check_retry, pod};
use crate::{
    AdapterSpec, Airtime, Kind, Owner, SecretRef,
    limits::{MAX_ADAPTER_CONFIG_BYTES, MAX_ALIAS_PREFIX_BYTES, MAX_WINDOW},
    split_secret_name,
};

/// Whoever writes one of these means a secret, so the text must not reach the adapter in its place.
const UNREAD_REFERENCES: [&str; 2] = ["${vault:", "${keyring:"];

impl Report<'_> {
    pub(super) fn adapter(&mut self, name: &str, spec: &AdapterSpec) {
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

    fn airtime(&mut self, airtime: &Airtime) {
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

    pub(super) fn secret_reference(&mut self, field: &str, text: &str) {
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
                if UNREAD_REFERENCES.iter().any(|start| text.starts_with(start)) {
                    self.error(field, "this version reads no secret from Vault or a keyring", remedy);
                } else {
                    self.warn(field, "this looks like a secret reference but is none, and stays as written", remedy);
                }
            }
            _ => {}
        }
    }

    fn warn_of_what_kubernetes_ignores(&mut self, spec: &AdapterSpec) {
        if spec.peer_uid.is_some() {
            let remedy = "remove it, unless the same manifest also serves a lone node";
            self.warn("spec.peerUid", "in Kubernetes an adapter attaches with a token", remedy);
        }
        if spec.has_settings() && spec.plugin.is_none() && spec.pod.is_none() {
            let message = "the operator does not start this adapter, so it cannot hand it these settings";
            self.warn("spec.config", message, "set spec.plugin or spec.pod.image");
        }
    }
}
