//! The public listener's errors. Each says when it was true, and which kind of no it is, if it is one.

use std::time::Duration;

use axum::{
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use jiff::Timestamp;
use switchyard_dead_drop::{DropError, Refusal};
use switchyard_drop_protocol::{DropProblem, Negative, PROTOCOL, Rule, Work};

use crate::problem::{MEDIA_TYPE, Problem};

pub(super) type Result<T> = std::result::Result<T, PublicProblem>;

pub(crate) struct PublicProblem {
    problem: Problem,
    result: Option<Negative>,
    retry_after: Option<Duration>,
    work: Option<Box<Work>>,
    /// The request's body may be unread, which ends the connection.
    closes: bool,
}

impl From<Problem> for PublicProblem {
    fn from(mut problem: Problem) -> Self {
        if problem.is_misfit {
            (problem.status, problem.code) = (StatusCode::UNPROCESSABLE_ENTITY, Rule::Invalid.as_str());
        } else if problem.status == StatusCode::PAYLOAD_TOO_LARGE {
            problem.code = Rule::TooLarge.as_str();
        }
        let retry_after = (problem.status == StatusCode::TOO_MANY_REQUESTS).then_some(Duration::ZERO);
        Self { closes: problem.may_leave_body_unread(), problem, result: None, retry_after, work: None }
    }
}

impl From<DropError> for PublicProblem {
    fn from(error: DropError) -> Self {
        let (result, retry_after, work) = match &error {
            DropError::Absent => (Some(Negative::Absent), None, None),
            DropError::Expired => (Some(Negative::Expired), None, None),
            DropError::Denied => (Some(Negative::Denied), None, None),
            DropError::Forgotten | DropError::Damaged(_) => (Some(Negative::Unknown), None, None),
            DropError::Unavailable
            | DropError::Behind
            | DropError::Refused(Refusal { rule: Rule::ReviewerUnavailable, .. }) => {
                (Some(Negative::Unknown), Some(Duration::ZERO), None)
            }
            DropError::Refused(refusal) => (None, refusal.retry_after, refusal.work.clone().map(Box::new)),
            DropError::TooManyProofs(wait) => (None, Some(*wait), None),
            DropError::Off | DropError::Invalid(_) | DropError::Nonce(_) => (None, None, None),
        };
        Self { problem: error.into(), result, retry_after, work, closes: false }
    }
}

impl From<DropError> for Problem {
    fn from(error: DropError) -> Self {
        let (status, code) = match &error {
            DropError::Off => (StatusCode::NOT_FOUND, "NOT_FOUND"),
            DropError::Invalid(_) => (StatusCode::UNPROCESSABLE_ENTITY, Rule::Invalid.as_str()),
            DropError::Nonce(_) => (StatusCode::UNAUTHORIZED, "NONCE_REFUSED"),
            DropError::TooManyProofs(_) => (StatusCode::TOO_MANY_REQUESTS, Rule::SourceRate.as_str()),
            DropError::Refused(refusal) => (status_of(refusal.rule), refusal.rule.as_str()),
            DropError::Absent => (StatusCode::NOT_FOUND, Negative::Absent.as_str()),
            DropError::Expired => (StatusCode::GONE, Negative::Expired.as_str()),
            DropError::Denied => (StatusCode::FORBIDDEN, Negative::Denied.as_str()),
            DropError::Forgotten => (StatusCode::SERVICE_UNAVAILABLE, "FORGOTTEN"),
            DropError::Behind => (StatusCode::SERVICE_UNAVAILABLE, "MIRROR_BEHIND"),
            DropError::Damaged(_) => (StatusCode::SERVICE_UNAVAILABLE, "DAMAGED"),
            DropError::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, Negative::Unknown.as_str()),
        };
        Self::new(status, code, error.to_string())
    }
}

fn status_of(rule: Rule) -> StatusCode {
    match rule {
        Rule::TargetsPerson
        | Rule::Credentials
        | Rule::PrivateKey
        | Rule::DamagesSystems
        | Rule::Other
        | Rule::Invalid => StatusCode::UNPROCESSABLE_ENTITY,
        Rule::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Rule::SourceRate | Rule::SourceShare | Rule::ClaimKeyFull | Rule::StoreFull | Rule::Busy => {
            StatusCode::TOO_MANY_REQUESTS
        }
        Rule::ReviewerUnavailable => StatusCode::SERVICE_UNAVAILABLE,
        Rule::Closed => StatusCode::CONFLICT,
    }
}

impl IntoResponse for PublicProblem {
    fn into_response(self) -> Response {
        let Self { problem: Problem { status, code, detail, .. }, result, retry_after, work, closes } = self;
        let body = DropProblem {
            status: status.as_u16(),
            title: status.canonical_reason().unwrap_or_default().to_owned(),
            code: code.to_owned(),
            detail,
            result,
            work: work.map(|work| *work),
            as_of: Timestamp::now(),
        };
        (
            status,
            [(header::CONTENT_TYPE, MEDIA_TYPE)],
            retry_after.map(|wait| [(header::RETRY_AFTER, (wait.as_secs_f64().ceil() as u64).max(1))]),
            (status == StatusCode::UNAUTHORIZED)
                .then(|| [(header::WWW_AUTHENTICATE, format!("Proof realm=\"{PROTOCOL}\""))]),
            closes.then_some([(header::CONNECTION, "close")]),
            serde_json::to_string(&body).unwrap_or_default(),
        )
            .into_response()
    }
}
