//! The latest messages that were not taken in, so that a trace can say why.

use jiff::Timestamp;
use switchyard_model::{MessageId, Refusal};
use uuid::Uuid;

use crate::{
    Result, Store,
    sql::{Sql, sql, statements, timestamp},
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RefusalRecord {
    pub id: MessageId,
    pub at: Timestamp,
    pub adapter: String,
    pub reason: Refusal,
    pub detail: String,
}

impl Store {
    /// Adds `records`, and forgets all but the latest `keep`.
    pub async fn record_refusals(&self, records: &[RefusalRecord], keep: usize) -> Result<()> {
        let head = "INSERT INTO refusals (id, refused_at, adapter, reason, detail) VALUES ";
        let inserts = statements(head, "(?, ?, ?, ?, ?)", records, |it| {
            [
                it.id.into(),
                it.at.into(),
                it.adapter.as_str().into(),
                it.reason.as_str().into(),
                it.detail.as_str().into(),
            ]
        });
        let mut tx = self.begin_housekeeping().await?;
        for insert in inserts {
            tx.execute(insert.push(" ON CONFLICT DO NOTHING", [])).await?;
        }
        let older = "DELETE FROM refusals WHERE id <= (SELECT id FROM refusals ORDER BY id DESC LIMIT 1 OFFSET ?)";
        tx.execute(sql!(older, keep)).await?;
        tx.commit().await
    }

    /// Newest first.
    pub async fn refusals(&self, before: Option<MessageId>, limit: usize) -> Result<Vec<RefusalRecord>> {
        let before = before.map_or(Uuid::max(), |id| id.0);
        self.read_refusals(sql!("WHERE id < ? ORDER BY id DESC LIMIT ?", before, limit)).await
    }

    pub async fn refusal(&self, id: MessageId) -> Result<Option<RefusalRecord>> {
        Ok(self.read_refusals(sql!("WHERE id = ?", id)).await?.pop())
    }

    pub(crate) async fn forget_refusals(&self, before: Timestamp) -> Result<()> {
        let oldest = self.read_refusals(sql!("ORDER BY id LIMIT 1")).await?;
        if oldest.iter().any(|record| record.at < before) {
            let mut tx = self.begin_housekeeping().await?;
            tx.execute(sql!("DELETE FROM refusals WHERE refused_at < ?", before)).await?;
            tx.commit().await?;
        }
        Ok(())
    }

    async fn read_refusals(&self, clause: Sql<'_>) -> Result<Vec<RefusalRecord>> {
        let query = sql!("SELECT id, refused_at, adapter, reason, detail FROM refusals").then(clause);
        // A newer router may have written a reason that this one does not know.
        let record = |(id, at, adapter, reason, detail): (Uuid, i64, String, String, String)| {
            Some(RefusalRecord {
                id: MessageId(id),
                at: timestamp(at).ok()?,
                adapter,
                reason: reason.parse().ok()?,
                detail,
            })
        };
        Ok(self.reader.fetch(query).await?.into_iter().filter_map(record).collect())
    }
}
