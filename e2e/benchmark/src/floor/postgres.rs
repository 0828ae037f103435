use anyhow::Result;
use sqlx::{Connection, PgConnection};
use url::Url;

use super::{Batch, Engine};
use crate::postgres::connect;

const SCHEMA: &str = "
    CREATE TABLE envelopes (id uuid PRIMARY KEY, dedup_key bytea NOT NULL UNIQUE, body bytea NOT NULL);
    CREATE TABLE deliveries (
        id bigserial PRIMARY KEY, envelope_id uuid NOT NULL, lane text NOT NULL, state smallint NOT NULL,
        due timestamptz NOT NULL
    );
    CREATE INDEX deliveries_by_envelope ON deliveries (envelope_id);
    CREATE INDEX deliveries_pending ON deliveries (lane, due) WHERE state = 0;";

/// A plan made while the tables are empty would scan them, and would be kept as they grow.
const PLANNING: &str = "SET enable_seqscan = off; SET plan_cache_mode = force_generic_plan;";

/// One statement, so that the commit takes one round trip.
const INSERT: &str = "
    WITH new_envelopes AS (
        INSERT INTO envelopes SELECT * FROM unnest($1::uuid[], $2::bytea[], $3::bytea[])
    ), new_deliveries AS (
        INSERT INTO deliveries (envelope_id, lane, state, due) SELECT unnest($1), 'sink', 0, now() RETURNING id
    )
    SELECT array_agg(id) FROM new_deliveries";

pub(crate) struct Postgres(PgConnection);

impl Postgres {
    /// Creates the tables, and returns the two connections that batches use.
    pub(crate) async fn create(database: &Url) -> Result<Vec<Self>> {
        let (mut first, second) = (Self::connect(database).await?, Self::connect(database).await?);
        sqlx::raw_sql(SCHEMA).execute(&mut first.0).await?;
        Ok(vec![first, second])
    }

    async fn connect(database: &Url) -> Result<Self> {
        let mut connection = connect(database).await?;
        sqlx::raw_sql(PLANNING).execute(&mut connection).await?;
        Ok(Self(connection))
    }
}

impl Engine for Postgres {
    type Deliveries = Vec<i64>;

    async fn insert(&mut self, batch: &Batch) -> Result<Self::Deliveries> {
        let insert = sqlx::query_scalar(INSERT).bind(&batch.ids).bind(&batch.dedup_keys).bind(&batch.bodies);
        Ok(insert.fetch_one(&mut self.0).await?)
    }

    async fn mark_done(&mut self, ids: Self::Deliveries) -> Result<u64> {
        let update = sqlx::query("UPDATE deliveries SET state = 1 WHERE id = ANY($1)");
        Ok(update.bind(ids).execute(&mut self.0).await?.rows_affected())
    }

    async fn close(self) -> Result<()> {
        Ok(self.0.close().await?)
    }
}
