//! A scenario's runs as tables of medians, and the verdict on its targets.

use std::fmt;

use crate::{
    figures::Figures,
    floor::{BATCH, Floor},
    measure::{Measurement, median},
    node::{NodeFigures, PACED_RATE, Phase},
    scenario::Run,
    table::{Row, Target, cell, mib, write_cpu, write_line},
};

/// Of the floor in batches, for the saturated node.
const MIN_THROUGHPUT_RATIO: f64 = 0.5;
/// Of the floor's median one at a time, for the paced node.
const MAX_MEDIAN_RATIO: f64 = 3.0;
const MAX_P99_RATIO: f64 = 20.0;

impl Figures for Run {
    fn write_tables(runs: &[Self], f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", Report { runs })
    }

    /// None when only the floor was measured.
    fn targets(runs: &[Self]) -> Vec<Target> {
        let ratio = |of: fn(&Floor, &NodeFigures) -> f64| {
            median(runs.iter().filter_map(|run| Some(of(&run.floor, run.node.as_ref()?))))
        };
        if runs.iter().all(|run| run.node.is_none()) {
            return Vec::new();
        }
        let throughput = ratio(|floor, node| node.saturated.measurement.rate() / floor.batched.rate());
        let latency = |name: &str, ratio: f64, max: f64| Target {
            met: ratio <= max,
            finding: format!("paced {name} is {ratio:.2} times the floor's p50 one at a time (target: at most {max})"),
        };
        let p50 = ratio(|floor, node| node.paced.measurement.p50.div_duration_f64(floor.one_at_a_time.p50));
        let p99 = ratio(|floor, node| node.paced.measurement.p99.div_duration_f64(floor.one_at_a_time.p50));
        vec![
            Target {
                met: throughput >= MIN_THROUGHPUT_RATIO,
                finding: format!(
                    "throughput is {throughput:.3} of the floor in batches (target: at least {MIN_THROUGHPUT_RATIO})"
                ),
            },
            latency("p50", p50, MAX_MEDIAN_RATIO),
            latency("p99", p99, MAX_P99_RATIO),
        ]
    }
}

struct Report<'a> {
    runs: &'a [Run],
}

impl Report<'_> {
    fn nodes(&self) -> impl Iterator<Item = &NodeFigures> {
        self.runs.iter().filter_map(|run| run.node.as_ref())
    }

    fn rows(&self) -> [Row<'_>; 4] {
        let floor =
            |label, pick: fn(&Run) -> &Measurement| Row { label, measurements: self.runs.iter().map(pick).collect() };
        let node = |label, pick: fn(&NodeFigures) -> &Phase| Row {
            label,
            measurements: self.nodes().map(|node| &pick(node).measurement).collect(),
        };
        [
            floor("floor, one at a time".to_owned(), |run| &run.floor.one_at_a_time),
            floor(format!("floor, batches of {BATCH}"), |run| &run.floor.batched),
            node(format!("node, paced at {PACED_RATE}/s"), |node| &node.paced),
            node("node, saturated".to_owned(), |node| &node.saturated),
        ]
    }

    /// For each of the rows.
    fn store_reads(&self) -> [Option<f64>; 4] {
        let of = |pick: fn(&NodeFigures) -> &Phase| median(self.nodes().map(|node| pick(node).store_reads as f64));
        [None, None, Some(of(|node| &node.paced)), Some(of(|node| &node.saturated))]
    }

    /// Each router's highest over all runs.
    fn write_peak_memory(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (router, _) in self.nodes().take(1).flat_map(|node| &node.peak_memory) {
            let peaks = self.nodes().flat_map(|node| &node.peak_memory).filter(|(name, _)| name == router);
            let kib = peaks.map(|&(_, kib)| kib).max().unwrap_or_default();
            writeln!(f, "peak memory of {router}: {:.1} MiB", mib(kib))?;
        }
        Ok(())
    }
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows: Vec<_> = self.rows().into_iter().filter(|row| !row.measurements.is_empty()).collect();
        write_line(f, "", ["messages", "messages/s", "p50 ms", "p99 ms", "store reads"])?;
        for (row, store_reads) in rows.iter().zip(self.store_reads()) {
            write_line(f, &row.label, row.speed_cells().into_iter().chain([cell(store_reads, 0)]))?;
        }
        writeln!(f)?;
        write_cpu(f, "CPU µs per message", &rows)?;

        if self.nodes().next().is_some() {
            writeln!(f)?;
        }
        self.write_peak_memory(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For runs of a node's saturated rate and paced p50 and p99, against a floor of 30,000 a second and 1 ms.
    fn verdicts(runs: &[(u64, u64, u64)]) -> Vec<bool> {
        let phase = |measurement| Phase { measurement, store_reads: 0 };
        let run = |&(rate, p50_micros, p99_micros): &_| Run {
            floor: Floor { one_at_a_time: Measurement::of(1000, 1000, 5000), batched: Measurement::of(30_000, 1, 1) },
            node: Some(NodeFigures {
                paced: phase(Measurement::of(1000, p50_micros, p99_micros)),
                saturated: phase(Measurement::of(rate, 300_000, 300_000)),
                peak_memory: Vec::new(),
            }),
        };
        Run::targets(&runs.iter().map(run).collect::<Vec<_>>()).iter().map(|target| target.met).collect()
    }

    #[test]
    fn each_target_can_be_missed_alone() {
        assert_eq!(verdicts(&[(15_000, 3000, 20_000)]), [true, true, true]);
        assert_eq!(verdicts(&[(14_999, 3000, 20_000)]), [false, true, true]);
        assert_eq!(verdicts(&[(15_000, 3001, 20_000)]), [true, false, true]);
        assert_eq!(verdicts(&[(15_000, 3000, 20_001)]), [true, true, false]);
    }

    #[test]
    fn one_lucky_run_meets_no_target() {
        assert_eq!(verdicts(&[(9000, 6000, 30_000), (29_000, 1000, 1000), (9000, 6000, 30_000)]), [false; 3]);
    }
}
