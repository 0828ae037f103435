use serde::{Deserialize, Serialize};
use switchyard_model::MessageId;
use utoipa::ToSchema;

/// The body of every error answer, as `application/problem+json` (RFC 9457).
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ProblemDetails {
    pub status: u16,
    pub title: String,
    /// For programs: `BAD_REQUEST`, `UNAUTHORIZED`, `FORBIDDEN`, `NOT_FOUND`, `CONFLICT`, `INVALID`, `TOO_SLOW`,
    /// `BUSY`, `NODE_FULL`, `ATTACHMENTS_FULL`, `MAIL_FULL`, `UNAVAILABLE` (nothing was done), `UNKNOWN` (it may have
    /// been done), `INTERNAL`, or a message's refusal.
    pub code: String,
    pub detail: String,
    /// For a message's refusal: the id to trace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message_id: Option<MessageId>,
    /// For `INVALID`: each fault, with its place and its remedy.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<String>,
    /// False, beside `errors`, as RelayFabric's clients expect.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub valid: Option<bool>,
}
