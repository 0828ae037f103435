//! Leaving, collecting, marking and deleting deposits.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use switchyard_model::named_enum;
use utoipa::ToSchema;

use crate::{ClaimKey, Hex, Negative, Payload, Proof};

/// Each of `measured_by`, `scope` and `description`.
pub const MAX_FIELD_BYTES: usize = 2048;
/// In one read, delete or takedown.
pub const MAX_IDS: usize = 1000;
pub const MAX_WAIT_SECS: u32 = 120;

named_enum! {
    /// Whether the store can read a payload.
    Tier as "tier" {
        /// Encrypted by the depositor, and never inspected.
        Sealed = "sealed",
        /// Plain, and reviewed before it is stored.
        Open = "open",
    }
}

named_enum! {
    /// How the depositor knows what it says.
    #[derive(Default)]
    Basis as "basis" {
        Verified = "verified",
        Relaying = "relaying",
        #[default]
        Claim = "claim",
    }
}

named_enum! {
    /// The furthest that a deposit has got.
    DepositState as "state" {
        Accepted = "accepted",
        /// The store has put it in an answer to its holder.
        Delivered = "delivered",
        /// Its holder has said so.
        Read = "read",
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewDeposit {
    /// 64 hex digits.
    #[schema(value_type = String)]
    pub claim_key: ClaimKey,
    pub tier: Tier,
    pub payload: Payload,
    /// The id of the deposit that this one corrects.
    // Naming a deserializer makes serde require a field that may be null.
    #[serde(deserialize_with = "Option::deserialize")]
    #[schema(value_type = Option<String>, required)]
    pub supersedes: Option<Hex<32>>,
    /// Null reads as `claim`.
    #[serde(deserialize_with = "Option::deserialize")]
    #[schema(required)]
    pub basis: Option<Basis>,
    /// Who measured it, where and when: `mind @ host @ time`.
    #[serde(deserialize_with = "Option::deserialize")]
    #[schema(required)]
    pub measured_by: Option<String>,
    /// What the observer could not see.
    #[serde(deserialize_with = "Option::deserialize")]
    #[schema(required)]
    pub scope: Option<String>,
    /// By default, `default`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// What the depositor says that the payload is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// At most the store's retention, which is also the default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl_secs: Option<u64>,
    /// Erases the deposit when it is marked read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub once: Option<bool>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct DepositReceipt {
    pub id: String,
    /// Always `accepted`: a depositor learns no more, even by repeating a request.
    pub state: DepositState,
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    #[serde(serialize_with = "crate::to_the_millisecond")]
    pub as_of: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Deposit {
    pub id: String,
    pub namespace: String,
    pub tier: Tier,
    pub payload: Payload,
    pub supersedes: Option<String>,
    pub basis: Basis,
    pub measured_by: Option<String>,
    pub scope: Option<String>,
    pub description: Option<String>,
    pub once: bool,
    /// The ids of its newest corrections, after that of the last one to expire or be read once.
    pub superseded_by: Vec<String>,
    /// Whether it has older corrections than those. A collect of its id pages through all.
    #[serde(default)]
    pub more_corrections: bool,
    pub state: DepositState,
    #[schema(value_type = String, format = DateTime)]
    pub accepted_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub delivered_at: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub read_at: Option<Timestamp>,
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
}

/// Which deposits to collect. By default, the first page of all in the default namespace.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Selection {
    pub namespace: Option<String>,
    pub id: Option<String>,
    pub unseen: bool,
    pub cursor: Option<String>,
    pub wait_secs: u32,
}

// The proof's fields are spelled out in both requests: serde cannot refuse unknown fields beside flattened ones.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Collect {
    /// 64 hex digits.
    #[schema(value_type = String)]
    public_key: Hex<32>,
    nonce: String,
    /// 128 hex digits.
    #[schema(value_type = String)]
    signature: Hex<64>,
    /// By default, that of `id`, or else `default`.
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    /// Only this deposit, with its corrections and what it corrects.
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    /// Only deposits that are not marked read.
    #[serde(skip_serializing_if = "Option::is_none")]
    unseen: Option<bool>,
    /// An earlier answer's `next_cursor` or `resume_cursor`.
    #[serde(skip_serializing_if = "Option::is_none")]
    cursor: Option<String>,
    /// How long to wait if there is nothing to collect: 0 to 120.
    #[serde(skip_serializing_if = "Option::is_none")]
    wait_secs: Option<u32>,
}

impl Collect {
    pub fn new(Proof { public_key, nonce, signature }: Proof, selection: Selection) -> Self {
        let Selection { namespace, id, unseen, cursor, wait_secs } = selection;
        Self { public_key, nonce, signature, namespace, id, unseen: Some(unseen), cursor, wait_secs: Some(wait_secs) }
    }

    pub fn into_parts(self) -> (Proof, Selection) {
        let Self { public_key, nonce, signature, namespace, id, unseen, cursor, wait_secs } = self;
        let (unseen, wait_secs) = (unseen.unwrap_or_default(), wait_secs.unwrap_or_default());
        (Proof { public_key, nonce, signature }, Selection { namespace, id, unseen, cursor, wait_secs })
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Collected {
    /// Oldest first. One that corrects or is corrected may come on more than one page.
    pub deposits: Vec<Deposit>,
    /// Null on the last page.
    pub next_cursor: Option<String>,
    /// Selects what comes after this page, including what is deposited later.
    pub resume_cursor: String,
    #[schema(value_type = String, format = DateTime)]
    #[serde(serialize_with = "crate::to_the_millisecond")]
    pub as_of: Timestamp,
}

/// The body of a read and of a delete.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ProvenIds {
    /// 64 hex digits.
    #[schema(value_type = String)]
    public_key: Hex<32>,
    nonce: String,
    /// 128 hex digits.
    #[schema(value_type = String)]
    signature: Hex<64>,
    /// 1 to 1000, from any namespaces.
    ids: Vec<String>,
}

impl ProvenIds {
    pub fn new(Proof { public_key, nonce, signature }: Proof, ids: Vec<String>) -> Self {
        Self { public_key, nonce, signature, ids }
    }

    pub fn into_parts(self) -> (Proof, Vec<String>) {
        let Self { public_key, nonce, signature, ids } = self;
        (Proof { public_key, nonce, signature }, ids)
    }
}

named_enum! {
    /// What became of one id: what was done, or one of the four negatives.
    IdResult as "result" {
        Read = "READ",
        Deleted = "DELETED",
        Absent = "ABSENT",
        Expired = "EXPIRED",
        Denied = "DENIED",
        Unknown = "UNKNOWN",
    }
}

impl From<Negative> for IdResult {
    fn from(negative: Negative) -> Self {
        match negative {
            Negative::Absent => Self::Absent,
            Negative::Unknown => Self::Unknown,
            Negative::Expired => Self::Expired,
            Negative::Denied => Self::Denied,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct IdOutcome {
    /// As it was given.
    pub id: String,
    pub result: IdResult,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Outcomes {
    /// In the order of the request.
    pub outcomes: Vec<IdOutcome>,
    #[schema(value_type = String, format = DateTime)]
    #[serde(serialize_with = "crate::to_the_millisecond")]
    pub as_of: Timestamp,
}
