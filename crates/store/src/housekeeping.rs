//! Bulk changes: expiry, retries that fall due, retention, and an operator's retry and purge.
//!
//! Each works in short transactions and skips rows that a lane has locked, so any router may run any of them at any
//! time, and none can deadlock with the hot path.

use std::time::Duration;

use jiff::Timestamp;
use switchyard_model::Reason;
use uuid::Uuid;

use crate::{
    Filter, Result, Store, Verdict, chunks,
    sql::{Sql, Tx, sql},
};

const ROWS_PER_TRANSACTION: usize = 2000;
/// Longer than any lease on an API delivery. An attempt this long past its expiry belongs to a holder that is gone.
const ABANDONED_ATTEMPT: Duration = Duration::from_secs(900);

/// Each counts the spare rows, and then removes them.
const FOLD_TALLIES: [&str; 2] = [
    "SELECT CAST(coalesce(sum(entries - CASE WHEN total = 0 THEN 0 ELSE 1 END), 0) AS bigint)
     FROM (SELECT count(*) AS entries, sum(total) AS total FROM tallies GROUP BY route, destination, state) AS counts",
    "WITH folded AS (DELETE FROM tallies RETURNING *)
     INSERT INTO tallies (route, destination, state, total)
     SELECT route, destination, state, sum(total) FROM folded GROUP BY 1, 2, 3 HAVING sum(total) <> 0",
];
const DROP_EMPTY_COUNTS: [&str; 2] = [
    "SELECT count(*) FROM counts WHERE pending + attempting + failed + delivered + expired + dead_letter = 0",
    "DELETE FROM counts WHERE pending + attempting + failed + delivered + expired + dead_letter = 0",
];

/// What finished before these times is deleted.
#[derive(Debug, Clone, Copy)]
pub struct Retention {
    pub delivered_before: Timestamp,
    pub abandoned_before: Timestamp,
    pub dedup_before: Timestamp,
}

/// What to do with each batch of the deliveries that a clause picks.
#[derive(Clone, Copy)]
enum Action {
    Abandon(Reason),
    MakeDue,
    Revive { expires_at: Timestamp },
    Delete,
}

impl Store {
    /// Expires what has waited too long. Returns how many.
    pub async fn expire(&self, now: Timestamp) -> Result<u64> {
        let overdue = || {
            sql!(
                "WHERE finished_at IS NULL AND expires_at <= ? AND (state <> 'attempting' OR expires_at <= ? - ?)",
                now,
                now,
                ABANDONED_ATTEMPT,
            )
        };
        self.in_batches(overdue, Action::Abandon(Reason::TtlExpired), now).await
    }

    /// Puts failed deliveries whose time has come back in their queues.
    pub async fn make_retries_due(&self, now: Timestamp) -> Result<u64> {
        self.in_batches(|| sql!("WHERE due_at > 0 AND due_at <= ?", now), Action::MakeDue, now).await
    }

    /// Whatever times they wait for.
    pub async fn make_all_retries_due(&self, now: Timestamp) -> Result<u64> {
        self.in_batches(|| sql!("WHERE due_at > 0"), Action::MakeDue, now).await
    }

    /// Puts what waits for a policy, a quota or airtime back in its queue, oldest first, to be judged again.
    pub async fn release_deferred(&self, now: Timestamp) -> Result<u64> {
        let deferred =
            "WHERE due_at > 0 AND reason IN ('HELD', 'RATE_LIMITED', 'AIRTIME') AND updated_at <= ? ORDER BY id + 0";
        self.in_batches(|| sql!(deferred, now), Action::MakeDue, now).await
    }

    /// Dead-letters the deliveries that `filter` picks, if they are still owed.
    pub async fn abandon(&self, filter: &Filter<'_>, reason: Reason, now: Timestamp) -> Result<u64> {
        let open =
            || filter.clause().then(sql!("AND state IN ('pending', 'attempting', 'failed') AND created_at <= ?", now));
        self.in_batches(open, Action::Abandon(reason), now).await
    }

