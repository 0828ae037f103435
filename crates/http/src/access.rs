//! Who is asking, and whether they may.

mod grants;
mod guesses;

use std::{sync::Arc, time::Instant};

use axum::{
    extract::{FromRequestParts, MatchedPath, Request, State},
    http::{HeaderMap, Method, StatusCode, header, request::Parts},
    middleware::Next,
    response::{IntoResponse, Response},
};
use subtle::ConstantTimeEq;
use switchyard_api::{Action, Principal, Rights, Role};
use switchyard_engine::{BrowserSession, Deed, lock};
use switchyard_model::{API_ADAPTER, Endpoint};

pub use self::grants::Grant;
pub(crate) use self::{grants::Grants, guesses::Guesses};
use crate::{
    limits::MAX_CONNECTIONS,
    problem::{Problem, Result},
    routes::Context,
    server::{Peer, Slot},
};

const CSRF_HEADER: &str = "x-csrf-token";
pub(crate) const SESSION_PATH: &str = "/v1/session";

/// What an operation asks of its caller. An administrator meets all but `Owner`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    Nothing,
    /// Any credentials. The handler may ask for more.
    Identity,
    /// Some `api:` endpoint. The handler checks which.
    Endpoint,
    AnyOf(&'static [Role]),
    /// The node's own user or root, on its socket. These operations can have it run a command.
    Owner,
}

impl Need {
    fn is_met_by(self, caller: &Caller) -> bool {
        let rights = &caller.principal.rights;
        match self {
            Self::Nothing | Self::Identity => true,
            Self::Endpoint => rights.is_administrator() || !rights.endpoints.is_empty(),
            Self::AnyOf(roles) => rights.has_any(roles),
            Self::Owner => caller.slot.peer == Peer::Owner,
        }
    }

    /// It follows "This takes".
    pub(crate) fn describe(self) -> String {
        match self {
            Self::Nothing => "no credentials".to_owned(),
            Self::Identity => "any credentials".to_owned(),
            Self::Endpoint => "a token for the endpoint, or the role administrator".to_owned(),
            Self::AnyOf([Role::Viewer]) => "any role".to_owned(),
            Self::AnyOf(roles) => {
                let roles: Vec<_> = roles.iter().chain([&Role::Administrator]).map(|role| role.as_str()).collect();
                format!("the role {}", roles.join(" or "))
            }
            Self::Owner => "the node's own user or root, on its socket".to_owned(),
        }
    }
}

/// The sender of a request, once identified.
#[derive(Clone)]
pub(crate) struct Caller {
    pub(crate) principal: Principal,
    /// The bearer token, or the session's.
    pub(crate) token: Option<String>,
    pub(crate) session: Option<BrowserSession>,
    pub(crate) slot: Arc<Slot>,
}

fn unauthorized(detail: &str) -> Problem {
    Problem::new(StatusCode::UNAUTHORIZED, "UNAUTHORIZED", detail)
}

fn wrong_token() -> Problem {
    unauthorized("the token is unknown, has expired or was revoked")
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = str::from_utf8(headers.get(header::AUTHORIZATION)?.as_bytes()).ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim()).filter(|token| !token.is_empty())
}

/// A browser sends a host's cookies to all of its ports, so two nodes there each need a name of their own.
pub(crate) fn cookie_name(context: &Context) -> String {
    let prefix = if context.has_tls { "__Host-" } else { "" };
    format!("{prefix}switchyard-{:08x}", context.engine.keys().short_digest(["cookie"]) as u32)
}

fn cookie<'a>(headers: &'a HeaderMap, context: &Context) -> Option<&'a str> {
    let pairs =
        headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok()).flat_map(|line| line.split(';'));
    pairs
        .filter_map(|pair| pair.trim().split_once('='))
        .find(|(name, _)| *name == cookie_name(context))
        .map(|(_, value)| value)
}

fn is_configured(context: &Context, token: &str) -> bool {
    context.admin_token.as_ref().is_some_and(|configured| configured.as_bytes().ct_eq(token.as_bytes()).into())
}

/// A store that is down cannot say that a token is wrong, so that is a 503 and not a 401.
async fn look_up(context: &Context, token: &str) -> Result<Option<Principal>> {
    if is_configured(context, token) {
        return Ok(Some(Principal {
            name: "admin-token".to_owned(),
            rights: Rights::administrator(),
            expires_at: None,
        }));
    }
    Ok(context.engine.authenticate(token).await?)
}

async fn try_token(context: &Context, peer: Peer, token: &str) -> Result<Principal> {
    let (source, mark) = (peer.source(), context.engine.keys().short_digest(["tried token", token]));
    lock(&context.guesses).begin(source, mark, Instant::now()).map_err(|wait| {
        let problem = Problem::new(
            StatusCode::TOO_MANY_REQUESTS,
            "RATE_LIMITED",
            "too many wrong tokens have come from this address",
        );
        problem.retry_after(wait)
    })?;
    let found = look_up(context, token).await;
    lock(&context.guesses).settle(source, mark, found.as_ref().ok().map(Option::is_some));
    found?.ok_or_else(wrong_token)
}

async fn resume(context: &Context, parts: &Parts, cookie: &str) -> Result<(Principal, BrowserSession)> {
    let session =
        context.engine.session(cookie).await?.ok_or_else(|| unauthorized("the session has ended; sign in again"))?;
    // Only a page of our own can read that answer, which gives it the token for all others.
    let asks_for_it = parts.method == Method::GET && parts.uri.path() == SESSION_PATH;
    let shown = parts.headers.get(CSRF_HEADER).map_or(&[][..], |value| value.as_bytes());
    if !asks_for_it && !bool::from(shown.ct_eq(session.csrf_token.as_bytes())) {
        return Err(Problem::forbidden("a request in a browser's session needs its X-CSRF-Token"));
    }
    Ok((look_up(context, &session.token).await?.ok_or_else(wrong_token)?, session))
}

