//! Reading Secrets for an Adapter. Only those that carry the label can be reached from here.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use kube::api::DynamicObject;
use serde_json::Value;
use switchyard_model::{SecretRef, split_secret_name};

pub(crate) const ADAPTER_SECRET_LABEL: &str = "switchyard.dev/adapter-secret";

/// A Secret's entries.
pub(crate) type Entries = BTreeMap<String, Vec<u8>>;

pub(crate) fn entries(secret: &DynamicObject) -> Entries {
    let decode = |(key, value): (&String, &Value)| Some((key.clone(), STANDARD.decode(value.as_str()?).ok()?));
    secret.data["data"].as_object().into_iter().flatten().filter_map(decode).collect()
}

pub(crate) fn encode(entries: &Entries) -> Value {
    entries.iter().map(|(key, value)| (key.clone(), Value::from(STANDARD.encode(value)))).collect()
}

/// Looks up labelled Secrets by name, and notes each reference that leads nowhere. No fault quotes a value.
pub(crate) struct Resolver<'a> {
    offered: &'a dyn Fn(&str) -> Option<Entries>,
    pub(crate) faults: Vec<String>,
}

impl<'a> Resolver<'a> {
    pub(crate) fn new(offered: &'a dyn Fn(&str) -> Option<Entries>) -> Self {
        Self { offered, faults: Vec::new() }
    }

    pub(crate) fn whole(&mut self, field: &str, name: &str) -> Entries {
        self.find(name).unwrap_or_else(|fault| {
            self.faults.push(format!("{field}: {fault}"));
            Entries::new()
        })
    }

    /// Replaces `text` if it is a reference.
    pub(crate) fn substitute(&mut self, field: &str, text: &mut String) {
        let Some(SecretRef::Named(reference)) = SecretRef::parse(text) else { return };
        match self.value(reference) {
            Ok(value) => *text = value,
            Err(fault) => self.faults.push(format!("{field}: {fault}")),
        }
    }

    fn find(&self, name: &str) -> Result<Entries, String> {
        (self.offered)(name).ok_or_else(|| {
            format!("there is no Secret {name:?} with the label {ADAPTER_SECRET_LABEL}=true; create it, or label it if it is meant for adapters, which the backbone's own never are")
        })
    }

    fn value(&self, reference: &str) -> Result<String, String> {
        let (name, key) = split_secret_name(reference)?;
        let mut entries = self.find(name)?;
        let bytes = match key {
            Some(key) => {
                entries.remove(key).ok_or_else(|| format!("the Secret {name:?} has no key {key:?}; add it"))?
            }
            None if entries.len() == 1 => entries.into_values().next().unwrap_or_default(),
            None => {
                return Err(format!("the Secret {name:?} does not have exactly one key; write ${{secret:{name}/KEY}}"));
            }
        };
        // As from a file on a lone node, where an editor or `echo` leaves a line ending.
        match switchyard_text::text_of(&bytes).as_deref().map(str::trim) {
            Some("") => Err(format!("the value in the Secret {name:?} is empty; fill it in")),
            Some(text) if !text.contains('\0') => Ok(text.to_owned()),
            _ => Err(format!("the value in the Secret {name:?} is not text; mount it with spec.pod.secretMounts")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_names_a_key_or_a_secret_that_has_only_one() {
        let offered = |name: &str| match name {
            "one" => Some(Entries::from([("any".into(), b"hunter2\n".into())])),
            "wide" => Some(Entries::from([("any".into(), b"\xff\xfeo\0k\0\r\0\n\0".into())])),
            "two" => Some(Entries::from([("user".into(), b"me".into()), ("der".into(), vec![0xff])])),
            _ => None,
        };
        let resolve = |text: &str| {
            let (mut resolver, mut text) = (Resolver::new(&offered), text.to_owned());
            resolver.substitute("f", &mut text);
            resolver.faults.pop().unwrap_or(text)
        };
        assert_eq!(["${secret:one}", "${secret:two/user}", "plain"].map(resolve), ["hunter2", "me", "plain"]);
        assert_eq!(resolve("${secret:wide}"), "ok");
        for (text, fault) in [
            ("${secret:two}", "exactly one key"),
            ("${secret:two/none}", "has no key"),
            ("${secret:two/der}", "not text"),
            ("${secret:keys/storage.key}", "with the label"),
        ] {
            assert!(resolve(text).starts_with("f: ") && resolve(text).contains(fault), "{text}");
        }
    }
}
