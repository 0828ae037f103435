//! A new store, and short ways to put things in it and to look at them.

use std::{collections::BTreeMap, ops::Deref, time::Duration};

use jiff::Timestamp;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, PgConnection, sqlite::SqliteConnectOptions};
use switchyard_model::{DeliveryId, Endpoint, MessageId, Priority, Progress, QueueState};
use switchyard_store::{
    Batch, Claimed, Committed, DedupKey, DeliveryRecord, Fence, Filter, NewDelivery, NewMessage, OpenError, ReadSize,
    Store, Tally, Turn, Verdict,
};
use tempfile::TempDir;
use tokio::task::JoinSet;
use uuid::Uuid;

pub(crate) const HOUR: Duration = Duration::from_secs(3600);
pub(crate) const EVERYTHING: ReadSize = ReadSize { deliveries: 100_000, bytes: 1 << 30 };
pub(crate) const SENT: Verdict = Verdict::Delivered(Progress::Sent);
/// When a message expires, and when its dedup key is forgotten, in seconds.
pub(crate) const LIFETIME: i64 = 1000;

/// The tests' own clock. Only lane leases run on the database's.
pub(crate) fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + second).unwrap()
}

pub(crate) fn endpoint(name: &str) -> Endpoint {
    name.parse().unwrap()
}

/// A message received at second 0, with a delivery for each destination.
pub(crate) fn message(destinations: &[&str]) -> NewMessage {
    let id = Uuid::now_v7();
    let delivery = |destination: &&str| NewDelivery {
        route: "route".into(),
        destination: endpoint(destination),
        presentation: None,
        priority: Priority::Normal,
        expires_at: at(LIFETIME),
        refused: None,
    };
    NewMessage {
        id: MessageId(id),
        sealed: id.as_bytes().to_vec().into(),
        attached_bytes: 0,
        received_at: at(0),
        dedup: None,
        deliveries: destinations.iter().map(delivery).collect(),
    }
}

/// A message with one delivery, as `change` leaves it.
pub(crate) fn message_with(destination: &str, change: impl FnOnce(&mut NewDelivery)) -> NewMessage {
    let mut message = message(&[destination]);
    change(&mut message.deliveries[0]);
    message
}

pub(crate) fn messages(count: usize, destination: &str) -> Vec<NewMessage> {
    (0..count).map(|_| message(&[destination])).collect()
}

pub(crate) fn keyed(key: u128, fingerprint: i64) -> NewMessage {
    NewMessage { dedup: Some(DedupKey { key: key.to_be_bytes(), fingerprint, until: None }), ..message(&["radio:a"]) }
}

pub(crate) fn batch(messages: &[NewMessage], second: i64) -> Batch<'_> {
    let (now, dedup_until) = (at(second), at(second + LIFETIME));
    Batch { messages: messages.iter().collect(), checkpoints: Vec::new(), now, dedup_until }
}

/// Runs the tasks at the same time, and returns their results in the order in which they finished.
pub(crate) async fn together<T: Send + 'static>(
    tasks: impl IntoIterator<Item = impl Future<Output = T> + Send + 'static>,
) -> Vec<T> {
    tasks.into_iter().collect::<JoinSet<_>>().join_all().await
}

/// An empty folder or database.
pub(crate) enum Place {
    Sqlite(TempDir),
    Postgres { url: String, name: String },
}

fn server_url() -> String {
    std::env::var("SWITCHYARD_TEST_DATABASE_URL")
        .expect("these tests need a Postgres in SWITCHYARD_TEST_DATABASE_URL; `e2e/run unit` starts one and runs them")
}

/// Runs SQL from outside any test's database.
pub(crate) async fn on_the_server(script: String) {
    let mut server = PgConnection::connect(&server_url()).await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(script)).execute(&mut server).await.unwrap();
    server.close().await.unwrap();
}

impl Place {
    pub(crate) async fn sqlite() -> Self {
        Self::Sqlite(TempDir::new().unwrap())
    }

    pub(crate) async fn postgres() -> Self {
        let name = format!("contract_{}", Uuid::now_v7().simple());
        on_the_server(format!("CREATE DATABASE {name}")).await;
        let server = server_url();
        let separator = if server.contains('?') { '&' } else { '?' };
        Self::Postgres { url: format!("{server}{separator}dbname={name}"), name }
    }

    pub(crate) async fn open(&self) -> Result<Store, OpenError> {
        match self {
            Self::Sqlite(dir) => Store::open_sqlite(dir.path()).await,
            Self::Postgres { url, .. } => Store::open_postgres(url).await,
        }
    }

