//! Checks `spec.pod`, so that a fault is named in the Adapter's words and not in those of its Deployment.

use std::collections::BTreeMap;

use super::Report;
use crate::{
    AdapterPod, AdapterSpec, Owner, POD_RUNTIME_DIR, Quantity, Severity,
    limits::{
        MAX_IMAGE_BYTES, MAX_NAME_BYTES, MAX_OBJECT_NAME_BYTES, MAX_POD_ARGUMENTS, MAX_POD_ENTRIES, MAX_POD_PATH_BYTES,
        MAX_POD_REPLICAS, MAX_POD_VALUE_BYTES, MAX_POD_VARIABLES, MAX_QUANTITY_BYTES,
    },
};

pub(super) const OBJECT_NAME_REMEDY: &str =
    "use up to 253 lower-case letters, digits, '-' and '.', starting and ending with a letter or a digit";
/// Prefixes of the environment variables that the operator sets.
pub const RESERVED_VARIABLES: [&str; 2] = ["RELAYFABRIC_", "SWITCHYARD_"];
/// What may follow the number in an amount.
pub const QUANTITY_SUFFIXES: [&str; 12] = ["", "m", "k", "M", "G", "T", "P", "Ki", "Mi", "Gi", "Ti", "Pi"];

impl Report<'_> {
    pub(super) fn pod(&mut self, spec: &AdapterSpec, pod: &AdapterPod) {
        if self.owner != Owner::Kubernetes {
            let remedy = "remove it, unless the same manifest also serves Kubernetes";
            self.add(Severity::Warning, "spec.pod", "the pod's settings have no effect outside Kubernetes", remedy);
        }
        match &pod.image {
            None if spec.plugin.is_none() => {
                self.error("spec.pod.image", "the pod has nothing to run", "set spec.plugin or spec.pod.image");
            }
            Some(image) if !is_image(image) => {
                let remedy = format!("write it like registry.example/plugin:1.2, in up to {MAX_IMAGE_BYTES} bytes");
                self.error("spec.pod.image", "this is not the name of an image", remedy);
            }
            _ => {}
        }
        for (field, words) in [("spec.pod.command", &pod.command), ("spec.pod.args", &pod.args)] {
            self.at_most(field, words.len(), MAX_POD_ARGUMENTS);
            for (index, word) in words.iter().enumerate() {
                self.process_text(&format!("{field}[{index}]"), word);
            }
        }
        match pod.replicas.unwrap_or(1) {
            1 => {}
            2..=MAX_POD_REPLICAS if pod.volume.is_some() => {
                self.error("spec.pod.replicas", "pods cannot share the volume", "use 1, or remove the volume");
            }
            2..=MAX_POD_REPLICAS => {}
            _ => {
                let remedy = format!("use 1 to {MAX_POD_REPLICAS}; to stop the adapter, set spec.enabled to false");
                self.error("spec.pod.replicas", "the number of pods is out of range", remedy);
            }
        }
        self.variables(&pod.env);
        self.mounts(pod);
        self.node_selector(&pod.node_selector);
        self.amounts("spec.pod.resources.requests", &pod.resources.requests);
        self.amounts("spec.pod.resources.limits", &pod.resources.limits);
        self.at_most("spec.pod.supplementalGroups", pod.supplemental_groups.len(), MAX_POD_ENTRIES);
        if let Some(index) = pod.supplemental_groups.iter().position(|id| i32::try_from(*id).is_err()) {
            let field = format!("spec.pod.supplementalGroups[{index}]");
            self.error(&field, "the group id is out of range", format!("use 0 to {}", i32::MAX));
        }
    }

    fn at_most(&mut self, field: &str, count: usize, limit: usize) {
        if count > limit {
            self.error(field, format!("{count} entries are over the limit of {limit}"), "remove some");
        }
    }

    /// An argument, or a variable's value.
    fn process_text(&mut self, field: &str, text: &str) {
        if text.len() > MAX_POD_VALUE_BYTES {
            let message = format!("the value is over the limit of {MAX_POD_VALUE_BYTES} bytes");
            self.error(field, message, "put it in a Secret, and mount that");
        } else if text.contains('\0') {
            self.error(field, "a program cannot be given a NUL character", "remove it");
        }
    }

    fn variables(&mut self, env: &BTreeMap<String, String>) {
        self.at_most("spec.pod.env", env.len(), MAX_POD_VARIABLES);
        for (name, value) in env {
            let field = format!("spec.pod.env.{name}");
            if !is_variable(name) {
                let remedy = format!("use up to {MAX_NAME_BYTES} letters, digits and '_', with no digit in front");
                self.error(&field, "this is not the name of an environment variable", remedy);
            } else if RESERVED_VARIABLES.iter().any(|prefix| name.starts_with(prefix)) {
                let message = "the operator sets RELAYFABRIC_* and SWITCHYARD_*";
                self.error(&field, message, "remove it; the adapter's settings go in spec.config");
            }
            self.process_text(&field, value);
            self.secret_reference(&field, value);
        }
    }

    fn mounts(&mut self, pod: &AdapterPod) {
        self.at_most("spec.pod.secretMounts", pod.secret_mounts.len(), MAX_POD_ENTRIES);
        let mut taken = Vec::new();
        if let Some(volume) = &pod.volume {
            if !is_quantity(&volume.size) || !volume.size.contains(|c| ('1'..='9').contains(&c)) {
                self.error("spec.pod.volume.size", "this is not a size", "write it like 100Mi or 1Gi");
            }
            if volume.storage_class_name.as_deref().is_some_and(|class| !is_object_name(class)) {
                self.error("spec.pod.volume.storageClassName", "this cannot name a StorageClass", OBJECT_NAME_REMEDY);
            }
            self.mount_path("spec.pod.volume.mountPath", &volume.mount_path, &mut taken);
        }
        for (index, mount) in pod.secret_mounts.iter().enumerate().take(MAX_POD_ENTRIES) {
            let field = format!("spec.pod.secretMounts[{index}]");
            if !is_object_name(&mount.secret) {
                self.error(&format!("{field}.secret"), "this cannot name a Secret", OBJECT_NAME_REMEDY);
            }
            self.mount_path(&format!("{field}.mountPath"), &mount.mount_path, &mut taken);
        }
    }

    fn mount_path<'a>(&mut self, field: &str, path: &'a str, taken: &mut Vec<&'a str>) {
        // In most images `/var/run` is a link to `/run`.
        let resolved = path.strip_prefix("/var").filter(|rest| is_within(rest, "/run")).unwrap_or(path);
        if !is_plain_path(path) {
            let remedy = "write an absolute path like /data, with no '.', '..', ':' or '/' at the end";
            self.error(field, "this is not a folder to mount at", remedy);
        } else if is_within(resolved, POD_RUNTIME_DIR) || is_within(POD_RUNTIME_DIR, resolved) {
            self.error(field, format!("the operator mounts {POD_RUNTIME_DIR}"), "choose another folder");
        } else if taken.contains(&path) {
            self.error(field, "something else is mounted there", "choose another folder");
        }
        taken.push(path);
    }

    fn node_selector(&mut self, labels: &BTreeMap<String, String>) {
        self.at_most("spec.pod.nodeSelector", labels.len(), MAX_POD_ENTRIES);
        for (key, value) in labels {
            if !is_qualified_name(key) || !(value.is_empty() || is_label_word(value)) {
                let remedy = "write it like kubernetes.io/hostname: pi-4";
                self.error(&format!("spec.pod.nodeSelector.{key}"), "this is not a label", remedy);
            }
        }
    }

    fn amounts(&mut self, field: &str, amounts: &BTreeMap<String, Quantity>) {
        self.at_most(field, amounts.len(), MAX_POD_ENTRIES);
        for (name, Quantity(amount)) in amounts {
            let field = format!("{field}.{name}");
            let is_standard =
                ["cpu", "memory", "ephemeral-storage"].contains(&name.as_str()) || name.starts_with("hugepages-");
            if !is_qualified_name(name) || !(is_standard || name.contains('/')) {
                let remedy = "use cpu, memory, ephemeral-storage, or a device plugin's name such as squat.ai/serial";
                self.error(&field, "this is not the name of a resource", remedy);
            } else if !is_quantity(amount) {
                self.error(&field, "this is not an amount", "write it like 1, 500m or 64Mi");
            }
        }
    }
}

