//! From a claimed delivery to what leaves the node.

use std::borrow::Cow;

use jiff::Timestamp;
use switchyard_model::{DeliveryId, Endpoint, MessageId, Presentation, Priority, Reason, RetryPolicy, Trail};
use switchyard_routing::{Outlet, Rendered, StampOf, after, render, retry_delay};
use switchyard_store::{Ready, Verdict};

use crate::{Engine, Served, catalog::stamp};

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
        let route = served.routes.get(&ready.route);
        let presentation = match route {
            Some(route) if served.presentations.get(&ready.route) == ready.presentation.as_ref() => {
                Cow::Borrowed(&route.presentation)
            }
            // The route has changed since, or the router that took the message has another file.
            _ => {
                let recorded = ready.presentation.as_deref().map_or(Ok(Presentation::default()), serde_json::from_str);
                let recorded = recorded.map_err(|_| Reason::Unreadable)?;
                Cow::Owned(route.map(|route| route.presentation.no_looser_than(&recorded)).unwrap_or(recorded))
            }
        };
        let route_stamp = route.map_or_else(|| stamp(&self.keys, StampOf::Route(&ready.route)), |route| route.stamp);
        let mut envelope = self.keys.open_envelope(ready.message_id, &ready.sealed).map_err(|_| Reason::Unreadable)?;
        let stamps = [stamp(&self.keys, StampOf::Source(&envelope.source)), route_stamp];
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
            trail: envelope.trail.extended(stamps.map(|stamp| stamp.mark(rand::random()))),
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
