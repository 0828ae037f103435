//! Taking deliveries out of a queue, and recording what became of them.
//!
//! Statements that pick rows by id test `state`, which no index covers, so that the planner has only the primary key
//! to choose.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use jiff::Timestamp;
use switchyard_model::{DeliveryId, Endpoint, MessageId, Priority, Progress, QueueState, Reason};
use uuid::Uuid;

use crate::{
    Error, NativeId, Result, Store, native_ids,
    sql::{Arg, Sql, sql, timestamp},
};

/// Counts a lane's holders. What an earlier one had claimed is free for a later one, and never the reverse.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fence(pub(crate) i64);

/// A delivery that is ready to be sent, with its envelope.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ready {
    pub id: DeliveryId,
    pub message_id: MessageId,
    pub route: Arc<str>,
    pub presentation: Option<Arc<str>>,
    pub priority: Priority,
    pub expires_at: Timestamp,
    /// Attempts made so far.
    pub attempts: u32,
    pub sealed: Bytes,
    /// The size of its attachments, which are read only when it is sent.
    pub attached_bytes: usize,
}

impl Ready {
    pub fn size(&self) -> usize {
        self.sealed.len() + self.attached_bytes
    }
}

/// A read stops at whichever of these it reaches first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ReadSize {
    pub deliveries: usize,
    pub bytes: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Claimed {
    pub id: DeliveryId,
    /// The number of this attempt, from 1.
    pub attempt: u32,
}

/// A delivery that an API reader holds.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Leased {
    pub id: DeliveryId,
    pub message_id: MessageId,
    /// When the lease ends. No two leases on a delivery end together, so this also names the lease.
    pub until: Timestamp,
    pub attempt: u32,
    pub route: String,
    pub created_at: Timestamp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Delivered(Progress),
    RetryAt(Timestamp, Reason),
    /// Back to its place in the queue. `counted` says whether this was an attempt.
    Requeue {
        counted: bool,
    },
    /// It was not tried, and waits: until a time, or without one, in its place in the queue.
    Defer(Option<Timestamp>, Reason),
    Abandon(Reason),
}

/// A lane's one write: settle what has been answered, and claim what is to be sent.
#[derive(Debug)]
pub struct Turn<'a> {
    pub lane: &'a str,
    pub fence: Fence,
    pub settle: &'a [(DeliveryId, Verdict)],
    /// Native ids that networks gave to delivered messages, each to be remembered until its time.
    pub references: &'a [NativeId],
    pub claim: &'a [DeliveryId],
    pub now: Timestamp,
}

pub(crate) fn state_for(reason: Reason) -> QueueState {
    if reason == Reason::TtlExpired { QueueState::Expired } else { QueueState::DeadLetter }
}

impl Verdict {
    /// An `UPDATE` of `ids`, open for more conditions.
    pub(crate) fn update<'a>(self, ids: impl Into<Arg<'a>>, now: Timestamp) -> Sql<'a> {
        let change = match self {
            Self::Delivered(progress) => {
                sql!(
                    "state = 'delivered', due_at = NULL, finished_at = ?, reason = NULL, progress = ?",
                    now,
                    progress.as_str()
                )
            }
            Self::RetryAt(due_at, reason) => {
                sql!("state = 'failed', due_at = ?, reason = ?", due_at.as_millisecond().max(1), reason.as_str())
            }
            Self::Requeue { counted } => {
                sql!("state = 'pending', reason = 'PLUGIN_UNAVAILABLE', attempts = attempts - ?", i64::from(!counted))
            }
            Self::Defer(until, reason) => {
                let (state, due_at) = until.map_or(("pending", 0), |until| ("failed", until.as_millisecond().max(1)));
                sql!("state = ?, due_at = ?, reason = ?, attempts = attempts - 1", state, due_at, reason.as_str())
            }
            Self::Abandon(reason) => {
                sql!(
                    "state = ?, due_at = NULL, finished_at = ?, reason = ?",
                    state_for(reason).as_str(),
                    now,
                    reason.as_str()
                )
            }
        };
        sql!("UPDATE deliveries SET updated_at = ?,", now).then(change).then(sql!("WHERE id IN ?", ids.into()))
    }

    /// The update for whoever made `claim`. Word that a message arrived is taken however late it comes, since it is
    /// true and saves a repeat.
    fn settle(self, ids: &[DeliveryId], claim: i64, now: Timestamp) -> Sql<'static> {
        self.update(ids, now).then(match self {
            Self::Delivered(_) => sql!("AND claim = ? AND state <> 'delivered'", claim),
            _ => sql!("AND claim = ? AND state = 'attempting'", claim),
        })
    }
}

