//! The protocol's state on one connection. It opens no socket and reads no clock.

use std::{collections::BTreeMap, time::Duration};

use bytes::BytesMut;
use switchyard_plugin_protocol::{
    Credit, FrameError, HealthReport, HelloAck, Lease, NodeFrame, PluginCodec, PluginFrame, SendDirect, SendOutcome,
    extension,
};
use tokio::{sync::mpsc, time::Instant};
use tokio_util::sync::CancellationToken;

use super::{LinkError, Memory};
use crate::{Deliveries, Delivery, Health, Lane, Node, Outbound, Verdict, ledger::Admission, node::Command};

const FIRST_LEASE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_LEASE: Duration = Duration::from_secs(3600);
/// With the time to close the connection, within the ten seconds that the node waits.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(8);
/// Nodes hide gauges that are ten minutes old.
const GAUGES_INTERVAL: Duration = Duration::from_secs(60);
/// One that does not fit is told at the node's next attempt.
const MAX_OVERDUE: usize = 4096;

/// The extensions that change what we may write or expect. The others only add keys, which is always safe.
struct Agreed {
    ack: bool,
    checkpoints: bool,
    health: bool,
    lease: bool,
    credit: Option<Credit>,
}

/// The SDK's end of a [`Lane`].
struct Backend {
    deliveries: mpsc::UnboundedSender<Delivery>,
    overdue: mpsc::Sender<i64>,
    draining: CancellationToken,
}

pub(crate) struct Session<'a> {
    memory: &'a mut Memory,
    stop: &'a CancellationToken,
    agreed: Agreed,
    codec: PluginCodec,
    replies: Vec<PluginFrame>,
    held: bool,
    lease_deadline: Option<Instant>,
    backend: Option<Backend>,
    /// Still true while the backend drains.
    backend_is_open: bool,
    backend_up_since: Option<Instant>,
    /// The backend has given some delivery a verdict since it was opened.
    backend_has_answered: bool,
    drain_deadline: Option<Instant>,
    /// We asked to drain, and sends may still be on their way.
    awaits_drain: bool,
    health: Option<HealthReport>,
    gauges: Option<BTreeMap<String, f64>>,
    gauges_due: Instant,
}

impl<'a> Session<'a> {
    pub(super) fn new(ack: &HelloAck, memory: &'a mut Memory, stop: &'a CancellationToken, now: Instant) -> Self {
        let has = |name| ack.extensions.iter().any(|confirmed| confirmed == name);
        let agreed = Agreed {
            ack: has(extension::ACK),
            checkpoints: has(extension::CHECKPOINTS) && has(extension::ACK) && has(extension::LEASE),
            health: has(extension::HEALTH),
            lease: has(extension::LEASE),
            credit: ack.credit.filter(|_| has(extension::CREDIT) && has(extension::ACK)),
        };
        Self {
            memory,
            stop,
            codec: PluginCodec::default(),
            replies: Vec::new(),
            held: !agreed.lease,
            lease_deadline: agreed.lease.then(|| now + FIRST_LEASE_TIMEOUT),
            agreed,
            backend: None,
            backend_is_open: false,
            backend_up_since: None,
            backend_has_answered: false,
            drain_deadline: None,
            awaits_drain: false,
            health: None,
            gauges: None,
            gauges_due: now + GAUGES_INTERVAL,
        }
    }

    pub(crate) fn is_held(&self) -> bool {
        self.held
    }

    pub(crate) fn is_superseded(&self) -> bool {
        self.memory.tenure.is_superseded()
    }

    /// The node has closed in good order, and so frees the lane.
    pub(super) fn released(&mut self) {
        self.memory.tenure.release();
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.drain_deadline.is_some()
    }

    pub(crate) fn is_drained(&self) -> bool {
        !self.held || !self.awaits_drain && self.memory.outbox.len() == 0 && self.memory.ledger.is_idle()
    }

