//! Secrets that somebody has written into an adapter's `config`, instead of referring to them.
//!
//! An answer has a stand-in for each. A write may bring the stand-in back, so that reading, editing and applying works.

use std::collections::BTreeMap;

use serde_json::Value;
use switchyard_api::HIDDEN_PREFIX as PREFIX;
use switchyard_keys::Keys;
use switchyard_model::{Resource, SecretRef};

use crate::{Error, Result};

const DIGITS: usize = 16;
const SECRET_WORDS: [&str; 8] = ["password", "passphrase", "secret", "token", "authorization", "psk", "nsec", "invite"];
/// Shorter text may turn up anywhere in a file, and is replaced only beside its key.
const DISTINCT_BYTES: usize = 12;

/// `spec.config.secrets[1]` is of `secrets`.
fn key_of(path: &str) -> &str {
    path.rsplit('.').next().and_then(|last| last.split('[').next()).unwrap_or(path)
}

fn is_secret(path: &str, value: &Value) -> bool {
    let key = key_of(path).to_ascii_lowercase();
    let Value::String(text) = value else {
        // A PIN without its quotes, and not `token_ttl`.
        return value.is_number() && SECRET_WORDS.iter().any(|word| key.ends_with(word));
    };
    let is_named =
        SECRET_WORDS.iter().any(|word| key.contains(word)) || key.ends_with("key") && !key.contains("public");
    // A webhook's secret is often its path.
    let is_telling_url = text.split_once("://").is_some_and(|(scheme, rest)| {
        rest.contains(['@', '?']) || scheme.starts_with("http") && rest.trim_end_matches('/').contains('/')
    });
    let is_reference = text.is_empty() || SecretRef::parse(text).is_some() || is_stand_in(text);
    let is_header = path.contains(".headers.") && key != "content-type";
    (is_named && !key.ends_with("file") || is_telling_url || is_header) && !is_reference
}

fn is_stand_in(text: &str) -> bool {
    text.strip_prefix(PREFIX).is_some_and(|hash| hash.len() == DIGITS && hash.bytes().all(|it| it.is_ascii_hexdigit()))
}

fn stand_in(keys: &Keys, secret: &Value) -> String {
    format!("{PREFIX}{:0DIGITS$x}", keys.short_digest(["hidden secret", &secret.to_string()]))
}

/// As a file has it.
fn written(secret: &Value) -> String {
    secret.as_str().map_or_else(|| secret.to_string(), str::to_owned)
}

fn visit(resource: &mut Resource, mut visit: impl FnMut(&str, &mut Value)) {
    if let Resource::Adapter(adapter) = resource {
        SecretRef::visit_values(&mut adapter.spec.config, "spec.config", &mut visit);
    }
}

pub(super) fn hide(keys: &Keys, mut resource: Resource) -> Resource {
    visit(&mut resource, |path, value| {
        if is_secret(path, value) {
            *value = stand_in(keys, value).into();
        }
    });
    resource
}

/// The written secrets of some resources: by stand-in, each with its key.
pub struct WrittenSecrets(BTreeMap<String, (String, Value)>);

impl WrittenSecrets {
    pub fn of<'a>(keys: &Keys, resources: impl IntoIterator<Item = &'a Resource>) -> Self {
        let mut found = BTreeMap::new();
        for mut adapter in resources.into_iter().filter(|resource| resource.as_adapter().is_some()).cloned() {
            visit(&mut adapter, |path, value| {
                if is_secret(path, value) {
                    found.insert(stand_in(keys, value), (key_of(path).to_owned(), value.clone()));
                }
            });
        }
        Self(found)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// It misses one that is written with escapes, so read the result again before showing it.
    pub fn hide_in(&self, file: &str) -> String {
        let mut secrets: Vec<_> =
            self.0.iter().map(|(stand_in, (key, secret))| (stand_in, (key, written(secret)))).collect();
        secrets.sort_by_key(|(_, (_, secret))| std::cmp::Reverse(secret.len()));
        let hide_in_line = |line: &str| {
            secrets.iter().fold(line.to_owned(), |line, (stand_in, (key, secret))| match line.find(key.as_str()) {
                _ if secret.len() >= DISTINCT_BYTES => line.replace(secret.as_str(), stand_in),
                Some(at) => {
                    [&line[..at + key.len()], &line[at + key.len()..].replacen(secret.as_str(), stand_in, 1)].concat()
                }
                None => line,
            })
        };
        file.split_inclusive('\n').map(hide_in_line).collect()
    }

    pub fn reveal_in(&self, file: &str) -> String {
        self.0.iter().fold(file.to_owned(), |file, (stand_in, (_, secret))| file.replace(stand_in, &written(secret)))
    }

    /// Fails if a stand-in is not one of these.
    pub fn reveal(&self, resource: &mut Resource) -> Result<()> {
        let (key, mut unknown) = (resource.key(), None);
        visit(resource, |path, value| match value.as_str().and_then(|text| self.0.get(text)) {
            Some((_, secret)) => value.clone_from(secret),
            None if value.as_str().is_some_and(is_stand_in) => unknown = Some(path.to_owned()),
            None => {}
        });
        let remedy = "write the secret, or better ${secret:NAME}";
        unknown.map_or(Ok(()), |path| {
            Err(Error::BadRequest(format!("{key}: {path} stands for a secret that this node does not have; {remedy}")))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_secret_is_told_by_its_key_or_by_being_a_telling_url() {
        let secret = [
            ("password", "x"),
            ("secret_key", "x"),
            ("Authorization", "x"),
            ("channel_key", "x"),
            ("broker", "mqtt://a:b@c"),
            ("url", "https://h/hooks/abc"),
            ("send.a.headers.Cookie", "x"),
        ];
        let plain = [
            ("password", "${env:P}"),
            ("client_key_file", "/k"),
            ("broker", "mqtt://c:1883"),
            ("url", "http://h/"),
            ("topic", "a/b"),
        ];
        assert!(secret.iter().all(|(key, text)| is_secret(key, &Value::from(*text))));
        assert!(!plain.iter().any(|(key, text)| is_secret(key, &Value::from(*text))));
        assert!(is_secret("password", &1234.into()) && !is_secret("token_ttl", &60.into()));
        assert_eq!(key_of("spec.config.send.a.secret[1]"), "secret");
    }
}
