//! The adapter's `config`, and the checks that turn it into [`Settings`].

use std::{collections::BTreeMap, time::Duration};

use serde::Deserialize;
use switchyard_radio::{Connection, ConnectionError};
use switchyard_sdk::{SettingError, check_endpoint_name, within};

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
    #[error(transparent)]
    Setting(#[from] SettingError),
    #[error("`channels`: two have the index {0}")]
    Twice(u8),
}

impl Config {
    pub(crate) fn check(self) -> Result<Settings, ConfigError> {
        let mut channels = BTreeMap::new();
        for (name, Channel { index }) in self.channels {
            check_endpoint_name("channels", &name)?;
            if channels.values().any(|other| *other == index) {
                return Err(ConfigError::Twice(index));
            }
            channels.insert(name, index);
        }
        Ok(Settings {
            connection: Connection::parse(&self.connection, DEFAULT_PORT)?,
            channels,
            max_text_bytes: within("max_text_bytes", self.max_text_bytes.unwrap_or(160), 64..=160)?,
            keep_alive: Duration::from_secs(within("keep_alive_secs", self.keep_alive_secs.unwrap_or(30), 1..=600)?),
        })
    }
}
