//! The chores that keep the ledger true and small. Every router does all of them, so none needs a leader.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use jiff::Timestamp;
use switchyard_model::{Endpoint, Period, QueueState, Reason};
use switchyard_store::{Filter, Retention, Tally};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};

use crate::{
    Engine, Result, lock,
    saying::NODE_ROUTE,
    trimming::{trim, trim_under},
};

const INTERVAL: Duration = Duration::from_secs(1);
/// The least time between two rounds of a chore, however often it is asked for.
const BREATHER: Duration = Duration::from_millis(50);
/// By then every router has heard of a change.
const SECOND_RELEASE: Duration = Duration::from_secs(2);
/// Kept however small the queue is.
const MIN_DEAD_LETTERS: u64 = 100_000;

pub(crate) fn start(engine: &Engine) {
    // Each has a task of its own, so that a long deletion delays nothing else.
    engine.spawn(repeat(engine.clone(), "measure the queue", |engine| Some(&engine.room.wanted), measure));
    engine.spawn(repeat(
        engine.clone(),
        "follow the cluster",
        |engine| Some(&engine.conveyor.resources_changed),
        follow,
    ));
    engine.spawn(repeat(engine.clone(), "tidy the queue", |_| None, tidy));
    engine.spawn(repeat(engine.clone(), "apply retention", |_| None, retain));
    engine.spawn(repeat(engine.clone(), "record refusals", |_| None, record_refusals));
    engine.spawn(repeat(engine.clone(), "write the audit log", |_| None, record_audit));
    if engine.store.is_shared() {
        engine.spawn(engine.clone().relay_events());
        if engine.conveyor.has_bus() {
            engine.spawn(engine.clone().call_the_roll());
        }
    }
    engine.spawn(release_deferred(engine.clone()));
    engine.spawn(engine.clone().take_notices());
}

/// Logs when a repeated task begins to fail and when it recovers, and not each time.
pub struct Chore {
    name: &'static str,
    failing: bool,
}

impl Chore {
    /// `name` follows "cannot".
    pub fn new(name: &'static str) -> Self {
        Self { name, failing: false }
    }

    pub fn report<T>(&mut self, outcome: &std::result::Result<T, impl std::fmt::Display>) {
        match outcome {
            Err(error) if !self.failing => tracing::warn!(%error, "cannot {}", self.name),
            Ok(_) if self.failing => tracing::info!("can {} again", self.name),
            _ => {}
        }
        self.failing = outcome.is_err();
    }
}

async fn repeat<F: Future<Output = Result<()>>>(
    engine: Engine,
    chore: &'static str,
    bell: fn(&Engine) -> Option<&Notify>,
    round: fn(Engine) -> F,
) {
    let mut chore = Chore::new(chore);
    loop {
        chore.report(&round(engine.clone()).await);
        sleep(BREATHER).await;
        let rest = if chore.failing { INTERVAL / 4 } else { INTERVAL - BREATHER };
        // Chores that start together would stay in step, on every router, and take all of the database's cores at once.
        let rest = rest.mul_f64(rand::random_range(0.8..1.0));
        match bell(&engine) {
            Some(bell) => drop(timeout(rest, bell.notified()).await),
            None => sleep(rest).await,
        }
    }
}

async fn measure(engine: Engine) -> Result<()> {
    engine.measure_room().await.map(drop)
}

async fn record_refusals(engine: Engine) -> Result<()> {
    engine.record_refusals().await
}

async fn record_audit(engine: Engine) -> Result<()> {
    engine.record_audit().await
}

async fn follow(engine: Engine) -> Result<()> {
    engine.heartbeat().await?;
    engine.read_adapters_elsewhere().await?;
    lock(&engine.doorbells).retain(|_, doorbell| doorbell.strong_count() > 0);
    Ok(())
}

async fn tidy(engine: Engine) -> Result<()> {
    let now = engine.steady_now().await?;
    engine.metrics.count_abandoned(Reason::TtlExpired, engine.store.expire(now).await?);
    engine.store.make_retries_due(now).await?;

    let tallies = engine.room.tallies();
    let mut owed = HashMap::<&str, u64>::new();
    for tally in tallies.iter().filter(|tally| tally.state.is_open()) {
        *owed.entry(&tally.destination).or_default() += tally.total;
    }
    // Each router trims after its own commits. This catches what several added together, and a lowered limit.
    let max = engine.served().settings().queue.per_destination;
    for destination in
        owed.into_iter().filter(|(_, owed)| *owed > max).filter_map(|(name, _)| name.parse::<Endpoint>().ok())
    {
        trim(&engine, &destination, max).await?;
    }
    for cap in engine.room.exceeded_caps() {
        trim_under(&engine, &cap).await?;
    }
    // A command can tie two identities together, and an answer can hold a code. Neither is kept once it is finished.
    let is_private = |tally: &&Tally| tally.route == NODE_ROUTE || tally.destination == Endpoint::commands().as_str();
    for tally in tallies.iter().filter(|tally| !tally.state.is_open()).filter(is_private) {
        engine.store.delete(&Filter::from(tally), now).await?;
    }
    engine.abandon_orphans(&tallies).await?;
    Ok(engine.store.fold_tallies().await?)
}

