//! Real drops on real stores, joined by a plain [`Caller`].

use std::{
    fmt::Debug,
    net::Ipv4Addr,
    ops::Deref,
    path::Path,
    sync::{Arc, atomic::AtomicU64, atomic::Ordering},
    time::Duration,
};

use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use switchyard_api::{Principal, Rights};
use switchyard_drop_protocol::{Action, ClaimKey, Collected, Deposit, IdResult, Payload, Proof, Selection, SigningKey};
use switchyard_engine::{Caller, Engine, Options};
use switchyard_model::{LocalConfig, NodeId};
use switchyard_store::Store;
use tempfile::TempDir;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use crate::{DeadDrop, DepositHeaders, Result, Source};

/// One router of a backbone.
pub(super) struct Site {
    pub(super) name: &'static str,
    drop: DeadDrop,
    dir: Arc<TempDir>,
    database: Option<String>,
}

impl Deref for Site {
    type Target = DeadDrop;

    fn deref(&self) -> &DeadDrop {
        &self.drop
    }
}

pub(super) fn new_key() -> SigningKey {
    SigningKey::from_bytes(&rand::random())
}

pub(super) fn claim(key: &SigningKey) -> ClaimKey {
    ClaimKey::of(key.verifying_key().as_bytes())
}

fn source() -> Source {
    Source::of(Ipv4Addr::LOCALHOST.into(), std::iter::empty(), &Default::default())
}

pub(super) async fn until<T: PartialEq + Debug>(expected: T, probe: impl AsyncFn() -> T) {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        let seen = probe().await;
        if seen == expected {
            return;
        }
        assert!(Instant::now() < deadline, "waited for {expected:?}; last saw {seen:?}");
        sleep(Duration::from_millis(20)).await;
    }
}

async fn on_the_server(statement: String) -> String {
    let server = std::env::var("SWITCHYARD_TEST_DATABASE_URL")
        .expect("these tests need a Postgres in SWITCHYARD_TEST_DATABASE_URL; `e2e/run unit` starts one and runs them");
    let mut connection = PgConnection::connect(&server).await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut connection).await.unwrap();
    server
}

fn copy_files(from: &Path, to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    for path in std::fs::read_dir(from).unwrap().map(|entry| entry.unwrap().path()) {
        let target = to.join(path.file_name().unwrap());
        if path.is_dir() {
            copy_files(&path, &target);
        } else {
            std::fs::copy(&path, target).unwrap();
        }
    }
}

impl Site {
    pub(super) async fn sqlite(name: &'static str) -> Self {
        let site = Self::start(name, Arc::new(TempDir::new().unwrap()), None).await;
        site.set_terms(json!({})).await;
        site
    }

    /// Two routers with no NATS between them.
    pub(super) async fn postgres(name: &'static str) -> [Self; 2] {
        let database = format!("mirror_{}", uuid::Uuid::now_v7().simple());
        let server = on_the_server(format!("CREATE DATABASE {database}")).await;
        let url = format!("{server}{}dbname={database}", if server.contains('?') { '&' } else { '?' });
        let first = Self::start(name, Arc::new(TempDir::new().unwrap()), Some(url.clone())).await;
        first.set_terms(json!({})).await;
        let second = Self::start(name, first.dir.clone(), Some(url)).await;
        [first, second]
    }

    pub(super) async fn drop_database(&self) {
        let (_, database) = self.database.as_ref().unwrap().rsplit_once('=').unwrap();
        on_the_server(format!("DROP DATABASE {database} WITH (FORCE)")).await;
    }

    async fn start(name: &'static str, dir: Arc<TempDir>, database: Option<String>) -> Self {
        let store = match &database {
            Some(url) => Store::open_postgres(url).await.unwrap(),
            None => Store::open_sqlite(dir.path()).await.unwrap(),
        };
        let keys = switchyard_engine::found(&store, dir.path()).await.unwrap().keys;
        let (config, router_name, lease) = (LocalConfig::default(), name.to_owned(), Duration::from_secs(20));
        let engine = Engine::start(Options { store, keys, config, bus: None, router_name, lease }).await.unwrap();
        Self { name, drop: DeadDrop::start(engine, None), dir, database }
    }

    /// Stops a lone node, and returns it twice: as it goes on, and as its backup would come back.
    pub(super) async fn backed_up(self) -> (Self, Self) {
        assert!(self.database.is_none());
        self.engine.stop().await;
        let start = async || {
            let dir = TempDir::new().unwrap();
            copy_files(self.dir.path(), dir.path());
            Self::start(self.name, Arc::new(dir), None).await
        };
        (start().await, start().await)
    }

    pub(super) fn node(&self) -> NodeId {
        self.engine.keys().node_id().parse().unwrap()
    }

