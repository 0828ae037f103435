//! What the engine lends to the services that are built on it, such as the dead drop.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use switchyard_api::PluginStatus;
use switchyard_keys::Keys;
use switchyard_model::Envelope;
use switchyard_routing::{AliasStyle, Outlet, World};
use switchyard_store::Store;
use tokio::{sync::Notify, time::sleep};

use crate::{Answer, Dispatch, Engine, LaneEvent, Link, Served, conveyor::Notice, lock};

const STANDBY_POLL: Duration = Duration::from_millis(500);
const DRAIN_DEADLINE: Duration = Duration::from_secs(5);
const BUILT_IN: Link = Link {
    outlet: Outlet::PROGRAM,
    sends_parts: false,
    window: 64,
    emergency_window: 0,
    send_timeout: Duration::from_secs(60),
    backend_up: true,
    draining: false,
    tariffs: None,
};

impl Engine {
    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn keys(&self) -> &Keys {
        &self.keys
    }

    /// Rung when any router has news of `topic`. A ring can be lost, so also look each [`Engine::sweep_interval`].
    pub fn doorbell(&self, topic: &str) -> Arc<Notify> {
        let mut doorbells = lock(&self.doorbells);
        let shared = doorbells.get(topic).and_then(Weak::upgrade).unwrap_or_default();
        doorbells.insert(topic.to_owned(), Arc::downgrade(&shared));
        shared
    }

    pub fn ring(&self, topic: &str) {
        self.notify(Notice::Work(topic.to_owned()));
    }

    /// Resolves once the router has begun to stop.
    pub async fn draining(&self) {
        self.draining.cancelled().await;
    }
}

/// The keys and the adapters' health, as routing decisions need them.
struct Surroundings<'a> {
    engine: &'a Engine,
    served: &'a Served,
}

impl World for Surroundings<'_> {
    fn alias(&self, envelope: &Envelope, route: &str) -> String {
        let adapter = envelope.source.adapter();
        // A peer's sender is hashed apart from every local one, and still shows the network that it is on.
        let of_network =
            envelope.passage.as_ref().map(|it| it.network.chars().take(4).collect::<String>().to_ascii_uppercase());
        let AliasStyle { prefix, length } = self.served.routes.alias_style(adapter);
        self.engine.keys.alias(adapter, &envelope.sender, route, of_network.as_deref().or(prefix), length)
    }

    fn is_up(&self, adapter: &str) -> bool {
        lock(&self.engine.adapters).is_up(adapter)
    }
}

impl Engine {
    pub fn world<'a>(&'a self, served: &'a Served) -> impl World + Sync + 'a {
        Surroundings { engine: self, served }
    }

    /// Runs a built-in lane whenever `is_wanted` and this router can win it, until the router drains.
    pub async fn serve_lane<F: Future<Output = Vec<Answer>>>(
        &self,
        name: &str,
        is_wanted: impl Fn(&Served) -> bool,
        carry: impl Fn(Vec<Dispatch>) -> F,
    ) {
        let until_wanted_is = async |wanted: bool| {
            let _engine_outlives_it = self.watch_served().wait_for(|served| is_wanted(served) == wanted).await.is_ok();
        };
        loop {
            let open = async {
                until_wanted_is(true).await;
                self.open_lane(name, BUILT_IN, PluginStatus::default()).await
            };
            let Some(opened) = self.draining.run_until_cancelled(open).await else { return };
            let Ok(Some(mut lane)) = opened else {
                sleep(STANDBY_POLL).await;
                continue;
            };
            let handle = lane.handle.clone();
            let let_go = async {
                self.draining.run_until_cancelled(until_wanted_is(false)).await;
                handle.describe(Link { draining: true, ..BUILT_IN }, PluginStatus::default());
                sleep(DRAIN_DEADLINE).await;
            };
            let work = async {
                while let Some(event) = lane.events.recv().await {
                    match event {
                        LaneEvent::Send(sends) => {
                            for answer in carry(sends.into_iter().map(|send| send.dispatch).collect()).await {
                                handle.answer(answer).await;
                            }
                        }
                        LaneEvent::Idle => break,
                        LaneEvent::Settled(_) | LaneEvent::Quiet => {}
                    }
                }
            };
            tokio::select! {
                () = work => {}
                () = let_go => {}
            }
            lane.close().await;
        }
    }
}
