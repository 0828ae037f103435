//! The ledger: every message that the node has accepted, and every delivery that it owes.
//!
//! One [`Store`] runs on SQLite or on Postgres, and callers cannot tell which. It holds only sealed bytes and keyed
//! hashes; the keys stay with the caller. Each write is durable when it returns. One that fails may still have
//! committed, so each can safely be repeated.
//!
//! ```text
//!            commit            claim               settle
//!   sender ─────────▶ pending ───────▶ attempting ───────▶ delivered, expired or dead_letter
//!                        ▲                  │
//!                        └───── failed ◀────┘
//! ```

mod airtime;
mod amend;
mod audit;
mod authority;
mod catalog;
mod checkout;
mod chunks;
mod claim;
mod cluster;
mod commit;
mod copy;
mod dedup;
mod deposits;
mod disk;
mod error;
mod housekeeping;
mod inspect;
mod links;
mod mail;
mod metered;
mod native_ids;
mod open;
mod presence;
mod records;
mod refusals;
mod sealed;
mod sql;
mod tokens;
mod trim;

use std::sync::Arc;

pub use airtime::{AirCrowd, AirLine, Enrolment};
pub use audit::{AuditEnds, AuditFilter, AuditRow, AuditTx};
pub use authority::{AuthorityRow, AuthorityTx};
pub use catalog::{Revision, StoredResource};
pub use chunks::NewChunk;
pub use claim::{Claimed, Fence, Leased, ReadSize, Ready, Turn, Verdict};
pub use cluster::RouterRecord;
pub use commit::{Batch, Checkpoint, Committed, DedupKey, Digest, NewDelivery, NewMessage};
pub use copy::{copy_to_postgres, snapshot};
pub use deposits::{Account, DepositHead, DepositId, DropChange, DropTx, Numbered, StoredDeposit, TOTALS, Tombstone};
pub use error::{Error, OpenError};
pub use housekeeping::Retention;
pub use inspect::{DeliveryRecord, Filter, Tally};
pub use links::{LinkChange, LinkTx, PairRow};
pub use mail::{MailFilter, MailRow, MailTable, MailTx};
pub use metered::{MeterState, MeteredTx};
pub use native_ids::NativeId;
pub use presence::Presence;
pub use records::Record;
pub use refusals::RefusalRecord;
pub use sealed::Place;
pub use tokens::TokenRecord;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone)]
pub struct Store {
    /// On SQLite this is the one writing connection. On Postgres it keeps slow reads from starving the hot path.
    writer: sql::Pool,
    reader: sql::Pool,
    /// Set on SQLite, where this process is the only user.
    local: Option<Arc<open::LocalFiles>>,
}

impl Store {
    /// Whether other routers may be using the same store.
    pub fn is_shared(&self) -> bool {
        self.local.is_none()
    }

    pub fn engine(&self) -> &'static str {
        if self.is_shared() { "postgres" } else { "sqlite" }
    }
}
