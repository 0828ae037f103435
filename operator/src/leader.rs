//! Leader election on a Lease. Expiry is counted on this replica's own clock, so clocks need not agree.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::Api;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout, timeout_at},
};

use crate::{Context, OPERATOR, in_time, refusal};

/// How long the others wait for a silent holder.
const LEASE: Duration = Duration::from_secs(15);
/// How long the holder acts on one renewal. The rest is for its calls in flight.
const AUTHORITY: Duration = Duration::from_secs(10);
const RENEW_INTERVAL: Duration = Duration::from_secs(3);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// One unbroken hold of the Lease.
pub(crate) struct Term(watch::Receiver<Instant>);

impl Term {
    /// False at once in a process that was frozen, before any timer has fired.
    pub(crate) fn is_current(&self) -> bool {
        Instant::now() < *self.0.borrow()
    }
}

pub(crate) struct Election {
    context: Arc<Context>,
    leases: Api<Lease>,
    /// The latest state of the Lease, and when it was first seen.
    seen: Option<(LeaseSpec, Instant)>,
    leads_until: watch::Sender<Instant>,
}

impl Election {
    pub(crate) fn new(context: Arc<Context>) -> Self {
        let leases = Api::namespaced(context.client.clone(), &context.namespace);
        Self { context, leases, seen: None, leads_until: watch::Sender::new(Instant::now()) }
    }

    pub(crate) async fn win(&mut self) -> Term {
        let mut is_failing = false;
        loop {
            match self.claim().await {
                Ok(true) => break,
                Ok(false) => is_failing = false,
                Err(error) if !std::mem::replace(&mut is_failing, true) => {
                    tracing::warn!("cannot run for the Lease: {error:#}");
                }
                Err(_) => {}
            }
            sleep(RETRY_INTERVAL).await;
        }
        tracing::info!(identity = self.context.identity, "leading");
        self.context.metrics.leader.set(1);
        Term(self.leads_until.subscribe())
    }

    /// Renews the Lease, and returns when it can no longer be trusted.
    pub(crate) async fn keep(&mut self) {
        let mut pause = RENEW_INTERVAL;
        loop {
            let deadline = *self.leads_until.borrow();
            let renew = async {
                sleep(pause).await;
                self.claim().await
            };
            pause = match timeout_at(deadline, renew).await {
                Ok(Ok(true)) if Instant::now() < deadline => RENEW_INTERVAL,
                Ok(Err(_)) => RETRY_INTERVAL,
                Ok(Ok(_)) | Err(_) => break,
            };
        }
        tracing::warn!("no longer leading; the routers go on with what they have");
        self.context.metrics.leader.set(0);
    }

    /// Lets another replica take over without waiting for the Lease to lapse.
    pub(crate) async fn resign(&self) {
        let release = async {
            let mut lease = self.leases.get(OPERATOR).await?;
            let identity = Some(&self.context.identity);
            if let Some(spec) = lease.spec.as_mut().filter(|spec| spec.holder_identity.as_ref() == identity) {
                spec.holder_identity = None;
                self.leases.replace(OPERATOR, &Default::default(), &lease).await?;
            }
            kube::Result::<()>::Ok(())
        };
        let _lapses_instead = timeout(RENEW_INTERVAL, release).await;
    }

    /// Takes or renews the Lease, unless another replica has it.
    async fn claim(&mut self) -> Result<bool> {
        let (asked_at, identity) = (Instant::now(), &self.context.identity);
        let found = in_time(self.leases.get_opt(OPERATOR)).await?;
        let (exists, mut lease) = (found.is_some(), found.unwrap_or_default());
        let spec = lease.spec.take().unwrap_or_default();
        self.seen.take_if(|(seen, _)| *seen != spec);
        let unchanged_for = self.seen.get_or_insert_with(|| (spec.clone(), Instant::now())).1.elapsed();
        let holder = spec.holder_identity.as_ref().filter(|holder| !holder.is_empty());
        let is_ours = holder == Some(identity);
        if !is_ours && holder.is_some() && unchanged_for < LEASE {
            return Ok(false);
        }

        let now = Some(MicroTime(Timestamp::now()));
        lease.metadata.name = Some(OPERATOR.to_owned());
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(identity.clone()),
            lease_duration_seconds: Some(LEASE.as_secs() as i32),
            acquire_time: if is_ours { spec.acquire_time } else { now.clone() },
            lease_transitions: Some(spec.lease_transitions.unwrap_or(0).saturating_add(i32::from(exists && !is_ours))),
            renew_time: now,
            ..LeaseSpec::default()
        });
        let params = Default::default();
        let written = if exists {
            in_time(self.leases.replace(OPERATOR, &params, &lease)).await
        } else {
            in_time(self.leases.create(&params, &lease)).await
        };
        match written {
            Ok(_) => {
                self.leads_until.send_replace(asked_at + AUTHORITY);
                Ok(true)
            }
            Err(error) if refusal(&error).is_some_and(|status| status.code == 409) => Ok(false),
            Err(error) => Err(error),
        }
    }
}
