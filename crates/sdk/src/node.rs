//! The adapter's way to the node.

use std::{
    collections::BTreeMap,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use switchyard_plugin_protocol::{DeliveryResult, HealthReport, PluginFrame};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::{Airtime, Capabilities, Health, Inbound, outbox::Submission};

/// Messages without a verdict take one place each, and one more for every `PLACE_BYTES`: 32 MiB in all.
const PLACES: usize = 4096;
const PLACE_BYTES: usize = 8 << 10;

/// What the adapter asks of the link. The channel needs no bound of its own: submissions hold places, results answer
/// open deliveries, and the link takes the rest at every turn.
pub(crate) enum Command {
    Submit(Submission),
    Answer(DeliveryResult),
    Report(HealthReport),
    Gauges(BTreeMap<String, f64>),
    Release,
}

/// Bounds what waits for a verdict. Emergencies and checkpoints have their own, so that a node that is full of
/// ordinary messages holds up neither an emergency nor an adapter that is opening its backend.
#[derive(Clone)]
pub(crate) struct Room {
    ordinary: Arc<Semaphore>,
    emergency: Arc<Semaphore>,
    checkpoints: Arc<Semaphore>,
}

impl Default for Room {
    fn default() -> Self {
        let places = || Arc::new(Semaphore::new(PLACES));
        Self { ordinary: places(), emergency: places(), checkpoints: places() }
    }
}

/// Hands messages and reports to the node. Clones share one connection.
#[derive(Clone)]
pub struct Node {
    pub(crate) commands: mpsc::UnboundedSender<Command>,
    pub(crate) room: Room,
    pub(crate) draining: CancellationToken,
}

impl Node {
    /// Queues a message, waiting while the node is too far behind. Messages reach the node in the order of these
    /// calls, emergencies first, and are sent again after a reconnect until it has given its verdict.
    pub async fn submit(&self, message: Inbound) -> Receipt {
        let room = if message.is_emergency() { &self.room.emergency } else { &self.room.ordinary };
        self.reserve_in(room, message.credit_bytes()).await.submit(message)
    }

    /// Waits for room for an ordinary message of that size. Unlike [`submit`](Self::submit) it owns no message, so it
    /// loses nothing when it is cancelled in a `select!`.
    pub async fn reserve(&self, bytes: usize) -> Slot {
        self.reserve_in(&self.room.ordinary, bytes).await
    }

    /// As [`reserve`](Self::reserve), for an emergency.
    pub async fn reserve_emergency(&self, bytes: usize) -> Slot {
        self.reserve_in(&self.room.emergency, bytes).await
    }

    async fn reserve_in(&self, room: &Arc<Semaphore>, bytes: usize) -> Slot {
        let places = (1 + bytes / PLACE_BYTES).min(PLACES) as u32;
        // Acquiring fails only on a closed semaphore, and these are never closed.
        Slot { places: room.clone().acquire_many_owned(places).await.ok(), commands: self.commands.clone() }
    }

    /// Has the node keep `value` for whichever copy of the adapter holds the lane next, once every earlier message is
    /// stored. `None` deletes the key.
    pub async fn checkpoint(&self, key: impl Into<String>, value: Option<String>) -> Receipt {
        let slot = self.reserve_in(&self.room.checkpoints, value.as_ref().map_or(0, String::len)).await;
        slot.queue(PluginFrame::Checkpoint { seq: 0, key: key.into(), value })
    }

    /// The backend is open and works. The node sends nothing before this, or a [`report`](Self::report).
    pub fn healthy(&self) {
        self.report(Health::Healthy, None, None);
    }

    /// `detail` is for operators, and must hold no content or native identifier. `capabilities` replace those of
    /// [`Adapter::describe`](crate::Adapter::describe), for limits that only the backend knows.
    pub fn report(&self, state: Health, detail: Option<String>, capabilities: Option<Capabilities>) {
        self.send(Command::Report(HealthReport { state, detail, capabilities, airtime: None }));
    }

    /// A [`report`](Self::report) with what a radio's messages cost. Make it the first, so that the node sends nothing
    /// outside its budget.
    pub fn on_air(&self, state: Health, detail: Option<String>, capabilities: Capabilities, airtime: Airtime) {
        let (capabilities, airtime) = (Some(capabilities), Some(airtime));
        self.send(Command::Report(HealthReport { state, detail, capabilities, airtime }));
    }

    /// Replaces the adapter's gauges.
    pub fn gauges<'a>(&self, gauges: impl IntoIterator<Item = (&'a str, f64)>) {
        self.send(Command::Gauges(gauges.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()));
    }

    /// Drains and gives up the lane, until [`Adapter::wants_lane`](crate::Adapter::wants_lane).
    pub fn release(&self) {
        self.send(Command::Release);
    }

    /// Resolves when the adapter should finish what is open and return.
    pub async fn draining(&self) {
        self.draining.cancelled().await;
    }

    pub fn is_draining(&self) -> bool {
        self.draining.is_cancelled()
    }

    fn send(&self, command: Command) {
        // The link is gone only when the process is ending.
        self.commands.send(command).ok();
    }
}

/// Room for one message.
pub struct Slot {
    places: Option<OwnedSemaphorePermit>,
    commands: mpsc::UnboundedSender<Command>,
}

impl Slot {
    pub fn submit(self, mut message: Inbound) -> Receipt {
        // The node needs one or the other to recognise a message that is sent again.
        if message.id.as_deref().is_none_or(str::is_empty) && message.created_at.is_none() {
            message.id = Some(Uuid::now_v7().simple().to_string());
        }
        self.queue(PluginFrame::Inbound(Box::new(message)))
    }

    fn queue(self, frame: PluginFrame) -> Receipt {
        let (verdict, receipt) = oneshot::channel();
        self.commands.send(Command::Submit(Submission { frame, verdict, _places: self.places })).ok();
        Receipt(Some(receipt))
    }
}

/// The node's last word on a message. After any of them, acknowledge the message upstream.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    /// Committed. A checkpoint has no `message_id`.
    Accepted { message_id: Option<String> },
    /// An earlier copy was committed, under this id.
    Duplicate { message_id: Option<String> },
    /// Never to be accepted, for a reason such as `NO_ROUTE`. An operator can look it up by `message_id`.
    Refused { reason: String, detail: Option<String>, message_id: Option<String> },
    /// The node lacks the extension. A message was written to its socket; a checkpoint is kept only in this process.
    Unconfirmed,
}

/// Resolves to the [`Verdict`], and without one never resolves. Dropping it does not withdraw the message.
#[derive(Debug)]
pub struct Receipt(Option<oneshot::Receiver<Verdict>>);

impl Future for Receipt {
    type Output = Verdict;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Verdict> {
        let Some(receiver) = &mut self.0 else { return Poll::Pending };
        let verdict = ready!(Pin::new(receiver).poll(context));
        self.0 = None;
        verdict.map_or(Poll::Pending, Poll::Ready)
    }
}
