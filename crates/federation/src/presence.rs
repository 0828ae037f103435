//! Which nodes have links to this router, or lately had, and what is wrong with those that should.

use std::{collections::HashMap, sync::Mutex};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use switchyard_api::Advertisement;
use switchyard_engine::lock;
use switchyard_model::NodeId;

use crate::records::Kept;

/// Both sides may dial, and a link that has died is noticed only after the next has come.
const MAX_LINKS_OF_A_PEER: usize = 4;
/// Identities cost nothing to make, so strangers are never stored.
const REMEMBERED_STRANGERS: usize = 256;
const SEEN_KEPT: std::time::Duration = std::time::Duration::from_secs(366 * 86_400);

/// When a peer last had a link, to any router.
#[derive(Serialize, Deserialize)]
pub(crate) struct Seen {
    pub(crate) node: NodeId,
    pub(crate) at: Timestamp,
}

impl Kept for Seen {
    const KIND: &'static str = "seen";

    fn forget_at(&self) -> Option<Timestamp> {
        Some(switchyard_routing::after(self.at, SEEN_KEPT))
    }
}

#[derive(Clone)]
pub(crate) struct Stranger {
    pub(crate) node: NodeId,
    pub(crate) seen_at: Timestamp,
    pub(crate) advert: Option<Advertisement>,
}

#[derive(Default)]
pub(crate) struct Presence {
    links: Mutex<HashMap<NodeId, usize>>,
    /// The latest last.
    strangers: Mutex<Vec<Stranger>>,
    troubles: Mutex<HashMap<String, String>>,
}

/// One of a peer's links, until it is dropped.
pub(crate) struct Seat<'a>(&'a Presence, NodeId);

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        let mut links = lock(&self.0.links);
        if let Some(others) = links.remove(&self.1).map(|count| count - 1).filter(|others| *others > 0) {
            links.insert(self.1, others);
        }
    }
}

impl Presence {
    pub(crate) fn take_seat(&self, node: NodeId) -> Option<Seat<'_>> {
        let mut links = lock(&self.links);
        let count = Some(links.entry(node).or_default()).filter(|count| **count < MAX_LINKS_OF_A_PEER)?;
        *count += 1;
        Some(Seat(self, node))
    }

    pub(crate) fn has_link(&self, node: NodeId) -> bool {
        lock(&self.links).contains_key(&node)
    }

    pub(crate) fn note_stranger(&self, node: NodeId, advert: Option<Advertisement>) {
        let mut strangers = lock(&self.strangers);
        let earlier = strangers.extract_if(.., |stranger| stranger.node == node).last();
        if strangers.len() == REMEMBERED_STRANGERS {
            strangers.remove(0);
        }
        strangers.push(Stranger { node, seen_at: Timestamp::now(), advert: advert.or_else(|| earlier?.advert) });
    }

    pub(crate) fn strangers(&self) -> Vec<Stranger> {
        lock(&self.strangers).clone()
    }

    /// Returns whether it is news, so that a peer that stays away is logged once.
    pub(crate) fn note_trouble(&self, peer: &str, trouble: Option<String>) -> bool {
        let mut troubles = lock(&self.troubles);
        let earlier = match trouble.clone() {
            Some(trouble) => troubles.insert(peer.to_owned(), trouble),
            None => troubles.remove(peer),
        };
        earlier != trouble
    }

    pub(crate) fn trouble(&self, peer: &str) -> Option<String> {
        lock(&self.troubles).get(peer).cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_and_strangers_are_bounded() {
        let (presence, node) = (Presence::default(), NodeId([1; 32]));
        let seats: Vec<_> = (0..9).filter_map(|_| presence.take_seat(node)).collect();
        assert_eq!(seats.len(), MAX_LINKS_OF_A_PEER);
        drop(seats);
        assert!(!presence.has_link(node));

        (0..1000).for_each(|_| presence.note_stranger(NodeId(rand::random()), None));
        (0..2).for_each(|_| presence.note_stranger(node, None));
        let strangers = presence.strangers();
        assert_eq!(strangers.len(), REMEMBERED_STRANGERS);
        assert_eq!(strangers.iter().position(|stranger| stranger.node == node), Some(REMEMBERED_STRANGERS - 1));
    }
}
