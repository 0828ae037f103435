//! Who is who in a cluster: lane leases, live routers, and the facts that all must agree on.
//!
//! Leases run on the database's clock, so routers' clocks need not agree. A lone node has the store to itself: its
//! leases never lapse, and it writes nothing while idle.

use std::{collections::BTreeMap, time::Duration};

use crate::{Fence, Result, Store, sql::sql};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RouterRecord {
    pub id: String,
    pub generation: u64,
    /// The routes in its own file, which other routers may not have.
    pub file_routes: Vec<String>,
    pub silent_for: Duration,
    /// The fingerprints of its storage keys, with the one that it encrypts with first.
    pub storage_keys: Vec<String>,
}

/// On a lone node a lease only tells an adapter that the node is alive, so it can be generous.
const LONE_LEASE: Duration = Duration::from_secs(30);

impl Store {
    /// How long a lease lasts on this store, given the length that a cluster would use.
    pub fn lease_ttl(&self, in_a_cluster: Duration) -> Duration {
        if self.is_shared() { in_a_cluster } else { LONE_LEASE }
    }

    /// Takes a lane if it is free, or was this router's. The router must not run two holders of one lane.
    pub async fn acquire_lane(&self, lane: &str, router: &str, ttl: Duration) -> Result<Option<Fence>> {
        // Standbys ask often. A read answers them without a row lock and a synced commit.
        let held = sql!("SELECT fence FROM leases WHERE lane = ? AND router <> ? AND expires_at > {now}", lane, router);
        if !self.reader.column::<i64>(held).await?.is_empty() {
            return Ok(None);
        }
        let ttl = if self.is_shared() { ttl } else { Duration::ZERO };
        let take = sql!(
            "INSERT INTO leases (lane, router, fence, expires_at) VALUES (?, ?, 1, CASE WHEN ? > 0 THEN {now} + ? ELSE 0 END)
             ON CONFLICT (lane) DO UPDATE
                 SET router = excluded.router, fence = leases.fence + 1, expires_at = excluded.expires_at, report = '{}'
                 WHERE leases.expires_at <= {now} OR leases.router = excluded.router
             RETURNING fence",
            lane,
            router,
            ttl,
            ttl,
        );
        Ok(self.writer.column(take).await?.pop().map(Fence))
    }

    /// Extends a lease and publishes the holder's report. False means that the lane has another holder.
    pub async fn renew_lane(&self, lane: &str, fence: Fence, ttl: Duration, report: &str) -> Result<bool> {
        if !self.is_shared() {
            return Ok(true);
        }
        let renew = sql!(
            "UPDATE leases SET expires_at = {now} + ?, report = ? WHERE lane = ? AND fence = ?",
            ttl,
            report,
            lane,
            fence.0
        );
        Ok(self.writer.execute(renew).await? > 0)
    }

    /// Moves the fence on as well, so that a renewal that is still on its way cannot take the lane back.
    pub async fn release_lane(&self, lane: &str, fence: Fence) -> Result<()> {
        let release =
            sql!("UPDATE leases SET expires_at = 0, fence = fence + 1 WHERE lane = ? AND fence = ?", lane, fence.0);
        self.writer.execute(release).await.map(drop)
    }

    /// The lanes that routers other than `router` hold, each with its holder and the holder's report.
    pub async fn lanes_elsewhere(&self, router: &str) -> Result<Vec<(String, String, String)>> {
        self.reader
            .fetch(sql!("SELECT lane, router, report FROM leases WHERE expires_at > {now} AND router <> ?", router))
            .await
    }

    /// Says that a router is alive, and forgets those that have been silent for `forget_after`.
    pub async fn announce(
        &self,
        id: &str,
        generation: u64,
        file_routes: &[&str],
        storage_keys: &[String],
        forget_after: Duration,
    ) -> Result<()> {
        if !self.is_shared() {
            return Ok(());
        }
        let announce = sql!(
            "INSERT INTO routers (id, generation, file_routes, storage_keys, seen_at) VALUES (?, ?, ?, ?, {now})
             ON CONFLICT (id) DO UPDATE
             SET generation = excluded.generation, file_routes = excluded.file_routes, seen_at = excluded.seen_at",
            id,
            generation,
            serde_json::json!(file_routes).to_string(),
            storage_keys.join(" "),
        );
        self.writer.execute(announce).await?;
        self.writer.execute(sql!("DELETE FROM routers WHERE seen_at < {now} - ?", forget_after)).await.map(drop)
    }

    /// Marks a router as silent for `silent_for` already, so that nobody waits for it.
    pub async fn withdraw(&self, id: &str, silent_for: Duration) -> Result<()> {
        self.writer.execute(sql!("UPDATE routers SET seen_at = {now} - ? WHERE id = ?", silent_for, id)).await.map(drop)
    }

    pub async fn routers_besides(&self, id: &str) -> Result<Vec<RouterRecord>> {
        let query = sql!(
            "SELECT id, generation, file_routes, {now} - seen_at, storage_keys FROM routers WHERE id <> ? ORDER BY id",
            id
        );
        let record =
            |(id, generation, file_routes, silent_for, keys): (String, i64, String, i64, String)| RouterRecord {
                id,
                generation: generation as u64,
                file_routes: serde_json::from_str(&file_routes).unwrap_or_default(),
                silent_for: Duration::from_millis(silent_for.max(0) as u64),
                storage_keys: keys.split_whitespace().map(str::to_owned).collect(),
            };
        Ok(self.reader.fetch(query).await?.into_iter().map(record).collect())
    }

    pub async fn agreed(&self, name: &str) -> Result<Option<String>> {
        Ok(self.reader.column(sql!("SELECT value FROM meta WHERE name = ?", name)).await?.pop())
    }

    /// Changes an agreed value, unless it is no longer `old`.
    pub async fn agree_anew(&self, name: &str, old: &str, new: &str) -> Result<bool> {
        Ok(self.writer.execute(sql!("UPDATE meta SET value = ? WHERE name = ? AND value = ?", new, name, old)).await?
            > 0)
    }

    /// Records those of `proposed` that have no value yet, all or none, and returns every value in force.
    pub async fn agree_on(&self, proposed: &[(&str, &str)]) -> Result<BTreeMap<String, String>> {
        let mut tx = self.begin_housekeeping().await?;
        for (name, value) in proposed {
            tx.execute(sql!("INSERT INTO meta (name, value) VALUES (?, ?) ON CONFLICT DO NOTHING", *name, *value))
                .await?;
        }
        let agreed = tx.fetch::<(String, String)>(sql!("SELECT name, value FROM meta")).await?;
        tx.commit().await?;
        Ok(agreed.into_iter().collect())
    }
}
