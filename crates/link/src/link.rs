//! A started link: the caller's two handles, and the queues between them and the transport's task.

use std::{
    fmt,
    net::SocketAddr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use bytes::Bytes;
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};

use crate::{Class, Closed, MAX_FRAME_BYTES, framing::Framer, queues::Queues, sockets::canonical};

/// Below this much of a class, [`Sender::room`] returns.
const ROOM_BYTES: usize = 128 << 10;
/// Control frames are sent without waiting for room, so only this bounds them.
const MAX_CONTROL_BYTES: usize = 4 << 20;
/// With this much of a class received and not taken, the transport stops reading it.
const INBOUND_BYTES: usize = 256 << 10;
const FINISH_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a write may make no progress.
pub(crate) const STALL_TIMEOUT: Duration = Duration::from_secs(30);

/// Sends frames on a link.
#[derive(Clone)]
pub struct Sender(Arc<Link>);

impl Sender {
    /// Never blocks. Frames of one class arrive in order. Once the link is closed or finishing, they are dropped.
    pub fn send(&self, class: Class, frame: Bytes) {
        let mut state = self.0.lock();
        if !state.takes_frames() {
            return;
        }
        let queued = state.outbound.bytes(class);
        if frame.len() > MAX_FRAME_BYTES {
            self.0.close(state, Closed::Unsendable(frame.len()));
        } else if class == Class::Control && queued > MAX_CONTROL_BYTES {
            self.0.close(state, Closed::Backlog);
        } else {
            state.outbound.push(class, frame);
            drop(state);
            if queued == 0 {
                self.0.for_transport.notify_waiters();
            }
        }
    }

    /// Waits until little of that class is queued, or the link is closed.
    pub async fn room(&self, class: Class) {
        // Closing empties the queues.
        self.0.until(&self.0.for_senders, |state| state.outbound.bytes(class) < ROOM_BYTES).await;
    }

    /// Closes at once, and drops what is queued in both directions. On QUIC the peer learns the reason.
    pub fn close(&self, reason: &str) {
        self.0.close(self.0.lock(), Closed::ByUs(reason.to_owned()));
    }

    /// Writes what is queued, for a few seconds at most, and then closes. It goes on if the future is dropped.
    pub async fn finish(&self) {
        self.0.lock().is_finishing = true;
        self.0.for_transport.notify_waiters();
        self.0.until(&self.0.for_senders, |state| state.is_over).await;
    }

    /// The time since any byte of any frame last arrived. Time in which this side did not read, because the receiver
    /// was behind, is not held against the peer.
    pub fn silence(&self) -> Duration {
        let state = self.0.lock();
        let is_behind = Class::ALL.iter().any(|&class| state.is_inbound_full(class));
        if is_behind { Duration::ZERO } else { state.heard_at.elapsed() }
    }

    /// Follows a migration.
    pub fn remote(&self) -> SocketAddr {
        self.0.lock().remote.address()
    }
}

impl fmt::Debug for Sender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Sender").field(&self.remote()).finish()
    }
}

/// Receives a link's frames. Dropping it closes the link, though a [`Sender::finish`] that has begun is completed.
pub struct Receiver(Arc<Link>);

impl Receiver {
    /// The most urgent frame that has arrived; Noise does not carry classes, so there it is the oldest. Frames that
    /// arrived before the peer closed come before the error. Cancel-safe.
    pub async fn recv(&mut self) -> Result<Bytes, Closed> {
        // A busy link must not keep the caller's task from yielding.
        tokio::task::coop::consume_budget().await;
        loop {
            let changed = self.0.for_receiver.notified();
            if let Some(outcome) = self.try_recv() {
                return outcome;
            }
            changed.await;
        }
    }

    fn try_recv(&self) -> Option<Result<Bytes, Closed>> {
        let mut state = self.0.lock();
        let Some(class) = state.inbound.first_waiting(&Class::ALL) else {
            return state.closed.clone().filter(|_| !state.is_reading).map(Err);
        };
        let was_full = state.is_inbound_full(class);
        let frame = state.inbound.pop(class);
        if was_full && !state.is_inbound_full(class) {
            state.heard_at = Instant::now();
            self.0.for_transport.notify_waiters();
        }
        frame.map(Ok)
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        let state = self.0.lock();
        if !state.is_finishing {
            self.0.close(state, Closed::ByUs(String::new()));
        }
    }
}

impl fmt::Debug for Receiver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receiver").finish_non_exhaustive()
    }
}

pub(crate) enum Remote {
    Fixed(SocketAddr),
    Migrating(quinn::Connection),
}

impl Remote {
    pub(crate) fn address(&self) -> SocketAddr {
        canonical(match self {
            Self::Fixed(address) => *address,
            Self::Migrating(connection) => connection.remote_address(),
        })
    }
}

