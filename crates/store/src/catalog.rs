//! Applied resources, under one generation number.

use crate::{Error, Result, Store, sql::sql};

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
    pub async fn swap_resources(&self, expected: u64, put: &[StoredResource], delete: &[(&str, &str)]) -> Result<bool> {
        let mut tx = self.writer.begin().await?;
        if tx
            .execute(sql!("UPDATE configuration SET generation = generation + 1 WHERE generation = ?", expected))
            .await?
            == 0
        {
            return Ok(false);
        }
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
}
