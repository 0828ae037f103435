//! The rows of the authority record, which says who may send ephemeral signals to whom.

use uuid::Uuid;

use crate::{
    Digest, Error, Result, Store,
    sql::{Sql, Tx, sql},
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AuthorityRow {
    pub key: Digest,
    pub kind: &'static str,
    pub parent: Digest,
    /// Its order among those of its kind and parent.
    pub place: i64,
    pub sealed: Vec<u8>,
}

type Found = Vec<(Digest, Vec<u8>)>;

fn found(rows: Vec<(Uuid, Vec<u8>)>) -> Found {
    rows.into_iter().map(|(key, sealed)| (key.into_bytes(), sealed)).collect()
}

fn with_keys(keys: &[Digest]) -> Sql<'static> {
    let keys: Vec<_> = keys.iter().copied().map(Uuid::from_bytes).collect();
    sql!("SELECT key, sealed FROM authority_records WHERE key IN ?", keys)
}

fn of_kind(kind: &str, parent: Option<Digest>) -> Sql<'_> {
    let of_parent = parent.map(|parent| sql!("AND parent = ?", Uuid::from_bytes(parent))).unwrap_or_default();
    sql!("SELECT key, sealed FROM authority_records WHERE kind = ?", kind).then(of_parent)
}

fn only(versions: Vec<i64>) -> Result<i64> {
    versions.first().copied().ok_or_else(|| Error::damaged("clock of the authority record"))
}

impl Store {
    /// Those that there are. It is one statement, so all are as of one moment.
    pub async fn authority_rows(&self, keys: &[Digest]) -> Result<Found> {
        self.reader.fetch(with_keys(keys)).await.map(found)
    }

    pub async fn list_authority(&self, kind: &str, parent: Option<Digest>) -> Result<Found> {
        self.reader.fetch(of_kind(kind, parent)).await.map(found)
    }

    /// In order, from the place `first` on.
    pub async fn page_authority(&self, kind: &str, parent: Digest, first: i64, limit: usize) -> Result<Found> {
        let page = sql!("AND place >= ? ORDER BY place LIMIT ?", first, limit);
        self.reader.fetch(of_kind(kind, Some(parent)).then(page)).await.map(found)
    }

    pub async fn authority_version(&self) -> Result<i64> {
        only(self.reader.column(sql!("SELECT version FROM authority_clock")).await?)
    }

    pub async fn change_authority(&self) -> Result<AuthorityTx> {
        let mut tx = self.writer.begin().await?;
        only(tx.column(sql!("SELECT version FROM authority_clock {for_update}")).await?)?;
        Ok(AuthorityTx(tx))
    }
}

/// The right to change the record, which one router has at a time.
pub struct AuthorityTx(Tx);

impl AuthorityTx {
    pub async fn get(&mut self, key: Digest) -> Result<Option<Vec<u8>>> {
        Ok(found(self.0.fetch(with_keys(&[key])).await?).pop().map(|(_, sealed)| sealed))
    }

    pub async fn list(&mut self, kind: &str, parent: Digest) -> Result<Found> {
        self.0.fetch(of_kind(kind, Some(parent))).await.map(found)
    }

    pub async fn put(&mut self, row: &AuthorityRow) -> Result<()> {
        let upsert = "INSERT INTO authority_records (key, kind, parent, place, sealed) VALUES (?, ?, ?, ?, ?)
                      ON CONFLICT (key) DO UPDATE SET sealed = excluded.sealed";
        let [key, parent] = [row.key, row.parent].map(Uuid::from_bytes);
        self.0.execute(sql!(upsert, key, row.kind, parent, row.place, &row.sealed[..])).await.map(drop)
    }

    pub async fn delete(&mut self, key: Digest) -> Result<()> {
        self.0.execute(sql!("DELETE FROM authority_records WHERE key = ?", Uuid::from_bytes(key))).await.map(drop)
    }

    pub async fn delete_all(&mut self, kind: &str, parent: Digest) -> Result<()> {
        let delete = "DELETE FROM authority_records WHERE kind = ? AND parent = ?";
        self.0.execute(sql!(delete, kind, Uuid::from_bytes(parent))).await.map(drop)
    }

    /// `is_news` raises the version. It is at least the time, so that none comes twice after a restore.
    pub async fn commit(mut self, is_news: bool) -> Result<()> {
        if is_news {
            let raise =
                "UPDATE authority_clock SET version = CASE WHEN version < {now} THEN {now} ELSE version + 1 END";
            self.0.execute(sql!(raise)).await?;
        }
        self.0.commit().await
    }
}
