//! A router at rest, and how soon another delivers on its lane once it is killed.

use std::{
    fmt,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};

use crate::{
    figures::{Figures, report},
    load::{Pace, SINK},
    measure::median,
    node::{Backing, Deployment, PACED_RATE, WARM_UP_MESSAGES, one_route},
    options::Options,
    process::idle_cpu,
    table::{Target, cell, mib, write_line},
};

const MAX_TAKEOVER_SECONDS: f64 = 2.0;
const MAX_IDLE_MIB: f64 = 30.0;
const MAX_IDLE_PERCENT: f64 = 2.0;

struct Run {
    takeover: Duration,
    /// For the routers and then the servers, the percent of a core.
    idle_cpu: Vec<(&'static str, f64)>,
    /// Of the larger router, in KiB.
    resident: u64,
    anonymous: u64,
}

impl Run {
    fn router_cpu(&self) -> f64 {
        self.idle_cpu.iter().take(2).map(|&(_, percent)| percent).fold(0.0, f64::max)
    }
}

pub(crate) async fn measure(options: &Options) -> Result<bool> {
    let work = async |deployment| run(deployment, Duration::from_secs(options.rest_seconds)).await;
    let title = "A router at rest, and then killed";
    report(title, options, async |dir| Backing::Cluster.deploy(dir, one_route(), options, work).await).await
}

async fn run(mut deployment: Deployment, rest: Duration) -> Result<Run> {
    let (groups, mut load) = (deployment.groups(), deployment.attach(1).await?);
    let steady = Pace::Steady { per_second: PACED_RATE };
    load.run(WARM_UP_MESSAGES, steady).await.context("warming up")?;

    // Apart from the kill's place in the routers' rounds, which would otherwise be the same each time.
    let rest = rest + Duration::from_millis(rand::random_range(0..1000));
    let idle_cpu = load.idle_during(idle_cpu(&groups, rest)).await?;
    let memories = deployment.routers().map(|router| router.process.memory()).collect::<Result<Vec<_>>>()?;
    let largest = memories.into_iter().max_by_key(|memory| memory.resident).context("there is no router")?;

    let killed = Instant::now();
    deployment.kill_egress().await?;
    load.move_sink(&deployment.sink_router().plugin_socket(SINK)).await?;
    load.run(1, steady).await.context("after the kill")?;
    let takeover = killed.elapsed();
    deployment.finish(load).await?;
    Ok(Run { takeover, idle_cpu, resident: largest.resident, anonymous: largest.anonymous })
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (resident, cpu) = (mib(self.resident), self.router_cpu());
        write!(f, "{resident:.1} MiB and {cpu:.2}% of a core; its lane moved in {:.2?}", self.takeover)
    }
}

impl Figures for Run {
    fn write_tables(runs: &[Self], f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = runs.iter().take(1).flat_map(|run| &run.idle_cpu).map(|&(name, _)| name).collect();
        let percent = |group: usize| median(runs.iter().filter_map(|run| Some(run.idle_cpu.get(group)?.1)));
        write_line(f, "", &names)?;
        write_line(f, "% of a core", (0..names.len()).map(|group| cell(Some(percent(group)), 2)))?;
        writeln!(f, "\nheaps and stacks of a router: {:.1} MiB", median(runs.iter().map(|run| mib(run.anonymous))))
    }

    fn targets(runs: &[Self]) -> Vec<Target> {
        let under = |what: &str, unit: &str, figure: fn(&Self) -> f64, max: f64| {
            let value = median(runs.iter().map(figure));
            Target { met: value < max, finding: format!("{what} {value:.2}{unit} (target: under {max})") }
        };
        vec![
            under("a lane moves in", " s", |run| run.takeover.as_secs_f64(), MAX_TAKEOVER_SECONDS),
            under("an idle router has", " MiB resident", |run| mib(run.resident), MAX_IDLE_MIB),
            under("it uses", "% of a core", Self::router_cpu, MAX_IDLE_PERCENT),
        ]
    }
}
