//! Errors as RFC 9457 has them.

use axum::{
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use switchyard_api::ProblemDetails;
use switchyard_config::Diagnostics;
use switchyard_engine::Error;
use switchyard_model::{MessageId, Refusal};

pub(crate) const MEDIA_TYPE: &str = "application/problem+json";

pub(crate) type Result<T> = std::result::Result<T, Problem>;

#[derive(Debug)]
pub(crate) struct Problem {
    pub(crate) status: StatusCode,
    pub(crate) code: &'static str,
    pub(crate) detail: String,
    /// The request parses, and a field of it is missing or wrong.
    pub(crate) is_misfit: bool,
    errors: Vec<String>,
    message_id: Option<MessageId>,
    retry_after_secs: u32,
    /// Of the credentials that a 401 asks for.
    scheme: &'static str,
}

impl Problem {
    pub(crate) fn new(status: StatusCode, code: &'static str, detail: impl Into<String>) -> Self {
        Self {
            status,
            code,
            detail: detail.into(),
            is_misfit: false,
            errors: Vec::new(),
            message_id: None,
            retry_after_secs: 1,
            scheme: "Bearer",
        }
    }

    pub(crate) fn bad_request(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "BAD_REQUEST", detail)
    }

    pub(crate) fn forbidden(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, "FORBIDDEN", detail)
    }

    pub(crate) fn with_status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }

    pub(crate) fn with_scheme(self, scheme: &'static str) -> Self {
        Self { scheme, ..self }
    }

    pub(crate) fn retry_after(self, wait: std::time::Duration) -> Self {
        Self { retry_after_secs: (wait.as_secs() as u32).saturating_add(1), ..self }
    }

    pub(crate) fn not_found(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, "NOT_FOUND", detail)
    }

    pub(crate) fn too_large(detail: impl Into<String>) -> Self {
        Self::refusal(None, Refusal::PayloadTooLarge, detail.into())
    }

    pub(crate) fn too_slow(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::REQUEST_TIMEOUT, "TOO_SLOW", detail)
    }

    pub(crate) fn busy(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, "BUSY", detail)
    }

    pub(crate) fn internal(cause: impl std::fmt::Display) -> Self {
        tracing::error!(%cause, "a request failed");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "INTERNAL", cause.to_string())
    }

    pub(crate) fn refusal(message_id: Option<MessageId>, reason: Refusal, detail: String) -> Self {
        let status = match reason {
            Refusal::Malformed => StatusCode::BAD_REQUEST,
            Refusal::PayloadTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Refusal::RateLimited => StatusCode::TOO_MANY_REQUESTS,
            _ => StatusCode::UNPROCESSABLE_ENTITY,
        };
        Self { message_id, ..Self::new(status, reason.as_str(), detail) }
    }

    fn invalid(errors: Vec<String>) -> Self {
        let detail = "the configuration is not valid, so nothing was changed";
        Self { errors, ..Self::new(StatusCode::UNPROCESSABLE_ENTITY, "INVALID", detail) }
    }

    pub(crate) fn misfit(detail: String) -> Self {
        Self { is_misfit: true, ..Self::bad_request(detail) }
    }

    /// An unread body ends the connection. A client that is not told would use it again.
    pub(crate) fn may_leave_body_unread(&self) -> bool {
        matches!(self.status.as_u16(), 401 | 403 | 408 | 413 | 415 | 429 | 507)
    }

    pub(crate) fn into_json(self) -> String {
        let Self { status, code, detail, errors, message_id, .. } = self;
        let title = status.canonical_reason().unwrap_or_default().to_owned();
        let valid = (!errors.is_empty()).then_some(false);
        let details =
            ProblemDetails { status: status.as_u16(), title, code: code.to_owned(), detail, message_id, errors, valid };
        serde_json::to_string(&details).unwrap_or_default()
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let (status, code) = match &error {
            Error::BadRequest(_) => (StatusCode::BAD_REQUEST, "BAD_REQUEST"),
            Error::Forbidden(_) => (StatusCode::FORBIDDEN, "FORBIDDEN"),
            Error::NotFound(_) => (StatusCode::NOT_FOUND, "NOT_FOUND"),
            Error::Conflict(_) => (StatusCode::CONFLICT, "CONFLICT"),
            Error::NodeFull => (StatusCode::SERVICE_UNAVAILABLE, "NODE_FULL"),
            Error::AttachmentsFull => (StatusCode::INSUFFICIENT_STORAGE, "ATTACHMENTS_FULL"),
            Error::Unavailable(_) => (StatusCode::SERVICE_UNAVAILABLE, "UNAVAILABLE"),
            Error::Unknown(_) => (StatusCode::SERVICE_UNAVAILABLE, "UNKNOWN"),
            Error::Internal(_) => return Self::internal(error),
            Error::Invalid(faults) => {
                let describe = |fault: &switchyard_model::Problem| {
                    format!("{}: {}: {}; {}", fault.resource, fault.field, fault.message, fault.remedy)
                };
                return Self::invalid(faults.iter().map(describe).collect());
            }
        };
        Self::new(status, code, error.to_string())
    }
}

impl From<Diagnostics> for Problem {
    fn from(diagnostics: Diagnostics) -> Self {
        Self::invalid(diagnostics.to_string().lines().map(str::to_owned).collect())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let (status, closes, wait, scheme) =
            (self.status, self.may_leave_body_unread(), self.retry_after_secs, self.scheme);
        let mut response = (status, [(header::CONTENT_TYPE, MEDIA_TYPE)], self.into_json()).into_response();
        let mut set = |name, value| response.headers_mut().insert(name, value);
        match status {
            StatusCode::UNAUTHORIZED => set(header::WWW_AUTHENTICATE, HeaderValue::from_static(scheme)),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => set(header::RETRY_AFTER, wait.into()),
            _ => None,
        };
        if closes {
            set(header::CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }
}
