//! What is measured. Each run takes the floor and then the node, so that both meet the machine in the same state.

use std::{fmt, path::Path};

use anyhow::{Context, Result};

use crate::{
    backlog, dead_drop, ephemeral, federation,
    figures::report,
    floor::{self, Floor},
    mqtt,
    node::{Backing, NodeFigures, one_route},
    options::Options,
    policy,
    postgres::with_database,
    soak, takeover,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Scenario {
    /// A lone node on SQLite
    Sqlite,
    /// Two routers on Postgres and JetStream, with the source on one and the sink on the other
    Cluster,
    /// Throughput with a typical policy set, and with 10,000 routes, beside the plain one on each engine
    Policy,
    /// Throughput and memory with a million messages queued for an offline destination, beside a tenth of that
    Backlog,
    /// An idle router, and the time that its lane takes to move when it is killed
    Takeover,
    /// MQTT to MQTT through a lone node, beside Mosquitto alone
    Mqtt,
    /// Memory, tables and latency under twenty minutes of steady load, on each engine; not among the defaults
    Soak,
    /// Deposits into the dead drop on Postgres, and collects from a small and a large one on each engine
    #[value(name = "deaddrop")]
    DeadDrop,
    /// An edge's memory, 500 links on one router, and a link with a long round trip
    Federation,
    /// An ephemeral signal's way to another backbone, and durable throughput beside a flood of them
    Signals,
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
            Self::Sqlite => {
                report("One node on SQLite", options, async |dir| routing(Backing::Sqlite, dir, options).await).await
            }
            Self::Cluster => {
                report("Two routers on Postgres and JetStream", options, async |dir| {
                    routing(Backing::Cluster, dir, options).await
                })
                .await
            }
            Self::Policy => policy::measure(options).await,
            Self::Backlog => backlog::measure(options).await,
            Self::Takeover => takeover::measure(options).await,
            Self::Mqtt => mqtt::measure(options).await,
            Self::Soak => soak::measure(options).await,
            Self::DeadDrop => dead_drop::measure(options).await,
            Self::Signals => ephemeral::measure(options).await,
            Self::Federation => federation::measure(options).await,
        }
    }
}

async fn routing(backing: Backing, dir: &Path, options: &Options) -> Result<Run> {
    let floor = match backing {
        Backing::Sqlite => floor::measure(floor::Sqlite::create(&dir.join("floor.db")).await?, &[], options).await,
        Backing::Cluster => {
            let servers = options.servers()?;
            with_database(&servers.database_url, async |database| {
                floor::measure(floor::Postgres::create(database).await?, &[servers.postgres()], options).await
            })
            .await
        }
    };
    let floor = floor.context("the floor")?;
    if options.floor_only {
        return Ok(Run { floor, node: None });
    }
    let node = backing.deploy(dir, one_route(), options, async |deployment| deployment.measure(options).await).await?;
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
