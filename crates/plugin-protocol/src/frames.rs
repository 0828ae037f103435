//! The frames. Keys are written in the order of their fields; an extension's key is left out when it is unset.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{read, write};

pub const PROTOCOL_VERSION: u32 = 1;
/// A frame's body, in either direction.
pub const MAX_FRAME_BYTES: usize = 16 << 20;
/// The `Upgrade` token that turns a request to `/v1/adapters/{name}/attach` into a plugin connection.
pub const UPGRADE_TOKEN: &str = "relayfabric-plugin/1";
/// Checkpoints that the node keeps for one adapter.
pub const MAX_CHECKPOINTS: usize = 512;
pub const MAX_CHECKPOINT_KEY_BYTES: usize = 256;
pub const MAX_CHECKPOINT_VALUE_BYTES: usize = 16 << 10;
const EMERGENCY: &str = "emergency";

/// The names under which extensions are offered in `hello` and confirmed in `hello_ack`.
pub mod extension {
    /// `inbound.seq`, `inbound.id` and `inbound_ack`.
    pub const ACK: &str = "ack";
    /// `hello.window` and `hello_ack.credit`.
    pub const CREDIT: &str = "credit";
    /// `delivery_result.outcome` and its details, and `settled`.
    pub const RESULTS: &str = "results";
    /// `health`.
    pub const HEALTH: &str = "health";
    /// The rest of the envelope on `inbound` and `send`: replies, location, security, parts, native metadata, times,
    /// priority and trail.
    pub const ENVELOPE: &str = "envelope";
    /// `inbound.cursor`, `checkpoint` and `lease.checkpoints`. It needs `ack` and `lease`.
    pub const CHECKPOINTS: &str = "checkpoints";
    /// `lease`, `drain` and `error`. The plugin answers each `lease` with `pong`.
    pub const LEASE: &str = "lease";

    pub const ALL: [&str; 7] = [ACK, CREDIT, RESULTS, HEALTH, ENVELOPE, CHECKPOINTS, LEASE];
}

/// The environment of a plugin.
pub mod env {
    pub const SOCKET: &str = "RELAYFABRIC_SOCKET";
    pub const PLUGIN_CONFIG: &str = "RELAYFABRIC_PLUGIN_CONFIG";
    pub const PLUGIN_NAME: &str = "RELAYFABRIC_PLUGIN_NAME";
    /// Set by a node that supervises the plugin. Standard input is then a pipe that closes when the node dies.
    pub const SUPERVISED: &str = "SWITCHYARD_SUPERVISED";
    /// Set by a node that supervises the plugin. A line that it writes there before it exits becomes its status.
    pub const ERROR_FILE: &str = "SWITCHYARD_ERROR_FILE";
}

/// From the plugin to the node.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "t", rename_all = "snake_case")]
pub enum PluginFrame {
    Hello(Hello),
    Inbound(Box<Inbound>),
    DeliveryResult(DeliveryResult),
    Gauges {
        gauges: BTreeMap<String, f64>,
    },
    Pong,
    Health(HealthReport),
    /// Stored after every earlier `inbound`, and answered with `inbound_ack`. A null value deletes the key.
    Checkpoint {
        seq: u64,
        key: String,
        value: Option<String>,
    },
    /// The plugin wants to stop. The node answers with its own `drain`.
    Drain,
    /// A frame from a later version, which is ignored.
    #[serde(other)]
    Unknown,
}

