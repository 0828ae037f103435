//! The dead drop: how fast it takes deposits, and whether a collect slows down as it fills.

mod collects;
mod deposits;
mod floor;
mod http;
mod store;
mod workload;

use anyhow::{Result, ensure};

use self::collects::{Engine, SMALL_STORE};
use crate::options::Options;

/// Of the load, and of the floor that it is compared with.
const CONNECTIONS: usize = 64;

/// Prints the reports, and returns whether every target is met.
pub(crate) async fn measure(options: &Options) -> Result<bool> {
    let deposits = deposits::measure(options).await?;
    println!("\n{deposits}");
    let mut all_met = deposits.target().is_none_or(|target| target.met);
    if has_collects(options) {
        for engine in [Engine::Postgres(options.servers()?), Engine::Sqlite] {
            let collects = collects::measure(engine, options).await?;
            println!("\n{collects}");
            all_met &= collects.target().met;
        }
    }
    Ok(all_met)
}

/// Each run collects from keys that no earlier run has touched.
pub(crate) fn check(options: &Options) -> Result<()> {
    let least = u64::from(SMALL_STORE) * u64::from(options.runs);
    ensure!(
        !has_collects(options) || u64::from(options.stored) >= least,
        "--stored must be at least {least} for {} run(s), or 0 for no collects",
        options.runs
    );
    Ok(())
}

fn has_collects(options: &Options) -> bool {
    options.stored > 0 && !options.floor_only
}
