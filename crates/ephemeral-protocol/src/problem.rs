//! The profile's errors.

use switchyard_model::named_enum;

named_enum! {
    Code as "code" {
        OperationSelectorRequired = "operation_selector_required",
        UnsupportedOperationVersion = "unsupported_operation_version",
        SchemaViolation = "schema_violation",
        JsonInvalid = "json_invalid",
        PayloadTooLarge = "payload_too_large",
        PlaintextForbidden = "signal_plaintext_forbidden",
        TtlOutOfRange = "signal_ttl_out_of_range",
        ParamInvalid = "param_invalid",
        ClassDenied = "signal_class_denied",
        CapabilityDenied = "capability_denied",
        SignatureInvalid = "signature_invalid",
        SignatureWindowInvalid = "signature_window_invalid",
        RailUnavailable = "signal_rail_unavailable",
        RateLimited = "rate_limited",
        NotFound = "not_found",
    }
}

/// A parser's message may quote a member's name, which can be as long as the body.
const MAX_DETAIL_BYTES: usize = 300;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{detail}")]
pub struct Refusal {
    pub code: Code,
    pub reason: Option<&'static str>,
    pub detail: String,
}

impl Code {
    pub const fn status(self) -> u16 {
        match self {
            Self::OperationSelectorRequired
            | Self::JsonInvalid
            | Self::PlaintextForbidden
            | Self::TtlOutOfRange
            | Self::ParamInvalid => 400,
            Self::SignatureInvalid | Self::SignatureWindowInvalid => 401,
            Self::ClassDenied | Self::CapabilityDenied => 403,
            Self::NotFound => 404,
            Self::PayloadTooLarge => 413,
            Self::UnsupportedOperationVersion | Self::SchemaViolation => 422,
            Self::RateLimited => 429,
            Self::RailUnavailable => 503,
        }
    }

    pub fn because(self, detail: impl ToString) -> Refusal {
        let mut detail = detail.to_string();
        detail.truncate(detail.floor_char_boundary(MAX_DETAIL_BYTES));
        Refusal { code: self, reason: None, detail }
    }
}

impl Refusal {
    /// The one answer to whoever has not proved who they are, whatever was wrong.
    pub fn unauthenticated() -> Self {
        Code::SignatureInvalid.because("the request has no signature that this station accepts")
    }
}
