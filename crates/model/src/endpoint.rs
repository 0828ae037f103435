use std::{fmt, str::FromStr, sync::Arc};

use ed25519_dalek::VerifyingKey;
use serde::{Deserialize, Serialize};

use crate::limits::{MAX_ENDPOINT_BYTES, MAX_NAME_BYTES};

/// The built-in adapter behind `api:<name>` endpoints.
pub const API_ADAPTER: &str = "api";
/// The built-in adapter behind `drop:<public key>` destinations.
pub const DROP_ADAPTER: &str = "drop";
/// The built-in adapter behind `fed:<peer>/<route>` and `fed:@<service>`.
pub const FED_ADAPTER: &str = "fed";
/// Where messages for services wait until a peer is chosen for them.
pub const SERVICES_LANE: &str = "fed:@";
/// The lane in which chat commands wait for their answers. No route may name it.
pub const COMMAND_ADAPTER: &str = "switchyard";

/// Where a message comes from or goes to: `<adapter>:<name>`, split at the first colon.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(try_from = "String", into = "String")]
#[schema(value_type = String, example = "mqtt:chat/pasadena")]
pub struct Endpoint(Arc<str>);

/// Why text is no endpoint. It never quotes the text, which may be a native identifier.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum EndpointError {
    #[error("an endpoint needs both an adapter and a name; write it as <adapter>:<name>, like mqtt:chat")]
    Incomplete,
    #[error("the adapter before the colon may have up to {MAX_NAME_BYTES} letters, digits, '-', '_' and '.'")]
    BadAdapter,
    #[error("an endpoint's name may be at most {MAX_ENDPOINT_BYTES} bytes long")]
    TooLong,
    #[error("an endpoint's name may not hold control characters")]
    ControlCharacter,
    #[error("the wildcard '#' must be the last level of a source, as in mqtt:chat/#")]
    MisplacedWildcard,
}

/// Why a `drop:` destination names nobody. It never quotes the text, which may be a private key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum DropKeyError {
    #[error("what follows drop: is not 64 hex digits")]
    NotHex,
    #[error("these 64 hex digits are not a usable ed25519 public key")]
    NotAKey,
}

impl Endpoint {
    pub fn new(adapter: &str, name: &str) -> Result<Self, EndpointError> {
        if adapter.is_empty() || name.is_empty() {
            return Err(EndpointError::Incomplete);
        }
        if !is_adapter_name(adapter) {
            return Err(EndpointError::BadAdapter);
        }
        if name.len() > MAX_ENDPOINT_BYTES {
            return Err(EndpointError::TooLong);
        }
        if name.chars().any(char::is_control) {
            return Err(EndpointError::ControlCharacter);
        }
        if adapter == DROP_ADAPTER {
            // A key is one destination, in whichever case it is written.
            return Ok(Self([adapter, ":", &name.to_ascii_lowercase()].concat().into()));
        }
        Ok(Self([adapter, ":", name].concat().into()))
    }

    /// Where a chat command goes instead of its route's destinations.
    pub fn commands() -> Self {
        Self([COMMAND_ADAPTER, ":commands"].concat().into())
    }

    /// A queue of one of the node's own services, in a lane by itself.
    pub fn errands(name: &str) -> Self {
        Self([COMMAND_ADAPTER, ":", name].concat().into())
    }

    pub fn is_for_errands(&self) -> bool {
        self.adapter() == COMMAND_ADAPTER && self.name() != "commands"
    }

    pub fn adapter(&self) -> &str {
        self.halves().0
    }

