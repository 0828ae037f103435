//! The engine: it accepts messages, commits them, hands them to their lanes and delivers them.
//!
//! ```text
//! prepare ─▶ admit ─▶ submit ─▶ committer ─▶ conveyor ─▶ lane ─▶ adapter
//!  (plan,    (room)              │  store      │          │ claim, settle
//!   seal)                        ▼             └ may lose ▼
//!                               ledger ◀───── sweep ──── ledger
//! ```
//!
//! The store is the truth and the conveyor only a shortcut. The same code runs on a lone node and in a cluster.

mod admin;
mod attachments;
mod audit;
mod budgets;
mod catalog;
mod clock;
mod committer;
mod conveyor;
mod dispatch;
mod error;
mod events;
mod handoff;
mod intake;
mod janitor;
mod lane;
mod links;
mod metrics;
mod paging;
mod peers;
mod quotas;
mod refusals;
mod replies;
mod roll_call;
mod room;
mod saying;
mod services;
mod startup;
mod trimming;

use std::{
    collections::HashMap,
    ops::Deref,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use switchyard_keys::Keys;
use switchyard_model::LocalConfig;
use switchyard_store::Store;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use crate::{
    admin::{BrowserSession, Reader, SESSION_LIFETIME, WrittenSecrets},
    attachments::{CHUNK_BYTES, Download, Upload},
    audit::{Deed, NODE},
    catalog::{Entry, Served},
    clock::is_unset,
    committer::{Item, Ticket},
    conveyor::{Bus, BusEvent},
    dispatch::Dispatch,
    error::{Error, Result},
    events::Watcher,
    intake::{Incoming, Prepared},
    janitor::Chore,
    lane::{Answer, Lane, LaneEvent, LaneHandle, Link, Outcome, Sending, outlet_of, part_id},
    links::{Pair, Person},
    peers::{Answered, Caller, Exchange, Whole},
    refusals::Refused,
    replies::NativeSubject,
    room::Reservation,
    saying::{Audience, Saying},
    startup::{Founded, StartError, found},
};

pub struct Options {
    pub store: Store,
    pub keys: Keys,
    pub config: LocalConfig,
    /// Reaches the other routers. Without it they, if there are any, find their work by polling the store.
    pub bus: Option<Arc<dyn Bus>>,
    /// The start of this router's id.
    pub router_name: String,
    /// How long a lane stays with a router that has gone silent.
    pub lease: Duration,
}

/// A running engine. Clones share it.
#[derive(Clone)]
pub struct Engine(Arc<Shared>);

/// What an engine's parts share.
pub struct Shared {
    router: String,
    lease: Duration,
    store: Store,
    keys: Keys,
    catalog: catalog::Catalog,
    room: Arc<room::Room>,
    committer: committer::Inbox,
    conveyor: conveyor::Conveyor,
    roll_call: roll_call::RollCall,
    metrics: metrics::Metrics,
    trail: audit::Trail,
    events: events::Hub,
    adapters: Mutex<admin::AdapterBook>,
    refusals: Mutex<refusals::Unrecorded>,
    /// Readers that wait at each API endpoint.
    doorbells: Mutex<HashMap<String, std::sync::Weak<tokio::sync::Notify>>>,
    release_wanted: tokio::sync::Notify,
    clock: tokio::sync::Mutex<clock::Reading>,
    draining: CancellationToken,
    stopped: CancellationToken,
    tasks: TaskTracker,
}

impl Deref for Engine {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Engine {
    /// Loads the applied resources and starts the engine's tasks.
    pub async fn start(options: Options) -> Result<Self> {
        let Options { store, keys, config, bus, router_name, lease } = options;
        let (inbox, submissions) = committer::channel();
        let engine = Self(Arc::new(Shared {
            router: format!("{router_name}-{:08x}", rand::random::<u32>()),
            lease: store.lease_ttl(lease),
            catalog: catalog::Catalog::load(&store, &keys, config).await?,
            store,
            keys,
            room: Arc::default(),
            committer: inbox,
            conveyor: conveyor::Conveyor::new(bus),
            roll_call: roll_call::RollCall::default(),
            metrics: metrics::Metrics::new(),
            trail: audit::Trail::default(),
            events: events::Hub::default(),
            adapters: Mutex::default(),
            refusals: Mutex::default(),
            doorbells: Mutex::default(),
            release_wanted: tokio::sync::Notify::new(),
            clock: clock::Reading::new().into(),
            draining: CancellationToken::new(),
            stopped: CancellationToken::new(),
            tasks: TaskTracker::new(),
        }));
        engine.announce(&engine.served()).await?;
        engine.date_the_undated().await?;
        engine.measure_room().await?;
        // A full disk must not keep the node from starting, and the next start records the change.
        Chore::new("audit the node's files").report(&engine.audit_files(NODE).await);
        engine.spawn(committer::run(engine.clone(), submissions));
        janitor::start(&engine);
        Ok(engine)
    }

    /// Fails readiness and ends long polls. Messages are still accepted and delivered.
    pub fn begin_drain(&self) {
        self.draining.cancel();
    }

    /// Stops every task. Close the lanes first, or what they have in flight is sent again.
    pub async fn stop(&self) {
        self.draining.cancel();
        self.stopped.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        let leave = async {
            let _already_in_the_log = self.record_whole_audit().await;
            let _only_for_traces = self.record_refusals().await;
            if let Err(error) = self.store.withdraw(&self.router, catalog::ROUTER_SILENCE).await {
                tracing::debug!(%error, "could not tell the cluster that this router has left");
            }
            self.store.close().await;
        };
        let _abandoned = tokio::time::timeout(Duration::from_secs(3), leave).await;
    }

    /// Runs `task` until the engine stops.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.stopped.clone().run_until_cancelled_owned(task));
    }
}

/// No lock here guards an invariant that spans a call that could panic, so a poisoned one is still good.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
