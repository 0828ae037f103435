//! Tokens for the admin listener.

use axum::{
    Json,
    extract::State,
    http::{StatusCode, header},
    response::IntoResponse,
};
use switchyard_api::{NewToken, Token, TokenList};

use super::Context;
use crate::{
    extract::{NoQuery, Object, Path},
    problem::Result,
};

/// Lists the tokens, without their secrets.
#[utoipa::path(
    get, path = "/v1/tokens", tag = "tokens",
    responses((status = OK, description = "The tokens in the store", body = TokenList)),
)]
pub(super) async fn list_tokens(State(context): State<Context>) -> Result<Json<TokenList>> {
    Ok(Json(context.engine.tokens().await?))
}

/// Creates a token.
#[utoipa::path(
    post, path = "/v1/tokens", tag = "tokens", request_body = NewToken,
    responses((status = CREATED, description = "The token, with a secret that is never shown again", body = Token)),
)]
pub(super) async fn create_token(
    State(context): State<Context>,
    _: NoQuery,
    Object(token, _): Object<NewToken>,
) -> Result<impl IntoResponse> {
    Ok((StatusCode::CREATED, [(header::CACHE_CONTROL, "no-store")], Json(context.engine.create_token(token).await?)))
}

/// Revokes a token, and ends the streams and adapter connections that used it.
#[utoipa::path(
    delete, path = "/v1/tokens/{name}", tag = "tokens", params(("name" = String, Path)),
    responses((status = NO_CONTENT, description = "It is revoked")),
)]
pub(super) async fn revoke_token(
    State(context): State<Context>,
    Path(name): Path<String>,
    _: NoQuery,
) -> Result<StatusCode> {
    context.engine.revoke_token(&name).await?;
    Ok(StatusCode::NO_CONTENT)
}
