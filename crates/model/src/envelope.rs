use std::{collections::BTreeMap, fmt, str::FromStr};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Endpoint, Trail, names::named_enum};

pub const ENVELOPE_VERSION: u8 = 1;

/// A message's UUIDv7. It never changes, however far the message travels.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, utoipa::ToSchema)]
pub struct MessageId(pub Uuid);

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for MessageId {
    type Err = uuid::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self)
    }
}

named_enum! {
    /// How urgent a message is. The most urgent sorts first.
    #[derive(Default)]
    Priority as "priority" {
        Emergency = "emergency",
        High = "high",
        #[default]
        Normal = "normal",
        Bulk = "bulk",
        Background = "background",
    }
}

impl Priority {
    /// 0 for `emergency` to 4 for `background`.
    pub const fn rank(self) -> u8 {
        self as u8
    }

    pub fn from_rank(rank: u8) -> Option<Self> {
        Self::ALL.get(usize::from(rank)).copied()
    }
}

/// What a network knows about a message besides its text, such as `rssi`.
pub type NativeMetadata = BTreeMap<String, serde_json::Value>;

#[derive(Clone, PartialEq, Eq)]
pub struct Attachment {
    pub filename: String,
    pub mime: String,
    pub data: Vec<u8>,
}

/// The canonical form of a message, whichever network it came from.
#[derive(Clone, PartialEq)]
pub struct Envelope {
    pub id: MessageId,
    pub source: Endpoint,
    /// The sender's native identity. Only an alias of it leaves the node.
    pub sender: String,
    /// `text`, `telemetry` and so on. The set is open: an unknown type is routed like any other.
    pub kind: String,
    pub body: String,
    pub attachments: Vec<Attachment>,
    /// A line for each attachment that was removed on the way in.
    pub notes: Vec<String>,
    pub priority: Priority,
    /// The network's own time for the message, or else `received_at`.
    pub created_at: Timestamp,
    pub received_at: Timestamp,
    /// The sender's own deadline. It can shorten a delivery's life and never lengthens it.
    pub deadline: Option<Timestamp>,
    pub reply_to: Option<MessageId>,
    pub trail: Trail,
    pub native: NativeMetadata,
}

// Both by hand, so that content and native identifiers cannot reach a log through `{:?}`.
impl fmt::Debug for Envelope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Envelope").field("id", &self.id).finish_non_exhaustive()
    }
}

impl fmt::Debug for Attachment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Attachment").field("bytes", &self.data.len()).finish_non_exhaustive()
    }
}
