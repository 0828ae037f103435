//! The ids that networks gave to delivered messages, so that a reply can be mapped in either direction.

use jiff::Timestamp;
use switchyard_model::MessageId;
use uuid::Uuid;

use crate::{
    Digest, Result, Store,
    commit::as_uuids,
    sql::{Sql, sql, statements},
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NativeId {
    /// Finds the message, given the id and its endpoint.
    pub key: Digest,
    /// Finds the id, given the message.
    pub endpoint: Digest,
    pub message_id: MessageId,
    /// 0, or the number of a part.
    pub part: u8,
    pub sealed: Vec<u8>,
    pub expires_at: Timestamp,
}

/// A network that uses an id again means its later message by it.
pub(crate) fn inserts(ids: &[NativeId]) -> Vec<Sql<'_>> {
    let mut latest: Vec<_> = ids.iter().rev().collect();
    latest.sort_by_key(|id| id.key);
    latest.dedup_by_key(|id| id.key);
    let head = "INSERT INTO native_ids (key, endpoint, message_id, part, expires_at, sealed) VALUES ";
    let inserts = statements(head, "(?, ?, ?, ?, ?, ?)", &latest, |id| {
        let [key, endpoint] = [id.key, id.endpoint].map(|digest| Uuid::from_bytes(digest).into());
        [key, endpoint, id.message_id.into(), i64::from(id.part).into(), id.expires_at.into(), id.sealed[..].into()]
    });
    let or_replace = " ON CONFLICT (key) DO UPDATE SET message_id = excluded.message_id, part = excluded.part,
                      expires_at = excluded.expires_at, sealed = excluded.sealed";
    inserts.into_iter().map(|insert| insert.push(or_replace, [])).collect()
}

impl Store {
    /// The message that the first of `keys` names, among the ids of what was sent and of what came in.
    pub async fn message_with_key(&self, keys: &[Digest]) -> Result<Option<MessageId>> {
        let query = sql!("SELECT key, message_id FROM native_ids WHERE key IN ?", as_uuids(keys.to_vec()));
        let (sent, came_in) = (self.reader.fetch::<(Uuid, Uuid)>(query).await?, self.holders(keys.to_vec()).await?);
        let sent_as = |key: &Digest| sent.iter().find(|(it, _)| it.as_bytes() == key).map(|&(_, id)| MessageId(id));
        Ok(keys.iter().find_map(|key| sent_as(key).or_else(|| Some(came_in.get(key)?.message))))
    }

    /// The sealed id of a message at an endpoint, or of its first part.
    pub async fn native_id(&self, message: MessageId, endpoint: Digest) -> Result<Option<Vec<u8>>> {
        let query = "SELECT sealed FROM native_ids WHERE message_id = ? AND endpoint = ? ORDER BY part LIMIT 1";
        Ok(self.reader.column(sql!(query, message, Uuid::from_bytes(endpoint))).await?.pop())
    }
}
