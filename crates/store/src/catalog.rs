//! Applied resources, under one generation number.

use jiff::Timestamp;

use crate::{
    Error, Result, Store,
    sql::{sql, timestamp},
};

/// How many generations can be undone.
const KEPT_GENERATIONS: u64 = 100;

/// What one generation did to one resource.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Revision {
    pub generation: u64,
    pub at: Timestamp,
    pub actor: String,
    pub kind: String,
    pub name: String,
    pub is_created: bool,
    pub is_deleted: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StoredResource {
    pub kind: String,
    pub name: String,
    pub sealed: Vec<u8>,
}

impl Store {
    pub async fn generation(&self) -> Result<u64> {
        let generation: Option<i64> = self.reader.column(sql!("SELECT generation FROM configuration")).await?.pop();
        generation.map(|generation| generation as u64).ok_or_else(|| Error::damaged("generation"))
    }

    /// A generation and exactly its resources: one statement sees one snapshot.
    pub async fn resources(&self) -> Result<(u64, Vec<StoredResource>)> {
        let query = sql!("SELECT generation, kind, name, sealed FROM configuration LEFT JOIN resources ON TRUE");
        let rows = self.reader.fetch::<(i64, Option<String>, Option<String>, Option<Vec<u8>>)>(query).await?;
        let generation = rows.first().ok_or_else(|| Error::damaged("generation"))?.0 as u64;
        let resources = rows
            .into_iter()
            .filter_map(|(_, kind, name, sealed)| Some(StoredResource { kind: kind?, name: name?, sealed: sealed? }));
        Ok((generation, resources.collect()))
    }

    /// Makes generation `expected + 1`, or changes nothing and returns false if the generation is not `expected`.
    pub async fn swap_resources(
        &self,
        expected: u64,
        put: &[StoredResource],
        delete: &[(&str, &str)],
        actor: &str,
    ) -> Result<bool> {
        let mut tx = self.writer.begin().await?;
        if tx
            .execute(sql!("UPDATE configuration SET generation = generation + 1 WHERE generation = ?", expected))
            .await?
            == 0
        {
            return Ok(false);
        }
        let stored = put.iter().map(|it| (it.kind.as_str(), it.name.as_str(), 0_i64));
        for (kind, name, is_deleted) in stored.chain(delete.iter().map(|(kind, name)| (*kind, *name, 1))) {
            let remember =
                "INSERT INTO resource_history (generation, changed_at, is_deleted, kind, name, actor, sealed)
                            VALUES (?, {now}, ?, ?, ?, ?, (SELECT sealed FROM resources WHERE kind = ? AND name = ?))
                            ON CONFLICT DO NOTHING";
            tx.execute(sql!(remember, expected + 1, is_deleted, kind, name, actor, kind, name)).await?;
        }
        let forgotten = (expected + 1).saturating_sub(KEPT_GENERATIONS);
        tx.execute(sql!("DELETE FROM resource_history WHERE generation <= ?", forgotten)).await?;
        for StoredResource { kind, name, sealed } in put {
            let upsert = "INSERT INTO resources (kind, name, sealed) VALUES (?, ?, ?)
                          ON CONFLICT (kind, name) DO UPDATE SET sealed = excluded.sealed";
            tx.execute(sql!(upsert, kind.as_str(), name.as_str(), sealed.as_slice())).await?;
        }
        for (kind, name) in delete {
            tx.execute(sql!("DELETE FROM resources WHERE kind = ? AND name = ?", *kind, *name)).await?;
        }
        tx.commit().await?;
        Ok(true)
    }

    /// Those of the generations after `after` and up to `last`, newest first.
    pub async fn revisions(&self, after: u64, last: u64) -> Result<Vec<Revision>> {
        let query =
            "SELECT generation, changed_at, actor, kind, name, sealed IS NULL, is_deleted = 1 FROM resource_history
                     WHERE generation > ? AND generation <= ? ORDER BY generation DESC, kind, name";
        let revision = |(generation, at, actor, kind, name, is_created, is_deleted): (i64, _, _, _, _, _, _)| {
            Ok(Revision {
                generation: generation as u64,
                at: timestamp(at)?,
                actor,
                kind,
                name,
                is_created,
                is_deleted,
            })
        };
        self.reader.fetch(sql!(query, after, last)).await?.into_iter().map(revision).collect()
    }

    /// The earliest generation that can be gone back to, if any has been made.
    pub async fn earliest_generation(&self) -> Result<Option<u64>> {
        let first =
            self.reader.column::<i64>(sql!("SELECT generation FROM resource_history ORDER BY generation LIMIT 1"));
        Ok(first.await?.pop().map(|first| (first as u64).saturating_sub(1)))
    }

    /// The kind and name of each resource that has changed since `generation`, with what it was then if it was there.
    pub async fn resources_changed_since(&self, generation: u64) -> Result<Vec<(String, String, Option<Vec<u8>>)>> {
        let query = "SELECT kind, name, sealed FROM resource_history WHERE (generation, kind, name) IN
                     (SELECT min(generation), kind, name FROM resource_history WHERE generation > ? GROUP BY kind, name)";
        self.reader.fetch(sql!(query, generation)).await
    }
}