/// A DNS subdomain, which is what Kubernetes takes for the name of most objects.
pub(super) fn is_object_name(name: &str) -> bool {
    name.len() <= MAX_OBJECT_NAME_BYTES
        && name.split('.').all(|label| {
            has_plain_ends(label) && label.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
        })
}

fn is_qualified_name(name: &str) -> bool {
    name.split_once('/').map_or(is_label_word(name), |(domain, word)| is_object_name(domain) && is_label_word(word))
}

fn is_label_word(word: &str) -> bool {
    crate::endpoint::is_adapter_name(word) && has_plain_ends(word)
}

fn has_plain_ends(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_alphanumeric()) && word.ends_with(|c: char| c.is_ascii_alphanumeric())
}

fn is_image(image: &str) -> bool {
    (1..=MAX_IMAGE_BYTES).contains(&image.len()) && image.chars().all(|c| c.is_ascii_graphic())
}

fn is_variable(name: &str) -> bool {
    name.len() <= MAX_NAME_BYTES
        && name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn is_quantity(text: &str) -> bool {
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let is_digits = |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_digit());
    text.len() <= MAX_QUANTITY_BYTES
        && number.splitn(2, '.').all(is_digits)
        && text.strip_prefix(number).is_some_and(|suffix| QUANTITY_SUFFIXES.contains(&suffix))
}

fn is_plain_path(path: &str) -> bool {
    let is_name = |part: &str| !["", ".", ".."].contains(&part) && !part.contains(|c: char| c == ':' || c.is_control());
    path.len() <= MAX_POD_PATH_BYTES && path.strip_prefix('/').is_some_and(|rest| rest.split('/').all(is_name))
}

fn is_within(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
