//! From a claimed delivery to what leaves the node.

use std::borrow::Cow;

use jiff::Timestamp;
use switchyard_model::{DeliveryId, Endpoint, MessageId, Presentation, Priority, Reason, RetryPolicy, Trail};
use switchyard_routing::{MarkOf, Outlet, Rendered, after, render, retry_delay};
use switchyard_store::{Ready, Verdict};

use crate::{Engine, Served, catalog::mark};

/// A delivery as its destination may see it. It holds no native identity.
pub struct Dispatch {
    pub id: DeliveryId,
    pub message_id: MessageId,
    pub destination: Endpoint,
    pub kind: String,
    pub content: Rendered,
    pub priority: Priority,
    pub created_at: Timestamp,
    pub received_at: Timestamp,
    pub expires_at: Timestamp,
    pub reply_to: Option<MessageId>,
    pub trail: Trail,
}

impl Engine {
    /// Opens and renders a delivery, or says why it must be given up.
    pub(crate) fn dispatch(
        &self,
        served: &Served,
        destination: &Endpoint,
        ready: &Ready,
        outlet: Outlet,
    ) -> Result<Dispatch, Reason> {
        if ready.expires_at <= Timestamp::now() {
            return Err(Reason::TtlExpired);
        }
        // Today's route, so that tightening it covers what is queued. Otherwise it is in another router's file, or
        // in a generation that this router is about to see.
        let (presentation, route_mark) = match served.routes.get(&ready.route) {
            Some(route) => (Cow::Borrowed(&route.presentation), route.mark),
            None => {
                let recorded = ready.presentation.as_deref().map_or(Ok(Presentation::default()), serde_json::from_str);
                (Cow::Owned(recorded.map_err(|_| Reason::Unreadable)?), mark(&self.keys, MarkOf::Route(&ready.route)))
            }
        };
        let mut envelope = self.keys.open_envelope(ready.message_id, &ready.sealed).map_err(|_| Reason::Unreadable)?;
        Ok(Dispatch {
            id: ready.id,
            message_id: ready.message_id,
            destination: destination.clone(),
            kind: std::mem::take(&mut envelope.kind),
            priority: ready.priority,
            created_at: envelope.created_at,
            received_at: envelope.received_at,
            expires_at: ready.expires_at,
            reply_to: envelope.reply_to,
            trail: envelope.trail.extended([mark(&self.keys, MarkOf::Source(&envelope.source)), route_mark]),
            content: render(envelope, &presentation, outlet, |envelope| {
                self.keys.alias(envelope.source.adapter(), &envelope.sender, &ready.route)
            })?,
        })
    }
}

/// What follows a failed attempt that may go better next time.
pub(crate) fn after_failure(policy: &RetryPolicy, attempt: u32, reason: Reason, not_before: Timestamp) -> Verdict {
    match retry_delay(policy, attempt, rand::random()) {
        Some(delay) => Verdict::RetryAt(after(Timestamp::now(), delay).max(not_before), reason),
        None => Verdict::Abandon(Reason::RetryExhausted),
    }
}
