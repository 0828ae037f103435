//! Messages on their way out, and what became of them.

use std::{ops::Deref, time::Duration};

use jiff::Timestamp;
use switchyard_plugin_protocol::{DeliveryResult, SendOutcome};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::{DIRECT_PREFIX, Outbound, node::Command};

/// What the node wants sent, in its order.
pub struct Deliveries {
    pub(crate) queue: mpsc::UnboundedReceiver<Delivery>,
    pub(crate) overdue: mpsc::Receiver<i64>,
    pub(crate) draining: CancellationToken,
}

impl Deliveries {
    /// The next delivery that has not expired, or `None` once the adapter should finish. Cancelling it loses nothing.
    pub async fn next(&mut self) -> Option<Delivery> {
        loop {
            if let Attempt::First(delivery) = self.next_attempt().await? {
                return Some(delivery);
            }
        }
    }

    /// As [`next`](Self::next), for a backend that can lose a delivery without a word.
    pub async fn next_attempt(&mut self) -> Option<Attempt> {
        loop {
            let mut delivery = tokio::select! {
                delivery = self.queue.recv() => delivery?,
                Some(corr) = self.overdue.recv() => return Some(Attempt::Again { corr }),
            };
            if self.draining.is_cancelled() {
                // Handed back: a slow backend might still be sending it when the time to drain is up.
                drop(delivery);
            } else if delivery.has_expired() {
                delivery.finish(Outcome::expired());
            } else {
                delivery.outcome = Outcome::unavailable("the adapter gave no verdict");
                return Some(Attempt::First(delivery));
            }
        }
    }
}

/// What the node asks for.
pub enum Attempt {
    First(Delivery),
    /// The node has timed out an unfinished delivery and tries it again. Finishing that one answers every attempt.
    Again {
        corr: i64,
    },
}

/// One message to send, or one part of a split text. Dropped without [`finish`](Self::finish), it goes back to the node's queue.
pub struct Delivery {
    message: Box<Outbound>,
    person: Option<String>,
    /// What the node is told when this is dropped.
    outcome: Outcome,
    commands: mpsc::UnboundedSender<Command>,
}

impl Delivery {
    pub(crate) fn new(
        message: Box<Outbound>,
        person: Option<String>,
        commands: mpsc::UnboundedSender<Command>,
    ) -> Self {
        let outcome = Outcome::unavailable("the adapter did not begin it").on_air(Duration::ZERO);
        Self { message, person, outcome, commands }
    }

    /// For a direct message, the one person who may see it, as [`Inbound::sender`](crate::Inbound::sender) names them.
    /// Its `endpoint` is then empty. Only an adapter that declares `direct_messages` gets one.
    pub fn person(&self) -> Option<&str> {
        self.person.as_deref()
    }

    /// The one person that it is for: its [`person`](Self::person), or what follows [`DIRECT_PREFIX`] in its endpoint.
    pub fn direct_to(&self) -> Option<&str> {
        self.person().or_else(|| self.endpoint.strip_prefix(DIRECT_PREFIX))
    }

    pub fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(|deadline| deadline <= Timestamp::now())
    }

    pub fn finish(mut self, outcome: Outcome) {
        self.outcome = outcome;
    }
}

impl Deref for Delivery {
    type Target = Outbound;

    fn deref(&self) -> &Outbound {
        &self.message
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        let outcome = Outcome(std::mem::take(&mut self.outcome.0));
        self.commands.send(Command::Answer(outcome.answering(self.message.corr))).ok();
    }
}

/// What the network said, and no more. A `detail` is shown to operators: keep content and identifiers out of it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Outcome(DeliveryResult);

impl Outcome {
    /// The backend took it, and nobody confirmed more.
    pub fn sent() -> Self {
        Self::delivered(SendOutcome::Sent)
    }

    /// A broker, relay or next radio confirmed it.
    pub fn transport_acknowledged() -> Self {
        Self::delivered(SendOutcome::TransportAcknowledged)
    }

    /// The recipient confirmed it.
    pub fn destination_acknowledged() -> Self {
        Self::delivered(SendOutcome::DestinationAcknowledged)
    }

    /// This attempt failed and counts. The next follows the node's retry schedule.
    pub fn retry(detail: impl Into<String>) -> Self {
        Self::failed(SendOutcome::Retry, detail.into())
    }

    /// As [`retry`](Self::retry), when some of a group have it. The endpoint is not paused for those who have not.
    pub fn partly_delivered(detail: impl Into<String>) -> Self {
        Self::retry(detail).because("PARTLY_DELIVERED")
    }

    /// The backend is down. The attempt does not count, and the message keeps its place.
    pub fn unavailable(detail: impl Into<String>) -> Self {
        Self::failed(SendOutcome::Unavailable, detail.into())
    }

    /// It can never succeed, and is dead-lettered with `reason`, such as `DESTINATION_UNKNOWN`.
    pub fn rejected(reason: &str, detail: impl Into<String>) -> Self {
        Self::failed(SendOutcome::Rejected, detail.into()).because(reason)
    }

    /// Why it waits, for its trace: a reason such as `IDENTITY_INVALID`.
    #[must_use]
    pub fn because(self, reason: &str) -> Self {
        Self(DeliveryResult { reason: Some(reason.to_owned()), ..self.0 })
    }

    /// The least time to wait before a retry. With it, an `unavailable` message waits by itself, and others go on.
    #[must_use]
    pub fn after(self, wait: Duration) -> Self {
        Self(DeliveryResult { retry_after_ms: Some(wait.as_millis().try_into().unwrap_or(u64::MAX)), ..self.0 })
    }

    /// The id that the network gave the message, so that replies to it can be matched.
    #[must_use]
    pub fn with_native_id(self, id: impl Into<String>) -> Self {
        Self(DeliveryResult { native_id: Some(id.into()), ..self.0 })
    }

    /// For how long the radio transmitted it. Without this, it is charged the most that its tariff allows.
    #[must_use]
    pub fn on_air(self, time: Duration) -> Self {
        Self(DeliveryResult { airtime_ms: Some(time.as_micros().div_ceil(1000) as u64), ..self.0 })
    }

    pub fn is_delivered(&self) -> bool {
        self.0.delivered
    }

    pub(crate) fn expired() -> Self {
        Self::rejected("TTL_EXPIRED", "it expired while it waited in the adapter").on_air(Duration::ZERO)
    }

    pub(crate) fn answering(self, corr: i64) -> DeliveryResult {
        DeliveryResult { corr, ..self.0 }
    }

    fn delivered(outcome: SendOutcome) -> Self {
        Self(DeliveryResult { delivered: true, outcome: Some(outcome), ..DeliveryResult::default() })
    }

    fn failed(outcome: SendOutcome, detail: String) -> Self {
        Self(DeliveryResult { outcome: Some(outcome), detail: Some(detail), ..DeliveryResult::default() })
    }
}
