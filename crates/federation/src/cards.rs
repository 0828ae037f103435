//! The cards of the nodes that this node's routes seal to.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use switchyard_engine::{Result, lock};
use switchyard_federation_protocol::{Card, decode, encode};
use switchyard_model::{DeliveryId, NodeId};
use tokio::time::Instant;

use crate::{
    Node,
    records::{self, Kept},
};

/// Rung when a card has come.
pub(crate) const CARDS_TOPIC: &str = "fed cards";
/// A card that came to another router is used within this.
const TRUSTED_FOR: Duration = Duration::from_millis(500);

/// Each route has its own card of a node, since it may lead to other destinations there.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Addressee {
    pub(crate) node: NodeId,
    /// A keyed hash of the route's name.
    route: u64,
}

#[derive(Serialize, Deserialize)]
struct StoredCard {
    /// CBOR, in hex.
    card: String,
    forget_at: Timestamp,
}

impl Kept for StoredCard {
    const KIND: &'static str = "card";

    fn forget_at(&self) -> Option<Timestamp> {
        Some(self.forget_at).filter(|at| !switchyard_engine::is_unset(*at))
    }
}

impl StoredCard {
    fn card(&self) -> Option<Card> {
        decode(&hex::decode(&self.card).ok()?).ok()
    }
}

#[derive(Default)]
pub(crate) struct Cards(Mutex<HashMap<Addressee, (Instant, Arc<Card>)>>);

impl Addressee {
    fn name(self) -> Vec<u8> {
        [&self.node.0[..], &self.route.to_be_bytes()].concat()
    }
}

impl Node {
    pub(crate) fn addressee(&self, node: NodeId, route: &str) -> Addressee {
        Addressee { node, route: self.engine.keys().short_digest(["sealed route", route]) }
    }

    /// What a reply brings back. It has one length, and is different each time.
    pub(crate) fn token(&self, to: Addressee, delivery: Option<DeliveryId>) -> Vec<u8> {
        let fields = [to.route.to_be_bytes(), delivery.map_or(0, |id| id.0).to_be_bytes()];
        self.engine.keys().seal(&to.node.0, fields.as_flattened())
    }

    pub(crate) fn read_token(&self, node: NodeId, token: &[u8]) -> Option<(Addressee, Option<DeliveryId>)> {
        let fields = self.engine.keys().open(&node.0, token).ok()?;
        let [route, delivery] = fields.as_chunks().0 else { return None };
        let delivery = Some(i64::from_be_bytes(*delivery)).filter(|id| *id != 0).map(DeliveryId);
        Some((Addressee { node, route: u64::from_be_bytes(*route) }, delivery))
    }

    /// Unless it has expired.
    pub(crate) async fn card_of(&self, addressee: Addressee) -> Result<Option<Arc<Card>>> {
        let cached = lock(&self.cards.0).get(&addressee).filter(|(at, _)| at.elapsed() < TRUSTED_FOR).cloned();
        let card = match cached {
            Some((_, card)) => Some(card),
            None => {
                let stored = records::get::<StoredCard>(&self.engine, &addressee.name()).await?;
                let card = stored.and_then(|stored| stored.card()).map(Arc::new);
                lock(&self.cards.0).extend(card.clone().map(|card| (addressee, (Instant::now(), card))));
                card
            }
        };
        Ok(card.filter(|card| card.expires_at > self.clock.now().agreed))
    }

    /// An older card never replaces a newer, so a node on the way cannot bring back a replaced key.
    pub(crate) async fn keep_card(&self, addressee: Addressee, card: &Card) -> Result<()> {
        let now = self.clock.now();
        let is_newer = |kept: Card| {
            kept.issued_at > card.issued_at
                && kept.issued_at <= switchyard_routing::after(now.agreed, crate::clock::TOLERANCE)
        };
        let newest = |kept: Option<StoredCard>| {
            let fresh = || StoredCard { card: hex::encode(encode(card)), forget_at: card.expires_at };
            Ok(kept.filter(|kept| kept.card().is_some_and(is_newer)).unwrap_or_else(fresh))
        };
        records::update(&self.engine, &addressee.name(), newest).await?;
        lock(&self.cards.0).remove(&addressee);
        self.engine.ring(CARDS_TOPIC);
        self.engine.release_held();
        Ok(())
    }
}
