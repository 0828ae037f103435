//! From claimed deliveries to what leaves the node: review, look up, render, and spend the budget.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use switchyard_api::AttachmentForm;
use switchyard_model::{
    COMMAND_ADAPTER, DeliveryId, Endpoint, Envelope, IdentityMode, MessageId, Presentation, Priority, Reason,
    RetryPolicy, Trail,
};
use switchyard_routing::{
    Cost, LONGEST_DEFERRAL, Names, Outlet, Rendered, StampOf, Subject, Waiting, Withheld, World, after, fit_for_peer,
    is_amendment, render, retry_delay, shed_missing_attachment,
};
use switchyard_store::{Ready, Result, Verdict};

use crate::{
    Engine, NativeSubject, Served, Whole, budgets::Bill, catalog::stamp, is_unset, lane::Parts, saying::addressee,
};

/// A delivery as its destination may see it. It holds no native identity but the destination's own.
pub struct Dispatch {
    pub id: DeliveryId,
    pub message_id: MessageId,
    pub route: Arc<str>,
    pub destination: Endpoint,
    /// Set if it is for one person on the destination's network, and not for the endpoint.
    pub recipient: Option<String>,
    /// Who wrote it, if that was on the destination's own adapter.
    pub author: Option<String>,
    pub content: Rendered,
    pub priority: Priority,
    pub received_at: Timestamp,
    pub expires_at: Timestamp,
    pub reply_to: Option<MessageId>,
    /// Set if the destination is to answer in its own way.
    pub native_subject: Option<NativeSubject>,
    pub trail: Trail,
    /// In the lanes of chat commands and of peers, where `content` is empty.
    pub whole: Option<Box<Whole>>,
    pub(crate) bill: Option<Arc<Bill>>,
}

/// Why a delivery does not go now.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stop {
    GivenUp(Reason),
    /// It waits by itself, and others go on.
    Deferred(Timestamp, Reason),
    /// All that goes to its endpoint waits, in order.
    BudgetSpent {
        wait: Duration,
        stops_emergencies: bool,
    },
    /// Deliveries that came before it have just been freed, so it goes back behind them.
    Overtaking,
}

impl Stop {
    pub(crate) fn verdict(self) -> Verdict {
        match self {
            Self::GivenUp(reason) => Verdict::Abandon(reason),
            Self::Deferred(until, reason) => Verdict::Defer(Some(until), reason),
            Self::BudgetSpent { .. } => Verdict::Defer(None, Reason::RateLimited),
            Self::Overtaking => Verdict::Defer(None, Reason::Held),
        }
    }

    pub(crate) fn deferred(until: Option<Timestamp>, reason: Reason) -> Self {
        Self::Deferred(until.unwrap_or(Timestamp::MAX).min(after(Timestamp::now(), LONGEST_DEFERRAL)), reason)
    }
}

pub(crate) type Dispatched = std::result::Result<Dispatch, Stop>;

/// Where dispatches are bound.
#[derive(Clone, Copy)]
pub(crate) struct Way<'a> {
    pub(crate) served: &'a Served,
    pub(crate) outlet: Outlet,
    pub(crate) attachments: AttachmentForm,
    /// What earlier attempts delivered of split texts.
    pub(crate) parts: Option<&'a Parts>,
}

/// Of the parts that no earlier attempt delivered.
fn cost_of(id: DeliveryId, content: &Rendered, earlier: Option<&Parts>) -> Cost {
    let unsent = earlier.map_or_else(|| (1..).zip(&content.parts).collect(), |parts| parts.unsent(id, &content.parts));
    let bytes =
        unsent.iter().map(|(_, part)| part.len() as u64).chain(content.attachments.iter().map(|file| file.size));
    Cost { messages: unsent.len() as u64, bytes: bytes.sum() }
}

/// Of what its policies and its link let cross. One in transit crosses as it came.
fn cost_to_a_peer(Whole { envelope, presentation }: &Whole, outlet: Outlet) -> Cost {
    let mut crossing = envelope.clone();
    if crossing.passage.as_ref().is_none_or(|passage| passage.is_opened()) {
        let _the_link_refuses_it = fit_for_peer(&mut crossing, presentation, outlet);
    }
    Cost { messages: 1, bytes: crossing.size() }
}

/// A deadline that says no more of the time of arrival than the message's own time does.
fn coarse_deadline(deadline: Timestamp, presentation: &Presentation) -> Timestamp {
    let step = presentation.timestamp_precision.map_or(0, |step| step.get().as_millis() as i64);
    let Some(excess) = deadline.as_millisecond().checked_rem_euclid(step) else { return deadline };
    let earlier = deadline.as_millisecond() - excess;
    let coarse = if earlier > Timestamp::now().as_millisecond() { earlier } else { earlier + step };
    Timestamp::from_millisecond(coarse).unwrap_or(deadline)
}

impl Engine {
    /// What becomes of each of `claimed`, in order. After a failure it can be repeated, at worst at a second charge.
    pub(crate) async fn dispatch(&self, way: Way<'_>, claimed: &[(&Endpoint, &Ready)]) -> Result<Vec<Dispatched>> {
        let mut dispatched = Vec::with_capacity(claimed.len());
        for (destination, ready) in claimed {
            dispatched.push(self.dispatch_one(way, destination, ready).await?);
        }
        self.spend_budgets(&mut dispatched).await?;
        let demoted = dispatched.iter().flatten().map(|dispatch| u64::from(dispatch.content.demoted));
        self.metrics.demoted.inc_by(demoted.sum());
        Ok(dispatched)
    }

