//! Carries hand-offs to whichever router holds their lane, and nudges between routers. All of it may be lost.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use serde::{Deserialize, Serialize};
use switchyard_api::ConveyorState;
use tokio::sync::{Notify, mpsc};

use crate::{Engine, handoff::HandOff, lock};

/// Hand-offs that wait for a busy lane. One more is dropped, and shows as a gap.
const LANE_INBOX: usize = 64;

/// A transport between routers. No method blocks or fails: what cannot be sent is dropped.
pub trait Bus: Send + Sync {
    fn publish(&self, lane: &str, handoff: Bytes);
    /// A lane's hand-offs from now on. The stream outlasts outages.
    fn subscribe(&self, lane: &str) -> BoxStream<'static, BusEvent>;
    /// Sends a notice to every other router.
    fn broadcast(&self, notice: Bytes);
    fn notices(&self) -> BoxStream<'static, Bytes>;
    fn is_up(&self) -> bool;
    /// Sends ephemeral signals to every other router. They wait apart from all else, and nothing keeps them.
    fn scatter(&self, signals: Bytes);
    fn scattered(&self) -> BoxStream<'static, Bytes>;
    /// Whether notices and signals get through, which takes less than hand-offs do.
    fn is_connected(&self) -> bool;
}

#[derive(Debug)]
pub enum BusEvent {
    /// The subscription has begun or begun again. Whatever was published before is not coming.
    Subscribed,
    HandOff(Bytes),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Notice {
    /// There is a new generation of resources.
    Resources,
    /// The store has work for this lane.
    Work(String),
    /// Somebody is watching events on the sender.
    Watching,
    Events(String),
    /// This router lives, whatever has become of its session with Postgres.
    Alive(String),
}

#[derive(Debug)]
pub(crate) enum Conveyed {
    HandOff(HandOff),
    LookInStore,
}

const SCATTER_CONTEXT: &[u8] = b"ephemeral signals";

pub(crate) struct Conveyor {
    bus: Option<Arc<dyn Bus>>,
    /// The lanes that this router holds or is trying for.
    inboxes: Mutex<HashMap<String, mpsc::Sender<Conveyed>>>,
    pub(crate) resources_changed: Notify,
}

impl Conveyor {
    pub(crate) fn new(bus: Option<Arc<dyn Bus>>) -> Self {
        Self { bus, inboxes: Mutex::default(), resources_changed: Notify::new() }
    }

    pub(crate) fn has_bus(&self) -> bool {
        self.bus.is_some()
    }
}

/// A hand-off says where a message goes and how it is shown, so whoever can publish on the bus must not make one.
fn seal_context(lane: &str) -> Vec<u8> {
    format!("hand-off {lane}").into_bytes()
}

/// The right to run a lane on this router, and what is conveyed to it.
pub(crate) struct Inbox {
    engine: Engine,
    lane: String,
    pub(crate) receiver: mpsc::Receiver<Conveyed>,
}

impl Drop for Inbox {
    fn drop(&mut self) {
        lock(&self.engine.conveyor.inboxes).remove(&self.lane);
    }
}

impl Inbox {
    /// Makes this the address of the lane's hand-offs, now that its lease is won. Runs until it is dropped.
    pub(crate) fn listen(&mut self) -> impl Future<Output = ()> + use<> {
        let (sender, receiver) = mpsc::channel(LANE_INBOX);
        self.receiver = receiver;
        lock(&self.engine.conveyor.inboxes).insert(self.lane.clone(), sender.clone());
        let (engine, context) = (self.engine.clone(), seal_context(&self.lane));
        let mut remote =
            engine.conveyor.bus.as_ref().map_or_else(|| stream::empty().boxed(), |bus| bus.subscribe(&self.lane));
        async move {
            while let Some(event) = remote.next().await {
                let handoff = match event {
                    BusEvent::HandOff(bytes) => {
                        engine.keys.open(&context, &bytes).ok().and_then(|opened| HandOff::decode(&opened))
                    }
                    BusEvent::Subscribed => None,
                };
                engine.metrics.received.inc_by(handoff.as_ref().map_or(0, |handoff| handoff.deliveries.len() as u64));
                let _dropped = sender.try_send(handoff.map_or(Conveyed::LookInStore, Conveyed::HandOff));
            }
            std::future::pending().await
        }
    }
}

impl Engine {
    /// `None` if something on this router has the lane already.
    pub(crate) fn reserve_inbox(&self, lane: &str) -> Option<Inbox> {
        let mut inboxes = lock(&self.conveyor.inboxes);
        let Entry::Vacant(entry) = inboxes.entry(lane.to_owned()) else { return None };
        // Closed until the lease is won: the lane's hand-offs belong to another router meanwhile.
        let (sender, mut receiver) = mpsc::channel(1);
        receiver.close();
        entry.insert(sender);
        Some(Inbox { engine: self.clone(), lane: lane.to_owned(), receiver })
    }

