//! The lines that reports are made of.

use std::{fmt, time::Duration};

use crate::measure::{Measurement, median};

const LABEL_WIDTH: usize = 26;
const COLUMN_WIDTH: usize = 13;

pub(crate) struct Target {
    pub met: bool,
    pub finding: String,
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", if self.met { "met" } else { "MISSED" }, self.finding)
    }
}

/// One kind of work, over all runs.
pub(crate) struct Row<'a> {
    pub label: String,
    pub measurements: Vec<&'a Measurement>,
}

impl Row<'_> {
    pub(crate) fn median(&self, figure: impl Fn(&Measurement) -> f64) -> f64 {
        median(self.measurements.iter().map(|measurement| figure(measurement)))
    }

    /// The count, the rate, p50 and p99.
    pub(crate) fn speed_cells(&self) -> [String; 4] {
        [
            cell(Some(self.median(|run| run.messages as f64)), 0),
            cell(Some(self.median(Measurement::rate)), 0),
            cell(Some(self.median(|run| millis(run.p50))), 2),
            cell(Some(self.median(|run| millis(run.p99))), 2),
        ]
    }

    fn cpu_cell(&self, group: &str) -> String {
        let micros: Option<Vec<_>> =
            self.measurements.iter().map(|run| Some(run.cpu_per_message(group)?.as_secs_f64() * 1e6)).collect();
        cell(micros.map(median), 1)
    }
}

/// The last row must involve every process group.
pub(crate) fn write_cpu(f: &mut fmt::Formatter<'_>, heading: &str, rows: &[Row<'_>]) -> fmt::Result {
    let last = rows.last().and_then(|row| row.measurements.first());
    let groups: Vec<_> = last.iter().flat_map(|run| &run.cpu).map(|&(name, _)| name).collect();
    write_line(f, heading, &groups)?;
    rows.iter().try_for_each(|row| write_line(f, &row.label, groups.iter().map(|group| row.cpu_cell(group))))
}

pub(crate) fn write_line(
    f: &mut fmt::Formatter<'_>,
    label: &str,
    cells: impl IntoIterator<Item: fmt::Display>,
) -> fmt::Result {
    write!(f, "{label:LABEL_WIDTH$}")?;
    cells.into_iter().try_for_each(|cell| write!(f, "{cell:>COLUMN_WIDTH$}"))?;
    writeln!(f)
}

pub(crate) fn cell(value: Option<f64>, decimals: usize) -> String {
    value.map_or_else(|| "-".to_owned(), |value| format!("{value:.decimals$}"))
}

pub(crate) fn mib(kib: u64) -> f64 {
    kib as f64 / 1024.0
}

pub(crate) fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}
