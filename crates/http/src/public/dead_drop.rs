//! The dead drop's operations.

use std::sync::Arc;

use axum::{
    Json,
    body::HttpBody,
    extract::{FromRequestParts, Request, State},
    http::{HeaderMap, StatusCode, header, request::Parts},
    response::IntoResponse,
};
use serde::de::DeserializeOwned;
use switchyard_dead_drop::{DepositHeaders, Source};
use switchyard_drop_protocol::{
    Capabilities, Challenge, ChallengeQuery, Collect, Collected, DepositReceipt, DropStats, NewDeposit, Outcomes,
    ProvenIds, Rule, WORK_HEADER,
};
use switchyard_model::DropTerms;

use super::{DESCRIPTION, crowd::Place, problem::Result};
use crate::{
    budget::Charge,
    extract::{NoQuery, Object, Query},
    limits::{FREE_BYTES, MAX_PROOF_BODY_BYTES},
    problem::Problem,
    routes::Context,
    server::{Peer, Slot},
};

const JSON: [(header::HeaderName, &str); 1] = [(header::CONTENT_TYPE, "application/json")];

/// Gives a request its place among those of its source network.
fn enter(context: &Context, parts: &Parts, terms: &DropTerms, bytes: usize) -> crate::problem::Result<Place> {
    let Some(Peer::Network(peer)) = parts.extensions.get::<Arc<Slot>>().map(|slot| slot.peer) else {
        return Err(Problem::internal("a request has no peer"));
    };
    let forwarded = parts.headers.get_all(terms.forwarded_header.as_str());
    let source = Source::of(peer, forwarded.iter().map(|line| line.as_bytes()), terms);
    let busy = || Problem::busy("your network has too many requests under way; nothing was done, so try again later");
    context.crowd.enter(source, bytes).ok_or_else(busy)
}

/// A request's JSON, and the room that it takes.
struct Admitted<T> {
    body: T,
    place: Place,
    _charge: Charge,
}

async fn admit<T: DeserializeOwned + Send + 'static>(
    context: &Context,
    request: Request,
    terms: &DropTerms,
    limit: usize,
) -> crate::problem::Result<Admitted<T>> {
    let (mut parts, body) = request.into_parts();
    NoQuery::from_request_parts(&mut parts, context).await?;
    let expected = body.size_hint().exact().map_or(limit, |bytes| limit.min(bytes as usize));
    let place = enter(context, &parts, terms, expected)?;
    let Object(body, charge): Object<T> = Object::within(Request::from_parts(parts, body), context, limit).await?;
    Ok(Admitted { body, place, _charge: charge })
}

/// What the store is, and how to use it with curl and openssl.
#[utoipa::path(get, path = "/", responses((status = OK, description = "Plain text", body = String)))]
pub(super) async fn page(State(context): State<Context>, headers: HeaderMap) -> Result<String> {
    // Whoever forges these misleads only themselves, since no cache may keep the page.
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let scheme = if text("x-forwarded-proto") == "https" { "https" } else { "http" };
    Ok(context.drop.page(&format!("{scheme}://{}", text("host")))?)
}

/// The terms in force.
#[utoipa::path(
    get, path = "/.well-known/swarm-store",
    responses((status = OK, description = "The capability document", body = Capabilities)),
)]
pub(super) async fn capabilities(State(context): State<Context>) -> Result<Json<Capabilities>> {
    Ok(Json(context.drop.capabilities()?))
}

/// This description.
#[utoipa::path(
    get, path = "/v1/drop/openapi.json",
    responses((status = OK, description = "OpenAPI 3.1", body = Object)),
)]
pub(super) async fn openapi(State(context): State<Context>) -> Result<impl IntoResponse> {
    context.drop.terms()?;
    Ok((JSON, DESCRIPTION.as_str()))
}

