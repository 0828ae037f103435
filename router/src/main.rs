//! `switchyardd`: a lone node on SQLite, or one router of a cluster.

mod args;
mod dev;
mod engine;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use switchyard_model::DropTerms;
use switchyard_node::{Home, Plan, Stage};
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
    if let Some(verb) = args.verb.take() {
        // Only the service may have the variables that its secrets name.
        let written = || {
            anyhow::Ok(
                switchyard_node::sound(switchyard_config::load_for_testing(&config_paths))?.config.settings.data_dir,
            )
        };
        let data_dir = args.data_dir.map_or_else(written, Ok)?;
        let keys_dir = args.keys_dir.unwrap_or_else(|| data_dir.clone());
        let home = Home { data_dir, keys_dir, config_paths, database_url: args.database_url };
        return Runtime::new()?.block_on(verb.run(&home));
    }
    let config = switchyard_node::load_config(&config_paths)?;
    if args.check_config {
        switchyard_node::report_valid(&config);
        return Ok(());
    }
    let data_dir = args.data_dir.as_ref().unwrap_or(&config.settings.data_dir).clone();
    let default_drop = args.dev.then(DropTerms::default);
    let (keys_dir, private_files) = (args.keys_dir.as_ref().unwrap_or(&data_dir).clone(), args.private_files());
    let plan = Plan {
        data_dir: data_dir.clone(),
        keys_dir,
        private_files,
        config_paths,
        listen: args.listeners.clone(),
        default_drop,
    };
    let on_stage = |stage| {
        if let (Stage::Ready { admin: Some(admin), public: Some(public) }, true) = (stage, args.dev) {
            dev::announce(&args, &data_dir, admin, public);
        }
    };
    let node = switchyard_node::run(plan, async |data_dir| engine::start(&args, data_dir, config).await, on_stage);
    switchyard_node::run_to_end(Runtime::new()?, node)
}
