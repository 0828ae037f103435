//! The settings of the relay for ephemeral signals, which has nothing to do with the Signal messenger.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Period, limits::MAX_STATION_BYTES};

pub const SIGNALS_TYPE: &str = "signals";
const STATION_PREFIX: &str = "ak:did_core:web:";
const TRUST_DOMAIN_PREFIX: &str = "ak:trust_domain:";
const MAX_TRUST_DOMAIN_BYTES: usize = 128;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SignalsSettings {
    /// This backbone's name, such as `did:web:signals.example.org`. It is part of every account, so choose it once.
    pub service_id: String,
    /// Where peers and devices reach the public listener.
    pub url: String,
    /// By default, `ak:trust_domain:` and the host in `serviceId`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trust_domain: Option<String>,
    /// How long peers believe this backbone's realms and devices once they stop hearing from it. By default, `2m`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub authority_ttl: Option<Period>,
    /// Signals a second from one device here. Each counts once for every 4 KiB that it starts. By default, 50.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device_per_second: Option<u32>,
    /// The same, in one realm and its circles. By default, 500.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub realm_per_second: Option<u32>,
    /// The same, from one peer. By default, 500.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peer_per_second: Option<u32>,
    /// The same, in all. By default, 1000.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub total_per_second: Option<u32>,
}

/// A peer's relay for ephemeral signals. `switchyardctl signals status` there prints it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SignalsPeer {
    /// The id that it signs as.
    pub service_id: String,
    /// The Ed25519 key that it signs with, as 64 hex digits.
    pub public_key: String,
    /// Its own `url`, exactly.
    pub url: String,
    /// By default, `ak:trust_domain:` and the host in `serviceId`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trust_domain: Option<String>,
    /// The authorities to trust for `url`, as PEM, instead of the system's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ca: Option<String>,
}

/// The core id of a service, from either spelling of its DID.
pub fn station_id(service_id: &str) -> Option<String> {
    let name = [STATION_PREFIX, "did:web:"].into_iter().find_map(|prefix| service_id.trim().strip_prefix(prefix))?;
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._:%-".contains(c);
    let is_valid = name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(is_allowed);
    (is_valid && name.len() <= MAX_STATION_BYTES).then(|| format!("{STATION_PREFIX}{name}"))
}

/// The one that is given, if it is well formed, or else that of the station's host.
pub fn trust_domain(given: Option<&str>, station_id: &str) -> Option<String> {
    let host = station_id.strip_prefix(STATION_PREFIX).and_then(|name| name.split([':', '%']).next());
    let name = match given {
        Some(given) => given.trim().strip_prefix(TRUST_DOMAIN_PREFIX)?.to_owned(),
        None => host?.to_ascii_lowercase(),
    };
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_valid = name.starts_with(is_plain) && name.chars().all(|c| is_plain(c) || "._:-".contains(c));
    (is_valid && name.len() <= MAX_TRUST_DOMAIN_BYTES).then(|| format!("{TRUST_DOMAIN_PREFIX}{name}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_service_has_one_id_and_a_trust_domain_by_default() {
        let id = station_id(" did:web:Relay.example%3A8443:east\n").unwrap();
        assert_eq!((station_id(&id).as_ref(), id.as_str()), (Some(&id), "ak:did_core:web:Relay.example%3A8443:east"));
        assert_eq!(trust_domain(None, &id).unwrap(), "ak:trust_domain:relay.example");
        assert_eq!(trust_domain(Some("ak:trust_domain:Relay"), &id), None);
        for wrong in ["relay.example", "did:web:", "did:key:z6Mk", "did:web:a/b", "did:web:a#b", "did:web:a@b"] {
            assert_eq!(station_id(wrong), None, "{wrong}");
        }
    }
}
