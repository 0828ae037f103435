//! Edges and their links: an edge's memory, many links on one router, and one link over a long distance.

mod distance;
mod links;
mod memory;
mod played_edge;
mod probe;
mod relay;
mod sites;

use std::fmt;

use anyhow::{Result, ensure};

use crate::{
    figures::report,
    measure::median,
    options::Options,
    process::Memory,
    table::{cell, mib, write_line},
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

/// Refuses what would fail only after the other scenarios have run.
pub(crate) fn check(options: &Options) -> Result<()> {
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
            Part::Memory => {
                report("An edge with its MQTT adapter", options, async |dir| memory::run(dir, options).await).await?
            }
            Part::Links => {
                report("Edge links on one router", options, async |dir| links::run(dir, options).await).await?
            }
            Part::Distance => {
                report("A long link from an edge to a node", options, async |dir| distance::run(dir, options).await)
                    .await?
            }
        };
    }
    Ok(all_met)
}

const MEMORY_COLUMNS: [&str; 3] = ["RSS", "PSS", "anonymous"];

fn write_memory(f: &mut fmt::Formatter<'_>, label: &str, runs: impl Iterator<Item = Memory>) -> fmt::Result {
    let sizes: Vec<_> = runs.map(|memory| [memory.resident, memory.proportional, memory.anonymous]).collect();
    write_line(f, label, [0, 1, 2].map(|column| cell(Some(median(sizes.iter().map(|run| mib(run[column])))), 1)))
}
