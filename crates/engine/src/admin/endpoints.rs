//! Reading an `api:` endpoint. No router holds its lane: each delivery is leased by itself, from any of them.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use base64::{Engine as _, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use switchyard_api::{
    Attachment, AttachmentForm, LeasedDelivery, Leases, MAX_BATCH, MAX_LEASE_SECS, MAX_WAIT_SECS, Pull, Pulled, Settled,
};
use switchyard_model::{API_ADAPTER, DeliveryId, Endpoint, Progress, Reason};
use switchyard_routing::{Outlet, Rendered, after};
use switchyard_store::{Leased, ReadSize, Verdict};
use tokio::time::{Instant, sleep_until};

use crate::{
    Dispatch, Engine, Error, Result,
    attachments::Content,
    dispatch::{Stop, Way, after_failure},
    error::in_range,
    events::Settlement,
};

/// An answer ends with the message that takes it past this.
const PULL_BYTES: usize = 4 << 20;

/// A delivery, and the time at which its lease ends.
type Lease = (DeliveryId, Timestamp);

fn parse_lease(text: &str) -> Option<Lease> {
    let (id, until) = text.split_once('.')?;
    Some((DeliveryId(id.parse().ok()?), Timestamp::from_millisecond(until.parse().ok()?).ok()?))
}

pub(super) fn endpoint(name: &str) -> Result<Endpoint> {
    Endpoint::new(API_ADAPTER, name).map_err(|error| Error::BadRequest(error.to_string()))
}

fn leased(engine: &Engine, dispatch: Dispatch, attempt: u32, until: Timestamp, form: AttachmentForm) -> LeasedDelivery {
    let attachment = |switchyard_model::Attachment { filename, mime, size, chunks, data }| {
        let reference = || engine.attachment_id(&Content { size, chunks, usable_until: Timestamp::UNIX_EPOCH });
        let (data, id) = match form {
            AttachmentForm::Inline => (Some(STANDARD.encode(data)), None),
            AttachmentForm::Reference => (None, Some(reference())),
        };
        Attachment { filename, mime, size: id.is_some().then_some(size), data, id }
    };
    let Rendered { sender, kind, mut parts, attachments, native, location, created_at, .. } = dispatch.content;
    let body = if parts.len() > 1 { parts.first().cloned() } else { parts.pop() };
    LeasedDelivery {
        lease: format!("{}.{}", dispatch.id, until.as_millisecond()),
        delivery_id: dispatch.id,
        message_id: dispatch.message_id,
        route: dispatch.route.to_string(),
        sender,
        kind,
        body: body.unwrap_or_default(),
        parts,
        location,
        priority: dispatch.priority,
        attempt,
        created_at,
        expires_at: dispatch.expires_at,
        reply_to: dispatch.reply_to,
        attachments: attachments.into_iter().map(attachment).collect(),
        native,
        trail: dispatch.trail.to_string(),
    }
}

impl Engine {
    /// Leases the head of the queue of `api:<name>`, waiting for it if asked to.
    pub async fn pull(&self, name: &str, pull: &Pull) -> Result<Pulled> {
        let endpoint = endpoint(name)?;
        let size = ReadSize { deliveries: in_range("max", pull.max as usize, 1, MAX_BATCH)?, bytes: PULL_BYTES };
        let lease = Duration::from_secs(in_range("lease_secs", pull.lease_secs, 1, MAX_LEASE_SECS)?.into());
        let deadline =
            Instant::now() + Duration::from_secs(in_range("wait_secs", pull.wait_secs, 0, MAX_WAIT_SECS)?.into());
        self.require_route_to(&endpoint).await?;

        let doorbell = self.doorbell(endpoint.lane());
        loop {
            // Made before the read, so that a commit during the read is not missed.
            let rung = doorbell.notified();
            let deliveries = self.lease_out(&endpoint, size, lease, pull.attachments).await?;
            if !deliveries.is_empty() || Instant::now() >= deadline || self.draining.is_cancelled() {
                return Ok(Pulled { deliveries });
            }
            tokio::select! {
                () = rung => {}
                () = sleep_until(deadline.min(Instant::now() + self.sweep_interval())) => {}
                () = self.draining.cancelled() => return Ok(Pulled { deliveries }),
            }
        }
    }

    pub async fn ack(&self, name: &str, leases: &Leases) -> Result<Settled> {
        self.answer_leases(name, leases, |_| Verdict::Delivered(Progress::DestinationAcknowledged)).await
    }

    pub async fn nack(&self, name: &str, leases: &Leases) -> Result<Settled> {
        let served = self.served();
        let retry = |leased: &Leased| {
            after_failure(&served.settings().retry, leased.attempt, Reason::SendFailed, Timestamp::MIN)
        };
        self.answer_leases(name, leases, retry).await
    }

