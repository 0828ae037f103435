//! The adapter's `config`, and the checks that turn it into [`Settings`].

use std::{collections::BTreeMap, time::Duration};

use serde::Deserialize;
use switchyard_radio::{Connection, ConnectionError};

use crate::message::DIRECT_PREFIX;

const DEFAULT_PORT: u16 = 5000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Config {
    connection: String,
    #[serde(default)]
    channels: BTreeMap<String, Channel>,
    max_text_bytes: Option<usize>,
    keep_alive_secs: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Channel {
    index: u8,
}

pub(crate) struct Settings {
    pub(crate) connection: Connection,
    /// Each endpoint's slot on the radio.
    pub(crate) channels: BTreeMap<String, u8>,
    pub(crate) max_text_bytes: usize,
    pub(crate) keep_alive: Duration,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ConfigError {
    #[error(transparent)]
    Connection(#[from] ConnectionError),
    #[error(
        "`channels`: {0:?} cannot name a channel; use a name that is not empty and does not start with {DIRECT_PREFIX}"
    )]
    Name(String),
    #[error("`channels`: two have the index {0}")]
    Twice(u8),
    #[error("`{0}` must be {1}")]
    Range(&'static str, &'static str),
}

impl Config {
    pub(crate) fn check(self) -> Result<Settings, ConfigError> {
        let mut channels = BTreeMap::new();
        for (name, Channel { index }) in self.channels {
            if name.is_empty() || name.starts_with(DIRECT_PREFIX) {
                return Err(ConfigError::Name(name));
            }
            if channels.values().any(|other| *other == index) {
                return Err(ConfigError::Twice(index));
            }
            channels.insert(name, index);
        }
        let max_text_bytes = Some(self.max_text_bytes.unwrap_or(160)).filter(|bytes| (64..=160).contains(bytes));
        let keep_alive = Some(self.keep_alive_secs.unwrap_or(30)).filter(|secs| (1..=600).contains(secs));
        Ok(Settings {
            connection: Connection::parse(&self.connection, DEFAULT_PORT)?,
            channels,
            max_text_bytes: max_text_bytes.ok_or(ConfigError::Range("max_text_bytes", "64 to 160"))?,
            keep_alive: Duration::from_secs(keep_alive.ok_or(ConfigError::Range("keep_alive_secs", "1 to 600"))?),
        })
    }
}
