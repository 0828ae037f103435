//! A long steady load on each engine at once, with so short a retention that as much is deleted as arrives.

use std::{fmt, time::Duration};

use anyhow::{Context, Result};
use serde_json::json;

use crate::{
    figures::{Figures, print},
    load::Pace,
    measure::{Measurement, median},
    node::{Backing, Deployment, PACED_RATE, one_route},
    options::Options,
    table::{Target, cell, mib, millis, write_line},
};

const TARGET_LENGTH: Duration = Duration::from_secs(20 * 60);
/// Messages and their keys are kept for one stretch.
const STRETCHES: u32 = 20;
const SENDERS: u64 = 100;

struct Stretch {
    load: Measurement,
    /// In KiB, as is `stored`.
    heaps: u64,
    stored: u64,
}

/// A figure's name, how to read it, and the most that it may grow by. Latency follows the machine's own speed.
type Column = (&'static str, fn(&Stretch) -> f64, f64);
const COLUMNS: [Column; 4] = [
    ("heaps, MiB", |it| mib(it.heaps), 1.1),
    ("store, MiB", |it| mib(it.stored), 1.1),
    ("p50 ms", |it| millis(it.load.p50), 1.25),
    ("p99 ms", |it| millis(it.load.p99), 1.5),
];

struct Run(Vec<Stretch>);

impl Run {
    /// The last quarter over the second. The first fills the tables.
    fn growth(&self, figure: fn(&Stretch) -> f64) -> f64 {
        let length = self.0.len() / 4;
        let quarter = |number: usize| median(self.0.iter().skip(number * length).take(length).map(figure));
        quarter(3) / quarter(1)
    }
}

/// One run, whatever `--runs` is. Prints a report for each engine, and returns whether every target is met.
pub(crate) async fn measure(options: &Options) -> Result<bool> {
    let seconds = (options.soak_minutes * 60).div_ceil(STRETCHES.into());
    let mut config = one_route();
    (config["retention_secs"], config["dedup_ttl_secs"]) = (json!(seconds), json!(seconds));
    let dir = tempfile::tempdir_in(&options.dir)?;
    let on = async |backing: Backing, folder: &str| {
        let work = async |deployment| soak(deployment, seconds).await;
        backing.deploy(&dir.path().join(folder), config.clone(), options, work).await.context(backing)
    };
    let (lone, cluster) = tokio::try_join!(on(Backing::Sqlite, "a"), on(Backing::Cluster, "b"))?;
    let lone_is_flat = print(&format!("A soak on {}", Backing::Sqlite), &[lone]);
    Ok(print(&format!("A soak on {}", Backing::Cluster), &[cluster]) && lone_is_flat)
}

async fn soak(deployment: Deployment, seconds: u64) -> Result<Run> {
    let (mut load, mut stretches) = (deployment.attach(SENDERS).await?, Vec::new());
    for _ in 0..STRETCHES {
        let steady = load.run(seconds * u64::from(PACED_RATE), Pace::Steady { per_second: PACED_RATE });
        let measurement = Measurement::take(&[], steady).await?;
        let stored = load.idle_during(deployment.stored()).await?;
        stretches.push(Stretch { load: measurement, heaps: deployment.heaps()?, stored });
    }
    // The node's own account: retention has taken every message, and it takes only delivered ones so soon.
    load.idle_during(deployment.holds_nothing_within(Duration::from_secs(seconds))).await?;
    drop(load);
    deployment.stop().await?;
    Ok(Run(stretches))
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_line(f, "", COLUMNS.map(|(name, ..)| name))?;
        (1..).zip(&self.0).try_for_each(|(number, stretch)| {
            write_line(f, &format!("stretch {number}"), COLUMNS.map(|(_, figure, _)| cell(Some(figure(stretch)), 1)))
        })
    }
}

impl Figures for Run {
    fn write_tables(runs: &[Self], f: &mut fmt::Formatter<'_>) -> fmt::Result {
        runs.iter().try_for_each(|run| write!(f, "{run}"))
    }

    fn targets(runs: &[Self]) -> Vec<Target> {
        let sent = runs.iter().flat_map(|run| &run.0).map(|stretch| stretch.load.messages).sum::<u64>();
        let is_whole = sent >= TARGET_LENGTH.as_secs() * u64::from(PACED_RATE);
        let target = |(name, figure, max): Column| {
            let growth = median(runs.iter().map(|run| run.growth(figure)));
            let finding =
                format!("{name} ends at {growth:.3} of the second quarter's (target: at most {max}, in 20 minutes)");
            Target { met: is_whole && growth <= max, finding }
        };
        COLUMNS.map(target).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::figures::verdicts;

    fn run(messages: u64, stored: impl Fn(u64) -> u64) -> Run {
        Run((0..20).map(|n| Stretch { load: Measurement::of(messages, 2, 9), heaps: 50, stored: stored(n) }).collect())
    }

    #[test]
    fn filling_up_is_flat_and_a_slow_leak_is_not() {
        assert_eq!(verdicts(run(60_000, |n| 100 * n.min(4))), [true; 4]);
        assert_eq!(verdicts(run(60_000, |n| 1000 + 12 * n)), [true, false, true, true]);
        assert_eq!(verdicts(run(59_999, |_| 1)), [false; 4]);
    }
}
