//! A feed and a key for each geohash.

use std::collections::BTreeMap;

use hmac::{Hmac, KeyInit, Mac};
use nostr_sdk::{
    Alphabet, Event, Filter, Keys, Kind, PublicKey, SecretKey, SingleLetterTag, Timestamp, UnsignedEvent,
    nips::nip13::get_leading_zero_bits,
};
use serde_json::json;
use sha2::Sha256;
use switchyard_nostr::{COUNTERS, Feed, Heard, Relays, Signed, mine, tag, tag_value, tags_named};
use switchyard_sdk::{
    Adapter, BackendError, Capabilities, Delivery, Description, Inbound, Lane, Outcome, Security, Status, Transmit,
};

use crate::config::{Channel, MAX_NICKNAME_BYTES, Settings};

const CHAT: Kind = Kind::Custom(20_000);

pub(crate) struct Bitchat(pub(crate) Settings);

struct Session<'a> {
    settings: &'a Settings,
    /// By endpoint.
    keys: BTreeMap<&'a str, Keys>,
    relays: Relays,
    signed: Signed,
}

/// So that nobody can tell that two places have the same gateway.
fn keys_for(secret: &SecretKey, geohash: &str) -> Option<Keys> {
    let mac = Hmac::<Sha256>::new_from_slice(secret.as_secret_bytes()).ok()?.chain_update(geohash);
    let candidate = |counter: u32| mac.clone().chain_update(counter.to_be_bytes()).finalize().into_bytes();
    (0..16).find_map(|counter| SecretKey::from_slice(&candidate(counter)).ok()).map(Keys::new)
}

fn read(event: &Event, endpoint: &str, own: PublicKey) -> Result<Option<Heard>, &'static str> {
    if event.pubkey == own {
        return Ok(None);
    }
    if event.content.trim().is_empty() {
        return Err("ignored_events");
    }
    let nickname =
        tag_value(&event.tags, "n").and_then(|name| name.get(..name.floor_char_boundary(MAX_NICKNAME_BYTES)));
    let facts = [
        ("nickname", json!(nickname)),
        ("teleport", json!(tags_named(&event.tags, "t").any(|values| values == ["teleport"]))),
        ("pow_bits", json!(get_leading_zero_bits(event.id.as_bytes()))),
        ("sender_time", json!(event.created_at.as_secs())),
    ];
    let message = Inbound {
        endpoint: endpoint.to_owned(),
        sender: event.pubkey.to_hex(),
        id: Some(event.id.to_hex()),
        kind: "text".to_owned(),
        body: event.content.clone(),
        native: facts
            .into_iter()
            .filter(|(_, fact)| !fact.is_null())
            .map(|(name, fact)| (name.to_owned(), fact))
            .collect(),
        security: Some(Security { authenticated: true, signed: true, encrypted: false }),
        trail: Some("0".to_owned()),
        ..Inbound::default()
    };
    Ok(Some(Heard { time: event.created_at.as_secs(), message }))
}

fn feed(name: &str, channel: &Channel, own: PublicKey) -> Feed {
    let endpoint = name.to_owned();
    Feed {
        name: name.to_owned(),
        relays: channel.relays.clone(),
        filter: Filter::new().kind(CHAT).custom_tag(SingleLetterTag::lowercase(Alphabet::G), &channel.geohash),
        subjects: None,
        backdated_secs: 0,
        read: Box::new(move |event| read(event, &endpoint, own).map(Vec::from_iter)),
    }
}

impl Adapter for Bitchat {
    /// Relays do not keep chat for another copy.
    const SUBMITS_ON_STANDBY: bool = true;

    fn describe(&self) -> Description {
        let capabilities =
            Capabilities { groups: true, max_payload: Some(self.0.max_text_bytes), ..Capabilities::default() };
        Description { version: env!("CARGO_PKG_VERSION"), capabilities, window: 4 }
    }

    async fn run(&mut self, Lane { node, deliveries, checkpoints }: Lane) -> Result<(), BackendError> {
        let (settings, status) = (&self.0, Status::new(&node, &COUNTERS));
        let secret = settings.secret.get(&node, &checkpoints).await?;
        let (mut keys, mut feeds) = (BTreeMap::new(), Vec::new());
        for (name, channel) in &settings.channels {
            let own = keys_for(&secret, &channel.geohash).ok_or("no key can be derived from this secret")?;
            feeds.push(feed(name, channel, own.public_key()));
            keys.insert(name.as_str(), own);
        }
        let (relays, signed) = (Relays::new(settings.connecting.clone()), Signed::new(&checkpoints, &node, &status));
        let session = Session { settings, keys, relays, signed };
        tokio::join!(session.relays.read(feeds, &checkpoints, &node, &status), deliveries.send_in_order(&session));
        Ok(())
    }
}

impl Transmit for Session<'_> {
    async fn transmit(&self, delivery: &Delivery) -> Outcome {
        let name = delivery.endpoint.as_str();
        let Some((channel, keys)) = self.settings.channels.get(name).zip(self.keys.get(name)) else {
            return Outcome::rejected("DESTINATION_UNKNOWN", "`channels` has no such entry");
        };
        let sign = |_| async move {
            let teleport = channel.is_elsewhere.then(|| tag("t", &["teleport"]));
            let tags = [tag("g", &[&channel.geohash]), tag("n", &[&channel.nickname])].into_iter().chain(teleport);
            let event = UnsignedEvent::new(keys.public_key(), Timestamp::now(), CHAT, tags, &delivery.body);
            let event = mine(event, self.settings.pow_bits).await?.sign_with_keys(keys).ok()?;
            Some((event.clone(), event.id))
        };
        self.signed.publish(delivery, (&self.relays, &channel.relays), sign).await
    }
}
