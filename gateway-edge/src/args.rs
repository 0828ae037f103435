//! The command line, and where it says that the edge's files are.

use std::path::{Path, PathBuf};

use clap::{CommandFactory, FromArgMatches, error::ErrorKind, parser::ValueSource};
use switchyard_model::{Settings, layout::CONFIG_FOLDER};
use switchyard_node::{BackupVerb, ListenArgs};

const SYSTEM_CONFIG: &str = "/etc/switchyard-edge";

/// Bridges a site's radios, and links them to a backbone
#[derive(clap::Parser)]
#[command(name = "switchyard-edge", version)]
pub(crate) struct Args {
    #[command(subcommand)]
    pub(crate) verb: Option<Verb>,
    #[command(flatten)]
    pub(crate) places: Places,
    #[command(flatten)]
    pub(crate) run: RunArgs,
}

#[derive(clap::Subcommand)]
#[expect(clippy::large_enum_variant, reason = "there is one")]
pub(crate) enum Verb {
    /// Spend an invite, and write the configuration that links this edge to its backbone
    Join {
        /// The invite, a file that holds it, or - for standard input. Other users can read a command line
        #[arg(value_name = "INVITE", default_value = "-")]
        invite: Vec<String>,
    },
    /// Run the node in the foreground; the default
    Run(RunArgs),
    /// Print the node id, and make the identity if there is none yet
    Id,
    #[command(flatten)]
    Backup(BackupVerb),
}

#[derive(clap::Args)]
pub(crate) struct Places {
    /// A relayfabric.yaml, a file of manifests, or a folder of them; may be repeated [default: /etc/switchyard-edge,
    /// or with another --data-dir, the folder config in it]
    #[arg(long, short, global = true, env = "SWITCHYARD_CONFIG", value_name = "PATH")]
    pub(crate) config: Vec<PathBuf>,
    /// Holds the sockets and the store [default: node.data_dir, or /var/lib/relayfabric]
    #[arg(long, global = true, env = "SWITCHYARD_DATA_DIR", value_name = "DIR")]
    pub(crate) data_dir: Option<PathBuf>,
    /// Holds the keys [default: the data directory]
    #[arg(long, global = true, env = "SWITCHYARD_KEYS_DIR", value_name = "DIR")]
    pub(crate) keys_dir: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(crate) struct RunArgs {
    /// Check the configuration and exit
    #[arg(long)]
    pub(crate) check_config: bool,
    #[command(flatten)]
    pub(crate) listeners: ListenArgs,
}

impl Args {
    /// Exits on misuse. A flag of `run` in front of a verb is one, since it would be ignored.
    pub(crate) fn read() -> Self {
        let matches = Self::command().get_matches();
        let is_typed = |id| matches.value_source(id) == Some(ValueSource::CommandLine);
        if matches.subcommand().is_some() && (is_typed("check_config") || is_typed("ListenArgs")) {
            let message = "--check-config and the listeners' flags go after `run`";
            Self::command().error(ErrorKind::ArgumentConflict, message).exit();
        }
        Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
    }
}

impl Places {
    /// A second edge on a machine must not read the installed one's files, or add to them.
    pub(crate) fn config_paths(&self) -> Vec<PathBuf> {
        match &self.data_dir {
            _ if !self.config.is_empty() => self.config.clone(),
            Some(dir) if *dir != Settings::default().data_dir => vec![dir.join(CONFIG_FOLDER)],
            _ => vec![SYSTEM_CONFIG.into()],
        }
    }

    pub(crate) fn data_dir(&self, settings: &Settings) -> PathBuf {
        self.data_dir.as_ref().unwrap_or(&settings.data_dir).clone()
    }

    pub(crate) fn keys_dir<'a>(&'a self, data_dir: &'a Path) -> &'a Path {
        self.keys_dir.as_deref().unwrap_or(data_dir)
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[test]
    fn only_the_usual_data_directory_goes_with_the_systems_configuration() {
        let paths = |flags: &[&str]| Args::parse_from([&["edge", "id"], flags].concat()).places.config_paths();
        assert_eq!(paths(&[]), [Path::new(SYSTEM_CONFIG)]);
        assert_eq!(paths(&["--data-dir", "/var/lib/relayfabric/"]), [Path::new(SYSTEM_CONFIG)]);
        assert_eq!(paths(&["--data-dir", "d"]), [Path::new("d/config")]);
        assert_eq!(paths(&["--data-dir", "d", "-c", "a.yaml"]), [Path::new("a.yaml")]);
    }
}
