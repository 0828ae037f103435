//! A device's realms and circles. These operations are ours, and no part of the profile.

use axum::{
    Json,
    extract::{Request, State},
    http::StatusCode,
};
use switchyard_ephemeral::Actor;
use switchyard_ephemeral_protocol::{Amendment, NewScope, ScopeQuery, ScopeRef, ScopeState, ScopeSummary, Scopes};

use super::{
    Result,
    caller::{Device, signed_body},
};
use crate::{
    extract::{Id, NoQuery, Query},
    limits::MAX_OTHER_BODY_BYTES,
    routes::Context,
};

/// Lists the realms and circles that the caller's account is in.
#[utoipa::path(
    get, path = "/_switchyard/signals/scopes",
    responses((status = OK, description = "All of them", body = Scopes)),
)]
pub(super) async fn list_own_scopes(
    State(context): State<Context>,
    Device(caller): Device,
    _: NoQuery,
) -> Result<Json<Scopes>> {
    Ok(Json(context.relay.scopes(Actor::Device(&caller)).await?))
}

/// Makes a realm or a circle, which the caller's account owns.
#[utoipa::path(
    post, path = "/_switchyard/signals/scopes", request_body = NewScope,
    responses((status = CREATED, description = "Its first cut is signed", body = ScopeSummary)),
)]
pub(super) async fn create_scope(
    State(context): State<Context>,
    Device(caller): Device,
    _: NoQuery,
    request: Request,
) -> Result<(StatusCode, Json<ScopeSummary>)> {
    let (new, _charge) = signed_body::<MAX_OTHER_BODY_BYTES>(request, &context).await?.object().await?;
    Ok((StatusCode::CREATED, Json(context.relay.create_scope(&caller, new).await?)))
}

/// Gives a member a scope's cuts, and its members' devices.
#[utoipa::path(
    get, path = "/_switchyard/signals/scopes/{scope}", params(("scope" = String, Path), ScopeQuery),
    responses((status = OK, description = "What the caller lacks", body = ScopeState)),
)]
pub(super) async fn read_scope(
    State(context): State<Context>,
    Device(caller): Device,
    Id(scope): Id<ScopeRef>,
    Query(query): Query<ScopeQuery>,
) -> Result<Json<ScopeState>> {
    Ok(Json(context.relay.scope_state(&caller, &scope, &query).await?))
}

/// Changes a scope that the caller's account owns.
#[utoipa::path(
    post, path = "/_switchyard/signals/scopes/{scope}", params(("scope" = String, Path)), request_body = Amendment,
    responses((status = OK, description = "The new cut is signed", body = ScopeSummary)),
)]
pub(super) async fn amend_own_scope(
    State(context): State<Context>,
    Device(caller): Device,
    Id(scope): Id<ScopeRef>,
    _: NoQuery,
    request: Request,
) -> Result<Json<ScopeSummary>> {
    let (amendment, _charge) = signed_body::<MAX_OTHER_BODY_BYTES>(request, &context).await?.object().await?;
    Ok(Json(context.relay.amend_scope(Actor::Device(&caller), &scope, amendment).await?))
}

/// Deletes a scope that the caller's account owns.
#[utoipa::path(
    delete, path = "/_switchyard/signals/scopes/{scope}", params(("scope" = String, Path)),
    responses((status = NO_CONTENT, description = "It is gone, with its history and its circles")),
)]
pub(super) async fn delete_own_scope(
    State(context): State<Context>,
    Device(caller): Device,
    Id(scope): Id<ScopeRef>,
    _: NoQuery,
) -> Result<StatusCode> {
    context.relay.delete_scope(Actor::Device(&caller), &scope).await?;
    Ok(StatusCode::NO_CONTENT)
}
