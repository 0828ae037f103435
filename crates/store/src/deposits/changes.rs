//! What a mirror reads: each deposit and each tombstone, in the order of their last changes.
//!
//! A change only leaves its row pending, which needs no lock. [`DropTx::number_changes`] gives revisions to what has
//! committed, one caller at a time, so a change that commits late gets a late revision.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::{Blob, DepositHead, DepositId, DropTx, SELECT_HEADS, deposit_id, heads};
use crate::{
    Result, Store,
    sql::{sql, statements, timestamp},
};

/// SQLite writes a whole row again to number it, and the lock is held meanwhile.
const BYTES_PER_NUMBERING: i64 = 16 << 20;

/// Stands for a deposit that was erased before its time.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tombstone {
    pub id: DepositId,
    pub cause: String,
    pub share: Option<u8>,
    /// When the deposit would have expired.
    pub expires_at: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum DropChange {
    Held(DepositHead),
    Gone(Tombstone),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Numbered {
    /// How many revisions were given.
    pub count: i64,
    /// Whether every change that had committed beforehand now has one.
    pub is_all: bool,
}

impl Store {
    pub async fn has_pending_changes(&self) -> Result<bool> {
        let first = sql!(
            "SELECT * FROM (SELECT position FROM deposits WHERE is_pending = 1 ORDER BY position LIMIT 1) AS held
             UNION ALL
             SELECT * FROM (SELECT expires_at FROM drop_tombstones WHERE revision IS NULL LIMIT 1) AS gone"
        );
        Ok(!self.reader.column::<i64>(first).await?.is_empty())
    }

    pub async fn has_expired_tombstones(&self, by: Timestamp) -> Result<bool> {
        let first = sql!("SELECT expires_at FROM drop_tombstones WHERE expires_at <= ? LIMIT 1", by);
        Ok(!self.reader.column::<i64>(first).await?.is_empty())
    }
}

impl DropTx {
    /// Gives up to `limit` pending rows the revisions that follow `last`: tombstones first, then deposits as they came.
    pub async fn number_changes(&mut self, last: i64, limit: usize) -> Result<Numbered> {
        let number = "UPDATE drop_tombstones SET revision = ? + turn.nth
            FROM (SELECT id, row_number() OVER () AS nth
                  FROM (SELECT id FROM drop_tombstones WHERE revision IS NULL LIMIT ?) AS pending) AS turn
            WHERE drop_tombstones.id = turn.id";
        let buried = self.0.execute(sql!(number, last, limit)).await? as usize;

        let room = limit.saturating_sub(buried);
        let pending = sql!("SELECT id, size FROM deposits WHERE is_pending = 1 ORDER BY position LIMIT ?", room);
        let pending: Vec<(Blob, i64)> = self.0.fetch(pending).await?;
        let (found, mut bytes) = (pending.len(), 0);
        let fitting = pending.into_iter().take_while(|(_, size)| {
            bytes += size;
            bytes - size < BYTES_PER_NUMBERING
        });
        let ids = fitting.map(|(id, _)| deposit_id(id)).collect::<Result<Vec<_>>>()?;
        if !ids.is_empty() {
            // Locked in a collect's order first, or the two could deadlock.
            self.deposits(&ids).await?;
            let number = "UPDATE deposits SET is_pending = 0, revision = ? + turn.nth
                FROM (SELECT id, row_number() OVER (ORDER BY position) AS nth FROM deposits WHERE id IN ?) AS turn
                WHERE deposits.id = turn.id";
            self.0.execute(sql!(number, last + buried as i64, &ids[..])).await?;
        }
        Ok(Numbered { count: (buried + ids.len()) as i64, is_all: found < room && ids.len() == found })
    }

    /// The first `limit` rows beyond the revision `after`, expired or not, each with its own.
    pub async fn changes_after(&mut self, after: i64, limit: usize) -> Result<Vec<(i64, DropChange)>> {
        let held = sql!("SELECT id, revision FROM deposits WHERE revision > ? ORDER BY revision LIMIT ?", after, limit);
        let revisions = self.0.fetch(held).await?.into_iter().map(|(id, revision)| Ok((deposit_id(id)?, revision)));
        let revisions = revisions.collect::<Result<HashMap<DepositId, i64>>>()?;
        let ids: Vec<_> = revisions.keys().copied().collect();
        let held = heads(self.0.fetch(sql!(SELECT_HEADS).then(sql!("deposits WHERE id IN ?", &ids[..]))).await?)?;
        let mut changes: Vec<_> =
            held.into_iter().filter_map(|head| Some((*revisions.get(&head.id)?, DropChange::Held(head)))).collect();

        let gone = "SELECT revision, id, cause, share, expires_at FROM drop_tombstones
            WHERE revision > ? ORDER BY revision LIMIT ?";
        for row in self.0.fetch::<(i64, Blob, String, Option<i64>, i64)>(sql!(gone, after, limit)).await? {
            let (revision, id, cause, share, expires_at) = row;
            let (id, share, expires_at) = (deposit_id(id)?, share.map(|share| share as u8), timestamp(expires_at)?);
            changes.push((revision, DropChange::Gone(Tombstone { id, cause, share, expires_at })));
        }
        changes.sort_unstable_by_key(|(revision, _)| *revision);
        changes.truncate(limit);
        Ok(changes)
    }

    /// Stores `delivered_at`, `read_at` and `outlived` of each of `heads`, which [`DropTx::deposits`] has locked.
    pub async fn set_states(&mut self, heads: &[DepositHead]) -> Result<()> {
        let head = "WITH states (id, is_read, delivered_at, read_at, outlived) AS (VALUES ";
        let lists = statements(head, "(?, ?, ?, ?, ?)", heads, |head| {
            [
                head.id[..].into(),
                i64::from(head.read_at.is_some()).into(),
                head.delivered_at.into(),
                head.read_at.into(),
                head.outlived.as_ref().map(DepositId::as_slice).into(),
            ]
        });
        let update = ") UPDATE deposits SET is_pending = 1, is_read = states.is_read, read_at = states.read_at,
                delivered_at = states.delivered_at, outlived = states.outlived
            FROM states WHERE deposits.id = states.id";
        for list in lists {
            self.0.execute(list.then(sql!(update))).await?;
        }
        Ok(())
    }

    /// Those of `ids` that have a tombstone.
    pub async fn buried(&mut self, ids: &[DepositId]) -> Result<HashSet<DepositId>> {
        let found = self.0.column(sql!("SELECT id FROM drop_tombstones WHERE id IN ?", ids)).await?;
        found.into_iter().map(deposit_id).collect()
    }

    /// Adds tombstones for ids that have none.
    pub async fn bury(&mut self, tombstones: &[Tombstone]) -> Result<()> {
        let head = "INSERT INTO drop_tombstones (id, cause, share, expires_at) VALUES ";
        let inserts = statements(head, "(?, ?, ?, ?)", tombstones, |Tombstone { id, cause, share, expires_at }| {
            [id[..].into(), cause.as_str().into(), share.map(i64::from).into(), (*expires_at).into()]
        });
        for insert in inserts {
            self.0.execute(insert).await?;
        }
        Ok(())
    }

    /// Deletes up to `limit` tombstones whose deposits would have expired `by` then, and returns the share of each.
    pub async fn take_expired_tombstones(&mut self, by: Timestamp, limit: usize) -> Result<Vec<Option<u8>>> {
        let delete = "DELETE FROM drop_tombstones
            WHERE id IN (SELECT id FROM drop_tombstones WHERE expires_at <= ? LIMIT ?) RETURNING share";
        let shares: Vec<Option<i64>> = self.0.column(sql!(delete, by, limit)).await?;
        Ok(shares.into_iter().map(|share| share.map(|share| share as u8)).collect())
    }
}
