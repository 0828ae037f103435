//! Keeping queues within their bounds.

use jiff::Timestamp;
use switchyard_model::{Endpoint, Reason};

use crate::{
    Result, Store, Verdict,
    sql::{Sql, sql},
};

const MAX_VICTIMS: u64 = 100_000;
/// The queues that one trim looks into.
const MAX_QUEUES: usize = 32;

impl Store {
    /// Dead-letters the least urgent and newest of a destination's deliveries beyond `max`. Returns how many it
    /// dead-lettered and how many are still owed.
    pub async fn trim(&self, destination: &Endpoint, max: u64, now: Timestamp) -> Result<(u64, u64)> {
        let depth = sql!(
            "SELECT '', destination, CAST(sum(total) AS bigint) FROM tallies WHERE destination = ? AND",
            destination.as_str()
        )
        .then(sql!("state IN ('pending', 'attempting', 'failed') GROUP BY destination"));
        self.trim_queues(depth, |_, _| true, max, now).await
    }

    /// The same for a bound that several routes and destinations share. Within a priority the longest queue gives way,
    /// so that one dead destination does not cost the others their messages.
    pub async fn trim_among(
        &self,
        is_member: impl Fn(&str, &str) -> bool,
        max: u64,
        now: Timestamp,
    ) -> Result<(u64, u64)> {
        let depths = sql!(
            "SELECT route, destination, CAST(sum(total) AS bigint) FROM tallies
             WHERE state IN ('pending', 'attempting', 'failed') GROUP BY route, destination HAVING sum(total) > 0"
        );
        self.trim_queues(depths, is_member, max, now).await
    }

    /// `depths` yields each queue's route, or nothing for any route, its destination and its depth.
    async fn trim_queues(
        &self,
        depths: Sql<'_>,
        is_member: impl Fn(&str, &str) -> bool,
        max: u64,
        now: Timestamp,
    ) -> Result<(u64, u64)> {
        let mut tx = self.begin_housekeeping().await?;
        let mut queues = tx.fetch::<(String, String, i64)>(depths).await?;
        queues.retain(|(route, destination, _)| is_member(route, destination));
        let owed = queues.iter().map(|(.., depth)| depth).sum::<i64>() as u64;
        let excess = owed.saturating_sub(max).min(MAX_VICTIMS);
        if excess == 0 {
            return Ok((0, owed));
        }
        queues.sort_unstable_by_key(|(.., depth)| std::cmp::Reverse(*depth));
        let mut victims = Vec::new();
        for (route, destination, depth) in queues.iter().take(MAX_QUEUES) {
            let mut last: Vec<(i64, i64)> = Vec::new();
            for waiting in ["due_at = 0 AND state = 'pending'", "due_at > 0"] {
                let query = sql!("SELECT priority, id FROM deliveries WHERE destination = ? AND", destination.as_str())
                    .then(sql!("? IN ('', route) AND", route.as_str()))
                    .then(sql!(waiting))
                    .then(sql!("ORDER BY priority DESC, id DESC LIMIT ? {skip_locked}", excess));
                last.extend(tx.fetch::<(i64, i64)>(query).await?);
            }
            last.sort_unstable_by(|a, b| b.cmp(a));
            // Each is ranked by the length that its queue would have when its turn came.
            victims.extend((0..).zip(last).map(|(gone, (priority, id))| (priority, depth - gone, id)));
            victims.sort_unstable_by(|a, b| b.cmp(a));
            victims.truncate(excess as usize);
        }
        let victims: Vec<i64> = victims.into_iter().map(|(.., id)| id).collect();
        let trimmed = tx.execute(Verdict::Abandon(Reason::QueueFull).update(victims, now)).await?;
        tx.commit().await?;
        Ok((trimmed, owed - trimmed))
    }
}
