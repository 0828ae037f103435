//! The adapter's `config`, and the checks that turn it into [`Settings`].

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use nostr_sdk::{Filter, Kind, PublicKey, Tag};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use switchyard_nostr::{Connecting, RelayUrl, Secret, relay_list, tag};
use switchyard_sdk::{SettingError, check_endpoint_name, within};

use crate::direct::AllowedRelays;

const MAX_CHANNELS: usize = 64;
pub(crate) const GROUP_CHAT: Kind = Kind::ChatMessage;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Config {
    #[serde(default)]
    relays: Vec<String>,
    #[serde(default)]
    channels: BTreeMap<String, ChannelConfig>,
    secret_key: Option<String>,
    identity_file: Option<PathBuf>,
    max_text_bytes: Option<u64>,
    #[serde(default)]
    direct_messages: bool,
    inbox_relays: Option<Vec<String>>,
    allowed_relays: Option<Vec<String>>,
    #[serde(default)]
    auth_relays: Vec<String>,
    #[serde(default)]
    pow_bits: u8,
    ca_file: Option<PathBuf>,
    keep_alive_secs: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ChannelConfig {
    filter: Option<Map<String, Value>>,
    relays: Option<Vec<String>>,
    publish_tags: Option<Vec<Vec<String>>>,
    #[serde(default)]
    follow_replies: bool,
    group: Option<String>,
    invite_code: Option<String>,
}

pub(crate) struct Settings {
    pub(crate) relays: BTreeSet<RelayUrl>,
    pub(crate) channels: BTreeMap<String, Channel>,
    pub(crate) secret: Secret,
    pub(crate) connecting: Connecting,
    pub(crate) auth_relays: BTreeSet<RelayUrl>,
    pub(crate) max_text_bytes: u64,
    pub(crate) pow_bits: u8,
    pub(crate) direct: Option<Direct>,
}

pub(crate) struct Channel {
    pub(crate) relays: BTreeSet<RelayUrl>,
    pub(crate) filter: Filter,
    pub(crate) tags: Vec<Tag>,
    pub(crate) follows_replies: bool,
    /// The tags of the request to join it, if it is a group.
    pub(crate) joining: Option<Vec<Tag>>,
}

pub(crate) struct Direct {
    pub(crate) inbox: BTreeSet<RelayUrl>,
    pub(crate) allowed: AllowedRelays,
}

/// The library would pass over a key that it does not know, and the filter would then match more.
fn filter(path: &str, mut written: Map<String, Value>) -> Result<Filter, SettingError> {
    for (key, value) in &mut written {
        let error = |problem| SettingError::new(format!("{path}.filter.{}", key.escape_debug()), problem);
        let is_tag = matches!(key.as_bytes(), [b'#', letter] if letter.is_ascii_alphabetic());
        if !is_tag && !["kinds", "authors", "ids"].contains(&key.as_str()) {
            return Err(error("is not taken: use kinds, authors, ids, or a tag such as \"#t\""));
        }
        let values = value
            .as_array_mut()
            .filter(|values| !values.is_empty())
            .ok_or_else(|| error("must be a list that is not empty"))?;
        for value in values.iter_mut().filter(|_| ["authors", "#p"].contains(&key.as_str())) {
            let key = value.as_str().and_then(|text| PublicKey::parse(text.trim()).ok());
            *value = json!(key.ok_or_else(|| error("must list public keys: npub1…, or 64 hex digits"))?);
        }
    }
    if written.is_empty() {
        return Err(SettingError::new(format!("{path}.filter"), "would match every note; give it a criterion"));
    }
    written.entry("kinds").or_insert(json!([1, 7]));
    let problem = "must have numbers in `kinds`, 64 hex digits in `ids`, and text in its tags";
    serde_json::from_value(written.into()).map_err(|_| SettingError::new(format!("{path}.filter"), problem))
}

impl ChannelConfig {
    fn check(self, path: &str, usual: &BTreeSet<RelayUrl>) -> Result<Channel, SettingError> {
        let error = |key: &str, problem| SettingError::new(format!("{path}.{key}"), problem);
        let own = self.relays.map(|relays| relay_list(&format!("{path}.relays"), &relays)).transpose()?;
        let relays = own.filter(|relays| !relays.is_empty()).unwrap_or_else(|| usual.clone());
        let tags = self.publish_tags.map(|tags| tags.into_iter().map(Tag::parse).collect::<Result<Vec<_>, _>>());
        let mut tags = tags.transpose().map_err(|_| error("publish_tags", "must be lists such as [t, topic]"))?;
        // So that those who follow the same topic see what we publish.
        let topic = self.filter.as_ref().and_then(|written| Some(tag("t", &[written.get("#t")?.get(0)?.as_str()?])));
        let (filter, joining) = match (self.filter, &self.group) {
            _ if relays.is_empty() => return Err(error("relays", "or the adapter's `relays` must name a relay")),
            (Some(_), None) if self.invite_code.is_some() => {
                return Err(error("invite_code", "has no effect without `group`"));
            }
            (Some(written), None) => (filter(path, written)?, None),
            (None, Some(_)) if relays.len() > 1 => return Err(error("relays", "must name the group's one relay")),
            (None, Some(_)) if self.follow_replies => return Err(error("follow_replies", "has no effect in a group")),
            (None, Some(group)) => {
                tags.get_or_insert_default().push(tag("h", &[group]));
                let code = self.invite_code.map(|code| tag("code", &[&code]));
                let written = [("kinds".to_owned(), json!([GROUP_CHAT, 7, 5])), ("#h".to_owned(), json!([group]))];
                (
                    filter(path, written.into_iter().collect())?,
                    Some([tag("h", &[group])].into_iter().chain(code).collect()),
                )
            }
            _ => return Err(error("filter", "or `group` must be set, and not both")),
        };
        let tags = tags.unwrap_or_else(|| Vec::from_iter(topic));
        Ok(Channel { relays, filter, tags, follows_replies: self.follow_replies, joining })
    }
}

impl Config {
    pub(crate) fn check(self) -> Result<Settings, SettingError> {
        let relays = relay_list("relays", &self.relays)?;
        if self.channels.len() > MAX_CHANNELS || self.channels.is_empty() && !self.direct_messages {
            return Err(SettingError::new("channels", format!("must have 1 to {MAX_CHANNELS} entries")));
        }
        let mut channels = BTreeMap::new();
        for (name, channel) in self.channels {
            check_endpoint_name("channels", &name)?;
            channels.insert(name.clone(), channel.check(&format!("channels.{name}"), &relays)?);
        }
        let direct = match (self.direct_messages, self.inbox_relays, self.allowed_relays) {
            (false, None, None) => None,
            (false, ..) => {
                return Err(SettingError::new(
                    "direct_messages",
                    "must be true for `inbox_relays` and `allowed_relays`",
                ));
            }
            (true, ..) if relays.is_empty() => {
                return Err(SettingError::new("relays", "must name a relay for direct messages"));
            }
            (true, inbox, allowed) => {
                let inbox = Some(relay_list("inbox_relays", &inbox.unwrap_or_default())?).filter(|it| !it.is_empty());
                let inbox = inbox.unwrap_or_else(|| relays.clone());
                let own = relays.iter().chain(&inbox).cloned();
                Some(Direct { allowed: AllowedRelays::new(own, &allowed.unwrap_or_default())?, inbox })
            }
        };
        Ok(Settings {
            auth_relays: relay_list("auth_relays", &self.auth_relays)?,
            connecting: Connecting::new(self.ca_file, self.keep_alive_secs)?,
            max_text_bytes: within("max_text_bytes", self.max_text_bytes.unwrap_or(280), 64..=4096)?,
            pow_bits: within("pow_bits", self.pow_bits, 0..=20)?,
            secret: Secret::new(self.secret_key.as_deref(), self.identity_file.as_deref())?,
            relays,
            channels,
            direct,
        })
    }
}
