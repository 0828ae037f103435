//! Identity links.

use axum::{
    Json,
    body::{Body, to_bytes},
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde_json::{Map, Value};
use switchyard_api::{Action, ChallengeList, LinkImport, LinkList, LinkQuery, LinkRequest, LinkStarted, LinksImported};
use switchyard_identity::LinkError;

use super::Context;
use crate::{
    access::Caller,
    extract::{NoQuery, Object, Path, Query},
    problem::{Problem, Result},
};

/// Lists the verified links.
#[utoipa::path(
    get, path = "/v1/identities", tag = "identities", params(LinkQuery),
    responses((status = OK, description = "The links, with their identities masked", body = LinkList)),
)]
pub(super) async fn list_links(
    State(context): State<Context>,
    Query(query): Query<LinkQuery>,
) -> Result<Json<LinkList>> {
    Ok(Json(context.identities.links(&query).await?))
}

/// Lists the links that wait for a code.
#[utoipa::path(
    get, path = "/v1/identities/challenges", tag = "identities",
    responses((status = OK, description = "The challenges, without their codes", body = ChallengeList)),
)]
pub(super) async fn list_challenges(State(context): State<Context>) -> Result<Json<ChallengeList>> {
    Ok(Json(context.identities.challenges().await?))
}

/// Starts a link. Each side gets a code by direct message, and must send it back as `/link CODE`.
#[utoipa::path(
    post, path = "/v1/identities/link", tag = "identities", request_body = LinkRequest,
    responses((status = ACCEPTED, description = "The codes are queued", body = LinkStarted)),
)]
pub(super) async fn start_link(
    State(context): State<Context>,
    caller: Caller,
    _: NoQuery,
    request: Result<Object<LinkRequest>>,
) -> Response {
    let Object(request, _) = match request {
        Ok(request) => request,
        Err(problem) => return with_error(problem).await,
    };
    match context.identities.start_link(request).await {
        Ok(started) => {
            caller.did(&context, Action::IdentityChanged, format!("link {}", started.challenge_id), "requested").await;
            (StatusCode::ACCEPTED, Json(started)).into_response()
        }
        Err(LinkError::Other(error)) => with_error(error.into()).await,
        Err(error @ LinkError::TooOften(wait)) => {
            let problem = Problem::new(StatusCode::TOO_MANY_REQUESTS, "RATE_LIMITED", error.to_string());
            with_error(problem.retry_after(wait)).await
        }
    }
}

/// The reference implementation's clients read the cause from `error`.
async fn with_error(problem: Problem) -> Response {
    let error = Value::from(problem.detail.as_str());
    let (head, body) = problem.into_response().into_parts();
    let body = to_bytes(body, usize::MAX).await.unwrap_or_default();
    let mut fields: Map<String, Value> = serde_json::from_slice(&body).unwrap_or_default();
    fields.insert("error".to_owned(), error);
    Response::from_parts(head, Body::from(Value::from(fields).to_string()))
}

/// Erases a link and its sides' challenges, or cancels a challenge.
#[utoipa::path(
    delete, path = "/v1/identities/link/{id}", tag = "identities", params(("id" = i64, Path)),
    responses((status = NO_CONTENT, description = "It is erased")),
)]
pub(super) async fn erase_link(
    State(context): State<Context>,
    caller: Caller,
    Path(id): Path<String>,
    _: NoQuery,
) -> Result<StatusCode> {
    let id = id.parse().map_err(|_| Problem::bad_request("a link's id is a number; /v1/identities lists them"))?;
    context.identities.unlink(id).await?;
    caller.did(&context, Action::IdentityChanged, format!("link {id}"), "erased").await;
    Ok(StatusCode::NO_CONTENT)
}

/// Takes over the links that another node has verified. Nobody is sent a code, and no link here is replaced.
#[utoipa::path(
    post, path = "/v1/identities/import", tag = "identities", request_body = LinkImport,
    responses((status = OK, description = "What became of them", body = LinksImported)),
)]
pub(super) async fn import_links(
    State(context): State<Context>,
    caller: Caller,
    _: NoQuery,
    Object(import, _charge): Object<LinkImport>,
) -> Result<Json<LinksImported>> {
    let outcome = context.identities.import(import).await;
    let detail =
        outcome.as_ref().map_or("imported some, and failed".to_owned(), |it| format!("imported {}", it.imported));
    caller.did(&context, Action::IdentityChanged, "links", detail).await;
    Ok(Json(outcome?))
}
