//! The public dead drop: anyone leaves bytes for whoever holds a key. `docs/dead-drop.md` is the manual, and `page.txt` is
//! what the public is told.
//!
//! ```text
//! deposit ─▶ review ─▶ committer ─▶ books (rates, allowances) ─▶ store ─▶ watch ─▶ a waiting collect
//! collect, read, delete ─▶ proof (spends its nonce, through the committer) ─▶ store, or which kind of no
//! ```
//!
//! `books`, `page_plan`, `ids`, `tickets`, `source` and `patterns` decide, with no I/O. The rest carries that out.
//! `mirror` keeps the store alike with those of other backbones.

mod archive;
mod books;
mod collect;
mod committer;
mod contents;
mod cursor;
mod deposit;
mod error;
mod ids;
mod janitor;
mod known;
mod lane;
mod metrics;
mod mirror;
mod negatives;
mod page_plan;
mod patterns;
mod proof;
mod publish;
mod reviewer;
mod settle;
mod source;
mod tickets;
mod watch;

use std::{ops::Deref, sync::Arc, time::Duration};

use jiff::Timestamp;
use switchyard_engine::{Engine, Served};
use switchyard_model::DropTerms;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::task::TaskTracker;

pub use crate::{
    deposit::DepositHeaders,
    error::{DropError, Refusal, Result},
    source::Source,
};

/// How long a request waits for the store. With the rest of its work, UNKNOWN comes within five seconds.
const STORE_DEADLINE: Duration = Duration::from_secs(4);
/// The public's queries that may run at once. More would take the connections that routing needs.
const CONCURRENT_QUERIES: usize = 2;
/// Mirrors that are answered at once. Each answer may hold the largest deposit three times over.
const CONCURRENT_MIRRORS: usize = 2;

/// The running service. Clones share it.
#[derive(Clone)]
pub struct DeadDrop(Arc<Shared>);

/// What the service's parts share.
pub struct Shared {
    engine: Engine,
    /// In force while no PublicService says otherwise.
    fallback: Option<Arc<DropTerms>>,
    id_key: ids::IdKey,
    committer: committer::Inbox,
    watch: watch::Watch,
    reviewer: reviewer::Reviewer,
    metrics: metrics::Metrics,
    queries: Semaphore,
    standings: mirror::Standings,
    mirror_turns: Semaphore,
    lane: TaskTracker,
}

impl Deref for DeadDrop {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl DeadDrop {
    /// Starts the service's tasks. It is open while a PublicService says so, or else if there is a `fallback`. What is
    /// stored expires either way.
    pub fn start(engine: Engine, fallback: Option<DropTerms>) -> Self {
        let (inbox, requests) = committer::channel();
        let drop = Self(Arc::new(Shared {
            id_key: ids::IdKey::new(engine.keys().digest(["drop id key"])),
            engine,
            fallback: fallback.map(Arc::new),
            committer: inbox,
            watch: watch::Watch::default(),
            reviewer: reviewer::Reviewer::default(),
            metrics: metrics::Metrics::new(),
            queries: Semaphore::new(CONCURRENT_QUERIES),
            standings: mirror::Standings::default(),
            mirror_turns: Semaphore::new(CONCURRENT_MIRRORS),
            lane: TaskTracker::new(),
        }));
        drop.engine.spawn(committer::run(drop.clone(), requests));
        drop.engine.spawn(janitor::run(drop.clone()));
        drop.engine.spawn(watch::run(drop.clone()));
        drop.engine.spawn(mirror::watch(drop.clone()));
        drop.engine.spawn(drop.lane.track_future(lane::run(drop.clone())));
        drop.lane.close();
        drop
    }

    /// Once the engine is draining, waits until the routed messages in flight are settled.
    pub async fn drained(&self) {
        self.lane.wait().await;
    }

    /// The terms in force.
    pub fn terms(&self) -> Result<Arc<DropTerms>> {
        self.terms_in(&self.engine.served()).cloned().ok_or(DropError::Off)
    }

    fn terms_in<'a>(&'a self, served: &'a Served) -> Option<&'a Arc<DropTerms>> {
        served.dead_drop().or(self.fallback.as_ref())
    }

    async fn query_turn(&self) -> Option<SemaphorePermit<'_>> {
        self.queries.acquire().await.ok()
    }
}

/// The time to the millisecond, as the store keeps it.
fn now() -> Timestamp {
    let now = Timestamp::now();
    Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now)
}

async fn in_time<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(STORE_DEADLINE, work).await.unwrap_or(Err(DropError::Unavailable))
}
