//! What is on this machine, read without starting the node. It may be running meanwhile.

use std::path::PathBuf;

use anyhow::{Context, Result};
use switchyard_keys::{KeyFile, Keys};
use switchyard_model::{Resource, layout::DATABASE_FILE};
use switchyard_node::{BackupVerb, Home};

use crate::{args::Places, owner::as_owner_of};

pub(crate) const TRY_ROOT: &str = "run this with sudo, or choose another place with --data-dir and --config";

pub(crate) struct Site {
    /// Those that exist.
    pub(crate) config_paths: Vec<PathBuf>,
    pub(crate) resources: Vec<Resource>,
    pub(crate) data_dir: PathBuf,
    keys_dir: PathBuf,
}

impl Site {
    /// Secrets are not resolved, since only the service may have the variables that they name.
    pub(crate) fn survey(places: &Places) -> Result<Self> {
        let mut config_paths = places.config_paths();
        config_paths.retain(|path| path.try_exists().unwrap_or(true));
        let config = switchyard_node::sound(switchyard_config::load_for_testing(&config_paths))?.config;
        let data_dir = places.data_dir(&config.settings);
        let keys_dir = places.keys_dir(&data_dir).to_owned();
        Ok(Self { config_paths, resources: config.resources, data_dir, keys_dir })
    }

    /// Root acts as the data directory's owner, so that it leaves no file there that the service cannot open.
    pub(crate) fn copy(self, verb: BackupVerb) -> Result<()> {
        let Self { config_paths, data_dir, keys_dir, .. } = self;
        let home = Home { data_dir, keys_dir, config_paths, database_url: None };
        as_owner_of(&home.data_dir, || crate::runtime()?.block_on(verb.run(&home)))
    }

    /// Creates those that the node would create.
    pub(crate) fn keys(&self) -> Result<Keys> {
        let has_a_store = self.data_dir.join(DATABASE_FILE).exists();
        let may_create = |file| !has_a_store || matches!(file, KeyFile::Node | KeyFile::Alias);
        as_owner_of(&self.keys_dir, || match Keys::load(&self.keys_dir, may_create) {
            Err(error @ switchyard_keys::KeyError::Io { .. }) => {
                Err(error).with_context(|| format!("the edge's keys are out of reach ({TRY_ROOT})"))
            }
            loaded => Ok(loaded?),
        })
    }
}
