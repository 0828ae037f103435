use std::{io, path::PathBuf};

/// Each variant sends an operator somewhere else. None quotes a stored value.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error("the store is out of reach: {0}")]
    Unavailable(String),
    #[error("the store did not answer in time")]
    TooSlow,
    #[error("the store's disk is full")]
    DiskFull,
    /// Trying again will not help.
    #[error("the store refused an operation: {0}")]
    Fault(String),
}

impl Error {
    pub fn is_transient(&self) -> bool {
        !matches!(self, Self::Fault(_))
    }

    pub(crate) fn damaged(what: &str) -> Self {
        Self::Fault(format!("a stored {what} is not valid"))
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        match &error {
            sqlx::Error::Database(refusal) => classify(&refusal.code().unwrap_or_default(), refusal.message()),
            sqlx::Error::PoolTimedOut => Self::Unavailable("no connection could be had".to_owned()),
            sqlx::Error::Io(_) | sqlx::Error::Tls(_) | sqlx::Error::Protocol(_) | sqlx::Error::PoolClosed => {
                Self::Unavailable(error.to_string())
            }
            _ => Self::Fault(error.to_string()),
        }
    }
}

/// `code` is a five-character SQLSTATE from Postgres, or a shorter extended result code from SQLite.
fn classify(code: &str, message: &str) -> Error {
    const SQLITE_FULL: u32 = 13;
    // BUSY, LOCKED, NOMEM, READONLY, IOERR and CANTOPEN.
    const SQLITE_TRANSIENT: [u32; 6] = [5, 6, 7, 8, 10, 14];
    // Connection, read-only or idle transaction, deadlock, resources, lock, shutdown or timeout, and system errors.
    const POSTGRES_TRANSIENT: [&str; 7] = ["08", "25", "40", "53", "55", "57", "58"];

    let sqlite = code.parse::<u32>().ok().filter(|_| code.len() < 5).map(|extended| extended & 0xff);
    let transient = match sqlite {
        Some(primary) => SQLITE_TRANSIENT.contains(&primary),
        None => POSTGRES_TRANSIENT.iter().any(|class| code.starts_with(class)),
    };
    if sqlite == Some(SQLITE_FULL) || code == "53100" {
        Error::DiskFull
    } else if transient {
        Error::Unavailable(message.to_owned())
    } else {
        Error::Fault(message.to_owned())
    }
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("another node is using {0}; stop it, or give this one its own data directory")]
    InUse(PathBuf),
    #[error("cannot open {path}")]
    Io { path: PathBuf, source: io::Error },
    #[error("the database URL is not valid; write it like postgres://user:password@host:5432/database")]
    BadUrl,
    #[error("a router has used this database already; restore into a new one")]
    NotEmpty,
    #[error("cannot migrate the store")]
    Migrate(#[source] sqlx::migrate::MigrateError),
    #[error(transparent)]
    Store(#[from] Error),
}
