//! Checking an adapter program against the plugin protocol.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::Value;
use switchyard_conformance::Options;

use crate::{
    args::seconds,
    output::{self, Format},
    table::Table,
};

#[derive(clap::Subcommand)]
pub(crate) enum Verb {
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

pub(super) async fn run(format: Format, verb: Verb) -> Result<()> {
    let Verb::Test { config, endpoint, person, name, timeout, command } = verb;
    let timeout = Duration::from_secs(timeout.into());
    let report = switchyard_conformance::run(Options { command, name, config, endpoint, person, timeout }).await?;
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
