//! Tokens for the admin listener.

use axum::{Json, extract::State, http::StatusCode, response::IntoResponse};
use switchyard_api::{NewToken, Token, TokenList};

use super::Context;
use crate::{
    access::Caller,
    extract::{NoQuery, Object, Path},
    problem::Result,
};

/// Lists the tokens, without their secrets.
#[utoipa::path(
    get, path = "/v1/tokens", tag = "access",
    responses((status = OK, description = "The tokens in the store", body = TokenList)),
)]
pub(super) async fn list_tokens(State(context): State<Context>) -> Result<Json<TokenList>> {
    Ok(Json(context.engine.tokens().await?))
}

/// Creates a token.
#[utoipa::path(
    post, path = "/v1/tokens", tag = "access", request_body = NewToken,
    responses((status = CREATED, description = "The token, with a secret that is never shown again", body = Token)),
)]
pub(super) async fn create_token(
    State(context): State<Context>,
    caller: Caller,
    _: NoQuery,
    Object(token, _): Object<NewToken>,
) -> Result<impl IntoResponse> {
    Ok((StatusCode::CREATED, Json(context.engine.create_token(token, &caller.principal).await?)))
}

/// Revokes a token, and ends the streams and adapter connections that used it.
#[utoipa::path(
    delete, path = "/v1/tokens/{name}", tag = "access", params(("name" = String, Path)),
    responses((status = NO_CONTENT, description = "It is revoked")),
)]
pub(super) async fn revoke_token(
    State(context): State<Context>,
    caller: Caller,
    Path(name): Path<String>,
    _: NoQuery,
) -> Result<StatusCode> {
    context.engine.revoke_token(&name, &caller.principal).await?;
    Ok(StatusCode::NO_CONTENT)
}