    pub(crate) fn open_backend(&mut self) -> Lane {
        let (deliveries, queue) = mpsc::unbounded_channel();
        let (timed_out, overdue) = mpsc::channel(MAX_OVERDUE);
        let draining = CancellationToken::new();
        self.backend = Some(Backend { deliveries, overdue: timed_out, draining: draining.clone() });
        self.backend_is_open = true;
        self.backend_up_since = None;
        self.backend_has_answered = false;
        let (commands, room) = (self.memory.sender.clone(), self.memory.room.clone());
        Lane {
            node: Node { commands, room, draining: draining.clone() },
            deliveries: Deliveries { queue, overdue, draining },
            checkpoints: self.memory.checkpoints.clone(),
        }
    }

    /// How long ago the backend first reported that it works.
    pub(crate) fn worked_for(&self, now: Instant) -> Option<Duration> {
        self.backend_up_since.map(|since| now.duration_since(since))
    }

    pub(crate) fn has_answered(&self) -> bool {
        self.backend_has_answered
    }

    /// Called before the results of the dropped deliveries are taken, so that the node does not send them straight back.
    pub(crate) fn close_backend(&mut self, why: String) {
        self.wind_down();
        self.backend_is_open = false;
        self.report(HealthReport { state: Health::Down, detail: Some(why), capabilities: None, airtime: None });
    }

    /// It is we who want the connection to end.
    pub(super) fn stop(&mut self, now: Instant) {
        if self.agreed.lease {
            self.replies.push(PluginFrame::Drain);
            self.awaits_drain = true;
        }
        self.drain(now);
    }

    fn drain(&mut self, now: Instant) {
        self.drain_deadline.get_or_insert(now + DRAIN_TIMEOUT);
        self.wind_down();
    }

    fn wind_down(&mut self) {
        if let Some(backend) = self.backend.take() {
            backend.draining.cancel();
        }
    }

    pub(super) fn deadline(&self) -> Instant {
        [self.lease_deadline, self.drain_deadline].into_iter().flatten().fold(self.gauges_due, Instant::min)
    }

    pub(super) fn handle_deadline(&mut self, now: Instant) -> Result<(), LinkError> {
        if self.lease_deadline.is_some_and(|deadline| deadline <= now) {
            return Err(LinkError::Silent);
        }
        if self.drain_deadline.is_some_and(|deadline| deadline <= now) {
            return Err(LinkError::DrainTimeout);
        }
        self.write_gauges(now);
        Ok(())
    }

    pub(super) fn handle_frame(&mut self, frame: NodeFrame, now: Instant) -> Result<(), LinkError> {
        match frame {
            NodeFrame::Send(message) => self.handle_send(message, None, now),
            NodeFrame::SendDirect(SendDirect { corr, native_ref, body }) => {
                let message = Outbound { corr, kind: "text".to_owned(), body, ..Outbound::default() };
                self.handle_send(Box::new(message), Some(native_ref), now);
            }
            NodeFrame::InboundAck { acks } => acks.into_iter().for_each(|ack| self.memory.outbox.acknowledge(ack)),
            NodeFrame::Settled { corrs } => self.memory.ledger.settle(&corrs),
            NodeFrame::Lease(lease) => self.handle_lease(lease, now),
            NodeFrame::Ping => self.replies.push(PluginFrame::Pong),
            NodeFrame::Drain => {
                self.awaits_drain = false;
                self.drain(now);
            }
            NodeFrame::Shutdown => {
                self.stop.cancel();
                self.drain(now);
            }
            NodeFrame::Error { message } => return Err(LinkError::Dismissed(message)),
            NodeFrame::HelloAck(_) | NodeFrame::Unknown => {}
        }
        Ok(())
    }

    fn handle_lease(&mut self, lease: Lease, now: Instant) {
        if lease.held && !self.held && self.agreed.checkpoints {
            self.memory.checkpoints = lease.checkpoints;
        }
        self.held = lease.held;
        let ttl = Duration::from_millis(lease.ttl_ms).min(MAX_LEASE);
        self.lease_deadline = Some(now + ttl);
        if lease.held {
            self.memory.tenure.grant(ttl);
        } else {
            self.memory.tenure.deny(now);
        }
        self.replies.push(PluginFrame::Pong);
    }

