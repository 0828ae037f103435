//! One filter, read from some relays, and its way into the node.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Mutex,
};

use nostr_sdk::{Event, EventId, Filter, filter::MatchEventOptions};
use serde_json::json;
use switchyard_sdk::{Inbound, Node, Receipt, Status};

use crate::{RelayUrl, lock, memory::Memory, now, short_hash};

pub(crate) const CHECKPOINT_PREFIX: &str = "feed:";
/// Events arrive late, and clocks differ.
const OVERLAP_SECS: u64 = 600;
const MAX_SECS_AHEAD: u64 = 900;

/// A message, with the time that its author gave it.
pub struct Heard {
    pub time: u64,
    pub message: Inbound,
}

/// Our own events give nothing, and the error is the counter for why one does not cross.
type Read = Box<dyn Fn(&Event) -> Result<Vec<Heard>, &'static str> + Send + Sync>;
type Subjects = Box<dyn Fn() -> BTreeSet<EventId> + Send + Sync>;

pub struct Feed {
    /// For operators.
    pub name: String,
    pub relays: BTreeSet<RelayUrl>,
    pub filter: Filter,
    /// If set, it asks only for events that name one of these, and asks again as they change.
    pub subjects: Option<Subjects>,
    /// How far its events' times are set back on purpose.
    pub backdated_secs: u64,
    pub read: Read,
}

pub(crate) struct Reading {
    pub(crate) feed: Feed,
    pub(crate) key: String,
    memory: Mutex<Memory>,
    saved: Mutex<Option<Memory>>,
    node: Node,
    status: Status,
}

impl Reading {
    pub(crate) fn new(feed: Feed, checkpoints: &BTreeMap<String, String>, node: Node, status: Status) -> Self {
        let key = [CHECKPOINT_PREFIX, &short_hash(&feed.name)].concat();
        let relays = feed.relays.iter().map(|relay| short_hash(relay.as_str()));
        let memory = Mutex::new(Memory::restore(checkpoints.get(&key).map(String::as_str), relays, now()));
        Self { feed, key, memory, saved: Mutex::default(), node, status }
    }

    pub(crate) fn since(&self, relay: &RelayUrl) -> u64 {
        let cursor = lock(&self.memory).cursor(&short_hash(relay.as_str()));
        cursor.saturating_sub(OVERLAP_SECS + self.feed.backdated_secs)
    }

    /// All that `relay` had by `time` has been handed over.
    pub(crate) fn advance(&self, relay: &RelayUrl, time: u64) {
        lock(&self.memory).advance(&short_hash(relay.as_str()), time);
    }

    /// A relay can send anything. What it may not is counted.
    pub(crate) fn admits(&self, event: &Event, since: u64) -> bool {
        let is_asked_for = self.feed.filter.match_event(event, MatchEventOptions::new());
        let fault = if !is_asked_for || event.created_at.as_secs() < since {
            "off_filter_events"
        } else if event.created_at.as_secs() > now() + MAX_SECS_AHEAD {
            "future_events"
        } else {
            return true;
        };
        self.status.count(fault);
        false
    }

    /// Waits while the node is full.
    pub(crate) async fn hand_over(&self, event: &Event, is_stored: bool) {
        let heard = (self.feed.read)(event).inspect_err(|counter| self.status.count(counter));
        for Heard { time, message } in heard.unwrap_or_default() {
            if time > now() + MAX_SECS_AHEAD {
                self.status.count("future_events");
                continue;
            }
            let id = message.id.clone().unwrap_or_default();
            let slot = self.node.reserve(message.body.len()).await;
            let mut memory = lock(&self.memory);
            if memory.is_new(time, &id, is_stored, now()) {
                drop(slot.submit(message));
                memory.note(time, &id);
            }
        }
        // Decrypting a backlog must not cost the lease.
        tokio::task::yield_now().await;
    }

    /// The node stores it only after the messages that it covers. `None` if nothing has changed.
    pub(crate) async fn save(&self) -> Option<Receipt> {
        let memory = lock(&self.memory).clone();
        let has_changed = lock(&self.saved).as_ref() != Some(&memory);
        let receipt = if has_changed {
            Some(self.node.checkpoint(&self.key, Some(json!(memory).to_string())).await)
        } else {
            None
        };
        *lock(&self.saved) = Some(memory);
        receipt
    }
}