    async fn dispatch_one(&self, way: Way<'_>, lane_destination: &Endpoint, ready: &Ready) -> Result<Dispatched> {
        let (Way { served, outlet, .. }, now, give_up) =
            (way, Timestamp::now(), |reason| Ok(Err(Stop::GivenUp(reason))));
        if ready.expires_at <= now {
            return give_up(Reason::TtlExpired);
        }
        let Ok(mut envelope) = self.keys.open_envelope(ready.message_id, &ready.sealed) else {
            return give_up(Reason::Unreadable);
        };
        if is_unset(envelope.received_at) && !is_unset(now) {
            // It came before the clock was set, and this is the first time that is known to be true.
            envelope.created_at = if is_unset(envelope.created_at) { now } else { envelope.created_at };
            envelope.received_at = now;
        }
        let (destination, recipient) = addressee(&ready.route, lane_destination, &envelope);
        if recipient.is_some() && !outlet.direct {
            return give_up(Reason::UnsupportedCapability);
        }
        let (world, route, recorded) = (self.world(served), &*ready.route, ready.presentation.as_deref());
        let waiting =
            Waiting { envelope: &envelope, route, destination: &destination, priority: ready.priority, recorded };
        let cleared = match served.routes.review(waiting, &world, now) {
            Ok(cleared) => cleared,
            Err(Withheld::Refused(reason)) => return give_up(reason),
            Err(Withheld::Held { until }) => return Ok(Err(Stop::deferred(until, Reason::Held))),
        };
        let presentation = &cleared.treatment.presentation;

        let mut names = Names { route, alias: world.alias(&envelope, route), linked: None, subject: None };
        if presentation.identity_mode == IdentityMode::Linked && envelope.vouched.authenticated {
            names.linked = self.linked_name(envelope.source.adapter(), &envelope.sender).await?;
        }
        let mut native_subject = None;
        // A program gets the message's own id.
        let is_program = destination.is_api() || destination.is_drop();
        match envelope.reply_to {
            Some(_) if destination.is_fed() || is_program && !is_amendment(&envelope.kind) => {
                names.subject = Some(Subject { has_native_id: true, ..Subject::default() });
            }
            Some(id) => {
                let lookup = self.subject(served, &envelope, id, route, &destination);
                (names.subject, native_subject) = Box::pin(lookup).await?;
                names.subject.iter_mut().for_each(|subject| subject.has_native_id |= is_program);
            }
            None => {}
        }

        let route_stamp =
            served.routes.get(route).map_or_else(|| stamp(&self.keys, StampOf::Route(route)), |it| it.stamp);
        let stamps = [stamp(&self.keys, StampOf::Source(&envelope.source)), route_stamp];
        let trail = envelope.trail.extended(stamps.map(|stamp| stamp.mark(rand::random())));
        let (message_id, received_at, reply_to) = (envelope.public_id(), envelope.received_at, envelope.reply_to);
        let author = (envelope.source.adapter() == destination.adapter()).then(|| envelope.sender.clone());
        let mut whole = None;
        let rendered = if destination.is_fed() || destination.adapter() == COMMAND_ADAPTER {
            whole = Some(Box::new(Whole { envelope, presentation: presentation.clone() }));
            Ok(Rendered::default())
        } else if envelope.attachments.is_empty() {
            render(envelope, presentation, outlet, &names)
        } else {
            Box::pin(self.render_with_attachments(envelope, presentation, way, &names)).await?
        };
        let content = match rendered {
            Ok(content) => content,
            Err(reason) => return give_up(reason),
        };
        let draws: Vec<_> = cleared.charges.into_iter().map(|charge| self.draw("egress", charge)).collect();
        let bill = (!draws.is_empty()).then(|| {
            Arc::new(Bill {
                draws,
                cost: match &whole {
                    Some(whole) => cost_to_a_peer(whole, outlet),
                    None => cost_of(ready.id, &content, way.parts),
                },
            })
        });
        Ok(Ok(Dispatch {
            bill,
            id: ready.id,
            message_id,
            route: ready.route.clone(),
            destination,
            recipient,
            author,
            native_subject: native_subject.filter(|_| content.answers_natively),
            content,
            priority: ready.priority,
            received_at,
            expires_at: coarse_deadline(ready.expires_at, presentation),
            reply_to,
            trail,
            whole,
        }))
    }

    /// Reads only the attachments that cross. One that the store had no room for becomes a note.
    async fn render_with_attachments(
        &self,
        mut envelope: Envelope,
        presentation: &Presentation,
        way: Way<'_>,
        names: &Names<'_>,
    ) -> Result<std::result::Result<Rendered, Reason>> {
        let mut rendered = match render(envelope.clone(), presentation, way.outlet, names) {
            Ok(rendered) => rendered,
            refused => return Ok(refused),
        };
        let mut here = Vec::new();
        for mut file in std::mem::take(&mut rendered.attachments) {
            let is_here = match way.attachments {
                AttachmentForm::Inline => self.load(&mut file).await?,
                AttachmentForm::Reference => self.store.has_chunks(&file.chunks).await?,
            };
            if is_here { here.push(file) } else { shed_missing_attachment(&mut envelope, &file.chunks) }
        }
        let rendered = render(envelope, presentation, way.outlet, names);
        Ok(rendered.map(|rendered| Rendered { attachments: here, ..rendered }))
    }
}

/// What follows a failed attempt that may go better next time.
pub(crate) fn after_failure(policy: &RetryPolicy, attempt: u32, reason: Reason, not_before: Timestamp) -> Verdict {
    match retry_delay(policy, attempt, rand::random()) {
        Some(delay) => Verdict::RetryAt(after(Timestamp::now(), delay).max(not_before), reason),
        None if reason == Reason::PartlyDelivered => Verdict::Abandon(reason),
        None => Verdict::Abandon(Reason::RetryExhausted),
    }
}
