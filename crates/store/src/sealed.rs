//! Every encrypted value, a page at a time, so that each can be put under another key.

use uuid::Uuid;

use crate::{
    MailTable, Result, Store,
    sql::{Sql, sql},
};

/// A row with a `sealed` column, and whatever else its value is bound to.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Place {
    Resource { kind: String, name: String },
    Revision { generation: i64, kind: String, name: String },
    Record { key: Uuid },
    Checkpoint { lane: String, key: Vec<u8> },
    Challenge { id: i64, sides: [Uuid; 2] },
    Link { id: i64, sides: [Uuid; 2] },
    NativeId { key: Uuid, message: Uuid },
    Deposit { id: Vec<u8> },
    Chunk { key: Uuid },
    Message { id: Uuid },
    Authority { key: Uuid },
    Mail { table: MailTable, key: Uuid },
}

impl Place {
    /// For each table, a place before all of its rows. A resource's value is copied into its history, so that comes later.
    pub fn beginnings() -> Vec<Self> {
        let (none, nil) = (String::new, Uuid::nil());
        let others = [
            Self::Resource { kind: none(), name: none() },
            Self::Revision { generation: 0, kind: none(), name: none() },
            Self::Record { key: nil },
            Self::Checkpoint { lane: none(), key: Vec::new() },
            Self::Challenge { id: i64::MIN, sides: [nil; 2] },
            Self::Link { id: i64::MIN, sides: [nil; 2] },
            Self::NativeId { key: nil, message: nil },
            Self::Deposit { id: Vec::new() },
            Self::Chunk { key: nil },
            Self::Message { id: nil },
            Self::Authority { key: nil },
        ];
        others.into_iter().chain(MailTable::ALL.map(|table| Self::Mail { table, key: nil })).collect()
    }

    /// Its table, and the columns of its primary key.
    pub const fn table(&self) -> (&'static str, &'static str) {
        match self {
            Self::Resource { .. } => ("resources", "kind, name"),
            Self::Revision { .. } => ("resource_history", "generation, kind, name"),
            Self::Record { .. } => ("peer_records", "key"),
            Self::Checkpoint { .. } => ("checkpoints", "lane, key"),
            Self::Challenge { .. } => ("link_challenges", "id"),
            Self::Link { .. } => ("links", "id"),
            Self::NativeId { .. } => ("native_ids", "key"),
            Self::Deposit { .. } => ("deposits", "id"),
            Self::Chunk { .. } => ("chunks", "key"),
            Self::Message { .. } => ("messages", "id"),
            Self::Authority { .. } => ("authority_records", "key"),
            Self::Mail { table, .. } => (table.name(), "key"),
        }
    }

    fn compared(&self, operator: &'static str) -> Sql<'_> {
        let key = match self {
            Self::Resource { kind, name } => sql!("(?, ?)", kind.as_str(), name.as_str()),
            Self::Revision { generation, kind, name } => sql!("(?, ?, ?)", *generation, kind.as_str(), name.as_str()),
            Self::Checkpoint { lane, key } => sql!("(?, ?)", lane.as_str(), key.as_slice()),
            Self::Challenge { id, .. } | Self::Link { id, .. } => sql!("?", *id),
            Self::Deposit { id } => sql!("?", id.as_slice()),
            Self::Record { key }
            | Self::NativeId { key, .. }
            | Self::Chunk { key }
            | Self::Authority { key }
            | Self::Mail { key, .. }
            | Self::Message { id: key } => {
                sql!("?", *key)
            }
        };
        sql!("WHERE (").then(sql!(self.table().1)).then(sql!(")")).then(sql!(operator)).then(key)
    }
}

impl Store {
    /// The rows of the same table that follow `after`.
    pub async fn sealed_after(&self, after: &Place, limit: usize) -> Result<Vec<(Place, Vec<u8>)>> {
        let (table, key) = after.table();
        let page = |more| {
            let select = sql!("SELECT").then(sql!(key)).then(sql!(more)).then(sql!(", sealed FROM")).then(sql!(table));
            let rest = sql!("AND sealed IS NOT NULL ORDER BY").then(sql!(key)).then(sql!("LIMIT ?", limit));
            select.then(after.compared(">")).then(rest)
        };
        macro_rules! rows {
            ($more:literal, |$($column:ident),+| $place:expr) => {
                self.reader.fetch(page($more)).await?.into_iter().map(|($($column,)+ sealed)| ($place, sealed)).collect()
            };
        }
        Ok(match after {
            Place::Resource { .. } => rows!("", |kind, name| Place::Resource { kind, name }),
            Place::Revision { .. } => rows!("", |generation, kind, name| Place::Revision { generation, kind, name }),
            Place::Record { .. } => rows!("", |key| Place::Record { key }),
            Place::Checkpoint { .. } => rows!("", |lane, key| Place::Checkpoint { lane, key }),
            Place::Challenge { .. } => rows!(", a, b", |id, a, b| Place::Challenge { id, sides: [a, b] }),
            Place::Link { .. } => rows!(", a, b", |id, a, b| Place::Link { id, sides: [a, b] }),
            Place::NativeId { .. } => rows!(", message_id", |key, message| Place::NativeId { key, message }),
            Place::Deposit { .. } => rows!("", |id| Place::Deposit { id }),
            Place::Chunk { .. } => rows!("", |key| Place::Chunk { key }),
            Place::Message { .. } => rows!("", |id| Place::Message { id }),
            Place::Authority { .. } => rows!("", |key| Place::Authority { key }),
            Place::Mail { table, .. } => rows!("", |key| Place::Mail { table: *table, key }),
        })
    }

    /// Each is a place, its value as it was read, and its new one. A value that has changed since is left alone.
    pub async fn replace_sealed(&self, values: &[(&Place, &[u8], Vec<u8>)]) -> Result<()> {
        let mut tx = self.begin_housekeeping().await?;
        for (place, old, new) in values {
            let update = sql!("UPDATE").then(sql!(place.table().0)).then(sql!("SET sealed = ?", new.as_slice()));
            tx.execute(update.then(place.compared("=")).then(sql!("AND sealed = ?", *old))).await?;
        }
        tx.commit().await
    }
}
