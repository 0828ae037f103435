//! What an edge and its MQTT adapter take: idle, with a backlog, and after catching up.

use std::{fmt, path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use switchyard_model::LinkTransport;
use tokio::time::sleep;

use super::{
    MEMORY_COLUMNS,
    sites::{EdgePlan, linked, only_peer, start_backbone},
    write_memory,
};
use crate::{
    broker::Broker,
    figures::Figures,
    load::{Backlog, ENDPOINT, SINK},
    measure::median,
    mqtt::{ADAPTER, check_adapter},
    node::{Router, eventually},
    options::Options,
    pages::shared_between,
    port::Port,
    process::{Memory, ProcessGroup},
    table::{Target, mib, write_line},
};

const MAX_IDLE_MIB: f64 = 20.0;
const MAX_GROWTH_MIB: f64 = 20.0;
const TARGET_QUEUED: u64 = 100_000;
/// Before each reading, so that it is of a process at rest.
const REST: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
struct Reading {
    edge: Memory,
    adapter: Memory,
    /// The KiB of libraries that both have resident.
    shared: u64,
}

impl Reading {
    async fn take(edge: &Router, adapter: ProcessGroup) -> Result<Self> {
        sleep(REST).await;
        let shared = shared_between(edge.process.pid, adapter.pid)?;
        let reading = Self { edge: edge.process.memory()?, adapter: adapter.memory()?, shared };
        check_adapter(edge).await?;
        Ok(reading)
    }

    fn both(self) -> Memory {
        self.edge + self.adapter
    }

    /// Every page that either has resident, once.
    fn in_all_mib(self) -> f64 {
        mib(self.both().resident.saturating_sub(self.shared))
    }
}

pub(super) struct Run {
    messages: u64,
    idle: Reading,
    queued: Reading,
    caught_up: Reading,
    /// Of the edge and of the adapter, in KiB.
    peaks: [u64; 2],
}

pub(super) async fn run(dir: &Path, options: &Options) -> Result<Run> {
    let (broker, port, messages) = (Broker::start(dir).await?, Port::reserve()?, options.queued);
    let backbone = start_backbone(dir, &port, &[], options).await?;
    let plan = EdgePlan {
        adapter: ADAPTER,
        adapter_spec: json!({"plugin": "mqtt", "config": {"broker": broker.url(), "topics": [ENDPOINT]}}),
        transport: LinkTransport::Quic,
        dials: port.address,
        is_sealed: false,
    };
    let edge = plan.start(dir, &backbone, options).await?;
    eventually(async || check_adapter(&edge).await).await?;
    let adapter = edge.process.only_child("the adapter")?;
    let idle = Reading::take(&edge, adapter).await?;
    ensure!(only_peer(&edge).await?.connected, "the idle edge lost its link");

    backbone.stop().await?;
    let mut backlog = Backlog::default();
    let bodies: Vec<_> = (0..messages).map(|_| backlog.next_body()).collect();
    broker.publish(ENDPOINT, &bodies).await?;
    wait_for_backlog(&edge, messages).await?;
    let queued = Reading::take(&edge, adapter).await?;
    let peer = only_peer(&edge).await?;
    ensure!(
        !peer.connected && peer.backlog == messages,
        "with {messages} queued and no backbone, the edge has {peer:?}"
    );

    let backbone = start_backbone(dir, &port, &[], options).await?;
    linked(&edge, plan.transport).await?;
    let audit = async {
        edge.has_settled(messages, 0).await?;
        backbone.has_settled(messages, 0).await
    };
    backlog.collect(&backbone.plugin_socket(SINK), audit).await.context("catching up")?;
    let caught_up = Reading::take(&edge, adapter).await?;

    let peaks = [edge.process.peak_memory()?, adapter.peak_memory()?];
    edge.stop().await?;
    backbone.stop().await?;
    Ok(Run { messages, idle, queued, caught_up, peaks })
}

/// Waits for as long as the backlog grows.
async fn wait_for_backlog(edge: &Router, messages: u64) -> Result<()> {
    let mut seen = 0;
    while seen < messages {
        sleep(Duration::from_millis(250)).await;
        seen = eventually(async || {
            let backlog = only_peer(edge).await?.backlog;
            ensure!(backlog > seen, "the edge has queued {backlog} of {messages} messages");
            Ok(backlog)
        })
        .await?;
    }
    Ok(())
}

impl Run {
    fn idle_mib(&self) -> f64 {
        self.idle.in_all_mib()
    }

    fn growth_mib(&self) -> f64 {
        self.queued.in_all_mib() - self.idle_mib()
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "idle {:.1} MiB, and {:.1} more with {} queued", self.idle_mib(), self.growth_mib(), self.messages)
    }
}

impl Figures for Run {
    fn write_tables(runs: &[Self], f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_line(f, "MiB", MEMORY_COLUMNS)?;
        let mut write = |state: &str, pick: fn(&Self) -> Reading| {
            write_memory(f, &format!("{state}, edge"), runs.iter().map(|run| pick(run).edge))?;
            write_memory(f, &format!("{state}, adapter"), runs.iter().map(|run| pick(run).adapter))?;
            write_memory(f, &format!("{state}, both"), runs.iter().map(|run| pick(run).both()))
        };
        write("idle", |run| run.idle)?;
        write("queued", |run| run.queued)?;
        write("caught up", |run| run.caught_up)?;
        let [edge, adapter] = [0, 1].map(|of| mib(runs.iter().map(|run| run.peaks[of]).max().unwrap_or_default()));
        writeln!(f, "\npeak memory of the edge: {edge:.1} MiB, and of the adapter: {adapter:.1} MiB")
    }

    fn targets(runs: &[Self]) -> Vec<Target> {
        let (idle, growth) = (median(runs.iter().map(Self::idle_mib)), median(runs.iter().map(Self::growth_mib)));
        let messages = runs.first().map_or(0, |run| run.messages);
        vec![
            Target {
                met: idle < MAX_IDLE_MIB,
                finding: format!("idle, the two have {idle:.1} MiB resident in all (target: under {MAX_IDLE_MIB})"),
            },
            Target {
                met: growth < MAX_GROWTH_MIB && messages >= TARGET_QUEUED,
                finding: format!(
                    "with {messages} queued, they have {growth:.1} MiB more \
                     (target: under {MAX_GROWTH_MIB} with {TARGET_QUEUED})"
                ),
            },
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For the edge's resident KiB, beside an adapter with 4 MiB of its own.
    fn verdicts(messages: u64, idle: u64, queued: u64) -> Vec<bool> {
        let memory = |resident| Memory { resident, proportional: 1, anonymous: 1 };
        let [idle, queued] =
            [idle, queued].map(|edge| Reading { edge: memory(edge), adapter: memory(5 << 10), shared: 1 << 10 });
        let run = Run { messages, idle, queued, caught_up: idle, peaks: [0, 0] };
        crate::figures::verdicts(run)
    }

    #[test]
    fn each_resident_page_is_judged_once_and_a_short_queue_meets_nothing() {
        assert_eq!(verdicts(100_000, (16 << 10) - 1, (36 << 10) - 2), [true, true]);
        assert_eq!(verdicts(100_000, 16 << 10, 16 << 10), [false, true]);
        assert_eq!(verdicts(100_000, 10 << 10, 30 << 10), [true, false]);
        assert_eq!(verdicts(99_999, 10 << 10, 10 << 10), [true, false]);
    }
}
