use switchyard_model::Problem;

pub type Result<T> = std::result::Result<T, Error>;

/// A variant exists where a caller acts differently. The text is safe to show: it holds no content and no secret.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    BadRequest(String),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    #[error("{} fault(s) in the resources", .0.len())]
    Invalid(Vec<Problem>),
    #[error("the node's queue or disk is full; nothing was stored, so try again later")]
    NodeFull,
    #[error("the store has no room for more attachments; try again once some have gone")]
    AttachmentsFull,
    /// Nothing was done.
    #[error("{0}")]
    Unavailable(String),
    /// It may have been done.
    #[error("{0}, so this may or may not have taken effect")]
    Unknown(String),
    #[error("{0}")]
    Internal(String),
}

/// For reads. A write that fails may have committed: see [`Error::after_write`].
impl From<switchyard_store::Error> for Error {
    fn from(error: switchyard_store::Error) -> Self {
        if error.is_transient() { Self::Unavailable(error.to_string()) } else { Self::Internal(error.to_string()) }
    }
}

impl Error {
    pub fn after_write(error: switchyard_store::Error) -> Self {
        if error.is_transient() { Self::Unknown(error.to_string()) } else { error.into() }
    }

    pub(crate) fn stopping() -> Self {
        Self::Unknown("the node is stopping".to_owned())
    }
}

/// Refuses a number outside its range, by name.
pub(crate) fn in_range<T: PartialOrd + std::fmt::Display>(name: &str, value: T, min: T, max: T) -> Result<T> {
    if value < min || value > max {
        return Err(Error::BadRequest(format!("{name} is {value}, and must be from {min} to {max}")));
    }
    Ok(value)
}
