//! The lines of a subscription.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use switchyard_canonical as canonical;

use crate::{AccountId, ActorId, DidUrl, EventId, PublicKey, Signal, envelope::closed};

const MAX_RECONNECT_MS: u64 = 300_000;
const MAX_REASON_CHARS: usize = 128;

/// The sending device, as the recipient's station knows it at that moment.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SenderKey {
    pub actor: ActorId,
    pub verification_method: DidUrl,
    pub public_key_b64u: PublicKey,
    pub authorization_ref: EventId,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct DeliveryAuthority {
    pub recipient_account_id: AccountId,
    pub key: SenderKey,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Frame {
    Signal {
        envelope: Value,
        delivery_authority: Box<DeliveryAuthority>,
    },
    Heartbeat,
    /// The stream ends, and another may be opened.
    Drain {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reconnect_after_ms: Option<u64>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    },
    Unauthorized {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    },
}

impl Frame {
    pub fn parse(line: &[u8]) -> Option<Self> {
        let frame = closed(&canonical::parse_strict(line).ok()?).ok()?;
        let is_in_bounds = match &frame {
            Self::Drain { reconnect_after_ms: Some(wait), .. } if *wait > MAX_RECONNECT_MS => false,
            Self::Drain { reason: Some(reason), .. } | Self::Unauthorized { reason: Some(reason) } => {
                reason.chars().count() <= MAX_REASON_CHARS
            }
            _ => true,
        };
        is_in_bounds.then_some(frame)
    }

    pub fn line(&self) -> String {
        canonical::to_string(self) + "\n"
    }

    /// The line of a [`Frame::Signal`], made without writing its envelope anew for each recipient.
    pub fn signal_line(signal: &Signal, authority: &DeliveryAuthority) -> String {
        let (authority, envelope) = (canonical::to_string(authority), signal.text());
        format!("{{\"delivery_authority\":{authority},\"envelope\":{envelope},\"kind\":\"signal\"}}\n")
    }
}
