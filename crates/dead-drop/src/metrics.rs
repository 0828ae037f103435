//! This router's counts, and the log of its refusals. Neither says anything of any one deposit.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Mutex,
    time::{Duration, Instant},
};

use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};
use switchyard_drop_protocol::Rule;
use switchyard_engine::lock;

use crate::{
    DeadDrop,
    books::{Removal, Totals},
    mirror::Miss,
};

/// A flood of refusals makes a line for each rule this often.
const LOG_INTERVAL: Duration = Duration::from_secs(10);

type ByReason = Family<[(&'static str, &'static str); 1], Counter>;

#[derive(Default)]
pub(crate) struct Metrics {
    registry: Registry,
    pub(crate) deposits: Counter,
    pub(crate) collected: Counter,
    refusals: ByReason,
    removals: ByReason,
    held: Gauge,
    held_bytes: Gauge,
    tombstones: Gauge,
    mirrored: ByReason,
    misses: ByReason,
    pub(crate) behind: Counter,
    lags: Family<[(&'static str, String); 1], Gauge>,
    /// The peers that have a series in `lags`.
    lagging: Mutex<BTreeSet<String>>,
    unlogged: Mutex<(Option<Instant>, BTreeMap<Rule, u64>)>,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let mut metrics = Self { registry: Registry::with_prefix("relayfabric_drop"), ..Self::default() };
        let Self { registry, deposits, collected, refusals, removals, held, held_bytes, .. } = &mut metrics;
        registry.register("deposits", "Deposits stored", deposits.clone());
        registry.register("collected", "Deposits handed to their holders, repeats included", collected.clone());
        registry.register("refusals", "Deposits refused, by rule", refusals.clone());
        registry.register("removals", "Deposits erased, by cause", removals.clone());
        registry.register("held", "Deposits in the store", held.clone());
        registry.register("held_bytes", "What they take of maxTotalBytes", held_bytes.clone());
        let Self { registry, tombstones, mirrored, misses, behind, lags, .. } = &mut metrics;
        registry.register("tombstones", "Erased deposits that a mirror must not bring back", tombstones.clone());
        registry.register("mirror_changes", "Changes taken from mirrors, by kind", mirrored.clone());
        registry.register("mirror_misses", "Changes left out, each time that they are tried, by cause", misses.clone());
        registry.register("mirror_unknowns", "Requests refused as MIRROR_BEHIND", behind.clone());
        registry.register("mirror_lag_seconds", "Time since this store last had all that a peer has", lags.clone());
        // A series that starts at zero shows its first increase.
        Rule::ALL.iter().for_each(|rule| drop(metrics.refusals.get_or_create(&[("reason", rule.as_str())])));
        Removal::NAMES.into_iter().for_each(|cause| metrics.count_removals(cause, 0));
        ["copy", "state", "removal"].into_iter().for_each(|kind| metrics.count_mirrored(kind, 0));
        Miss::ALL.into_iter().for_each(|miss| metrics.count_miss(miss, 0));
        metrics
    }

    pub(crate) fn count_mirrored(&self, kind: &'static str, changes: usize) {
        self.mirrored.get_or_create(&[("kind", kind)]).inc_by(changes as u64);
    }

    pub(crate) fn count_miss(&self, miss: Miss, changes: u64) {
        self.misses.get_or_create(&[("reason", miss.name())]).inc_by(changes);
    }

    /// A peer that is left out loses its series.
    pub(crate) fn observe_lags(&self, lags: BTreeMap<&str, Duration>) {
        let mut lagging = lock(&self.lagging);
        for gone in lagging.iter().filter(|peer| !lags.contains_key(peer.as_str())) {
            self.lags.remove(&[("peer", gone.clone())]);
        }
        *lagging = lags.keys().map(|peer| (*peer).to_owned()).collect();
        for (peer, lag) in lags {
            self.lags.get_or_create(&[("peer", peer.to_owned())]).set(lag.as_secs() as i64);
        }
    }

    pub(crate) fn count_refusal(&self, rule: Rule) {
        self.refusals.get_or_create(&[("reason", rule.as_str())]).inc();
        *lock(&self.unlogged).1.entry(rule).or_default() += 1;
    }

    pub(crate) fn count_removals(&self, cause: &'static str, deposits: u64) {
        self.removals.get_or_create(&[("reason", cause)]).inc_by(deposits);
    }

    pub(crate) fn observe(&self, totals: &Totals, tombstones: u64) {
        self.tombstones.set(tombstones as i64);
        self.held.set(totals.held as i64);
        self.held_bytes.set(totals.allowance.used as i64);
    }

    pub(crate) fn log_refusals(&self) {
        let (logged_at, refusals) = &mut *lock(&self.unlogged);
        if !refusals.is_empty() && logged_at.is_none_or(|at| at.elapsed() >= LOG_INTERVAL) {
            *logged_at = Some(Instant::now());
            std::mem::take(refusals)
                .into_iter()
                .for_each(|(rule, n)| tracing::info!(%rule, deposits = n, "refused deposits"));
        }
    }
}

impl DeadDrop {
    pub fn metrics(&self) -> &Registry {
        &self.metrics.registry
    }
}
