//! The floor of deposits: one row and one commit for each, with nothing on top.

use std::time::UNIX_EPOCH;

use anyhow::{Context, Result, ensure};
use sqlx::{Connection, PgConnection};
use url::Url;
use uuid::Uuid;

use super::workload::{Depositor, Workload};
use crate::postgres::connect;

/// A copy has the columns and indexes of the product's table, and none of its triggers or foreign keys.
const TABLE: &str = "CREATE TABLE floor (LIKE deposits INCLUDING ALL)";

const INSERT: &str = "
    INSERT INTO floor (id, mailbox, position, sealed, size, share, once, is_read, accepted_at, expires_at)
    VALUES ($1, $2, $3, $4, length($4), 0, 0, 0, $5, $6)";

const RETENTION_MILLIS: i64 = 30 * 86_400_000;

pub(super) struct Inserter(PgConnection);

impl Inserter {
    /// Creates the table, and returns so many connections to it.
    pub(super) async fn create(database: &Url, connections: usize) -> Result<Vec<Self>> {
        let mut first = connect(database).await?;
        sqlx::migrate!("../../migrations/postgres")
            .run(&mut first)
            .await
            .context("cannot create the product's tables")?;
        sqlx::raw_sql(TABLE).execute(&mut first).await?;
        let mut inserters = vec![Self(first)];
        while inserters.len() < connections {
            inserters.push(Self(connect(database).await?));
        }
        Ok(inserters)
    }

    pub(super) async fn audit(database: &Url, made: usize) -> Result<()> {
        let mut connection = connect(database).await?;
        let rows: i64 = sqlx::query_scalar("SELECT count(*) FROM floor").fetch_one(&mut connection).await?;
        ensure!(rows == made as i64, "{made} rows were inserted, and the table has {rows}");
        Ok(connection.close().await?)
    }
}

impl Depositor for Inserter {
    async fn deposit(&mut self, workload: &Workload, number: usize) -> Result<()> {
        // As long as the product's ids, and likewise in the order of time.
        let id = [Uuid::now_v7().into_bytes(), rand::random()];
        let mailbox = Uuid::from_slice(&workload.claim_key(number).0[..16])?;
        let now = UNIX_EPOCH.elapsed()?.as_millis() as i64;
        let insert = sqlx::query(INSERT).bind(id.as_flattened()).bind(mailbox).bind(number as i64);
        insert.bind(workload.payload(number)).bind(now).bind(now + RETENTION_MILLIS).execute(&mut self.0).await?;
        Ok(())
    }
}
