use std::collections::{BTreeMap, HashSet};

use sqlx::{AssertSqlSafe, sqlite::SqliteArguments};
use switchyard_model::{DeliveryId, QueueState, Reason};
use uuid::Uuid;

use super::{Batch, Inserted, NewMessage, keys_of, write_checkpoints};
use crate::{
    Error, Result, Store,
    claim::state_for,
    sql::{Arg, Sql, Tx, in_time, sql, statements},
};

pub(super) async fn commit(store: &Store, messages: Vec<&NewMessage>, batch: &Batch<'_>) -> Result<Inserted> {
    let rows = Rows::of(messages, batch)?;
    let mut tx = store.writer.begin().await?;
    let inserted = rows.insert(store, &mut tx, batch).await?;
    write_checkpoints(&mut tx, &batch.checkpoints).await?;
    tx.commit().await?;
    Ok(inserted)
}

/// A batch's statements. They can be encoded before the writer is taken, and are again only if a message is known.
pub(super) struct Rows<'a> {
    messages: Vec<&'a NewMessage>,
    keys: Insert,
    envelopes: Insert,
    copies: Insert,
}

impl<'a> Rows<'a> {
    pub(super) fn of(messages: Vec<&'a NewMessage>, batch: &Batch<'_>) -> Result<Self> {
        Ok(Self {
            keys: take_keys(&messages, batch)?,
            envelopes: keep(&messages)?,
            copies: queue(&messages)?,
            messages,
        })
    }

    pub(super) async fn insert(mut self, store: &Store, tx: &mut Tx, batch: &Batch<'_>) -> Result<Inserted> {
        let mut holders = store.holders_within(tx, keys_of(self.messages.iter().copied())).await?;
        holders.retain(|_, holder| holder.holds_at(batch.now));
        let is_new = |message: &&NewMessage| message.dedup.is_none_or(|dedup| !holders.contains_key(&dedup.key));
        if !self.messages.iter().all(is_new) {
            self = Self::of(self.messages.into_iter().filter(is_new).collect(), batch)?;
        }
        let Self { mut messages, keys, envelopes, mut copies } = self;
        let first_key = keys.run(tx).await?.first_row_id;
        store.unfiled().inspect(|unfiled| unfiled.add(first_key, keys_of(messages.iter().copied())));
        if envelopes.run(tx).await?.has_skipped {
            let ids: Vec<Uuid> = messages.iter().map(|message| message.id.0).collect();
            let queued = tx.column(sql!("SELECT message_id FROM deliveries WHERE message_id IN ?", ids)).await?;
            let queued: HashSet<Uuid> = queued.into_iter().collect();
            messages.retain(|message| !queued.contains(&message.id.0));
            copies = queue(&messages)?;
        }
        let mut ids = (copies.run(tx).await?.first_row_id..).map(DeliveryId);
        count(&messages)?.run(tx).await?;
        Ok(messages.iter().map(|message| (message.id, ids.by_ref().take(message.deliveries.len()).collect())).collect())
    }
}

fn take_keys(messages: &[&NewMessage], batch: &Batch<'_>) -> Result<Insert> {
    let keyed: Vec<_> = messages.iter().filter_map(|message| Some((message.id, message.dedup?))).collect();
    let head = "INSERT INTO dedup (key, message_id, fingerprint, expires_at) VALUES ";
    let inserts = statements(head, "(?, ?, ?, ?)", &keyed, |(id, dedup)| {
        [
            dedup.key.as_slice().into(),
            (*id).into(),
            dedup.fingerprint.into(),
            dedup.until.unwrap_or(batch.dedup_until).into(),
        ]
    });
    Insert::of(keyed.len(), inserts)
}

/// Triggers count every later change of a delivery. One for inserts would run for each row.
fn count(messages: &[&NewMessage]) -> Result<Insert> {
    let mut counts = BTreeMap::<(&str, &str), [i64; 3]>::new();
    for copy in messages.iter().flat_map(|message| &message.deliveries) {
        let [pending, expired, dead] = counts.entry((copy.destination.as_str(), &copy.route)).or_default();
        match copy.refused.map(state_for) {
            None => *pending += 1,
            Some(QueueState::Expired) => *expired += 1,
            Some(_) => *dead += 1,
        }
    }
    let counts: Vec<_> = counts.into_iter().collect();
    let head = "INSERT INTO counts (destination, route, pending, expired, dead_letter) VALUES ";
    let inserts = statements(head, "(?, ?, ?, ?, ?)", &counts, |&((destination, route), [pending, expired, dead])| {
        [destination.into(), route.into(), pending.into(), expired.into(), dead.into()]
    });
    let or_add =
        " ON CONFLICT DO UPDATE SET pending = pending + excluded.pending, expired = expired + excluded.expired,
                  dead_letter = dead_letter + excluded.dead_letter";
    Insert::of(counts.len(), inserts.into_iter().map(|insert| insert.push(or_add, [])))
}

fn keep(messages: &[&NewMessage]) -> Result<Insert> {
    let inserts = statements("INSERT OR IGNORE INTO messages (id, sealed) VALUES ", "(?, ?)", messages, |message| {
        [message.id.into(), Arg::from(&*message.sealed)]
    });
    Insert::of(messages.len(), inserts)
}

fn queue(messages: &[&NewMessage]) -> Result<Insert> {
    let copies: Vec<_> = messages.iter().flat_map(|&m| m.deliveries.iter().map(move |copy| (m, copy))).collect();
    let head = "INSERT INTO deliveries (message_id, route, destination, presentation, priority, size, created_at,
        updated_at, expires_at, state, due_at, finished_at, reason) VALUES ";
    let inserts = statements(head, "(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", &copies, |(message, copy)| {
        let (state, due_at, finished_at) = copy.standing(message.received_at);
        [
            message.id.into(),
            (&*copy.route).into(),
            copy.destination.as_str().into(),
            copy.presentation.as_deref().into(),
            i64::from(copy.priority.rank()).into(),
            message.size().into(),
            message.received_at.into(),
            message.received_at.into(),
            copy.expires_at.into(),
            state.into(),
            due_at.into(),
            finished_at.into(),
            copy.refused.map(Reason::as_str).into(),
        ]
    });
    Insert::of(copies.len(), inserts)
}

/// The rows for one table, ready to run.
struct Insert {
    rows: usize,
    statements: Vec<(AssertSqlSafe<String>, SqliteArguments)>,
}

struct Ran {
    has_skipped: bool,
    /// With one writer, the new ids are consecutive.
    first_row_id: i64,
}

impl Insert {
    fn of<'a>(rows: usize, statements: impl IntoIterator<Item = Sql<'a>>) -> Result<Self> {
        Ok(Self { rows, statements: statements.into_iter().map(Sql::for_sqlite).collect::<Result<_>>()? })
    }

    async fn run(self, tx: &mut Tx) -> Result<Ran> {
        let Tx::Sqlite(tx) = tx else { return Err(Error::Fault("SQLite's statements met another engine".to_owned())) };
        let (mut changed, mut last_row_id) = (0, 0);
        for (text, args) in self.statements {
            let done = in_time(sqlx::query_with(text, args).execute(&mut **tx)).await?;
            (changed, last_row_id) = (changed + done.rows_affected(), done.last_insert_rowid());
        }
        Ok(Ran { has_skipped: changed < self.rows as u64, first_row_id: last_row_id + 1 - self.rows as i64 })
    }
}
