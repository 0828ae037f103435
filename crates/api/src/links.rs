//! Identity links. An identity is shown as `<adapter>:****`, with no part of its native id.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct LinkList {
    /// Oldest first.
    pub links: Vec<IdentityLink>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
}

/// With no `limit`, the answer has every link.
#[derive(Debug, Clone, Default, Serialize, Deserialize, utoipa::IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct LinkQuery {
    /// Continues a list: the `next` of its previous page.
    pub after: Option<String>,
    /// 1 to 1000.
    pub limit: Option<u32>,
}

/// Links that another node has verified. Nobody is asked again.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LinkImport {
    /// Up to 1,000.
    pub links: Vec<LinkRequest>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct LinksImported {
    pub imported: u64,
    pub already_present: u64,
    /// Each starts with the link's place in the request, from 1.
    pub refused: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct IdentityLink {
    /// The same as its challenge's.
    pub id: i64,
    /// The requester, masked.
    pub a: String,
    /// The target, masked.
    pub b: String,
    pub display_name: String,
    #[schema(value_type = String, format = DateTime)]
    pub verified_at: Timestamp,
}

// No `Debug`, since it holds native identifiers.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LinkRequest {
    /// `<adapter>:<native id>`, with the id exactly as that adapter reports its sender.
    pub requester: String,
    /// In the same form.
    pub target: String,
    /// How both appear on routes whose `identityMode` is `linked`.
    pub display_name: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct LinkStarted {
    pub challenge_id: i64,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ChallengeList {
    pub pending_count: u64,
    /// Oldest first.
    pub challenges: Vec<PendingChallenge>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct PendingChallenge {
    pub id: i64,
    /// Masked.
    pub target: String,
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
}
