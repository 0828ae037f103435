use std::time::Duration;

use switchyard_engine::Error;

pub type Result<T> = std::result::Result<T, MailError>;

#[derive(Debug, thiserror::Error)]
pub enum MailError {
    #[error("this node has no mail; a PublicService of the type mail opens it")]
    Off,
    #[error("{0}")]
    Unauthorized(&'static str),
    #[error("{what}; try again in {} s", .wait.as_secs() + 1)]
    TooOften { what: &'static str, wait: Duration },
    #[error("{0}")]
    Full(String),
    #[error(transparent)]
    Other(#[from] Error),
}

impl From<switchyard_store::Error> for MailError {
    fn from(error: switchyard_store::Error) -> Self {
        Self::Other(error.into())
    }
}

pub(crate) fn bad_request(why: impl ToString) -> MailError {
    Error::BadRequest(why.to_string()).into()
}

pub(crate) fn not_found(why: impl ToString) -> MailError {
    Error::NotFound(why.to_string()).into()
}

pub(crate) fn conflict(why: impl ToString) -> MailError {
    Error::Conflict(why.to_string()).into()
}

pub(crate) fn ensure(holds: bool, error: impl FnOnce() -> MailError) -> Result<()> {
    if holds { Ok(()) } else { Err(error()) }
}
