//! One router on Postgres and NATS with many edges, which this process plays.

use std::{
    fmt,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use switchyard_model::{LinkTransport, PeerAddress};
use tokio::{task::JoinSet, time::sleep};

use super::{
    MEMORY_COLUMNS,
    played_edge::{PlayedEdge, link_timeout},
    sites::{UPLINK, apply, peers, start_backbone},
    write_memory,
};
use crate::{
    figures::Figures,
    load::{ENDPOINT, Load, Pace, SINK, SOURCE},
    measure::{Measurement, median},
    node::{Router, cluster_args, eventually},
    options::Options,
    port::Port,
    postgres::with_database,
    process::{Memory, ProcessGroup, idle_cpu},
    resource::resource,
    table::{Target, cell, millis, write_line},
};

const TARGET_LINKS: u64 = 500;
/// All edges share one address, from which the router takes 32 handshakes at a time.
const DIALS_AT_A_TIME: usize = 16;

pub(super) struct Run {
    links: u64,
    /// From the first dial until the router lists all as connected.
    linking: Duration,
    without_peers: Memory,
    linked: Memory,
    /// After a message each way on every link.
    used: Memory,
    /// By process group, in percent of one core.
    idle_cpu: Vec<(&'static str, f64)>,
    there_and_back: Measurement,
}

pub(super) async fn run(dir: &Path, options: &Options) -> Result<Run> {
    let servers = options.servers()?;
    with_database(&servers.database_url, async |database| {
        let (port, keys) = (Port::reserve()?, dir.join("keys"));
        let router = start_backbone(dir, &port, &cluster_args(database, &servers.nats_url, &keys), options).await?;
        router.joined(1).await?;
        // The links outlive the router, which would otherwise wait for their answers as it stops.
        let mut links = JoinSet::new();
        let groups = [router.process, servers.postgres(), servers.nats()];
        let run = measure(&router, &port, &mut links, &groups, options).await?;
        router.stop().await?;
        Ok(run)
    })
    .await
}

async fn measure(
    router: &Router,
    port: &Port,
    links: &mut JoinSet<anyhow::Error>,
    groups: &[ProcessGroup],
    options: &Options,
) -> Result<Run> {
    let without_peers = router.process.memory()?;
    let edges: Vec<_> = (0..options.links).map(PlayedEdge::new).collect();
    apply(router, &resources(&edges)).await?;
    let (address, id): (PeerAddress, _) = (format!("quic://{}", port.address).parse()?, peers(router).await?.node_id);

    let start = Instant::now();
    let link = async |edge: &PlayedEdge| edge.link(&address, id).await.context(format!("{} cannot link", edge.name));
    let mut dials = stream::iter(&edges).map(link).buffer_unordered(DIALS_AT_A_TIME);
    while let Some(link) = dials.next().await {
        links.spawn(link?.serve());
    }
    let while_linked = async {
        eventually(async || all_connected(router, options.links).await).await?;
        let linking = start.elapsed();
        stay_connected(router, options.links).await?;
        let idle_cpu = idle_cpu(groups, Duration::from_secs(options.rest_seconds)).await?;
        let linked = router.process.memory()?;
        let there_and_back = cross_each_link(router, &edges).await.context("sending over each link")?;
        let used = router.process.memory()?;
        all_connected(router, options.links).await?;
        Ok(Run { links: options.links, linking, without_peers, linked, used, idle_cpu, there_and_back })
    };
    tokio::select! {
        biased;
        Some(ending) = links.join_next() => Err(ending?),
        run = while_linked => run,
    }
}

/// A FederationPeer and a Route to it for each edge, and one Route from them all to the sink.
fn resources(edges: &[PlayedEdge]) -> Vec<Value> {
    let of_edge = |edge: &PlayedEdge| {
        let name = &edge.name;
        let route = json!({"sources": [format!("{SOURCE}:{name}")], "destinations": [format!("fed:{name}/{name}")]});
        let peer = json!({"nodeId": edge.id(), "ingressRoutes": [UPLINK]});
        [resource("FederationPeer", name, peer), resource("Route", name, route)]
    };
    let uplink = resource("Route", UPLINK, json!({"destinations": [format!("{SINK}:{ENDPOINT}")]}));
    edges.iter().flat_map(of_edge).chain([uplink]).collect()
}

async fn all_connected(router: &Router, links: u64) -> Result<()> {
    let peers = peers(router).await?.peers;
    ensure!(peers.len() as u64 == links, "the router lists {} peers, and not {links}", peers.len());
    let mut down = peers.iter().filter(|peer| !peer.connected || peer.transport != Some(LinkTransport::Quic));
    match down.next() {
        Some(first) => bail!("{} of {links} peers are not connected over QUIC, such as {first:?}", down.count() + 1),
        None => Ok(()),
    }
}

/// A silent link is noticed at the first beat after the timeout, and this waits longer than that.
async fn stay_connected(router: &Router, links: u64) -> Result<()> {
    let start = Instant::now();
    while start.elapsed() < link_timeout() * 3 / 2 {
        sleep(Duration::from_secs(1)).await;
        all_connected(router, links).await.with_context(|| format!("{:.0?} after all had linked", start.elapsed()))?;
    }
    Ok(())
}

/// One edge after another, so that the messages come back in the ledger's order.
async fn cross_each_link(router: &Router, edges: &[PlayedEdge]) -> Result<Measurement> {
    let mut load = Load::attach(&router.plugin_socket(SOURCE), &router.plugin_socket(SINK), 1).await?;
    load.spread_over(edges.iter().map(|edge| edge.name.clone()).collect());
    let (messages, pace) = (edges.len() as u64, Pace::Saturating { in_flight: 1, time_limit: Duration::from_hours(1) });
    let measurement = Measurement::take(&[], load.run(messages, pace)).await?;
    load.idle_during(async {
        router.has_settled(2 * messages, 0).await?;
        eventually(async || match edges.iter().find(|edge| edge.returned() != 1) {
            Some(edge) => bail!("{} messages crossed the link of {} each way, and not one", edge.returned(), edge.name),
            None => Ok(()),
        })
        .await
    })
    .await?;
    Ok(measurement)
}

impl Run {
    fn kib_per_link(&self, memory: Memory) -> f64 {
        (memory.resident as f64 - self.without_peers.resident as f64) / self.links as f64
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} links in {:.2?}, at {:.0} KiB each", self.links, self.linking, self.kib_per_link(self.linked))
    }
}

impl Figures for Run {
    fn write_tables(runs: &[Self], f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let of = |figure: &dyn Fn(&Self) -> f64| median(runs.iter().map(figure));
        write_line(f, "MiB of the router", MEMORY_COLUMNS)?;
        write_memory(f, "without peers", runs.iter().map(|run| run.without_peers))?;
        write_memory(f, "all linked", runs.iter().map(|run| run.linked))?;
        write_memory(f, "after a message each way", runs.iter().map(|run| run.used))?;
        writeln!(f)?;

        let groups: Vec<_> = runs.iter().take(1).flat_map(|run| &run.idle_cpu).map(|&(name, _)| name).collect();
        write_line(f, "CPU, % of one core", &groups)?;
        let percents = (0..groups.len()).map(|group| cell(Some(of(&|run| run.idle_cpu[group].1)), 2));
        write_line(f, "all linked and idle", percents)?;

        writeln!(f, "\ntime to link them all: {:.2} s", of(&|run| run.linking.as_secs_f64()))?;
        let (linked, used) = (of(&|run| run.kib_per_link(run.linked)), of(&|run| run.kib_per_link(run.used)));
        writeln!(f, "RSS for each link, with its peer and route: {linked:.0} KiB, and {used:.0} after the messages")?;
        let (p50, p99) = (of(&|run| millis(run.there_and_back.p50)), of(&|run| millis(run.there_and_back.p99)));
        writeln!(f, "a message to an edge and back: p50 {p50:.2} ms, p99 {p99:.2} ms")
    }

    /// A run that does not hold its links has failed, so only their number is left to judge.
    fn targets(runs: &[Self]) -> Vec<Target> {
        let links = runs.first().map_or(0, |run| run.links);
        let finding = format!("one router holds {links} edge links (target: at least {TARGET_LINKS})");
        vec![Target { met: links >= TARGET_LINKS, finding }]
    }
}
