//! The node's side of one connection, and the rules that hold for every frame. It does no I/O and reads no clock.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

use switchyard_model::{
    Endpoint, MessageId, Reason, Trail,
    limits::{MAX_KIND_BYTES, MAX_NATIVE_REF_BYTES},
};
use switchyard_plugin_protocol::{
    Capabilities, Credit, DeliveryResult, Health, HealthReport, Hello, Inbound, MAX_CHECKPOINT_KEY_BYTES,
    MAX_CHECKPOINT_VALUE_BYTES, MAX_CHECKPOINTS, PROTOCOL_VERSION, PluginFrame, SendOutcome,
    extension::{self, ACK, CHECKPOINTS, CREDIT, ENVELOPE, HEALTH, LEASE, RESULTS},
};

use crate::{
    observed::Observed,
    topic::{Topic, quoted},
};

/// Far less than a node grants, so that a few messages reach it.
pub(crate) const GRANTED: Credit = Credit { messages: 2, bytes: 64 << 10 };
/// An adapter that floods us has broken a rule long before this.
const MAX_REMEMBERED: usize = 1 << 16;

pub(crate) struct Conversation {
    pub(crate) hello: Hello,
    pub(crate) capabilities: Capabilities,
    agreed: Vec<&'static str>,
    pub(crate) standing_by: bool,
    pub(crate) health: Option<HealthReport>,
    /// Every send so far, with its result once that has come.
    pub(crate) results: HashMap<i64, Option<DeliveryResult>>,
    /// Results for sends that we never made.
    pub(crate) strays: u64,
    /// `ping` and `lease` frames that no `pong` has answered.
    pub(crate) pongs_owed: u64,
    pub(crate) unacknowledged: BTreeMap<u64, Submission>,
    /// The fingerprint of each `inbound`.
    pub(crate) arrived: HashSet<u64>,
    pub(crate) checkpoints: BTreeMap<String, String>,
    pub(crate) frames: u64,
    pub(crate) asks_to_drain: bool,
}

pub(crate) struct Submission {
    /// Absent for a checkpoint.
    pub(crate) fingerprint: Option<u64>,
    is_emergency: bool,
    bytes: u64,
}

/// What is wrong with a first frame, for an adapter that was told to be `name`.
pub(crate) fn hello_fault(hello: &Hello, name: &str) -> Option<String> {
    let offers = |wanted: &str| hello.extensions.iter().any(|name| name == wanted);
    Some(if hello.plugin != name {
        format!("it calls itself {}, not {name:?}; read RELAYFABRIC_PLUGIN_NAME, or pass --name", quoted(&hello.plugin))
    } else if hello.protocol_version != PROTOCOL_VERSION {
        format!(
            "`protocol_version` is {}; it stays {PROTOCOL_VERSION}, whatever the extensions",
            hello.protocol_version
        )
    } else if offers(CHECKPOINTS) && !(offers(ACK) && offers(LEASE)) {
        "it offers `checkpoints`, which needs `ack` and `lease`".to_owned()
    } else if hello.capabilities.replies && !offers(ENVELOPE) {
        "it declares `replies`, which needs `envelope`".to_owned()
    } else if hello.window == Some(0) || hello.capabilities.max_payload == Some(0) {
        "`window` or `max_payload` is 0; for no limit of its own, leave it out".to_owned()
    } else {
        return None;
    })
}

impl Conversation {
    pub(crate) fn new(hello: Hello) -> Self {
        Self {
            capabilities: hello.capabilities,
            hello,
            agreed: Vec::new(),
            standing_by: false,
            health: None,
            results: HashMap::new(),
            strays: 0,
            pongs_owed: 0,
            unacknowledged: BTreeMap::new(),
            arrived: HashSet::new(),
            checkpoints: BTreeMap::new(),
            frames: 0,
            asks_to_drain: false,
        }
    }

    /// Agrees to every extension that is offered and known, and returns their names.
    pub(crate) fn agree(&mut self) -> Vec<String> {
        self.agreed = extension::ALL.into();
        self.agreed.retain(|known| self.hello.extensions.iter().any(|name| name == known));
        self.standing_by = self.has(LEASE);
        self.agreed.iter().map(ToString::to_string).collect()
    }

