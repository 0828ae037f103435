//! MQTT to MQTT through a lone node, beside the same clients on Mosquitto alone.

use std::{
    collections::BTreeMap,
    fmt,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use switchyard_api::{PluginHealth, PluginStatus};

use crate::{
    broker::{Broker, LINES_PER_CLIENT},
    figures::{Figures, report},
    load::BODY_BYTES,
    measure::{Measurement, median},
    node::{Router, eventually},
    options::Options,
    process::ProcessGroup,
    table::{Row, Target, cell, write_cpu, write_line},
};

pub(crate) const ADAPTER: &str = "mqtt";
const MIN_RATIO: f64 = 0.25;

struct Run {
    alone: Measurement,
    bridged: Measurement,
}

pub(crate) async fn measure(options: &Options) -> Result<bool> {
    report("MQTT to MQTT", options, async |dir| run(dir, options).await).await
}

pub(crate) async fn check_adapter(node: &Router) -> Result<()> {
    let plugins: BTreeMap<String, PluginStatus> = node.admin.json("/v1/plugins").await?;
    let status = plugins.get(ADAPTER).context("the node has no MQTT adapter")?;
    ensure!(status.connected && status.health == PluginHealth::Healthy, "the MQTT adapter is not healthy: {status:?}");
    Ok(())
}

async fn run(dir: &Path, options: &Options) -> Result<Run> {
    let broker = Broker::start(dir).await?;
    let config = json!({
        "plugins": {ADAPTER: {"plugin": "mqtt", "config": {"broker": broker.url(), "topics": ["in"]}}},
        "routes": [{"name": "bench", "sources": ["mqtt:in"], "destinations": ["mqtt:out"], "render": {"tag": "none"}}],
    });
    let node = Router::start(&options.switchyardd()?, dir, "node", config, &[]).await?;
    eventually(async || check_adapter(&node).await).await?;

    let count = options.messages.clamp(2, LINES_PER_CLIENT as u64);
    let payloads: Vec<_> = (0..count).map(|number| format!("{number:0BODY_BYTES$}")).collect();
    let groups = [broker.process()?, node.process];
    let alone = cross(&broker, ["alone", "alone"], &payloads, &groups).await.context("Mosquitto alone")?;
    let bridged = cross(&broker, ["in", "out"], &payloads, &groups).await.context("through the node")?;
    node.has_settled(count, 0).await?;
    node.stop().await?;
    Ok(Run { alone, bridged })
}

/// From the first arrival to the last, which leaves out the clients' own starts.
async fn cross(
    broker: &Broker,
    [from, to]: [&str; 2],
    payloads: &[String],
    groups: &[ProcessGroup],
) -> Result<Measurement> {
    let mut subscriber = broker.subscribe(to).await?;
    let (first, rest) = payloads.split_first().context("there is no payload")?;
    let receive = async {
        subscriber.expect(first).await?;
        let arrivals = async {
            let (began, mut times) = (Instant::now(), Vec::<Duration>::with_capacity(rest.len()));
            for payload in rest {
                subscriber.expect(payload).await?;
                times.push(began.elapsed());
            }
            Ok(times)
        };
        Measurement::take(groups, arrivals).await
    };
    Ok(tokio::try_join!(receive, broker.publish(from, payloads))?.0)
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0}/s alone, {:.0}/s bridged", self.alone.rate(), self.bridged.rate())
    }
}

impl Figures for Run {
    fn write_tables(runs: &[Self], f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = |label: &str, pick: fn(&Self) -> &Measurement| Row {
            label: label.to_owned(),
            measurements: runs.iter().map(pick).collect(),
        };
        let rows = [row("Mosquitto alone", |run| &run.alone), row("through the node", |run| &run.bridged)];
        write_line(f, "", ["messages/s"])?;
        rows.iter().try_for_each(|row| write_line(f, &row.label, [cell(Some(row.median(Measurement::rate)), 0)]))?;
        writeln!(f)?;
        write_cpu(f, "CPU µs per message", &rows)
    }

    fn targets(runs: &[Self]) -> Vec<Target> {
        let ratio = median(runs.iter().map(|run| run.bridged.rate() / run.alone.rate()));
        let finding = format!("the bridge carries {ratio:.3} of Mosquitto's own rate (target: at least {MIN_RATIO})");
        vec![Target { met: ratio >= MIN_RATIO, finding }]
    }
}
