//! The command line.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use clap::{Parser, value_parser};
use url::Url;

use crate::{federation::Part, process::ProcessGroup, scenario::Scenario};

/// Measures Switchyard beside the floor of its storage engine.
///
/// The operator has a benchmark of its own: see `e2e/bench kubernetes --help`.
///
/// The data goes under SWITCHYARD_E2E_TMP, by default /var/tmp.
///
/// Exits with 1 if a target is missed, and with 2 if a run fails or loses, repeats or reorders a message.
#[derive(Debug, Parser)]
#[command(bin_name = "e2e/bench")]
pub(crate) struct Options {
    /// What to measure
    #[arg(value_name = "SCENARIO", default_values = ["sqlite", "cluster", "policy", "backlog", "takeover", "mqtt", "deaddrop", "federation", "signals"])]
    pub scenarios: Vec<Scenario>,
    /// Runs of each scenario; the report gives their median
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    pub runs: u32,
    /// Messages or deposits of the saturating load, and of the floor that it is compared with; a burst of `policy` is
    /// a fifth of this
    #[arg(long, default_value_t = 100_000, value_parser = value_parser!(u64).range(1..))]
    pub messages: u64,
    /// Messages of the paced load, and of the floor one at a time; a twentieth as many signals cross
    #[arg(long, default_value_t = 5000, value_parser = value_parser!(u64).range(1..))]
    pub paced_messages: u64,
    /// Seconds after which the saturating load and the floor stop, even with messages left
    #[arg(long, default_value_t = 15, value_parser = value_parser!(u64).range(1..=86_400))]
    pub max_seconds: u64,
    /// The most messages that the saturating load keeps between send and settlement
    #[arg(long, default_value_t = 4096, value_parser = value_parser!(u64).range(1..))]
    pub in_flight: u64,
    /// Messages in the large backlog; the small one has a tenth
    #[arg(long, default_value_t = 1_000_000, value_parser = value_parser!(u64).range(10..=1_000_000))]
    pub backlog: u64,
    /// The length of the soak
    #[arg(long, default_value_t = 20, value_parser = value_parser!(u64).range(1..=10_080))]
    pub soak_minutes: u64,
    /// Deposits in the large store that is collected from: at least 1000 for each run, or 0 for no collects
    #[arg(long, default_value_t = 1_000_000, value_parser = value_parser!(u32).range(..=100_000_000))]
    pub stored: u32,
    /// The parts of `federation` to measure
    #[arg(long, value_delimiter = ',', default_value = "memory,links,distance")]
    pub parts: Vec<Part>,
    /// Messages that the edge queues while its backbone is away
    #[arg(long, default_value_t = 100_000, value_parser = value_parser!(u64).range(1..=100_000))]
    pub queued: u64,
    /// Edge links that one router holds
    #[arg(long, default_value_t = 500, value_parser = value_parser!(u64).range(1..=2000))]
    pub links: u64,
    /// Seconds over which a router's idle CPU is counted
    #[arg(long, default_value_t = 60, value_parser = value_parser!(u64).range(1..=86_400))]
    pub rest_seconds: u64,
    /// Measure the engines alone
    #[arg(long)]
    pub floor_only: bool,
    /// The variable also places Postgres's data, so that both engines are on one disk.
    #[arg(long, hide = true, env = "SWITCHYARD_E2E_TMP", default_value = "/var/tmp")]
    pub dir: PathBuf,
    /// The node to measure [default: the one built with this program]
    #[arg(long, value_name = "PATH")]
    switchyardd: Option<PathBuf>,
    /// The edge to measure, with relayfabric-mqtt beside it [default: the one beside the node]
    #[arg(long, value_name = "PATH", env = "SWITCHYARD_BENCH_EDGE", hide_env = true)]
    edge: Option<PathBuf>,
    #[command(flatten)]
    servers: Option<Servers>,
}

/// The private servers that `e2e/bench` has started.
#[derive(Debug, clap::Args)]
#[group(requires_all = ["database_url", "postgres_pid", "nats_url", "nats_pid"])]
pub(crate) struct Servers {
    /// Its user must be allowed to create databases.
    #[arg(long, hide = true, required = false, env = "SWITCHYARD_TEST_DATABASE_URL")]
    pub database_url: Url,
    #[arg(long, hide = true, required = false, env = "SWITCHYARD_TEST_POSTGRES_PID")]
    postgres_pid: u32,
    #[arg(long, hide = true, required = false, env = "SWITCHYARD_TEST_NATS_URL")]
    pub nats_url: Url,
    #[arg(long, hide = true, required = false, env = "SWITCHYARD_TEST_NATS_PID")]
    nats_pid: u32,
}

impl Servers {
    pub(crate) fn postgres(&self) -> ProcessGroup {
        ProcessGroup { name: "postgres", pid: self.postgres_pid }
    }

    pub(crate) fn nats(&self) -> ProcessGroup {
        ProcessGroup { name: "nats", pid: self.nats_pid }
    }
}

impl Options {
    pub(crate) fn servers(&self) -> Result<&Servers> {
        self.servers.as_ref().context("this scenario needs the servers that e2e/bench starts")
    }

    pub(crate) fn time_limit(&self) -> Duration {
        Duration::from_secs(self.max_seconds)
    }

    pub(crate) fn edge(&self) -> Result<PathBuf> {
        Ok(self.edge.clone().unwrap_or(self.switchyardd()?.with_file_name("switchyard-edge")))
    }

    pub(crate) fn switchyardd(&self) -> Result<PathBuf> {
        match &self.switchyardd {
            Some(path) => Ok(path.clone()),
            None => Ok(std::env::current_exe().context("cannot find this program")?.with_file_name("switchyardd")),
        }
    }
}
