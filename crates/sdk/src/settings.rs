//! Checks that adapters' configurations share.

use std::{fmt::Display, ops::RangeInclusive};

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
