//! The feeds that the settings ask for, and each delivery's way to a relay.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures_util::future::join_all;
use nostr_sdk::{Event, EventId, Filter, Keys, Kind, PublicKey, Tag, Timestamp, ToBech32, UnsignedEvent};
use switchyard_nostr::{COUNTERS, Feed, Refusal, RelayUrl, Relays, Signed, lock, mine, tag};
use switchyard_sdk::{
    Adapter, BackendError, Backoff, Capabilities, DIRECT_PREFIX, Delivery, Description, Lane, Outcome, Security,
    Status, Transmit,
};
use tokio::time::{sleep, timeout};

use crate::{
    config::{Channel, Direct, GROUP_CHAT, Settings},
    direct,
    notes::{Known, Notes},
    thread,
};

const JOIN_REQUEST: Kind = Kind::Custom(9021);
const PUBLIC: Security = Security { authenticated: true, signed: true, encrypted: false };
const PRIVATE: Security = Security { encrypted: true, ..PUBLIC };
/// A reply whose parent does not come in this time begins a thread of its own below it.
const PARENT_PATIENCE: Duration = Duration::from_secs(3);
const LONGEST_DELAY: Duration = Duration::from_secs(600);

pub(crate) struct Nostr {
    settings: Settings,
    notes: Arc<Notes>,
}

struct Session<'a> {
    settings: &'a Settings,
    keys: Keys,
    relays: Relays,
    signed: Arc<Signed>,
    notes: &'a Arc<Notes>,
    status: &'a Status,
}

impl Nostr {
    pub(crate) fn new(settings: Settings) -> Self {
        Self { settings, notes: Arc::default() }
    }
}

impl Adapter for Nostr {
    fn describe(&self) -> Description {
        let capabilities = Capabilities {
            groups: true,
            replies: true,
            reactions: true,
            direct_messages: self.settings.direct.is_some(),
            max_payload: Some(self.settings.max_text_bytes),
            ..Capabilities::default()
        };
        Description { version: env!("CARGO_PKG_VERSION"), capabilities, window: 4 }
    }

    async fn run(&mut self, Lane { node, deliveries, checkpoints }: Lane) -> Result<(), BackendError> {
        let Self { settings, notes } = &*self;
        let counters = [COUNTERS.as_slice(), &["disallowed_inboxes"]].concat();
        let (keys, status) =
            (Keys::new(settings.secret.get(&node, &checkpoints).await?), &Status::new(&node, &counters));
        status.remark(format!("its key is {}", keys.public_key().to_bech32()?));
        let mut connecting = settings.connecting.clone();
        connecting.auth = Some((settings.auth_relays.clone(), keys.clone()));
        let signed = Arc::new(Signed::new(&checkpoints, &node, status));
        let session = Session { settings, keys, relays: Relays::new(connecting), signed, notes, status };
        let reading = session.relays.read(session.feeds(), &checkpoints, &node, status);
        let introducing = async {
            session.introduce().await;
            std::future::pending::<()>().await;
        };
        tokio::select! {
            _ = async { tokio::join!(reading, deliveries.send_in_order(&session)) } => {}
            () = introducing => {}
        }
        Ok(())
    }
}

fn unsigned(Event { id, pubkey, created_at, kind, tags, content, .. }: Event) -> UnsignedEvent {
    UnsignedEvent { id: Some(id), pubkey, created_at, kind, tags, content }
}

fn subject_of(delivery: &Delivery, own: PublicKey) -> Option<(EventId, PublicKey)> {
    let author = delivery.reply_to_sender.as_deref().map_or(Ok(own), PublicKey::from_hex).ok()?;
    Some((EventId::from_hex(delivery.reply_to_native.as_ref()?).ok()?, author))
}

fn is_reaction(delivery: &Delivery) -> bool {
    delivery.kind.eq_ignore_ascii_case("reaction") && delivery.reply_to_native.is_some()
}

