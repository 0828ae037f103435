use std::collections::HashSet;

use switchyard_model::{DeliveryId, Reason};
use uuid::Uuid;

use super::{Batch, Inserted, NewMessage, as_uuids};
use crate::{
    Error, Result,
    sql::{Arg, Sql, Tx, sql},
};

const MAX_ROWS_PER_STATEMENT: usize = 128;

pub(super) async fn insert(tx: &mut Tx, mut messages: Vec<&NewMessage>, batch: &Batch<'_>) -> Result<Inserted> {
    let keyed: Vec<_> = messages.iter().filter_map(|message| Some((message.id, message.dedup?))).collect();
    let head = "INSERT INTO dedup (key, message_id, fingerprint, expires_at) VALUES ";
    let take_keys = statements(head, "(?, ?, ?, ?)", &keyed, |(id, dedup)| {
        [dedup.key.as_slice().into(), (*id).into(), dedup.fingerprint.into(), batch.dedup_until.into()]
    });
    let if_expired = " ON CONFLICT (key) DO UPDATE
        SET message_id = excluded.message_id, fingerprint = excluded.fingerprint, expires_at = excluded.expires_at
        WHERE dedup.expires_at <= ?";
    let take_keys = take_keys.into_iter().map(|insert| insert.push(if_expired, [batch.now.into()])).collect();
    if run(tx, take_keys).await? < keyed.len() {
        let keys = as_uuids(keyed.iter().map(|(_, dedup)| dedup.key).collect());
        let owners = id_set(tx, sql!("SELECT message_id FROM dedup WHERE key IN ?", keys)).await?;
        messages.retain(|message| message.dedup.is_none() || owners.contains(&message.id.0));
    }

    let store = statements("INSERT OR IGNORE INTO messages (id, sealed) VALUES ", "(?, ?)", &messages, |message| {
        [message.id.into(), Arg::Bytes(&message.sealed)]
    });
    if run(tx, store).await? < messages.len() {
        let ids: Vec<Uuid> = messages.iter().map(|message| message.id.0).collect();
        let queued = id_set(tx, sql!("SELECT message_id FROM deliveries WHERE message_id IN ?", ids)).await?;
        messages.retain(|message| !queued.contains(&message.id.0));
    }

    let copies: Vec<_> = messages.iter().flat_map(|&m| m.deliveries.iter().map(move |copy| (m, copy))).collect();
    let head = "INSERT INTO deliveries (message_id, route, destination, presentation, priority, size, created_at,
        updated_at, expires_at, state, due_at, finished_at, reason) VALUES ";
    let queue = statements(head, "(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", &copies, |(message, copy)| {
        let (state, due_at, finished_at) = copy.standing(message.received_at);
        [
            message.id.into(),
            (&*copy.route).into(),
            copy.destination.as_str().into(),
            copy.presentation.as_deref().into(),
            i64::from(copy.priority.rank()).into(),
            message.sealed.len().into(),
            message.received_at.into(),
            message.received_at.into(),
            copy.expires_at.into(),
            state.into(),
            due_at.into(),
            finished_at.into(),
            copy.refused.map(Reason::as_str).into(),
        ]
    });
    run(tx, queue).await?;

    // With one writer, the new ids are consecutive.
    let last: i64 = tx.column(sql!("SELECT last_insert_rowid()")).await?.pop().ok_or(Error::damaged("row id"))?;
    let mut ids = (last + 1 - copies.len() as i64..).map(DeliveryId);
    Ok(messages.iter().map(|message| (message.id, ids.by_ref().take(message.deliveries.len()).collect())).collect())
}

/// Multi-row inserts whose sizes are powers of two, so that a few prepared statements serve every batch.
fn statements<'a, R, const N: usize>(
    head: &'static str,
    tuple: &'static str,
    mut rows: &'a [R],
    columns: impl Fn(&'a R) -> [Arg<'a>; N],
) -> Vec<Sql<'a>> {
    let mut statements = Vec::new();
    while let Some(power) = rows.len().min(MAX_ROWS_PER_STATEMENT).checked_ilog2() {
        let (chunk, rest) = rows.split_at(1 << power);
        let separators = std::iter::once(head).chain(std::iter::repeat(","));
        let add_row = |sql: Sql<'a>, (row, separator)| sql.push(separator, []).push(tuple, columns(row));
        statements.push(chunk.iter().zip(separators).fold(Sql::default(), add_row));
        rows = rest;
    }
    statements
}

async fn run(tx: &mut Tx, statements: Vec<Sql<'_>>) -> Result<usize> {
    let mut changed = 0;
    for statement in statements {
        changed += tx.execute(statement).await? as usize;
    }
    Ok(changed)
}

async fn id_set(tx: &mut Tx, query: Sql<'_>) -> Result<HashSet<Uuid>> {
    Ok(tx.column(query).await?.into_iter().collect())
}
