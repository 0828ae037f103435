//! Peers, invites, discovery and sealing keys. A FederationPeer itself is a resource like any other.

use axum::{Json, extract::State, http::StatusCode, response::IntoResponse};
use switchyard_api::{Action, Discovery, Invited, NewInvite, PeerList, SealingKeys};

use super::Context;
use crate::{
    access::Caller,
    extract::{NoQuery, Object, Path},
    problem::Result,
};

/// This node's identity, and each peer's link, trust and backlog.
#[utoipa::path(
    get, path = "/v1/federation", tag = "federation",
    responses((status = OK, description = "The peers of the whole node, whichever router answers", body = PeerList)),
)]
pub(super) async fn list_peers(State(context): State<Context>) -> Result<Json<PeerList>> {
    Ok(Json(context.federation.peers().await?))
}

/// What this node advertises, and what its peers do.
#[utoipa::path(
    get, path = "/v1/discovery", tag = "federation",
    responses((status = OK, description = "The advertisements that have not expired", body = Discovery)),
)]
pub(super) async fn discovery(State(context): State<Context>) -> Result<Json<Discovery>> {
    Ok(Json(context.federation.discovery().await?))
}

/// Makes an invite with which one edge can join as this FederationPeer.
#[utoipa::path(
    post, path = "/v1/federation/peers/{name}/invites", tag = "federation", params(("name" = String, Path)),
    request_body = NewInvite,
    responses((status = CREATED, description = "The invite, which is never shown again", body = Invited)),
)]
pub(super) async fn invite_peer(
    State(context): State<Context>,
    caller: Caller,
    Path(name): Path<String>,
    _: NoQuery,
    Object(request, _): Object<NewInvite>,
) -> Result<impl IntoResponse> {
    let invited = context.federation.invite(&name, request).await?;
    let detail = format!("invited until {:.0}", invited.expires_at);
    caller.did(&context, Action::FederationChanged, format!("FederationPeer/{name}"), detail).await;
    Ok((StatusCode::CREATED, Json(invited)))
}

/// Gives origins a new key to seal to. What was sealed to an earlier one still opens.
#[utoipa::path(
    post, path = "/v1/federation/keys/rotate", tag = "federation",
    responses((status = OK, description = "The keys now in use", body = SealingKeys)),
)]
pub(super) async fn rotate_sealing_key(
    State(context): State<Context>,
    caller: Caller,
    _: NoQuery,
) -> Result<Json<SealingKeys>> {
    let keys = context.federation.rotate_sealing_key().await?;
    caller.did(&context, Action::SecretRotated, "sealing key", format!("the key is now {}", keys.current)).await;
    Ok(Json(keys))
}
