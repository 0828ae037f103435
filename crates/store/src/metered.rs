//! A transaction that holds the meters of some quotas, so that what it admits and what it charges commit together.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use switchyard_model::MessageId;
use uuid::Uuid;

use crate::{
    Batch, Committed, Digest, NewMessage, Result, Store,
    commit::{as_uuids, keys_of},
    sql::{Tx, sql, statements},
};

/// A meter's state, which only the caller can read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MeterState {
    pub key: Digest,
    pub state: Vec<u8>,
    pub forget_at: Timestamp,
}

/// Rolls back when dropped.
pub struct MeteredTx {
    pub(crate) tx: Tx,
    store: Store,
}

impl Store {
    /// Locks the meters `keys`, and returns the state of each. A new one's is empty.
    pub async fn begin_metered(&self, mut keys: Vec<Digest>) -> Result<(MeteredTx, HashMap<Digest, Vec<u8>>)> {
        self.make_room_for_keys().await?;
        // In order, so that two routers cannot deadlock.
        keys.sort_unstable();
        keys.dedup();
        let keys = as_uuids(keys);
        let mut tx = self.writer.begin().await?;
        let lock = || sql!("SELECT key, state FROM meters WHERE key IN ? ORDER BY key {for_update}", keys.clone());
        let mut rows: Vec<(Uuid, Vec<u8>)> = if keys.is_empty() { Vec::new() } else { tx.fetch(lock()).await? };
        if rows.len() < keys.len() && self.is_shared() {
            // A row that does not exist cannot be locked. Making it takes the locks afresh, to keep their order.
            drop(tx);
            (tx, rows) = (self.writer.begin().await?, Vec::new());
            let head = "INSERT INTO meters (key, forget_at, state) VALUES ";
            for insert in statements(head, "(?, 0, '')", &keys, |key| [(*key).into()]) {
                let or_lock = " ON CONFLICT (key) DO UPDATE SET state = meters.state RETURNING key, state";
                rows.extend(tx.fetch(insert.push(or_lock, [])).await?);
            }
        }
        Ok((
            MeteredTx { tx, store: self.clone() },
            rows.into_iter().map(|(key, state)| (key.into_bytes(), state)).collect(),
        ))
    }
}

impl MeteredTx {
    /// Those of `messages` that an insert would pass over: duplicates, and those that an earlier attempt stored.
    pub async fn known(&mut self, messages: &[&NewMessage], now: Timestamp) -> Result<HashSet<MessageId>> {
        let holders = self.store.holders_within(&mut self.tx, keys_of(messages.iter().copied())).await?;
        let stored = self.stored(messages.iter().map(|message| message.id).collect()).await?;
        let is_duplicate = |message: &&&NewMessage| {
            message.dedup.and_then(|it| holders.get(&it.key)).is_some_and(|it| it.holds_at(now))
        };
        Ok(messages.iter().filter(is_duplicate).map(|message| message.id).chain(stored).collect())
    }

    /// Those of `ids` that the store has a message under.
    pub async fn stored(&mut self, ids: Vec<MessageId>) -> Result<HashSet<MessageId>> {
        let query = sql!("SELECT id FROM messages WHERE id IN ?", ids.into_iter().map(|id| id.0).collect::<Vec<_>>());
        Ok(self.tx.column(query).await?.into_iter().map(MessageId).collect())
    }

    /// As [`Store::commit`]. `is_repeat` says that an earlier attempt may have stored some of the batch.
    pub async fn insert(&mut self, batch: &Batch<'_>, is_repeat: bool) -> Result<Vec<Committed>> {
        self.store.insert_within(&mut self.tx, batch, is_repeat).await
    }

    /// Writes meters that this has locked, and commits.
    pub async fn commit(mut self, meters: &[MeterState]) -> Result<()> {
        let head = "INSERT INTO meters (key, forget_at, state) VALUES ";
        let rows = statements(head, "(?, ?, ?)", meters, |meter| {
            [Uuid::from_bytes(meter.key).into(), meter.forget_at.into(), meter.state[..].into()]
        });
        for insert in rows {
            let or_update = " ON CONFLICT (key) DO UPDATE SET forget_at = excluded.forget_at, state = excluded.state";
            self.tx.execute(insert.push(or_update, [])).await?;
        }
        self.tx.commit().await
    }
}
