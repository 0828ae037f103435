use std::time::Duration;

use switchyard_drop_protocol::{Negative, Rule, Work};

pub type Result<T> = std::result::Result<T, DropError>;

/// The text is for the public. It quotes nothing of a request, and nothing of the store.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum DropError {
    #[error("there is no public service at this path")]
    Off,
    #[error("{0}")]
    Invalid(String),
    #[error("{0}; ask for another")]
    Nonce(&'static str),
    #[error("your network has presented too many proofs; nothing was done, so try again later")]
    TooManyProofs(Duration),
    #[error("{}", .0.detail)]
    Refused(Refusal),
    #[error(
        "nothing of the kind has ever been here; in a concealed namespace, this may also mean that it is not yours"
    )]
    Absent,
    #[error("it was here and is gone: it expired, or was deleted, read once or taken down")]
    Expired,
    #[error("it is here, and you have not proved that it is yours")]
    Denied,
    #[error("this claim key holds nothing now; it may have long ago, which the store no longer remembers for certain")]
    Forgotten,
    #[error("this store has not caught up with a store that it mirrors, which may hold what you ask for")]
    Behind,
    #[error("the deposit {0} is damaged in the store; delete it, or take it down, to reach the others")]
    Damaged(String),
    #[error(
        "the store cannot answer now; this says nothing about any deposit, and a write may or may not have been made"
    )]
    Unavailable,
}

/// Why a deposit was not taken.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Refusal {
    pub rule: Rule,
    pub detail: String,
    pub retry_after: Option<Duration>,
    pub work: Option<Work>,
}

impl Refusal {
    pub(crate) fn new(rule: Rule, detail: impl Into<String>) -> Self {
        Self { rule, detail: detail.into(), retry_after: None, work: None }
    }
}

impl From<Negative> for DropError {
    fn from(negative: Negative) -> Self {
        match negative {
            Negative::Absent => Self::Absent,
            Negative::Unknown => Self::Forgotten,
            Negative::Expired => Self::Expired,
            Negative::Denied => Self::Denied,
        }
    }
}

impl From<switchyard_store::Error> for DropError {
    fn from(error: switchyard_store::Error) -> Self {
        // An outage is logged once, by the tasks that meet it too.
        if !error.is_transient() {
            tracing::error!(%error, "the dead drop cannot use the store");
        }
        Self::Unavailable
    }
}
