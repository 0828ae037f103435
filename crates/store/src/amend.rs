//! Changes to deliveries that no lane makes: another peer for a service, a receipt, and a clock that was wrong.

use std::{ops::RangeInclusive, time::Duration};

use jiff::Timestamp;
use switchyard_model::{DeliveryId, Progress};

use crate::{Result, Store, Verdict, sql::sql};

const ROWS_PER_TRANSACTION: i64 = 2000;

impl Store {
    /// Moves what a route owes to `from` into the queue of `to`, oldest first, and returns how many. What is being
    /// attempted moves only `with_claimed`, which is for a lane that nobody holds.
    pub async fn move_queue(&self, route: &str, from: &str, to: &str, with_claimed: bool) -> Result<u64> {
        let mut moved = 0;
        for waiting in ["due_at = 0", "due_at > 0"] {
            loop {
                let pick = sql!("SELECT id FROM deliveries WHERE destination = ? AND route = ? AND", from, route)
                    .then(sql!(waiting))
                    .then(sql!(if with_claimed { "" } else { "AND state <> 'attempting'" }))
                    .then(sql!("ORDER BY priority, id LIMIT ? {skip_locked}", ROWS_PER_TRANSACTION));
                let mut tx = self.begin_housekeeping().await?;
                let ids: Vec<i64> = tx.column(pick).await?;
                // The new lane has its own fences.
                let update =
                    "UPDATE deliveries SET destination = ?, state = 'pending', due_at = 0, claim = 0 WHERE id IN ?";
                let count = tx.execute(sql!(update, to, ids)).await?;
                tx.commit().await?;
                moved += count;
                if count < ROWS_PER_TRANSACTION as u64 {
                    break;
                }
            }
        }
        Ok(moved)
    }

    /// Moves one delivery that the lane of `from` has claimed and not sent.
    pub async fn move_claimed(&self, id: DeliveryId, from: &str, to: &str) -> Result<()> {
        let update = "UPDATE deliveries SET destination = ?, state = 'pending', claim = 0, attempts = attempts - 1
                      WHERE id = ? AND destination = ? AND state = 'attempting'";
        self.writer.execute(sql!(update, to, id.0, from)).await.map(drop)
    }

    /// Records that a delivery's recipient has it. That is true even if its lane has not heard from the next node.
    pub async fn confirm(&self, id: DeliveryId, now: Timestamp) -> Result<()> {
        let confirmed = Verdict::Delivered(Progress::DestinationAcknowledged);
        self.writer.execute(confirmed.update(vec![id.0], now)).await.map(drop)
    }

    /// Adds `step` to the times of what was accepted while the clock read `during`, and of the deduplication keys that
    /// would end by `keys_until`. Returns how many deliveries there were.
    pub async fn shift_times(
        &self,
        during: RangeInclusive<Timestamp>,
        keys_until: Timestamp,
        step: Duration,
    ) -> Result<u64> {
        let (first, last) = during.into_inner();
        let mut tx = self.begin_housekeeping().await?;
        let bounds = tx.fetch::<(i64, i64)>(sql!("SELECT coalesce(min(id), 1), coalesce(max(id), 0) FROM deliveries"));
        let (lowest, highest) = bounds.await?.pop().unwrap_or((1, 0));
        let mut shifted = 0;
        // One transaction, so that nothing is shifted twice, in statements that each end in time.
        for start in (lowest..=highest).step_by(10 * ROWS_PER_TRANSACTION as usize) {
            let update = "UPDATE deliveries SET created_at = created_at + ?, expires_at = expires_at + ?,
                                                finished_at = finished_at + ?
                          WHERE id >= ? AND id < ? AND created_at >= ? AND created_at <= ?";
            let end = start + 10 * ROWS_PER_TRANSACTION;
            shifted += tx.execute(sql!(update, step, step, step, start, end, first, last)).await?;
        }
        let keys = "UPDATE dedup SET expires_at = expires_at + ? WHERE expires_at >= ? AND expires_at <= ?";
        tx.execute(sql!(keys, step, first, keys_until)).await?;
        tx.commit().await.map(|()| shifted)
    }

    /// When the last delivery that would expire before `floor` was accepted, if any is still owed.
    pub async fn last_accepted_before(&self, floor: Timestamp) -> Result<Option<Timestamp>> {
        let query = sql!("SELECT max(created_at) FROM deliveries WHERE finished_at IS NULL AND expires_at < ?", floor);
        self.reader.column::<Option<i64>>(query).await?.pop().flatten().map(crate::sql::timestamp).transpose()
    }
}
