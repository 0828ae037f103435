//! What one link carries from a real edge to a real node, through a relay that makes it long.

use std::{fmt, path::Path, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use switchyard_model::LinkTransport;

use super::{
    probe::Probe,
    relay::Relay,
    sites::{EdgePlan, start_backbone},
};
use crate::{
    figures::Figures,
    load::{BODY_BYTES, Load, Pace, SINK, SOURCE},
    measure::{Measurement, median},
    node::{PACED_RATE, WARM_UP_MESSAGES},
    options::Options,
    port::Port,
    table::{Row, Target, cell, millis, write_cpu, write_line},
};

const ROUND_TRIP: Duration = Duration::from_millis(200);
/// Messages a second.
const MIN_RATE: f64 = 2000.0;
const OPENED: &str = "relayfabric_sealed_ingress_total";

struct Setup {
    label: &'static str,
    transport: LinkTransport,
    round_trip: Duration,
    is_sealed: bool,
}

/// The target's. Each of the others differs from it in one way.
const LONG: Setup =
    Setup { label: "QUIC, 200 ms", transport: LinkTransport::Quic, round_trip: ROUND_TRIP, is_sealed: false };
const SETUPS: [Setup; 4] = [
    LONG,
    Setup { label: "QUIC, no delay", round_trip: Duration::ZERO, ..LONG },
    Setup { label: "QUIC, 200 ms, sealed", is_sealed: true, ..LONG },
    Setup { label: "Noise, 200 ms", transport: LinkTransport::Noise, ..LONG },
];

struct Crossing {
    measurement: Measurement,
    /// As probed.
    round_trip: Duration,
}

/// One for each of [`SETUPS`].
pub(super) struct Run(Vec<Crossing>);

pub(super) async fn run(dir: &Path, options: &Options) -> Result<Run> {
    let mut crossings = Vec::new();
    for setup in &SETUPS {
        crossings.push(cross(setup, tempfile::tempdir_in(dir)?.path(), options).await.context(setup.label)?);
    }
    Ok(Run(crossings))
}

async fn cross(setup: &Setup, dir: &Path, options: &Options) -> Result<Crossing> {
    let (&Setup { transport, is_sealed, .. }, port) = (setup, Port::reserve()?);
    let backbone = start_backbone(dir, &port, &[], options).await?;
    let relay = Relay::start(transport, port.address, setup.round_trip).await?;
    let plan = EdgePlan { adapter: SOURCE, adapter_spec: json!({}), transport, dials: relay.address, is_sealed };
    let edge = plan.start(dir, &backbone, options).await?;

    let mut load = Load::attach(&edge.plugin_socket(SOURCE), &backbone.plugin_socket(SINK), 1).await?;
    load.run(WARM_UP_MESSAGES, Pace::Steady { per_second: PACED_RATE }).await.context("warming up")?;
    let pace = Pace::Saturating { in_flight: options.in_flight, time_limit: options.time_limit() };
    let probe = Probe::start(transport, relay.echo_address);
    let measurement = match Measurement::take(&[edge.process, backbone.process], load.run(options.messages, pace)).await
    {
        Ok(measurement) => measurement,
        Err(error) => bail!("{error:#}\n{}\n{}", edge.account().await, backbone.account().await),
    };
    let round_trip = load.idle_during(probe.finish(setup.round_trip)).await?;

    let sent = load.sent();
    load.idle_during(async {
        edge.has_settled(sent, 0).await?;
        backbone.has_settled(sent, 0).await?;
        let opened = backbone.admin.counter(OPENED).await?;
        ensure!(opened == if is_sealed { sent } else { 0 }, "{opened} of {sent} messages came sealed");
        ensure!(relay.carried() > sent * BODY_BYTES as u64, "only {} bytes went through the relay", relay.carried());
        Ok(())
    })
    .await?;
    drop(load);
    edge.stop().await?;
    backbone.stop().await?;
    Ok(Crossing { measurement, round_trip })
}

impl Run {
    fn rate(&self) -> f64 {
        self.0[0].measurement.rate()
    }

    fn ratio(&self, setup: usize) -> f64 {
        self.0[setup].measurement.rate() / self.rate()
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [undelayed, sealed, noise] = [1, 2, 3].map(|setup| self.ratio(setup));
        write!(f, "{:.0}/s; with no delay {undelayed:.2} of that, sealed {sealed:.2}, Noise {noise:.2}", self.rate())
    }
}

impl Figures for Run {
    fn write_tables(runs: &[Self], f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = |(setup, Setup { label, .. }): (usize, Setup)| Row {
            label: label.to_owned(),
            measurements: runs.iter().map(|run| &run.0[setup].measurement).collect(),
        };
        let rows: Vec<_> = SETUPS.into_iter().enumerate().map(row).collect();
        write_line(f, "", ["messages", "messages/s", "p50 ms", "p99 ms", "ratio", "probed ms"])?;
        for (setup, row) in rows.iter().enumerate() {
            let ratio = cell(Some(median(runs.iter().map(|run| run.ratio(setup)))), 2);
            let probed = cell(Some(median(runs.iter().map(|run| millis(run.0[setup].round_trip)))), 1);
            write_line(f, &row.label, row.speed_cells().into_iter().chain([ratio, probed]))?;
        }
        writeln!(f)?;
        write_cpu(f, "CPU µs per message", &rows)
    }

    fn targets(runs: &[Self]) -> Vec<Target> {
        let rate = median(runs.iter().map(Self::rate));
        let finding = format!(
            "with a round trip of {ROUND_TRIP:?}, a link carries {rate:.0} messages a second (target: at least {MIN_RATE})"
        );
        vec![Target { met: rate >= MIN_RATE, finding }]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For runs of the long link's rate, beside others that are all fast.
    fn is_met(rates: &[u64]) -> bool {
        let crossing = |messages| {
            let elapsed = Duration::from_secs(1);
            let measurement = Measurement { messages, elapsed, p50: elapsed, p99: elapsed, cpu: Vec::new() };
            Crossing { measurement, round_trip: ROUND_TRIP }
        };
        let runs: Vec<_> = rates.iter().map(|&rate| Run([rate, 9000, 9000, 9000].map(crossing).into())).collect();
        Run::targets(&runs).iter().all(|target| target.met)
    }

    #[test]
    fn only_the_median_of_the_delayed_quic_link_is_judged() {
        assert!(is_met(&[2000]));
        assert!(!is_met(&[1999, 5000, 1999]));
    }
}
