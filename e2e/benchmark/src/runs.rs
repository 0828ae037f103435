//! Repeating a measurement.

use std::{fmt, path::Path};

use anyhow::{Context, Result};

use crate::options::Options;

/// Gives each run an empty folder, and shows its figures as soon as it has them.
pub(crate) async fn each_run<R: fmt::Display>(
    title: &str,
    options: &Options,
    mut run: impl AsyncFnMut(&Path) -> Result<R>,
) -> Result<Vec<R>> {
    let mut runs = Vec::new();
    for number in 1..=options.runs {
        let label = format!("{title}, run {number} of {}", options.runs);
        let dir = tempfile::tempdir_in(&options.dir)?;
        let figures = run(dir.path()).await.context(label.clone())?;
        eprintln!("{label}: {figures}");
        runs.push(figures);
    }
    Ok(runs)
}
