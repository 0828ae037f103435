//! The node under load: alone, or as two routers.

mod admin;
mod router;

use std::{
    ffi::OsStr,
    fmt, fs,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use url::Url;

use self::admin::Admin;
pub(crate) use self::router::Router;
use crate::{
    load::{ENDPOINT, Load, Pace, SINK, SOURCE},
    measure::Measurement,
    options::Options,
    postgres::{connect, with_database},
    process::ProcessGroup,
};

pub(crate) const PACED_RATE: u32 = 1000;
pub(crate) const WARM_UP_MESSAGES: u64 = 20;

const STORE_READS: &str = "relayfabric_store_envelope_reads_total";
const HANDED_OFF: &str = r#"relayfabric_handoff_envelopes_total{direction="received"}"#;

#[derive(Debug, Clone)]
pub(crate) struct NodeFigures {
    pub paced: Phase,
    pub saturated: Phase,
    /// By router, in KiB.
    pub peak_memory: Vec<(&'static str, u64)>,
}

#[derive(Debug, Clone)]
pub(crate) struct Phase {
    pub measurement: Measurement,
    /// Envelopes that lanes read back from the store, where a hand-off should have brought them.
    pub store_reads: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Backing {
    Sqlite,
    Cluster,
}

impl fmt::Display for Backing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Sqlite { "SQLite" } else { "two routers" })
    }
}

impl Backing {
    pub(crate) const BOTH: [Self; 2] = [Self::Sqlite, Self::Cluster];

    /// Runs `work` on a new deployment with an empty store.
    pub(crate) async fn deploy<T>(
        self,
        dir: &Path,
        config: Value,
        options: &Options,
        work: impl AsyncFnOnce(Deployment) -> Result<T>,
    ) -> Result<T> {
        let program = options.switchyardd()?;
        fs::create_dir_all(dir)?;
        if self == Self::Sqlite {
            let ingress = Router::start(&program, dir, "node", config, &[]).await?;
            return work(Deployment { ingress, egress: None, servers: Vec::new(), database: None }).await;
        }
        let (servers, keys) = (options.servers()?, dir.join("keys"));
        with_database(&servers.database_url, async |database| {
            let args = cluster_args(database, &servers.nats_url, &keys);
            let ingress = Router::start(&program, dir, "ingress", config.clone(), &args).await?;
            let egress = Router::start(&program, dir, "egress", config, &args).await?;
            ingress.joined(2).await?;
            egress.joined(2).await?;
            let servers = vec![servers.postgres(), servers.nats()];
            work(Deployment { ingress, egress: Some(egress), servers, database: Some(database.clone()) }).await
        })
        .await
    }
}

pub(crate) struct Deployment {
    /// Has the source, and on a lone node the sink too.
    ingress: Router,
    egress: Option<Router>,
    servers: Vec<ProcessGroup>,
    database: Option<Url>,
}

impl Deployment {
    /// Applies the paced load and then the saturating one, and stops the routers.
    pub(crate) async fn measure(self, options: &Options) -> Result<NodeFigures> {
        let mut load = self.attach(1).await?;

        let steady = Pace::Steady { per_second: PACED_RATE };
        let saturating = Pace::Saturating { in_flight: options.in_flight, time_limit: options.time_limit() };
        load.run(WARM_UP_MESSAGES, steady).await.context("warming up")?;
        let paced = self.phase(&mut load, options.paced_messages, steady).await.context("paced load")?;
        let saturated = self.phase(&mut load, options.messages, saturating).await.context("saturating load")?;

        Ok(NodeFigures { paced, saturated, peak_memory: self.finish(load).await? })
    }

    pub(crate) fn admin(&self) -> &Admin {
        &self.ingress.admin
    }

    /// The routers, and then the servers.
    pub(crate) fn groups(&self) -> Vec<ProcessGroup> {
        self.routers().map(|router| router.process).chain(self.servers.iter().copied()).collect()
    }

    pub(crate) fn sink_router(&self) -> &Router {
        self.egress.as_ref().unwrap_or(&self.ingress)
    }

    pub(crate) async fn attach(&self, senders: u64) -> Result<Load> {
        Load::attach(&self.ingress.plugin_socket(SOURCE), &self.sink_router().plugin_socket(SINK), senders).await
    }

