//! The node's own words, such as the answer to a chat command. They are queued like any message.

use std::time::Duration;

use jiff::Timestamp;
use switchyard_model::{Endpoint, Envelope, Presentation, Priority, Render, SenderTag, Trail, Vouched};
use switchyard_routing::{Treatment, after};
use switchyard_store::{DedupKey, Digest, NewDelivery, NewMessage};

use crate::{Engine, Error, Incoming, Item, Prepared, Result};

/// No route's name starts with `@`.
pub(crate) const NODE_ROUTE: &str = "@node";
/// The name of the queue, in each adapter's lane. Whom a message is really for is sealed, since it may name a person.
pub(crate) const NODE_QUEUE: &str = "@node";
const MAX_PARTS: u32 = 4;

pub enum Audience {
    Chat(Endpoint),
    /// By direct message, which the adapter must be able to send.
    Person {
        adapter: String,
        native_ref: String,
    },
}

pub struct Saying {
    pub to: Audience,
    pub text: String,
    pub ttl: Duration,
    /// A second saying with the same is not queued.
    pub once: Option<Digest>,
}

/// The endpoint that a delivery is for, and the person if it is a direct message.
pub(crate) fn addressee(route: &str, queued_for: &Endpoint, envelope: &Envelope) -> (Endpoint, Option<String>) {
    match route {
        NODE_ROUTE => (envelope.source.clone(), Some(envelope.sender.clone()).filter(|person| !person.is_empty())),
        _ => (queued_for.clone(), None),
    }
}

impl Engine {
    /// Returns once it is durable.
    pub async fn say(&self, Saying { to, text, ttl, once }: Saying) -> Result<()> {
        let queue =
            |adapter: &str| Endpoint::new(adapter, NODE_QUEUE).map_err(|error| Error::BadRequest(error.to_string()));
        let (source, sender) = match to {
            Audience::Chat(endpoint) => (endpoint, String::new()),
            Audience::Person { adapter, native_ref } => (queue(&adapter)?, native_ref),
        };
        let destination = match (source.is_api(), sender.is_empty()) {
            (true, true) => source.clone(),
            (true, false) => return Err(Error::BadRequest("an api: endpoint takes no direct messages".to_owned())),
            (false, _) => queue(source.adapter())?,
        };
        let once = once.map(|key| DedupKey { key, fingerprint: 0, until: None });
        self.queue_text((source, sender), destination, text, after(Timestamp::now(), ttl), once).await
    }

    /// Queues a note to one of the node's own services, which [serves](Self::serve_lane) the lane of `queue`. A second
    /// with the same `once` is not queued.
    pub async fn queue_errand(&self, queue: Endpoint, note: String, expires_at: Timestamp, once: Digest) -> Result<()> {
        let once = DedupKey { key: once, fingerprint: 0, until: None };
        self.queue_text((queue.clone(), String::new()), queue, note, expires_at, Some(once)).await
    }

    async fn queue_text(
        &self,
        (source, sender): (Endpoint, String),
        destination: Endpoint,
        text: String,
        expires_at: Timestamp,
        once: Option<DedupKey>,
    ) -> Result<()> {
        let incoming = Incoming {
            source,
            sender,
            kind: "text".to_owned(),
            body: text,
            attachments: Vec::new(),
            priority: Priority::Normal,
            created_at: None,
            deadline: None,
            native_id: None,
            reply_to: None,
            trail: Trail::default(),
            native: Default::default(),
            location: None,
            vouched: None,
        };
        let envelope = incoming.into_envelope(Vouched::default());
        let render = Render { tag: SenderTag::None, max_chars: 0 };
        let presentation = Presentation { render, max_parts: Some(MAX_PARTS), ..Presentation::default() };
        self.queue_own(envelope, destination, presentation, expires_at, once).await
    }

    pub(crate) async fn queue_own(
        &self,
        envelope: Envelope,
        destination: Endpoint,
        presentation: Presentation,
        expires_at: Timestamp,
        once: Option<DedupKey>,
    ) -> Result<()> {
        let treatment = Treatment::of(presentation);
        let delivery = NewDelivery {
            route: NODE_ROUTE.into(),
            destination,
            presentation: treatment.recorded.clone(),
            priority: envelope.priority,
            expires_at,
            refused: None,
        };
        let message = NewMessage {
            id: envelope.id,
            sealed: self.keys.seal_envelope(&envelope).into(),
            attached_bytes: 0,
            received_at: envelope.received_at,
            dedup: once,
            deliveries: vec![delivery],
        };
        let Envelope { priority, source, .. } = envelope;
        let prepared = Prepared {
            message,
            priority,
            source,
            bytes: 0,
            draws: Vec::new(),
            attachments: Vec::new(),
            has_foreign_id: false,
        };
        let room = self.admit([&prepared]).ok_or(Error::NodeFull)?;
        self.commit_or_fail(vec![Item::Message(prepared)], vec![room]).await.map(drop)
    }
}
