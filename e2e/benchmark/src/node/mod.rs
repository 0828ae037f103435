//! The node under load: alone, or as two routers.

mod admin;
mod router;

use std::{
    ffi::OsStr,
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
    process::ProcessGroup,
};

pub(crate) const PACED_RATE: u32 = 200;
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

pub(crate) struct Deployment {
    /// Has the source, and on a lone node the sink too.
    ingress: Router,
    egress: Option<Router>,
}

impl Deployment {
    pub(crate) async fn lone(program: &Path, dir: &Path) -> Result<Self> {
        Ok(Self { ingress: Router::start(program, dir, "node", one_route(), &[]).await?, egress: None })
    }

    pub(crate) async fn cluster(program: &Path, dir: &Path, database: &Url, nats: &Url) -> Result<Self> {
        let keys = dir.join("keys");
        let args = cluster_args(database, nats, &keys);
        let ingress = Router::start(program, dir, "ingress", one_route(), &args).await?;
        let egress = Router::start(program, dir, "egress", one_route(), &args).await?;
        ingress.joined(2).await?;
        egress.joined(2).await?;
        Ok(Self { ingress, egress: Some(egress) })
    }

    /// Applies the paced load and then the saturating one, and stops the routers.
    pub(crate) async fn measure(self, servers: &[ProcessGroup], options: &Options) -> Result<NodeFigures> {
        let (groups, mut load) = (self.groups(servers), self.attach(1).await?);

        let steady = Pace::Steady { per_second: PACED_RATE };
        let saturating = Pace::Saturating { in_flight: options.in_flight, time_limit: options.time_limit() };
        load.run(WARM_UP_MESSAGES, steady).await.context("warming up")?;
        let paced = self.phase(&mut load, &groups, options.paced_messages, steady).await.context("paced load")?;
        let saturated =
            self.phase(&mut load, &groups, options.messages, saturating).await.context("saturating load")?;

        Ok(NodeFigures { paced, saturated, peak_memory: self.finish(load).await? })
    }

    pub(crate) fn admin(&self) -> &Admin {
        &self.ingress.admin
    }

    /// The routers, and then `servers`.
    pub(crate) fn groups(&self, servers: &[ProcessGroup]) -> Vec<ProcessGroup> {
        self.routers().map(|router| router.process).chain(servers.iter().copied()).collect()
    }

    pub(crate) async fn attach(&self, senders: u64) -> Result<Load> {
        let sink_router = self.egress.as_ref().unwrap_or(&self.ingress);
        Load::attach(&self.ingress.plugin_socket(SOURCE), &sink_router.plugin_socket(SINK), senders).await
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
        let sent = load.sent();
        load.idle_during(self.audit(sent)).await?;
        let peak_memory = self
            .routers()
            .map(|router| Ok((router.process.name, router.process.peak_memory()?)))
            .collect::<Result<_>>()?;
        drop(load);
        self.ingress.stop().await?;
        if let Some(egress) = self.egress {
            egress.stop().await?;
        }
        Ok(peak_memory)
    }

    fn routers(&self) -> impl Iterator<Item = &Router> {
        [&self.ingress].into_iter().chain(&self.egress)
    }

    async fn phase(&self, load: &mut Load, groups: &[ProcessGroup], messages: u64, pace: Pace) -> Result<Phase> {
        let before = load.idle_during(self.store_reads()).await?;
        let measurement = Measurement::take(groups, load.run(messages, pace)).await?;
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

    async fn audit(&self, sent: u64) -> Result<()> {
        for router in self.routers() {
            router.has_delivered(sent).await?;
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
fn one_route() -> Value {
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