    /// Queues afresh what `filter` picks among failed and abandoned deliveries. Those past their time get `expires_at`.
    pub async fn revive(&self, filter: &Filter<'_>, now: Timestamp, expires_at: Timestamp) -> Result<u64> {
        // The time keeps the loop from picking up a delivery that has failed again meanwhile.
        let given_up = || {
            let [dropped, stripped, presence] = Reason::DISCARDS.map(Reason::as_str);
            filter
                .clause()
                .then(sql!("AND coalesce(reason, '') NOT IN (?, ?, ?)", dropped, stripped, presence))
                .then(sql!("AND state IN ('failed', 'expired', 'dead_letter') AND updated_at <= ? ORDER BY id", now))
        };
        self.in_batches(given_up, Action::Revive { expires_at }, now).await
    }

    /// Deletes the finished deliveries that `filter` picks, and each message that then has none.
    pub async fn delete(&self, filter: &Filter<'_>, now: Timestamp) -> Result<u64> {
        let finished = || {
            filter.clause().then(sql!("AND state IN ('delivered', 'expired', 'dead_letter') AND updated_at <= ?", now))
        };
        self.in_batches(finished, Action::Delete, now).await
    }

    /// Deletes the oldest `excess` of the dead letters that policies and quotas made, of which a stranger can make any number.
    pub async fn delete_oldest_denied(&self, excess: u64, now: Timestamp) -> Result<u64> {
        let denied =
            "WHERE due_at IS NULL AND progress IS NULL AND reason IN ('POLICY_DENIED', 'RATE_LIMITED', 'QUEUE_FULL')";
        let oldest = sql!("SELECT max(id) FROM (SELECT id FROM deliveries").then(sql!(denied));
        let last =
            self.reader.column::<Option<i64>>(oldest.then(sql!("ORDER BY id LIMIT ?) AS oldest", excess))).await?;
        let Some(last) = last.into_iter().flatten().next() else { return Ok(0) };
        self.in_batches(|| sql!(denied).then(sql!("AND id <= ?", last)), Action::Delete, now).await
    }

    pub async fn apply_retention(&self, retention: &Retention, now: Timestamp) -> Result<()> {
        let delivered = || sql!("WHERE progress IS NOT NULL AND finished_at < ?", retention.delivered_before);
        self.in_batches(delivered, Action::Delete, now).await?;
        let abandoned =
            || sql!("WHERE due_at IS NULL AND progress IS NULL AND finished_at < ?", retention.abandoned_before);
        self.in_batches(abandoned, Action::Delete, now).await?;

        self.forget("dedup", "expires_at", retention.dedup_before).await?;
        self.forget("native_ids", "expires_at", retention.dedup_before).await?;
        self.forget("meters", "forget_at", now).await?;
        self.forget("peer_records", "forget_at", now).await?;
        self.collect_uploads(now).await?;
        self.forget_refusals(retention.abandoned_before).await
    }

