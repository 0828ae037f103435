//! The adapter's `config`, and the checks that turn it into [`Settings`]. No error quotes a value.

use std::{path::PathBuf, time::Duration};

use serde::Deserialize;
use serde_json::Value;
use switchyard_sdk::{BrokerUrl, SettingError, within};

use crate::{
    tls::{TlsError, TlsFiles},
    topic::{Filter, is_mqtt_string},
};

pub(crate) const DEFAULT_NAME: &str = "mqtt";
/// Each takes a checkpoint, as does each that it replaces, and the node keeps 512.
const MAX_FILTERS: usize = 250;
/// Large, because Mosquitto drops what it may not send us once 1,000 messages wait.
const DEFAULT_RECEIVE_MAXIMUM: i64 = 20_000;
const DEFAULT_SESSION_EXPIRY_SECS: i64 = 7 * 24 * 3600;
const DEFAULT_KEEP_ALIVE_SECS: i64 = 30;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Config {
    broker: String,
    topics: Option<Vec<String>>,
    client_id: Option<String>,
    /// YAML makes a number of `5` and text of `3.1.1`.
    protocol: Option<Value>,
    username: Option<String>,
    password: Option<String>,
    ca_file: Option<PathBuf>,
    client_cert_file: Option<PathBuf>,
    client_key_file: Option<PathBuf>,
    keep_alive_secs: Option<i64>,
    session_expiry_secs: Option<i64>,
    receive_maximum: Option<i64>,
}

pub(crate) struct Settings {
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) tls: Option<TlsFiles>,
    pub(crate) client_id: String,
    /// A user name and its password.
    pub(crate) login: Option<(String, String)>,
    pub(crate) protocol: Protocol,
    pub(crate) keep_alive: Duration,
    /// No two match the same topic.
    pub(crate) filters: Vec<Configured>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Protocol {
    V3,
    V5 { session_expiry_secs: u32, receive_maximum: u16 },
}

