//! Small sealed records by kind: federation's, mirrors', the console's sessions, and the hashes of the node's files.

use jiff::Timestamp;
use uuid::Uuid;

use crate::{
    Digest, Result, Store,
    sql::{Sql, sql},
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record<'a> {
    pub kind: &'a str,
    pub key: Digest,
    pub sealed: Vec<u8>,
    pub forget_at: Option<Timestamp>,
}

/// Each write gives its row a random stamp, so that their sum shows any change.
fn insert<'a>(Record { kind, key, sealed, forget_at }: &'a Record<'_>) -> Sql<'a> {
    let stamp = sealed.iter().rev().take(4).fold(0, |stamp, byte| stamp << 8 | i64::from(*byte));
    let insert = "INSERT INTO peer_records (key, kind, stamp, forget_at, sealed) VALUES (?, ?, ?, ?, ?)";
    sql!(insert, Uuid::from_bytes(*key), *kind, stamp, *forget_at, &sealed[..])
}

const OR_REPLACE: &str =
    "ON CONFLICT (key) DO UPDATE SET stamp = excluded.stamp, forget_at = excluded.forget_at, sealed = excluded.sealed";

impl Store {
    pub async fn record(&self, key: Digest) -> Result<Option<Vec<u8>>> {
        Ok(self
            .reader
            .column(sql!("SELECT sealed FROM peer_records WHERE key = ?", Uuid::from_bytes(key)))
            .await?
            .pop())
    }

    pub async fn records(&self, kind: &str) -> Result<Vec<(Digest, Vec<u8>)>> {
        let rows = self.reader.fetch::<(Uuid, _)>(sql!("SELECT key, sealed FROM peer_records WHERE kind = ?", kind));
        Ok(rows.await?.into_iter().map(|(key, sealed)| (key.into_bytes(), sealed)).collect())
    }

    /// How many records there are of a kind, and a number that changes when any of them does.
    pub async fn records_version(&self, kind: &str) -> Result<(i64, i64)> {
        let query = "SELECT count(*), CAST(coalesce(sum(stamp), 0) AS bigint) FROM peer_records WHERE kind = ?";
        Ok(self.reader.fetch(sql!(query, kind)).await?.pop().unwrap_or_default())
    }

    pub async fn put_record(&self, record: &Record<'_>) -> Result<()> {
        self.writer.execute(insert(record).then(sql!(OR_REPLACE))).await.map(drop)
    }

    /// Writes a record only if it is still as `expected`, where `None` is absent. Returns whether it did.
    pub async fn swap_record(&self, expected: Option<&[u8]>, record: &Record<'_>) -> Result<bool> {
        let on_conflict = match expected {
            Some(expected) => sql!(OR_REPLACE).then(sql!("WHERE peer_records.sealed = ?", expected)),
            None => sql!("ON CONFLICT DO NOTHING"),
        };
        Ok(self.writer.execute(insert(record).then(on_conflict)).await? > 0)
    }

    pub async fn delete_record(&self, key: Digest) -> Result<()> {
        self.writer.execute(sql!("DELETE FROM peer_records WHERE key = ?", Uuid::from_bytes(key))).await.map(drop)
    }
}
