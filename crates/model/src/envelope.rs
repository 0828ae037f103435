use std::{collections::BTreeMap, fmt, str::FromStr};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Endpoint, Passage, Trail, names::named_enum};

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
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self).map_err(|_| "a message's id is a UUID, as in its receipt or in a list of deliveries")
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

/// A file. Its bytes are stored apart from its envelope, and are here only on the way in and on the way out.
#[derive(Clone, PartialEq, Eq)]
pub struct Attachment {
    pub filename: String,
    pub mime: String,
    pub size: u64,
    /// The addresses of its pieces in the store, in order.
    pub chunks: Vec<[u8; 16]>,
    pub data: Vec<u8>,
}

impl Attachment {
    /// One that is not stored yet.
    pub fn new(filename: String, mime: String, data: Vec<u8>) -> Self {
        Self { filename, mime, size: data.len() as u64, chunks: Vec::new(), data }
    }
}

/// What a message's adapter or peer says that its network guarantees. The node cannot check it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Vouched {
    /// Nobody else on the network can send as this sender.
    pub authenticated: bool,
    /// The content carried its sender's signature, and that was valid.
    pub signed: bool,
    /// It was encrypted on its way here.
    pub encrypted: bool,
}

/// A position, in degrees and metres.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Location {
    pub latitude: f64,
    pub longitude: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub altitude: Option<f64>,
}

impl Location {
    pub fn is_on_earth(&self) -> bool {
        self.latitude.abs() <= 90.0 && self.longitude.abs() <= 180.0 && self.altitude.is_none_or(f64::is_finite)
    }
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
    /// Its id on the network that it came from. It goes only back there, in a reply.
    pub native_id: Option<String>,
    pub location: Option<Location>,
    pub vouched: Vouched,
    /// Set if it came from a peer.
    pub passage: Option<Box<Passage>>,
}

impl Envelope {
    /// The id that every node knows it by.
    pub fn public_id(&self) -> MessageId {
        self.passage.as_ref().map_or(self.id, |passage| passage.id)
    }

    /// The adapter that it first came in by, here or at its origin.
    pub fn network(&self) -> &str {
        self.passage.as_ref().map_or(self.source.adapter(), |passage| &passage.network)
    }

    /// Whether it is ciphertext that this node cannot read.
    pub fn is_opaque(&self) -> bool {
        self.passage.as_ref().is_some_and(|passage| passage.is_opaque())
    }

    /// Its text or its ciphertext, and its attachments.
    pub fn size(&self) -> u64 {
        let sealed = self.passage.as_ref().filter(|passage| passage.is_opaque()).map_or(0, |it| it.signed.len());
        (self.body.len() + sealed) as u64 + self.attachments.iter().map(|attachment| attachment.size).sum::<u64>()
    }
}

// All by hand, so that content and native identifiers cannot reach a log through `{:?}`.
impl fmt::Debug for Envelope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Envelope").field("id", &self.id).finish_non_exhaustive()
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Location").finish_non_exhaustive()
    }
}

impl fmt::Debug for Attachment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Attachment").field("bytes", &self.size).finish_non_exhaustive()
    }
}
