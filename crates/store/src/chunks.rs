//! Attachments, in pieces that are each stored once, and collected when no message refers to them.

use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use jiff::Timestamp;
use switchyard_model::MessageId;
use uuid::Uuid;

use crate::{
    Digest, MeteredTx, Result, Store,
    commit::as_uuids,
    sql::{Tx, sql, statements},
};

const CHUNKS_PER_TRANSACTION: usize = 256;

#[derive(Debug, Clone)]
pub struct NewChunk {
    /// A keyed hash of its content.
    pub key: Digest,
    pub size: u64,
    /// `None` for one that was uploaded before.
    pub sealed: Option<Bytes>,
}

/// Takes the lock on chunks, and returns how many bytes there are.
async fn lock(tx: &mut Tx) -> Result<u64> {
    Ok(tx.column::<i64>(sql!("SELECT bytes FROM chunk_totals {for_update}")).await?.pop().unwrap_or_default() as u64)
}

/// Stores those of `chunks` that are new: all, or if they do not fit in `room`, none. It takes what they use from `room`.
async fn add(tx: &mut Tx, chunks: &[NewChunk], room: &mut u64) -> Result<bool> {
    let keys = as_uuids(chunks.iter().map(|chunk| chunk.key).collect());
    let mut here: HashSet<Uuid> =
        tx.column(sql!("SELECT key FROM chunks WHERE key IN ?", keys)).await?.into_iter().collect();
    let new: Vec<_> = chunks.iter().filter(|chunk| here.insert(Uuid::from_bytes(chunk.key))).collect();
    let bytes: u64 = new.iter().map(|chunk| chunk.size).sum();
    if bytes > *room || new.iter().any(|chunk| chunk.sealed.is_none()) {
        return Ok(false);
    }
    for NewChunk { key, size, sealed } in &new {
        let insert = "INSERT INTO chunks (key, size, sealed) VALUES (?, ?, ?)";
        tx.execute(sql!(insert, Uuid::from_bytes(*key), *size, sealed.as_deref())).await?;
    }
    if !new.is_empty() {
        tx.execute(sql!("UPDATE chunk_totals SET bytes = bytes + ?", bytes)).await?;
    }
    *room -= bytes;
    Ok(true)
}

/// Deletes those of `keys` that nothing keeps any more. The caller has the lock.
async fn collect(tx: &mut Tx, keys: Vec<Uuid>) -> Result<()> {
    let unused = "DELETE FROM chunks WHERE key IN ? AND (keep_until IS NULL) IS TRUE
                  AND (SELECT 1 FROM chunk_uses WHERE chunk_uses.key = chunks.key LIMIT 1) IS NULL RETURNING size";
    let freed: i64 = tx.column::<i64>(sql!(unused, keys)).await?.into_iter().sum();
    tx.execute(sql!("UPDATE chunk_totals SET bytes = bytes - ?", freed)).await.map(drop)
}

/// Lets go of the attachments of messages that have just been deleted.
pub(crate) async fn release(tx: &mut Tx, messages: Vec<Uuid>) -> Result<()> {
    let keys: Vec<Uuid> =
        tx.column(sql!("DELETE FROM chunk_uses WHERE message_id IN ? RETURNING key", messages)).await?;
    if keys.is_empty() {
        return Ok(());
    }
    lock(tx).await?;
    collect(tx, keys).await
}

impl MeteredTx {
    /// Stores each attachment for its message, whole or not at all, while the store stays within `max_bytes`. Returns how
    /// many were left out.
    pub async fn attach(&mut self, attachments: &[(MessageId, &[NewChunk])], max_bytes: u64) -> Result<u64> {
        let mut room = max_bytes.saturating_sub(lock(&mut self.tx).await?);
        let (mut uses, mut left_out) = (Vec::new(), 0);
        for (message, chunks) in attachments {
            match add(&mut self.tx, chunks, &mut room).await? {
                true => uses.extend(chunks.iter().map(|chunk| (*message, Uuid::from_bytes(chunk.key)))),
                false => left_out += 1,
            }
        }
        let head = "INSERT INTO chunk_uses (message_id, key) VALUES ";
        for insert in statements(head, "(?, ?)", &uses, |(message, key)| [(*message).into(), (*key).into()]) {
            self.tx.execute(insert.push(" ON CONFLICT DO NOTHING", [])).await?;
        }
        Ok(left_out)
    }
}

impl Store {
    /// Keeps a piece of an upload until `until`. False if it would take the store beyond `max_bytes`.
    pub async fn keep_chunk(&self, chunk: &NewChunk, until: Timestamp, max_bytes: u64) -> Result<bool> {
        let mut tx = self.writer.begin().await?;
        let mut room = max_bytes.saturating_sub(lock(&mut tx).await?);
        if !add(&mut tx, std::slice::from_ref(chunk), &mut room).await? {
            return Ok(false);
        }
        tx.execute(sql!("UPDATE chunks SET keep_until = ? WHERE key = ?", until, Uuid::from_bytes(chunk.key))).await?;
        tx.commit().await.map(|()| true)
    }

    /// Keeps those of `keys` that are here until `until`, and returns them.
    pub async fn renew_chunks(&self, keys: &[Digest], until: Timestamp) -> Result<HashSet<Digest>> {
        let mut tx = self.writer.begin().await?;
        lock(&mut tx).await?;
        let renew =
            sql!("UPDATE chunks SET keep_until = ? WHERE key IN ? RETURNING key", until, as_uuids(keys.to_vec()));
        let kept = tx.column::<Uuid>(renew).await?.into_iter().map(Uuid::into_bytes).collect();
        tx.commit().await.map(|()| kept)
    }

    /// The sealed content of each of `keys` that is here.
    pub async fn chunks(&self, keys: &[Digest]) -> Result<HashMap<Digest, Vec<u8>>> {
        let query = sql!("SELECT key, sealed FROM chunks WHERE key IN ?", as_uuids(keys.to_vec()));
        Ok(self
            .reader
            .fetch::<(Uuid, _)>(query)
            .await?
            .into_iter()
            .map(|(key, sealed)| (key.into_bytes(), sealed))
            .collect())
    }

    pub async fn has_chunks(&self, keys: &[Digest]) -> Result<bool> {
        let query = sql!("SELECT key FROM chunks WHERE key IN ?", as_uuids(keys.to_vec()));
        Ok(self.reader.column::<Uuid>(query).await?.len() == keys.iter().collect::<HashSet<_>>().len())
    }

    pub async fn chunk_bytes(&self) -> Result<u64> {
        Ok(self.reader.column::<i64>(sql!("SELECT bytes FROM chunk_totals")).await?.pop().unwrap_or_default() as u64)
    }

    /// Collects the uploads whose time is up and that no message took.
    pub(crate) async fn collect_uploads(&self, now: Timestamp) -> Result<()> {
        let lapsed = |limit: usize| sql!("SELECT key FROM chunks WHERE keep_until < ? LIMIT ?", now, limit);
        while !self.reader.column::<Uuid>(lapsed(1)).await?.is_empty() {
            let mut tx = self.writer.begin().await?;
            lock(&mut tx).await?;
            let keys: Vec<Uuid> = tx.column(lapsed(CHUNKS_PER_TRANSACTION)).await?;
            tx.execute(sql!("UPDATE chunks SET keep_until = NULL WHERE key IN ?", keys.clone())).await?;
            collect(&mut tx, keys).await?;
            tx.commit().await?;
        }
        Ok(())
    }
}
