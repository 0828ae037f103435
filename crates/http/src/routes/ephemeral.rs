//! What an operator does for ephemeral signals. None of it sends or reads one.

use axum::{Json, extract::State, http::StatusCode};
use switchyard_ephemeral::Actor;
use switchyard_ephemeral_protocol::{
    Amendment, CoreId, DeviceId, DeviceSummary, Devices, NewDevice, RelayStatus, ScopeRef, ScopeSummary, Scopes,
};

use super::Context;
use crate::{
    access::Caller,
    extract::{Id, NoQuery, Object},
    problem::Result,
};

/// Whether this router relays, what peers must pin, and whose word is fresh.
#[utoipa::path(
    get, path = "/v1/signals", tag = "signals",
    responses((status = OK, description = "The relay's state", body = RelayStatus)),
)]
pub(super) async fn relay_status(State(context): State<Context>) -> Result<Json<RelayStatus>> {
    Ok(Json(context.relay.status(context.has_public_listener).await?))
}

/// Lists this station's devices.
#[utoipa::path(
    get, path = "/v1/signals/devices", tag = "signals",
    responses((status = OK, description = "All of them", body = Devices)),
)]
pub(super) async fn list_devices(State(context): State<Context>, _: NoQuery) -> Result<Json<Devices>> {
    Ok(Json(context.relay.devices().await?))
}

/// Authorises a device, or renews it.
#[utoipa::path(
    post, path = "/v1/signals/devices", tag = "signals", request_body = NewDevice,
    responses((status = OK, description = "It is authorised", body = DeviceSummary)),
)]
pub(super) async fn authorize_device(
    State(context): State<Context>,
    caller: Caller,
    _: NoQuery,
    Object(new, _): Object<NewDevice>,
) -> Result<Json<DeviceSummary>> {
    Ok(Json(context.relay.authorize_device(new, &caller.principal.name).await?))
}

/// Revokes a device for good.
#[utoipa::path(
    delete, path = "/v1/signals/devices/{id}", tag = "signals", params(("id" = String, Path)),
    responses((status = NO_CONTENT, description = "It can send and receive nothing more")),
)]
pub(super) async fn revoke_device(
    State(context): State<Context>,
    caller: Caller,
    Id(id): Id<DeviceId>,
    _: NoQuery,
) -> Result<StatusCode> {
    context.relay.revoke_device(&id, &caller.principal.name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Fences off all of an account's devices.
#[utoipa::path(
    post, path = "/v1/signals/accounts/{principal}/reset", tag = "signals", params(("principal" = String, Path)),
    responses((status = NO_CONTENT, description = "Only devices that are authorised from now on count")),
)]
pub(super) async fn reset_account(
    State(context): State<Context>,
    caller: Caller,
    Id(principal): Id<CoreId>,
    _: NoQuery,
) -> Result<StatusCode> {
    context.relay.reset_account(principal, false, &caller.principal.name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Fences off all of an account's devices, and forgets their labels.
#[utoipa::path(
    delete, path = "/v1/signals/accounts/{principal}", tag = "signals", params(("principal" = String, Path)),
    responses((status = NO_CONTENT, description = "If it is in no scope, it is forgotten too")),
)]
pub(super) async fn erase_account(
    State(context): State<Context>,
    caller: Caller,
    Id(principal): Id<CoreId>,
    _: NoQuery,
) -> Result<StatusCode> {
    context.relay.reset_account(principal, true, &caller.principal.name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Lists the realms and circles that this station holds, its own and its copies.
#[utoipa::path(
    get, path = "/v1/signals/scopes", tag = "signals",
    responses((status = OK, description = "All of them", body = Scopes)),
)]
pub(super) async fn list_scopes(State(context): State<Context>, caller: Caller, _: NoQuery) -> Result<Json<Scopes>> {
    Ok(Json(context.relay.scopes(Actor::Operator(&caller.principal.name)).await?))
}

/// Changes one of this station's own scopes, in any way that needs no key of its group.
#[utoipa::path(
    post, path = "/v1/signals/scopes/{scope}", tag = "signals", params(("scope" = String, Path)),
    request_body = Amendment,
    responses((status = OK, description = "The new cut is signed", body = ScopeSummary)),
)]
pub(super) async fn amend_scope(
    State(context): State<Context>,
    caller: Caller,
    Id(scope): Id<ScopeRef>,
    _: NoQuery,
    Object(amendment, _): Object<Amendment>,
) -> Result<Json<ScopeSummary>> {
    Ok(Json(context.relay.amend_scope(Actor::Operator(&caller.principal.name), &scope, amendment).await?))
}

/// Deletes one of this station's own scopes.
#[utoipa::path(
    delete, path = "/v1/signals/scopes/{scope}", tag = "signals", params(("scope" = String, Path)),
    responses((status = NO_CONTENT, description = "It is gone, with its history and its circles")),
)]
pub(super) async fn delete_scope(
    State(context): State<Context>,
    caller: Caller,
    Id(scope): Id<ScopeRef>,
    _: NoQuery,
) -> Result<StatusCode> {
    context.relay.delete_scope(Actor::Operator(&caller.principal.name), &scope).await?;
    Ok(StatusCode::NO_CONTENT)
}