/// Has what waits for a policy or a quota judged again, whenever the configuration or an adapter's health changes.
async fn release_deferred(engine: Engine) {
    let (mut served, mut chore) = (engine.watch_served(), Chore::new("release held deliveries"));
    let (mut were_up, mut due) = (0, vec![Instant::now()]);
    loop {
        let is_new = tokio::select! {
            Ok(()) = served.changed() => true,
            () = engine.release_wanted.notified() => true,
            () = sleep(INTERVAL / 4) => false,
        };
        let up = lock(&engine.adapters).which_are_up();
        if std::mem::replace(&mut were_up, up) != were_up || is_new {
            // The second frees what a lane that had not yet heard deferred meanwhile.
            due = vec![Instant::now() + SECOND_RELEASE, Instant::now()];
        }
        if due.last().is_some_and(|&due| due <= Instant::now()) {
            let released = engine.release_held_now().await;
            chore.report(&released);
            due.pop_if(|_| released.is_ok());
        }
    }
}

async fn retain(engine: Engine) -> Result<()> {
    let (served, now) = (engine.served(), engine.steady_now().await?);
    let ago = |period: Period| now.checked_sub(period.get()).unwrap_or(Timestamp::MIN);
    let retention = Retention {
        // The record of what has arrived must not keep out what has not.
        delivered_before: if engine.has_disk_room() { ago(served.settings().retention) } else { now },
        abandoned_before: ago(served.settings().dead_letter_retention),
        dedup_before: now,
    };
    let dead_letters =
        engine.room.tallies().iter().filter(|it| it.state == QueueState::DeadLetter).map(|it| it.total).sum();
    if let Some(excess @ 1..) = u64::checked_sub(dead_letters, served.settings().queue.total.max(MIN_DEAD_LETTERS)) {
        engine.store.delete_oldest_denied(excess, now).await?;
        // Or the next round would delete as many again.
        engine.measure_room().await?;
    }
    engine.metrics.attachment_bytes.set(engine.store.chunk_bytes().await? as i64);
    Ok(engine.store.apply_retention(&retention, now).await?)
}

impl Engine {
    /// Sends each lane that had something deferred to the store.
    pub(crate) fn wake_lanes(&self) {
        let tallies = self.room.tallies();
        let waiting = tallies.iter().filter(|tally| tally.state.is_open()).filter_map(|it| it.destination.parse().ok());
        let lanes: HashSet<String> = waiting.map(|destination: Endpoint| destination.lane().to_owned()).collect();
        lanes.into_iter().for_each(|lane| self.ring(&lane));
    }

    /// Those of `tallies` whose route no longer leads to their destination, on any router.
    pub(crate) async fn orphans_among<'a>(&self, tallies: impl Iterator<Item = &'a Tally>) -> Result<Vec<&'a Tally>> {
        let served = self.served();
        let mut orphans: Vec<_> = tallies
            .filter(|tally| tally.route != NODE_ROUTE && !served.routes.serves(&tally.route, &tally.destination))
            .collect();
        if !orphans.is_empty() {
            let (served, others) = (self.refresh().await?, self.store.routers_besides(&self.router).await?);
            orphans.retain(|tally| {
                !served.routes.serves(&tally.route, &tally.destination)
                    && !served.applied.unreadable_routes.contains(&tally.route)
                    && others.iter().all(|router| !router.file_routes.contains(&tally.route))
            });
        }
        Ok(orphans)
    }

    /// Dead-letters what a removed route had queued, so that it can be retried if the route comes back.
    pub(crate) async fn abandon_orphans(&self, tallies: &[Tally]) -> Result<()> {
        // Taken first: what a route that is applied again from now on queues is spared.
        let now = Timestamp::now();
        for tally in self.orphans_among(tallies.iter().filter(|tally| tally.state.is_open())).await? {
            let abandoned = self.store.abandon(&Filter::from(tally), Reason::RouteRemoved, now).await?;
            self.metrics.count_abandoned(Reason::RouteRemoved, abandoned);
            if abandoned > 0 {
                let remedy = "put it back, and then retry them";
                tracing::warn!(
                    route = tally.route,
                    abandoned,
                    "dead-lettered what a removed route had queued; {remedy}"
                );
            }
        }
        Ok(())
    }
}
