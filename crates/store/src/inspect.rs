//! Reading the ledger.

use jiff::Timestamp;
use switchyard_model::{DeliveryId, MessageId, Progress, QueueState, Reason};
use uuid::Uuid;

use crate::{
    Error, Result, Store,
    sql::{Sql, sql, timestamp},
};

/// How many deliveries of a route to a destination are in a state. Never zero.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tally {
    pub route: String,
    pub destination: String,
    pub state: QueueState,
    pub total: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DeliveryRecord {
    pub id: DeliveryId,
    pub message_id: MessageId,
    pub route: String,
    pub destination: String,
    pub state: QueueState,
    /// Set once delivered.
    pub progress: Option<Progress>,
    pub reason: Option<Reason>,
    pub attempts: u32,
    pub priority: u8,
    pub next_attempt: Option<Timestamp>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub expires_at: Timestamp,
    pub presentation: Option<String>,
}

/// Picks deliveries. All that is set must match.
#[derive(Debug, Clone, Copy, Default)]
pub struct Filter<'a> {
    pub state: Option<QueueState>,
    pub id: Option<DeliveryId>,
    pub message_id: Option<MessageId>,
    pub route: Option<&'a str>,
    pub destination: Option<&'a str>,
    pub reason: Option<Reason>,
    /// Only those with a lower id.
    pub before: Option<DeliveryId>,
}

impl<'a> Filter<'a> {
    /// A `WHERE` clause, open for more conditions.
    pub(crate) fn clause(&self) -> Sql<'a> {
        let picks_few = self.id.is_some() || self.message_id.is_some();
        // Each repeats the predicate of a partial index, so that a state is found without reading the others.
        let index = self.state.filter(|_| !picks_few).map(|state| match state {
            QueueState::Pending | QueueState::Attempting => sql!("AND due_at = 0"),
            QueueState::Failed => sql!("AND due_at > 0"),
            QueueState::Delivered => sql!("AND progress IS NOT NULL"),
            QueueState::Expired | QueueState::DeadLetter => sql!("AND due_at IS NULL AND progress IS NULL"),
        });
        let conditions = [
            index,
            self.state.map(|state| sql!("AND state = ?", state.as_str())),
            self.id.map(|id| sql!("AND id = ?", id.0)),
            self.message_id.map(|id| sql!("AND message_id = ?", id)),
            self.route.map(|route| sql!("AND route = ?", route)),
            self.destination.map(|destination| sql!("AND destination = ?", destination)),
            self.reason.map(|reason| sql!("AND reason = ?", reason.as_str())),
            self.before.map(|id| sql!("AND id < ?", id.0)),
        ];
        conditions.into_iter().flatten().fold(sql!("WHERE TRUE"), Sql::then)
    }
}

type Text = Option<String>;
type RecordRow = (i64, Uuid, String, String, String, Text, Text, i64, i64, Option<i64>, i64, i64, i64, Text);

fn record_from(row: RecordRow) -> Result<DeliveryRecord> {
    let (
        id,
        message_id,
        route,
        destination,
        state,
        progress,
        reason,
        attempts,
        priority,
        due_at,
        created,
        updated,
        expires,
        presentation,
    ) = row;
    Ok(DeliveryRecord {
        id: DeliveryId(id),
        message_id: MessageId(message_id),
        route,
        destination,
        state: state.parse().map_err(|_| Error::damaged("state"))?,
        // A newer router may have written a name that this one does not know.
        progress: progress.and_then(|progress| progress.parse().ok()),
        reason: reason.and_then(|reason| reason.parse().ok()),
        attempts: attempts as u32,
        priority: priority as u8,
        next_attempt: due_at.filter(|&due_at| due_at > 0).map(timestamp).transpose()?,
        created_at: timestamp(created)?,
        updated_at: timestamp(updated)?,
        expires_at: timestamp(expires)?,
        presentation,
    })
}

impl Store {
    /// When the delivery at the head of a destination's queue came in.
    pub async fn next_in_line_since(&self, destination: &switchyard_model::Endpoint) -> Result<Option<Timestamp>> {
        let query =
            "SELECT created_at FROM deliveries WHERE destination = ? AND due_at = 0 ORDER BY priority, id LIMIT 1";
        self.reader.column(sql!(query, destination.as_str())).await?.pop().map(timestamp).transpose()
    }

    /// The whole ledger in numbers, at a cost that does not grow with it.
    pub async fn tallies(&self) -> Result<Vec<Tally>> {
        let query = sql!(
            "SELECT route, destination, state, CAST(sum(total) AS bigint) FROM tallies
             GROUP BY route, destination, state HAVING sum(total) > 0"
        );
        self.fetch_tallies(query).await
    }

    /// Counts the deliveries that `filter` picks, one by one.
    pub async fn count(&self, filter: &Filter<'_>) -> Result<Vec<Tally>> {
        let query = sql!("SELECT route, destination, state, count(*) FROM deliveries").then(filter.clause());
        self.fetch_tallies(query.then(sql!("GROUP BY route, destination, state"))).await
    }

    async fn fetch_tallies(&self, query: Sql<'_>) -> Result<Vec<Tally>> {
        let tally = |(route, destination, state, total): (String, String, String, i64)| {
            Some(Tally { route, destination, state: state.parse().ok()?, total: total as u64 })
        };
        Ok(self.reader.fetch(query).await?.into_iter().filter_map(tally).collect())
    }

    /// Newest first.
    pub async fn deliveries(&self, filter: &Filter<'_>, limit: usize) -> Result<Vec<DeliveryRecord>> {
        let query = sql!(
            "SELECT id, message_id, route, destination, state, progress, reason, attempts, priority, due_at,
                    created_at, updated_at, expires_at, presentation FROM deliveries"
        );
        let rows = self.reader.fetch(query.then(filter.clause()).then(sql!("ORDER BY id DESC LIMIT ?", limit))).await?;
        rows.into_iter().map(record_from).collect()
    }

    pub async fn sealed_message(&self, id: MessageId) -> Result<Option<Vec<u8>>> {
        Ok(self.reader.column(sql!("SELECT sealed FROM messages WHERE id = ?", id)).await?.pop())
    }
}

impl<'a> From<&'a Tally> for Filter<'a> {
    fn from(Tally { route, destination, state, .. }: &'a Tally) -> Self {
        Self { state: Some(*state), route: Some(route), destination: Some(destination), ..Self::default() }
    }
}