/// A filter, and its place in `topics`, by which messages name it.
#[derive(Debug)]
pub(crate) struct Configured {
    pub(crate) index: usize,
    pub(crate) filter: Filter,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ConfigError {
    #[error(transparent)]
    Setting(#[from] SettingError),
    #[error("`topics` may have at most {MAX_FILTERS} filters; use wildcards")]
    TooManyFilters,
    #[error("`topics[{0}]` {1}")]
    Filter(usize, &'static str),
    #[error(
        "`topics[{0}]` and `topics[{1}]` overlap, so the broker would deliver some messages twice; \
         replace them with one filter that covers both"
    )]
    Overlap(usize, usize),
    #[error(transparent)]
    Tls(#[from] TlsError),
}

impl Settings {
    pub(crate) fn subscribes_to(&self, topic: &str) -> bool {
        self.filters.iter().any(|configured| configured.filter.covers(topic))
    }
}

impl Config {
    pub(crate) fn check(self, adapter_name: &str) -> Result<Settings, ConfigError> {
        let BrokerUrl { host, port, has_tls } = BrokerUrl::parse("broker", &self.broker)?;
        // rumqttc panics on less than five seconds.
        let keep_alive = within("keep_alive_secs", self.keep_alive_secs.unwrap_or(DEFAULT_KEEP_ALIVE_SECS), 5..=3600)?;
        Ok(Settings {
            host,
            port,
            tls: self.tls(has_tls)?,
            client_id: self.client_id(adapter_name)?,
            login: self.login()?,
            protocol: self.protocol()?,
            keep_alive: Duration::from_secs(keep_alive as u64),
            filters: disjoint_filters(self.topics.unwrap_or_default())?,
        })
    }

    fn tls(&self, secure: bool) -> Result<Option<TlsFiles>, ConfigError> {
        let identity = match (&self.client_cert_file, &self.client_key_file) {
            (Some(cert), Some(key)) => Some((cert.clone(), key.clone())),
            (Some(_), None) => return Err(SettingError::new("client_cert_file", "needs `client_key_file`").into()),
            (None, Some(_)) => return Err(SettingError::new("client_key_file", "needs `client_cert_file`").into()),
            (None, None) => None,
        };
        let files = TlsFiles { ca: self.ca_file.clone(), identity };
        if secure {
            files.load()?;
            return Ok(Some(files));
        }
        let stray = files.ca.map(|_| "ca_file").or(files.identity.map(|_| "client_cert_file"));
        stray.map_or(Ok(None), |key| Err(SettingError::new(key, "needs a `broker` that starts with mqtts://").into()))
    }

    fn client_id(&self, adapter_name: &str) -> Result<String, ConfigError> {
        let id = match &self.client_id {
            Some(id) => id.clone(),
            None if adapter_name == DEFAULT_NAME => "relayfabric".to_owned(),
            // Two adapters of one node may share a broker.
            None => format!("relayfabric-{adapter_name}"),
        };
        name("client_id", id)
    }

    fn login(&self) -> Result<Option<(String, String)>, ConfigError> {
        match (self.username.clone(), self.password.clone()) {
            (None, None) => Ok(None),
            (None, Some(_)) => Err(SettingError::new("password", "needs `username`").into()),
            (_, Some(password)) if password.len() > usize::from(u16::MAX) => {
                Err(SettingError::new("password", "may have at most 65535 bytes").into())
            }
            (Some(username), password) => Ok(Some((name("username", username)?, password.unwrap_or_default()))),
        }
    }

    fn protocol(&self) -> Result<Protocol, ConfigError> {
        let (expiry, window) = (self.session_expiry_secs, self.receive_maximum);
        // A session must outlast a reconnect, or what the node has not yet committed would be lost with it.
        let session_expiry_secs =
            within("session_expiry_secs", expiry.unwrap_or(DEFAULT_SESSION_EXPIRY_SECS), 60..=u32::MAX.into())? as u32;
        let receive_maximum =
            within("receive_maximum", window.unwrap_or(DEFAULT_RECEIVE_MAXIMUM), 1..=u16::MAX.into())? as u16;
        let version = self.protocol.as_ref().map(|value| value.as_str().map_or_else(|| value.to_string(), Into::into));
        match version.as_deref() {
            None | Some("5" | "5.0") => Ok(Protocol::V5 { session_expiry_secs, receive_maximum }),
            Some("3.1.1") => match expiry.map(|_| "session_expiry_secs").or(window.map(|_| "receive_maximum")) {
                Some(key) => Err(SettingError::new(key, "needs `protocol` 5; in 3.1.1 the broker decides it").into()),
                None => Ok(Protocol::V3),
            },
            Some(_) => Err(SettingError::new("protocol", "must be 5 or 3.1.1").into()),
        }
    }
}

fn name(key: &'static str, text: String) -> Result<String, ConfigError> {
    if text.is_empty() || !is_mqtt_string(&text) {
        return Err(SettingError::new(key, "must have 1 to 65535 bytes and no control character").into());
    }
    Ok(text)
}

/// A broker delivers one copy for each filter that matches, so a filter that another covers is left out.
fn disjoint_filters(topics: Vec<String>) -> Result<Vec<Configured>, ConfigError> {
    if topics.len() > MAX_FILTERS {
        return Err(ConfigError::TooManyFilters);
    }
    let mut kept: Vec<Configured> = Vec::new();
    for (index, text) in topics.into_iter().enumerate() {
        let filter = Filter::parse(text).map_err(|problem| ConfigError::Filter(index, problem))?;
        if !kept.iter().any(|earlier| earlier.filter.covers(filter.as_str())) {
            kept.retain(|earlier| !filter.covers(earlier.filter.as_str()));
            kept.push(Configured { index, filter });
        }
    }
    for one in &kept {
        if let Some(other) = kept.iter().find(|other| other.index > one.index && other.filter.overlaps(&one.filter)) {
            return Err(ConfigError::Overlap(one.index, other.index));
        }
    }
    Ok(kept)
}

#[cfg(test)]
pub(crate) mod tests {
    use serde_json::json;

    use super::*;

    pub(crate) fn settings(name: &str, config: Value) -> Settings {
        serde_json::from_value::<Config>(config).unwrap().check(name).unwrap()
    }

    #[test]
    fn defaults_follow_the_reference_plugin() {
        let plain = settings("mqtt", json!({"broker": "mqtt://localhost", "topics": null}));
        assert_eq!((&*plain.host, plain.port, &*plain.client_id), ("localhost", 1883, "relayfabric"));
        assert!(matches!(plain.protocol, Protocol::V5 { .. }));
        let second = settings("east", json!({"broker": "mqtt://[::1]:1884/", "protocol": 5}));
        assert_eq!((&*second.host, second.port, &*second.client_id), ("::1", 1884, "relayfabric-east"));
    }

    #[test]
    fn a_covered_filter_is_left_out_even_if_it_overlaps_another() {
        let topics = ["a/+/c", "a/b/+", "x", "a/#", "x"].map(String::from).into();
        assert_eq!(disjoint_filters(topics).unwrap().iter().map(|kept| kept.index).collect::<Vec<_>>(), [2, 3]);
    }
}
