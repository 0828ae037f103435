//! The life of one connection: hello, standing by, holding the lane, draining, and closing without loss.

use std::{
    collections::HashSet,
    pin::pin,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use futures_util::{FutureExt, future::FusedFuture};
use switchyard_api::{Happening, PluginStatus};
use switchyard_engine::{Engine, Lane, LaneHandle, Link};
use switchyard_plugin_protocol::FrameError;
use switchyard_routing::EchoMemory;
use tokio::{
    sync::{Notify, mpsc, watch},
    time::{Instant, sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::task_tracker::TaskTrackerToken};

use crate::{
    Berth, Host, Stream,
    handshake::{self, Agreed},
    inflow::Inflow,
    lock,
    profile::Profile,
    reader::{LAST_WORDS_TIME, Reader},
    writer::Writer,
};

/// A drain ends this long after the latest result, and so lets a slow radio work through its window.
const DRAIN_PATIENCE: Duration = Duration::from_secs(10);
const DRAIN_DEADLINE: Duration = Duration::from_secs(60);
const TOKEN_CHECK_INTERVAL: Duration = Duration::from_secs(5);
/// Frames of acknowledgements that wait for the writer. Later ones are merged.
const WAITING_ACKS: usize = 4;

pub(crate) enum Peer {
    /// A process that the node started for this adapter.
    Supervised,
    Local,
    Remote {
        token: Option<String>,
    },
}

/// Why a connection ends.
pub(crate) enum Ending {
    /// By the plugin, or after a drain.
    Closed,
    /// The text is logged and sent to the plugin, so it quotes no frame.
    Fault(String),
}

impl Ending {
    pub(crate) fn lease_lost() -> Self {
        Self::Fault("this router could not keep the lane's lease".to_owned())
    }
}

impl From<FrameError> for Ending {
    fn from(error: FrameError) -> Self {
        match error {
            FrameError::Io(_) => Self::Closed,
            fault => Self::Fault(fault.to_string()),
        }
    }
}

/// What a connection's two halves share.
pub(crate) struct Session {
    pub(crate) engine: Engine,
    pub(crate) adapter: Arc<str>,
    pub(crate) peer: Peer,
    pub(crate) agreed: Agreed,
    pub(crate) echoes: Mutex<EchoMemory>,
    pub(crate) checkpoint_keys: Mutex<HashSet<String>>,
    /// Set once this connection holds the lane.
    pub(crate) lane: OnceLock<LaneHandle>,
    /// Either end wants to finish what is open and then stop.
    pub(crate) draining: CancellationToken,
    /// The connection is over.
    pub(crate) closing: CancellationToken,
    /// Rung at each result.
    pub(crate) answered: Notify,
    lease: OnceLock<watch::Receiver<Instant>>,
    won: Notify,
    profile: Mutex<Profile>,
}

impl Session {
    pub(crate) fn description(&self) -> (Link, PluginStatus) {
        let (served, profile) = (self.engine.served(), lock(&self.profile));
        profile.description(&self.adapter, served.adapter(&self.adapter).unwrap_or(&Default::default()))
    }

    /// Changes what is known of the plugin, and tells its lane.
    pub(crate) fn update(&self, change: impl FnOnce(&mut Profile)) {
        change(&mut lock(&self.profile));
        if let Some(lane) = self.lane.get() {
            let (link, status) = self.description();
            lane.describe(link, status);
        }
    }

    pub(crate) fn hold(&self, lane: &Lane, checkpoint_keys: HashSet<String>) {
        tracing::info!(adapter = &*self.adapter, extensions = ?self.agreed.names(), "attached");
        self.engine.emit(|| Happening::Plugin { name: self.adapter.to_string(), up: true });
        *lock(&self.checkpoint_keys) = checkpoint_keys;
        self.lane.get_or_init(|| lane.handle.clone());
        self.lease.get_or_init(|| lane.lease.clone());
        self.won.notify_one();
        // The plugin may have reported while the lane was being won.
        self.update(|_| ());
    }

    pub(crate) fn is_pinged(&self) -> bool {
        self.engine.served().adapter(&self.adapter).is_some_and(|spec| spec.ping)
    }

    /// Returns when the connection must end, whatever its halves are blocked on.
    async fn watch(&self) -> Ending {
        let reconfigured = async {
            let mut changes = self.engine.watch_served();
            while changes.changed().await.is_ok() {
                self.update(|_| ());
            }
        };
        let lease_lost = async {
            self.won.notified().await;
            let Some(mut lease) = self.lease.get().cloned() else { return };
            while lease.changed().await.is_ok() {}
        };
        let overdue = async {
            self.draining.cancelled().await;
            self.update(|profile| profile.draining = true);
            let progress = async { while timeout(DRAIN_PATIENCE, self.answered.notified()).await.is_ok() {} };
            let _too_long = timeout(DRAIN_DEADLINE, progress).await;
        };
        tokio::select! {
            () = reconfigured => Ending::Closed,
            () = lease_lost => Ending::lease_lost(),
            () = overdue => Ending::Fault("it did not drain in time".to_owned()),
            () = self.token_revoked() => Ending::Fault("its token was revoked".to_owned()),
        }
    }

    async fn token_revoked(&self) {
        let Peer::Remote { token: Some(token) } = &self.peer else { return std::future::pending().await };
        // A store that does not answer has revoked nothing.
        while !matches!(self.engine.authenticate(token).await, Ok(None)) {
            sleep(TOKEN_CHECK_INTERVAL).await;
        }
    }
}

pub(crate) fn spawn(host: &Arc<Host>, berth: &Arc<Berth>, peer: Peer, stream: Box<dyn Stream>) {
    let Ok(place) = berth.places.clone().try_acquire_owned() else {
        tracing::warn!(adapter = &*berth.name, "refused a connection: the adapter has too many");
        host.tasks.spawn(handshake::turn_away(stream, "too many connections for this plugin"));
        return;
    };
    let (own, berth, attached) = (host.clone(), berth.clone(), berth.attached.token());
    host.tasks.spawn(async move {
        serve(&own, &berth, peer, stream, attached).await;
        drop(place);
    });
}

async fn serve(host: &Host, berth: &Berth, peer: Peer, stream: Box<dyn Stream>, attached: TaskTrackerToken) {
    let (engine, adapter) = (host.engine.clone(), &*berth.name);
    let (hello, frames, wire) = match berth.draining.run_until_cancelled(handshake::greet(stream, adapter)).await {
        Some(Ok(greeted)) => greeted,
        Some(Err(why)) => return tracing::warn!(adapter, "refused a connection: {why}"),
        None => return,
    };
    let agreed = Agreed::with(&hello.extensions);
    let session = Session {
        engine: engine.clone(),
        adapter: berth.name.clone(),
        peer,
        agreed,
        echoes: Mutex::new(EchoMemory::new(std::time::Instant::now())),
        checkpoint_keys: Mutex::default(),
        lane: OnceLock::new(),
        draining: berth.draining.child_token(),
        closing: CancellationToken::new(),
        lease: OnceLock::new(),
        answered: Notify::new(),
        won: Notify::new(),
        profile: Mutex::new(Profile::new(&hello, agreed)),
    };
    let (mut inflow, (acks, acks_to_write)) = (Inflow::new(engine), mpsc::channel(WAITING_ACKS));
    {
        let mut writer = Writer::new(&session, wire, acks_to_write);
        let mut reading = pin!(Reader::new(&session, frames, &mut inflow, acks).run().fuse());
        let ending = tokio::select! {
            ending = &mut reading => ending,
            ending = writer.run() => ending,
            ending = session.watch() => ending,
        };
        match &ending {
            Ending::Fault(why) => tracing::warn!(adapter, "closing a connection: {why}"),
            Ending::Closed if writer.lane.is_some() => tracing::info!(adapter, "detached"),
            Ending::Closed => {}
        }

        session.closing.cancel();
        let last_words = async {
            if !reading.is_terminated() {
                reading.as_mut().await;
            }
        };
        let _too_slow = timeout(2 * LAST_WORDS_TIME, async { tokio::join!(writer.hang_up(&ending), last_words) }).await;
        if let Some(lane) = writer.lane.take() {
            session.engine.emit(|| Happening::Plugin { name: adapter.to_owned(), up: false });
            lane.close().await;
        }
        drop((writer, attached));
        if !agreed.ack && !reading.is_terminated() {
            reading.await;
        }
    }
    // A plugin with acknowledgements sends again what it has none for. Any other has only our copy.
    if !agreed.ack
        && let Err(error) = inflow.finish(adapter, &host.stopping).await
    {
        tracing::error!(adapter, %error, "messages from a plugin without acknowledgements were not stored");
    }
}
