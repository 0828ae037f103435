//! Who the caller is, and a browser's session.

use axum::{
    Json,
    extract::State,
    http::{HeaderName, StatusCode, header},
    response::IntoResponse,
};
use switchyard_api::{Action, Session};
use switchyard_engine::SESSION_LIFETIME;

use super::Context;
use crate::{
    access::{Caller, cookie_name},
    extract::NoQuery,
    problem::{Problem, Result},
};

fn set_cookie(context: &Context, value: &str, secs: u64) -> [(HeaderName, String); 1] {
    let (name, secure) = (cookie_name(context), if context.has_tls { "; Secure" } else { "" });
    [(header::SET_COOKIE, format!("{name}={value}; Max-Age={secs}; Path=/; HttpOnly; SameSite=Strict{secure}"))]
}

/// Says who the caller is, and what it may do.
#[utoipa::path(
    get, path = "/v1/session", tag = "access",
    responses((status = OK, description = "The caller", body = Session)),
)]
pub(super) async fn get_session(caller: Caller) -> Json<Session> {
    Json(Session { principal: caller.principal, csrf_token: caller.session.map(|session| session.csrf_token) })
}

/// Trades the request's bearer token for a cookie that lasts twelve hours, or until the token ends.
#[utoipa::path(
    post, path = "/v1/session", tag = "access",
    responses((status = CREATED, description = "The session, with its cookie", body = Session)),
)]
pub(super) async fn sign_in(State(context): State<Context>, caller: Caller, _: NoQuery) -> Result<impl IntoResponse> {
    // A session that could start another would never end.
    let token = caller.token.as_ref().filter(|_| caller.session.is_none());
    let token = token
        .ok_or_else(|| Problem::bad_request("sign in with `Authorization: Bearer TOKEN`, on the admin listener"))?;
    let (session, cookie) = context.engine.open_session(token).await?;
    caller
        .did(&context, Action::SessionChanged, "console", format!("signed in from {}", caller.slot.peer.describe()))
        .await;
    let answer = Session { principal: caller.principal, csrf_token: Some(session.csrf_token) };
    Ok((StatusCode::CREATED, set_cookie(&context, &cookie, SESSION_LIFETIME.as_secs()), Json(answer)))
}

/// Ends the request's session, if it is in one.
#[utoipa::path(
    delete, path = "/v1/session", tag = "access",
    responses((status = NO_CONTENT, description = "Its cookie is of no more use")),
)]
pub(super) async fn sign_out(State(context): State<Context>, caller: Caller, _: NoQuery) -> Result<impl IntoResponse> {
    if let Some(session) = &caller.session {
        context.engine.close_session(session).await?;
        caller.did(&context, Action::SessionChanged, "console", "signed out").await;
    }
    Ok((StatusCode::NO_CONTENT, set_cookie(&context, "", 0)))
}
