//! A lane: the queue of one adapter, run by the router that has its connection.
//!
//! [`Engine::open_lane`] wins the lease and starts the lane. Its user then reads [`Lane::events`], passes answers to
//! [`LaneHandle::answer`], and at last calls [`Lane::close`].

mod air;
mod checkpoints;
mod driver;
mod flights;
mod lease;
mod parts;
mod queue;

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use switchyard_api::PluginStatus;
use switchyard_model::{DeliveryId, Progress, Reason, TransportLimits};
use switchyard_routing::{Outlet, airtime::Tariffs};
use tokio::{
    sync::{mpsc, oneshot, watch},
    time::Instant,
};

pub(crate) use self::parts::Parts;
pub use self::parts::part_id;
use crate::{Dispatch, Engine, Error, Result, lock};

/// Room for every answer that an adapter can owe, so that it never blocks on writing one.
const WAITING_ANSWERS: usize = 1 << 16;
const WAITING_EVENTS: usize = 4;

/// What the adapter can take just now.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Link {
    pub outlet: Outlet,
    /// Whether each part of a split text is sent and answered by itself.
    pub sends_parts: bool,
    /// Unanswered sends to each endpoint.
    pub window: usize,
    /// Further ones that only emergencies may use, whatever the size of the others.
    pub emergency_window: usize,
    pub send_timeout: Duration,
    /// While false nothing is sent, and no attempt is spent.
    pub backend_up: bool,
    /// Once set, nothing more is sent.
    pub draining: bool,
    /// With these its airtime is budgeted, and `window` is for all of its endpoints together.
    pub tariffs: Option<Arc<Tariffs>>,
}

