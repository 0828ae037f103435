//! The relay for ephemeral signals, on the public listener. Only a device's or a peer's signature opens it.

mod caller;
mod profile;
mod scopes;

use std::time::Duration;

use axum::{
    Router,
    extract::{Request, State},
    http::{Method, StatusCode, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
};
use serde_json::json;
use switchyard_ephemeral_protocol::{Code, Refusal, SCOPES_PATH};
use tokio::time::{Instant, sleep_until};
use utoipa::openapi::OpenApi;
use utoipa_axum::routes;

use crate::{
    problem::{MEDIA_TYPE, Problem},
    routes::{
        Context, Operations,
        description::{described, signed_by},
        undescribed,
    },
};

/// How long a refusal for want of a signature or of a rate takes. Its time then tells nothing, and a flood crawls.
const PADDING: Duration = Duration::from_millis(80);

const OPERATIONS: &[Operations] = &[
    || routes!(profile::describe_relay),
    || routes!(profile::send_signal),
    || routes!(profile::subscribe_to_signals),
    || routes!(profile::relay_signals),
    || routes!(scopes::list_own_scopes, scopes::create_scope),
    || routes!(scopes::read_scope, scopes::amend_own_scope, scopes::delete_own_scope),
];

pub(crate) fn router(context: &Context) -> Router<Context> {
    undescribed(OPERATIONS).route_layer(middleware::from_fn_with_state(context.clone(), count_and_pad))
}

pub(crate) fn description() -> OpenApi {
    let manual = "A signature by RFC 9421, as docs/ephemeral-protocol.md describes";
    signed_by(described(OPERATIONS), "signals", ("signature", "Signature", manual))
}

async fn count_and_pad(State(context): State<Context>, request: Request, next: Next) -> Response {
    let began = Instant::now();
    let response = if request.method() != Method::GET && request.uri().path().starts_with(SCOPES_PATH) {
        // A device that hangs up must not come between a change and its entry in the audit log.
        tokio::spawn(next.run(request)).await.unwrap_or_else(|error| Problem::internal(error).into_response())
    } else {
        next.run(request).await
    };
    if let Some(refusal) = response.extensions().get::<Refusal>() {
        context.relay.count_refusal(refusal);
        if matches!(refusal.code.status(), 401 | 429) || refusal.code == Code::CapabilityDenied {
            sleep_until(began + PADDING).await;
        }
    }
    response
}

/// A refusal in the profile's words, or one in our own.
enum Trouble {
    Profile(Refusal),
    Ours(Box<Problem>),
}

type Result<T> = std::result::Result<T, Trouble>;

impl From<Refusal> for Trouble {
    fn from(refusal: Refusal) -> Self {
        Self::Profile(refusal)
    }
}

impl From<Problem> for Trouble {
    fn from(problem: Problem) -> Self {
        Self::Ours(Box::new(problem))
    }
}

impl From<switchyard_engine::Error> for Trouble {
    fn from(error: switchyard_engine::Error) -> Self {
        Problem::from(error).into()
    }
}

/// What an extractor has refused, as the profile would say it.
fn coded(problem: Problem) -> Refusal {
    let code = match problem.status.as_u16() {
        413 => Code::PayloadTooLarge,
        415 => Code::SchemaViolation,
        429 => Code::RateLimited,
        _ => Code::ParamInvalid,
    };
    code.because(problem.detail)
}

impl IntoResponse for Trouble {
    fn into_response(self) -> Response {
        let refusal = match self {
            Self::Profile(refusal) => refusal,
            Self::Ours(problem) => return problem.into_response(),
        };
        let Refusal { code, reason, detail } = &refusal;
        let status = StatusCode::from_u16(code.status()).unwrap_or(StatusCode::BAD_REQUEST);
        let mut body = json!({
            "type": format!("https://arkret.org/problems/{code}"),
            "title": status.canonical_reason(),
            "status": code.status(),
            "code": code,
            "detail": detail,
        });
        reason.iter().for_each(|reason| body["reason"] = json!(reason));
        // Most leave the body unread, which ends the connection. A client that is not told would use it again.
        let headers = [(header::CONTENT_TYPE, MEDIA_TYPE), (header::CONNECTION, "close")];
        let advice = match code.status() {
            401 => Some([(header::WWW_AUTHENTICATE, "Signature")]),
            429 | 503 => Some([(header::RETRY_AFTER, "1")]),
            _ => None,
        };
        (status, headers, advice, axum::Extension(refusal), body.to_string()).into_response()
    }
}