    /// Deletes the rows of `table` whose `time` is before `before`.
    async fn forget(&self, table: &'static str, time: &'static str, before: Timestamp) -> Result<()> {
        // A lone node finds a dedup key by an index of its own.
        let key = if table == "dedup" && !self.is_shared() { "id" } else { "key" };
        let expired = |column: &'static str, limit: usize| {
            let rows = sql!("SELECT").then(sql!(column)).then(sql!("FROM")).then(sql!(table));
            rows.then(sql!("WHERE")).then(sql!(time)).then(sql!("< ? LIMIT ?", before, limit))
        };
        while !self.reader.column::<i64>(expired(time, 1)).await?.is_empty() {
            // An array keeps Postgres from joining, which could read the whole table.
            let [open, close] = if self.is_shared() { ["= ANY(ARRAY(", "{skip_locked}))"] } else { ["IN (", ")"] };
            let picked = sql!(open).then(expired(key, ROWS_PER_TRANSACTION)).then(sql!(close));
            let delete = sql!("DELETE FROM").then(sql!(table)).then(sql!("WHERE")).then(sql!(key)).then(picked);
            if self.writer.execute(delete).await? < ROWS_PER_TRANSACTION as u64 {
                break;
            }
        }
        Ok(())
    }

    /// Keeps the tallies to about a row for each count.
    pub async fn fold_tallies(&self) -> Result<()> {
        let [spare, fold] = if self.is_shared() { FOLD_TALLIES } else { DROP_EMPTY_COUNTS };
        if self.reader.column::<i64>(sql!(spare)).await?.pop().unwrap_or_default() < 256 {
            return Ok(());
        }
        let mut tx = self.begin_housekeeping().await?;
        tx.execute(sql!(fold)).await?;
        tx.commit().await?;
        if self.is_shared() {
            // Every reading scans the whole table, and autovacuum comes once a minute at best.
            self.writer.execute(sql!("VACUUM (SKIP_LOCKED) tallies")).await?;
        }
        Ok(())
    }

    /// A transaction that no other housekeeping runs beside. Without it, two routers could both trim the same excess,
    /// or each delete one of a message's last two deliveries and both leave the message behind.
    pub(crate) async fn begin_housekeeping(&self) -> Result<Tx> {
        let mut tx = self.writer.begin().await?;
        tx.execute(sql!("UPDATE meta SET value = value WHERE name = 'housekeeping'")).await?;
        Ok(tx)
    }

    async fn in_batches<'a>(&self, clause: impl Fn() -> Sql<'a>, action: Action, now: Timestamp) -> Result<u64> {
        let pick =
            |limit: usize| sql!("SELECT id, message_id FROM deliveries").then(clause()).then(sql!("LIMIT ?", limit));
        // Usually there is nothing to do, and a read finds that out without waiting for the writer.
        if self.reader.fetch::<(i64, Uuid)>(pick(1)).await?.is_empty() {
            return Ok(0);
        }
        let mut total = 0;
        loop {
            let mut tx = self.begin_housekeeping().await?;
            let picked = tx.fetch::<(i64, Uuid)>(pick(ROWS_PER_TRANSACTION).then(sql!("{skip_locked}"))).await?;
            let (ids, messages): (Vec<i64>, Vec<Uuid>) = picked.into_iter().unzip();
            let changed = tx.execute(action.statement(ids, now)).await?;
            if matches!(action, Action::Delete) {
                let orphans = "DELETE FROM messages WHERE id IN ?
                               AND (SELECT 1 FROM deliveries WHERE message_id = messages.id LIMIT 1) IS NULL RETURNING id";
                let deleted = tx.column(sql!(orphans, messages)).await?;
                chunks::release(&mut tx, deleted).await?;
            }
            tx.commit().await?;
            total += changed;
            if changed < ROWS_PER_TRANSACTION as u64 {
                return Ok(total);
            }
        }
    }
}

impl Action {
    fn statement(self, ids: Vec<i64>, now: Timestamp) -> Sql<'static> {
        match self {
            Self::Abandon(reason) => Verdict::Abandon(reason).update(ids, now),
            Self::MakeDue => sql!("UPDATE deliveries SET state = 'pending', due_at = 0 WHERE id IN ?", ids),
            Self::Revive { expires_at } => sql!(
                "UPDATE deliveries
                 SET state = 'pending', due_at = 0, finished_at = NULL, reason = NULL, attempts = 0, updated_at = ?,
                     expires_at = CASE WHEN expires_at <= ? THEN ? ELSE expires_at END
                 WHERE id IN ?",
                now,
                now,
                expires_at,
                ids,
            ),
            Self::Delete => sql!("DELETE FROM deliveries WHERE id IN ?", ids),
        }
    }
}
