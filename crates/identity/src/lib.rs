//! Identity links and chat commands. `docs/identity.md` is the manual.
//!
//! ```text
//! command lane ─▶ chat ──┬─▶ ledger: lock, load ─▶ books decide ─▶ commit ─▶ words ─▶ the engine says them
//! admin API ────▶ admin ─┘
//! ```
//!
//! `books`, `command`, `name`, `scope` and `words` decide, with no I/O. The rest carries that out.

mod admin;
mod books;
mod chat;
mod command;
mod ledger;
mod limits;
mod name;
mod scope;
mod words;

use std::{
    ops::Deref,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use jiff::Timestamp;
use prometheus_client::{metrics::counter::Counter, registry::Registry};
use switchyard_engine::{Chore, Engine};
use tokio_util::task::TaskTracker;

pub use crate::admin::LinkError;

const TIDY_INTERVAL: Duration = Duration::from_secs(2);

/// The running service. Clones share it.
#[derive(Clone)]
pub struct Identities(Arc<Shared>);

/// What the service's parts share.
pub struct Shared {
    engine: Engine,
    registry: Registry,
    links_verified: Counter,
    /// Set while SQLite's log may still hold a link that was erased.
    owes_scrub: AtomicBool,
    lane: TaskTracker,
}

impl Deref for Identities {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Identities {
    /// Starts the service's tasks. It answers while a route asks for that.
    pub fn start(engine: Engine) -> Self {
        let (mut registry, links_verified) = (Registry::with_prefix("relayfabric"), Counter::default());
        registry.register("links_verified", "Identity links completed", links_verified.clone());
        // The last run may have died between an erasure and its scrub.
        let owes_scrub = AtomicBool::new(true);
        let service = Self(Arc::new(Shared { engine, registry, links_verified, owes_scrub, lane: TaskTracker::new() }));
        service.engine.spawn(service.clone().tidy());
        service.engine.spawn(service.lane.track_future(service.clone().serve_commands()));
        service.lane.close();
        service
    }

    /// Once the engine is draining, waits until the commands in flight are settled.
    pub async fn drained(&self) {
        self.lane.wait().await;
    }

    pub fn metrics(&self) -> &Registry {
        &self.registry
    }

    async fn tidy(self) {
        let mut chore = Chore::new("erase expired link challenges");
        loop {
            self.scrub().await;
            tokio::time::sleep(TIDY_INTERVAL).await;
            chore.report(&self.engine.store().expire_link_state(Timestamp::now()).await);
        }
    }

    async fn scrub(&self) {
        if self.owes_scrub.swap(false, Ordering::SeqCst) && !self.engine.store().scrub_log().await.unwrap_or(false) {
            self.owes_scrub.store(true, Ordering::SeqCst);
        }
    }
}
