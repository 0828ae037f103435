//! The operator's probes and metrics.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use axum::{
    Router,
    extract::State,
    http::{StatusCode, header},
    response::IntoResponse,
    routing::get,
};
use prometheus_client::{
    encoding::text,
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

use crate::Context;

type Labelled<M, const N: usize> = Family<[(&'static str, &'static str); N], M>;

pub(crate) struct Metrics {
    registry: Registry,
    pub(crate) ready: Gauge,
    pub(crate) leader: Gauge,
    pub(crate) routers_up: Gauge,
    pub(crate) resources: Labelled<Gauge, 2>,
    writes: Labelled<Counter, 2>,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let (ready, leader, routers_up, resources, writes) = Default::default();
        let mut all = Self {
            registry: Registry::with_prefix("switchyard_operator"),
            ready,
            leader,
            routers_up,
            resources,
            writes,
        };
        all.registry.register("leader", "Whether this replica holds the Lease", all.leader.clone());
        all.registry.register(
            "routers_up",
            "Whether the routers answered the leader's last call",
            all.routers_up.clone(),
        );
        all.registry.register(
            "resources",
            "Custom resources by kind and readiness, on the leader",
            all.resources.clone(),
        );
        all.registry.register("writes", "Writes to the API server besides the Lease", all.writes.clone());
        all
    }

    pub(crate) fn count_write<T>(&self, object: &'static str, outcome: &Result<T>) {
        let outcome = if outcome.is_ok() { "ok" } else { "error" };
        self.writes.get_or_create(&[("object", object), ("outcome", outcome)]).inc();
    }
}

/// Liveness depends on nothing outside the process, and a follower is as ready as the leader.
pub(crate) async fn serve(context: Arc<Context>) -> Result<()> {
    let Some(address) = context.args.metrics_listen else { return Ok(()) };
    let listener =
        tokio::net::TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(page))
        .with_state(context);
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}

async fn ready(State(context): State<Arc<Context>>) -> impl IntoResponse {
    match context.metrics.ready.get() {
        0 => (StatusCode::SERVICE_UNAVAILABLE, "creating the backbone's Secrets\n"),
        _ => (StatusCode::OK, "ready\n"),
    }
}

async fn page(State(context): State<Arc<Context>>) -> impl IntoResponse {
    let mut page = String::new();
    let _infallible = text::encode(&mut page, &context.metrics.registry);
    ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], page)
}
