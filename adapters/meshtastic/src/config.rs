//! The adapter's `config`, and the checks that turn it into [`Settings`]. No error quotes a secret.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use switchyard_radio::{Connection, ConnectionError};
use switchyard_sdk::{BrokerUrl, SettingError, check_endpoint_name, within};

use crate::{air::Air, key::Key, proto::node_number};

const DEFAULT_PORT: u16 = 4403;
/// What the official apps allow.
const DEFAULT_TEXT_BYTES: u64 = 200;
/// The most that fits every kind of packet: a reply in a direct message.
const MAX_TEXT_BYTES: u64 = 215;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Config {
    connection: Option<String>,
    broker: Option<String>,
    #[serde(default)]
    channels: BTreeMap<String, ChannelConfig>,
    max_text_bytes: Option<u64>,
    hop_limit: Option<u64>,
    keep_alive_secs: Option<u64>,
    topic_root: Option<String>,
    gateway_id: Option<String>,
    modem_preset: Option<String>,
    username: Option<String>,
    password: Option<String>,
    ca_file: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ChannelConfig {
    index: Option<u32>,
    topic_channel: Option<String>,
    psk: Option<String>,
    #[serde(default)]
    positions: bool,
    #[serde(default)]
    telemetry: bool,
}

pub(crate) struct Settings {
    pub(crate) backend: Backend,
    pub(crate) channels: Vec<Channel>,
    pub(crate) max_text_bytes: usize,
    pub(crate) hop_limit: Option<u32>,
    pub(crate) keep_alive: Duration,
}

pub(crate) enum Backend {
    Device(Connection),
    Uplink(Broker),
}

pub(crate) struct Broker {
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) is_encrypted: bool,
    pub(crate) ca_file: Option<PathBuf>,
    pub(crate) login: Option<(String, String)>,
    pub(crate) topic_root: String,
    pub(crate) node: Option<u32>,
    pub(crate) air: Air,
}

