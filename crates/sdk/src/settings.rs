//! Checks that adapters' configurations share.

use std::{fmt::Display, ops::RangeInclusive};

use url::{Host, Url};

/// Starts the endpoint of one person, before their id on the network.
pub const DIRECT_PREFIX: &str = "dm/";

/// A setting that cannot work. It names the key, and never quotes a value, which may be a secret.
#[derive(Debug, thiserror::Error)]
#[error("`{key}` {problem}")]
pub struct SettingError {
    key: String,
    problem: String,
}

impl SettingError {
    pub fn new(key: impl Display, problem: impl Display) -> Self {
        Self { key: key.to_string(), problem: problem.to_string() }
    }
}

pub fn within<T: PartialOrd + Display>(key: &str, value: T, range: RangeInclusive<T>) -> Result<T, SettingError> {
    let problem = format!("must be {} to {}", range.start(), range.end());
    if range.contains(&value) { Ok(value) } else { Err(SettingError::new(key, problem)) }
}

/// For a name in the map `key`, which becomes an endpoint.
pub fn check_endpoint_name(key: &str, name: &str) -> Result<(), SettingError> {
    if name.trim().is_empty() || name.starts_with(DIRECT_PREFIX) || name.contains(char::is_control) {
        let problem =
            format!("cannot have {name:?}; use a name that is not empty and does not start with {DIRECT_PREFIX}");
        return Err(SettingError::new(key, problem));
    }
    Ok(())
}

/// Where an MQTT broker is.
#[derive(Debug, PartialEq, Eq)]
pub struct BrokerUrl {
    /// An IPv6 address has no brackets.
    pub host: String,
    pub port: u16,
    pub has_tls: bool,
}

impl BrokerUrl {
    pub fn parse(key: &str, text: &str) -> Result<Self, SettingError> {
        let fault = |problem: &str| {
            let remedy = "write it like mqtt://broker.example.org:1883, or with mqtts:// for TLS";
            SettingError::new(key, format!("{problem}; {remedy}"))
        };
        let url = Url::parse(text.trim()).map_err(|_| fault("is not a URL"))?;
        let (default_port, has_tls) = match url.scheme() {
            "mqtt" => (1883, false),
            "mqtts" => (8883, true),
            _ => return Err(fault("has an unknown scheme")),
        };
        if !url.username().is_empty() || url.password().is_some() {
            return Err(fault("holds credentials, which belong in `username` and `password`"));
        }
        if !matches!(url.path(), "" | "/") || url.query().is_some() || url.fragment().is_some() {
            return Err(fault("may hold nothing after the port"));
        }
        let host = match url.host().ok_or_else(|| fault("has no host"))? {
            Host::Ipv6(address) => address.to_string(),
            other => other.to_string(),
        };
        match url.port().unwrap_or(default_port) {
            0 => Err(fault("has port 0")),
            port => Ok(Self { host, port, has_tls }),
        }
    }
}
