//! Every way of saying no.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use switchyard_model::named_enum;
use utoipa::ToSchema;

use crate::Work;

named_enum! {
    /// Which kind of no. Of two that are both true, the later says more.
    Negative as "result" {
        /// It has never been here. In a concealed namespace, also: it is not yours.
        Absent = "ABSENT",
        /// The store cannot tell. This says nothing about the deposit.
        Unknown = "UNKNOWN",
        /// It was here, and is gone.
        Expired = "EXPIRED",
        /// It is here, and not yours.
        Denied = "DENIED",
    }
}

named_enum! {
    /// Why a deposit was refused or taken down. Each is counted in public.
    Rule as "rule" {
        /// It targets a specific private person.
        TargetsPerson = "TARGETS_PERSON",
        /// It holds a password or a token.
        Credentials = "CREDENTIALS",
        PrivateKey = "PRIVATE_KEY",
        /// Its evident purpose is to damage a third party's systems.
        DamagesSystems = "DAMAGES_SYSTEMS",
        /// The reviewer or the operator named no rule.
        Other = "OTHER",
        /// The request is not well formed.
        Invalid = "INVALID",
        TooLarge = "TOO_LARGE",
        /// Its source network is over its rate.
        SourceRate = "SOURCE_RATE",
        /// Its source network has its share of the claim key's allowance, or of the store's.
        SourceShare = "SOURCE_SHARE",
        ClaimKeyFull = "CLAIM_KEY_FULL",
        StoreFull = "STORE_FULL",
        /// Too many requests were under way.
        Busy = "BUSY",
        ReviewerUnavailable = "REVIEWER_UNAVAILABLE",
        /// The store takes no more deposits.
        Closed = "CLOSED",
    }
}

impl Rule {
    /// The rules that judge content. A reviewer or an operator names one of these.
    pub const OF_CONTENT: [Self; 5] =
        [Self::TargetsPerson, Self::Credentials, Self::PrivateKey, Self::DamagesSystems, Self::Other];
}

/// The body of every error answer of the dead drop, as `application/problem+json` (RFC 9457).
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct DropProblem {
    pub status: u16,
    pub title: String,
    /// For programs: a result, a rule, `NONCE_REFUSED`, `FORGOTTEN`, `DAMAGED`, `MIRROR_BEHIND`, or one of the admin
    /// API's codes.
    pub code: String,
    pub detail: String,
    /// Present only if the answer is one of the four negatives.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<Negative>,
    /// With `SOURCE_RATE`: what would pay for the deposit now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub work: Option<Work>,
    #[schema(value_type = String, format = DateTime)]
    #[serde(serialize_with = "crate::to_the_millisecond")]
    pub as_of: Timestamp,
}
