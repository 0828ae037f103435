//! Reading an `api:` endpoint.

use axum::{Json, body::Bytes, extract::State, response::Response};
use switchyard_api::{Leases, Pull, Pulled, Settled, StreamOptions};
use switchyard_engine::Reader;

use super::Context;
use crate::{
    access::Caller,
    extract::{NoQuery, Object, Path, Query},
    problem::{Problem, Result},
    sse,
};

/// Leases the deliveries at the head of an endpoint's queue.
#[utoipa::path(
    post, path = "/v1/endpoints/{name}/pull", tag = "endpoints", request_body = Pull,
    params(("name" = String, Path, description = "The endpoint, without `api:`")),
    responses((status = OK, description = "The most urgent first. None, if none came in time", body = Pulled)),
)]
pub(super) async fn pull(
    State(context): State<Context>,
    caller: Caller,
    Path(name): Path<String>,
    _: NoQuery,
    Object(pull, _): Object<Pull>,
) -> Result<Response> {
    caller.require_endpoint_named(&name)?;
    context.deliveries.require_room()?;
    let was_running = context.engine.require_running();
    let pulled = context.engine.pull(&name, &pull).await?;
    // A router that is stopping does not wait, so a reader that asked again at once would spin until it has gone.
    if pulled.deliveries.is_empty() && pull.wait_secs > 0 {
        was_running?;
    }
    if pull.wait_secs > 0 && !pulled.deliveries.is_empty() {
        caller.confirm(&context).await?;
    }
    context.deliveries.hold_json(&pulled)
}

/// Marks leased deliveries as delivered.
#[utoipa::path(
    post, path = "/v1/endpoints/{name}/ack", tag = "endpoints", request_body = Leases,
    params(("name" = String, Path, description = "The endpoint, without `api:`")),
    responses((status = OK, description = "What was settled", body = Settled)),
)]
pub(super) async fn ack(
    State(context): State<Context>,
    caller: Caller,
    Path(name): Path<String>,
    _: NoQuery,
    Object(leases, _charge): Object<Leases>,
) -> Result<Json<Settled>> {
    caller.require_endpoint_named(&name)?;
    Ok(Json(context.engine.ack(&name, &leases).await?))
}

/// Gives leased deliveries back, to be retried.
#[utoipa::path(
    post, path = "/v1/endpoints/{name}/nack", tag = "endpoints", request_body = Leases,
    params(("name" = String, Path, description = "The endpoint, without `api:`")),
    responses((status = OK, description = "What was settled", body = Settled)),
)]
pub(super) async fn nack(
    State(context): State<Context>,
    caller: Caller,
    Path(name): Path<String>,
    _: NoQuery,
    Object(leases, _charge): Object<Leases>,
) -> Result<Json<Settled>> {
    caller.require_endpoint_named(&name)?;
    Ok(Json(context.engine.nack(&name, &leases).await?))
}

/// Leases deliveries as they arrive.
///
/// Each `delivery` event holds a `LeasedDelivery`, to settle with `ack` or `nack`. A `problem` event holds a
/// `ProblemDetails`, and ends the stream.
#[utoipa::path(
    get, path = "/v1/endpoints/{name}/stream", tag = "endpoints",
    params(("name" = String, Path, description = "The endpoint, without `api:`"), StreamOptions),
    responses((status = OK, description = "Server-sent events", body = String, content_type = "text/event-stream")),
)]
pub(super) async fn stream(
    State(context): State<Context>,
    caller: Caller,
    Path(name): Path<String>,
    Query(options): Query<StreamOptions>,
) -> Result<Response> {
    caller.require_endpoint_named(&name)?;
    let reader = context.engine.reader(&name, options).await?;
    Ok(sse::respond(Events { context, caller, reader }))
}

struct Events {
    context: Context,
    caller: Caller,
    reader: Reader,
}

impl sse::Source for Events {
    async fn next(&mut self) -> Result<Bytes> {
        self.context.deliveries.require_room()?;
        let deliveries = self.reader.next(sse::HEARTBEAT_SECS).await?;
        self.caller.confirm(&self.context).await?;
        if deliveries.is_empty() {
            return Ok(sse::HEARTBEAT.into());
        }
        let events = deliveries.iter().map(|delivery| Ok(sse::event("delivery", &serde_json::to_string(delivery)?)));
        let text = events.collect::<serde_json::Result<String>>().map_err(Problem::internal)?;
        Ok(self.context.deliveries.hold(text.into_bytes()))
    }
}
