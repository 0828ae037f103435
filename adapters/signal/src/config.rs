//! The adapter's `config`, and the checks that turn it into [`Settings`].

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Deserialize;
use switchyard_sdk::{SettingError, check_endpoint_name, within};
use uuid::Uuid;

use crate::signal_cli::{Daemon, Downloads, SignalCli};

/// With a message's text, within the node's limit.
pub(crate) const MAX_BYTES_OF_FILES: u64 = 14_000_000;
const PERSON: &str = "a phone number in quotes, such as \"+12025550100\", or an account's UUID";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Config {
    account: String,
    #[serde(default)]
    groups: BTreeMap<String, String>,
    rpc_url: Option<String>,
    allowed_users: Option<Vec<String>>,
    attachment_dir: Option<PathBuf>,
    #[serde(default)]
    delete_attachments: bool,
    max_attachment_bytes: Option<u64>,
    receipt_wait_secs: Option<u64>,
    keep_alive_secs: Option<u64>,
}

pub(crate) struct Settings {
    /// Each endpoint's group id.
    pub(crate) groups: BTreeMap<String, String>,
    pub(crate) allowed_users: Option<Vec<String>>,
    pub(crate) max_attachment_bytes: u64,
    pub(crate) receipt_wait: Duration,
    pub(crate) keep_alive: Duration,
}

/// A number or a UUID as Signal writes it, from how people do.
pub(crate) fn person(text: &str) -> Option<String> {
    let number = || {
        let digits: String = text.trim().strip_prefix('+')?.chars().filter(|c| !" -().".contains(*c)).collect();
        ((5..=15).contains(&digits.len()) && digits.bytes().all(|it| it.is_ascii_digit())).then(|| format!("+{digits}"))
    };
    Uuid::try_parse(text.trim()).ok().map(|uuid| uuid.to_string()).or_else(number)
}

impl Config {
    pub(crate) fn check(self) -> Result<(Settings, SignalCli), SettingError> {
        let mut groups = BTreeMap::new();
        for (name, id) in self.groups {
            check_endpoint_name("groups", &name)?;
            let id = id.trim().to_owned();
            if !STANDARD.decode(&id).is_ok_and(|id| [16, 32].contains(&id.len())) || groups.values().any(|it| *it == id)
            {
                let problem =
                    "must be a group's id in base64, as `signal-cli listGroups` shows it, and no other entry's";
                return Err(SettingError::new(format!("groups.{name}"), problem));
            }
            groups.insert(name, id);
        }
        let allowed = self.allowed_users.map(|users| users.iter().map(|user| person(user)).collect::<Option<Vec<_>>>());
        let not_people = || SettingError::new("allowed_users", format!("must list somebody, and each as {PERSON}"));
        let allowed_users =
            allowed.map(|users| users.filter(|it| !it.is_empty()).ok_or_else(not_people)).transpose()?;
        if self.delete_attachments && self.attachment_dir.is_none() {
            return Err(SettingError::new("delete_attachments", "has no effect without `attachment_dir`"));
        }
        let seconds = |key, value, range| within(key, value, range).map(Duration::from_secs);
        let max_bytes = self.max_attachment_bytes.unwrap_or(8_000_000);
        let settings = Settings {
            groups,
            allowed_users,
            max_attachment_bytes: within("max_attachment_bytes", max_bytes, 0..=MAX_BYTES_OF_FILES)?,
            receipt_wait: seconds("receipt_wait_secs", self.receipt_wait_secs.unwrap_or(2), 0..=10)?,
            keep_alive: seconds("keep_alive_secs", self.keep_alive_secs.unwrap_or(30), 1..=600)?,
        };
        let backend = SignalCli {
            daemon: Daemon::parse(self.rpc_url.as_deref().unwrap_or("http://127.0.0.1:7583")).ok_or_else(|| {
                SettingError::new("rpc_url", "must be unix:///PATH, tcp://HOST:PORT or http://HOST:PORT")
            })?,
            account: person(&self.account).ok_or_else(|| SettingError::new("account", format!("must be {PERSON}")))?,
            downloads: self.attachment_dir.map(|folder| Downloads { folder, is_ours: self.delete_attachments }),
            keep_alive: settings.keep_alive,
        };
        Ok((settings, backend))
    }
}
