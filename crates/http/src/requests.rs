//! The admin API's own metrics. A path is labelled by its pattern, so there are as many series as operations.

use std::time::Duration;

use axum::http::{Method, StatusCode};
use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

type Labels = [(&'static str, String); 1];

pub(crate) struct Requests {
    pub(crate) registry: Registry,
    latency: Family<Labels, Histogram, fn() -> Histogram>,
    answers: Family<Labels, Counter>,
}

impl Requests {
    pub(crate) fn new() -> Self {
        let mut registry = Registry::with_prefix("relayfabric");
        let latency: Family<_, _, fn() -> _> =
            Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 9)));
        let answers = Family::default();
        registry.register("api_request_seconds", "Time until the admin API begins its answer", latency.clone());
        registry.register("api_requests", "Answers of the admin API, by status", answers.clone());
        // A series that starts at zero shows its first increase.
        ["200", "401", "403", "500"]
            .into_iter()
            .for_each(|status| drop(answers.get_or_create(&[("status", status.to_owned())])));
        Self { registry, latency, answers }
    }

    pub(crate) fn observe(&self, method: &Method, path: &str, status: StatusCode, took: Duration) {
        self.latency.get_or_create(&[("operation", format!("{method} {path}"))]).observe(took.as_secs_f64());
        self.answers.get_or_create(&[("status", status.as_str().to_owned())]).inc();
    }
}
