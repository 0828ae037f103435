//! What an operator and a reviewer exchange with the store. None of it is on the public listener.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{Basis, ClaimKey, Deposit, Hex, Payload, Rule};

/// The most deposits in one page of an export, and in one import.
pub const MAX_ARCHIVE_DEPOSITS: usize = 500;
/// The largest body of an import. A page of an export always fits.
pub const MAX_ARCHIVE_BYTES: usize = 32 << 20;

#[derive(Debug, Clone, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ExportQuery {
    /// The previous page's `next_cursor`.
    pub cursor: Option<String>,
}

/// A page of an export, which is also the body of an import.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Archive {
    /// The keys that the ids were made with, so that the importing store knows each id for ever. They open nothing.
    #[schema(value_type = Vec<String>)]
    pub id_keys: Vec<Hex<16>>,
    pub deposits: Vec<ArchivedDeposit>,
    /// Null on the last page. An import ignores it.
    #[serde(default)]
    pub next_cursor: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ArchivedDeposit {
    #[schema(value_type = String)]
    pub claim_key: ClaimKey,
    /// Its `superseded_by` has only a correction that is gone. The rest follows from the others' `supersedes`.
    #[serde(flatten)]
    pub deposit: Deposit,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Imported {
    pub imported: u64,
    pub already_here: u64,
    /// Also those that a store with a mirror remembers deleting.
    pub expired: u64,
    /// Left out, because the store is at `maxTotalBytes`.
    pub no_room: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Takedown {
    /// 1 to 1000.
    pub ids: Vec<String>,
    /// `TARGETS_PERSON`, `CREDENTIALS`, `PRIVATE_KEY`, `DAMAGES_SYSTEMS` or `OTHER`.
    pub rule: Rule,
}

/// What a reviewer is sent. It holds neither the claim key nor anything of the depositor.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ReviewRequest {
    pub namespace: String,
    pub payload: Payload,
    pub description: Option<String>,
    pub basis: Basis,
    pub measured_by: Option<String>,
    pub scope: Option<String>,
}

/// What a reviewer answers, with the status 200.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "decision", rename_all = "snake_case")]
pub enum ReviewAnswer {
    Accept,
    Refuse {
        /// One of [`Rule::OF_CONTENT`]. Anything else counts as `OTHER`.
        #[serde(default)]
        rule: Option<String>,
    },
}
