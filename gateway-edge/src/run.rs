//! `run`: the node itself.

use std::{path::Path, time::Duration};

use anyhow::{Result, bail};
use switchyard_engine::{Engine, Founded, Options};
use switchyard_model::LocalConfig;
use switchyard_node::Plan;
use switchyard_store::Store;

use crate::{
    args::{Places, RunArgs},
    notify,
    owner::{Owner, as_owner_of},
};

/// Only a shared store uses it. A lone node's sets its own.
const LEASE: Duration = Duration::from_secs(5);
/// The kernel caches the file too, and gives that memory back when another program needs it.
const CACHE_KIB: u32 = 2048;

pub(crate) fn run(places: &Places, args: RunArgs) -> Result<()> {
    let config_paths = places.config_paths();
    if let ([folder], true) = (config_paths.as_slice(), places.config.is_empty())
        && !folder.try_exists().unwrap_or(true)
    {
        if args.check_config || places.data_dir.as_ref().is_none_or(|dir| !folder.starts_with(dir)) {
            bail!("there is no {}; run `switchyard-edge join` first, or name a file with --config", folder.display());
        }
        // Empty for now, so that a later `join` has a folder that a reload reads.
        as_owner_of(folder, || switchyard_node::create_private_dir(folder))?;
    }
    let config = switchyard_node::load_config(&config_paths)?;
    if args.check_config {
        switchyard_node::report_valid(&config);
        return Ok(());
    }
    let data_dir = places.data_dir(&config.settings);
    // One `sudo switchyard-edge` would otherwise leave files that the service cannot open. There is no other thread yet.
    if let Some(owner) = Owner::to_act_as(&data_dir) {
        owner.assume()?;
        tracing::info!(uid = owner.uid.as_raw(), "running as the owner of the data directory, and not as root");
    }
    let keys_dir = places.keys_dir(&data_dir).to_owned();
    let plan = Plan {
        data_dir,
        keys_dir,
        private_files: Vec::new(),
        config_paths,
        listen: args.listeners,
        default_drop: None,
    };
    let start = async |data_dir: &Path| start_engine(data_dir, places.keys_dir(data_dir), config).await;
    switchyard_node::run_to_end(crate::runtime()?, switchyard_node::run(plan, start, notify::report))
}

async fn start_engine(data_dir: &Path, keys_dir: &Path, config: LocalConfig) -> Result<Engine> {
    let store = Store::open_sqlite_with_cache(data_dir, CACHE_KIB).await?;
    let Founded { keys, .. } = switchyard_engine::found(&store, keys_dir).await?;
    let router_name = switchyard_node::host_name();
    Ok(Engine::start(Options { store, keys, config, bus: None, router_name, lease: LEASE }).await?)
}
