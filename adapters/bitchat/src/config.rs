//! The adapter's `config`, and the checks that turn it into [`Settings`].

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use serde::Deserialize;
use switchyard_nostr::{Connecting, RelayUrl, Secret, relay_list};
use switchyard_sdk::{SettingError, check_endpoint_name, within};

use crate::nearest::RelayList;

const MAX_CHANNELS: usize = 64;
const MAX_RELAY_FILES: usize = 3;
pub(crate) const MAX_NICKNAME_BYTES: usize = 64;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Config {
    #[serde(default)]
    relays: Vec<String>,
    #[serde(default)]
    relay_files: Vec<PathBuf>,
    channels: BTreeMap<String, ChannelConfig>,
    secret_key: Option<String>,
    identity_file: Option<PathBuf>,
    max_text_bytes: Option<u64>,
    pow_bits: Option<u8>,
    ca_file: Option<PathBuf>,
    keep_alive_secs: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ChannelConfig {
    geohash: String,
    relays: Option<Vec<String>>,
    nickname: Option<String>,
    #[serde(default)]
    teleport: bool,
}

pub(crate) struct Settings {
    pub(crate) channels: BTreeMap<String, Channel>,
    pub(crate) secret: Secret,
    pub(crate) connecting: Connecting,
    pub(crate) max_text_bytes: u64,
    pub(crate) pow_bits: u8,
}

pub(crate) struct Channel {
    pub(crate) geohash: String,
    pub(crate) relays: BTreeSet<RelayUrl>,
    pub(crate) nickname: String,
    pub(crate) is_elsewhere: bool,
}

impl ChannelConfig {
    fn check(self, path: &str, usual: &BTreeSet<RelayUrl>, lists: &[RelayList]) -> Result<Channel, SettingError> {
        let error = |key: &str, problem: &str| SettingError::new(format!("{path}.{key}"), problem);
        let geohash = self.geohash.trim().trim_start_matches('#').to_ascii_lowercase();
        let cell = Some(&geohash).filter(|it| (1..=12).contains(&it.len()) && it.is_ascii());
        let (centre, ..) = cell
            .and_then(|it| geohash::decode(it).ok())
            .ok_or_else(|| error("geohash", "must be 1 to 12 digits and letters, without a, i, l and o"))?;
        let own = self.relays.map(|relays| relay_list(&format!("{path}.relays"), &relays)).transpose()?;
        let mut relays = own.filter(|relays| !relays.is_empty()).unwrap_or_else(|| usual.clone());
        relays.extend(lists.iter().flat_map(|list| list.nearest((centre.y, centre.x))));
        if relays.is_empty() {
            return Err(error("relays", "or the adapter's `relays` or `relay_files` must name a relay"));
        }
        let nickname = self.nickname.unwrap_or_else(|| "switchyard".to_owned());
        if !(1..=MAX_NICKNAME_BYTES).contains(&nickname.len()) || nickname.contains(char::is_control) {
            return Err(error("nickname", &format!("must be one line of 1 to {MAX_NICKNAME_BYTES} bytes")));
        }
        Ok(Channel { geohash, relays, nickname, is_elsewhere: self.teleport })
    }
}

impl Config {
    pub(crate) fn check(self) -> Result<Settings, SettingError> {
        if !(1..=MAX_CHANNELS).contains(&self.channels.len()) {
            return Err(SettingError::new("channels", format!("must have 1 to {MAX_CHANNELS} entries")));
        }
        if self.relay_files.len() > MAX_RELAY_FILES {
            return Err(SettingError::new("relay_files", format!("must list at most {MAX_RELAY_FILES} files")));
        }
        let lists: Result<Vec<_>, _> = self.relay_files.iter().map(|path| RelayList::read(path)).collect();
        let (lists, relays) =
            (lists.map_err(|it| SettingError::new("relay_files", it))?, relay_list("relays", &self.relays)?);
        let mut channels = BTreeMap::<_, Channel>::new();
        for (name, channel) in self.channels {
            check_endpoint_name("channels", &name)?;
            let channel = channel.check(&format!("channels.{name}"), &relays, &lists)?;
            if channels.values().any(|other| other.geohash == channel.geohash) {
                return Err(SettingError::new(format!("channels.{name}.geohash"), "is that of another channel"));
            }
            channels.insert(name, channel);
        }
        Ok(Settings {
            channels,
            connecting: Connecting::new(self.ca_file, self.keep_alive_secs)?,
            max_text_bytes: within("max_text_bytes", self.max_text_bytes.unwrap_or(280), 64..=4096)?,
            // What Android's filter asks for, once it is switched on.
            pow_bits: within("pow_bits", self.pow_bits.unwrap_or(12), 0..=20)?,
            secret: Secret::new(self.secret_key.as_deref(), self.identity_file.as_deref())?,
        })
    }
}
