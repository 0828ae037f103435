//! The leader's loop: one pass over the whole set after each change, and now and then to hear from the routers.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::{StreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use kube::{ResourceExt, api::Patch};
use serde_json::json;
use switchyard_model::Resource;
use tokio::time::{Instant, sleep, timeout_at};

use crate::{
    Context, backoff,
    cache::{Cache, Shelf},
    conditions::{Condition, Facts, Fault, Status},
    events::Events,
    in_time,
    judge::{Judge, Subject},
    leader::Term,
    refusal,
    routers::{Candidate, Routers},
    workload,
    workloads::{self, Workloads},
};

/// Lets the documents of one `kubectl apply` share a pass.
const GATHER: Duration = Duration::from_millis(25);
/// Between calls to the routers, while an Adapter is not ready or a router lags, and otherwise.
const EAGER_POLL: Duration = Duration::from_millis(500);
const RESTING_POLL: Duration = Duration::from_secs(3);
const CREDENTIALS_LIFETIME: Duration = Duration::from_secs(60);
/// A shorter outage of the routers changes no status: what they had stored, they will serve again.
const OUTAGE_GRACE: Duration = Duration::from_secs(30);
const CAUSE_LIFETIME: Duration = Duration::from_secs(15);
/// How often a peer's status is written for its backlog or its last error alone.
const DRIFT_INTERVAL: Duration = Duration::from_secs(15);
/// So that a fresh edit waits for no more than this many others.
const STATUSES_PER_PASS: usize = 256;
const CONCURRENT_WRITES: usize = 8;

struct Outage {
    since: Instant,
    cause: String,
    explained_at: Instant,
    failures: u32,
    retry_at: Instant,
}

struct Controller {
    context: Arc<Context>,
    term: Term,
    cache: Cache,
    routers: Routers,
    credentials_read_at: Instant,
    outage: Option<Outage>,
    workloads: Workloads,
    events: Events,
    failed_passes: u32,
    /// The peers whose status was written within the last [`DRIFT_INTERVAL`], by uid.
    lately_written: HashMap<String, Instant>,
}

pub(crate) async fn run(context: Arc<Context>, term: Term) {
    let mut controller = Controller {
        cache: Cache::fill(&context).await,
        routers: Routers::default(),
        credentials_read_at: Instant::now(),
        outage: None,
        workloads: Workloads::default(),
        events: Events::start(context.clone()),
        failed_passes: 0,
        lately_written: HashMap::new(),
        context,
        term,
    };
    let mut judge = Judge::default();
    while controller.term.is_current() {
        let subjects = judge.all(&controller.cache);
        let rest = controller.pass(&subjects).await;
        if timeout_at(Instant::now() + rest, controller.cache.changed()).await.is_ok() {
            sleep(GATHER).await;
            controller.cache.catch_up();
        }
    }
}

impl Controller {
    /// Returns how long the next may wait.
    async fn pass(&mut self, subjects: &[Subject]) -> Duration {
        self.workloads.forget_all_but(subjects);
        let candidate = |subject| {
            let is_adapter =
                Subject::resource(subject).is_some_and(|resource| matches!(resource, Resource::Adapter(_)));
            let token = is_adapter.then(|| self.workloads.token(&self.context, &self.cache, subject).to_owned());
            Candidate { subject, token }
        };
        let candidates: Vec<_> = subjects.iter().map(candidate).collect();
        if self.program(&candidates).await {
            return Duration::ZERO;
        }

        let now = format!("{:.0}", Timestamp::now());
        let (mut changed, mut counts) = (Vec::new(), HashMap::new());
        let mut awaits_adapter = false;
        self.lately_written.retain(|_, at| at.elapsed() < DRIFT_INTERVAL);
        for candidate in &candidates {
            let (subject, before) = (candidate.subject, Status::of(candidate.subject));
            let (workload, rollout) = self.run_workload(subject).await;
            let outage = self.outage.as_ref();
            let facts = Facts {
                subject,
                revision: &candidate.revision(),
                view: &self.routers.view,
                outage: outage.map(|outage| outage.cause.as_str()),
                has_public_listener: !self.context.args.no_public_listener,
                workload,
                rollout,
            };
            let is_spared =
                before.is_about(subject) && outage.is_some_and(|outage| outage.since.elapsed() < OUTAGE_GRACE);
            let after = if is_spared { before.clone() } else { facts.status(&before, &now) };
            let is_ready = after.ready().is_some_and(Condition::is_true);
            *counts.entry((subject.shelf, is_ready)).or_insert(0) += 1;
            awaits_adapter |=
                !is_ready && subject.resource().and_then(Resource::as_adapter).is_some_and(|it| it.spec.enabled);
            let can_wait = self.lately_written.contains_key(subject.uid()) && after.has_only_drifted_from(&before);
            if after != before && !can_wait {
                changed.push((subject, before, after));
            }
        }
        self.publish_counts(&counts);

        let has_more = changed.len() > STATUSES_PER_PASS;
        changed.sort_by_key(|(subject, before, after)| (before.is_about(subject), after.has_only_drifted_from(before)));
        changed.truncate(STATUSES_PER_PASS);
        let peers = changed.iter().filter(|(subject, ..)| subject.shelf == Shelf::FederationPeer);
        self.lately_written.extend(peers.map(|(subject, ..)| (subject.uid().to_owned(), Instant::now())));
        if !self.write_statuses(changed).await {
            sleep(backoff(self.failed_passes)).await;
            self.failed_passes += 1;
            return Duration::ZERO;
        }
        self.failed_passes = 0;
        let is_unsettled = self.outage.is_some() || self.routers.view.is_lagging || awaits_adapter;
        match (has_more, is_unsettled) {
            (true, _) => Duration::ZERO,
            (false, true) => EAGER_POLL,
            (false, false) => RESTING_POLL,
        }
    }

