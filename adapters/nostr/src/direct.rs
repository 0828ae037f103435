//! NIP-17: a rumor in a seal in a gift wrap, left at the relays that its recipient has named.

use std::collections::BTreeSet;

use nostr_sdk::{
    Event, EventBuilder, JsonUtil, Keys, Kind, PublicKey, Tag, Timestamp, UnsignedEvent,
    nips::nip44::{self, Version},
};
use switchyard_nostr::{RelayUrl, mine, tags_named};
use switchyard_sdk::SettingError;

pub(crate) const BACKDATED_SECS: u64 = 2 * 86_400;
const MAX_INBOX_RELAYS: usize = 5;

/// Anybody can name any address as their inbox, so only these are dialled.
pub(crate) struct AllowedRelays {
    exact: BTreeSet<RelayUrl>,
    /// Each starts with a dot.
    domains: Vec<String>,
}

impl AllowedRelays {
    pub(crate) fn new(own: impl Iterator<Item = RelayUrl>, listed: &[String]) -> Result<Self, SettingError> {
        let mut allowed = Self { exact: own.collect(), domains: Vec::new() };
        for entry in listed {
            let domain = entry.trim().strip_prefix("wss://*.").map(|rest| RelayUrl::parse(&format!("wss://{rest}")));
            match (domain, RelayUrl::parse(entry).filter(|_| !entry.contains('*'))) {
                (Some(Some(url)), _) if is_bare(&url) => {
                    allowed.domains.extend(url.url().domain().map(|it| format!(".{it}")))
                }
                (None, Some(url)) => drop(allowed.exact.insert(url)),
                _ => return Err(SettingError::new("allowed_relays", "must list relays' URLs, or wss://*.DOMAIN")),
            }
        }
        Ok(allowed)
    }

    fn allows(&self, url: &RelayUrl) -> bool {
        let is_below = |host: &str| self.domains.iter().any(|domain| host.ends_with(domain));
        self.exact.contains(url) || is_bare(url) && url.url().domain().is_some_and(is_below)
    }

    /// Those of a list of inbox relays that may be dialled.
    pub(crate) fn of(&self, list: &Event) -> BTreeSet<RelayUrl> {
        let named = tags_named(&list.tags, "relay").filter_map(|values| RelayUrl::parse(values.first()?));
        named.filter(|url| self.allows(url)).take(MAX_INBOX_RELAYS).collect()
    }
}

/// With TLS to the usual port, a name that points elsewhere gets no further than the handshake.
fn is_bare(url: &RelayUrl) -> bool {
    let url = url.url();
    url.scheme() == "wss"
        && url.domain().is_some()
        && url.port().is_none()
        && url.path() == "/"
        && url.query().is_none()
}

pub(crate) async fn wrap(
    rumor: &UnsignedEvent,
    keys: &Keys,
    to: PublicKey,
    is_backdated: bool,
    pow_bits: u8,
) -> Option<Event> {
    let time = || if is_backdated { Timestamp::tweaked(0..BACKDATED_SECS) } else { Timestamp::now() };
    let encrypted = |keys: &Keys, json: String| nip44::encrypt(keys.secret_key(), &to, json, Version::V2).ok();
    let seal = EventBuilder::new(Kind::Seal, encrypted(keys, rumor.as_json())?).custom_created_at(time());
    let (seal, once) = (seal.sign_with_keys(keys).ok()?, Keys::generate());
    let wrap = UnsignedEvent::new(
        once.public_key(),
        time(),
        Kind::GiftWrap,
        [Tag::public_key(to)],
        encrypted(&once, seal.as_json())?,
    );
    let wrap = if pow_bits > 0 { mine(wrap, pow_bits).await? } else { wrap };
    wrap.sign_with_keys(&once).ok()
}

/// The rumor, and when its wrap or its seal expires. The error is the counter for why it does not open.
pub(crate) fn unwrap(wrap: &Event, keys: &Keys) -> Result<(UnsignedEvent, Option<Timestamp>), &'static str> {
    let opened = |event: &Event| {
        nip44::decrypt(keys.secret_key(), &event.pubkey, &event.content).map_err(|_| "malformed_events")
    };
    let seal = Event::from_json(opened(wrap)?).ok().filter(|seal| seal.kind == Kind::Seal).ok_or("malformed_events")?;
    seal.verify().map_err(|_| "bad_signatures")?;
    let rumor = UnsignedEvent::from_json(opened(&seal)?).map_err(|_| "malformed_events")?;
    // Only the seal proves who wrote it.
    if rumor.pubkey != seal.pubkey || rumor.verify_id().is_err() {
        return Err("bad_signatures");
    }
    if ![Kind::PrivateDirectMessage, Kind::Reaction].contains(&rumor.kind) {
        return Err("ignored_events");
    }
    Ok((rumor, [wrap, &seal].into_iter().filter_map(|layer| layer.tags.expiration().copied()).min()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_listed_is_dialled() {
        let url = |text| RelayUrl::parse(text).unwrap();
        let listed = ["wss://*.example.org".to_owned(), "ws://inbox.lan:7000/a".to_owned()];
        let allowed = AllowedRelays::new([url("wss://own.example")].into_iter(), &listed).unwrap();
        for text in ["WSS://Own.Example:443/", "wss://a.b.example.org", "ws://inbox.lan:7000/a"] {
            assert!(allowed.allows(&url(text)), "{text}");
        }
        let lookalikes =
            ["wss://badexample.org", "wss://a.example.org.test", "wss://own.example/admin", "ws://inbox.lan:7000"];
        for text in lookalikes.into_iter().chain(["ws://a.example.org", "wss://a.example.org:22", "wss://192.0.2.1"]) {
            assert!(!allowed.allows(&url(text)), "{text}");
        }
        assert!(AllowedRelays::new([].into_iter(), &["wss://*".to_owned()]).is_err());
    }
}
