//! An event or a rumor as the node takes it, and what is remembered of the latest for those that answer them.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex},
};

use nostr_sdk::{EventId, Kind, PublicKey, Tags, Timestamp, UnsignedEvent};
use switchyard_nostr::{Heard, lock, tag_value};
use switchyard_sdk::{Inbound, Security};

use crate::thread;

const MAX_REMEMBERED: usize = 4096;
/// For each channel. They all go into one filter.
const MAX_FOLLOWED: usize = 100;
const MAX_DELETED: usize = 32;
const MAX_TRAIL_BYTES: usize = 1024;

#[derive(Clone, Copy)]
pub(crate) struct Known {
    pub(crate) id: EventId,
    pub(crate) author: PublicKey,
    pub(crate) root: Option<EventId>,
}

/// A channel's latest notes, newest first.
type Followed = Arc<Mutex<VecDeque<EventId>>>;

#[derive(Default)]
pub(crate) struct Notes {
    known: Mutex<VecDeque<Known>>,
    followed: Mutex<HashMap<String, Followed>>,
}

impl Notes {
    pub(crate) fn remember(&self, note: Known) {
        let mut known = lock(&self.known);
        known.truncate(MAX_REMEMBERED - 1);
        known.push_front(note);
    }

    pub(crate) fn get(&self, id: &EventId) -> Option<Known> {
        lock(&self.known).iter().find(|known| known.id == *id).copied()
    }

    pub(crate) fn follow(&self, endpoint: &str) -> Followed {
        lock(&self.followed).entry(endpoint.to_owned()).or_default().clone()
    }

    fn add_to_followed(&self, endpoint: &str, id: EventId) {
        let Some(followed) = lock(&self.followed).get(endpoint).cloned() else { return };
        let mut followed = lock(&followed);
        if !followed.contains(&id) {
            followed.truncate(MAX_FOLLOWED - 1);
            followed.push_front(id);
        }
    }

    /// The error is the counter for why it does not cross.
    pub(crate) fn read(
        &self,
        event: UnsignedEvent,
        endpoint: &str,
        security: Security,
    ) -> Result<Vec<Heard>, &'static str> {
        self.read_until(event, endpoint, security, None)
    }

    /// For an event that came in something with a `deadline` of its own.
    pub(crate) fn read_until(
        &self,
        mut event: UnsignedEvent,
        endpoint: &str,
        security: Security,
        deadline: Option<Timestamp>,
    ) -> Result<Vec<Heard>, &'static str> {
        let (id, subject) = (event.id(), thread::subject(event.kind, &event.tags));
        let UnsignedEvent { pubkey, created_at, kind, tags, content, .. } = event;
        let (name, body) = match (kind, content.as_str()) {
            (Kind::Reaction, "+" | "") => ("reaction", "👍".to_owned()),
            (Kind::Reaction, "-") => ("reaction", "👎".to_owned()),
            (Kind::Reaction, _) => ("reaction", content),
            (Kind::EventDeletion, _) => ("delete", String::new()),
            (_, "") => return Err("ignored_events"),
            _ => ("text", content),
        };
        let expires_at = tags.expiration().copied().into_iter().chain(deadline).min();
        if name != "text" && subject.is_none() || expires_at.is_some_and(|at| at <= Timestamp::now()) {
            return Err("ignored_events");
        }
        // Only its author can delete an event, so none of anybody else's is looked for.
        let author =
            subject.filter(|_| name != "delete").and_then(|it| self.get(&it.id).map(|it| it.author).or(it.author));
        self.remember(Known { id, author: pubkey, root: thread::root(&tags) });
        if name == "text" {
            self.add_to_followed(endpoint, id);
        }
        let trail = tag_value(&tags, "trail").filter(|trail| trail.len() <= MAX_TRAIL_BYTES);
        let message = Inbound {
            endpoint: endpoint.to_owned(),
            sender: pubkey.to_hex(),
            id: Some(id.to_hex()),
            kind: name.to_owned(),
            body,
            reply_to_native: subject.map(|it| it.id.to_hex()),
            reply_to_sender: author.map(|author| author.to_hex()),
            expires_at: expires_at.and_then(|at| at.to_human_datetime().parse().ok()),
            native: [("kind", kind.as_u16().into()), ("sender_time", created_at.as_secs().into())]
                .map(|(name, fact)| (name.to_owned(), fact))
                .into(),
            security: Some(security),
            trail: Some(trail.unwrap_or("0").to_owned()),
            ..Inbound::default()
        };
        let messages = if name == "delete" { self.deletions(&message, pubkey, &tags) } else { vec![message] };
        let heard: Vec<_> = messages.into_iter().map(|message| Heard { time: created_at.as_secs(), message }).collect();
        if heard.is_empty() { Err("ignored_events") } else { Ok(heard) }
    }

    /// One for each event that `request` names, but for those that are known to be somebody else's.
    fn deletions(&self, request: &Inbound, asker: PublicKey, tags: &Tags) -> Vec<Inbound> {
        let named = tags.event_ids().take(MAX_DELETED).enumerate();
        let deletion = |(number, subject): (usize, &EventId)| Inbound {
            id: request.id.as_ref().map(|id| format!("{number}-{id}")),
            reply_to_native: Some(subject.to_hex()),
            ..request.clone()
        };
        named.filter(|(_, id)| self.get(id).is_none_or(|known| known.author == asker)).map(deletion).collect()
    }
}
