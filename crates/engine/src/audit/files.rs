//! Changes to the node's own files. The store remembers keyed hashes of what they last said, so a change that was made
//! while the node was stopped is recorded too.

use std::collections::BTreeMap;

use switchyard_api::Action;
use switchyard_keys::{KeyFile, Keys};
use switchyard_model::{Kind, LocalConfig};
use switchyard_store::Record;

use super::{Deed, action_for};
use crate::{Engine, Result};

const KIND: &str = "files";
const SETTINGS: &str = "settings";

/// By subject: the hash of what is written, and for an adapter, that of its secrets too. A key has only the second.
type Hashes = BTreeMap<String, (u64, u64)>;

fn hashes(keys: &Keys, config: &LocalConfig) -> Hashes {
    let hash = |text: String| keys.short_digest(["audited file", &text]);
    let resources = config.resources.iter().map(|resource| {
        let resolved = resource.as_adapter().and_then(|_| config.resolved.get(resource.name()));
        let secrets = resolved.map_or(0, |resolved| hash(resolved.0.to_string()));
        (resource.key().to_string(), (hash(serde_json::json!(resource).to_string()), secrets))
    });
    // Each router has a data directory of its own.
    let settings = switchyard_model::Settings { data_dir: Default::default(), ..config.settings.clone() };
    let replaceable = keys.fingerprints().iter().filter(|(file, _)| matches!(file, KeyFile::Alias | KeyFile::Node));
    let fingerprints = replaceable.map(|(file, fingerprint)| (file.name().to_owned(), (0, hash(fingerprint.clone()))));
    resources.chain(fingerprints).chain([(SETTINGS.to_owned(), (hash(format!("{settings:?}")), 0))]).collect()
}

fn changes(actor: &str, before: &Hashes, after: &Hashes) -> Vec<Deed> {
    let changed = |subject: &str, how: &str| {
        let kind = subject.split_once('/').and_then(|(kind, _)| kind.parse::<Kind>().ok());
        Deed::new(actor, kind.map_or(Action::ConfigChanged, action_for), subject, format!("{how} in the node's files"))
    };
    let present = after.iter().filter_map(|(subject, now)| match before.get(subject) {
        // A key is the node's from the start.
        None if now.0 == 0 => None,
        None => Some(changed(subject, "created")),
        Some(then) if then.0 != now.0 => Some(changed(subject, "configured")),
        Some(then) if then.1 != now.1 => Some(Deed::new(
            actor,
            Action::SecretRotated,
            subject,
            if now.0 == 0 { "replaced" } else { "a secret that it names has changed" },
        )),
        Some(_) => None,
    });
    let gone = before.keys().filter(|subject| !after.contains_key(*subject)).map(|subject| changed(subject, "deleted"));
    present.chain(gone).collect()
}

impl Engine {
    pub(crate) async fn audit_files(&self, actor: &str) -> Result<()> {
        let (key, now) = (self.keys.digest([KIND]), hashes(&self.keys, &self.served().local));
        let stored = self.store.record(key).await?.and_then(|sealed| self.keys.open(&key, &sealed).ok());
        let before = stored.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
        if before != now {
            self.audit(changes(actor, &before, &now)).await;
            let sealed = self.keys.seal(&key, serde_json::json!(now).to_string().as_bytes());
            self.store.put_record(&Record { kind: KIND, key, sealed, forget_at: None }).await?;
        }
        Ok(())
    }
}
