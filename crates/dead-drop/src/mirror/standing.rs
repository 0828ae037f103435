//! Whether this store has all that its mirrors have.
//!
//! Only the router with a peer's link can ask the peer. It counts, in the store, each round that left nothing out. A
//! request on any router reads that count and waits for two more: the first may have begun before the request, and the
//! second cannot have. So a "no" is true of both stores as of the request, and no clocks are compared.

use std::{collections::HashMap, time::Duration};

use minicbor::{Decode, Encode};
use switchyard_engine::Chore;
use switchyard_routing::after;
use switchyard_store::{Digest, Record, Result};
use tokio::{
    sync::{Notify, watch::Sender},
    time::{Instant, sleep, timeout},
};

use super::{mirrors, wire};
use crate::{DeadDrop, now};

/// Rung while a request waits for a round. No adapter's lane has this name.
pub(super) const TOPIC: &str = "drop:mirror";
const KIND: &str = "drop mirror";
/// Half of a request's time. It covers two round trips to the peer.
const PATIENCE: Duration = Duration::from_secs(2);
/// A round is counted each second. Once none has been for this long, requests do not wait for one.
const STALLED: Duration = Duration::from_secs(5);
const POLL_WHILE_WAITED_FOR: Duration = Duration::from_millis(10);
const POLL: Duration = Duration::from_secs(1);
/// To forget a standing costs only a pass over the peer's changes.
const REMEMBERED: Duration = Duration::from_secs(90 * 86_400);

/// How far one peer has been followed. Field numbers are for ever.
#[derive(Default, Encode, Decode)]
pub(super) struct Standing {
    /// What the cursor holds for.
    #[cbor(n(0), with = "minicbor::bytes")]
    pub(super) view: Digest,
    /// Every change up to this revision of the peer's has been taken.
    #[n(1)]
    pub(super) cursor: i64,
    #[n(2)]
    pub(super) rounds: u64,
    /// When the last of them ended, in milliseconds. Only the metric reads it.
    #[n(3)]
    pub(super) caught_up_at: Option<i64>,
}

/// A peer's count of rounds, as this router last read it.
#[derive(Clone, Copy)]
struct Seen {
    rounds: u64,
    since: Instant,
    caught_up_at: Option<i64>,
}

impl Seen {
    fn is_moving(&self) -> bool {
        self.rounds > 0 && self.since.elapsed() < STALLED
    }

    fn lag(&self) -> Duration {
        let since = |at: i64| Duration::from_millis(now().as_millisecond().saturating_sub(at).max(0) as u64);
        self.caught_up_at.map_or_else(|| self.since.elapsed(), since)
    }
}

#[derive(Default)]
pub(crate) struct Standings {
    /// By peer. Each receiver is a request that waits.
    seen: Sender<HashMap<String, Seen>>,
    waited_for: Notify,
}

impl DeadDrop {
    /// Whether this store has taken every change that any of its mirrors had made when this was called. With no mirror
    /// it reads nothing.
    pub(crate) async fn has_caught_up(&self) -> Result<bool> {
        if mirrors(&self.engine.served()).next().is_none() {
            return Ok(true);
        }
        let before = {
            let _turn = self.query_turn().await;
            self.look_at_standings().await?
        };
        let mut seen = self.standings.seen.subscribe();
        let has_gone_round = |seen: &HashMap<String, Seen>| {
            before.iter().all(|(peer, before)| seen.get(peer).is_none_or(|now| now.rounds >= before.rounds + 2))
        };
        if !before.values().all(Seen::is_moving) {
            return Ok(false);
        }
        self.standings.waited_for.notify_one();
        Ok(timeout(PATIENCE, seen.wait_for(has_gone_round)).await.is_ok_and(|seen| seen.is_ok()))
    }

    /// Reads the count of each peer that has been opted in with, and tells those who wait.
    async fn look_at_standings(&self) -> Result<HashMap<String, Seen>> {
        let records: HashMap<_, _> = self.engine.store().records(KIND).await?.into_iter().collect();
        let mut current = HashMap::new();
        self.standings.seen.send_modify(|seen| {
            for peer in mirrors(&self.engine.served()) {
                let key = self.peer_key(peer);
                let Standing { rounds, caught_up_at, .. } = self.open_standing(&key, records.get(&key));
                let unchanged = seen.get(peer).copied().filter(|seen| seen.rounds == rounds);
                current
                    .insert(peer.to_owned(), unchanged.unwrap_or(Seen { rounds, since: Instant::now(), caught_up_at }));
            }
            seen.clone_from(&current);
        });
        Ok(current)
    }

    /// One that is missing or damaged starts over.
    fn open_standing(&self, key: &Digest, sealed: Option<&Vec<u8>>) -> Standing {
        let opened = sealed.and_then(|sealed| self.engine.keys().open(key, sealed).ok());
        opened.and_then(|bytes| minicbor::decode(&bytes).ok()).unwrap_or_default()
    }

    /// A standing, after the record that it was read from.
    pub(super) async fn read_standing(&self, peer: &str) -> Result<(Option<Vec<u8>>, Standing)> {
        let key = self.peer_key(peer);
        let stored = self.engine.store().record(key).await?;
        let standing = self.open_standing(&key, stored.as_ref());
        Ok((stored, standing))
    }

    /// Does nothing if the record is no longer `stored`: a router that had the link before has counted a round since.
    pub(super) async fn swap_standing(&self, peer: &str, stored: Option<Vec<u8>>, standing: &Standing) -> Result<()> {
        let key = self.peer_key(peer);
        let sealed = self.engine.keys().seal(&key, &wire::encode(standing));
        let record = Record { kind: KIND, key, sealed, forget_at: Some(after(now(), REMEMBERED)) };
        self.engine.store().swap_record(stored.as_deref(), &record).await.map(drop)
    }
}

/// Keeps this router's view of the standings fresh. One query serves all who wait.
pub(crate) async fn watch(drop: DeadDrop) {
    let (mut chore, mut served) = (Chore::new("see how far the dead drop's mirrors are"), drop.engine.watch_served());
    let Standings { seen, waited_for } = &drop.standings;
    loop {
        if seen.borrow().is_empty() && served.wait_for(|served| mirrors(served).next().is_some()).await.is_err() {
            return;
        }
        chore.report(&drop.look_at_standings().await);
        drop.metrics.observe_lags(seen.borrow().iter().map(|(peer, seen)| (peer.as_str(), seen.lag())).collect());
        if seen.receiver_count() > 0 {
            drop.engine.ring(TOPIC);
            sleep(POLL_WHILE_WAITED_FOR).await;
        } else {
            let _nobody = timeout(POLL, waited_for.notified()).await;
        }
    }
}