    fn local_inbox(&self, lane: &str) -> Option<mpsc::Sender<Conveyed>> {
        lock(&self.conveyor.inboxes).get(lane).filter(|inbox| !inbox.is_closed()).cloned()
    }

    pub(crate) fn convey(&self, lane: &str, handoff: HandOff) {
        if let Some(inbox) = self.local_inbox(lane) {
            let _dropped = inbox.try_send(Conveyed::HandOff(handoff));
        } else if let Some(bus) = self.conveyor.bus.as_ref().filter(|bus| bus.is_up())
            && let Some(bytes) = handoff.encode()
        {
            self.metrics.published.inc_by(handoff.deliveries.len() as u64);
            bus.publish(lane, self.keys.seal(&seal_context(lane), &bytes).into());
        }
    }

    /// Tells every router, this one included.
    pub(crate) fn notify(&self, notice: Notice) {
        self.tell_others(&notice);
        self.take_notice(notice);
    }

    pub(crate) fn tell_others(&self, notice: &Notice) {
        if let Some(bus) = &self.conveyor.bus {
            bus.broadcast(serde_json::json!(notice).to_string().into());
        }
    }

    fn take_notice(&self, notice: Notice) {
        match notice {
            Notice::Resources => self.conveyor.resources_changed.notify_one(),
            Notice::Watching => self.note_watcher_elsewhere(),
            Notice::Events(sealed) => self.take_relayed(&sealed),
            Notice::Alive(router) => self.hear_from(&router),
            Notice::Work(lane) => {
                if let Some(inbox) = self.local_inbox(&lane) {
                    let _dropped = inbox.try_send(Conveyed::LookInStore);
                }
                if let Some(doorbell) = lock(&self.doorbells).get(&lane).and_then(std::sync::Weak::upgrade) {
                    doorbell.notify_waiters();
                }
            }
        }
    }

    pub(crate) async fn take_notices(self) {
        let Some(mut notices) = self.conveyor.bus.as_ref().map(|bus| bus.notices()) else { return };
        while let Some(bytes) = notices.next().await {
            // A newer router may send one that this version does not know.
            if let Ok(notice) = serde_json::from_slice(&bytes) {
                self.take_notice(notice);
            }
        }
    }

    /// Whether what is scattered reaches every other router, if there can be any.
    pub fn can_scatter(&self) -> bool {
        self.conveyor.bus.as_ref().map_or(!self.store.is_shared(), |bus| bus.is_connected())
    }

    /// Sealed, so that the bus can neither read nor make one.
    pub fn scatter(&self, signals: &[u8]) {
        if let Some(bus) = &self.conveyor.bus {
            bus.scatter(self.keys.seal(SCATTER_CONTEXT, signals).into());
        }
    }

    /// What the other routers scatter from now on.
    pub fn scattered(&self) -> BoxStream<'static, Vec<u8>> {
        let (engine, bus) = (self.clone(), self.conveyor.bus.as_ref());
        let sealed = bus.map_or_else(|| stream::pending().boxed(), |bus| bus.scattered());
        sealed.filter_map(move |bytes| std::future::ready(engine.keys.open(SCATTER_CONTEXT, &bytes).ok())).boxed()
    }

    pub(crate) fn conveyor_state(&self) -> ConveyorState {
        match &self.conveyor.bus {
            Some(bus) if bus.is_up() => ConveyorState::Connected,
            None if !self.store.is_shared() => ConveyorState::InProcess,
            _ => ConveyorState::Polling,
        }
    }

    /// How often to look in the store for work that nobody announced.
    pub fn sweep_interval(&self) -> std::time::Duration {
        std::time::Duration::from_millis(if self.conveyor_state() == ConveyorState::Polling { 200 } else { 1000 })
    }
}
