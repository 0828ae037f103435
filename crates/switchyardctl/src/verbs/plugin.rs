//! Plugins: those that a node has, and checking a program against the plugin protocol.

mod switch;

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::Value;
use switchyard_client::Client;
use switchyard_conformance::Options;

use crate::{
    args::seconds,
    output::{self, Format},
    table::Table,
    target::TargetArgs,
};

#[derive(clap::Subcommand)]
pub(crate) enum Verb {
    /// List the plugins that are installed on the node, and what their manifests let them use
    List,
    /// Have the node run a plugin as an adapter, or change the settings of one
    Enable(switch::EnableArgs),
    /// Stop an adapter; its settings and its queue stay
    Disable { name: String },
    /// Start a program, play the node to it, and check that it keeps to the plugin protocol
    Test {
        /// The adapter's configuration
        #[arg(long, value_name = "JSON", default_value = "{}", value_parser = json)]
        config: Value,
        /// The endpoint that test messages are sent to, for real
        #[arg(long, value_name = "NAME", default_value = "test")]
        endpoint: String,
        /// Who is sent a direct message, for real, if the adapter can send one
        #[arg(long, value_name = "NATIVE_ID")]
        person: Option<String>,
        /// The name that the adapter runs under
        #[arg(long, default_value = "test")]
        name: String,
        /// How long to wait for each answer
        #[arg(long, value_name = "SECS", default_value = "10", value_parser = seconds)]
        timeout: u32,
        /// The program and its arguments
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<String>,
    },
}

fn json(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str(text)
}

pub(super) async fn run(target: TargetArgs, format: Format, verb: Verb) -> Result<()> {
    let client = || target.resolve().map(Client::new);
    match verb {
        Verb::List => switch::list_installed(client()?, format).await,
        Verb::Enable(args) => switch::enable(client()?, format, args).await,
        Verb::Disable { name } => switch::disable(client()?, format, &name).await,
        Verb::Test { config, endpoint, person, name, timeout, command } => {
            let timeout = Duration::from_secs(timeout.into());
            test(format, Options { command, name, config, endpoint, person, timeout }).await
        }
    }
}

async fn test(format: Format, options: Options) -> Result<()> {
    let report = switchyard_conformance::run(options).await?;
    output::print(&format.document(&report, |report| {
        let mut table = Table::new(["CHECK", "VERDICT", "DETAIL"]);
        for check in &report.checks {
            table.row([&check.name, &check.verdict, &check.detail]);
        }
        table.to_string()
    })?)?;
    ensure!(report.passed(), "the adapter does not keep to the plugin protocol");
    Ok(())
}
