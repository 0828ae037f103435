//! What a backlog for an offline destination costs the rest: two deployments side by side, one with ten times as much.

use std::{fmt, path::Path};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::{
    figures::{Figures, report},
    load::{Load, Pace, SOURCE},
    measure::{Measurement, median},
    node::{Backing, Deployment, one_route},
    options::Options,
    table::{Target, cell, mib, write_line},
};

const TARGET_BACKLOG: u64 = 1_000_000;
const MIN_THROUGHPUT_RATIO: f64 = 0.9;
/// The same, give or take what an allocator keeps.
const MAX_MEMORY_RATIO: f64 = 1.1;
const OFFLINE: &str = "offline";
/// A burst is this fraction of `--messages`.
const BURSTS_IN_A_LOAD: u32 = 5;
/// Which side has each burst. It reads the same backwards, so a steady drift meets both alike.
const ORDER: [usize; 12] = [0, 1, 1, 0, 0, 1, 1, 0, 0, 1, 1, 0];

struct Side {
    queued: u64,
    bursts: Vec<Measurement>,
    /// Of its routers together, in KiB.
    heaps: u64,
}

impl Side {
    fn rate(&self) -> f64 {
        let messages: u64 = self.bursts.iter().map(|burst| burst.messages).sum();
        messages as f64 / self.bursts.iter().map(|burst| burst.elapsed.as_secs_f64()).sum::<f64>()
    }
}

/// The small backlog, and the large.
struct Run([Side; 2]);

impl Run {
    fn ratio(&self, figure: impl Fn(&Side) -> f64) -> f64 {
        figure(&self.0[1]) / figure(&self.0[0])
    }
}

/// Prints a report for each engine, and returns whether every target is met.
pub(crate) async fn measure(options: &Options) -> Result<bool> {
    let mut all_met = true;
    for backing in Backing::BOTH {
        let title = format!("A backlog on {backing}");
        all_met &= report(&title, options, async |dir| run(backing, dir, options).await).await?;
    }
    Ok(all_met)
}

fn config() -> Value {
    let mut config = one_route();
    let waiting = json!({
        "name": OFFLINE,
        "sources": [format!("{SOURCE}:{OFFLINE}")],
        "destinations": [format!("{OFFLINE}:{OFFLINE}")],
    });
    config["routes"] = json!([config["routes"][0], waiting]);
    config["plugins"][OFFLINE] = json!({"enabled": true});
    config["limits"] = json!({"per_destination": {"queue_max": TARGET_BACKLOG}});
    config
}

async fn run(backing: Backing, dir: &Path, options: &Options) -> Result<Run> {
    let beside = async |small| {
        backing.deploy(&dir.join("b"), config(), options, async |large| compare([small, large], options).await).await
    };
    backing.deploy(&dir.join("a"), config(), options, beside).await
}

async fn compare(deployments: [Deployment; 2], options: &Options) -> Result<Run> {
    let mut sides = [options.backlog / 10, options.backlog].map(|queued| Side { queued, bursts: Vec::new(), heaps: 0 });
    let mut loads = [deployments[0].attach(1).await?, deployments[1].attach(1).await?];
    let messages = options.messages.div_ceil(BURSTS_IN_A_LOAD.into());
    let pace = Pace::Saturating { in_flight: options.in_flight, time_limit: options.time_limit() / BURSTS_IN_A_LOAD };
    for side in [1, 0] {
        let (load, other) = with_the_other(&mut loads, side);
        other.idle_during(load.queue_up(OFFLINE, sides[side].queued)).await.context("building the backlog")?;
        other.idle_during(load.run(messages, pace)).await.context("warming up")?;
    }
    for side in ORDER {
        let (load, other) = with_the_other(&mut loads, side);
        sides[side].bursts.push(other.idle_during(Measurement::take(&[], load.run(messages, pace))).await?);
    }
    for (side, deployment) in sides.iter_mut().zip(&deployments) {
        side.heaps = deployment.heaps()?;
    }
    let ([small, large], [small_load, large_load]) = (deployments, loads);
    tokio::try_join!(small.finish(small_load), large.finish(large_load))?;
    Ok(Run(sides))
}

fn with_the_other([first, second]: &mut [Load; 2], side: usize) -> (&mut Load, &mut Load) {
    if side == 0 { (first, second) } else { (second, first) }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [small, large] =
            self.0.each_ref().map(|it| format!("{:.0}/s and {:.1} MiB with {}", it.rate(), mib(it.heaps), it.queued));
        write!(f, "{small} queued; {large}")
    }
}

impl Figures for Run {
    fn write_tables(runs: &[Self], f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_line(f, "", ["queued", "messages/s", "heaps, MiB"])?;
        [(0, "small backlog"), (1, "large backlog")].into_iter().try_for_each(|(side, label)| {
            let of = |figure: fn(&Side) -> f64, decimals| {
                cell(Some(median(runs.iter().map(|run| figure(&run.0[side])))), decimals)
            };
            write_line(f, label, [of(|it| it.queued as f64, 0), of(Side::rate, 0), of(|it| mib(it.heaps), 1)])
        })
    }

    fn targets(runs: &[Self]) -> Vec<Target> {
        let is_whole = runs.iter().all(|run| run.0[1].queued >= TARGET_BACKLOG);
        let throughput = median(runs.iter().map(|run| run.ratio(Side::rate)));
        let memory = median(runs.iter().map(|run| run.ratio(|side| side.heaps as f64)));
        vec![
            Target {
                met: is_whole && throughput >= MIN_THROUGHPUT_RATIO,
                finding: format!(
                    "ten times the backlog leaves {throughput:.3} of the throughput \
                     (target: at least {MIN_THROUGHPUT_RATIO} with {TARGET_BACKLOG})"
                ),
            },
            Target {
                met: is_whole && memory <= MAX_MEMORY_RATIO,
                finding: format!("it takes {memory:.3} of the memory (target: at most {MAX_MEMORY_RATIO})"),
            },
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::figures::verdicts;

    fn run(queued: u64, rate: u64, heaps: u64) -> Run {
        let side = |queued, rate, heaps| Side { queued, bursts: vec![Measurement::of(rate, 1, 1)], heaps };
        Run([side(queued / 10, 1000, 1000), side(queued, rate, heaps)])
    }

    #[test]
    fn each_target_can_be_missed_and_a_short_backlog_meets_none() {
        assert_eq!(verdicts(run(1_000_000, 900, 1100)), [true, true]);
        assert_eq!(verdicts(run(1_000_000, 899, 1100)), [false, true]);
        assert_eq!(verdicts(run(1_000_000, 900, 1101)), [true, false]);
        assert_eq!(verdicts(run(999_999, 1000, 1000)), [false, false]);
    }
}
