use sqlx::{PgConnection, PgPool};
use switchyard_model::{DeliveryId, MessageId, Reason};
use uuid::Uuid;

use super::{Batch, Inserted, NewDelivery, NewMessage, write_checkpoints};
use crate::{
    Error, Result,
    checkout::Checkout,
    sql::{Tx, each, in_time},
};

/// Keys are inserted in order, so that two routers with overlapping batches cannot deadlock. `IS TRUE` and `OR` keep
/// the planner from joining, which it would do row by row: it cannot see how long the arrays are.
macro_rules! insert_statement {
    ($on_known_id:literal) => {
        concat!(
            "
    WITH incoming AS (
        SELECT * FROM unnest($1::uuid[], $2::bytea[], $3::uuid[], $4::bigint[], $6::bigint[])
                    AS t (id, sealed, key, fingerprint, until)
    ), fresh AS (
        INSERT INTO dedup (key, message_id, fingerprint, expires_at)
        SELECT key, id, fingerprint, until FROM incoming WHERE key IS NOT NULL ORDER BY key
        ON CONFLICT (key) DO UPDATE
            SET message_id = excluded.message_id, fingerprint = excluded.fingerprint, expires_at = excluded.expires_at
            WHERE dedup.expires_at <= $5
        RETURNING message_id
    ), stored AS (
        INSERT INTO messages (id, sealed)
        SELECT id, sealed FROM incoming WHERE key IS NULL OR id IN (SELECT message_id FROM fresh)
        ",
            $on_known_id,
            "
        RETURNING id
    ), queued AS (
        INSERT INTO deliveries (message_id, route, destination, presentation, priority, size, created_at, updated_at,
                                expires_at, state, due_at, finished_at, reason)
        SELECT message_id, route, destination, presentation, priority, size, created_at, created_at,
               expires_at, state, due_at, finished_at, reason
        FROM unnest($7::uuid[], $8::text[], $9::text[], $10::text[], $11::bigint[], $12::bigint[], $13::bigint[],
                    $14::bigint[], $15::text[], $16::bigint[], $17::bigint[], $18::text[])
            WITH ORDINALITY AS t (message_id, route, destination, presentation, priority, size, created_at,
                                  expires_at, state, due_at, finished_at, reason, position)
        WHERE (message_id IN (SELECT id FROM stored)) IS TRUE
        ORDER BY position
        RETURNING id, message_id
    )
    SELECT array_agg(id), array_agg(message_id) FROM queued"
        )
    };
}

/// A message's id is known only when a commit that seemed to fail is repeated, and looking for it costs every row.
pub(super) async fn commit(pool: &PgPool, messages: &[&NewMessage], batch: &Batch<'_>) -> Result<Inserted> {
    match attempt(pool, messages, batch, false).await {
        Err(Error::Fault(_)) => attempt(pool, messages, batch, true).await,
        outcome => outcome,
    }
}

async fn attempt(pool: &PgPool, messages: &[&NewMessage], batch: &Batch<'_>, is_repeat: bool) -> Result<Inserted> {
    let mut checkout = Checkout::take(pool).await?;
    // Alone, the statement is its own transaction, which saves two round trips.
    if batch.checkpoints.is_empty() {
        return insert(checkout.connection()?, messages, batch, is_repeat).await;
    }
    let mut checkout = checkout.begin("BEGIN").await?;
    let inserted = insert(checkout.connection()?, messages, batch, is_repeat).await?;
    let mut tx = Tx::Postgres(checkout);
    write_checkpoints(&mut tx, &batch.checkpoints).await?;
    tx.commit().await?;
    Ok(inserted)
}

pub(super) async fn insert(
    db: &mut PgConnection,
    messages: &[&NewMessage],
    batch: &Batch<'_>,
    is_repeat: bool,
) -> Result<Inserted> {
    let statement = if is_repeat { insert_statement!("ON CONFLICT (id) DO NOTHING") } else { insert_statement!("") };
    let copies: Vec<(&NewMessage, &NewDelivery)> =
        messages.iter().flat_map(|&message| message.deliveries.iter().map(move |copy| (message, copy))).collect();
    let standings = each(&copies, |(message, copy)| copy.standing(message.received_at));
    let query = sqlx::query_as::<_, (Option<Vec<i64>>, Option<Vec<Uuid>>)>(statement)
        .bind(each(messages, |message| message.id.0))
        .bind(each(messages, |message| &*message.sealed))
        .bind(each(messages, |message| message.dedup.map(|dedup| Uuid::from_bytes(dedup.key))))
        .bind(each(messages, |message| message.dedup.map(|dedup| dedup.fingerprint)))
        .bind(batch.now.as_millisecond())
        .bind(each(messages, |it| it.dedup.and_then(|it| it.until).unwrap_or(batch.dedup_until).as_millisecond()))
        .bind(each(&copies, |(message, _)| message.id.0))
        .bind(each(&copies, |(_, copy)| &*copy.route))
        .bind(each(&copies, |(_, copy)| copy.destination.as_str()))
        .bind(each(&copies, |(_, copy)| copy.presentation.as_deref()))
        .bind(each(&copies, |(_, copy)| i64::from(copy.priority.rank())))
        .bind(each(&copies, |(message, _)| message.size() as i64))
        .bind(each(&copies, |(message, _)| message.received_at.as_millisecond()))
        .bind(each(&copies, |(_, copy)| copy.expires_at.as_millisecond()))
        .bind(each(&standings, |(state, _, _)| state))
        .bind(each(&standings, |(_, due_at, _)| due_at))
        .bind(each(&standings, |(_, _, finished_at)| finished_at))
        .bind(each(&copies, |(_, copy)| copy.refused.map(Reason::as_str)));
    // `fetch_all` reads on to the end of the exchange. The row alone arrives before the commit has happened.
    let (ids, message_ids) = in_time(query.fetch_all(db)).await?.pop().unwrap_or_default();

    let mut rows: Vec<_> = ids.into_iter().flatten().zip(message_ids.into_iter().flatten()).collect();
    rows.sort_unstable();
    let mut inserted = Inserted::with_capacity(messages.len());
    for (id, message_id) in rows {
        inserted.entry(MessageId(message_id)).or_default().push(DeliveryId(id));
    }
    Ok(inserted)
}