    /// Runs SQL behind the store's back, and returns the one column of text that it selects, if any.
    pub(crate) async fn sql(&self, query: &str) -> Vec<String> {
        match self {
            Self::Sqlite(dir) => {
                let options = SqliteConnectOptions::new().filename(dir.path().join("switchyard.db"));
                let mut connection = options.connect().await.unwrap();
                let rows = sqlx::query_scalar(AssertSqlSafe(query)).fetch_all(&mut connection).await.unwrap();
                connection.close().await.unwrap();
                rows
            }
            Self::Postgres { url, .. } => {
                let mut connection = PgConnection::connect(url).await.unwrap();
                let rows = sqlx::query_scalar(AssertSqlSafe(query)).fetch_all(&mut connection).await.unwrap();
                connection.close().await.unwrap();
                rows
            }
        }
    }

    pub(crate) async fn rows_in(&self, table: &str) -> usize {
        self.sql(&format!("SELECT CAST(count(*) AS text) FROM {table}")).await[0].parse().unwrap()
    }
}

pub(crate) struct Rig {
    pub(crate) store: Store,
    pub(crate) place: Place,
}

impl Deref for Rig {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}

impl Rig {
    pub(crate) async fn on(place: Place) -> Self {
        Self { store: place.open().await.unwrap(), place }
    }

    pub(crate) async fn close_store(self) -> Place {
        self.store.close().await;
        self.place
    }

    pub(crate) async fn reopen(self) -> Self {
        Self::on(self.close_store().await).await
    }

    /// Commits new messages at second 0, and returns all their deliveries.
    pub(crate) async fn put(&self, messages: &[NewMessage]) -> Vec<DeliveryId> {
        let ids = |outcome| match outcome {
            Committed::Stored(ids) => ids,
            other => panic!("a new message was {other:?}"),
        };
        self.commit(&batch(messages, 0)).await.unwrap().into_iter().flat_map(ids).collect()
    }

    /// Becomes the next holder of the lane `radio`.
    pub(crate) async fn hold(&self) -> Fence {
        self.acquire_lane("radio", "router", HOUR).await.unwrap().unwrap()
    }

    pub(crate) async fn claim(&self, fence: Fence, claim: &[DeliveryId]) -> Vec<Claimed> {
        let mut claimed = self.turn(&Turn { claim, ..turn(fence) }).await.unwrap();
        claimed.sort_by_key(|claimed| claimed.id);
        claimed
    }

    pub(crate) async fn settle(&self, fence: Fence, ids: &[DeliveryId], verdict: Verdict) {
        let settle: Vec<_> = ids.iter().map(|&id| (id, verdict)).collect();
        assert_eq!(self.turn(&Turn { settle: &settle, ..turn(fence) }).await.unwrap(), []);
    }

    /// Claims deliveries and settles them, at second 1.
    pub(crate) async fn attempt(&self, fence: Fence, ids: &[DeliveryId], verdict: Verdict) {
        assert_eq!(self.claim(fence, ids).await.len(), ids.len());
        self.settle(fence, ids, verdict).await;
    }

    /// What `radio:a` has ready at second 1, in order.
    pub(crate) async fn queue(&self, fence: Fence) -> Vec<DeliveryId> {
        let ready = self.ready(&endpoint("radio:a"), fence, EVERYTHING, at(1)).await.unwrap();
        ready.into_iter().map(|ready| ready.id).collect()
    }

    pub(crate) async fn record(&self, id: DeliveryId) -> DeliveryRecord {
        self.deliveries(&Filter { id: Some(id), ..Filter::default() }, 1).await.unwrap().pop().unwrap()
    }

    /// The state of every delivery, oldest first.
    pub(crate) async fn states(&self) -> Vec<QueueState> {
        self.totals().await;
        self.deliveries(&Filter::default(), 1000).await.unwrap().iter().rev().map(|record| record.state).collect()
    }

    /// How many deliveries are in each state. It also checks that the tallies agree with the rows.
    pub(crate) async fn totals(&self) -> Vec<(QueueState, u64)> {
        let by_key = |tallies: Vec<Tally>| -> BTreeMap<_, _> {
            tallies.into_iter().map(|tally| ((tally.state, tally.route, tally.destination), tally.total)).collect()
        };
        let tallies = by_key(self.tallies().await.unwrap());
        assert_eq!(tallies, by_key(self.count(&Filter::default()).await.unwrap()), "the ledger does not balance");
        let mut totals = BTreeMap::new();
        for ((state, ..), total) in tallies {
            *totals.entry(state).or_default() += total;
        }
        totals.into_iter().collect()
    }
}

/// A turn of the lane `radio` at second 1 that does nothing.
pub(crate) fn turn(fence: Fence) -> Turn<'static> {
    Turn { lane: "radio", fence, settle: &[], references: &[], claim: &[], now: at(1) }
}
