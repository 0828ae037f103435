//! The profile's four operations.

use std::{convert::Infallible, sync::Arc};

use axum::{
    Extension, Json,
    body::Body,
    extract::{FromRequestParts, Request, State},
    http::{header, request::Parts},
    response::{IntoResponse, Response},
};
use futures_util::stream::unfold;
use switchyard_ephemeral_protocol::{
    Accepted, Code, Envelope, MAX_ENVELOPE_BYTES, MAX_RELAY_BYTES, Operation, Refusal, RelayRequest, SubscribeQuery,
    header::OPERATION,
};

use super::{
    PADDING, Result,
    caller::{Device, headers, signed_body},
    coded,
};
use crate::{
    extract::{Query, target},
    routes::Context,
    server::Slot,
};

/// An envelope need not come in its canonical form, which is what its limit is for.
const MAX_SEND_BYTES: usize = 2 * MAX_ENVELOPE_BYTES;

fn select(context: &Context, operation: Operation, parts: &Parts) -> std::result::Result<(), Refusal> {
    context.relay.require_on()?;
    operation.check_selected(&headers(parts))
}

fn refuse_extras(parts: &Parts) -> std::result::Result<(), Refusal> {
    let extra = ["idempotency-key", "content-encoding"].into_iter().find(|name| parts.headers.contains_key(*name));
    match extra.or(parts.uri.query().map(|_| "query")) {
        Some(extra) => Err(Code::SchemaViolation.because(format!("this operation takes no {extra}"))),
        None => Ok(()),
    }
}

fn success(operation: Operation, answer: impl IntoResponse) -> Result<Response> {
    Ok(([(OPERATION, operation.id)], answer).into_response())
}

/// Who this station is. It names the profile only while all of it works.
#[utoipa::path(
    get, path = "/_arkret/describe", security(()),
    params(("Arkret-Operation" = String, Header, example = "ak.server.read.describe.v1")),
    responses((status = OK, description = "The description", body = Object)),
)]
pub(super) async fn describe_relay(State(context): State<Context>, parts: Parts) -> Result<Response> {
    select(&context, Operation::DESCRIBE, &parts)?;
    success(Operation::DESCRIBE, Json(context.relay.describe().await?))
}

/// Sends one encrypted signal to the other devices in its scope.
#[utoipa::path(
    post, path = "/_arkret/self/signal", request_body = Envelope,
    params(("Arkret-Operation" = String, Header, example = "ak.self.signal.command.send.v1")),
    responses((status = OK, description = "It was taken, now or before", body = Accepted)),
)]
pub(super) async fn send_signal(State(context): State<Context>, request: Request) -> Result<Response> {
    let (mut parts, body) = request.into_parts();
    select(&context, Operation::SEND, &parts)?;
    let Device(caller) = Device::from_request_parts(&mut parts, &context).await?;
    refuse_extras(&parts)?;
    let upload = signed_body::<MAX_SEND_BYTES>(Request::from_parts(parts, body), &context).await?;
    success(Operation::SEND, Json(context.relay.send(&caller, &upload.bytes).await?))
}

/// Follows the signals for the caller's account, from now on.
#[utoipa::path(
    get, path = "/_arkret/self/signal/subscribe",
    params(("Arkret-Operation" = String, Header, example = "ak.self.signal.stream.subscribe.v1"), SubscribeQuery),
    responses((status = OK, description = "A frame on each line", body = String, content_type = "application/x-ndjson")),
)]
pub(super) async fn subscribe_to_signals(
    State(context): State<Context>,
    Extension(slot): Extension<Arc<Slot>>,
    mut parts: Parts,
) -> Result<Response> {
    select(&context, Operation::SUBSCRIBE, &parts)?;
    let Device(caller) = Device::from_request_parts(&mut parts, &context).await?;
    let Query(query) = Query::<SubscribeQuery>::from_request_parts(&mut parts, &context).await.map_err(coded)?;
    let subscription = context.relay.subscribe(caller, &query)?;
    // No flood of strangers displaces it. It closes with its stream, so such connections are as few as subscribers.
    slot.secure();
    let lines = unfold(subscription, async |mut it| it.next().await.map(|lines| (Ok::<_, Infallible>(lines), it)));
    let headers = [(header::CONTENT_TYPE, "application/x-ndjson"), (header::CONNECTION, "close")];
    success(Operation::SUBSCRIBE, (headers, [("x-accel-buffering", "no")], Body::from_stream(lines)))
}

/// Takes a peer's signals, for this station's devices alone. It must not be repeated.
#[utoipa::path(
    post, path = "/_arkret/peer/signal", request_body = RelayRequest,
    params(("Arkret-Operation" = String, Header, example = "ak.peer.signal.command.relay.v1")),
    responses((status = OK, description = "`{\"accepted\":true}`, whatever becomes of each", body = Object)),
)]
pub(super) async fn relay_signals(State(context): State<Context>, request: Request) -> Result<Response> {
    let (parts, body) = request.into_parts();
    select(&context, Operation::RELAY, &parts)?;
    let source = context.relay.peer_caller(target(&parts), headers(&parts))?;
    refuse_extras(&parts)?;
    if context.relay.is_over_its_rate(source.clone()) {
        tokio::time::sleep(PADDING).await;
    }
    let upload = signed_body::<MAX_RELAY_BYTES>(Request::from_parts(parts, body), &context).await?;
    context.relay.take_relayed(source, upload.bytes).await?;
    success(Operation::RELAY, ([(header::CONTENT_TYPE, "application/json")], r#"{"accepted":true}"#))
}
