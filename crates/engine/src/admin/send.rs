//! Messages that enter at an `api:` endpoint.

use std::{borrow::Cow, time::Duration};

use base64::{Engine as _, engine::general_purpose::STANDARD_PAD_INDIFFERENT};
use jiff::Timestamp;
use switchyard_api::{MAX_BATCH, NewMessage, Receipt};
use switchyard_model::{API_ADAPTER, Attachment, Refusal, Trail};
use switchyard_routing::after;

use crate::{
    Engine, Error, Incoming, Item, Refused, Result, attachments::Content, error::in_range, intake::Idempotent,
};

const COMMIT_DEADLINE: Duration = Duration::from_secs(20);
const MAX_IDEMPOTENCY_KEY_BYTES: usize = 255;

impl Engine {
    /// Returns once every accepted message is durable, with a receipt for each message in order.
    pub async fn send(&self, messages: Vec<NewMessage>, idempotency_key: Option<&str>) -> Result<Vec<Receipt>> {
        in_range("the number of messages", messages.len(), 1, MAX_BATCH)?;
        if let Some(key) = idempotency_key {
            in_range("the length of Idempotency-Key", key.len(), 1, MAX_IDEMPOTENCY_KEY_BYTES)?;
        }
        if !self.store_is_up() {
            return Err(Error::Unavailable("the store is not taking writes; nothing was stored".to_owned()));
        }

        let (mut prepared, mut refusals) = (Vec::new(), Vec::new());
        for (position, message) in messages.into_iter().enumerate() {
            let request =
                idempotency_key.map(|key| Idempotent { key, position, fingerprint: self.fingerprint(&message) });
            let outcome = self.incoming(message).and_then(|incoming| self.prepare_request(incoming, request));
            refusals.push(outcome.map(|message| prepared.push(message)).err());
        }
        let room = match self.admit(&prepared) {
            Some(room) => room,
            // The estimate errs towards full, so only a fresh count may turn a sender away.
            None => self.measure_room().await.and_then(|_| self.admit(&prepared).ok_or(Error::NodeFull))?,
        };
        let commit = self.commit_or_fail(prepared.into_iter().map(Item::Message).collect(), vec![room]);
        let too_slow = |_| Error::after_write(switchyard_store::Error::TooSlow);
        let mut committed = tokio::time::timeout(COMMIT_DEADLINE, commit).await.map_err(too_slow)??.into_iter();
        Ok(refusals.into_iter().filter_map(|refusal| refusal.map(Receipt::from).or_else(|| committed.next())).collect())
    }

    /// Stands for what a message says, so that a key that is used again for another can be told from a retry.
    fn fingerprint(&self, message: &NewMessage) -> i64 {
        let mut message = Cow::Borrowed(message);
        if message.attachments.iter().any(|file| file.id.is_some()) {
            // The same content has another id at each upload.
            for id in message.to_mut().attachments.iter_mut().filter_map(|file| file.id.as_mut()) {
                *id = self.content_of(id).map(|content| hex::encode(content.chunks.as_flattened())).unwrap_or_default();
            }
        }
        self.keys.short_digest([b"fingerprint".as_slice(), &serde_json::to_vec(&message).unwrap_or_default()]) as i64
    }

    fn incoming(&self, message: NewMessage) -> std::result::Result<Incoming, Refused> {
        let malformed = |detail: &str| self.refuse(API_ADAPTER, Refusal::Malformed, detail);
        if !message.source.is_api() {
            return Err(malformed("source must be an api: endpoint; only an adapter speaks for its own"));
        }
        if message.ttl_secs == Some(0) {
            return Err(malformed("ttl_secs must be at least 1; leave it out for the node's default"));
        }
        let attachment = |(index, file): (usize, switchyard_api::Attachment)| {
            let fault = |fault: &str| malformed(&format!("attachments[{index}]{fault}"));
            match (file.data, file.id) {
                (Some(data), None) => {
                    // The `base64` command wraps its lines.
                    let data = STANDARD_PAD_INDIFFERENT.decode(data.replace(['\r', '\n'], ""));
                    Ok(Attachment::new(file.filename, file.mime, data.map_err(|_| fault(".data is not base64"))?))
                }
                (None, Some(id)) => {
                    let content = self.content_of(&id).filter(|content| content.usable_until > Timestamp::now());
                    let Content { size, chunks, .. } =
                        content.ok_or_else(|| fault(".id is no upload of the last hour"))?;
                    Ok(Attachment { size, chunks, ..Attachment::new(file.filename, file.mime, Vec::new()) })
                }
                _ => Err(fault(" must have either data or id")),
            }
        };
        let trail = message.trail.map_or(Ok(Trail::default()), |trail| trail.parse());
        Ok(Incoming {
            trail: trail.map_err(|_| malformed("trail is not one that a delivery carried"))?,
            attachments: message
                .attachments
                .into_iter()
                .enumerate()
                .map(attachment)
                .collect::<std::result::Result<_, _>>()?,
            source: message.source,
            sender: message.sender.unwrap_or_else(|| API_ADAPTER.to_owned()),
            kind: message.kind.unwrap_or_else(|| "text".to_owned()),
            body: message.body,
            priority: message.priority.unwrap_or_default(),
            created_at: message.created_at,
            deadline: message.ttl_secs.map(|secs| after(Timestamp::now(), Duration::from_secs(secs.into()))),
            native_id: message.id,
            reply_to: message.reply_to,
            native: message.native,
            location: message.location,
            vouched: message.security,
        })
    }
}
