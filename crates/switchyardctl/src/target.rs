//! Which node to talk to, and with what credentials.

use std::{
    env, fmt,
    path::{Path, PathBuf},
};

use anyhow::Result;
use switchyard_client::{Address, Target};
use switchyard_dial::{DialError, Remote, read_token};

use crate::args::Misuse;

/// Where `switchyardd --dev` keeps its data.
const DEV_DATA_DIR: &str = "./.switchyard";
const SYSTEM_DATA_DIR: &str = "/var/lib/relayfabric";

// The variables are read here and not by clap, so that a flag for one way overrides a variable for the other.
#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub(crate) struct TargetArgs {
    /// The node's admin socket [env: SWITCHYARD_SOCKET] [default: admin.sock in SWITCHYARD_DATA_DIR, else in
    /// ./.switchyard if there is such a folder, else in /var/lib/relayfabric]
    #[arg(long, global = true, value_name = "PATH")]
    socket: Option<PathBuf>,
    /// A router's admin listener; of several with commas between, the first that answers [env: SWITCHYARD_URL]
    #[arg(long, global = true)]
    url: Option<String>,
    /// A file with the token for --url [env: SWITCHYARD_TOKEN_FILE, or the token itself in SWITCHYARD_TOKEN]
    #[arg(long, global = true, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// The authorities to trust for --url, instead of the system's [env: SWITCHYARD_CA_FILE]; or for a dead drop's
    /// --store-url [env: SWITCHYARD_DROP_CA_FILE]
    #[arg(long, global = true, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

impl TargetArgs {
    pub(crate) fn resolve(&self) -> Result<Target> {
        let (socket, url) = match (self.socket.clone(), self.url.clone()) {
            (None, None) => (variable("SWITCHYARD_SOCKET").map(PathBuf::from), variable("SWITCHYARD_URL")),
            flags => flags,
        };
        let Some(urls) = url else {
            if self.token_file.is_some() || self.ca_file.is_some() {
                return Err(misuse("--token-file and --ca-file go with --url; the socket needs neither"));
            }
            return Target::new(vec![Address::Socket(socket.unwrap_or_else(default_socket))], None);
        };
        if socket.is_some() {
            return Err(misuse("both a socket and a URL are set; choose one with --socket or --url"));
        }
        let ca_file = self.ca_file.clone().or_else(|| variable("SWITCHYARD_CA_FILE").map(PathBuf::from));
        let remote = |url| match Remote::new(url, ca_file.as_deref()) {
            Ok(remote) => Ok(Address::Remote(Box::new(remote))),
            Err(error @ (DialError::BadUrl(_) | DialError::PlainText)) => Err(misuse(error)),
            Err(error) => Err(error.into()),
        };
        let addresses = urls.split(',').map(remote).collect::<Result<_>>()?;
        Target::new(addresses, token(self.token_file.clone())?.as_deref()).map_err(misuse)
    }

    /// By a flag. A variable may have been set for other verbs.
    pub(crate) fn names_a_node(&self) -> bool {
        self.socket.is_some() || self.url.is_some()
    }

    /// What these flags mean to a verb that calls a public dead drop, which gets no token.
    pub(crate) fn for_public_verb(self) -> Result<PublicTarget> {
        if self.url.is_some() || self.token_file.is_some() {
            return Err(misuse("--url and --token-file are for the admin API; name a dead drop with --store-url"));
        }
        // Whoever has set a URL for the admin API does not mean a node on this machine.
        let socket = self.socket.or_else(|| {
            let usual = || variable("SWITCHYARD_SOCKET").map_or_else(default_socket, PathBuf::from);
            variable("SWITCHYARD_URL").is_none().then(usual)
        });
        Ok(PublicTarget { url_file: socket.map(|socket| socket.with_file_name("public.url")), ca_file: self.ca_file })
    }
}

pub(crate) struct PublicTarget {
    /// Where a `--dev` node on this machine says what its public listener is.
    pub(crate) url_file: Option<PathBuf>,
    pub(crate) ca_file: Option<PathBuf>,
}

/// The folder decides, and not the socket in it: a command for a stopped `--dev` node must not reach the real one.
fn default_socket() -> PathBuf {
    let usual = if Path::new(DEV_DATA_DIR).is_dir() { DEV_DATA_DIR } else { SYSTEM_DATA_DIR };
    Path::new(variable("SWITCHYARD_DATA_DIR").as_deref().unwrap_or(usual)).join("admin.sock")
}

fn token(token_file: Option<PathBuf>) -> Result<Option<String>> {
    Ok(match (token_file, variable("SWITCHYARD_TOKEN"), variable("SWITCHYARD_TOKEN_FILE")) {
        (Some(path), ..) => Some(read_token(&path)?),
        (None, Some(token), _) => Some(token),
        (None, None, path) => path.map(|path| read_token(path.as_ref())).transpose()?,
    })
}

pub(crate) fn variable(name: &str) -> Option<String> {
    env::var_os(name).filter(|value| !value.is_empty()).map(|value| value.to_string_lossy().into_owned())
}

pub(crate) fn misuse(message: impl fmt::Display) -> anyhow::Error {
    Misuse(message.to_string()).into()
}
