//! What is measured. Each run takes the floor and then the node, so that both meet the machine in the same state.

use std::{fmt, path::Path};

use anyhow::{Context, Result};

use crate::{
    dead_drop, federation,
    floor::{self, Floor},
    node::{Deployment, NodeFigures},
    options::Options,
    policy,
    postgres::with_database,
    report::Report,
    runs::each_run,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Scenario {
    /// A lone node on SQLite
    Sqlite,
    /// Two routers on Postgres and JetStream, with the source on one and the sink on the other
    Cluster,
    /// Throughput with a typical policy set, and with 10,000 routes, beside the plain one on each engine
    Policy,
    /// Deposits into the dead drop on Postgres, and collects from a small and a large one on each engine
    #[value(name = "deaddrop")]
    DeadDrop,
    /// An edge's memory, 500 links on one router, and a link with a long round trip
    Federation,
}

#[derive(Debug, Clone)]
pub(crate) struct Run {
    pub floor: Floor,
    /// Absent with `--floor-only`.
    pub node: Option<NodeFigures>,
}

impl Scenario {
    /// Prints its report, and returns whether every target is met.
    pub(crate) async fn measure(self, options: &Options) -> Result<bool> {
        match self {
            Self::Sqlite => routing("One node on SQLite", sqlite, options).await,
            Self::Cluster => routing("Two routers on Postgres and JetStream", cluster, options).await,
            Self::Policy => policy::measure(options).await,
            Self::DeadDrop => dead_drop::measure(options).await,
            Self::Federation => federation::measure(options).await,
        }
    }
}

async fn routing(
    title: &'static str,
    run: impl AsyncFn(&Path, &Options) -> Result<Run>,
    options: &Options,
) -> Result<bool> {
    let mut report = Report::new(title);
    for run in each_run(title, options, async |dir| run(dir, options).await).await? {
        report.add(run);
    }
    println!("\n{report}");
    Ok(report.targets().iter().all(|target| target.met))
}

async fn sqlite(dir: &Path, options: &Options) -> Result<Run> {
    let connections = floor::Sqlite::create(&dir.join("floor.db")).await?;
    let floor = floor::measure(connections, &[], options).await.context("the floor")?;
    if options.floor_only {
        return Ok(Run { floor, node: None });
    }
    let node = Deployment::lone(&options.switchyardd()?, dir).await?.measure(&[], options).await?;
    Ok(Run { floor, node: Some(node) })
}

async fn cluster(dir: &Path, options: &Options) -> Result<Run> {
    let servers = options.servers()?;
    let (postgres, nats) = (servers.postgres(), servers.nats());

    let floor = with_database(&servers.database_url, async |database| {
        floor::measure(floor::Postgres::create(database).await?, &[postgres], options).await.context("the floor")
    })
    .await?;
    if options.floor_only {
        return Ok(Run { floor, node: None });
    }
    let node = with_database(&servers.database_url, async |database| {
        let deployment = Deployment::cluster(&options.switchyardd()?, dir, database, &servers.nats_url).await?;
        deployment.measure(&[postgres, nats], options).await
    })
    .await?;
    Ok(Run { floor, node: Some(node) })
}

/// The figures that the targets rest on, to show how far runs differ.
impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "floor {:.0}/s and {:.2?}", self.floor.batched.rate(), self.floor.one_at_a_time.p50)?;
        match &self.node {
            Some(node) => {
                write!(f, ", node {:.0}/s and {:.2?}", node.saturated.measurement.rate(), node.paced.measurement.p50)
            }
            None => Ok(()),
        }
    }
}
