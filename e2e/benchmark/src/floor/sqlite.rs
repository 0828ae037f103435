use std::{collections::HashMap, ops::RangeInclusive, path::Path};

use anyhow::{Context, Result};
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection, SqlSafeStr, SqlStr, SqliteConnection,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous},
};

use super::{Batch, Engine};

const SCHEMA: &str = "
    CREATE TABLE envelopes (id BLOB PRIMARY KEY, dedup_key BLOB NOT NULL UNIQUE, body BLOB NOT NULL);
    CREATE TABLE deliveries (
        id INTEGER PRIMARY KEY, envelope_id BLOB NOT NULL, lane TEXT NOT NULL, state INTEGER NOT NULL,
        due INTEGER NOT NULL
    );
    CREATE INDEX deliveries_by_envelope ON deliveries (envelope_id);
    CREATE INDEX deliveries_pending ON deliveries (lane, due) WHERE state = 0;";

pub(crate) struct Sqlite {
    connection: SqliteConnection,
    /// By batch size.
    inserts: HashMap<usize, SqlStr>,
}

impl Sqlite {
    pub(crate) async fn create(file: &Path) -> Result<Vec<Self>> {
        let mut connection = SqliteConnectOptions::new()
            .filename(file)
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .disable_statement_logging()
            .connect()
            .await
            .with_context(|| format!("cannot create {}", file.display()))?;
        sqlx::raw_sql(SCHEMA).execute(&mut connection).await?;
        Ok(vec![Self { connection, inserts: HashMap::new() }])
    }
}

/// The whole transaction as one query, because each query costs a trip to sqlx's worker thread and back.
fn insert_sql(rows: usize) -> SqlStr {
    let envelopes = vec!["(?, ?, ?)"; rows].join(",");
    let deliveries = vec!["(NULL, ?, 'sink', 0, unixepoch())"; rows].join(",");
    let sql =
        format!("BEGIN; INSERT INTO envelopes VALUES {envelopes}; INSERT INTO deliveries VALUES {deliveries}; COMMIT");
    AssertSqlSafe(sql).into_sql_str()
}

impl Engine for Sqlite {
    /// With one writer, a batch's serial keys are consecutive.
    type Deliveries = RangeInclusive<i64>;

    async fn insert(&mut self, batch: &Batch) -> Result<Self::Deliveries> {
        let rows = batch.ids.len();
        let mut insert = sqlx::query(self.inserts.entry(rows).or_insert_with(|| insert_sql(rows)).clone());
        for ((id, dedup_key), body) in batch.ids.iter().zip(&batch.dedup_keys).zip(&batch.bodies) {
            insert = insert.bind(id).bind(dedup_key).bind(body);
        }
        for id in &batch.ids {
            insert = insert.bind(id);
        }
        let last = insert.execute(&mut self.connection).await?.last_insert_rowid();
        Ok(last - rows as i64 + 1..=last)
    }

    async fn mark_done(&mut self, ids: Self::Deliveries) -> Result<u64> {
        let update = sqlx::query("UPDATE deliveries SET state = 1 WHERE id BETWEEN ? AND ?");
        Ok(update.bind(ids.start()).bind(ids.end()).execute(&mut self.connection).await?.rows_affected())
    }

    async fn close(self) -> Result<()> {
        Ok(self.connection.close().await?)
    }
}
