//! A configuration that stands in for a node.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use jiff::Timestamp;
use switchyard_api::{PolicyTest, Rehearsal};
use switchyard_config::Loaded;
use switchyard_keys::{KeyError, Keys};
use switchyard_model::{AdapterSpec, LocalConfig, Resource, Route, Settings};
use switchyard_rehearsal::{Backbone, rehearse};
use switchyard_routing::{AliasStyle, Outlet, RouteTable, Stamp};

use crate::output;

pub(super) struct Offline {
    config: LocalConfig,
    table: RouteTable,
    keys: Option<Keys>,
}

impl Offline {
    pub(super) fn load(paths: &[PathBuf], keys_dir: Option<&Path>) -> Result<Self> {
        let Loaded { config, warnings } = switchyard_config::load_for_testing(paths)
            .map_err(|faults| anyhow!("the configuration has faults:\n{faults}"))?;
        warnings.iter().for_each(output::warn);
        let keys = keys_dir.map(read_keys).transpose()?;
        // A made-up message has no trail, so no stamp is ever found on one.
        let table = RouteTable::new(&config.resources, &config.settings, |_| Stamp([0; 16]));
        Ok(Self { config, table, keys })
    }

    pub(super) fn rehearse(&self, test: &PolicyTest) -> Result<Rehearsal> {
        let mut outcome = rehearse(self, test, Timestamp::now())?;
        if self.keys.is_none() && test.message.alias.is_none() && !outcome.routes.is_empty() {
            outcome.assumptions.push("without --keys-dir, the digits of every alias are zeros".to_owned());
        }
        Ok(outcome)
    }
}

fn read_keys(dir: &Path) -> Result<Keys> {
    Keys::load(dir, |_| false).map_err(|error| match error {
        KeyError::Missing(path) => {
            anyhow!("--keys-dir must be a node's keys folder, and there is no {}", path.display())
        }
        error => error.into(),
    })
}

/// As long as a real alias, so that a text is cut and split in the same places.
fn stand_in_alias(adapter: &str, style: AliasStyle<'_>) -> String {
    let prefix = style.prefix.map_or_else(|| adapter.to_ascii_uppercase().chars().take(4).collect(), str::to_owned);
    format!("{prefix}-{}", "0".repeat(style.length.into()))
}

impl Backbone for Offline {
    fn table(&self) -> &RouteTable {
        &self.table
    }

    fn settings(&self) -> &Settings {
        &self.config.settings
    }

    fn routes(&self) -> impl Iterator<Item = &Route> {
        self.config.resources.iter().filter_map(Resource::as_route)
    }

    fn adapter(&self, name: &str) -> Option<&AdapterSpec> {
        let mut adapters = self.config.resources.iter().filter_map(Resource::as_adapter);
        adapters.find(|adapter| adapter.metadata.name == name).map(|adapter| &adapter.spec)
    }

    fn alias(&self, adapter: &str, sender: &str, route: &str) -> String {
        let style = self.table.alias_style(adapter);
        match &self.keys {
            Some(keys) => keys.alias(adapter, sender, route, style.prefix, style.length),
            None => stand_in_alias(adapter, style),
        }
    }

    fn is_up(&self, adapter: &str) -> bool {
        match adapter.strip_prefix("fed:") {
            Some(peer) => self.table.peer(peer).is_some(),
            None => self.adapter(adapter).is_some_and(|spec| spec.enabled),
        }
    }

    fn outlet(&self, _: &str) -> Option<Outlet> {
        None
    }
}