/// Live deliveries to `destination` that are unclaimed, or claimed below `claim`, most urgent first.
fn queue_of(destination: Sql<'_>, claim: i64, now: Timestamp, limit: usize) -> Sql<'_> {
    let free = "AND due_at = 0 AND (state = 'pending' OR claim < ?) AND expires_at > ? ORDER BY priority, id LIMIT ?";
    sql!("FROM deliveries WHERE destination =").then(destination).then(sql!(free, claim, now, limit))
}

/// What waits for a peer can be moved to another, while the first one's lane still has it in its buffer.
fn still_in(lane: &str) -> Sql<'static> {
    let prefix = format!("{lane}/");
    match lane.contains(':') {
        true => sql!("AND substr(destination || '/', 1, length(?)) = ?", prefix.clone(), prefix),
        false => Sql::default(),
    }
}

/// Loads the envelopes of `rows` until they add up to `max_bytes`; always at least one.
pub(crate) fn with_envelopes(rows: Sql<'_>, max_bytes: usize) -> Sql<'_> {
    sql!(
        "SELECT id, message_id, route, presentation, priority, expires_at, attempts, size,
                (SELECT sealed FROM messages WHERE messages.id = message_id)
         FROM (SELECT *, sum(size) OVER (ORDER BY priority, id) - size AS bytes_ahead
               FROM (SELECT id, message_id, route, presentation, priority, expires_at, attempts, size"
    )
    .then(rows)
    .then(sql!(") AS head) AS sized WHERE bytes_ahead < ? ORDER BY priority, id", max_bytes.max(1)))
}

pub(crate) type ReadyRow = (i64, Uuid, String, Option<String>, i64, i64, i64, i64, Option<Vec<u8>>);

pub(crate) fn ready_from(
    (id, message_id, route, presentation, priority, expires_at, attempts, size, sealed): ReadyRow,
) -> Result<Ready> {
    Ok(Ready {
        id: DeliveryId(id),
        message_id: MessageId(message_id),
        route: route.into(),
        presentation: presentation.map(Arc::from),
        priority: u8::try_from(priority)
            .ok()
            .and_then(Priority::from_rank)
            .ok_or_else(|| Error::damaged("priority"))?,
        expires_at: timestamp(expires_at)?,
        attempts: attempts as u32,
        attached_bytes: (size as usize).saturating_sub(sealed.as_ref().map_or(0, Vec::len)),
        // A missing envelope fails to open, which dead-letters this delivery and blocks no other.
        sealed: sealed.unwrap_or_default().into(),
    })
}

impl Store {
    /// The head of a destination's queue. Nothing is claimed.
    pub async fn ready(
        &self,
        destination: &Endpoint,
        fence: Fence,
        size: ReadSize,
        now: Timestamp,
    ) -> Result<Vec<Ready>> {
        let head = queue_of(sql!("?", destination.as_str()), fence.0, now, size.deliveries);
        self.reader.fetch(with_envelopes(head, size.bytes)).await?.into_iter().map(ready_from).collect()
    }

    /// Each of a lane's destinations that has a delivery ready, with the first of them.
    pub async fn heads(&self, lane: &str, fence: Fence, now: Timestamp) -> Result<Vec<(Endpoint, DeliveryId)>> {
        // The range ends at the character after a separator. It has all of the lane's endpoints, and may have others'.
        let (first, next) = if lane.contains(':') { (lane.to_owned(), '0') } else { (format!("{lane}:"), ';') };
        let busy = sql!(
            ") FROM (SELECT destination FROM tallies
                     WHERE destination >= ? AND destination < ? AND state IN ('pending', 'attempting')
                     GROUP BY destination HAVING sum(total) > 0) AS busy",
            first,
            format!("{lane}{next}"),
        );
        let query =
            sql!("SELECT destination, (SELECT id").then(queue_of(sql!("busy.destination"), fence.0, now, 1)).then(busy);
        let rows = self.reader.fetch::<(String, Option<i64>)>(query).await?;
        let heads = rows.into_iter().filter_map(|(name, head)| Some((name.parse().ok()?, DeliveryId(head?))));
        Ok(heads.filter(|(destination, _): &(Endpoint, _)| destination.lane() == lane).collect())
    }

    /// Returns those of `turn.claim` that were still free. A holder that has lost its lane gets none.
    pub async fn turn(&self, turn: &Turn<'_>) -> Result<Vec<Claimed>> {
        let Turn { lane, fence: Fence(fence), now, .. } = *turn;
        let mut by_verdict = BTreeMap::<Verdict, Vec<DeliveryId>>::new();
        for (id, verdict) in turn.settle {
            by_verdict.entry(*verdict).or_default().push(*id);
        }
        let mut statements: Vec<_> = by_verdict.iter().map(|(verdict, ids)| verdict.settle(ids, fence, now)).collect();
        statements.extend(native_ids::inserts(turn.references));
        let claim = |attempts: Sql<'static>, free: &'static str| {
            sql!("UPDATE deliveries SET").then(attempts).then(
                sql!(", state = 'attempting', claim = ?, updated_at = ? WHERE id IN ? AND", fence, now, turn.claim)
                    .then(sql!(free))
                    .then(sql!(
                        "AND claim <= ? AND EXISTS (SELECT 1 FROM leases WHERE lane = ? AND fence = ?)",
                        fence,
                        lane,
                        fence
                    ))
                    .then(still_in(lane)),
            )
        };
        // Nearly every claim is of first attempts, and then a count says all that rows would.
        if !turn.claim.is_empty() {
            statements.push(claim(sql!("attempts = 1"), "state = 'pending' AND attempts = 0"));
        }
        // The usual turn is one statement on Postgres, which saves three round trips. No row is in both of its halves.
        let is_usual = matches!(by_verdict.keys().collect::<Vec<_>>()[..], [Verdict::Delivered(_)]);
        if self.is_shared() && is_usual && turn.references.is_empty() && statements.len() == 2 {
            let settle = sql!("WITH settled AS (").then(statements.remove(0)).then(sql!(")"));
            statements = vec![settle.then(statements.remove(0))];
        }
        let changed = self.write_together(statements).await?;
        if turn.claim.is_empty() || changed == turn.claim.len() as u64 {
            return Ok(turn.claim.iter().map(|&id| Claimed { id, attempt: 1 }).collect());
        }
        // A row that this fence has claimed is from just now, or from a try at this turn whose answer was lost.
        let once = sql!("attempts = attempts + CASE WHEN state = 'attempting' AND claim = ? THEN 0 ELSE 1 END", fence);
        let rest = claim(once, "state IN ('pending', 'attempting')").then(sql!("RETURNING id, attempts"));
        let claimed: Vec<(i64, i64)> = self.writer.fetch(rest).await?;
        Ok(claimed.into_iter().map(|(id, attempt)| Claimed { id: DeliveryId(id), attempt: attempt as u32 }).collect())
    }

    /// Runs `statements` in one transaction, and returns how many rows the last changed.
    async fn write_together(&self, mut statements: Vec<Sql<'_>>) -> Result<u64> {
        let Some(last) = statements.pop() else { return Ok(0) };
        if statements.is_empty() {
            return self.writer.execute(last).await;
        }
        let mut tx = self.writer.begin().await?;
        for statement in statements {
            tx.execute(statement).await?;
        }
        let changed = tx.execute(last).await?;
        tx.commit().await?;
        Ok(changed)
    }

    /// Leases the head of an API endpoint's queue to a reader. Readers on any router get different deliveries.
    pub async fn lease_out(
        &self,
        destination: &Endpoint,
        size: ReadSize,
        now: Timestamp,
        until: Timestamp,
    ) -> Result<Vec<Ready>> {
        let head =
            |limit| sql!("SELECT id").then(queue_of(sql!("?", destination.as_str()), now.as_millisecond(), now, limit));
        if self.reader.column::<i64>(head(1)).await?.is_empty() {
            return Ok(Vec::new());
        }
        let mut tx = self.writer.begin().await?;
        let locked: Vec<i64> = tx.column(head(size.deliveries).then(sql!("{skip_locked}"))).await?;
        let rows = tx.fetch(with_envelopes(sql!("FROM deliveries WHERE id IN ?", locked), size.bytes)).await?;
        let taken = rows.into_iter().map(ready_from).collect::<Result<Vec<_>>>()?;
        tx.execute(sql!(
            "UPDATE deliveries SET state = 'attempting', attempts = attempts + 1, claim = ?, updated_at = ? WHERE id IN ?",
            until,
            now,
            taken.iter().map(|ready| ready.id.0).collect::<Vec<_>>(),
        ))
        .await?;
        tx.commit().await?;
        Ok(taken)
    }

    /// Settles the deliveries to `destination` that are still under these leases, and returns them with their verdicts.
    pub async fn settle_leases(
        &self,
        destination: &Endpoint,
        leases: &[(DeliveryId, Timestamp)],
        now: Timestamp,
        judge: impl Fn(&Leased) -> Verdict,
    ) -> Result<Vec<(Leased, Verdict)>> {
        let mut tx = self.writer.begin().await?;
        // It waits for locks: another reader's search also locks rows that it then finds taken.
        let query = sql!(
            "SELECT id, message_id, claim, attempts, route, created_at FROM deliveries
             WHERE id IN ? AND destination = ? AND state = 'attempting' ORDER BY id {for_update}",
            leases.iter().map(|(id, _)| id.0).collect::<Vec<_>>(),
            destination.as_str(),
        );
        let presented: std::collections::HashSet<_> = leases.iter().collect();
        let mut settled = Vec::new();
        let mut by_verdict = BTreeMap::<Verdict, Vec<i64>>::new();
        for (id, message, until, attempt, route, created_at) in
            tx.fetch::<(i64, Uuid, i64, i64, String, i64)>(query).await?
        {
            let (until, created_at) = (timestamp(until)?, timestamp(created_at)?);
            let leased = Leased {
                id: DeliveryId(id),
                message_id: MessageId(message),
                until,
                attempt: attempt as u32,
                route,
                created_at,
            };
            if presented.contains(&(leased.id, until)) {
                let verdict = judge(&leased);
                by_verdict.entry(verdict).or_default().push(id);
                settled.push((leased, verdict));
            }
        }
        for (verdict, ids) in by_verdict {
            tx.execute(verdict.update(ids, now)).await?;
        }
        tx.commit().await?;
        Ok(settled)
    }
}
