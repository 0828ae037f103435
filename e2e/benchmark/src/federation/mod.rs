//! Edges and their links: an edge's memory, many links on one router, and one link over a long distance.

mod broker;
mod distance;
mod links;
mod memory;
mod played_edge;
mod port;
mod probe;
mod relay;
mod sites;

use std::{fmt, path::Path};

use anyhow::{Result, ensure};

use crate::{
    measure::median,
    options::Options,
    process::Memory,
    runs::each_run,
    table::{Target, cell, mib, write_line},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Part {
    /// An edge with its MQTT adapter, idle and with a backlog
    Memory,
    /// Many edges linked to one router
    Links,
    /// One link with a round trip of 200 ms
    Distance,
}

/// The figures of one run of a part. It displays those that the targets rest on.
trait Figures: fmt::Display + Sized {
    const TITLE: &str;

    fn write_tables(runs: &[Self], f: &mut fmt::Formatter<'_>) -> fmt::Result;

    fn targets(runs: &[Self]) -> Vec<Target>;
}

/// Refuses what would fail only after the other scenarios have run.
pub(crate) fn check(options: &Options) -> Result<()> {
    ensure!(!options.floor_only, "the scenario federation has no floor; leave out --floor-only");
    let edge = options.edge()?;
    let adapter = edge.with_file_name("relayfabric-mqtt");
    for (part, program) in [(Part::Memory, &edge), (Part::Memory, &adapter), (Part::Distance, &edge)] {
        let is_missing = options.parts.contains(&part) && !program.is_file();
        ensure!(!is_missing, "the scenario federation needs {}", program.display());
    }
    Ok(())
}

/// Prints a report for each part, and returns whether every target is met.
pub(crate) async fn measure(options: &Options) -> Result<bool> {
    let mut all_met = true;
    for part in &options.parts {
        all_met &= match part {
            Part::Memory => report(memory::run, options).await?,
            Part::Links => report(links::run, options).await?,
            Part::Distance => report(distance::run, options).await?,
        };
    }
    Ok(all_met)
}

async fn report<F: Figures>(run: impl AsyncFn(&Path, &Options) -> Result<F>, options: &Options) -> Result<bool> {
    let runs = each_run(F::TITLE, options, async |dir| run(dir, options).await).await?;
    println!("\n{}: median of {} run(s)\n\n{}", F::TITLE, runs.len(), Tables(&runs));
    let targets = F::targets(&runs);
    targets.iter().for_each(|target| println!("{target}"));
    println!();
    Ok(targets.iter().all(|target| target.met))
}

struct Tables<'a, F>(&'a [F]);

impl<F: Figures> fmt::Display for Tables<'_, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        F::write_tables(self.0, f)
    }
}

const MEMORY_COLUMNS: [&str; 3] = ["RSS", "PSS", "anonymous"];

fn write_memory(f: &mut fmt::Formatter<'_>, label: &str, runs: impl Iterator<Item = Memory>) -> fmt::Result {
    let sizes: Vec<_> = runs.map(|memory| [memory.resident, memory.proportional, memory.anonymous]).collect();
    write_line(f, label, [0, 1, 2].map(|column| cell(Some(median(sizes.iter().map(|run| mib(run[column])))), 1)))
}
