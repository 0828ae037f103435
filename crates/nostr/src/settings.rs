//! The settings that both adapters have: relays, how to connect to them, and a secret.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    time::Duration,
};

use nostr_sdk::{Keys, SecretKey, Url};
use switchyard_durable::Draft;
use switchyard_sdk::{Node, SettingError, Verdict, within};

const MAX_RELAYS: usize = 32;
const SECRET_CHECKPOINT: &str = "secret";

/// In one spelling, so that equal relays compare equal.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RelayUrl(Url);

impl RelayUrl {
    pub fn parse(text: &str) -> Option<Self> {
        let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "ws" | "wss"))?;
        (url.username().is_empty() && url.password().is_none() && url.fragment().is_none()).then_some(Self(url))
    }

    pub fn url(&self) -> &Url {
        &self.0
    }

    /// As people write it in tags.
    pub fn as_str(&self) -> &str {
        if self.0.path() == "/" { self.0.as_str().trim_end_matches('/') } else { self.0.as_str() }
    }
}

/// Without its path and query, which may hold a token.
impl fmt::Display for RelayUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.origin().ascii_serialization())
    }
}

pub fn relay_list(key: &str, texts: &[String]) -> Result<BTreeSet<RelayUrl>, SettingError> {
    let relays: Option<BTreeSet<_>> = texts.iter().map(|text| RelayUrl::parse(text)).collect();
    let problem = format!("must list at most {MAX_RELAYS} URLs that start with wss:// or ws://");
    relays.filter(|relays| relays.len() <= MAX_RELAYS).ok_or_else(|| SettingError::new(key, problem))
}

#[derive(Clone)]
pub struct Connecting {
    pub(crate) ca_file: Option<PathBuf>,
    pub(crate) keep_alive: Duration,
    /// The relays that may be told who we are (NIP-42), and the keys to tell them with.
    pub auth: Option<(BTreeSet<RelayUrl>, Keys)>,
}

impl Connecting {
    pub fn new(ca_file: Option<PathBuf>, keep_alive_secs: Option<u64>) -> Result<Self, SettingError> {
        let keep_alive = Duration::from_secs(within("keep_alive_secs", keep_alive_secs.unwrap_or(30), 1..=600)?);
        Ok(Self { ca_file, keep_alive, auth: None })
    }
}

/// Without one in its settings, an adapter makes one and has the node keep it, so all of its copies share it.
pub struct Secret(Option<SecretKey>);

impl Secret {
    pub fn new(secret_key: Option<&str>, identity_file: Option<&Path>) -> Result<Self, SettingError> {
        let parse = |key, text: &str| {
            let text = text.trim_start_matches('\u{feff}').trim();
            SecretKey::parse(text)
                .map_err(|_| SettingError::new(key, "must hold a secret key: nsec1…, or 64 hex digits"))
        };
        Ok(Self(match (secret_key, identity_file) {
            (Some(_), Some(_)) => return Err(SettingError::new("secret_key", "cannot be set beside `identity_file`")),
            (Some(text), None) => Some(parse("secret_key", text)?),
            (None, Some(path)) => {
                let unusable = |error| SettingError::new("identity_file", format!("{}: {error}", path.display()));
                Some(parse("identity_file", &read_or_create(path).map_err(unusable)?)?)
            }
            (None, None) => None,
        }))
    }

    pub async fn get(&self, node: &Node, checkpoints: &BTreeMap<String, String>) -> Result<SecretKey, &'static str> {
        let kept = || SecretKey::parse(checkpoints.get(SECRET_CHECKPOINT)?).ok();
        if let Some(secret) = self.0.clone().or_else(kept) {
            return Ok(secret);
        }
        let secret = SecretKey::generate();
        match node.checkpoint(SECRET_CHECKPOINT, Some(secret.to_secret_hex())).await.await {
            Verdict::Refused { .. } => Err("the node would not keep a new key; set `secret_key`"),
            _ => Ok(secret),
        }
    }
}

fn read_or_create(path: &Path) -> io::Result<String> {
    match switchyard_text::read_credential(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let text = SecretKey::generate().to_secret_hex();
            Draft::holding(path, format!("{text}\n").as_bytes())?.create().map(|()| text)
        }
        read => read,
    }
}
