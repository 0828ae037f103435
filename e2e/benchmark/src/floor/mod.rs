//! The floor: what a storage engine does with nothing on top of it.
//!
//! There are two tables, envelopes and deliveries. One commit inserts a batch into both, and a second marks its
//! deliveries done. Our targets are ratios to this, so each engine gets the fastest statements that do that work.

mod postgres;
mod sqlite;

use std::{
    cell::Cell,
    iter,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use uuid::Uuid;

pub(crate) use self::{postgres::Postgres, sqlite::Sqlite};
use crate::{measure::Measurement, options::Options, process::ProcessGroup};

pub(crate) const BATCH: u64 = 250;
const BODY_BYTES: usize = 400;

#[derive(Debug, Clone)]
pub(crate) struct Floor {
    pub one_at_a_time: Measurement,
    pub batched: Measurement,
}

/// A connection to the floor's tables.
pub(crate) trait Engine {
    type Deliveries;

    /// The first commit.
    async fn insert(&mut self, batch: &Batch) -> Result<Self::Deliveries>;
    /// The second commit. Returns how many rows it changed.
    async fn mark_done(&mut self, deliveries: Self::Deliveries) -> Result<u64>;
    async fn close(self) -> Result<()>;
}

/// Envelopes, column by column.
pub(crate) struct Batch {
    ids: Vec<Uuid>,
    dedup_keys: Vec<[u8; 16]>,
    bodies: Vec<[u8; BODY_BYTES]>,
}

impl Batch {
    fn new(size: usize) -> Self {
        let ids: Vec<_> = iter::repeat_with(Uuid::now_v7).take(size).collect();
        Self {
            // Ascending keys are an index's best case. Scattered ones, like the node's hashes, would lower the floor.
            dedup_keys: ids.iter().map(|id| id.into_bytes()).collect(),
            ids,
            // Neither engine compresses a row this small.
            bodies: vec![[0x5a; BODY_BYTES]; size],
        }
    }
}

/// Measures on empty tables: one at a time on one of `connections`, then batches on all of them.
pub(crate) async fn measure<E: Engine + 'static>(
    mut connections: Vec<E>,
    servers: &[ProcessGroup],
    options: &Options,
) -> Result<Floor> {
    let limit = options.time_limit();
    let singly = work(connections.iter_mut().take(1), options.paced_messages, 1, limit);
    let one_at_a_time = Measurement::take(servers, singly).await?;
    let batched = Measurement::take(servers, work(connections.iter_mut(), options.messages, BATCH, limit)).await?;
    for connection in connections {
        connection.close().await?;
    }
    Ok(Floor { one_at_a_time, batched })
}

/// Returns each message's latency, which is both commits of its batch.
async fn work<E: Engine + 'static>(
    connections: impl Iterator<Item = &mut E>,
    messages: u64,
    batch_size: u64,
    time_limit: Duration,
) -> Result<Vec<Duration>> {
    let start = Instant::now();
    let left = &Cell::new(messages);
    let workers = connections.map(|connection| async move {
        let mut latencies = Vec::new();
        while left.get() > 0 && start.elapsed() < time_limit {
            let size = batch_size.min(left.get());
            left.set(left.get() - size);
            let batch = Batch::new(size as usize);
            let began = Instant::now();
            let deliveries = connection.insert(&batch).await?;
            let done = connection.mark_done(deliveries).await?;
            latencies.extend(iter::repeat_n(began.elapsed(), size as usize));
            ensure!(done == size, "the floor marked {done} deliveries done in a batch of {size}");
        }
        Ok(latencies)
    });
    Ok(try_join_all(workers).await?.concat())
}
