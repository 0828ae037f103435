//! Messages that are not taken in. Each is counted, and the latest can be traced.

use std::collections::VecDeque;

use jiff::Timestamp;
use switchyard_api::{Action, Happening, MAX_BATCH, Receipt, RefusalList, RefusalQuery, RefusalStatus};
use switchyard_model::{MessageId, Refusal};
use switchyard_store::RefusalRecord;
use uuid::Uuid;

use crate::{Deed, Engine, NODE, Result, error::in_range, lock, paging::page};

/// In the store, and likewise on their way there. A flood so costs neither memory nor disk.
const KEPT_REFUSALS: usize = 10_000;
const MAX_DETAIL_BYTES: usize = 512;

/// Those that are not in the store yet, oldest first.
pub(crate) type Unrecorded = VecDeque<RefusalRecord>;

/// A refusal that has been counted. The detail quotes nothing of the message.
#[derive(Debug, Clone)]
pub struct Refused {
    id: MessageId,
    reason: Refusal,
    detail: String,
}

impl Refused {
    pub fn reason(&self) -> Refusal {
        self.reason
    }
}

impl std::fmt::Display for Refused {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.reason, self.detail)
    }
}

impl From<Refused> for Receipt {
    fn from(Refused { id, reason, detail }: Refused) -> Self {
        Self::Refused { id: Some(id), reason, detail }
    }
}

fn status(RefusalRecord { id, at, adapter, reason, detail }: RefusalRecord) -> RefusalStatus {
    RefusalStatus { id, at, adapter, reason, detail }
}

/// Whether a rule forbade it, as against its being malformed or having nowhere to go.
const fn is_denial(reason: Refusal) -> bool {
    use Refusal::*;
    !matches!(reason, NoRoute | PayloadTooLarge | Malformed | IdempotencyConflict | LocationStripped | PresenceOff)
}

impl Engine {
    /// Counts a message that arrived from `adapter` and is not taken in.
    pub fn refuse(&self, adapter: &str, reason: Refusal, detail: impl Into<String>) -> Refused {
        self.metrics.count_refusal(reason);
        let (id, mut detail) = (MessageId(Uuid::now_v7()), detail.into());
        detail.truncate(detail.floor_char_boundary(MAX_DETAIL_BYTES));
        let record =
            RefusalRecord { id, at: Timestamp::now(), adapter: adapter.to_owned(), reason, detail: detail.clone() };
        self.emit(|| Happening::Refusal { id, protocol: adapter.to_owned(), reason });
        if is_denial(reason) {
            let detail = format_args!("{reason}: message {id}");
            self.audit_often(Deed::new(NODE, Action::PolicyDenied, format_args!("{adapter}:#"), detail));
        }
        let mut unrecorded = lock(&self.refusals);
        if unrecorded.len() == KEPT_REFUSALS {
            unrecorded.pop_front();
        }
        unrecorded.push_back(record);
        Refused { id, reason, detail }
    }

    pub(crate) async fn record_refusals(&self) -> Result<()> {
        let records: Vec<_> = lock(&self.refusals).iter().cloned().collect();
        if !records.is_empty() {
            self.store.record_refusals(&records, KEPT_REFUSALS).await?;
            let recorded: std::collections::HashSet<_> = records.iter().map(|record| record.id).collect();
            lock(&self.refusals).retain(|record| !recorded.contains(&record.id));
        }
        Ok(())
    }

    /// Those of other routers show after a second or so.
    pub async fn refusals(&self, query: &RefusalQuery) -> Result<RefusalList> {
        let limit = in_range("limit", query.limit.unwrap_or(100) as usize, 1, MAX_BATCH)?;
        self.record_refusals().await?;
        let (records, next) = page(self.store.refusals(query.before, limit + 1).await?, limit, |last| last.id);
        Ok(RefusalList { refusals: records.into_iter().map(status).collect(), next })
    }

    pub(crate) async fn refusal(&self, id: MessageId) -> Result<Option<RefusalStatus>> {
        let here = lock(&self.refusals).iter().rev().find(|record| record.id == id).cloned();
        Ok(match here {
            Some(record) => Some(record),
            None => self.store.refusal(id).await?,
        }
        .map(status))
    }
}
