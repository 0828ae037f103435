//! Personal mail by consent. `docs/mail.md` is the manual.
//!
//! ```text
//! compose ─▶ outbox ─▶ errand ─▶ the engine's queue ─▶ courier ══ link ══▶ acceptor ─▶ mailbox ─▶ vault
//!              ▲                                                  ║          consent ─▶ a participant's own key
//!              └──────────────── a route, a passport, a receipt ══╝
//! ```
//!
//! `verdicts`, `progress`, `meter` and `text` decide, with no I/O. Every change is one transaction on the `books`, and
//! what must follow it is an errand or a job that is written in the same one.

mod acceptor;
mod books;
mod consent;
mod courier;
mod errands;
mod error;
mod index;
mod mailbox;
mod meter;
mod metrics;
mod notices;
mod outbox;
mod participants;
mod progress;
mod terms;
mod text;
mod vault;
mod verdicts;
mod worker;

use std::{
    ops::Deref,
    sync::{Arc, atomic::AtomicBool},
};

use prometheus_client::registry::Registry;
use switchyard_engine::{Engine, Exchange};
use switchyard_mail_protocol::NodeDid;
use switchyard_model::NodeId;
use tokio::sync::{Mutex, Semaphore};
use tokio_util::task::TaskTracker;

pub use crate::{
    error::{MailError, Result},
    participants::Signer,
};

/// More would take the connections that routing needs.
const CONCURRENT_READS: usize = 2;
const MAX_WAITERS: usize = 512;

/// The running service. Clones share it.
#[derive(Clone)]
pub struct Mail(Arc<Shared>);

/// What the service's parts share.
pub struct Shared {
    engine: Engine,
    node: NodeDid,
    /// So that those who wait for the store's lock do not each hold a connection.
    writing: Mutex<()>,
    reading: Semaphore,
    waiting: Semaphore,
    index_is_failing: AtomicBool,
    metrics: metrics::Metrics,
    lane: TaskTracker,
}

impl Deref for Mail {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Mail {
    /// Starts the service's tasks. They rest until a PublicService opens it.
    pub fn start(engine: Engine) -> Self {
        let mail = Self(Arc::new(Shared {
            node: NodeId(engine.keys().identity().verifying_key().to_bytes()).into(),
            engine,
            writing: Mutex::new(()),
            reading: Semaphore::new(CONCURRENT_READS),
            waiting: Semaphore::new(MAX_WAITERS),
            index_is_failing: false.into(),
            metrics: metrics::Metrics::new(),
            lane: TaskTracker::new(),
        }));
        mail.engine.spawn(worker::run(mail.clone()));
        mail.engine.spawn(mail.lane.track_future(courier::serve_local(mail.clone())));
        mail.lane.close();
        mail
    }

    /// What federation runs on each link.
    pub fn exchange(&self) -> Arc<dyn Exchange> {
        Arc::new(self.clone())
    }

    pub fn is_on(&self) -> bool {
        terms::is_on(&self.engine.served())
    }

    pub async fn drained(&self) {
        self.lane.wait().await;
    }

    pub fn metrics(&self) -> &Registry {
        &self.metrics.registry
    }
}
