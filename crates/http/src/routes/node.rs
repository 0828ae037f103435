//! The node as a whole.

use std::collections::BTreeMap;

use axum::{
    Json,
    extract::State,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use switchyard_api::{Limits, PluginStatus, Probe, PublicStatus, Reloaded, RouteList, Status};

use super::Context;
use crate::{access::Caller, extract::NoQuery, problem::Result};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

fn probe(status: &str) -> Json<Probe> {
    Json(Probe { status: status.to_owned() })
}

/// Whether the process answers.
#[utoipa::path(
    get, path = "/healthz", tag = "node",
    responses((status = OK, description = "It does, even without its store", body = Probe)),
)]
pub(crate) async fn health() -> Json<Probe> {
    probe("ok")
}

/// Whether the node should be sent traffic.
#[utoipa::path(
    get, path = "/readyz", tag = "node",
    responses(
        (status = OK, description = "It is ready", body = Probe),
        (status = SERVICE_UNAVAILABLE, description = "It is stopping, or its store is down", body = Probe),
    ),
)]
pub(super) async fn ready(State(context): State<Context>) -> Response {
    if context.engine.is_ready() {
        probe("ready").into_response()
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, [(header::RETRY_AFTER, "1")], probe("unavailable")).into_response()
    }
}

/// This router's metrics.
#[utoipa::path(
    get, path = "/metrics", tag = "node",
    responses((status = OK, description = "OpenMetrics", body = String, content_type = "application/openmetrics-text")),
)]
pub(super) async fn metrics(State(context): State<Context>) -> impl IntoResponse {
    (
        [(header::CONTENT_TYPE, OPEN_METRICS)],
        context.engine.metrics(&[
            context.drop.metrics(),
            context.identities.metrics(),
            context.mail.metrics(),
            context.relay.metrics(),
            context.federation.registry(),
            &context.requests.registry,
        ]),
    )
}

/// The node, its routers, its adapters and its queue.
#[utoipa::path(
    get, path = "/v1/status", tag = "node",
    responses((status = OK, description = "The node's state", body = Status)),
)]
pub(super) async fn status(State(context): State<Context>) -> Result<Json<Status>> {
    Ok(Json(context.engine.status().await?))
}

/// The adapters and their health.
#[utoipa::path(
    get, path = "/v1/plugins", tag = "node",
    responses((status = OK, description = "Each adapter by name", body = BTreeMap<String, PluginStatus>)),
)]
pub(super) async fn plugins(State(context): State<Context>) -> Result<Json<BTreeMap<String, PluginStatus>>> {
    Ok(Json(context.engine.plugins().await?))
}

/// The routes that this router serves.
#[utoipa::path(
    get, path = "/v1/routes", tag = "node",
    responses((status = OK, description = "The routes in force", body = RouteList)),
)]
pub(super) async fn routes(State(context): State<Context>) -> Json<RouteList> {
    Json(context.engine.routes())
}

/// Whether the node is public, and what it offers.
#[utoipa::path(
    get, path = "/v1/public", tag = "node",
    responses((status = OK, description = "The PublicServices", body = PublicStatus)),
)]
pub(super) async fn public_services(State(context): State<Context>) -> Json<PublicStatus> {
    Json(context.engine.public_status())
}

/// The limits that this router's `relayfabric.yaml` sets.
#[utoipa::path(
    get, path = "/v1/limits", tag = "node",
    responses((status = OK, description = "0 is no limit", body = Limits)),
)]
pub(super) async fn limits(State(context): State<Context>) -> Json<Limits> {
    Json(context.engine.limits())
}

/// Makes this router read its own files again.
#[utoipa::path(
    post, path = "/v1/reload", tag = "resources",
    responses((status = OK, description = "The files are in force", body = Reloaded)),
)]
pub(super) async fn reload(State(context): State<Context>, caller: Caller, _: NoQuery) -> Result<Json<Reloaded>> {
    Ok(Json(crate::reload(&context.engine, &context.config_paths, &caller.principal.name).await?))
}
