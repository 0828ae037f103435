//! The time of a collect from a small store and from a large one. The two run side by side and take turns, so that a
//! change in the machine's speed meets both.

use std::{
    fmt,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};

use super::{
    store::{Backing, Store},
    workload::{Holder, Workload, deposit_all},
};
use crate::{
    measure::{median, percentile},
    options::{Options, Servers},
    postgres::with_database,
    runs::each_run,
    table::{Target, cell, millis, write_line},
};

pub(super) const SMALL_STORE: u32 = 1000;
/// Of the small store's median, for the large one's to count as the same.
const MAX_RATIO: f64 = 1.25;
const DEPOSITS_PER_KEY: u32 = 4;
/// Every key of the small store.
const HOLDERS_PER_RUN: u32 = SMALL_STORE / DEPOSITS_PER_KEY;
/// The first holder of a run collects this often, untimed, so that a new router has prepared its statements.
const WARM_UP_COLLECTS: usize = 200;

#[derive(Clone, Copy)]
pub(super) enum Engine<'a> {
    Postgres(&'a Servers),
    Sqlite,
}

pub(super) struct Report {
    title: &'static str,
    stored: u32,
    runs: Vec<Run>,
}

/// The time of each collect, sorted.
struct Run {
    small: Vec<Duration>,
    large: Vec<Duration>,
}

/// A store, and the keys of it that one run collects from.
#[derive(Clone, Copy)]
struct Side<'a> {
    store: &'a Store,
    workload: &'a Workload,
    holders: &'a [&'a Holder],
}

/// The large store is filled once. Each run has other keys of it, and a new small store.
pub(super) async fn measure(engine: Engine<'_>, options: &Options) -> Result<Report> {
    let title = match engine {
        Engine::Postgres(_) => "Collects on Postgres",
        Engine::Sqlite => "Collects on SQLite",
    };
    let dir = tempfile::tempdir_in(&options.dir)?;
    let many = &Workload::in_turns(options.stored, options.stored / DEPOSITS_PER_KEY, HOLDERS_PER_RUN * options.runs);
    eprintln!("{title}: filling a store with {} deposits", options.stored);
    let start = Instant::now();
    let runs = with_filled_store(engine, options, dir.path(), "large", many, async |large| {
        eprintln!("{title}: filled in {:.1?}", start.elapsed());
        let mut unused = many.holders.iter();
        each_run(title, options, async |dir| {
            let holders: Vec<_> = unused.clone().step_by(options.runs as usize).collect();
            unused.next();
            let large = Side { store: large, workload: many, holders: &holders };
            let few = &Workload::in_turns(SMALL_STORE, HOLDERS_PER_RUN, HOLDERS_PER_RUN);
            with_filled_store(engine, options, dir, "small", few, async |store| {
                take_turns(Side { store, workload: few, holders: &few.holders.iter().collect::<Vec<_>>() }, large).await
            })
            .await
        })
        .await
    })
    .await?;
    Ok(Report { title, stored: options.stored, runs })
}

async fn with_filled_store<T>(
    engine: Engine<'_>,
    options: &Options,
    dir: &Path,
    name: &'static str,
    workload: &Workload,
    work: impl AsyncFnOnce(&Store) -> Result<T>,
) -> Result<T> {
    let on = async |backing: Option<Backing<'_>>| {
        let store = Store::start(options, dir, name, backing).await?;
        deposit_all(&mut store.posters().await?, workload, 0..workload.len(), Duration::MAX)
            .await
            .with_context(|| format!("filling the {name} store"))?;
        store.audit(workload.len()).await?;
        let value = work(&store).await?;
        store.router.stop().await?;
        Ok(value)
    };
    match engine {
        Engine::Postgres(Servers { database_url, nats_url: nats, .. }) => {
            with_database(database_url, async |database| on(Some(Backing { database, nats })).await).await
        }
        Engine::Sqlite => on(None).await,
    }
}

/// Every timed collect is its key's first, which also marks the deposits delivered.
async fn take_turns(small: Side<'_>, large: Side<'_>) -> Result<Run> {
    let sides = [small, large];
    let mut collectors = [small.store.collector().await?, large.store.collector().await?];
    let mut times = [Vec::new(), Vec::new()];
    for holder in std::iter::repeat_n(0, WARM_UP_COLLECTS).chain(1..HOLDERS_PER_RUN as usize) {
        // Neither is always the one that follows the other's commit.
        for side in if rand::random() { [0, 1] } else { [1, 0] } {
            let Side { workload, holders, .. } = sides[side];
            let time = collectors[side].collect(workload, holders[holder], workload.len()).await?;
            times[side].extend((holder > 0).then_some(time));
        }
    }
    times.iter_mut().for_each(|times| times.sort_unstable());
    let [small, large] = times;
    Ok(Run { small, large })
}

/// NaN for no times, which meets no target.
fn millis_at(sorted: &[Duration], percent: usize) -> f64 {
    percentile(sorted, percent).map_or(f64::NAN, millis)
}

impl Report {
    pub(super) fn target(&self) -> Target {
        let ratio = median(self.runs.iter().map(|run| millis_at(&run.large, 50) / millis_at(&run.small, 50)));
        let finding = format!(
            "p50 with {} stored is {ratio:.2} times that with {SMALL_STORE} (target: at most {MAX_RATIO})",
            self.stored
        );
        Target { met: ratio <= MAX_RATIO, finding }
    }

    fn write_row(&self, f: &mut fmt::Formatter<'_>, stored: u32, pick: fn(&Run) -> &[Duration]) -> fmt::Result {
        let times = || self.runs.iter().map(pick);
        let at = |percent| cell(Some(median(times().map(|times| millis_at(times, percent)))), 2);
        let count = cell(Some(median(times().map(|times| times.len() as f64))), 0);
        write_line(f, &format!("{stored} stored"), [count, at(50), at(99)])
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}: median of {} run(s)\n", self.title, self.runs.len())?;
        write_line(f, "", ["collects", "p50 ms", "p99 ms"])?;
        self.write_row(f, SMALL_STORE, |run| &run.small)?;
        self.write_row(f, self.stored, |run| &run.large)?;
        writeln!(f, "\n{}", self.target())
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "small {:.2} ms, large {:.2} ms", millis_at(&self.small, 50), millis_at(&self.large, 50))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For runs of the small store's time and the large one's, in seconds.
    fn is_met(runs: &[(u64, u64)]) -> bool {
        let times = |secs| vec![Duration::from_secs(secs)];
        let runs = runs.iter().map(|&(small, large)| Run { small: times(small), large: times(large) }).collect();
        Report { title: "test", stored: 1_000_000, runs }.target().met
    }

    #[test]
    fn the_large_store_may_take_a_quarter_longer_in_the_median_run() {
        assert!(is_met(&[(100, 125)]));
        assert!(!is_met(&[(100, 126)]));
        assert!(!is_met(&[(100, 130), (100, 50), (100, 130)]));
        assert!(!is_met(&[]));
    }
}