impl Session<'_> {
    fn feed(
        &self,
        name: &str,
        channel: &Channel,
        filter: Filter,
        is_here: impl Fn(&Event) -> bool + Send + Sync + 'static,
    ) -> Feed {
        let (notes, endpoint, own) = (self.notes.clone(), name.to_owned(), self.keys.public_key());
        let read = Box::new(move |event: &Event| match is_here(event) && event.pubkey != own {
            true => notes.read(unsigned(event.clone()), &endpoint, PUBLIC),
            false => Ok(Vec::new()),
        });
        Feed { name: name.to_owned(), relays: channel.relays.clone(), filter, subjects: None, backdated_secs: 0, read }
    }

    /// Clients do not copy a note's topic into what answers it, so a channel's filter misses those.
    fn feeds_of_answers(&self, name: &str, channel: &Channel) -> [Feed; 2] {
        let (sent, endpoint) = (self.signed.clone(), name.to_owned());
        let names_ours =
            move |event: &Event| event.tags.event_ids().any(|id| sent.endpoint_of(id).as_ref() == Some(&endpoint));
        let to_ours = Filter::new().kinds([Kind::TextNote, Kind::Reaction]).pubkey(self.keys.public_key());

        let (followed, latest) = (self.notes.follow(name), self.notes.follow(name));
        let names_theirs = move |event: &Event| event.tags.event_ids().any(|id| lock(&followed).contains(id));
        let to_theirs = Filter::new().kinds([Kind::TextNote, Kind::Reaction, Kind::EventDeletion]);
        [
            Feed { name: format!("the replies in {name}"), ..self.feed(name, channel, to_ours, names_ours) },
            Feed {
                name: format!("the threads in {name}"),
                subjects: Some(Box::new(move || lock(&latest).iter().copied().collect())),
                ..self.feed(name, channel, to_theirs, names_theirs)
            },
        ]
    }

    fn feeds(&self) -> Vec<Feed> {
        let (own, mut feeds) = (self.keys.public_key(), Vec::new());
        for (name, channel) in &self.settings.channels {
            feeds.push(self.feed(name, channel, channel.filter.clone(), |_| true));
            if channel.follows_replies {
                feeds.extend(self.feeds_of_answers(name, channel));
            }
        }
        if let Some(Direct { inbox, .. }) = &self.settings.direct {
            let (notes, keys) = (self.notes.clone(), self.keys.clone());
            let read = Box::new(move |wrap: &Event| {
                let (rumor, expires_at) = direct::unwrap(wrap, &keys)?;
                let endpoint = format!("{DIRECT_PREFIX}{}", rumor.pubkey.to_hex());
                if rumor.pubkey == own {
                    Ok(Vec::new())
                } else {
                    notes.read_until(rumor, &endpoint, PRIVATE, expires_at)
                }
            });
            let (name, filter) = ("direct messages".to_owned(), Filter::new().kind(Kind::GiftWrap).pubkey(own));
            let (relays, backdated_secs) = (inbox.clone(), direct::BACKDATED_SECS);
            feeds.push(Feed { name, relays, filter, subjects: None, backdated_secs, read });
        }
        feeds
    }

    async fn sign(&self, kind: Kind, tags: Vec<Tag>, text: &str) -> Option<Event> {
        let event = UnsignedEvent::new(self.keys.public_key(), Timestamp::now(), kind, tags, text);
        mine(event, self.settings.pow_bits).await?.sign_with_keys(&self.keys).ok()
    }

    /// Asks to join each group, and says where our inbox is.
    async fn introduce(&self) {
        let groups = self
            .settings
            .channels
            .values()
            .filter_map(|it| Some((it.relays.clone(), JOIN_REQUEST, it.joining.clone()?)));
        let lists = self.settings.direct.iter().flat_map(|Direct { inbox, .. }| {
            let tags: Vec<_> = inbox.iter().map(|url| tag("relay", &[url.as_str()])).collect();
            self.settings.relays.union(inbox).map(move |url| ([url.clone()].into(), Kind::InboxRelays, tags.clone()))
        });
        let tell = async |(urls, kind, tags): (BTreeSet<RelayUrl>, Kind, Vec<Tag>)| {
            let mut backoff = Backoff::up_to(LONGEST_DELAY);
            while let Some(event) = self.sign(kind, tags.clone(), "").await
                && self.relays.publish(&urls, &event).await.is_err_and(|why| why <= Refusal::Unreachable)
            {
                sleep(Duration::from_secs(1) + backoff.after(Duration::ZERO)).await;
            }
        };
        let errands: Vec<_> = groups.chain(lists).collect();
        join_all(errands.into_iter().map(tell)).await;
    }

    async fn root_of(&self, id: EventId, channel: &Channel) -> Option<EventId> {
        if let Some(known) = self.notes.get(&id) {
            return known.root;
        }
        let parent = timeout(PARENT_PATIENCE, self.relays.find(&channel.relays, &Filter::new().id(id))).await;
        thread::root(&parent.ok()?.ok()??.tags)
    }

    async fn post(&self, delivery: &Delivery, channel: &Channel) -> Outcome {
        let usual = if channel.joining.is_some() { GROUP_CHAT } else { Kind::TextNote };
        let (own, kind) = (self.keys.public_key(), if is_reaction(delivery) { Kind::Reaction } else { usual });
        let sign = |_| async move {
            let mut tags = channel.tags.clone();
            if let Some(subject) = subject_of(delivery, own) {
                let root = if kind == Kind::TextNote { self.root_of(subject.0, channel).await } else { None };
                tags.extend(thread::tags_for(kind, subject, usual, root));
            }
            tags.extend(delivery.trail.as_ref().map(|trail| tag("trail", &[trail])));
            let event = self.sign(kind, tags, &delivery.body).await?;
            self.notes.remember(Known { id: event.id, author: own, root: thread::root(&event.tags) });
            Some((event.clone(), event.id))
        };
        self.signed.publish(delivery, (&self.relays, &channel.relays), sign).await
    }

    async fn write_to(&self, delivery: &Delivery, to: PublicKey, Direct { allowed, .. }: &Direct) -> Outcome {
        let list = Filter::new().kind(Kind::InboxRelays).author(to);
        let inbox = match self.relays.find(&self.settings.relays, &list).await {
            Ok(Some(list)) => allowed.of(&list),
            Ok(None) => return Outcome::rejected("DESTINATION_UNKNOWN", "the recipient has named no inbox"),
            Err(why) => return Outcome::retry(format!("the recipient's inbox cannot be looked up: {why}")),
        };
        if inbox.is_empty() {
            self.status.count("disallowed_inboxes");
            return Outcome::rejected("POLICY_DENIED", "`allowed_relays` has none of the recipient's inbox relays");
        }
        let kind = if is_reaction(delivery) { Kind::Reaction } else { Kind::PrivateDirectMessage };
        let subject = subject_of(delivery, self.keys.public_key()).map(|(id, _)| Tag::event(id));
        let tags = [Tag::public_key(to)].into_iter().chain(subject);
        let rumor =
            &mine(UnsignedEvent::new(self.keys.public_key(), Timestamp::now(), kind, tags, &delivery.body), 0).await;
        let sign = |is_second: bool| async move {
            let rumor = rumor.as_ref()?;
            direct::wrap(rumor, &self.keys, to, !is_second, self.settings.pow_bits).await.zip(rumor.id)
        };
        self.signed.publish(delivery, (&self.relays, &inbox), sign).await
    }
}

impl Transmit for Session<'_> {
    async fn transmit(&self, delivery: &Delivery) -> Outcome {
        let person = delivery.direct_to();
        let person = person.and_then(|key| PublicKey::parse(key).ok()).zip(self.settings.direct.as_ref());
        match (person, self.settings.channels.get(&delivery.endpoint)) {
            (Some((to, direct)), _) => self.write_to(delivery, to, direct).await,
            (None, Some(channel)) => self.post(delivery, channel).await,
            (None, None) => Outcome::rejected("DESTINATION_UNKNOWN", "it is no channel, or direct messages are off"),
        }
    }
}
