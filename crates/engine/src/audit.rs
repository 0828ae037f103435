//! The audit log: who did what, and when. An entry goes to the node's log at once, and to the store as soon as it can.

mod chain;
mod files;
mod floods;

use std::{collections::VecDeque, sync::Mutex, time::Instant};

use jiff::Timestamp;
use switchyard_api::{Action, AuditEntry, AuditList, AuditQuery, AuditVerdict, MAX_BATCH, VerifyQuery};
use switchyard_keys::Keys;
use switchyard_model::Kind;
use switchyard_store::{AuditFilter, AuditRow, Store};

use self::{chain::Check, floods::Floods};
use crate::{Engine, Error, Result, error::in_range, lock, paging::page};

/// The actor of what the node does by itself.
pub const NODE: &str = "node";
const KEPT_ENTRIES: i64 = 200_000;
/// While the store is down. It is more than one change of every resource makes.
const MAX_UNRECORDED: usize = 100_000;
const ENTRIES_PER_WRITE: usize = 2000;
const MAX_FIELD_BYTES: usize = 512;

/// One thing that somebody did, or was refused. It holds no content, native identifier or secret.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Deed {
    at: Timestamp,
    actor: String,
    action: Action,
    subject: String,
    detail: String,
    count: u64,
}

/// Bounded, and on one line.
fn field(text: impl ToString) -> String {
    let text = text.to_string();
    text[..text.floor_char_boundary(MAX_FIELD_BYTES)].replace(char::is_control, "\u{fffd}")
}

impl Deed {
    pub fn new(actor: &str, action: Action, subject: impl ToString, detail: impl ToString) -> Self {
        Self {
            at: Timestamp::now(),
            actor: field(actor),
            action,
            subject: field(subject),
            detail: field(detail),
            count: 1,
        }
    }

    /// For a program that has the store and no engine.
    pub async fn record(self, store: &Store, keys: &Keys) -> Result<()> {
        append(store, keys, vec![self]).await
    }
}

pub(crate) const fn action_for(kind: Kind) -> Action {
    match kind {
        Kind::Route => Action::RouteChanged,
        Kind::Adapter => Action::PluginChanged,
        Kind::FederationPeer => Action::FederationChanged,
        Kind::Policy | Kind::Quota | Kind::PublicService => Action::ConfigChanged,
    }
}

#[derive(Default)]
pub(crate) struct Trail {
    unrecorded: Mutex<VecDeque<Deed>>,
    floods: Mutex<Floods>,
    writing: tokio::sync::Mutex<()>,
}

async fn append(store: &Store, keys: &Keys, deeds: Vec<Deed>) -> Result<()> {
    let mut tx = store.begin_audit().await?;
    let highest = tx.highest().await?;
    let (rows, mut ends) = chain::extend(keys, &tx.ends, highest, deeds);
    let droppable = (ends.last - KEPT_ENTRIES).min(tx.ends.last);
    if droppable > ends.dropped
        && let Some(hash) = tx.hash_at(droppable).await?
    {
        (ends.dropped, ends.dropped_hash) = (droppable, hash);
    }
    ends.proof = chain::proof(keys, &ends);
    Ok(tx.commit(&rows, &ends).await?)
}

fn entry(row: AuditRow) -> AuditEntry {
    let at = row.time();
    let AuditRow { seq, repeats, actor, action, subject, detail, hash, .. } = row;
    AuditEntry {
        seq: seq.max(0) as u64,
        at,
        actor,
        action,
        subject,
        detail,
        count: repeats.max(0) as u64,
        hash: hex::encode(hash),
    }
}

impl Engine {
    /// Returns once the deeds are in the store, or the store has failed. They are then tried again until it is back.
    pub async fn audit(&self, deeds: impl IntoIterator<Item = Deed>) {
        deeds.into_iter().for_each(|deed| self.audit_soon(deed));
        let _the_janitor_reports_it = self.record_audit().await;
    }

    pub fn audit_soon(&self, deed: Deed) {
        let Deed { actor, action, subject, detail, count, .. } = &deed;
        tracing::info!(actor, action = action.as_str(), subject, detail, count, "audit");
        let mut unrecorded = lock(&self.trail.unrecorded);
        if unrecorded.len() < MAX_UNRECORDED {
            unrecorded.push_back(deed);
        }
    }

    /// For what comes in floods, as denials do. The first of its kind is an entry, and the rest of that minute are one more.
    pub fn audit_often(&self, deed: Deed) {
        let first = lock(&self.trail.floods).add(deed, Instant::now());
        first.into_iter().for_each(|deed| self.audit_soon(deed));
    }

    pub(crate) async fn record_audit(&self) -> Result<()> {
        let summaries = lock(&self.trail.floods).close(Instant::now());
        summaries.into_iter().for_each(|deed| self.audit_soon(deed));
        let _writing = self.trail.writing.lock().await;
        loop {
            let deeds: Vec<_> = lock(&self.trail.unrecorded).iter().take(ENTRIES_PER_WRITE).cloned().collect();
            let count = deeds.len();
            if count == 0 {
                return Ok(());
            }
            append(&self.store, &self.keys, deeds).await?;
            lock(&self.trail.unrecorded).drain(..count);
        }
    }

    /// Also what this router has only counted so far.
    pub(crate) async fn record_whole_audit(&self) -> Result<()> {
        let summaries = lock(&self.trail.floods).sum_up();
        summaries.into_iter().for_each(|deed| self.audit_soon(deed));
        self.record_audit().await
    }

    pub async fn audit_log(&self, query: &AuditQuery) -> Result<AuditList> {
        let limit = in_range("limit", query.limit.unwrap_or(100) as usize, 1, MAX_BATCH)?;
        // A log that cannot be added to can still be read.
        let _the_janitor_reports_it = self.record_whole_audit().await;
        let AuditQuery { action, actor, subject, before, .. } = query;
        let filter = AuditFilter {
            action: action.map(Action::as_str),
            actor: actor.as_deref(),
            subject: subject.as_deref(),
            before: *before,
        };
        let entries: Vec<_> = self.store.audit(filter, limit + 1).await?.into_iter().map(entry).collect();
        let (entries, next) = page(entries, limit, |last| last.seq);
        Ok(AuditList { entries, next })
    }

    pub async fn verify_audit(&self, VerifyQuery { head }: &VerifyQuery) -> Result<AuditVerdict> {
        let malformed = || Error::BadRequest("head must be SEQ:HASH, as an earlier check gave it".to_owned());
        let anchor = head.as_deref().map(|head| chain::parse_head(head).ok_or_else(malformed)).transpose()?;
        let mut check = Check::new(&self.keys, self.store.audit_ends().await?, anchor);
        loop {
            let rows = self.store.audit_after(check.position(), ENTRIES_PER_WRITE).await?;
            // Routers add to the log and drop its oldest rows meanwhile, which is no fault.
            check.follow(self.store.audit_ends().await?);
            rows.iter().for_each(|row| check.read(row));
            if rows.len() < ENTRIES_PER_WRITE {
                return Ok(check.finish());
            }
        }
    }
}
