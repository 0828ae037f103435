//! Sending messages, and following them.

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use switchyard_api::{NewMessage, Receipt, Receipts, RefusalList, RefusalQuery, Trace};
use utoipa::{
    PartialSchema, ToSchema,
    openapi::{OneOfBuilder, Ref, RefOr, Schema, schema::ArrayBuilder},
};

use super::Context;
use crate::{
    access::Caller,
    extract::{NoQuery, Path, Query, Upload},
    limits::MAX_MESSAGES_BYTES,
    problem::{Problem, Result},
};

/// The body of a send. It is only described: its first byte picks the type to parse, which gives better errors.
struct Submission;

impl PartialSchema for Submission {
    fn schema() -> RefOr<Schema> {
        let message = || Ref::from_schema_name(NewMessage::name());
        let batch = ArrayBuilder::new().items(message()).min_items(Some(1)).max_items(Some(switchyard_api::MAX_BATCH));
        OneOfBuilder::new().item(message()).item(batch).into()
    }
}

impl ToSchema for Submission {
    fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
        schemas.push((NewMessage::name().into(), NewMessage::schema()));
        NewMessage::schemas(schemas);
    }
}

fn idempotency_key(headers: &HeaderMap) -> Result<Option<&str>> {
    let mut keys = headers.get_all("idempotency-key").iter().map(|key| str::from_utf8(key.as_bytes()));
    match (keys.next().transpose(), keys.next()) {
        (Ok(key), None) => Ok(key),
        _ => Err(Problem::bad_request("a request may have one Idempotency-Key, in UTF-8")),
    }
}

/// Sends a message or a batch.
///
/// The answer comes once what was accepted is on disk.
#[utoipa::path(
    post, path = "/v1/messages", tag = "messages", request_body = Submission,
    params((
        "Idempotency-Key" = Option<String>, Header, nullable = false, min_length = 1, max_length = 255,
        description = "A repeat of the request with the same key stores nothing twice",
    )),
    responses(
        (status = ACCEPTED, description = "One message, accepted now or before", body = Receipt),
        (status = OK, description = "A batch, with a receipt for each message. Some may be refusals", body = Receipts),
    ),
)]
pub(super) async fn send(
    State(context): State<Context>,
    caller: Caller,
    _: NoQuery,
    headers: HeaderMap,
    upload: Upload<MAX_MESSAGES_BYTES>,
) -> Result<Response> {
    let key = idempotency_key(&headers)?;
    if upload.is_array() {
        let (messages, _charge) = upload.json::<Vec<NewMessage>>().await?;
        messages.iter().try_for_each(|message| caller.require_endpoint(&message.source))?;
        return Ok(Json(Receipts { results: context.engine.send(messages, key).await? }).into_response());
    }
    let (message, _charge) = upload.json::<NewMessage>().await?;
    caller.require_endpoint(&message.source)?;
    match context.engine.send(vec![message], key).await?.pop() {
        Some(receipt @ (Receipt::Accepted { id } | Receipt::Duplicate { id })) => {
            let location = [(header::LOCATION, format!("/v1/messages/{id}"))];
            Ok((StatusCode::ACCEPTED, location, Json(receipt)).into_response())
        }
        Some(Receipt::Refused { id, reason, detail }) => Err(Problem::refusal(id, reason, detail)),
        None => Err(Problem::internal("a message got no receipt")),
    }
}

/// Shows where a message went, without its content.
///
/// A caller with no role sees only what came from or goes to its own endpoints.
#[utoipa::path(
    get, path = "/v1/messages/{id}", tag = "messages",
    params(("id" = String, Path, format = Uuid, description = "The id in its receipt")),
    responses((status = OK, description = "The message and its deliveries", body = Trace)),
)]
pub(super) async fn trace(
    State(context): State<Context>,
    caller: Caller,
    Path(id): Path<String>,
) -> Result<Json<Trace>> {
    let rights = &caller.principal.rights;
    if rights.roles.is_empty() && rights.endpoints.is_empty() {
        return Err(Problem::forbidden("this takes any role, or a token for one of the message's endpoints"));
    }
    let id = id.parse().map_err(Problem::bad_request)?;
    Ok(Json(context.engine.trace(id, rights).await?))
}

/// Lists the latest messages that were not taken in, and why.
#[utoipa::path(
    get, path = "/v1/refusals", tag = "messages", params(RefusalQuery),
    responses((status = OK, description = "Newest first", body = RefusalList)),
)]
pub(super) async fn refusals(
    State(context): State<Context>,
    Query(query): Query<RefusalQuery>,
) -> Result<Json<RefusalList>> {
    Ok(Json(context.engine.refusals(&query).await?))
}