struct State {
    outbound: Queues,
    inbound: Queues,
    heard_at: Instant,
    remote: Remote,
    /// The first reason stands.
    closed: Option<Closed>,
    is_finishing: bool,
    /// Outlasts `closed` when the other end closed, until what it sent before has been read.
    is_reading: bool,
    /// The transport's task has ended.
    is_over: bool,
}

impl State {
    fn takes_frames(&self) -> bool {
        self.closed.is_none() && !self.is_finishing
    }

    fn is_inbound_full(&self, class: Class) -> bool {
        // After the end there is only what the transport has buffered, which is bounded.
        self.inbound.bytes(class) >= INBOUND_BYTES && self.closed.is_none()
    }

    fn stop_sending(&mut self, reason: Closed) -> Closed {
        self.outbound = Queues::default();
        self.closed.get_or_insert(reason).clone()
    }
}

pub(crate) struct Link {
    state: Mutex<State>,
    for_transport: Notify,
    for_senders: Notify,
    for_receiver: Notify,
}

impl Link {
    pub(crate) fn open(remote: Remote) -> (Sender, Receiver, Driven) {
        let link = Arc::new(Self {
            state: Mutex::new(State {
                outbound: Queues::default(),
                inbound: Queues::default(),
                heard_at: Instant::now(),
                remote,
                closed: None,
                is_finishing: false,
                is_reading: true,
                is_over: false,
            }),
            for_transport: Notify::new(),
            for_senders: Notify::new(),
            for_receiver: Notify::new(),
        });
        (Sender(link.clone()), Receiver(link.clone()), Driven(link))
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn until(&self, notify: &Notify, holds: impl Fn(&State) -> bool) {
        loop {
            let changed = notify.notified();
            if holds(&self.lock()) {
                return;
            }
            changed.await;
        }
    }

    fn close(&self, mut state: MutexGuard<'_, State>, reason: Closed) {
        state.stop_sending(reason);
        state.inbound = Queues::default();
        state.is_reading = false;
        drop(state);
        self.wake_all();
    }

    fn wake_all(&self) {
        self.for_transport.notify_waiters();
        self.for_senders.notify_waiters();
        self.for_receiver.notify_waiters();
    }
}

/// The transport's side of a link. Dropping it ends the link, however the task ends.
pub(crate) struct Driven(Arc<Link>);

impl Driven {
    /// Waits for something to write of `classes`. False when the link is finishing and all of it is written.
    pub(crate) async fn has_more(&self, framer: &Framer, classes: &[Class]) -> bool {
        let has_more = |state: &State| framer.is_mid_frame() || state.outbound.first_waiting(classes).is_some();
        self.0.until(&self.0.for_transport, |state| has_more(state) || state.is_finishing).await;
        has_more(&self.0.lock())
    }

    /// The oldest frame of the first of `classes` that has one.
    pub(crate) fn next_frame(&self, classes: &[Class]) -> Option<Bytes> {
        let mut state = self.0.lock();
        let class = state.outbound.first_waiting(classes)?;
        let had_room = state.outbound.bytes(class) < ROOM_BYTES;
        let frame = state.outbound.pop(class);
        if !had_room && state.outbound.bytes(class) < ROOM_BYTES {
            self.0.for_senders.notify_waiters();
        }
        frame
    }

    pub(crate) async fn inbound_room(&self, class: Class) {
        self.0.until(&self.0.for_transport, |state| !state.is_inbound_full(class)).await;
    }

    pub(crate) fn heard(&self) {
        self.0.lock().heard_at = Instant::now();
    }

    pub(crate) fn deliver(&self, class: Class, frame: Bytes) {
        let mut state = self.0.lock();
        if state.is_reading {
            let was_empty = state.inbound.bytes(class) == 0;
            state.inbound.push(class, frame);
            drop(state);
            if was_empty {
                self.0.for_receiver.notify_waiters();
            }
        }
    }

    /// Waits until the caller has closed the link, or its time for finishing is up.
    pub(crate) async fn abandoned(&self) -> Closed {
        let overdue = async {
            self.0.until(&self.0.for_transport, |state| state.is_finishing).await;
            sleep(FINISH_TIMEOUT).await;
        };
        tokio::select! {
            () = self.0.until(&self.0.for_transport, |state| !state.is_reading) => {}
            () = overdue => {}
        }
        Closed::ByUs(String::new())
    }

    /// Records why the link ends, and returns the reason that stands. Frames may still be delivered.
    pub(crate) fn stop_sending(&self, reason: Closed) -> Closed {
        let reason = self.0.lock().stop_sending(reason);
        self.0.wake_all();
        reason
    }
}

impl Drop for Driven {
    fn drop(&mut self) {
        let mut state = self.0.lock();
        state.stop_sending(Closed::Failed("its task was stopped".to_owned()));
        state.is_reading = false;
        state.is_over = true;
        // A sender that is kept must not keep the socket.
        state.remote = Remote::Fixed(state.remote.address());
        drop(state);
        self.0.wake_all();
    }
}
