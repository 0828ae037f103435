//! Reading an `api:` endpoint.

use std::convert::Infallible;

use axum::{
    Json,
    body::Body,
    extract::State,
    http::header,
    response::{IntoResponse, Response},
};
use futures_util::stream::unfold;
use switchyard_api::{Leases, Pull, Pulled, Settled, StreamOptions};
use switchyard_engine::Reader;

use super::Context;
use crate::{
    access::Caller,
    extract::{NoQuery, Object, Path, Query},
    problem::{Problem, Result},
};

/// A quiet stream says something this often, so that proxies keep it open and a dead client shows.
const HEARTBEAT_SECS: u32 = 15;

fn require_room(context: &Context) -> Result<()> {
    if context.deliveries.is_overspent() {
        return Err(Problem::busy("too many large answers wait for their readers; try again later"));
    }
    Ok(())
}

/// Leases the deliveries at the head of an endpoint's queue.
#[utoipa::path(
    post, path = "/v1/endpoints/{name}/pull", tag = "endpoints", request_body = Pull,
    params(("name" = String, Path, description = "The endpoint, without `api:`")),
    responses((status = OK, description = "The most urgent first. None, if none came in time", body = Pulled)),
)]
pub(super) async fn pull(
    State(context): State<Context>,
    Path(name): Path<String>,
    _: NoQuery,
    Object(pull, _): Object<Pull>,
) -> Result<Response> {
    require_room(&context)?;
    let was_running = context.engine.require_running();
    let pulled = context.engine.pull(&name, &pull).await?;
    // A router that is stopping does not wait, so a reader that asked again at once would spin until it has gone.
    if pulled.deliveries.is_empty() && pull.wait_secs > 0 {
        was_running?;
    }
    let answer = serde_json::to_vec(&pulled).map_err(Problem::internal)?;
    Ok(([(header::CONTENT_TYPE, "application/json")], context.deliveries.hold(answer)).into_response())
}

/// Marks leased deliveries as delivered.
#[utoipa::path(
    post, path = "/v1/endpoints/{name}/ack", tag = "endpoints", request_body = Leases,
    params(("name" = String, Path, description = "The endpoint, without `api:`")),
    responses((status = OK, description = "What was settled", body = Settled)),
)]
pub(super) async fn ack(
    State(context): State<Context>,
    Path(name): Path<String>,
    _: NoQuery,
    Object(leases, _charge): Object<Leases>,
) -> Result<Json<Settled>> {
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
    Path(name): Path<String>,
    _: NoQuery,
    Object(leases, _charge): Object<Leases>,
) -> Result<Json<Settled>> {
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
    let reader = context.engine.reader(&name, options).await?;
    let events = unfold(Some(Events { context, caller, reader }), async |events| {
        let mut events = events?;
        let (text, next) = match events.next().await {
            Ok(text) => (events.context.deliveries.hold(text.into_bytes()), Some(events)),
            Err(problem) => (event("problem", &problem.into_json()).into(), None),
        };
        Some((Ok::<_, Infallible>(text), next))
    });
    let headers = [(header::CONTENT_TYPE, "text/event-stream"), (header::CACHE_CONTROL, "no-store")];
    // nginx would otherwise hold events back until it has a buffer of them.
    Ok((headers, [("x-accel-buffering", "no")], Body::from_stream(events)).into_response())
}

/// Compact JSON has no line break, so nothing in it can start another event.
fn event(name: &str, json: &str) -> String {
    format!("event: {name}\ndata: {json}\n\n")
}

struct Events {
    context: Context,
    caller: Caller,
    reader: Reader,
}

impl Events {
    async fn next(&mut self) -> Result<String> {
        require_room(&self.context)?;
        let deliveries = self.reader.next(HEARTBEAT_SECS).await?;
        self.caller.confirm(&self.context).await?;
        if deliveries.is_empty() {
            return Ok(": waiting\n\n".to_owned());
        }
        let events = deliveries.iter().map(|delivery| Ok(event("delivery", &serde_json::to_string(delivery)?)));
        events.collect::<serde_json::Result<_>>().map_err(Problem::internal)
    }
}