/// Leaves a deposit.
#[utoipa::path(
    post, path = "/v1/drop/deposits", request_body = NewDeposit,
    params(
        ("Idempotency-Key" = Option<String>, Header, description = "Makes the same request safe to repeat for a day"),
        ("Proof-Of-Work" = Option<String>, Header, description = "The solution to a 429's `work`"),
    ),
    responses((status = CREATED, description = "It is committed", body = DepositReceipt)),
)]
pub(super) async fn deposit(State(context): State<Context>, request: Request) -> Result<impl IntoResponse> {
    let terms = context.drop.terms()?;
    let headers = DepositHeaders {
        idempotency_key: request.headers().get("idempotency-key").map(|key| key.as_bytes().to_vec()),
        work: request.headers().get(WORK_HEADER).and_then(|work| work.to_str().ok()).map(str::to_owned),
    };
    // Base64 with line breaks and escaped slashes, and an envelope whose every character is escaped.
    let limit = terms.max_deposit_bytes as usize / 2 * 3 + FREE_BYTES;
    let admitted = match admit::<NewDeposit>(&context, request, &terms, limit).await {
        Ok(admitted) => admitted,
        Err(problem) => {
            match problem.status {
                StatusCode::TOO_MANY_REQUESTS => context.drop.note_refusal(Rule::Busy),
                StatusCode::PAYLOAD_TOO_LARGE => context.drop.count_refusal(Rule::TooLarge).await,
                _ => context.drop.count_refusal(Rule::Invalid).await,
            }
            return Err(problem.into());
        }
    };
    Ok((StatusCode::CREATED, Json(context.drop.deposit(admitted.place.source, admitted.body, headers).await?)))
}

/// Hands out a nonce to sign. It stores nothing and reveals nothing.
#[utoipa::path(
    get, path = "/v1/drop/challenge", params(ChallengeQuery),
    responses((status = OK, description = "A nonce that works once, on any router", body = Challenge)),
)]
pub(super) async fn challenge(State(context): State<Context>, mut parts: Parts) -> Result<Json<Challenge>> {
    context.drop.terms()?;
    let Query(ChallengeQuery { claim_key, action }) = Query::from_request_parts(&mut parts, &context).await?;
    Ok(Json(context.drop.challenge(claim_key, action)?))
}

/// Hands a claim key's deposits to its holder, without marking them read.
#[utoipa::path(
    post, path = "/v1/drop/collect", request_body = Collect,
    responses((status = OK, description = "One page", body = Collected)),
)]
pub(super) async fn collect(State(context): State<Context>, request: Request) -> Result<impl IntoResponse> {
    let Admitted { body, mut place, .. } =
        admit::<Collect>(&context, request, &*context.drop.terms()?, MAX_PROOF_BODY_BYTES).await?;
    let (proof, selection) = body.into_parts();
    let page = serde_json::to_vec(&context.drop.collect(place.source, proof, selection).await?);
    let page = page.map_err(Problem::internal)?;
    if page.len() > FREE_BYTES && (context.deliveries.is_overspent() || place.is_over_share()) {
        return Err(Problem::busy("too many large answers are under way; nothing is lost, so try again later").into());
    }
    place.add(page.len());
    Ok((JSON, context.deliveries.hold_with(page, place)))
}

/// Marks deposits read, which erases those that were left with `once`.
#[utoipa::path(
    post, path = "/v1/drop/read", request_body = ProvenIds,
    responses((status = OK, description = "What became of each id", body = Outcomes)),
)]
pub(super) async fn read(State(context): State<Context>, request: Request) -> Result<Json<Outcomes>> {
    let admitted = admit::<ProvenIds>(&context, request, &*context.drop.terms()?, MAX_PROOF_BODY_BYTES).await?;
    let (proof, ids) = admitted.body.into_parts();
    Ok(Json(context.drop.mark_read(admitted.place.source, proof, ids).await?))
}

/// Erases deposits.
#[utoipa::path(
    post, path = "/v1/drop/delete", request_body = ProvenIds,
    responses((status = OK, description = "What became of each id", body = Outcomes)),
)]
pub(super) async fn delete(State(context): State<Context>, request: Request) -> Result<Json<Outcomes>> {
    let admitted = admit::<ProvenIds>(&context, request, &*context.drop.terms()?, MAX_PROOF_BODY_BYTES).await?;
    let (proof, ids) = admitted.body.into_parts();
    Ok(Json(context.drop.delete(admitted.place.source, proof, ids).await?))
}

/// Deposits, refusals and takedowns, for the whole cluster.
#[utoipa::path(get, path = "/v1/drop/stats", responses((status = OK, description = "The counts", body = DropStats)))]
pub(super) async fn stats(State(context): State<Context>, parts: Parts) -> Result<Json<DropStats>> {
    let _place = enter(&context, &parts, &*context.drop.terms()?, 0)?;
    Ok(Json(context.drop.stats().await?))
}