pub(crate) struct Channel {
    pub(crate) endpoint: String,
    /// On a radio.
    pub(crate) slot: u32,
    /// On a broker, with its key.
    pub(crate) name: String,
    pub(crate) key: Key,
    pub(crate) positions: bool,
    pub(crate) telemetry: bool,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ConfigError {
    #[error(transparent)]
    Connection(#[from] ConnectionError),
    #[error("set either `connection`, for a radio, or `broker`, for the MQTT uplink")]
    Backend,
    #[error(transparent)]
    Setting(#[from] SettingError),
    #[error("`{0}` has no effect without {1}")]
    Unused(String, &'static str),
}

type Result<T> = std::result::Result<T, ConfigError>;

fn must_be(key: &str, what: &str) -> ConfigError {
    SettingError::new(key, format!("must be {what}")).into()
}

fn is_topic(text: &str) -> bool {
    (1..=256).contains(&text.len()) && !text.contains(|c: char| c.is_control() || c == '+' || c == '#')
}

impl ChannelConfig {
    fn check(self, endpoint: String, has_radio: bool) -> Result<Channel> {
        let field = |name: &str| format!("channels.{endpoint}.{name}");
        check_endpoint_name("channels", &endpoint)?;
        if let Some((name, _)) = [("psk", &self.psk), ("topic_channel", &self.topic_channel)]
            .iter()
            .find(|(_, it)| has_radio && it.is_some())
        {
            return Err(ConfigError::Unused(field(name), "`broker`"));
        }
        let slot = self.index.or((!has_radio).then_some(0)).filter(|slot| *slot < 8);
        let psk = BASE64_STANDARD.decode(self.psk.as_deref().unwrap_or("AQ==").trim()).ok();
        let name = Some(self.topic_channel.unwrap_or_else(|| endpoint.clone()));
        let name = name.filter(|name| has_radio || (is_topic(name) && !name.contains('/')));
        Ok(Channel {
            slot: slot.ok_or_else(|| must_be(&field("index"), "the channel's slot on the radio, 0 to 7"))?,
            name: name.ok_or_else(|| must_be(&field("topic_channel"), "the channel's name, such as LongFast"))?,
            key: psk
                .as_deref()
                .and_then(Key::of)
                .ok_or_else(|| must_be(&field("psk"), "the key in base64, as the app shows it"))?,
            positions: self.positions,
            telemetry: self.telemetry,
            endpoint,
        })
    }
}

impl Config {
    fn broker(&self, url: &str) -> Result<Broker> {
        let BrokerUrl { host, port, has_tls: is_encrypted } = BrokerUrl::parse("broker", url)?;
        if self.ca_file.is_some() && !is_encrypted {
            return Err(ConfigError::Unused("ca_file".to_owned(), "mqtts://"));
        }
        if self.password.is_some() && self.username.is_none() {
            return Err(ConfigError::Unused("password".to_owned(), "`username`"));
        }
        let root =
            self.topic_root.as_deref().map(|root| root.trim().trim_end_matches('/')).filter(|root| is_topic(root));
        let node = |name: &str| node_number(name.trim()).ok_or_else(|| must_be("gateway_id", "! and eight hex digits"));
        let air = Air::of_preset(self.modem_preset.as_deref().unwrap_or("LongFast").trim());
        Ok(Broker {
            host,
            port,
            is_encrypted,
            ca_file: self.ca_file.clone(),
            login: self.username.clone().map(|name| (name, self.password.clone().unwrap_or_default())),
            topic_root: root.ok_or_else(|| must_be("topic_root", "the radios' root topic, such as msh/US"))?.to_owned(),
            node: self.gateway_id.as_deref().map(node).transpose()?,
            air: air.ok_or_else(|| must_be("modem_preset", "a preset's name, such as LongFast"))?,
        })
    }

    fn device(&self, connection: &str) -> Result<Connection> {
        let of_uplink = [
            ("topic_root", self.topic_root.is_some()),
            ("gateway_id", self.gateway_id.is_some()),
            ("modem_preset", self.modem_preset.is_some()),
            ("username", self.username.is_some()),
            ("password", self.password.is_some()),
            ("ca_file", self.ca_file.is_some()),
        ];
        match of_uplink.into_iter().find(|(_, is_set)| *is_set) {
            Some((key, _)) => Err(ConfigError::Unused(key.to_owned(), "`broker`")),
            None => Ok(Connection::parse(connection, DEFAULT_PORT)?),
        }
    }

    pub(crate) fn check(self) -> Result<Settings> {
        let backend = match (&self.connection, &self.broker) {
            (Some(connection), None) => Backend::Device(self.device(connection)?),
            (None, Some(url)) => Backend::Uplink(self.broker(url)?),
            _ => return Err(ConfigError::Backend),
        };
        let (has_radio, mut channels) = (self.connection.is_some(), Vec::<Channel>::new());
        for (endpoint, channel) in self.channels {
            let channel = channel.check(endpoint, has_radio)?;
            if channels
                .iter()
                .any(|other| if has_radio { other.slot == channel.slot } else { other.name == channel.name })
            {
                return Err(must_be(&format!("channels.{}", channel.endpoint), "a channel that no other entry names"));
            }
            channels.push(channel);
        }
        if channels.is_empty() && !has_radio {
            return Err(must_be("channels", "at least one"));
        }
        let max_text_bytes = self.max_text_bytes.unwrap_or(DEFAULT_TEXT_BYTES);
        let hop_limit = self.hop_limit.map(|hops| within("hop_limit", hops, 1..=7));
        Ok(Settings {
            backend,
            channels,
            max_text_bytes: within("max_text_bytes", max_text_bytes, 64..=MAX_TEXT_BYTES)? as usize,
            hop_limit: hop_limit.transpose()?.map(|hops| hops as u32),
            keep_alive: Duration::from_secs(within("keep_alive_secs", self.keep_alive_secs.unwrap_or(30), 1..=600)?),
        })
    }
}
