//! Identity links, the challenges that lead to them, and the small records of chat commands. One lock covers every
//! change, which makes each limit exact and keeps an identity in one link at most.

use std::collections::HashMap;

use jiff::Timestamp;
use uuid::Uuid;

use crate::{
    Digest, Result, Store,
    sql::{Sql, Tx, each, sql, timestamp},
};

/// The number is `links` in ASCII.
const BEGIN_LOCKED: &str = "BEGIN; SELECT pg_advisory_xact_lock(465625312115)";
const LINKS: &str = "SELECT id, a, b, name, at, sealed FROM links";
const CHALLENGES: &str = "SELECT id, a, b, name, at, sealed FROM link_challenges";

/// A link or a challenge.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PairRow {
    pub id: i64,
    pub sides: [Digest; 2],
    pub name: Digest,
    /// When a link was verified, or when a challenge expires.
    pub at: Timestamp,
    pub sealed: Vec<u8>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum LinkChange {
    /// Erases an identity's link, and each challenge that it is a side of.
    EraseAllOf(Digest),
    AddLink(PairRow),
    /// Of one that is there already, only the sealed part changes.
    PutChallenge(PairRow),
    EraseChallenge(i64),
    PutRecord {
        key: Digest,
        state: Vec<u8>,
        forget_at: Timestamp,
    },
    EraseRecord(Digest),
}

/// Holds the lock, and rolls back when dropped.
pub struct LinkTx(Tx);

fn pairs(rows: Vec<(i64, Uuid, Uuid, Uuid, i64, Vec<u8>)>) -> Result<Vec<PairRow>> {
    let pair = |(id, a, b, name, at, sealed): (i64, Uuid, Uuid, Uuid, i64, Vec<u8>)| {
        Ok(PairRow { id, sides: [a, b].map(Uuid::into_bytes), name: name.into_bytes(), at: timestamp(at)?, sealed })
    };
    rows.into_iter().map(pair).collect()
}

/// A union, since Postgres is held to plain index scans and would read the whole table for an `OR`.
fn with_side(select: &'static str, side: Digest) -> Sql<'static> {
    let side = Uuid::from_bytes(side);
    sql!(select).then(sql!("WHERE a = ? UNION ALL", side)).then(sql!(select)).then(sql!("WHERE b = ?", side))
}

fn values(row: &PairRow) -> Sql<'_> {
    let [a, b, name] = [row.sides[0], row.sides[1], row.name].map(Uuid::from_bytes);
    sql!("(id, a, b, name, at, sealed) VALUES (?, ?, ?, ?, ?, ?)", row.id, a, b, name, row.at, &row.sealed[..])
}

impl Store {
    pub async fn link_of(&self, side: Digest) -> Result<Option<PairRow>> {
        Ok(pairs(self.reader.fetch(with_side(LINKS, side)).await?)?.pop())
    }

    /// Oldest first.
    pub async fn links(&self) -> Result<Vec<PairRow>> {
        pairs(self.reader.fetch(sql!(LINKS).then(sql!("ORDER BY at, id"))).await?)
    }

    /// Those that have not expired, oldest first.
    pub async fn link_challenges(&self, now: Timestamp) -> Result<Vec<PairRow>> {
        pairs(self.reader.fetch(sql!(CHALLENGES).then(sql!("WHERE at > ? ORDER BY at, id", now))).await?)
    }

    pub async fn begin_links(&self) -> Result<LinkTx> {
        Ok(LinkTx(self.writer.begin_with(BEGIN_LOCKED).await?))
    }

    /// Erases the challenges and the records whose time is up.
    pub async fn expire_link_state(&self, now: Timestamp) -> Result<()> {
        // Usually there is nothing to do, and a read finds that out without waiting for the writer.
        let due = "SELECT at FROM link_challenges WHERE at <= ?
                   UNION ALL SELECT forget_at FROM command_records WHERE forget_at <= ? LIMIT 1";
        if self.reader.column::<i64>(sql!(due, now, now)).await?.is_empty() {
            return Ok(());
        }
        let LinkTx(mut tx) = self.begin_links().await?;
        tx.execute(sql!("DELETE FROM link_challenges WHERE at <= ?", now)).await?;
        tx.execute(sql!("DELETE FROM command_records WHERE forget_at <= ?", now)).await?;
        tx.commit().await
    }
}