    pub fn name(&self) -> &str {
        self.halves().1
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_api(&self) -> bool {
        self.adapter() == API_ADAPTER
    }

    pub fn is_drop(&self) -> bool {
        self.adapter() == DROP_ADAPTER
    }

    pub fn fed(peer: &str, route: &str) -> Result<Self, EndpointError> {
        Self::new(FED_ADAPTER, &[peer, "/", route].concat())
    }

    pub fn is_fed(&self) -> bool {
        self.0.starts_with("fed:")
    }

    /// The two parts of `fed:<peer>/<route>`. Once a peer is chosen for a service, the route is `@<service>`.
    pub fn peer_and_route(&self) -> Option<(&str, &str)> {
        self.0.strip_prefix("fed:").filter(|name| !name.starts_with('@'))?.split_once('/')
    }

    pub fn peer(&self) -> Option<&str> {
        Some(self.peer_and_route()?.0)
    }

    /// The service that it names, whether or not a peer has been chosen.
    pub fn service(&self) -> Option<&str> {
        self.peer_and_route().map_or(self.0.strip_prefix("fed:"), |(_, route)| Some(route))?.strip_prefix('@')
    }

    /// The public key that a `drop:` destination seals to.
    pub fn drop_key(&self) -> Result<[u8; 32], DropKeyError> {
        let mut bytes = [0; 32];
        if !self.is_drop() || hex::decode_to_slice(self.name(), &mut bytes).is_err() {
            return Err(DropKeyError::NotHex);
        }
        // Every real key lies in the main subgroup. Most hashes do not, which catches a claim key given by mistake.
        match VerifyingKey::from_bytes(&bytes) {
            Ok(key) if !key.is_weak() && key.to_edwards().is_torsion_free() => Ok(bytes),
            _ => Err(DropKeyError::NotAKey),
        }
    }

    /// The queue that this endpoint's deliveries wait in: its adapter's, its peer's, or its own for an API endpoint.
    pub fn lane(&self) -> &str {
        match self.adapter() {
            API_ADAPTER => self.as_str(),
            _ if self.is_for_errands() => self.as_str(),
            FED_ADAPTER => self.peer().map_or(SERVICES_LANE, |peer| &self.0[.."fed:".len() + peer.len()]),
            adapter => adapter,
        }
    }

    /// Whether no router holds its lane, so that whoever waits for it is only told to look in the store.
    pub fn is_pulled(&self) -> bool {
        self.is_api() || self.lane() == SERVICES_LANE
    }

    /// Whether a level of the name is `+` or `#`.
    pub fn has_wildcard(&self) -> bool {
        self.name().split('/').any(|level| level == "+" || level == "#")
    }

    fn halves(&self) -> (&str, &str) {
        self.0.split_once(':').unwrap_or_default()
    }
}

/// Adapter names become file names, so one may not start with a dot.
pub(crate) fn is_adapter_name(name: &str) -> bool {
    name.len() <= MAX_NAME_BYTES
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

impl FromStr for Endpoint {
    type Err = EndpointError;

    fn from_str(text: &str) -> Result<Self, EndpointError> {
        let (adapter, name) = text.split_once(':').ok_or(EndpointError::Incomplete)?;
        Self::new(adapter, name)
    }
}

impl TryFrom<String> for Endpoint {
    type Error = EndpointError;

    fn try_from(text: String) -> Result<Self, EndpointError> {
        text.parse()
    }
}

impl From<Endpoint> for String {
    fn from(endpoint: Endpoint) -> Self {
        endpoint.as_str().to_owned()
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A route's source. As in MQTT, a level that is `+` stands for any one level, and a last level `#` for all that
/// remain. Inside a level both are ordinary characters, as in `signal:+15550100` or `irc:#ops`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(try_from = "Endpoint", into = "Endpoint")]
#[schema(value_type = String, example = "mqtt:sensors/+/alarm")]
pub struct SourcePattern(Endpoint);

impl SourcePattern {
    /// The pattern as it was written.
    pub fn as_endpoint(&self) -> &Endpoint {
        &self.0
    }
}

impl TryFrom<Endpoint> for SourcePattern {
    type Error = EndpointError;

    fn try_from(endpoint: Endpoint) -> Result<Self, EndpointError> {
        if endpoint.name().rsplit('/').skip(1).any(|level| level == "#") {
            return Err(EndpointError::MisplacedWildcard);
        }
        Ok(Self(endpoint))
    }
}

impl From<SourcePattern> for Endpoint {
    fn from(pattern: SourcePattern) -> Self {
        pattern.0
    }
}

impl FromStr for SourcePattern {
    type Err = EndpointError;

    fn from_str(text: &str) -> Result<Self, EndpointError> {
        text.parse::<Endpoint>()?.try_into()
    }
}

impl fmt::Display for SourcePattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_at_the_first_colon() {
        let endpoint: Endpoint = "signal:group:pasadena".parse().unwrap();
        assert_eq!((endpoint.adapter(), endpoint.name(), endpoint.lane()), ("signal", "group:pasadena", "signal"));
        assert_eq!("api:inbox".parse::<Endpoint>().unwrap().lane(), "api:inbox");
    }

    #[test]
    fn refuses_what_cannot_be_routed_or_stored() {
        for (text, error) in [
            ("mqtt", EndpointError::Incomplete),
            ("mqtt:", EndpointError::Incomplete),
            ("../x:a", EndpointError::BadAdapter),
            ("mqtt:a\0b", EndpointError::ControlCharacter),
            ("mqtt:a/#/b", EndpointError::MisplacedWildcard),
        ] {
            assert_eq!(text.parse::<SourcePattern>(), Err(error), "{text:?}");
        }
    }
}
