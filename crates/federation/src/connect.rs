//! Getting links: taking those that come, and dialling the peers that have addresses.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use switchyard_link::{Handshaken, Identity, Listener};
use switchyard_model::{NodeId, PeerAddress, TrustLevel};
use tokio::{
    task::JoinHandle,
    time::{Instant, sleep},
};
use tokio_util::task::AbortOnDropHandle;

use crate::{Node, link, metrics::refused_link, roster::Peer};

/// Each address has this head start on the next.
const HEAD_START: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LINKED_POLL: Duration = Duration::from_millis(500);
/// A link that ends sooner counts as a failure.
const SETTLED_AFTER: Duration = Duration::from_secs(5);
/// Longer than the dial of one address takes.
const DIALLING_LEASE: Duration = Duration::from_secs(20);
/// For the other routers to see that a new link has the lane.
const NOTICE: Duration = Duration::from_secs(2);

pub(crate) struct DialFailure {
    pub(crate) why: String,
    met_impostor: bool,
}

pub(crate) async fn dial_any(
    identity: &Identity,
    addresses: &[PeerAddress],
    peer: NodeId,
) -> Result<Handshaken, DialFailure> {
    let attempt = async |(turn, address): (u32, &PeerAddress)| {
        sleep(HEAD_START * turn).await;
        switchyard_link::dial(identity, address, peer)
            .await
            .map_err(|error| (error.is_impostor(), format!("{address}: {error}")))
    };
    let mut attempts = FuturesUnordered::new();
    for turn in (0..).zip(addresses) {
        attempts.push(attempt(turn));
    }
    let (mut met_impostor, mut whys) = (false, Vec::new());
    while let Some(outcome) = attempts.next().await {
        match outcome {
            Ok(shaken) => return Ok(shaken),
            Err((is_impostor, why)) => {
                met_impostor |= is_impostor;
                whys.push(why);
            }
        }
    }
    Err(DialFailure { why: whys.join("; "), met_impostor })
}

/// It doubles up to half the link timeout, and is spread so that many edges do not all come back at once.
fn pause_after(failures: u32, link_timeout: Duration, chance: f64) -> Duration {
    (FIRST_PAUSE * (1 << failures.min(10))).min(link_timeout / 2).mul_f64(0.5 + chance / 2.0)
}

impl Node {
    fn start_link(self: &Arc<Self>, shaken: Handshaken, is_dialled: bool) -> JoinHandle<()> {
        self.links.spawn(link::run(self.clone(), shaken, is_dialled))
    }

    async fn dial(self: &Arc<Self>, peer: &Peer, id: NodeId) -> Option<JoinHandle<()>> {
        match dial_any(&self.identity, &peer.spec.addresses(), id).await {
            Ok(shaken) => Some(self.start_link(shaken, true)),
            Err(DialFailure { why, met_impostor }) => {
                if met_impostor {
                    self.metrics.count_refused_link(refused_link::IMPOSTOR);
                }
                let why = link::printable(&why);
                if self.presence.note_trouble(&peer.name, Some(format!("cannot reach it at {why}"))) {
                    tracing::warn!(peer = peer.name, "cannot reach the peer at {why}");
                }
                None
            }
        }
    }

    /// One router dials at a time, since a RelayFabric node drops a second link.
    async fn dial_in_turn(self: &Arc<Self>, peer: &Peer, id: NodeId) -> Option<JoinHandle<()>> {
        let (store, turn) = (self.engine.store(), format!("dial {}", peer.name));
        if !store.is_shared() {
            return self.dial(peer, id).await;
        }
        let lease = DIALLING_LEASE + HEAD_START * peer.spec.addresses.len() as u32;
        let fence = store.acquire_lane(&turn, self.engine.router_id(), lease).await.ok()??;
        let link = self.dial(peer, id).await;
        if link.is_some() {
            sleep(NOTICE).await;
        }
        let _lapses_anyway = store.release_lane(&turn, fence).await;
        link
    }

    async fn keep_dialling(self: Arc<Self>, peer: Arc<Peer>, id: NodeId) {
        let mut failures = 0_u32;
        loop {
            while self.presence.has_link(id) || self.engine.is_held_elsewhere(&peer.lane) {
                sleep(LINKED_POLL).await;
            }
            failures = failures.saturating_add(1);
            if let Some(link) = self.dial_in_turn(&peer, id).await {
                let began = Instant::now();
                let _ended = link.await;
                failures = if began.elapsed() > SETTLED_AFTER { 0 } else { failures };
            }
            sleep(pause_after(failures, self.roster().settings().link_timeout.get(), rand::random())).await;
        }
    }
}

pub(crate) async fn accept(node: Arc<Node>, mut listener: Listener) {
    loop {
        tokio::select! {
            shaken = listener.accept() => drop(node.start_link(shaken, false)),
            () = node.engine.draining() => return,
        }
    }
}

/// A change of address takes effect at the next dial, and leaves a live link alone.
pub(crate) async fn dial_all(node: Arc<Node>) {
    let (mut rosters, mut diallers) = (node.roster.subscribe(), HashMap::new());
    loop {
        let (roster, mut earlier) = (rosters.borrow_and_update().clone(), std::mem::take(&mut diallers));
        for peer in roster.peers().filter(|it| it.spec.trust() != TrustLevel::Blocked && !it.spec.addresses.is_empty())
        {
            let Some(id) = peer.node.filter(|id| *id != node.id) else { continue };
            let key = (peer.name.clone(), id, peer.spec.addresses.clone());
            let start = || AbortOnDropHandle::new(tokio::spawn(node.clone().keep_dialling(peer.clone(), id)));
            let dialler = earlier.remove(&key).unwrap_or_else(start);
            diallers.insert(key, dialler);
        }
        drop(earlier);
        tokio::select! {
            Ok(()) = rosters.changed() => {}
            () = node.engine.draining() => return,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_between_dials_grows_to_half_the_link_timeout() {
        let longest = |failures| pause_after(failures, Duration::from_secs(30), 1.0).as_millis();
        assert_eq!([0, 1, 6, 7, u32::MAX].map(longest), [200, 400, 12_800, 15_000, 15_000]);
        assert_eq!(pause_after(7, Duration::from_secs(30), 0.0).as_millis(), 7500);
    }
}