    async fn apply(&self, kind: &str, name: &str, spec: Value) {
        let resource =
            json!({"apiVersion": "switchyard.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
        let by = Principal { name: "test".to_owned(), rights: Rights::administrator(), expires_at: None };
        self.engine.apply(vec![serde_json::from_value(resource).unwrap()], Default::default(), &by).await.unwrap();
    }

    pub(super) async fn set_terms(&self, mut terms: Value) {
        terms["perSource"] = json!([{"messages": 1_000_000, "period": "1s"}]);
        terms["proofsPerMinute"] = json!(1_000_000);
        self.apply("PublicService", "drop", json!({"type": "dead-drop", "deadDrop": terms})).await;
    }

    pub(super) async fn opt_in(&self, peer: &Self, is_on: bool) {
        self.apply("FederationPeer", peer.name, json!({"nodeId": peer.node(), "mirrorDeadDrop": is_on})).await;
    }

    /// Reaches this site's answers, as `asker`.
    pub(super) fn caller_for(&self, asker: &Self) -> Caller {
        let (mirror, name, node) = (self.mirror(), asker.name, asker.node());
        Arc::new(move |request| mirror.answer(name.to_owned(), node, request))
    }

    pub(super) fn follow(&self, peer: &Self, call: Caller) -> AbortOnDropHandle<()> {
        AbortOnDropHandle::new(tokio::spawn(self.mirror().converse(peer.name.to_owned(), peer.node(), call)))
    }

    pub(super) async fn put(&self, key: &SigningKey, payload: &[u8], fields: Value) -> String {
        let mut deposit = json!({
            "claim_key": claim(key), "tier": "open", "payload": Payload(payload.to_vec()),
            "supersedes": null, "basis": null, "measured_by": null, "scope": null,
        });
        deposit.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.deposit(source(), serde_json::from_value(deposit).unwrap(), DepositHeaders::default()).await.unwrap().id
    }

    fn proof(&self, key: &SigningKey, action: Action) -> Proof {
        let nonce = self.challenge(claim(key), action).unwrap().nonce;
        Proof::sign(key, &nonce, &self.capabilities().unwrap().store, action).unwrap()
    }

    pub(super) async fn select(&self, key: &SigningKey, selection: Selection) -> Result<Collected> {
        self.collect(source(), self.proof(key, Action::Collect), selection).await
    }

    pub(super) async fn get(&self, key: &SigningKey) -> Result<Vec<Deposit>> {
        Ok(self.select(key, Selection::default()).await?.deposits)
    }

    pub(super) async fn ids(&self, key: &SigningKey) -> Result<Vec<String>> {
        Ok(self.get(key).await?.into_iter().map(|deposit| deposit.id).collect())
    }

    /// What somebody who knows only the public key is told.
    pub(super) async fn pry(&self, key: &SigningKey, namespace: &str) -> Result<()> {
        let proof = Proof { signature: switchyard_drop_protocol::Hex([0; 64]), ..self.proof(key, Action::Collect) };
        let selection = Selection { namespace: Some(namespace.to_owned()), ..Selection::default() };
        self.collect(source(), proof, selection).await.map(drop)
    }

    pub(super) async fn settle_one(&self, action: Action, key: &SigningKey, id: &str) -> IdResult {
        let (proof, ids) = (self.proof(key, action), vec![id.to_owned()]);
        let outcomes = match action {
            Action::Delete => self.delete(source(), proof, ids).await,
            _ => self.mark_read(source(), proof, ids).await,
        };
        outcomes.unwrap().outcomes[0].result
    }

    /// All that it holds, read without changing any state.
    pub(super) async fn held(&self) -> Vec<Deposit> {
        let (mut deposits, mut cursor) = (Vec::new(), None);
        loop {
            let page = self.export(cursor.as_deref()).await.unwrap();
            deposits.extend(page.deposits.into_iter().map(|archived| archived.deposit));
            cursor = page.next_cursor;
            if cursor.is_none() {
                return deposits;
            }
        }
    }

    pub(super) async fn held_ids(&self) -> Vec<String> {
        self.held().await.into_iter().map(|deposit| deposit.id).collect()
    }

    pub(super) async fn catch_up(&self) {
        until(true, async || self.has_caught_up().await.unwrap()).await;
    }

    /// The value of one series.
    pub(super) fn metric(&self, series: &str) -> Option<u64> {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, self.metrics()).unwrap();
        text.lines().find_map(|line| line.strip_prefix("relayfabric_drop_")?.strip_prefix(series)?.trim().parse().ok())
    }

    pub(super) async fn has_missed(&self, reason: &str) {
        until(true, async || self.metric(&format!("mirror_misses_total{{reason=\"{reason}\"}}")) > Some(0)).await;
    }
}

/// A link, until it is dropped.
pub(super) type Link = [AbortOnDropHandle<()>; 2];

pub(super) fn link(a: &Site, b: &Site) -> Link {
    [a.follow(b, b.caller_for(a)), b.follow(a, a.caller_for(b))]
}

/// Opts both in, and links them.
pub(super) async fn join(a: &Site, b: &Site) -> Link {
    a.opt_in(b, true).await;
    b.opt_in(a, true).await;
    link(a, b)
}

/// Ends a link, and waits until nothing more can cross it.
pub(super) async fn cut(link: Link) {
    for half in link {
        half.abort();
        half.await.unwrap_err();
    }
}

/// Loses the answer to every third call, after the peer has acted on it.
pub(super) fn lossy(call: Caller) -> Caller {
    let calls = AtomicU64::new(0);
    Arc::new(move |request| {
        let (answer, is_lost) = (call(request), calls.fetch_add(1, Ordering::Relaxed) % 3 == 1);
        Box::pin(async move { answer.await.and_then(|bytes| if is_lost { Err("lost".to_owned()) } else { Ok(bytes) }) })
    })
}
