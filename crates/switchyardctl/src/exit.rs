//! The exit status for each kind of failure. `docs/cli.md` lists them.

use switchyard_client::Failure;

use crate::{args::Misuse, verbs::dead_drop};

/// A check did its work, and has found something.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Found(pub(crate) String);

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct TimedOut(pub(crate) &'static str);

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Missing(pub(crate) String);

fn of_failure(failure: &Failure) -> u8 {
    match failure {
        Failure::Unreachable { .. } => 8,
        Failure::Unanswered(_) | Failure::Unresolved(_) => 6,
        Failure::Refused(problem) => match problem.code.as_str() {
            "NOT_FOUND" | "not_found" => 3,
            "UNAUTHORIZED" | "FORBIDDEN" | "signature_invalid" | "signal_class_denied" | "capability_denied" => 5,
            "UNKNOWN" => 6,
            "UNAVAILABLE" | "NODE_FULL" | "BUSY" | "signal_rail_unavailable" | "rate_limited" => 8,
            _ => 1,
        },
        Failure::Status(_) => 1,
    }
}

pub(crate) fn status_of(error: &anyhow::Error) -> u8 {
    if error.is::<Misuse>() {
        2
    } else if error.is::<Missing>() {
        3
    } else if error.is::<TimedOut>() {
        7
    } else if error.is::<Found>() {
        9
    } else {
        dead_drop::exit_code(error).or_else(|| error.downcast_ref().map(of_failure)).unwrap_or(1)
    }
}