impl LinkTx {
    pub async fn link_of(&mut self, side: Digest) -> Result<Option<PairRow>> {
        Ok(pairs(self.0.fetch(with_side(LINKS, side)).await?)?.pop())
    }

    pub async fn links_named(&mut self, names: &[Digest]) -> Result<Vec<PairRow>> {
        pairs(self.0.fetch(sql!(LINKS).then(sql!("WHERE name IN ?", each(names, Uuid::from_bytes)))).await?)
    }

    pub async fn link(&mut self, id: i64) -> Result<Option<PairRow>> {
        Ok(pairs(self.0.fetch(sql!(LINKS).then(sql!("WHERE id = ?", id))).await?)?.pop())
    }

    pub async fn count_links(&mut self) -> Result<u64> {
        Ok(self.0.column::<i64>(sql!("SELECT count(*) FROM links")).await?.pop().unwrap_or(0) as u64)
    }

    /// Expired or not.
    pub async fn challenge(&mut self, id: i64) -> Result<Option<PairRow>> {
        Ok(pairs(self.0.fetch(sql!(CHALLENGES).then(sql!("WHERE id = ?", id))).await?)?.pop())
    }

    /// Expired or not.
    pub async fn challenges_of(&mut self, side: Digest) -> Result<Vec<PairRow>> {
        pairs(self.0.fetch(with_side(CHALLENGES, side)).await?)
    }

    pub async fn records(&mut self, keys: &[Digest]) -> Result<HashMap<Digest, Vec<u8>>> {
        let query = sql!("SELECT key, state FROM command_records WHERE key IN ?", each(keys, Uuid::from_bytes));
        let rows = self.0.fetch::<(Uuid, Vec<u8>)>(query).await?;
        Ok(rows.into_iter().map(|(key, state)| (key.into_bytes(), state)).collect())
    }

    /// Makes the changes in their order, all or none.
    pub async fn commit(mut self, changes: &[LinkChange]) -> Result<()> {
        for statement in changes.iter().flat_map(LinkChange::statements) {
            self.0.execute(statement).await?;
        }
        self.0.commit().await
    }
}

impl LinkChange {
    fn statements(&self) -> Vec<Sql<'_>> {
        match self {
            Self::EraseAllOf(side) => [
                "DELETE FROM links WHERE a = ?",
                "DELETE FROM links WHERE b = ?",
                "DELETE FROM link_challenges WHERE a = ?",
                "DELETE FROM link_challenges WHERE b = ?",
            ]
            .map(|delete| sql!(delete, Uuid::from_bytes(*side)))
            .into(),
            Self::AddLink(row) => vec![sql!("INSERT INTO links").then(values(row))],
            Self::PutChallenge(row) => {
                let replace = sql!("ON CONFLICT (id) DO UPDATE SET sealed = excluded.sealed");
                vec![sql!("INSERT INTO link_challenges").then(values(row)).then(replace)]
            }
            Self::EraseChallenge(id) => vec![sql!("DELETE FROM link_challenges WHERE id = ?", *id)],
            Self::PutRecord { key, state, forget_at } => {
                let put = "INSERT INTO command_records (key, forget_at, state) VALUES (?, ?, ?)
                           ON CONFLICT (key) DO UPDATE SET forget_at = excluded.forget_at, state = excluded.state";
                vec![sql!(put, Uuid::from_bytes(*key), *forget_at, &state[..])]
            }
            Self::EraseRecord(key) => vec![sql!("DELETE FROM command_records WHERE key = ?", Uuid::from_bytes(*key))],
        }
    }
}