/// What an adapter that reports `status` can take over its transport. One that has reported nothing takes text.
pub fn outlet_of(status: &PluginStatus, transport: TransportLimits) -> Outlet {
    let Some(can) = &status.capabilities else { return Outlet::TEXT.within(transport) };
    // Only that extension's fields carry a position, or say what is answered.
    let has_envelope = status.extensions.iter().any(|extension| extension == "envelope");
    let outlet = Outlet {
        attachments: can.attachments,
        location: can.location && has_envelope,
        reactions: can.reactions && has_envelope,
        edits: can.edits && has_envelope,
        replies: can.replies && has_envelope,
        direct: can.direct_messages,
        max_bytes: can.max_payload.and_then(|bytes| bytes.try_into().ok()),
        ..Outlet::TEXT
    };
    outlet.within(transport)
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Answer {
    pub id: DeliveryId,
    pub outcome: Outcome,
    /// The id that the network gave a delivered message.
    pub native_id: Option<String>,
    /// For how long it was on the air, if that is known.
    pub airtime_ms: Option<u64>,
}

impl Answer {
    pub fn of(id: DeliveryId, outcome: Outcome) -> Self {
        Self { id, outcome, native_id: None, airtime_ms: None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Delivered(Progress),
    /// It may go better next time, but not sooner than `after`.
    Retry {
        reason: Reason,
        after: Duration,
    },
    /// The backend is down, which is no fault of the message.
    Unavailable,
    /// It lacks something, and waits by itself for [`Engine::release_held`].
    Held,
    /// A rate further on has no room for it. It waits by itself for so long, at no cost in attempts.
    Limited(Duration, Reason),
    /// It has been moved to another lane's queue, and is no longer this one's to settle.
    Moved,
    Rejected(Reason),
}

pub struct Sending {
    pub dispatch: Dispatch,
    /// The parts to send, by number, each under its [`part_id`]. With none, it goes whole under its own id.
    pub parts: Vec<u8>,
}

pub enum LaneEvent {
    /// These are claimed. Each, or each of its parts, needs an [`Answer`].
    Send(Vec<Sending>),
    /// The answers to these are committed.
    Settled(Vec<DeliveryId>),
    /// The link is draining, and no `Send` follows.
    Quiet,
    /// After `Quiet`: every send has been answered and settled.
    Idle,
}

pub struct Lane {
    /// Ends when the lease is lost.
    pub events: mpsc::Receiver<LaneEvent>,
    /// Until when no other router can have the lane. It changes at each renewal, and ends when the lease is lost.
    pub lease: watch::Receiver<Instant>,
    pub handle: LaneHandle,
    /// What the adapter had stored when the lane was won.
    pub checkpoints: BTreeMap<String, String>,
    closed: oneshot::Receiver<()>,
}

#[derive(Clone)]
pub struct LaneHandle {
    answers: mpsc::Sender<Answer>,
    link: watch::Sender<Link>,
    report: watch::Sender<PluginStatus>,
    owed_answers: Arc<AtomicBool>,
}

impl LaneHandle {
    /// An answer about anything that this lane did not send is ignored.
    pub async fn answer(&self, answer: Answer) {
        let _lane_closed = self.answers.send(answer).await;
    }

    /// Whether any send is unanswered.
    pub fn awaits_answers(&self) -> bool {
        self.owed_answers.load(Ordering::Relaxed)
    }

    /// Says what the adapter can take now, and what every router should report about it.
    pub fn describe(&self, link: Link, report: PluginStatus) {
        self.link.send_if_modified(|current| std::mem::replace(current, link) != *current);
        self.report.send_modify(|current| {
            *current =
                PluginStatus { connected: true, router: current.router.take(), airtime: current.airtime, ..report };
        });
    }
}

impl Lane {
    /// Settles what has been answered, puts the rest back in the queue, and frees the lane for the next holder.
    pub async fn close(self) {
        drop(self.events);
        let _finished = self.closed.await;
    }
}

impl Engine {
    /// `None` means that another connection has the lane, on this router or another.
    pub async fn open_lane(&self, adapter: &str, link: Link, mut report: PluginStatus) -> Result<Option<Lane>> {
        let Some(mut inbox) = self.reserve_inbox(adapter) else { return Ok(None) };
        let name: Arc<str> = adapter.into();
        let Some(lease) = lease::Lease::acquire(self, name.clone()).await.map_err(Error::after_write)? else {
            return Ok(None);
        };
        let checkpoints = self.load_checkpoints(adapter).await?;

        (report.connected, report.router) = (true, Some(self.router.clone()));
        let (answers, answered) = mpsc::channel(WAITING_ANSWERS);
        let (emit, events) = mpsc::channel(WAITING_EVENTS);
        let (close, closed) = oneshot::channel::<()>();
        let handle = LaneHandle {
            answers,
            link: watch::Sender::new(link),
            report: watch::Sender::new(report),
            owed_answers: Arc::default(),
        };
        let report = handle.report.subscribe();
        lock(&self.adapters).attached.insert(adapter.to_owned(), report.clone());
        let valid_until = lease.watch();

        let (engine, listening) = (self.clone(), inbox.listen());
        let mut driver = driver::Driver::new(self.clone(), name.clone(), &lease, &handle, answered);
        self.spawn(async move {
            // Each of these may be dropped at any await: the driver keeps its state consistent across them.
            tokio::select! {
                () = driver.run(&mut inbox.receiver, &emit) => {}
                () = emit.closed() => {}
                () = lease.keep(report) => tracing::warn!(adapter = &*name, "lost the lane's lease"),
                () = engine.roll_call.cut_off.notified() => {
                    tracing::warn!(adapter = &*name, "gave up the lane, since Postgres and NATS are both out of reach");
                }
                () = listening => {}
            }
            drop(emit);
            lock(&engine.adapters).attached.remove(&*name);
            driver.finish().await;
            drop((inbox, close));
        });
        Ok(Some(Lane { events, lease: valid_until, handle, checkpoints, closed }))
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use switchyard_model::{MessageId, Priority};
    use switchyard_store::Ready;

    use super::*;

    pub(crate) fn ready(id: i64, priority: Priority) -> Ready {
        Ready {
            id: DeliveryId(id),
            message_id: MessageId(uuid::Uuid::from_u128(id as u128)),
            route: "r".into(),
            presentation: None,
            priority,
            expires_at: jiff::Timestamp::constant(2_000_000_000, 0),
            attempts: 0,
            sealed: vec![0; 100].into(),
            attached_bytes: 0,
        }
    }
}
