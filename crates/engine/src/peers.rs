//! What the engine lends to federation, and what federation lends to other services.

use std::{collections::HashMap, sync::Arc};

use futures_util::future::BoxFuture;
use jiff::Timestamp;
use switchyard_api::{PluginStatus, Receipt};
use switchyard_model::{Endpoint, Envelope, NodeId, Presentation, limits::MAX_PARTS};
use switchyard_routing::{Outlet, RouteEntry};
use switchyard_store::{DedupKey, Digest, Tally};

use crate::{Engine, Error, Item, Prepared, Refused, Result, Served, lock, outlet_of, saying::NODE_QUEUE};

/// A whole message, for a lane that is part of the node.
pub struct Whole {
    pub envelope: Envelope,
    pub presentation: Presentation,
}

/// Sends a request to the same service of one peer, and waits for its answer. It fails if the link does.
pub type Caller = Arc<dyn Fn(Vec<u8>) -> BoxFuture<'static, Answered> + Send + Sync>;
/// An error is text for an operator.
pub type Answered = std::result::Result<Vec<u8>, String>;

/// A service that talks to its like on peers that may send, beside their messages and behind them.
pub trait Exchange: Send + Sync {
    fn name(&self) -> &'static str;

    /// `peer` is the name of a FederationPeer, and `node` has proved to be it.
    fn answer(&self, peer: String, node: NodeId, request: Vec<u8>) -> BoxFuture<'static, Answered>;

    /// Runs for each peer on the one router that holds its lane, and is dropped when that link ends.
    fn converse(&self, peer: String, node: NodeId, call: Caller) -> BoxFuture<'static, ()>;
}

impl Engine {
    /// For a message with a passage. It is a duplicate of any other with `identity` until `until`.
    pub fn prepare_passage(
        &self,
        mut envelope: Envelope,
        identity: Digest,
        until: Timestamp,
    ) -> std::result::Result<Prepared, Refused> {
        self.address_attachments(&mut envelope.attachments);
        self.plan_and_seal(
            &self.served(),
            envelope,
            Some(DedupKey { key: identity, fingerprint: 0, until: Some(until) }),
        )
    }

    /// Queues the node's own word to a peer. Its source names the peer, and its passage holds what is to be sent.
    pub async fn send_note(&self, note: Envelope, expires_at: Timestamp, once: Digest) -> Result<()> {
        let queue = Endpoint::fed(note.source.peer().unwrap_or_default(), NODE_QUEUE);
        let queue = queue.map_err(|error| Error::Internal(error.to_string()))?;
        let once = DedupKey { key: once, fingerprint: 0, until: Some(expires_at) };
        self.queue_own(note, queue, Presentation::default(), expires_at, Some(once)).await
    }

    /// Commits what there is room for, and says what became of each. `None` means that its sender must keep it.
    pub async fn take_custody(&self, messages: Vec<Prepared>) -> Vec<Option<Receipt>> {
        let (mut items, mut room, mut admitted) = (Vec::new(), Vec::new(), Vec::new());
        let mut most_urgent_left = None;
        for message in messages {
            // Room may come free at any moment, and is for those that came first.
            let is_in_turn = most_urgent_left.is_none_or(|left| message.priority < left);
            let reservation = if is_in_turn { self.admit([&message]).filter(|_| self.store_is_up()) } else { None };
            if is_in_turn && reservation.is_none() {
                most_urgent_left = Some(message.priority);
            }
            admitted.push(reservation.is_some());
            items.extend(reservation.is_some().then_some(Item::Message(message)));
            room.extend(reservation);
        }
        let mut receipts = self.commit_or_fail(items, room).await.unwrap_or_default().into_iter();
        admitted.into_iter().map(|is_admitted| if is_admitted { receipts.next() } else { None }).collect()
    }

    /// What each lane's holder reports, wherever it is. Those on other routers are up to a second old.
    pub fn held_lanes(&self) -> HashMap<String, PluginStatus> {
        lock(&self.adapters).all()
    }

    pub fn is_held(&self, lane: &str) -> bool {
        lock(&self.adapters).is_up(lane)
    }

    /// Whether another router has the lane, whatever its health.
    pub fn is_held_elsewhere(&self, lane: &str) -> bool {
        self.store.is_shared() && lock(&self.adapters).elsewhere.contains_key(lane)
    }

    /// The ledger in numbers, as of now, with [`Engine::held_lanes`] brought up to date.
    pub async fn survey(&self) -> Result<Arc<Vec<Tally>>> {
        self.read_adapters_elsewhere().await?;
        self.measure_room().await
    }

    /// Has what was answered [`Outcome::Held`](crate::Outcome::Held) tried again.
    pub fn release_held(&self) {
        self.release_wanted.notify_one();
    }

    /// As [`Engine::release_held`], and waits until it is back in its queue.
    pub async fn release_held_now(&self) -> Result<()> {
        if self.store.release_deferred(Timestamp::now()).await? > 0 {
            self.wake_lanes();
        }
        Ok(())
    }

    /// The most that any of a route's destinations could be sent of one message, with its text in as many parts as it takes.
    pub fn reach_of(&self, served: &Served, route: &RouteEntry) -> Outlet {
        let plugins = self.known_plugins();
        let parts = served.routes.most_parts_on(route).min(MAX_PARTS) as usize;
        let outlet = |to: &Endpoint| {
            let Some(adapter) = served.adapter(to.adapter()) else { return Outlet::PROGRAM };
            let transport = adapter.transport_limits(to.adapter());
            let attached = plugins.get(to.adapter()).filter(|status| status.capabilities.is_some());
            attached.map_or_else(|| Outlet::PROGRAM.within(transport), |status| outlet_of(status, transport))
        };
        let each: Vec<_> = route.spec.destinations.iter().filter(|to| !to.is_fed()).map(outlet).collect();
        let any = |can: fn(&Outlet) -> bool| each.is_empty() || each.iter().any(can);
        let limits: Option<Vec<_>> = each.iter().map(|outlet| outlet.max_bytes).collect();
        Outlet {
            attachments: any(|outlet| outlet.attachments),
            images: any(|outlet| outlet.attachments && outlet.images),
            video: any(|outlet| outlet.attachments && outlet.video),
            max_bytes: limits.and_then(|limits| limits.into_iter().max()).map(|bytes| bytes.saturating_mul(parts)),
            ..Outlet::PROGRAM
        }
    }
}
