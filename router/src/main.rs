//! `switchyardd`: a lone node on SQLite, or one router of a cluster.

mod args;
mod dev;
mod engine;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use switchyard_model::DropTerms;
use switchyard_node::{Plan, Stage};
use tokio::runtime::Runtime;

use crate::args::Args;

/// Messages are allocated on one thread and freed on another, which glibc's allocator does slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let args = Args::parse();
    switchyard_node::main(|| run(args))
}

fn run(mut args: Args) -> Result<()> {
    if args.dev {
        dev::prepare(&mut args)?;
    }
    let config_paths = args.config_paths()?;
    let config = switchyard_node::load_config(&config_paths)?;
    if args.check_config {
        switchyard_node::report_valid(&config);
        return Ok(());
    }
    let data_dir = args.data_dir.as_ref().unwrap_or(&config.settings.data_dir).clone();
    let default_drop = args.dev.then(DropTerms::default);
    let plan = Plan { data_dir: data_dir.clone(), config_paths, listen: args.listeners.clone(), default_drop };
    let on_stage = |stage| {
        if let (Stage::Ready { admin: Some(admin), public: Some(public) }, true) = (stage, args.dev) {
            dev::announce(&args, &data_dir, admin, public);
        }
    };
    let node = switchyard_node::run(plan, async |data_dir| engine::start(&args, data_dir, config).await, on_stage);
    switchyard_node::run_to_end(Runtime::new()?, node)
}
