//! Who is asking, and whether they may.

use std::sync::Arc;

use axum::{
    extract::{FromRequestParts, Request, State},
    http::{HeaderMap, StatusCode, header, request::Parts},
    middleware::Next,
    response::Response,
};
use subtle::ConstantTimeEq;
use switchyard_engine::Principal;

use crate::{
    limits::MAX_CONNECTIONS,
    problem::{Problem, Result},
    routes::Context,
    server::{Peer, Slot},
};

/// The sender of a request, once identified.
#[derive(Clone)]
pub(crate) struct Caller {
    principal: Principal,
    /// The bearer token, if it is one that can be revoked.
    pub(crate) stored_token: Option<String>,
    pub(crate) slot: Arc<Slot>,
}

fn unauthorized(detail: &str) -> Problem {
    Problem::new(StatusCode::UNAUTHORIZED, "UNAUTHORIZED", detail)
}

fn forbidden(detail: impl Into<String>) -> Problem {
    Problem::new(StatusCode::FORBIDDEN, "FORBIDDEN", detail)
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = str::from_utf8(headers.get(header::AUTHORIZATION)?.as_bytes()).ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim()).filter(|token| !token.is_empty())
}

/// A store that is down cannot say that a token is wrong, so that is a 503 and not a 401.
async fn look_up(context: &Context, token: &str) -> Result<Principal> {
    context.engine.authenticate(token).await?.ok_or_else(|| unauthorized("the token is unknown or was revoked"))
}

impl FromRequestParts<Context> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, context: &Context) -> Result<Self> {
        if let Some(caller) = parts.extensions.get::<Self>() {
            return Ok(caller.clone());
        }
        let slot = parts.extensions.get::<Arc<Slot>>().ok_or_else(|| Problem::internal("a request has no peer"))?;
        let is_configured = |token: &str| {
            context.admin_token.as_ref().is_some_and(|configured| configured.as_bytes().ct_eq(token.as_bytes()).into())
        };
        let (principal, stored_token) = match (slot.peer, bearer(&parts.headers)) {
            (Peer::Owner, _) => (Principal::Admin, None),
            (Peer::OtherUser, _) => return Err(forbidden("only the node's own user and root may use its socket")),
            (Peer::Network(_), None) => {
                return Err(unauthorized(
                    "this listener needs `Authorization: Bearer TOKEN`; `switchyardctl token create` makes a token",
                ));
            }
            (Peer::Network(_), Some(token)) if is_configured(token) => (Principal::Admin, None),
            (Peer::Network(_), Some(token)) => (look_up(context, token).await?, Some(token.to_owned())),
        };
        Ok(Self { principal, stored_token, slot: slot.clone() })
    }
}

impl Caller {
    /// Lets an administrator pass, and the holder of `adapter`'s token if there is one.
    pub(crate) fn admit(&self, adapter: Option<&str>) -> Result<()> {
        match &self.principal {
            Principal::Adapter(own) if Some(own.as_str()) != adapter => {
                Err(forbidden(format!("this token can only attach as the adapter {own}")))
            }
            _ if self.slot.secure() => Ok(()),
            _ => Err(Problem::busy(format!("this listener has its {MAX_CONNECTIONS} connections; try again later"))),
        }
    }

    /// For a request that may outlast its token.
    pub(crate) async fn confirm(&self, context: &Context) -> Result<()> {
        match &self.stored_token {
            Some(token) => look_up(context, token).await.map(drop),
            None => Ok(()),
        }
    }
}

/// Runs before any of a body is read.
pub(crate) async fn admins_only(
    _: State<Context>,
    caller: Caller,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    caller.admit(None)?;
    request.extensions_mut().insert(caller);
    Ok(next.run(request).await)
}