/// From the node to the plugin.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "t", rename_all = "snake_case")]
pub enum NodeFrame {
    HelloAck(HelloAck),
    Send(Box<Outbound>),
    /// Only for a plugin with [`Capabilities::direct_messages`]: others drop it without a result.
    SendDirect(SendDirect),
    Shutdown,
    Ping,
    /// The verdict on each of these is durable. Acknowledgements of emergencies may overtake others.
    InboundAck {
        acks: Vec<Ack>,
    },
    /// The results for these sends are committed, so a delivered one will not be sent again.
    Settled {
        corrs: Vec<i64>,
    },
    Lease(Lease),
    /// No `send` follows. The plugin takes nothing new from its backend, finishes what is open in both directions,
    /// closes its backend and then the connection. The node waits ten seconds for that.
    Drain,
    /// Why the node is about to close the connection.
    Error {
        message: String,
    },
    /// A frame from a later version, which is ignored.
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hello {
    pub plugin: String,
    pub version: String,
    pub protocol_version: u32,
    pub capabilities: Capabilities,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub extensions: Vec<String>,
    /// How many unanswered sends the plugin takes for each endpoint.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Capabilities {
    pub text: bool,
    pub direct_messages: bool,
    pub groups: bool,
    pub attachments: bool,
    pub location: bool,
    pub reactions: bool,
    /// It takes the kinds `edit`, `delete` and `reaction_removed`. Version 1 has no such key.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub edits: bool,
    pub receipts: bool,
    pub presence: bool,
    /// The limit on `send.body` in UTF-8 bytes, sender tag included.
    pub max_payload: Option<u64>,
    /// The plugin turns `send.reply_to_native` into a reply on its network, so the node quotes nothing in the body.
    /// It needs the `envelope` extension.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub replies: bool,
}

impl Default for Capabilities {
    fn default() -> Self {
        Self {
            text: true,
            direct_messages: false,
            groups: false,
            attachments: false,
            location: false,
            reactions: false,
            edits: false,
            receipts: false,
            presence: false,
            max_payload: None,
            replies: false,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HelloAck {
    pub protocol_version: u32,
    pub error: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub extensions: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub credit: Option<Credit>,
}

/// How much a plugin may have unacknowledged. Within it, the node always reads on, so results and emergencies are
/// never stuck behind messages that a full node holds back. Beyond it, the node stops reading.
///
/// A plugin may send while it is under both figures, so one message may be larger than `bytes`. Emergencies have a
/// second allowance of the same size.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credit {
    /// `inbound` and `checkpoint` frames.
    pub messages: u32,
    /// Their bodies and attachment data.
    pub bytes: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attachment {
    pub filename: String,
    pub mime: String,
    #[serde(with = "serde_bytes")]
    pub data: Vec<u8>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Inbound {
    pub endpoint: String,
    pub sender: String,
    pub kind: String,
    pub body: String,
    /// The network's own time for the message. Leave it out rather than read a clock: it is part of deduplication.
    #[serde(default, serialize_with = "write::time")]
    pub created_at: Option<Timestamp>,
    #[serde(default)]
    pub attachments: Vec<Attachment>,
    #[serde(default)]
    pub priority: Option<String>,
    /// Names this frame in `inbound_ack`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seq: Option<u64>,
    /// The message's id on its network. The same id from the same sender at the same endpoint is a duplicate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The message that this one answers, as `send.message_id` or `inbound_ack` named it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply_to: Option<String>,
    /// The same by its id on this network: an earlier `inbound.id` or `delivery_result.native_id` at this endpoint.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply_to_native: Option<String>,
    /// Who sent the `inbound` that `reply_to_native` names, if not this message's sender: ids are scoped to a sender.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply_to_sender: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none", serialize_with = "write::time")]
    pub expires_at: Option<Timestamp>,
    /// The `send.trail` that the message carried across the network, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trail: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty", serialize_with = "write::native")]
    pub native: BTreeMap<String, serde_json::Value>,
    /// A checkpoint that is stored once this message and all before it are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cursor: Option<Cursor>,
    /// Without it, the Adapter's `vouches` applies. A malformed one vouches for nothing.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "read::security")]
    pub security: Option<Security>,
    /// One that is malformed or off the globe is read as none.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "read::location")]
    pub location: Option<Location>,
}

impl Inbound {
    pub fn is_emergency(&self) -> bool {
        self.priority.as_deref() == Some(EMERGENCY)
    }

    /// What this message costs in [`Credit::bytes`].
    pub fn credit_bytes(&self) -> usize {
        self.body.len() + self.attachments.iter().map(|attachment| attachment.data.len()).sum::<usize>()
    }
}

/// What the plugin vouches for about one message. Policies and identity links trust it, so a doubt is a `false`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Security {
    /// The network proved that the message is from `sender`: nobody else could have used that name.
    pub authenticated: bool,
    /// The message bore the sender's signature, and it was verified.
    pub signed: bool,
    /// It was encrypted all the way from the sender to the plugin. An encrypted link to a server is not enough.
    pub encrypted: bool,
}

/// Degrees of WGS 84, and metres.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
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

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    pub key: String,
    pub value: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ack {
    pub seq: u64,
    pub outcome: AckOutcome,
    /// The canonical id: for a duplicate, that of the first copy. A refusal has one too, to look it up by.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message_id: Option<String>,
    /// For a refusal, such as `NO_ROUTE`, `RATE_LIMITED` or `MALFORMED`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

/// All three are final: the plugin acknowledges upstream and does not send the message again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AckOutcome {
    Accepted,
    Duplicate,
    Refused,
}

/// The `send` frame.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Outbound {
    /// The delivery's id, the same on every attempt and from every router. Each [`Part`] has its own.
    pub corr: i64,
    pub endpoint: String,
    pub kind: String,
    pub body: String,
    #[serde(default)]
    pub attachments: Vec<Attachment>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply_to: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub priority: Option<String>,
    /// The plugin must not transmit the message after this.
    #[serde(default, skip_serializing_if = "Option::is_none", serialize_with = "write::time")]
    pub expires_at: Option<Timestamp>,
    /// Opaque ASCII. Carry it beside the message where the network allows, so that a loop is seen at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trail: Option<String>,
    /// The native metadata that the route lets across.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty", serialize_with = "write::native")]
    pub native: BTreeMap<String, serde_json::Value>,
    /// When the message was written, as precisely as the route lets across.
    #[serde(default, skip_serializing_if = "Option::is_none", serialize_with = "write::time")]
    pub created_at: Option<Timestamp>,
    /// For a plugin with [`Capabilities::location`], as precisely as the route lets across.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "read::location")]
    pub location: Option<Location>,
    /// The message that this one answers or reacts to, by its id at this endpoint: an earlier `inbound.id` or
    /// `delivery_result.native_id`. A reaction has the kind `reaction`, and the bare emoji as its body.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply_to_native: Option<String>,
    /// Who sent that message, if it was an `inbound`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply_to_sender: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part: Option<Part>,
    /// Its [`Inbound::sender`], if it came in through this same adapter. A list of members leaves them out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub author: Option<String>,
}

impl Outbound {
    pub fn is_emergency(&self) -> bool {
        self.priority.as_deref() == Some(EMERGENCY)
    }
}

/// Which piece of a split text a `send` is. The body already says so to the reader.
///
/// A delivery's parts are sent together and count once against the window. Each is answered under its own `corr`,
/// which is the delivery's id plus `number << 48`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    /// From 1.
    pub number: u32,
    pub of: u32,
}

/// The `send_direct` frame: the node's own words to one person. It is answered with `delivery_result`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SendDirect {
    pub corr: i64,
    /// The person, as `inbound.sender` names them.
    pub native_ref: String,
    pub body: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeliveryResult {
    pub corr: i64,
    pub delivered: bool,
    #[serde(default)]
    pub detail: Option<String>,
    /// Without it, `delivered` means `sent` or `retry`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<SendOutcome>,
    /// For `rejected` and `retry`: a reason of specification §44, such as `DESTINATION_UNKNOWN`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// For `retry`, the least time to wait. For `unavailable`, how long this message alone waits for a limit to pass.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_after_ms: Option<u64>,
    /// The id that the network gave the message, so that replies to it can be matched.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub native_id: Option<String>,
    /// For how long the radio transmitted it, retries included. Without it, the most that its [`Tariff`] allows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub airtime_ms: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SendOutcome {
    /// The backend took it, and nobody confirmed more.
    Sent,
    /// A broker, relay or next radio confirmed it.
    TransportAcknowledged,
    /// The recipient confirmed it.
    DestinationAcknowledged,
    /// This attempt failed. It counts, and the next follows the retry schedule.
    Retry,
    /// The backend is down or closing. The attempt does not count, and the message keeps its place.
    Unavailable,
    /// It can never succeed, and is dead-lettered.
    Rejected,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct HealthReport {
    pub state: Health,
    /// For operators. It must hold no content and no native identifier.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// Replaces those of `hello`, for a plugin that learns its limits from its backend.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub capabilities: Option<Capabilities>,
    /// From the first report that has it, the node budgets the plugin's airtime.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub airtime: Option<Airtime>,
}

/// What a radio's messages cost.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Airtime {
    /// For direct messages, and for endpoints that are not listed.
    pub tariff: Tariff,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub endpoints: BTreeMap<String, Tariff>,
    /// What the law allows the radio in an hour.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub legal_ms: Option<u32>,
}

/// The most that one `send` can take, with every retry, by the bytes of its body and attachments.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tariff {
    /// Up to so many bytes take at most so many milliseconds.
    pub steps: Vec<(u32, u32)>,
    /// Microseconds for each byte beyond the last step.
    pub us_per_byte: u32,
}

/// A plugin with the `health` extension counts as `down` until it reports, and gets no `send` while it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Healthy,
    Degraded,
    Down,
}

/// Says whether this connection holds the adapter's lane. It is repeated well within `ttl_ms`.
///
/// The plugin opens its backend only while `held`. If `ttl_ms` passes without another, it closes the backend at once
/// and reconnects: the router may be frozen, and the lane is about to go to another copy of the adapter.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lease {
    pub held: bool,
    pub ttl_ms: u64,
    /// On the first frame that grants the lane.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub checkpoints: BTreeMap<String, String>,
}
