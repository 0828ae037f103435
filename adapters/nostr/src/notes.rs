//! An event or a rumor as the node takes it, and what is remembered of the latest for those that answer them.

use std::{collections::VecDeque, sync::Mutex};

use nostr_sdk::{EventId, Kind, PublicKey, Timestamp, UnsignedEvent};
use switchyard_nostr::{Heard, lock, tag_value};
use switchyard_sdk::{Inbound, Security};

use crate::thread;

const MAX_REMEMBERED: usize = 4096;
const MAX_TRAIL_BYTES: usize = 1024;

#[derive(Clone, Copy)]
pub(crate) struct Known {
    pub(crate) id: EventId,
    pub(crate) author: PublicKey,
    pub(crate) root: Option<EventId>,
}

#[derive(Default)]
pub(crate) struct Notes(Mutex<VecDeque<Known>>);

impl Notes {
    pub(crate) fn remember(&self, note: Known) {
        let mut known = lock(&self.0);
        known.truncate(MAX_REMEMBERED - 1);
        known.push_front(note);
    }

    pub(crate) fn get(&self, id: &EventId) -> Option<Known> {
        lock(&self.0).iter().find(|known| known.id == *id).copied()
    }

    /// The error is the counter for why it does not cross.
    pub(crate) fn read(
        &self,
        mut event: UnsignedEvent,
        endpoint: String,
        security: Security,
    ) -> Result<Heard, &'static str> {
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
        let expires_at = tags.expiration().copied();
        if name != "text" && subject.is_none() || expires_at.is_some_and(|at| at <= Timestamp::now()) {
            return Err("ignored_events");
        }
        // Only its author can delete an event, so none of anybody else's is looked for.
        let author =
            subject.filter(|_| name != "delete").and_then(|it| self.get(&it.id).map(|it| it.author).or(it.author));
        self.remember(Known { id, author: pubkey, root: thread::root(&tags) });
        let trail = tag_value(&tags, "trail").filter(|trail| trail.len() <= MAX_TRAIL_BYTES);
        let message = Inbound {
            endpoint,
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
        Ok(Heard { time: created_at.as_secs(), message })
    }
}