    fn handle_send(&mut self, message: Box<Outbound>, person: Option<String>, now: Instant) {
        match self.memory.ledger.admit(&message, person.as_deref(), now) {
            Admission::New => {
                // With no backend to take it, it is dropped here, which answers `unavailable`.
                let delivery = Delivery::new(message, person, self.memory.sender.clone());
                if let Some(backend) = &self.backend {
                    backend.deliveries.send(delivery).ok();
                }
            }
            Admission::Open => {}
            Admission::Overdue => {
                if let Some(backend) = &self.backend {
                    backend.overdue.try_send(message.corr).ok();
                }
            }
            Admission::Answered(result) => self.replies.push(PluginFrame::DeliveryResult(result)),
        }
    }

    pub(super) async fn next_command(&mut self) -> Option<Command> {
        self.memory.commands.recv().await
    }

    pub(crate) fn take_commands(&mut self, now: Instant) {
        while let Ok(command) = self.memory.commands.try_recv() {
            self.handle_command(command, now);
        }
    }

    pub(super) fn handle_command(&mut self, command: Command, now: Instant) {
        match command {
            Command::Submit(submission) => self.memory.submit(submission),
            Command::Answer(result) => {
                self.backend_has_answered |= result.outcome != Some(SendOutcome::Unavailable);
                self.memory.ledger.answer(&result, now);
                self.replies.push(PluginFrame::DeliveryResult(result));
            }
            Command::Report(report) if self.backend_is_open => {
                if report.state != Health::Down {
                    self.backend_up_since.get_or_insert(now);
                }
                self.report(report);
            }
            Command::Release if !self.is_draining() => self.stop(now),
            Command::Report(_) | Command::Release => {}
            Command::Gauges(gauges) if self.gauges.as_ref() == Some(&gauges) => {}
            Command::Gauges(gauges) => {
                self.gauges = Some(gauges);
                self.write_gauges(now);
            }
        }
    }

    fn report(&mut self, report: HealthReport) {
        if self.agreed.health && self.health.as_ref() != Some(&report) {
            self.replies.push(PluginFrame::Health(report.clone()));
            self.health = Some(report);
        }
    }

    fn write_gauges(&mut self, now: Instant) {
        self.gauges_due = now + GAUGES_INTERVAL;
        self.replies.extend(self.gauges.clone().map(|gauges| PluginFrame::Gauges { gauges }));
    }

    pub(super) fn write_replies(&mut self, buffer: &mut BytesMut) {
        for frame in self.replies.drain(..) {
            if let Err(error) = self.codec.encode_ref(&frame, buffer) {
                tracing::warn!("cannot pass on a report of the adapter's: {error}");
            }
        }
    }

    /// Whether there was one that may go now.
    pub(super) fn write_submission(&mut self, buffer: &mut BytesMut) -> bool {
        if !self.held && !self.memory.submits_on_standby {
            return false;
        }
        let Some((seq, frame)) = self.memory.outbox.next(self.agreed.credit) else { return false };
        if matches!(frame, PluginFrame::Checkpoint { .. }) && !self.agreed.checkpoints {
            self.memory.outbox.resolve(seq, Verdict::Unconfirmed);
        } else if let Err(error) = self.codec.encode_ref(frame, buffer) {
            // The node would close every connection that carried it.
            tracing::warn!("refused a message of the adapter's: {error}");
            let reason = if matches!(error, FrameError::TooLarge { .. }) { "PAYLOAD_TOO_LARGE" } else { "MALFORMED" };
            let refusal = Verdict::Refused { reason: reason.into(), detail: Some(error.to_string()), message_id: None };
            self.memory.outbox.resolve(seq, refusal);
        }
        true
    }

    pub(super) fn flushed(&mut self) {
        if !self.agreed.ack {
            self.memory.outbox.resolve_written();
        }
    }
}

impl Drop for Session<'_> {
    /// Tells any task that the adapter spawned.
    fn drop(&mut self) {
        self.wind_down();
    }
}
