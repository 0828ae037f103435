//! A report that is made from the figures of several runs.

use std::{fmt, path::Path};

use anyhow::Result;

use crate::{options::Options, runs::each_run, table::Target};

/// The figures of one run. It displays those that the targets rest on.
pub(crate) trait Figures: fmt::Display + Sized {
    fn write_tables(runs: &[Self], f: &mut fmt::Formatter<'_>) -> fmt::Result;

    fn targets(runs: &[Self]) -> Vec<Target>;
}

/// Makes the runs, prints their report, and returns whether every target is met.
pub(crate) async fn report<F: Figures>(
    title: &str,
    options: &Options,
    run: impl AsyncFnMut(&Path) -> Result<F>,
) -> Result<bool> {
    Ok(print(title, &each_run(title, options, run).await?))
}

pub(crate) fn print<F: Figures>(title: &str, runs: &[F]) -> bool {
    println!("\n{title}: median of {} run(s)\n\n{}", runs.len(), fmt::from_fn(|f| F::write_tables(runs, f)));
    let targets = F::targets(runs);
    targets.iter().for_each(|target| println!("{target}"));
    println!();
    targets.iter().all(|target| target.met)
}

#[cfg(test)]
pub(crate) fn verdicts<F: Figures>(run: F) -> Vec<bool> {
    F::targets(&[run]).iter().map(|target| target.met).collect()
}
