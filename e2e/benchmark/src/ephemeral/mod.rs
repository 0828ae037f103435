//! Ephemeral signals: how soon one is shown at another backbone, and what a flood of them leaves to durable traffic.

mod flood;
mod station;

use std::{
    fmt,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use serde_json::{Map, json};
use switchyard_ephemeral_client::{Device, Heard, Listener};
use switchyard_ephemeral_protocol::{Card, Class, ScopeRef};
use tokio::time::{MissedTickBehavior, interval, timeout};

use self::{flood::Flood, station::Station};
use crate::{
    figures::{Figures, report},
    load::{Load, Pace},
    measure::{Measurement, median},
    node::eventually,
    options::Options,
    postgres::with_database,
    process::ProcessGroup,
    table::{Row, Target, millis, write_cpu, write_line},
};

const MAX_MEDIAN_MS: f64 = 10.0;
/// Of the durable throughput with no signals. Three share the cores: that load, the relay, and the flood's own devices.
const MIN_SHARE: f64 = 1.0 / 3.0;
/// Within a device's default rate.
const GAP: Duration = Duration::from_millis(25);
const PATIENCE: Duration = Duration::from_secs(10);

fn typing() -> Map<String, serde_json::Value> {
    Map::from_iter([("kind".to_owned(), json!("ak.typing"))])
}

/// Returns once each of `others` knows of it.
async fn realm(owner: &mut Device, others: &mut [Device]) -> Result<ScopeRef> {
    let scope = owner.create_scope("bench".parse().map_err(anyhow::Error::msg)?, None).await?.scope;
    let cards = others.iter().map(Device::card).collect::<Result<String>>()?;
    owner.rekey(&scope, &Card::find_all(&cards).map_err(anyhow::Error::msg)?, &[]).await?;
    for other in others {
        let other = tokio::sync::Mutex::new(other);
        eventually(async || other.lock().await.roster(&scope).await).await?;
    }
    Ok(scope)
}

async fn listening(device: Device) -> Result<Listener> {
    let mut listener = device.listen(Duration::from_secs(600))?;
    let Heard::Listening = listener.next().await? else { bail!("the listener did not begin") };
    Ok(listener)
}

/// One at a time, from before it is encrypted until it has passed every check and is on record as seen.
async fn crossings(
    sender: &mut Device,
    scope: &ScopeRef,
    listener: &mut Listener,
    count: u64,
) -> Result<Vec<Duration>> {
    let (mut latencies, mut ticks) = (Vec::new(), interval(GAP));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    for _ in 0..count {
        ticks.tick().await;
        let began = Instant::now();
        let sent = sender.send(scope, Class::Session, None, typing()).await?;
        match timeout(PATIENCE, listener.next()).await.context("a signal was lost")?? {
            Heard::Signal(signal) if signal.digest == sent.digest => latencies.push(began.elapsed()),
            _ => bail!("the listener did not show the signal that was sent"),
        }
    }
    Ok(latencies)
}

struct Run {
    crossing: Measurement,
    quiet: Measurement,
    flooded: Measurement,
    flood: flood::Counts,
}

impl Run {
    fn share(&self) -> f64 {
        self.flooded.rate() / self.quiet.rate()
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { crossing, quiet, flooded, flood } = self;
        write!(
            f,
            "{:.2?} to cross; {:.0}/s durable, and {:.0}/s beside {flood}",
            crossing.p50,
            quiet.rate(),
            flooded.rate()
        )
    }
}

/// Signals cross from a lone node to `far`, which then carries the durable load and the flood.
async fn run(dir: &Path, far: Station, servers: &[ProcessGroup], options: &Options) -> Result<Run> {
    let near = Station::start(dir, &["near"], &[], options).await?;
    near.link(&far).await?;
    let (mut sender, mut recipient) =
        (near.device(&dir.join("sender"), 0).await?, [far.device(&dir.join("recipient"), 1).await?]);
    let scope = realm(&mut sender, &mut recipient).await?;
    let ([recipient], groups) = (recipient, [near.groups(), far.groups(), servers.to_vec()].concat());
    let mut listener = listening(recipient).await?;
    crossings(&mut sender, &scope, &mut listener, 10).await.context("warming up")?;
    let count = options.paced_messages.div_ceil(20);
    let crossing = Measurement::take(&groups, crossings(&mut sender, &scope, &mut listener, count)).await?;

    let (flood, mut load): (_, Load) = (Flood::prepare(&far).await?, far.attach().await?);
    let pace = Pace::Saturating { in_flight: options.in_flight, time_limit: options.time_limit() };
    load.run(options.messages / 10 + 1, pace).await.context("warming up")?;
    let quiet = Measurement::take(&groups, load.run(options.messages, pace)).await?;
    let running = load.idle_during(flood.start()).await?;
    let flooded = Measurement::take(&groups, load.run(options.messages, pace)).await?;
    let flood = running.stop()?;
    drop((load, listener));
    near.stop().await?;
    far.stop().await.map(|()| Run { crossing, quiet, flooded, flood })
}

fn rows(runs: &[Run]) -> [Row<'_>; 3] {
    let row = |label: &str, pick: fn(&Run) -> &Measurement| Row {
        label: label.to_owned(),
        measurements: runs.iter().map(pick).collect(),
    };
    [
        row("signal, send to shown", |run| &run.crossing),
        row("durable, alone", |run| &run.quiet),
        row("durable, in a flood", |run| &run.flooded),
    ]
}

impl Figures for Run {
    fn write_tables(runs: &[Self], f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_line(f, "", ["messages", "messages/s", "p50 ms", "p99 ms"])?;
        rows(runs).iter().try_for_each(|row| write_line(f, &row.label, row.speed_cells()))?;
        writeln!(f)?;
        write_cpu(f, "CPU µs per message", &rows(runs))
    }

    fn targets(runs: &[Self]) -> Vec<Target> {
        let crossing = median(runs.iter().map(|run| millis(run.crossing.p50)));
        let share = median(runs.iter().map(Run::share));
        vec![
            Target {
                met: crossing < MAX_MEDIAN_MS,
                finding: format!("a signal crosses in {crossing:.2} ms (target: under {MAX_MEDIAN_MS})"),
            },
            Target {
                met: share >= MIN_SHARE,
                finding: format!(
                    "a flood leaves {share:.2} of the durable throughput (target: at least {MIN_SHARE:.2})"
                ),
            },
        ]
    }
}

/// Prints the reports, and returns whether every target is met.
pub(crate) async fn measure(options: &Options) -> Result<bool> {
    let servers = options.servers()?;
    let lone = async |dir: &Path| run(dir, Station::start(dir, &["far"], &[], options).await?, &[], options).await;
    let cluster = async |dir: &Path| {
        with_database(&servers.database_url, async |database| {
            let keys = dir.join("keys");
            let args = crate::node::cluster_args(database, &servers.nats_url, &keys);
            let far = Station::start(dir, &["ingress", "egress"], &args, options).await?;
            run(dir, far, &[servers.postgres(), servers.nats()], options).await
        })
        .await
    };
    let is_met_alone = report("Signals to a lone node", options, lone).await?;
    Ok(report("Signals to two routers", options, cluster).await? && is_met_alone)
}
