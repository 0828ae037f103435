//! The command line. Every flag that configures a node also has a variable.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, ensure};
use switchyard_jetstream::NatsFiles;
use switchyard_model::Period;
use switchyard_node::{BackupVerb, ListenArgs};

const DEFAULT_CONFIG: &str = "/etc/relayfabric/relayfabric.yaml";

/// Routes messages between networks: alone on SQLite, or as one router of a cluster
#[derive(clap::Parser)]
#[command(name = "switchyardd", version)]
pub(crate) struct Args {
    #[command(subcommand)]
    pub(crate) verb: Option<BackupVerb>,
    /// A relayfabric.yaml, a file of manifests, or a folder of them; may be repeated [default:
    /// /etc/relayfabric/relayfabric.yaml if it exists]
    #[arg(long, short, global = true, env = "SWITCHYARD_CONFIG", value_name = "PATH")]
    pub(crate) config: Vec<PathBuf>,
    /// Check the configuration and exit
    #[arg(long)]
    pub(crate) check_config: bool,
    /// Run a node in ./.switchyard, on loopback, with a starter route and a dead drop
    #[arg(long)]
    pub(crate) dev: bool,
    /// Stay in the foreground, as the node always does
    #[arg(long = "foreground")]
    _foreground: bool,
    /// Holds the sockets, and a lone node's store [default: node.data_dir, or /var/lib/relayfabric]
    #[arg(long, global = true, env = "SWITCHYARD_DATA_DIR", value_name = "DIR")]
    pub(crate) data_dir: Option<PathBuf>,
    /// Holds the keys, which every router of a cluster must share [default: the data directory]
    #[arg(long, global = true, env = "SWITCHYARD_KEYS_DIR", value_name = "DIR")]
    pub(crate) keys_dir: Option<PathBuf>,

    /// The Postgres database that the routers share
    #[arg(long, global = true, env = "SWITCHYARD_DATABASE_URL", hide_env_values = true, value_name = "URL")]
    #[arg(help_heading = "Cluster")]
    pub(crate) database_url: Option<String>,
    /// The NATS servers that carry hand-offs; without them, routers poll the database
    #[arg(long, env = "SWITCHYARD_NATS_URL", hide_env_values = true, value_name = "URL")]
    #[arg(help_heading = "Cluster", requires = "database_url")]
    pub(crate) nats_url: Option<String>,
    /// The authorities to trust for NATS, instead of the system's; it makes TLS a must
    #[arg(long, env = "SWITCHYARD_NATS_CA_FILE", requires = "nats_url", value_name = "FILE", help_heading = "Cluster")]
    nats_ca_file: Option<PathBuf>,
    /// A client certificate for NATS, as PEM
    #[arg(long, env = "SWITCHYARD_NATS_CERT", requires_all = ["nats_url", "nats_key"], value_name = "FILE")]
    #[arg(help_heading = "Cluster")]
    nats_cert: Option<PathBuf>,
    /// Its private key, as PEM
    #[arg(long, env = "SWITCHYARD_NATS_KEY", requires = "nats_cert", value_name = "FILE", help_heading = "Cluster")]
    nats_key: Option<PathBuf>,
    /// A NATS .creds file
    #[arg(long, env = "SWITCHYARD_NATS_CREDS", requires = "nats_url", value_name = "FILE", help_heading = "Cluster")]
    nats_creds: Option<PathBuf>,
    /// How long a lane stays with a router that has gone silent
    #[arg(long, env = "SWITCHYARD_LEASE", default_value = "5s", value_parser = lease, value_name = "TIME")]
    #[arg(help_heading = "Cluster")]
    pub(crate) lease: Duration,
    /// What this router is called in status and logs [default: the host's name]
    #[arg(long, env = "SWITCHYARD_ROUTER_NAME", value_parser = name, value_name = "NAME", help_heading = "Cluster")]
    router_name: Option<String>,

    #[command(flatten)]
    pub(crate) listeners: ListenArgs,
}

fn lease(text: &str) -> Result<Duration> {
    let lease = text.parse::<Period>()?.get();
    ensure!((1..=600).contains(&lease.as_secs()), "a lease must be from 1s to 10m");
    Ok(lease)
}

fn name(text: &str) -> Result<String, String> {
    switchyard_model::check_name(text).map(|()| text.to_owned())
}

impl Args {
    pub(crate) fn config_paths(&self) -> Result<Vec<PathBuf>> {
        if !self.config.is_empty() {
            return Ok(self.config.clone());
        }
        if Path::new(DEFAULT_CONFIG).exists() {
            return Ok(vec![DEFAULT_CONFIG.into()]);
        }
        // A node with a place to keep them can get all of its resources through the API.
        let has_a_store = self.data_dir.is_some() || self.database_url.is_some();
        ensure!(
            has_a_store && !self.check_config,
            "there is no {DEFAULT_CONFIG}; name a file with --config, or try a node out with --dev"
        );
        Ok(Vec::new())
    }

    pub(crate) fn router_name(&self) -> String {
        self.router_name.clone().unwrap_or_else(switchyard_node::host_name)
    }

    pub(crate) fn private_files(&self) -> Vec<PathBuf> {
        self.nats_key.iter().chain(&self.nats_creds).cloned().collect()
    }

    pub(crate) fn nats_files(&self) -> NatsFiles {
        let certificate = self.nats_cert.clone().zip(self.nats_key.clone());
        NatsFiles { ca: self.nats_ca_file.clone(), certificate, credentials: self.nats_creds.clone() }
    }
}