    pub(crate) async fn kill_egress(&mut self) -> Result<()> {
        self.egress.take().context("there is one router")?.kill().await
    }

    /// The heaps and stacks of the routers together, in KiB. The kernel may drop idle code, which would hide their growth.
    pub(crate) fn heaps(&self) -> Result<u64> {
        self.routers().map(|router| Ok(router.process.memory()?.anonymous)).sum()
    }

    /// The tables and their indexes, in KiB.
    pub(crate) async fn stored(&self) -> Result<u64> {
        let Some(database) = &self.database else { return Ok(self.ingress.database_file().metadata()?.len() / 1024) };
        let size = sqlx::query_scalar::<_, i64>("SELECT pg_database_size(current_database()) / 1024");
        Ok(size.fetch_one(&mut connect(database).await?).await?.try_into()?)
    }

    pub(crate) async fn holds_nothing_within(&self, retention: Duration) -> Result<()> {
        tokio::time::sleep(retention).await;
        self.ingress.has_settled(0, 0).await
    }

    /// Waits until every router serves this generation of resources.
    pub(crate) async fn serves(&self, generation: u64) -> Result<()> {
        for router in self.routers() {
            router.serves(generation).await?;
        }
        Ok(())
    }

    /// Audits the load, stops the routers, and returns the peak memory of each.
    pub(crate) async fn finish(self, mut load: Load) -> Result<Vec<(&'static str, u64)>> {
        let audit = self.audit(load.sent(), load.queued());
        load.idle_during(audit).await?;
        let peak_memory = self
            .routers()
            .map(|router| Ok((router.process.name, router.process.peak_memory()?)))
            .collect::<Result<_>>()?;
        drop(load);
        self.stop().await.map(|()| peak_memory)
    }

    pub(crate) async fn stop(self) -> Result<()> {
        for router in [self.ingress].into_iter().chain(self.egress) {
            router.stop().await?;
        }
        Ok(())
    }

    pub(crate) fn routers(&self) -> impl Iterator<Item = &Router> {
        [&self.ingress].into_iter().chain(&self.egress)
    }

    async fn phase(&self, load: &mut Load, messages: u64, pace: Pace) -> Result<Phase> {
        let before = load.idle_during(self.store_reads()).await?;
        let measurement = Measurement::take(&self.groups(), load.run(messages, pace)).await?;
        let after = load.idle_during(self.store_reads()).await?;
        Ok(Phase { measurement, store_reads: after.saturating_sub(before) })
    }

    async fn store_reads(&self) -> Result<u64> {
        let mut total = 0;
        for router in self.routers() {
            total += router.admin.counter(STORE_READS).await?;
        }
        Ok(total)
    }

    async fn audit(&self, sent: u64, queued: u64) -> Result<()> {
        for router in self.routers() {
            router.has_settled(sent, queued).await?;
        }
        if let Some(egress) = &self.egress {
            ensure!(egress.admin.counter(HANDED_OFF).await? > 0, "no envelope crossed JetStream");
        }
        Ok(())
    }
}

pub(crate) fn cluster_args<'a>(database: &'a Url, nats: &'a Url, keys: &'a Path) -> [&'a OsStr; 6] {
    [
        OsStr::new("--database-url"),
        OsStr::new(database.as_str()),
        OsStr::new("--nats-url"),
        OsStr::new(nats.as_str()),
        OsStr::new("--keys-dir"),
        keys.as_os_str(),
    ]
}

/// Default settings, and a route from the source to the sink.
pub(crate) fn one_route() -> Value {
    json!({
        "plugins": {SOURCE: {"enabled": true}, SINK: {"enabled": true}},
        "routes": [{
            "name": "bench",
            "sources": [format!("{SOURCE}:{ENDPOINT}")],
            "destinations": [format!("{SINK}:{ENDPOINT}")],
        }],
    })
}

/// Repeats `check` until it passes, or gives up with its last error.
pub(crate) async fn eventually<T>(check: impl AsyncFn() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + Duration::from_secs(30);
    loop {
        match check().await {
            Err(_) if Instant::now() < deadline => tokio::time::sleep(Duration::from_millis(20)).await,
            outcome => return outcome,
        }
    }
}
