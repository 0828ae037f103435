//! From what a sender handed over to what the store will hold: check, plan, seal.

use jiff::Timestamp;
use switchyard_api::Receipt;
use switchyard_model::{
    Attachment, Endpoint, Envelope, MessageId, NativeMetadata, Priority, Reason, Refusal, Trail, limits::*,
};
use switchyard_routing::{Identity, hops_in_tags, shed_large_attachments};
use switchyard_store::{DedupKey, NewDelivery, NewMessage};
use uuid::Uuid;

use crate::{Engine, Result};

/// A message as its sender gave it.
pub struct Incoming {
    pub source: Endpoint,
    pub sender: String,
    pub kind: String,
    pub body: String,
    pub attachments: Vec<Attachment>,
    pub priority: Priority,
    /// Only if the network supplied it.
    pub created_at: Option<Timestamp>,
    pub deadline: Option<Timestamp>,
    pub native_id: Option<String>,
    pub reply_to: Option<MessageId>,
    pub trail: Trail,
    pub native: NativeMetadata,
}

/// A message that is planned and sealed, and waits only to be committed.
#[derive(Debug)]
pub struct Prepared {
    pub(crate) message: NewMessage,
    pub(crate) priority: Priority,
}

impl Prepared {
    /// That of its most urgent copy.
    pub fn priority(&self) -> Priority {
        self.priority
    }

    /// Has it stored as dead letters, which need no room in the queue and can be retried.
    pub fn overflow(&mut self) {
        for copy in &mut self.message.deliveries {
            copy.refused.get_or_insert(Reason::QueueFull);
        }
    }
}

/// A refusal that has been counted. The detail quotes nothing of the message.
#[derive(Debug, Clone)]
pub struct Refused {
    reason: Refusal,
    detail: String,
}

impl Refused {
    pub fn reason(&self) -> Refusal {
        self.reason
    }
}

impl std::fmt::Display for Refused {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.reason, self.detail)
    }
}

impl From<Refused> for Receipt {
    fn from(Refused { reason, detail }: Refused) -> Self {
        Self::Refused { reason, detail }
    }
}

/// A message's place in an API request that had an `Idempotency-Key`.
#[derive(Clone, Copy)]
pub(crate) struct Idempotent<'a> {
    pub(crate) key: &'a str,
    pub(crate) position: usize,
    pub(crate) fingerprint: i64,
}

impl Incoming {
    /// The first limit that it exceeds.
    fn excess(&self) -> Option<String> {
        let files = self.attachments.iter();
        let native = if self.native.is_empty() { 0 } else { serde_json::json!(self.native).to_string().len() };
        let label = files.clone().map(|file| file.filename.len().max(file.mime.len())).max().unwrap_or(0);
        [
            ("bytes of text", self.body.len(), MAX_BODY_BYTES),
            ("bytes in its sender", self.sender.len(), MAX_NATIVE_REF_BYTES),
            ("bytes in its id", self.native_id.as_ref().map_or(0, String::len), MAX_NATIVE_REF_BYTES),
            ("bytes in its type", self.kind.len(), MAX_KIND_BYTES),
            ("bytes of native metadata", native, MAX_NATIVE_METADATA_BYTES),
            ("attachments", self.attachments.len(), MAX_ATTACHMENTS),
            ("bytes in an attachment's name or media type", label, MAX_ATTACHMENT_LABEL_BYTES),
        ]
        .into_iter()
        .find(|(_, size, limit)| size > limit)
        .map(|(what, size, limit)| format!("the message has {size} {what}; the limit is {limit}"))
    }
}

fn nests_deeper_than(value: &serde_json::Value, levels: usize) -> bool {
    let deeper = |inner| nests_deeper_than(inner, levels - 1);
    match value {
        serde_json::Value::Array(items) => levels == 0 || items.iter().any(deeper),
        serde_json::Value::Object(entries) => levels == 0 || entries.values().any(deeper),
        _ => false,
    }
}