impl FromRequestParts<Context> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &Context) -> Result<Self> {
        parts.extensions.get::<Self>().cloned().ok_or_else(|| Problem::internal("an operation has no guard"))
    }
}

impl Caller {
    async fn identify(context: &Context, parts: &Parts, slot: Arc<Slot>) -> Result<Self> {
        let known = |principal| Self { principal, token: None, session: None, slot: slot.clone() };
        // A browser presents its certificate to whichever page asks it to.
        let is_browser = parts.headers.contains_key(header::ORIGIN) || parts.headers.contains_key("sec-fetch-site");
        let vouched = slot.vouched.get().cloned();
        if let Some(owner) = vouched.clone().filter(|_| slot.peer == Peer::Owner) {
            Ok(known(owner))
        } else if let Some(token) = bearer(&parts.headers) {
            Ok(Self { token: Some(token.to_owned()), ..known(try_token(context, slot.peer, token).await?) })
        } else if let Some(cookie) = cookie(&parts.headers, context) {
            let (principal, session) = resume(context, parts, cookie).await?;
            Ok(Self { token: Some(session.token.clone()), session: Some(session), ..known(principal) })
        } else if let Some(principal) = vouched.filter(|_| !is_browser) {
            Ok(known(principal))
        } else if let Peer::OtherUser(_) = slot.peer {
            Err(Problem::forbidden("only the node's own user, root and those that --grant names may use its socket"))
        } else {
            Err(unauthorized(
                "this listener needs `Authorization: Bearer TOKEN`; `switchyardctl token create` makes a token",
            ))
        }
    }

    /// The token, if it is one that can be revoked.
    pub(crate) fn stored_token(&self, context: &Context) -> Option<String> {
        self.token.clone().filter(|token| !is_configured(context, token))
    }

    /// For a request that may outlast its token or its session.
    pub(crate) async fn confirm(&self, context: &Context) -> Result<()> {
        if let Some(session) = &self.session
            && !context.engine.is_open(session).await?
        {
            return Err(unauthorized("the session has ended; sign in again"));
        }
        match &self.token {
            Some(token) => look_up(context, token).await?.map(drop).ok_or_else(wrong_token),
            None => Ok(()),
        }
    }

    pub(crate) fn require_endpoint(&self, endpoint: &Endpoint) -> Result<()> {
        let Principal { name, rights, .. } = &self.principal;
        if rights.may_use(endpoint) {
            Ok(())
        } else {
            Err(Problem::forbidden(format!("{name} is limited to {rights}")))
        }
    }

    /// `name` is without `api:`. The engine reports one that is malformed.
    pub(crate) fn require_endpoint_named(&self, name: &str) -> Result<()> {
        Endpoint::new(API_ADAPTER, name).map_or(Ok(()), |endpoint| self.require_endpoint(&endpoint))
    }

    pub(crate) async fn did(&self, context: &Context, action: Action, subject: impl ToString, detail: impl ToString) {
        let deed = Deed::new(&self.principal.name, action, subject, detail);
        context.engine.audit([deed]).await;
    }
}

async fn admit(caller: Caller, need: Need, mut request: Request, next: Next) -> Result<Response> {
    if !need.is_met_by(&caller) {
        let Principal { name, rights, .. } = &caller.principal;
        return Err(Problem::forbidden(format!("this takes {}, and {name} has {rights}", need.describe())));
    }
    if !caller.slot.secure() {
        return Err(Problem::busy(format!("this listener has its {MAX_CONNECTIONS} connections; try again later")));
    }
    request.extensions_mut().insert(caller);
    if request.method() == Method::GET || need == Need::Endpoint {
        return Ok(next.run(request).await);
    }
    // A client that hangs up must not come between a change and its entry in the audit log.
    tokio::spawn(next.run(request)).await.map_err(Problem::internal)
}

/// Runs before any of a body is read.
pub(crate) async fn guard(State((context, need)): State<(Context, Need)>, request: Request, next: Next) -> Response {
    let (parts, body) = request.into_parts();
    let Some(slot) = parts.extensions.get::<Arc<Slot>>().cloned() else {
        return Problem::internal("a request has no peer").into_response();
    };
    let (method, path, peer) = (parts.method.clone(), parts.extensions.get::<MatchedPath>().cloned(), slot.peer);
    let path = path.as_ref().map_or("", MatchedPath::as_str);
    // The console asks this to learn whether anybody is signed in.
    let is_inquiry = method == Method::GET && path == SESSION_PATH && bearer(&parts.headers).is_none();

    let began = Instant::now();
    let (actor, response) = match Caller::identify(&context, &parts, slot).await {
        Ok(caller) => (
            Some(caller.principal.name.clone()),
            admit(caller, need, Request::from_parts(parts, body), next).await.into_response(),
        ),
        Err(problem) => (None, problem.into_response()),
    };
    let status = response.status();
    context.requests.observe(&method, path, status, began.elapsed());
    let is_denied = matches!(status.as_u16(), 401 | 403) || actor.is_none() && status == StatusCode::TOO_MANY_REQUESTS;
    if is_denied && !is_inquiry {
        let (actor, detail) = (actor.as_deref().unwrap_or("unknown"), format!("{status} to {}", peer.describe()));
        context.engine.audit_often(Deed::new(actor, Action::AccessDenied, format!("{method} {path}"), detail));
    }
    response
}
