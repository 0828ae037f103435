//! The dead drop's deposits and accounts. What is here reads without a lock; [`DropTx`] changes them under one.

mod changes;
mod transaction;

use std::collections::HashMap;

use bytes::Bytes;
use jiff::Timestamp;
use uuid::Uuid;

pub use self::{
    changes::{DropChange, Numbered, Tombstone},
    transaction::DropTx,
};
use crate::{
    Digest, Error, Result, Store,
    commit::as_uuids,
    sql::{Sql, sql, timestamp},
};

pub type DepositId = [u8; 32];

/// The account that is also the lock. Its state may be empty until it is first written.
pub const TOTALS: Digest = [0; 16];

/// All that the store knows of a deposit.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DepositHead {
    pub id: DepositId,
    pub mailbox: Digest,
    pub position: i64,
    pub corrects: Option<DepositId>,
    /// The last of its corrections that went before it.
    pub outlived: Option<DepositId>,
    pub size: u64,
    pub share: Option<u8>,
    pub once: bool,
    pub accepted_at: Timestamp,
    pub delivered_at: Option<Timestamp>,
    pub read_at: Option<Timestamp>,
    pub expires_at: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StoredDeposit {
    pub head: DepositHead,
    pub sealed: Bytes,
}

/// A small record that only the service can read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Account {
    pub key: Digest,
    pub state: Vec<u8>,
    /// After this, [`Store::forget_accounts`] deletes it.
    pub forget_at: Option<Timestamp>,
    /// Its place in [`DropTx::take_oldest_emptied`].
    pub emptied_at: Option<Timestamp>,
}

const SELECT_HEADS: &str = "SELECT id, mailbox, position, corrects, outlived, size, share, once,
    accepted_at, delivered_at, read_at, expires_at FROM";
const ACCOUNTS_PER_DELETE: usize = 2000;

type Blob = Vec<u8>;
type HeadRow = (Blob, Uuid, i64, Option<Blob>, Option<Blob>, i64, Option<i64>, i64, i64, Option<i64>, Option<i64>, i64);

fn deposit_id(bytes: Vec<u8>) -> Result<DepositId> {
    bytes.try_into().map_err(|_| Error::damaged("deposit id"))
}

fn heads(rows: Vec<HeadRow>) -> Result<Vec<DepositHead>> {
    let head = |row: HeadRow| {
        let (id, mailbox, position, corrects, outlived, size, share, once, accepted, delivered, read, expires) = row;
        Ok(DepositHead {
            id: deposit_id(id)?,
            mailbox: mailbox.into_bytes(),
            position,
            corrects: corrects.map(deposit_id).transpose()?,
            outlived: outlived.map(deposit_id).transpose()?,
            size: size as u64,
            share: share.map(|share| share as u8),
            once: once != 0,
            accepted_at: timestamp(accepted)?,
            delivered_at: delivered.map(timestamp).transpose()?,
            read_at: read.map(timestamp).transpose()?,
            expires_at: timestamp(expires)?,
        })
    };
    rows.into_iter().map(head).collect()
}

fn select_accounts(keys: Vec<Digest>) -> Sql<'static> {
    sql!("SELECT key, state FROM drop_accounts WHERE key IN ?", as_uuids(keys))
}

fn states(rows: Vec<(Uuid, Vec<u8>)>) -> HashMap<Digest, Vec<u8>> {
    rows.into_iter().map(|(key, state)| (key.into_bytes(), state)).collect()
}

impl Store {
    /// The state of each of these accounts that exists, all as of one moment.
    pub async fn drop_accounts(&self, keys: Vec<Digest>) -> Result<HashMap<Digest, Vec<u8>>> {
        Ok(states(self.reader.fetch(select_accounts(keys)).await?))
    }

