//! How a call to a dead drop fails, and whether to make it again.

use std::time::Duration;

use hyper::StatusCode;
use switchyard_drop_protocol::{DropProblem, Negative, NonceError};

use crate::{Failure, connection::Reply, retries::Setback};

/// The code of an UNKNOWN that no retry changes: the claim key holds nothing now, and may have long ago.
const FORGOTTEN: &str = "FORGOTTEN";

#[derive(Debug, thiserror::Error)]
pub enum DropFailure {
    #[error("cannot reach the store at {address}: {cause}")]
    Unreachable { address: String, cause: String },
    #[error("the store gave no answer, and may or may not have acted: {0}")]
    Unanswered(String),
    #[error("{}", describe(problem, *retry_after))]
    Refused { problem: Box<DropProblem>, retry_after: Option<Duration> },
    #[error("there is no dead drop at this URL: it is switched off, or this is not the public listener")]
    NoDrop,
    /// An error that is no problem document, as from a proxy.
    #[error("the server answered {status}")]
    Status { status: StatusCode, retry_after: Option<Duration> },
    #[error("the answer is not what a dead drop gives: {0}")]
    Garbled(#[from] serde_json::Error),
    #[error("nothing was signed: the store calls itself {named}, and not {expected}")]
    OtherStore { named: String, expected: String },
    #[error("nothing was signed: {0}")]
    OtherNonce(NonceError),
    /// The last attempt did nothing, which does not settle what an earlier one did.
    #[error("an earlier attempt may have taken effect, and the last one failed: {0}")]
    Unresolved(Box<DropFailure>),
    /// The request could not be put together.
    #[error(transparent)]
    Unsendable(#[from] anyhow::Error),
}

/// A negative in words.
pub fn meaning(negative: Negative) -> &'static str {
    match negative {
        Negative::Absent => "it has never been here",
        Negative::Expired => "it was here, and is gone",
        Negative::Denied => "it is here, and not for this key",
        Negative::Unknown => "the store cannot tell",
    }
}

fn describe(problem: &DropProblem, retry_after: Option<Duration>) -> String {
    // One line, so that a store cannot add lines that look like ours.
    let said = format!("{} ({})", problem.detail, problem.code).replace('\n', " ");
    let mut text = match problem.result {
        Some(negative) if negative != Negative::Unknown => format!("{negative}: {}", meaning(negative)),
        Some(negative) => format!("{negative}: {}. The store says: {said}", meaning(negative)),
        None => said,
    };
    if let Some(pause) = retry_after {
        text += &format!("; it asks for a pause of {}s", pause.as_secs());
    }
    if let Some(work) = &problem.work {
        text += &format!(", or {} bits of work", work.bits);
    }
    text
}

impl DropFailure {
    pub(super) fn of(Reply { status, retry_after, body }: Reply) -> Self {
        match serde_json::from_slice::<Box<DropProblem>>(&body) {
            Ok(problem) if problem.result.is_some() || status != StatusCode::NOT_FOUND => {
                Self::Refused { problem, retry_after }
            }
            // A bare 404 says nothing about any deposit, so it must never pass for ABSENT.
            _ if status == StatusCode::NOT_FOUND => Self::NoDrop,
            _ => Self::Status { status, retry_after },
        }
    }

    /// Which kind of no the store said, if it said one.
    pub fn negative(&self) -> Option<Negative> {
        match self {
            Self::Refused { problem, .. } => problem.result,
            Self::Unresolved(_) => Some(Negative::Unknown),
            _ => None,
        }
    }

    /// Whether the store said that there is nothing under the claim key now.
    pub fn means_empty(&self) -> bool {
        matches!(self.negative(), Some(Negative::Absent | Negative::Expired))
            || matches!(self, Self::Refused { problem, .. } if problem.code == FORGOTTEN)
    }
}

impl Setback for DropFailure {
    fn may_pass(&self) -> bool {
        match self {
            Self::Unreachable { .. } | Self::Unanswered(_) => true,
            Self::Refused { problem, .. } => matches!(problem.status, 408 | 429 | 503) && problem.code != FORGOTTEN,
            Self::Status { status, .. } => matches!(status.as_u16(), 429 | 502..=504),
            _ => false,
        }
    }

    fn may_have_acted(&self) -> bool {
        matches!(self, Self::Unanswered(_) | Self::Status { .. }) || self.negative() == Some(Negative::Unknown)
    }

    fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Refused { retry_after, .. } | Self::Status { retry_after, .. } => *retry_after,
            _ => None,
        }
    }

    fn unresolved(self) -> Self {
        Self::Unresolved(Box::new(self))
    }
}

impl From<Failure> for DropFailure {
    fn from(failure: Failure) -> Self {
        match failure {
            // The advice in a TLS error names the admin API's variable.
            Failure::Unreachable { address, cause } => {
                Self::Unreachable { address, cause: cause.replace("SWITCHYARD_CA_FILE", "SWITCHYARD_DROP_CA_FILE") }
            }
            Failure::Unanswered(cause) => Self::Unanswered(cause),
            other => Self::Unanswered(other.to_string()),
        }
    }
}
