//! The rate of deposits, beside Postgres's own at one commit for each row.

use std::{fmt, path::Path, time::Duration};

use anyhow::{Context, Result, ensure};

use super::{
    CONNECTIONS,
    floor::Inserter,
    store::{Backing, Store},
    workload::{Depositor, Workload, deposit_all},
};
use crate::{
    measure::{Measurement, median},
    options::Options,
    postgres::with_database,
    process::ProcessGroup,
    runs::each_run,
    table::{Row, Target, write_cpu, write_line},
};

const TITLE: &str = "Deposits on Postgres";
/// Of the floor with as many connections.
const MIN_RATIO: f64 = 2.0;
const CLAIM_KEYS: u32 = 10_000;
/// Those of the claim keys that are collected from afterwards.
const HOLDERS: u32 = 100;
const WARM_UP_DEPOSITS: usize = 10 * CONNECTIONS;

pub(super) struct Report(Vec<Run>);

struct Run {
    floor_alone: Measurement,
    floor: Measurement,
    /// Absent with `--floor-only`.
    router: Option<Measurement>,
}

pub(super) async fn measure(options: &Options) -> Result<Report> {
    Ok(Report(each_run(TITLE, options, async |dir| run(dir, options).await).await?))
}

async fn run(dir: &Path, options: &Options) -> Result<Run> {
    let servers = options.servers()?;
    let workload = &Workload::drawn(WARM_UP_DEPOSITS + options.messages as usize, CLAIM_KEYS, HOLDERS);
    let floor = async |connections, workload: &Workload| {
        with_database(&servers.database_url, async |database| {
            let mut inserters = Inserter::create(database, connections).await?;
            let (measurement, made) = saturate(&mut inserters, workload, &[servers.postgres()], options).await?;
            Inserter::audit(database, made).await?;
            Ok(measurement)
        })
        .await
        .context("the floor")
    };
    let few = Workload::drawn(WARM_UP_DEPOSITS + options.paced_messages as usize, CLAIM_KEYS, HOLDERS);
    let (floor_alone, floor) = (floor(1, &few).await?, floor(CONNECTIONS, workload).await?);
    if options.floor_only {
        return Ok(Run { floor_alone, floor, router: None });
    }

    let router = with_database(&servers.database_url, async |database| {
        let store = Store::start(options, dir, "router", Some(Backing { database, nats: &servers.nats_url })).await?;
        let groups = [store.router.process, servers.postgres(), servers.nats()];
        let (measurement, made) = saturate(&mut store.posters().await?, workload, &groups, options).await?;
        store.audit(made).await?;
        collect_sample(&store, workload, made).await?;
        store.router.stop().await?;
        Ok(measurement)
    })
    .await?;
    Ok(Run { floor_alone, floor, router: Some(router) })
}

/// Also returns how many deposits were made, with those of the warm-up.
async fn saturate(
    connections: &mut [impl Depositor],
    workload: &Workload,
    groups: &[ProcessGroup],
    options: &Options,
) -> Result<(Measurement, usize)> {
    deposit_all(connections, workload, 0..WARM_UP_DEPOSITS, Duration::MAX).await.context("warming up")?;
    let rest = deposit_all(connections, workload, WARM_UP_DEPOSITS..workload.len(), options.time_limit());
    let measurement = Measurement::take(groups, rest).await?;
    let made = WARM_UP_DEPOSITS + measurement.messages as usize;
    Ok((measurement, made))
}

async fn collect_sample(store: &Store, workload: &Workload, made: usize) -> Result<()> {
    let mut collector = store.collector().await?;
    let owed: Vec<_> = workload.holders.iter().filter(|holder| holder.deposits.iter().any(|&n| n < made)).collect();
    ensure!(!owed.is_empty(), "too few deposits were made to collect any");
    for holder in owed {
        collector.collect(workload, holder, made).await?;
    }
    Ok(())
}

impl Report {
    /// None when only the floor was measured.
    pub(super) fn target(&self) -> Option<Target> {
        let (ratio, to_one) = (self.ratio(|run| &run.floor)?, self.ratio(|run| &run.floor_alone)?);
        let finding = format!(
            "deposits are {ratio:.2} times the floor at {CONNECTIONS} connections (target: at least {MIN_RATIO}), \
             and {to_one:.2} times the floor at one"
        );
        Some(Target { met: ratio >= MIN_RATIO, finding })
    }

    /// The median of each run's own.
    fn ratio(&self, floor: fn(&Run) -> &Measurement) -> Option<f64> {
        let ratios = self.0.iter().map(|run| Some(run.router.as_ref()?.rate() / floor(run).rate()));
        ratios.collect::<Option<Vec<_>>>().map(median)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = |label, pick: fn(&Run) -> Option<&Measurement>| Row {
            label,
            measurements: self.0.iter().filter_map(pick).collect(),
        };
        let mut rows = vec![
            row("floor, 1 connection".to_owned(), |run| Some(&run.floor_alone)),
            row(format!("floor, {CONNECTIONS} connections"), |run| Some(&run.floor)),
            row(format!("router, {CONNECTIONS} connections"), |run| run.router.as_ref()),
        ];
        rows.retain(|row| !row.measurements.is_empty());
        writeln!(f, "{TITLE}: median of {} run(s)\n", self.0.len())?;
        write_line(f, "", ["deposits", "deposits/s", "p50 ms", "p99 ms"])?;
        rows.iter().try_for_each(|row| write_line(f, &row.label, row.speed_cells()))?;
        writeln!(f)?;
        write_cpu(f, "CPU µs per deposit", &rows)?;
        self.target().map_or(Ok(()), |target| writeln!(f, "\n{target}"))
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "floor {:.0}/s and {:.0}/s", self.floor_alone.rate(), self.floor.rate())?;
        self.router.as_ref().map_or(Ok(()), |router| write!(f, ", router {:.0}/s", router.rate()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For runs of the floor's rate and the router's.
    fn is_met(runs: &[(u64, u64)]) -> bool {
        let second = Duration::from_secs(1);
        let at = |rate| Measurement { messages: rate, elapsed: second, p50: second, p99: second, cpu: Vec::new() };
        let run = |&(floor, router)| Run { floor_alone: at(1), floor: at(floor), router: Some(at(router)) };
        Report(runs.iter().map(run).collect()).target().unwrap().met
    }

    #[test]
    fn the_target_is_twice_the_floor_in_the_median_run() {
        assert!(is_met(&[(5000, 10_000)]));
        assert!(!is_met(&[(5000, 9999)]));
        assert!(!is_met(&[(5000, 9000), (5000, 90_000), (5000, 9000)]));
    }
}
