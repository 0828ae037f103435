//! Reading an `api:` endpoint. No router holds its lane: each delivery is leased by itself, from any of them.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use base64::{Engine as _, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use switchyard_api::{
    Attachment, LeasedDelivery, Leases, MAX_BATCH, MAX_LEASE_SECS, MAX_WAIT_SECS, Pull, Pulled, Settled,
};
use switchyard_model::{API_ADAPTER, DeliveryId, Endpoint, Progress, Reason, Resource};
use switchyard_routing::{Outlet, after};
use switchyard_store::{Leased, ReadSize, Ready, Verdict};
use tokio::time::{Instant, sleep_until};

use crate::{Dispatch, Engine, Error, Result, dispatch::after_failure, error::in_range};

/// An answer ends with the message that takes it past this.
const PULL_BYTES: usize = 4 << 20;
const OUTLET: Outlet = Outlet { attachments: true, max_bytes: None };

/// A delivery, and the time at which its lease ends.
type Lease = (DeliveryId, Timestamp);

fn parse_lease(text: &str) -> Option<Lease> {
    let (id, until) = text.split_once('.')?;
    Some((DeliveryId(id.parse().ok()?), Timestamp::from_millisecond(until.parse().ok()?).ok()?))
}

pub(super) fn endpoint(name: &str) -> Result<Endpoint> {
    Endpoint::new(API_ADAPTER, name).map_err(|error| Error::BadRequest(error.to_string()))
}

fn leased(dispatch: Dispatch, ready: &Ready, until: Timestamp) -> LeasedDelivery {
    let attachment = |file: switchyard_model::Attachment| Attachment {
        data: STANDARD.encode(file.data),
        filename: file.filename,
        mime: file.mime,
    };
    LeasedDelivery {
        lease: format!("{}.{}", dispatch.id, until.as_millisecond()),
        delivery_id: dispatch.id,
        message_id: dispatch.message_id,
        route: ready.route.to_string(),
        sender: dispatch.content.sender,
        kind: dispatch.kind,
        body: dispatch.content.text,
        priority: dispatch.priority,
        attempt: ready.attempts + 1,
        created_at: dispatch.created_at,
        expires_at: dispatch.expires_at,
        reply_to: dispatch.reply_to,
        attachments: dispatch.content.attachments.into_iter().map(attachment).collect(),
        native: dispatch.content.native,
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
            let deliveries = self.lease_out(&endpoint, size, lease).await?;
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
        let is_routed = |served: &crate::Served| {
            let leads_here = |(_, resource): &(_, Resource)| matches!(resource, Resource::Route(route) if route.spec.destinations.contains(endpoint));
            served.resources.values().any(leads_here)
        };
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

    async fn lease_out(&self, endpoint: &Endpoint, size: ReadSize, lease: Duration) -> Result<Vec<LeasedDelivery>> {
        loop {
            let now = Timestamp::now();
            let until = Timestamp::from_millisecond(after(now, lease).as_millisecond()).unwrap_or(now);
            // If this fails after committing, the leases run out and nothing is lost.
            let taken = self.store.lease_out(endpoint, size, now, until).await?;
            let served = self.served();
            let (mut deliveries, mut hopeless) = (Vec::new(), HashMap::new());
            for ready in &taken {
                let exhausted = ready.attempts >= served.settings().retry.max_attempts;
                match if exhausted {
                    Err(Reason::RetryExhausted)
                } else {
                    self.dispatch(&served, endpoint, ready, OUTLET)
                } {
                    Ok(dispatch) => deliveries.push(leased(dispatch, ready, until)),
                    Err(reason) => drop(hopeless.insert(ready.id, reason)),
                }
            }
            if !hopeless.is_empty() {
                let leases: Vec<_> = hopeless.keys().map(|&id| (id, until)).collect();
                let give_up =
                    |leased: &Leased| Verdict::Abandon(hopeless.get(&leased.id).copied().unwrap_or(Reason::Unreadable));
                self.settle_leases(endpoint, &leases, give_up).await?;
            }
            if hopeless.is_empty() || !deliveries.is_empty() {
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
            self.metrics.count_verdict(verdict, &leased.route, now.duration_since(leased.created_at));
            (leased.id, leased.until)
        };
        Ok(settled.into_iter().map(count).collect())
    }
}