    /// Hands the set to the routers, unless it is too soon after a failure. Returns whether some of it is left.
    async fn program(&mut self, candidates: &[Candidate<'_>]) -> bool {
        if self.outage.as_ref().is_some_and(|outage| Instant::now() < outage.retry_at) {
            return false;
        }
        if self.credentials_read_at.elapsed() > CREDENTIALS_LIFETIME {
            self.credentials_read_at = Instant::now();
            self.routers.expire_credentials();
        }
        let outcome = self.routers.sync(&self.context, &self.term, candidates).await;
        self.context.metrics.routers_up.set(outcome.is_ok().into());
        match (&outcome, self.outage.take()) {
            (Ok(_), None) => {}
            (Ok(_), Some(_)) => tracing::info!("the routers answer again"),
            (Err(error), earlier) => {
                let (cause, now) = (format!("{error:#}"), Instant::now());
                let mut outage = earlier.unwrap_or(Outage {
                    since: now,
                    cause: String::new(),
                    explained_at: now,
                    failures: 0,
                    retry_at: now,
                });
                // A new cause rewrites every status, so one that flaps is followed only now and then.
                if outage.cause.is_empty() || (outage.cause != cause && outage.explained_at.elapsed() > CAUSE_LIFETIME)
                {
                    tracing::warn!("cannot program the routers: {cause}");
                    (outage.cause, outage.explained_at) = (cause, now);
                }
                let retry_at = Instant::now() + backoff(outage.failures).min(RESTING_POLL);
                self.outage = Some(Outage { failures: outage.failures + 1, retry_at, ..outage });
            }
        }
        outcome.unwrap_or(false)
    }

    /// What became of an Adapter's objects, and of their pods.
    async fn run_workload(&mut self, subject: &Subject) -> (Result<(), Fault>, Result<(), Fault>) {
        let is_refused = subject.key().is_some_and(|key| self.routers.view.refused.contains_key(&key));
        let (Some(Resource::Adapter(adapter)), Some(ca)) = (subject.resource(), &self.routers.ca) else {
            return (Ok(()), Ok(()));
        };
        if is_refused || !self.term.is_current() {
            return (Ok(()), Ok(()));
        }
        let applied = self.workloads.reconcile(&self.context, &mut self.cache, subject, adapter, ca.as_deref()).await;
        let name = workload::object_name(&self.context.args, &adapter.metadata.name);
        (applied, self.cache.get(Shelf::Deployment, &name).map_or(Ok(()), |deployment| workloads::rollout(deployment)))
    }

    /// Returns whether all were written.
    async fn write_statuses(&mut self, changed: Vec<(&Subject, Status, Status)>) -> bool {
        let (context, term) = (&*self.context, &self.term);
        let write = async |(subject, before, after): (&Subject, Status, Status)| {
            anyhow::ensure!(term.is_current(), "this replica no longer leads");
            // With its uid, this cannot land on a later object of the same name.
            let patch = Patch::Merge(json!({"metadata": {"uid": subject.uid()}, "status": after}));
            let (api, name) = (subject.shelf.api(context), subject.object.name_any());
            let written = in_time(api.patch_status(&name, &Default::default(), &patch)).await;
            context.metrics.count_write("status", &written);
            if let (Ok(_), Some(ready)) = (&written, after.ready()) {
                self.events.note(subject, before.ready(), ready);
            }
            Ok((subject.shelf, written?))
        };
        let outcomes: Vec<_> = stream::iter(changed).map(write).buffer_unordered(CONCURRENT_WRITES).collect().await;
        let mut failure = None;
        for outcome in outcomes {
            match outcome {
                Ok((shelf, object)) => self.cache.put(shelf, object),
                // It was deleted or replaced, and its watch is about to say so.
                Err(error) if refusal(&error).is_some_and(|status| matches!(status.code, 404 | 409)) => {}
                Err(error) => failure = Some(error),
            }
        }
        failure.inspect(|error| tracing::warn!("cannot write a status: {error:#}")).is_none()
    }

    fn publish_counts(&self, counts: &HashMap<(Shelf, bool), i64>) {
        for (shelf, is_ready) in Shelf::CUSTOM.into_iter().flat_map(|shelf| [(shelf, true), (shelf, false)]) {
            let labels = [("kind", shelf.kind()), ("ready", if is_ready { "true" } else { "false" })];
            self.context.metrics.resources.get_or_create(&labels).set(*counts.get(&(shelf, is_ready)).unwrap_or(&0));
        }
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        self.context.metrics.resources.clear();
    }
}
