//! All of an adapter's relays. Each has tasks of its own, so one that is dead or slow delays no other.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::{StreamExt, future::join_all, stream::FuturesUnordered};
use nostr_sdk::{Event, Filter};
use switchyard_sdk::{Node, Status};
use tokio::{
    sync::{mpsc, oneshot, watch},
    task::JoinSet,
    time::{Instant, interval, timeout, timeout_at},
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    Connecting, Feed, Refusal, RelayUrl,
    feed::{CHECKPOINT_PREFIX, Reading},
    lock,
    reader::{FEEDS_PER_CONNECTION, Reader},
    writer::{self, Errand, Order, Outcome},
};

pub const COUNTERS: [&str; 6] =
    ["bad_signatures", "off_filter_events", "future_events", "oversize_events", "malformed_events", "ignored_events"];
const SAVE_INTERVAL: Duration = Duration::from_secs(2);
/// A full node stores no checkpoint, and only sending empties it.
pub(crate) const CHECKPOINT_PATIENCE: Duration = Duration::from_secs(2);
/// After the first relay has answered a question, for others that may know better.
const GRACE: Duration = Duration::from_millis(500);
const MAX_WRITERS: usize = 256;
const MAX_ORDERS: usize = 256;

struct Writer {
    orders: mpsc::Sender<Order>,
    last_used: Instant,
    _task: AbortOnDropHandle<()>,
}

/// Dropping it closes every connection.
pub struct Relays {
    connecting: Connecting,
    writers: Mutex<HashMap<RelayUrl, Writer>>,
}

fn relays_connected(connections: &HashMap<(RelayUrl, usize), bool>) -> usize {
    connections.iter().filter(|(_, is_up)| **is_up).map(|((url, _), _)| url).collect::<BTreeSet<_>>().len()
}

impl Relays {
    pub fn new(connecting: Connecting) -> Self {
        Self { connecting, writers: Mutex::default() }
    }

    /// Reads `feeds` into the node until the adapter drains. The adapter is up while any of their relays is.
    pub async fn read(&self, feeds: Vec<Feed>, checkpoints: &BTreeMap<String, String>, node: &Node, status: &Status) {
        let reading = |feed| Arc::new(Reading::new(feed, checkpoints, node.clone(), status.clone()));
        let readings: Vec<_> = feeds.into_iter().map(reading).collect();
        let is_stale = |key: &&String| key.starts_with(CHECKPOINT_PREFIX) && readings.iter().all(|it| it.key != **key);
        for key in checkpoints.keys().filter(is_stale) {
            drop(node.checkpoint(key, None).await);
        }
        let save = || async { join_all(readings.iter().map(|reading| reading.save())).await.into_iter().flatten() };
        // Or a feed that is new would begin again after a crash, and miss what came between.
        timeout(CHECKPOINT_PATIENCE, async { join_all(save().await).await }).await.ok();

        let (reach, mut reached) = watch::channel(HashMap::new());
        let urls: BTreeSet<_> = readings.iter().flat_map(|reading| &reading.feed.relays).collect();
        let mut readers = JoinSet::new();
        for url in urls {
            let feeds: Vec<_> = readings.iter().filter(|reading| reading.feed.relays.contains(url)).cloned().collect();
            for (number, feeds) in feeds.chunks(FEEDS_PER_CONNECTION).map(<[_]>::to_vec).enumerate() {
                let (url, connecting, status) = (url.clone(), self.connecting.clone(), status.clone());
                readers.spawn(Reader { url, number, connecting, feeds, status, reach: reach.clone() }.run());
            }
        }
        let mut saving = interval(SAVE_INTERVAL);
        loop {
            tokio::select! {
                () = node.draining() => break,
                _ = saving.tick() => drop(save().await),
                Ok(()) = reached.changed() => {
                    let connected = relays_connected(&reached.borrow_and_update());
                    status.set_gauge("relays_connected", connected as f64);
                    status.set_up(connected > 0);
                }
            }
        }
        readers.shutdown().await;
        drop(save().await);
    }

    fn order(&self, url: &RelayUrl, errand: Errand) -> impl Future<Output = Outcome> + use<> {
        let mut writers = lock(&self.writers);
        if writers.len() >= MAX_WRITERS && !writers.contains_key(url) {
            let oldest = writers.iter().min_by_key(|(_, writer)| writer.last_used).map(|(url, _)| url.clone());
            oldest.and_then(|url| writers.remove(&url));
        }
        let writer = writers.entry(url.clone()).or_insert_with(|| {
            let (orders, queue) = mpsc::channel(MAX_ORDERS);
            let task = tokio::spawn(writer::run(url.clone(), self.connecting.clone(), queue));
            Writer { orders, last_used: Instant::now(), _task: AbortOnDropHandle::new(task) }
        });
        writer.last_used = Instant::now();
        let (answer, outcome) = oneshot::channel();
        writer.orders.try_send((errand, answer)).ok();
        async { outcome.await.unwrap_or(Err(Refusal::NoAnswer)) }
    }

    /// Returns when one relay has it, while the others are still offered it. Otherwise it gives the most hopeful refusal.
    pub async fn publish(&self, urls: &BTreeSet<RelayUrl>, event: &Event) -> Result<(), Refusal> {
        let event = Arc::new(event.clone());
        let mut outcomes: FuturesUnordered<_> =
            urls.iter().map(|url| self.order(url, Errand::Publish(event.clone()))).collect();
        let mut refusal = Refusal::Blocked;
        while let Some(outcome) = outcomes.next().await {
            match outcome {
                Ok(_) => return Ok(()),
                Err(why) => refusal = refusal.min(why),
            }
        }
        Err(refusal)
    }

    /// The newest event that matches. `Ok(None)` only if every relay says that it has none.
    pub async fn find(&self, urls: &BTreeSet<RelayUrl>, filter: &Filter) -> Result<Option<Event>, Refusal> {
        let ask = |url| self.order(url, Errand::Find(Box::new(filter.clone().limit(1))));
        let mut outcomes: FuturesUnordered<_> = urls.iter().map(ask).collect();
        let (mut found, mut refusal, mut deadline) = (None::<Event>, None, None);
        loop {
            let outcome = match deadline {
                Some(deadline) => timeout_at(deadline, outcomes.next()).await.unwrap_or_default(),
                None => outcomes.next().await,
            };
            match outcome {
                Some(Ok(Some(event))) => {
                    deadline.get_or_insert(Instant::now() + GRACE);
                    found = found.into_iter().chain([event]).max_by_key(|event| event.created_at);
                }
                Some(Ok(None)) => {}
                Some(Err(why)) => refusal = Some(why),
                None => return refusal.filter(|_| found.is_none()).map_or(Ok(found), Err),
            }
        }
    }
}
