//! Measures real `switchyardd` processes beside the floor of their storage engine. `e2e/bench` runs it, and
//! `docs/performance.md` gives the method.

mod backlog;
mod broker;
mod dead_drop;
mod ephemeral;
mod federation;
mod figures;
mod floor;
mod load;
mod measure;
mod mqtt;
mod node;
mod options;
mod pages;
mod policy;
mod port;
mod postgres;
mod process;
mod report;
mod resource;
mod runs;
mod scenario;
mod soak;
mod table;
mod takeover;

use std::{path::Path, process::ExitCode};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};

use crate::{options::Options, scenario::Scenario};

const TARGET_MISSED: u8 = 1;
const RUN_FAILED: u8 = 2;

// One thread, because the load shares its cores with what it measures.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let options = Options::parse();
    // Dropping the run on a signal kills its routers and removes its files.
    let outcome = tokio::select! {
        biased;
        error = interruption() => Err(error),
        outcome = run(&options) => outcome,
    };
    match outcome {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::from(TARGET_MISSED),
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(RUN_FAILED)
        }
    }
}

/// Returns whether every target is met.
async fn run(options: &Options) -> Result<bool> {
    warn_if_misleading(&options.dir)?;
    if options.scenarios.contains(&Scenario::DeadDrop) {
        dead_drop::check(options)?;
    }
    if options.scenarios.contains(&Scenario::Federation) {
        federation::check(options)?;
    }
    let has_floor = |scenario: &Scenario| matches!(scenario, Scenario::Sqlite | Scenario::Cluster | Scenario::DeadDrop);
    let has_floors = options.scenarios.iter().all(has_floor);
    ensure!(has_floors || !options.floor_only, "--floor-only is for the scenarios sqlite, cluster and deaddrop");
    let mut all_met = true;
    for &scenario in &options.scenarios {
        all_met &= scenario.measure(options).await?;
    }
    Ok(all_met)
}

fn warn_if_misleading(dir: &Path) -> Result<()> {
    const TMPFS_MAGIC: rustix::fs::FsWord = 0x0102_1994;
    let filesystem = rustix::fs::statfs(dir).with_context(|| format!("cannot use the folder {}", dir.display()))?;
    if filesystem.f_type == TMPFS_MAGIC {
        eprintln!(
            "warning: {} is a tmpfs, where fsync does nothing; set SWITCHYARD_E2E_TMP to a folder on a disk",
            dir.display()
        );
    }
    if cfg!(debug_assertions) {
        eprintln!("warning: this is a debug build, which lowers the floor");
    }
    Ok(())
}

async fn interruption() -> anyhow::Error {
    match (signal(SignalKind::interrupt()), signal(SignalKind::terminate())) {
        (Ok(mut interrupt), Ok(mut terminate)) => tokio::select! {
            _ = interrupt.recv() => anyhow!("interrupted"),
            _ = terminate.recv() => anyhow!("terminated"),
        },
        (Err(error), _) | (_, Err(error)) => anyhow!(error).context("cannot listen for signals"),
    }
}
