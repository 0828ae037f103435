//! `switchyardd`: a lone node on SQLite, or one router of a cluster.

mod args;
mod dev;
mod node;

use std::{io::IsTerminal, process::ExitCode};

use anyhow::Result;
use clap::Parser;
use switchyard_config::Loaded;
use switchyard_model::{Adapter, AdapterSpec, Kind, Resource};
use tracing_subscriber::EnvFilter;

use crate::args::Args;

/// Messages are allocated on one thread and freed on another, which glibc's allocator does slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Libraries repeat what the node says once, and may quote addresses. `RUST_LOG` can still ask for them by name.
const LOG_FILTER: &str = "info,async_nats=off,sqlx=warn";

fn main() -> ExitCode {
    let args = Args::parse();
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::new(format!("{LOG_FILTER},{}", std::env::var("RUST_LOG").unwrap_or_default())))
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none())
        .with_target(false)
        // A log that cannot be written, as on a full disk, must not end the node.
        .log_internal_errors(false)
        .init();
    match run(args) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(mut args: Args) -> Result<()> {
    if args.dev {
        dev::prepare(&mut args)?;
    }
    let paths = args.config_paths()?;
    let Loaded { config, warnings } = switchyard_config::load(&paths).map_err(|faults| {
        eprintln!("{faults}");
        anyhow::anyhow!("the configuration is not valid")
    })?;
    for warning in warnings {
        eprintln!("warning: {warning}");
    }
    if args.check_config {
        // Only a warning, since a file is often checked on another machine than the one that it is for.
        for resource in &config.resources {
            if let Resource::Adapter(Adapter { spec: AdapterSpec { enabled: true, plugin: Some(plugin), .. }, .. }) =
                resource
                && let Err(why) = switchyard_plugin_host::find_installed(plugin)
            {
                eprintln!("warning: {}: {why}", resource.key());
            }
        }
        let count = |kind| config.resources.iter().map(Resource::kind).filter(|each| *each == kind).count();
        println!("configuration valid: {} route(s), {} plugin(s)", count(Kind::Route), count(Kind::Adapter));
        return Ok(());
    }
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(node::run(args, paths, config));
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    outcome
}
