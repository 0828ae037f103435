//! Serves adapters: their sockets, their connections, and the processes of those that the node starts.
//!
//! ```text
//! socket or remote ─▶ handshake ─▶ connection ─┬─ reader ─▶ inflow ─▶ engine
//!                                              └─ writer ◀─ lane
//! ```
//!
//! Any number of connections may attach as one adapter. One holds its lane, and the others wait as standbys.

mod allowance;
mod connection;
mod handshake;
mod inflow;
mod launch;
mod manifest;
mod profile;
mod reader;
mod sandbox;
mod socket;
mod supervisor;
mod translate;
mod writer;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use rustix::process::Pid;
use switchyard_engine::{Engine, lock};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::Semaphore,
    task::JoinHandle,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{connection::Peer, launch::Launch};
pub use crate::{
    manifest::{discover, find_installed},
    sandbox::NodeFiles,
};

/// One adapter's connections to one router: the holder, its standbys, and those that have not yet said hello.
const MAX_CONNECTIONS: usize = 32;
/// After the drains: enough to close a lane and end a process, each at its slowest.
const STOP_DEADLINE: Duration = Duration::from_secs(15);

/// Clones share one host.
#[derive(Clone)]
pub struct PluginHost(Arc<Host>);

struct Host {
    engine: Engine,
    files: NodeFiles,
    adapters: Mutex<HashMap<String, Running>>,
    /// The tasks of adapters that are no longer enabled, which one that is enabled again must wait for.
    leaving: Mutex<HashMap<String, JoinHandle<()>>>,
    /// Which adapter each supervised process group belongs to.
    process_groups: Mutex<HashMap<Pid, Arc<str>>>,
    stopping: CancellationToken,
    tasks: TaskTracker,
}

/// The part of an adapter's resource that cannot change under a live connection.
#[derive(PartialEq)]
struct Setup {
    peer_uid: Option<u32>,
    launch: Option<Launch>,
}

struct Running {
    setup: Setup,
    berth: Arc<Berth>,
    /// Ends once the adapter has drained and its process is gone.
    task: JoinHandle<()>,
}

/// Where one adapter's connections attach.
struct Berth {
    name: Arc<str>,
    draining: CancellationToken,
    /// The connections that are still open.
    attached: TaskTracker,
    places: Arc<Semaphore>,
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Stream for T {}

impl PluginHost {
    /// Opens each enabled adapter's socket in the data directory, starts its program, and follows every later change.
    pub fn start(engine: Engine, files: NodeFiles) -> Self {
        let mut changes = engine.watch_served();
        let host = Arc::new(Host {
            engine,
            files,
            adapters: Mutex::default(),
            leaving: Mutex::default(),
            process_groups: Mutex::default(),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
        });
        host.reconcile();
        let following = host.clone();
        host.tasks.spawn(host.stopping.clone().run_until_cancelled_owned(async move {
            while changes.changed().await.is_ok() {
                following.reconcile();
            }
        }));
        Self(host)
    }

    /// Serves a connection that has proved its right to be `adapter`. It ends if `token` is revoked.
    pub fn attach_remote(
        &self,
        adapter: String,
        token: Option<String>,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) {
        let host = self.0.clone();
        self.0.tasks.spawn(async move {
            // The adapter may have been applied a moment ago, through another router.
            if host.berth(&adapter).is_none() && host.engine.refresh().await.is_ok() {
                host.reconcile();
            }
            match host.berth(&adapter) {
                Some(berth) => connection::spawn(&host, &berth, Peer::Remote { token }, Box::new(stream)),
                None if host.stopping.is_cancelled() => {}
                None => handshake::turn_away(Box::new(stream), "unknown plugin").await,
            }
        });
    }

    /// Drains every connection and ends every supervised process. The engine must still be running.
    pub async fn stop(&self) {
        let berths: Vec<_> = lock(&self.0.adapters).values().map(|running| running.berth.clone()).collect();
        self.0.stopping.cancel();
        self.0.reconcile();
        for berth in berths {
            berth.attached.wait().await;
        }
        self.0.tasks.close();
        if tokio::time::timeout(STOP_DEADLINE, self.0.tasks.wait()).await.is_err() {
            tracing::warn!("stopping with messages from a plugin that the node could neither store nor acknowledge");
        }
    }
}

impl Host {
    fn berth(&self, adapter: &str) -> Option<Arc<Berth>> {
        lock(&self.adapters).get(adapter).map(|running| running.berth.clone())
    }

    /// Makes what runs match what the engine serves.
    fn reconcile(self: &Arc<Self>) {
        let mut adapters = lock(&self.adapters);
        let (served, mut leaving) = (self.engine.served(), lock(&self.leaving));
        leaving.retain(|_, task| !task.is_finished());
        let mut before = std::mem::take(&mut *adapters);
        for (name, spec, owner) in served.adapters().filter(|(_, spec, _)| spec.enabled) {
            if self.stopping.is_cancelled() {
                break;
            }
            let setup = Setup { peer_uid: spec.peer_uid, launch: Launch::of(name, spec, owner, &served.local) };
            let running = match before.remove(name) {
                Some(running) if running.setup == setup => running,
                outdated => self.run(name, setup, outdated.map(Running::drain).or_else(|| leaving.remove(name))),
            };
            adapters.insert(name.to_owned(), running);
        }
        for (name, running) in before {
            let task = running.drain();
            socket::remove(&self.files.data_dir, &name);
            leaving.insert(name, task);
        }
    }

    fn run(self: &Arc<Self>, name: &str, setup: Setup, predecessor: Option<JoinHandle<()>>) -> Running {
        let berth = Arc::new(Berth {
            name: name.into(),
            draining: CancellationToken::new(),
            attached: TaskTracker::new(),
            places: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
        });
        berth.attached.close();
        let (host, own, peer_uid, launch) = (self.clone(), berth.clone(), setup.peer_uid, setup.launch.clone());
        let listener = socket::bind(&self.files.data_dir, name, peer_uid);
        let task = self.tasks.spawn(async move {
            let succeed = async {
                if let Some(predecessor) = predecessor {
                    let _ended = predecessor.await;
                }
            };
            match listener {
                Ok(listener) => {
                    let supervise = async {
                        succeed.await;
                        host.engine.report_supervision(&own.name, 0, None);
                        if let Some(launch) = &launch {
                            supervisor::run(&host, &own, launch).await;
                        }
                    };
                    tokio::join!(socket::accept(&host, &own, listener, peer_uid), supervise);
                }
                // It can still attach remotely, and the other adapters are unharmed.
                Err(error) => {
                    tracing::error!(adapter = &*own.name, "{error}");
                    succeed.await;
                    host.engine.report_supervision(&own.name, 0, Some(error));
                    own.draining.cancelled().await;
                }
            }
            own.attached.wait().await;
            host.engine.report_sandbox(&own.name, None);
            host.engine.report_supervision(&own.name, 0, None);
        });
        Running { setup, berth, task }
    }
}

impl Running {
    fn drain(self) -> JoinHandle<()> {
        self.berth.draining.cancel();
        self.task
    }
}
