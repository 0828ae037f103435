use std::collections::HashSet;

use sqlx::{AssertSqlSafe, sqlite::SqliteArguments};
use switchyard_model::{DeliveryId, Reason};
use uuid::Uuid;

use super::{Batch, Inserted, NewMessage, as_uuids, write_checkpoints};
use crate::{
    Error, Result,
    sql::{Arg, Pool, Sql, Tx, in_time, sql, statements},
};

pub(super) async fn commit(writer: &Pool, messages: Vec<&NewMessage>, batch: &Batch<'_>) -> Result<Inserted> {
    let rows = Rows::of(messages, batch)?;
    let mut tx = writer.begin().await?;
    let inserted = rows.insert(&mut tx).await?;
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
            envelopes: store(&messages)?,
            copies: queue(&messages)?,
            messages,
        })
    }

    pub(super) async fn insert(self, tx: &mut Tx) -> Result<Inserted> {
        let Self { mut messages, keys, mut envelopes, mut copies } = self;
        if keys.run(tx).await?.has_skipped {
            let keys = as_uuids(messages.iter().filter_map(|message| Some(message.dedup?.key)).collect());
            let owners = id_set(tx, sql!("SELECT message_id FROM dedup WHERE key IN ?", keys)).await?;
            messages.retain(|message| message.dedup.is_none() || owners.contains(&message.id.0));
            (envelopes, copies) = (store(&messages)?, queue(&messages)?);
        }
        if envelopes.run(tx).await?.has_skipped {
            let ids: Vec<Uuid> = messages.iter().map(|message| message.id.0).collect();
            let queued = id_set(tx, sql!("SELECT message_id FROM deliveries WHERE message_id IN ?", ids)).await?;
            messages.retain(|message| !queued.contains(&message.id.0));
            copies = queue(&messages)?;
        }
        let count = copies.rows as i64;
        let last_id = copies.run(tx).await?.last_row_id;
        // With one writer, the new ids are consecutive.
        let mut ids = (last_id + 1 - count..).map(DeliveryId);
        Ok(messages.iter().map(|message| (message.id, ids.by_ref().take(message.deliveries.len()).collect())).collect())
    }
}

fn take_keys(messages: &[&NewMessage], batch: &Batch<'_>) -> Result<Insert> {
    let mut keyed: Vec<_> = messages.iter().filter_map(|message| Some((message.id, message.dedup?))).collect();
    keyed.sort_unstable_by_key(|(_, dedup)| dedup.key);
    let head = "INSERT INTO dedup (key, message_id, fingerprint, expires_at) VALUES ";
    let if_expired = " ON CONFLICT (key) DO UPDATE
        SET message_id = excluded.message_id, fingerprint = excluded.fingerprint, expires_at = excluded.expires_at
        WHERE dedup.expires_at <= ?";
    let inserts = statements(head, "(?, ?, ?, ?)", &keyed, |(id, dedup)| {
        [
            dedup.key.as_slice().into(),
            (*id).into(),
            dedup.fingerprint.into(),
            dedup.until.unwrap_or(batch.dedup_until).into(),
        ]
    });
    Insert::of(keyed.len(), inserts.into_iter().map(|insert| insert.push(if_expired, [batch.now.into()])))
}

fn store(messages: &[&NewMessage]) -> Result<Insert> {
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
    last_row_id: i64,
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
        Ok(Ran { has_skipped: changed < self.rows as u64, last_row_id })
    }
}

async fn id_set(tx: &mut Tx, query: Sql<'_>) -> Result<HashSet<Uuid>> {
    Ok(tx.column(query).await?.into_iter().collect())
}