    /// Those of `ids` that are here and have not expired, in no order.
    pub async fn deposits(&self, ids: &[DepositId], now: Timestamp) -> Result<Vec<DepositHead>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let mut found = self.read_heads(sql!("deposits WHERE id IN ?", ids)).await?;
        found.retain(|head| head.expires_at > now);
        Ok(found)
    }

    /// A mailbox's first `limit` deposits beyond the position `after`.
    pub async fn deposits_in(
        &self,
        mailbox: Digest,
        after: i64,
        only_unread: bool,
        limit: usize,
        now: Timestamp,
    ) -> Result<Vec<DepositHead>> {
        // The index has the unread and the read apart, each in order. `+ 0` keeps planners off the index of expiries.
        let range = |is_read: i64| {
            sql!("SELECT * FROM (").then(sql!(SELECT_HEADS)).then(sql!(
                "deposits WHERE mailbox = ? AND is_read = ? AND position > ? AND expires_at + 0 > ?
                 ORDER BY position LIMIT ?) AS first",
                Uuid::from_bytes(mailbox),
                is_read,
                after,
                now,
                limit,
            ))
        };
        let query = if only_unread { range(0) } else { range(0).then(sql!("UNION ALL")).then(range(1)) };
        heads(self.reader.fetch(query.then(sql!("ORDER BY position LIMIT ?", limit))).await?)
    }

    /// The newest `each` corrections in `mailbox` of each of `originals`, oldest first.
    pub async fn corrections(
        &self,
        mailbox: Digest,
        originals: &[DepositId],
        each: usize,
        now: Timestamp,
    ) -> Result<Vec<DepositHead>> {
        if originals.is_empty() {
            return Ok(Vec::new());
        }
        // `IS TRUE` keeps planners from walking the whole mailbox in place of the index of corrections.
        self.read_heads(sql!(
            "(SELECT id, mailbox, position, corrects, outlived, size, share, once,
                     accepted_at, delivered_at, read_at, expires_at,
                     row_number() OVER (PARTITION BY corrects, mailbox ORDER BY position DESC) AS recency
              FROM deposits WHERE corrects IS NOT NULL AND corrects IN ? AND (mailbox = ?) IS TRUE AND expires_at + 0 > ?
             ) AS corrections WHERE recency <= ? ORDER BY position",
            originals,
            Uuid::from_bytes(mailbox),
            now,
            each,
        ))
        .await
    }

    /// The first `limit` corrections in `mailbox` of `original`, beyond the position `after`.
    pub async fn corrections_after(
        &self,
        mailbox: Digest,
        original: &DepositId,
        after: i64,
        limit: usize,
        now: Timestamp,
    ) -> Result<Vec<DepositHead>> {
        self.read_heads(sql!(
            "deposits WHERE corrects = ? AND mailbox = ? AND position > ? AND expires_at + 0 > ? ORDER BY position LIMIT ?",
            &original[..],
            Uuid::from_bytes(mailbox),
            after,
            now,
            limit,
        ))
        .await
    }

    /// The first `limit` deposits of the whole store, in the order of their ids, beyond `after`.
    pub async fn deposits_after(&self, after: &DepositId, limit: usize, now: Timestamp) -> Result<Vec<DepositHead>> {
        self.read_heads(sql!(
            "deposits WHERE id > ? AND expires_at + 0 > ? ORDER BY id LIMIT ?",
            &after[..],
            now,
            limit
        ))
        .await
    }

    /// The sealed part of each of `ids` that is still here.
    pub async fn deposit_contents(&self, ids: &[DepositId]) -> Result<HashMap<DepositId, Vec<u8>>> {
        let rows = self.reader.fetch(sql!("SELECT id, sealed FROM deposits WHERE id IN ?", ids)).await?;
        rows.into_iter().map(|(id, sealed)| Ok((deposit_id(id)?, sealed))).collect()
    }

    /// Returns when each of `ids` that is still here was first delivered.
    pub async fn mark_delivered(&self, ids: &[DepositId], now: Timestamp) -> Result<HashMap<DepositId, Timestamp>> {
        let mark = "UPDATE deposits SET is_pending = 1, delivered_at = coalesce(delivered_at, ?) WHERE id IN ?
            RETURNING id, delivered_at";
        let rows = self.writer.fetch(sql!(mark, now, ids)).await?;
        rows.into_iter().map(|(id, at)| Ok((deposit_id(id)?, timestamp(at)?))).collect()
    }

    pub async fn has_expired_deposits(&self, now: Timestamp) -> Result<bool> {
        let first = sql!("SELECT position FROM deposits WHERE expires_at <= ? LIMIT 1", now);
        Ok(!self.reader.column::<i64>(first).await?.is_empty())
    }

    /// Deletes the accounts whose time has come.
    pub async fn forget_accounts(&self, now: Timestamp) -> Result<()> {
        let due = |limit: usize| sql!("SELECT key FROM drop_accounts WHERE forget_at < ? LIMIT ?", now, limit);
        while !self.reader.column::<Uuid>(due(1)).await?.is_empty() {
            let mut tx = self.begin_drop().await?;
            let keys: Vec<Uuid> = tx.0.column(due(ACCOUNTS_PER_DELETE)).await?;
            tx.0.execute(sql!("DELETE FROM drop_accounts WHERE key IN ?", keys)).await?;
            tx.commit().await?;
        }
        Ok(())
    }

    async fn read_heads(&self, from: Sql<'_>) -> Result<Vec<DepositHead>> {
        heads(self.reader.fetch(sql!(SELECT_HEADS).then(from)).await?)
    }
}