impl Engine {
    pub fn prepare(&self, incoming: Incoming) -> std::result::Result<Prepared, Refused> {
        self.prepare_request(incoming, None)
    }

    /// Counts a message that arrived and is not taken in.
    pub fn refuse(&self, reason: Refusal, detail: impl Into<String>) -> Refused {
        self.metrics.count_refusal(reason);
        Refused { reason, detail: detail.into() }
    }

    pub(crate) fn prepare_request(
        &self,
        incoming: Incoming,
        request: Option<Idempotent<'_>>,
    ) -> std::result::Result<Prepared, Refused> {
        if let Some(excess) = incoming.excess() {
            return Err(self.refuse(Refusal::PayloadTooLarge, excess));
        }
        if incoming.native.values().any(|value| nests_deeper_than(value, MAX_NATIVE_METADATA_DEPTH)) {
            let detail = format!("native metadata may nest at most {MAX_NATIVE_METADATA_DEPTH} levels");
            return Err(self.refuse(Refusal::Malformed, detail));
        }
        let (served, received_at) = (self.served(), Timestamp::now());
        let Incoming { created_at, native_id, mut trail, .. } = incoming;
        trail.hops = trail.hops.max(hops_in_tags(&incoming.body));
        let mut envelope = Envelope {
            id: MessageId(Uuid::now_v7()),
            source: incoming.source,
            sender: incoming.sender,
            kind: incoming.kind,
            body: incoming.body,
            attachments: incoming.attachments,
            notes: Vec::new(),
            priority: incoming.priority,
            created_at: created_at.unwrap_or(received_at),
            received_at,
            deadline: incoming.deadline,
            reply_to: incoming.reply_to,
            trail,
            native: incoming.native,
        };

        let planned = served.routes.plan(&envelope, served.settings());
        let Some(priority) = planned.iter().map(|copy| copy.priority).min() else {
            return Err(self.refuse(Refusal::NoRoute, "no route leads anywhere from this source"));
        };
        // A message's own id outranks a request's key: it covers a repeat of the request too, and more.
        let dedup = match request.filter(|_| native_id.as_deref().is_none_or(str::is_empty)) {
            Some(Idempotent { key, position, fingerprint }) => {
                Some((Identity::Request { source: &envelope.source, key, position }, fingerprint))
            }
            None => Identity::of(&envelope, native_id.as_deref(), created_at.is_some()).map(|identity| (identity, 0)),
        };
        let dedup =
            dedup.map(|(identity, fingerprint)| DedupKey { key: self.keys.digest(identity.parts()), fingerprint });

        shed_large_attachments(&mut envelope, served.settings().max_attachment_bytes);
        let size = envelope.body.len() + envelope.attachments.iter().map(|file| file.data.len()).sum::<usize>();
        if size > MAX_MESSAGE_BYTES {
            let detail =
                format!("the message has {size} bytes of text and attachments; the limit is {MAX_MESSAGE_BYTES}");
            return Err(self.refuse(Refusal::PayloadTooLarge, detail));
        }
        let deliveries = planned.into_iter().map(|copy| NewDelivery {
            route: copy.route.name.clone(),
            destination: copy.destination.clone(),
            presentation: served.presentations.get(&copy.route.name).cloned(),
            priority: copy.priority,
            expires_at: copy.expires_at,
            refused: copy.refused,
        });
        let sealed = self.keys.seal_envelope(&envelope).into();
        let message = NewMessage { id: envelope.id, sealed, received_at, dedup, deliveries: deliveries.collect() };
        Ok(Prepared { message, priority })
    }

    /// The message that a network knows as `id` at `endpoint`: one that the node sent there, or one from `sender`.
    pub async fn message_known_as(&self, endpoint: &Endpoint, sender: &str, id: &str) -> Result<Option<MessageId>> {
        let identities =
            [Identity::Delivered { destination: endpoint, id }, Identity::Native { source: endpoint, sender, id }];
        Ok(self.store.message_with_key(&identities.map(|identity| self.keys.digest(identity.parts()))).await?)
    }
}