    pub(crate) fn has(&self, extension: &str) -> bool {
        self.agreed.contains(&extension)
    }

    /// Whether a node would send to it.
    pub(crate) fn is_up(&self) -> bool {
        !self.has(HEALTH) || self.health.as_ref().is_some_and(|report| report.state != Health::Down)
    }

    pub(crate) fn result(&self, corr: i64) -> Option<&DeliveryResult> {
        self.results.get(&corr)?.as_ref()
    }

    /// The fingerprints of the messages that are not acknowledged.
    pub(crate) fn open_messages(&self) -> impl Iterator<Item = u64> {
        self.unacknowledged.values().filter_map(|submission| submission.fingerprint)
    }

    pub(crate) fn has_open_message(&self) -> bool {
        self.open_messages().next().is_some()
    }

    pub(crate) fn handle(&mut self, frame: PluginFrame, observed: &mut Observed) {
        self.frames += 1;
        if let Some(fault) = self.unagreed(&frame) {
            let is_plain = self.agreed.is_empty() && !self.hello.extensions.is_empty();
            return observed.fault(if is_plain { Topic::PlainV1 } else { Topic::Frames }, fault);
        }
        observed.judge(Topic::Frames, None);
        match frame {
            PluginFrame::Inbound(message) => self.handle_inbound(*message, observed),
            PluginFrame::DeliveryResult(result) => self.handle_result(result, observed),
            PluginFrame::Pong => self.pongs_owed = self.pongs_owed.saturating_sub(1),
            PluginFrame::Health(report) => {
                if self.standing_by && report.state != Health::Down {
                    observed.fault(Topic::Standby, "it reported a working backend while another copy held the lane");
                }
                self.capabilities = report.capabilities.unwrap_or(self.capabilities);
                self.health = Some(report);
            }
            PluginFrame::Checkpoint { seq, key, value } => {
                self.submit(seq, Submission { fingerprint: None, is_emergency: false, bytes: 0 }, observed);
                self.keep(key, value, observed);
            }
            PluginFrame::Drain => self.asks_to_drain = true,
            PluginFrame::Hello(_) | PluginFrame::Gauges { .. } | PluginFrame::Unknown => {}
        }
    }

    /// The reference daemon hangs up on a frame that it does not know.
    fn unagreed(&self, frame: &PluginFrame) -> Option<String> {
        let (name, extension) = match frame {
            PluginFrame::Health(_) => ("health", HEALTH),
            PluginFrame::Checkpoint { .. } => ("checkpoint", CHECKPOINTS),
            PluginFrame::Drain => ("drain", LEASE),
            PluginFrame::Unknown => return Some("it sent a frame whose `t` the protocol does not have".to_owned()),
            _ => return None,
        };
        (!self.has(extension)).then(|| format!("it sent `{name}`, though the node had not confirmed `{extension}`"))
    }

    fn handle_inbound(&mut self, message: Inbound, observed: &mut Observed) {
        observed.judge(Topic::Inbound, inbound_fault(&self.hello.plugin, &message));
        if let Some(fault) = envelope_fault(&message).filter(|_| self.has(ENVELOPE)) {
            observed.fault(Topic::Envelope, fault);
        }
        let identity = (&message.endpoint, &message.sender, &message.id, message.created_at, &message.body);
        let fingerprint = BuildHasherDefault::<DefaultHasher>::default().hash_one(identity);
        if self.arrived.len() < MAX_REMEMBERED {
            self.arrived.insert(fingerprint);
        }
        if self.standing_by {
            observed.fault(Topic::Standby, "it passed a message on while another copy held the lane");
        }
        match message.seq {
            _ if !self.has(ACK) => {}
            None => observed.fault(Topic::Ack, "an `inbound` has no `seq`, so it cannot be acknowledged"),
            Some(seq) => {
                let is_emergency = message.is_emergency();
                let bytes = message.credit_bytes() as u64;
                self.submit(seq, Submission { fingerprint: Some(fingerprint), is_emergency, bytes }, observed);
            }
        }
        if let Some(cursor) = message.cursor.filter(|_| self.has(CHECKPOINTS)) {
            self.keep(cursor.key, Some(cursor.value), observed);
        }
    }

