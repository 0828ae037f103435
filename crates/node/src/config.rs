//! Reading a node's files at its start, for a person at a terminal.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use switchyard_config::{Diagnostics, Loaded};
use switchyard_model::{Adapter, AdapterSpec, Kind, LocalConfig, Resource};

/// Prints the warnings, or else the faults.
pub fn load_config(paths: &[PathBuf]) -> Result<LocalConfig> {
    let Loaded { config, warnings } = sound(switchyard_config::load(paths))?;
    for warning in warnings {
        switchyard_logs::tell(format_args!("warning: {warning}"));
    }
    Ok(config)
}

/// Prints the faults, each on a line of its own.
pub fn sound(loaded: Result<Loaded, Diagnostics>) -> Result<Loaded> {
    loaded.map_err(|faults| {
        switchyard_logs::tell(faults);
        anyhow!("the configuration is not valid")
    })
}

/// The answer to `--check-config`.
pub fn report_valid(config: &LocalConfig) {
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
}
