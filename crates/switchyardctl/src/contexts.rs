//! Named ways to reach a node, in a file of the user's. It holds the paths of secrets, and no secret.

use std::{collections::BTreeMap, fs, io::ErrorKind, path::PathBuf};

use anyhow::{Context as _, Result};
use serde::{Deserialize, Serialize};
use switchyard_durable::Draft;

use crate::target::{Way, misuse, variable};

const MAX_FILE_BYTES: usize = 4 << 20;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Contexts {
    pub(crate) current: Option<String>,
    pub(crate) contexts: BTreeMap<String, Way>,
}

pub(crate) fn in_user_folder(name: &str) -> Option<PathBuf> {
    let folder = variable("XDG_CONFIG_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".config")));
    Some(folder?.join("switchyard").join(name))
}

fn path() -> Option<PathBuf> {
    variable("SWITCHYARD_CONTEXTS").map(PathBuf::from).or_else(|| in_user_folder("contexts.yaml"))
}

impl Contexts {
    pub(crate) fn load() -> Result<Self> {
        let Some(path) = path() else { return Ok(Self::default()) };
        match fs::File::open(&path).and_then(|file| switchyard_text::read_at_most(file, MAX_FILE_BYTES)) {
            // Under `sudo -u`, the home folder is often somebody else's.
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::NotFound | ErrorKind::PermissionDenied | ErrorKind::NotADirectory
                ) =>
            {
                Ok(Self::default())
            }
            read => read
                .map_err(anyhow::Error::from)
                .and_then(|saved| Self::parse(&saved))
                .with_context(|| format!("cannot read {}", path.display())),
        }
    }

    fn parse(saved: &[u8]) -> Result<Self> {
        let text = switchyard_config::text_of(saved).context("it is not text; save it as UTF-8")?;
        Ok(serde_saphyr::from_str::<Option<_>>(&text)?.unwrap_or_default())
    }

    pub(crate) fn save(&self) -> Result<()> {
        let path = std::path::absolute(path().context("there is no home folder; name a file in SWITCHYARD_CONTEXTS")?)?;
        let write = || {
            fs::create_dir_all(path.with_file_name(""))?;
            if path.exists() {
                // One that cannot be read was loaded as empty, and must not be replaced by that.
                fs::File::open(&path)?;
            }
            anyhow::Ok(Draft::holding(&path, serde_saphyr::to_string(self)?.as_bytes())?.replace()?)
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }

    pub(crate) fn get(&self, name: &str) -> Result<&Way> {
        self.contexts
            .get(name)
            .ok_or_else(|| misuse(format!("there is no context named {name}; `switchyardctl context list` shows them")))
    }
}