    fn submit(&mut self, seq: u64, submission: Submission, observed: &mut Observed) {
        if self.has(CREDIT) && !observed.faults.contains_key(&Topic::Credit) {
            let allowance = self.unacknowledged.values().filter(|open| open.is_emergency == submission.is_emergency);
            let (count, bytes) = allowance.fold((0, 0), |(count, bytes), open| (count + 1, bytes + open.bytes));
            let fault = (count >= GRANTED.messages || bytes >= GRANTED.bytes).then(|| {
                let Credit { messages, bytes: limit } = GRANTED;
                format!("it sent more with {count} ({bytes} bytes) unacknowledged; the credit is {messages} ({limit})")
            });
            observed.judge(Topic::Credit, fault);
        }
        if self.unacknowledged.len() < MAX_REMEMBERED && self.unacknowledged.insert(seq, submission).is_some() {
            observed.fault(Topic::Ack, format!("two unacknowledged frames have the `seq` {seq}"));
        }
    }

    fn keep(&mut self, key: String, value: Option<String>, observed: &mut Observed) {
        let fault = if key.len() > MAX_CHECKPOINT_KEY_BYTES {
            Some(format!("a key is over {MAX_CHECKPOINT_KEY_BYTES} bytes"))
        } else if value.as_ref().is_some_and(|value| value.len() > MAX_CHECKPOINT_VALUE_BYTES) {
            Some(format!("a value is over {MAX_CHECKPOINT_VALUE_BYTES} bytes"))
        } else if value.is_some() && self.checkpoints.len() >= MAX_CHECKPOINTS && !self.checkpoints.contains_key(&key) {
            Some(format!("it keeps more than {MAX_CHECKPOINTS} keys"))
        } else {
            match value {
                Some(value) => self.checkpoints.insert(key, value),
                None => self.checkpoints.remove(&key),
            };
            None
        };
        observed.judge(Topic::Checkpoints, fault);
    }

    fn handle_result(&mut self, result: DeliveryResult, observed: &mut Observed) {
        if self.has(RESULTS) {
            observed.judge(Topic::Results, result_fault(&result));
        }
        match self.results.get_mut(&result.corr) {
            Some(slot) => *slot = Some(result),
            None => self.strays += 1,
        }
    }
}

/// A body that is too large is the sender's doing, and no fault of the adapter's.
fn inbound_fault(adapter: &str, message: &Inbound) -> Option<String> {
    if let Err(error) = Endpoint::new(adapter, &message.endpoint) {
        return Some(format!("a node would refuse its `endpoint`: {error}"));
    }
    let fields = [
        ("kind", message.kind.len(), MAX_KIND_BYTES),
        ("sender", message.sender.len(), MAX_NATIVE_REF_BYTES),
        ("id", message.id.as_ref().map_or(0, String::len), MAX_NATIVE_REF_BYTES),
    ];
    let (key, bytes, limit) = fields.into_iter().find(|(_, bytes, limit)| bytes > limit)?;
    Some(format!("`{key}` has {bytes} bytes, and the limit is {limit}"))
}

fn envelope_fault(message: &Inbound) -> Option<&'static str> {
    if message.reply_to.as_ref().is_some_and(|id| id.parse::<MessageId>().is_err()) {
        return Some("`inbound.reply_to` is no message id; a network's own id goes in `reply_to_native`");
    }
    let is_changed = message.trail.as_ref().is_some_and(|trail| trail.parse::<Trail>().is_err());
    is_changed.then_some("`inbound.trail` is not one that a node wrote; carry it unchanged")
}

fn result_fault(result: &DeliveryResult) -> Option<String> {
    use SendOutcome::{DestinationAcknowledged, Sent, TransportAcknowledged};
    let is_success = |outcome| matches!(outcome, Sent | TransportAcknowledged | DestinationAcknowledged);
    if result.outcome.is_some_and(|outcome| is_success(outcome) != result.delivered) {
        return Some(format!("`delivered` is {}, and `outcome` says the opposite", result.delivered));
    }
    let unknown = result.reason.as_ref().filter(|reason| reason.parse::<Reason>().is_err())?;
    Some(format!("{} is not a reason that a node knows; free text goes in `detail`", quoted(unknown)))
}