    /// A reader that mistypes its endpoint is told, and does not wait for ever.
    pub(super) async fn require_route_to(&self, endpoint: &Endpoint) -> Result<()> {
        let is_routed = |served: &crate::Served| served.routes.names_destination(|named| named == endpoint);
        if is_routed(&self.served()) || is_routed(&*self.refresh().await?) {
            return Ok(());
        }
        // It may be in another router's file.
        let others = self.store.routers_besides(&self.router).await?;
        let served = self.served();
        if others.iter().flat_map(|router| &router.file_routes).any(|route| served.routes.get(route).is_none()) {
            return Ok(());
        }
        let is_doubled = endpoint.name().parse().is_ok_and(|inner: Endpoint| inner.is_api());
        let remedy = if is_doubled { "name it without api: in the path" } else { "add it to a route's destinations" };
        Err(Error::NotFound(format!("no route leads to {endpoint}; {remedy}")))
    }

    async fn lease_out(
        &self,
        endpoint: &Endpoint,
        size: ReadSize,
        lease: Duration,
        form: AttachmentForm,
    ) -> Result<Vec<LeasedDelivery>> {
        loop {
            let now = Timestamp::now();
            let until = Timestamp::from_millisecond(after(now, lease).as_millisecond()).unwrap_or(now);
            // If this fails after committing, the leases run out and nothing is lost.
            let taken = self.store.lease_out(endpoint, size, now, until).await?;
            let served = self.served();
            let max_attempts = served.settings().retry.max_attempts;
            let (tried, exhausted): (Vec<_>, Vec<_>) =
                taken.iter().map(|ready| (endpoint, ready)).partition(|(_, ready)| ready.attempts < max_attempts);
            let mut stopped: HashMap<_, _> =
                exhausted.iter().map(|(_, ready)| (ready.id, Stop::GivenUp(Reason::RetryExhausted))).collect();
            let way = Way { served: &served, outlet: Outlet::PROGRAM, attachments: form, parts: None };
            let mut deliveries = Vec::new();
            for (dispatched, (_, ready)) in self.dispatch(way, &tried).await?.into_iter().zip(&tried) {
                match dispatched {
                    Ok(dispatch) => deliveries.push(leased(self, dispatch, ready.attempts + 1, until, form)),
                    Err(stop) => drop(stopped.insert(ready.id, stop)),
                }
            }
            if !stopped.is_empty() {
                let leases: Vec<_> = stopped.keys().map(|&id| (id, until)).collect();
                let verdict = |leased: &Leased| {
                    stopped.get(&leased.id).map_or(Verdict::Requeue { counted: false }, |it| it.verdict())
                };
                self.settle_leases(endpoint, &leases, verdict).await?;
            }
            let is_saving = stopped.values().any(|stop| matches!(stop, Stop::BudgetSpent { .. }));
            if stopped.is_empty() || is_saving || !deliveries.is_empty() {
                return Ok(deliveries);
            }
        }
    }

    async fn answer_leases(
        &self,
        name: &str,
        Leases { leases }: &Leases,
        judge: impl Fn(&Leased) -> Verdict,
    ) -> Result<Settled> {
        in_range("the number of leases", leases.len(), 0, MAX_BATCH)?;
        let parse = |(index, text): (usize, &String)| {
            parse_lease(text)
                .ok_or_else(|| Error::BadRequest(format!("leases[{index}] is not a lease that a pull gave out")))
        };
        let parsed = leases.iter().enumerate().map(parse).collect::<Result<Vec<_>>>()?;
        let settled = self.settle_leases(&endpoint(name)?, &parsed, judge).await?;
        let stale =
            leases.iter().zip(&parsed).filter(|(_, lease)| !settled.contains(lease)).map(|(text, _)| text.clone());
        Ok(Settled { settled: settled.len() as u64, stale: stale.collect() })
    }

    async fn settle_leases(
        &self,
        endpoint: &Endpoint,
        leases: &[Lease],
        judge: impl Fn(&Leased) -> Verdict,
    ) -> Result<HashSet<Lease>> {
        let now = Timestamp::now();
        let settled = self.store.settle_leases(endpoint, leases, now, judge).await.map_err(Error::after_write)?;
        let count = |(leased, verdict): (Leased, Verdict)| {
            let (message, age) = (leased.message_id, now.duration_since(leased.created_at));
            self.report(Settlement { message, route: &leased.route, lane: endpoint.lane(), verdict, age });
            (leased.id, leased.until)
        };
        Ok(settled.into_iter().map(count).collect())
    }
}
