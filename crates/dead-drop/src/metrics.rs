//! This router's counts, and the log of its refusals. Neither says anything of any one deposit.

use std::{
    collections::BTreeMap,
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
        // A series that starts at zero shows its first increase.
        Rule::ALL.iter().for_each(|rule| drop(refusals.get_or_create(&[("reason", rule.as_str())])));
        Removal::NAMES.into_iter().for_each(|cause| metrics.count_removals(cause, 0));
        metrics
    }

    pub(crate) fn count_refusal(&self, rule: Rule) {
        self.refusals.get_or_create(&[("reason", rule.as_str())]).inc();
        *lock(&self.unlogged).1.entry(rule).or_default() += 1;
    }

    pub(crate) fn count_removals(&self, cause: &'static str, deposits: u64) {
        self.removals.get_or_create(&[("reason", cause)]).inc_by(deposits);
    }

    pub(crate) fn observe(&self, totals: &Totals) {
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
