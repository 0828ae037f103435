//! From what a sender handed over to what the store will hold: check, plan, seal.

use jiff::Timestamp;
use switchyard_model::{
    Attachment, Endpoint, Envelope, Location, MessageId, NativeMetadata, Priority, Reason, Trail, Vouched,
};
use switchyard_routing::{
    Identity, PlannedDelivery, Turned, check_limits, check_plan, hops_in_tags, shed_large_attachments,
};
use switchyard_store::{DedupKey, NewChunk, NewDelivery, NewMessage};
use uuid::Uuid;

use crate::{Engine, Refused, Result, Served, quotas::Draw};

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
    pub location: Option<Location>,
    /// Without it, what its Adapter `vouches` holds.
    pub vouched: Option<Vouched>,
}

/// A message that is planned and sealed, and waits only to be committed.
#[derive(Debug)]
pub struct Prepared {
    pub(crate) message: NewMessage,
    pub(crate) priority: Priority,
    /// Only its adapter is ever shown.
    pub(crate) source: Endpoint,
    /// What it counts as against a rate of bytes.
    pub(crate) bytes: u64,
    /// Each with the index of the copy that needs it.
    pub(crate) draws: Vec<(usize, Draw)>,
    pub(crate) attachments: Vec<Vec<NewChunk>>,
    /// Another node chose it, so the store may have it already for something else.
    pub(crate) has_foreign_id: bool,
}

impl Prepared {
    /// That of its most urgent copy.
    pub fn priority(&self) -> Priority {
        self.priority
    }

    /// Has it stored as dead letters, which need no room in the queue and can be retried.
    pub fn overflow(&mut self) {
        self.give_up(Reason::QueueFull);
    }

    /// Whether every copy of it is a dead letter for this reason.
    pub fn is_given_up_as(&self, reason: Reason) -> bool {
        self.message.deliveries.iter().all(|copy| copy.refused == Some(reason))
    }

    pub fn give_up(&mut self, reason: Reason) {
        for copy in &mut self.message.deliveries {
            copy.refused.get_or_insert(reason);
        }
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
    pub(crate) fn into_envelope(self, vouched_by_default: Vouched) -> Envelope {
        let received_at = Timestamp::now();
        Envelope {
            id: MessageId(Uuid::now_v7()),
            trail: Trail { hops: self.trail.hops.max(hops_in_tags(&self.body)), marks: self.trail.marks },
            source: self.source,
            sender: self.sender,
            kind: if self.kind.trim().len() == self.kind.len() { self.kind } else { self.kind.trim().to_owned() },
            body: self.body,
            attachments: self.attachments,
            notes: Vec::new(),
            priority: self.priority,
            created_at: self.created_at.unwrap_or(received_at),
            received_at,
            deadline: self.deadline,
            reply_to: self.reply_to,
            native: self.native,
            native_id: self.native_id.filter(|id| !id.is_empty()),
            location: self.location,
            vouched: self.vouched.unwrap_or(vouched_by_default),
            passage: None,
        }
    }
}

impl Engine {
    pub fn prepare(&self, incoming: Incoming) -> std::result::Result<Prepared, Refused> {
        self.prepare_request(incoming, None)
    }

    pub(crate) fn prepare_request(
        &self,
        incoming: Incoming,
        request: Option<Idempotent<'_>>,
    ) -> std::result::Result<Prepared, Refused> {
        let (served, has_own_time, source) = (self.served(), incoming.created_at.is_some(), incoming.source.clone());
        let mut envelope = incoming.into_envelope(served.routes.vouched_for(source.adapter()));
        // Two photos without a caption differ only in their files, even in those that are shed.
        self.address_attachments(&mut envelope.attachments);
        // A message's own id outranks a request's key: it covers a repeat of the request too, and more.
        let dedup = match request.filter(|_| envelope.native_id.is_none()) {
            Some(Idempotent { key, position, fingerprint }) => {
                Some((Identity::Request { source: &source, key, position }, fingerprint))
            }
            None => Identity::of(&envelope, envelope.native_id.as_deref(), has_own_time).map(|identity| (identity, 0)),
        };
        let dedup = dedup.map(|(identity, fingerprint)| DedupKey {
            key: self.keys.digest(identity.parts()),
            fingerprint,
            until: None,
        });
        self.plan_and_seal(&served, envelope, dedup)
    }

    pub(crate) fn plan_and_seal(
        &self,
        served: &Served,
        mut envelope: Envelope,
        dedup: Option<DedupKey>,
    ) -> std::result::Result<Prepared, Refused> {
        let source = envelope.source.clone();
        let refuse = |(reason, detail): Turned| self.refuse(source.adapter(), reason, detail);
        shed_large_attachments(&mut envelope, served.settings().max_attachment_bytes);
        check_limits(&envelope).map_err(refuse)?;
        let planned = served.routes.plan(&envelope, &self.world(served));
        check_plan(&planned).map_err(refuse)?;

        // Under a cap, files that may go nowhere must not crowd out those that may.
        let is_capped = served.routes.max_stored_bytes().is_some();
        let may_take_files = |copy: &PlannedDelivery<'_>| {
            !copy.treatment.presentation.rejects_attachments && (copy.refused.is_none() || !is_capped)
        };
        let keeps_files = planned.iter().any(may_take_files);
        let (mut deliveries, mut draws) = (Vec::with_capacity(planned.len()), Vec::new());
        for (index, copy) in planned.into_iter().enumerate() {
            draws.extend(copy.charges.into_iter().map(|charge| (index, self.draw("ingress", charge))));
            deliveries.push(NewDelivery {
                route: copy.route.name.clone(),
                destination: copy.destination.clone(),
                presentation: copy.treatment.recorded.clone(),
                priority: copy.priority,
                expires_at: copy.expires_at,
                refused: copy.refused,
            });
        }
        let (bytes, priority) =
            (envelope.size(), deliveries.iter().map(|copy| copy.priority).min().unwrap_or_default());
        if let Some(passage) =
            envelope.passage.as_mut().filter(|_| !deliveries.iter().any(|it| it.destination.is_fed()))
        {
            passage.signed = Vec::new();
        }
        let message = NewMessage {
            id: envelope.id,
            sealed: self.keys.seal_envelope(&envelope).into(),
            attached_bytes: envelope.attachments.iter().map(|file| file.size as usize).sum(),
            received_at: envelope.received_at,
            dedup,
            deliveries,
        };
        let attachments =
            envelope.attachments.iter().filter(|_| keeps_files).map(|file| self.seal_chunks(file)).collect();
        Ok(Prepared {
            message,
            priority,
            source,
            bytes,
            draws,
            attachments,
            has_foreign_id: envelope.passage.is_some(),
        })
    }

    /// The message that a network knows as `id` at `endpoint`: one that the node sent there, or one from `sender`.
    pub async fn message_known_as(&self, endpoint: &Endpoint, sender: &str, id: &str) -> Result<Option<MessageId>> {
        let identities =
            [Identity::Delivered { destination: endpoint, id }, Identity::Native { source: endpoint, sender, id }];
        Ok(self.store.message_with_key(&identities.map(|identity| self.keys.digest(identity.parts()))).await?)
    }
}
