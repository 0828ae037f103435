//! Which node to talk to, and with what credentials.

use std::{
    env, fmt,
    path::{Path, PathBuf},
};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use switchyard_client::{Address, Target};
use switchyard_dial::{DialError, Remote, read_token};
use switchyard_model::layout::{ADMIN_SOCKET, PUBLIC_URL_FILE};

use crate::{args::Misuse, contexts::Contexts};

/// Where `switchyardd --dev` keeps its data.
const DEV_DATA_DIR: &str = "./.switchyard";
const SYSTEM_DATA_DIR: &str = "/var/lib/relayfabric";

// The variables are read here and not by clap, so that a flag for one way overrides a variable for the other.
#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub(crate) struct TargetArgs {
    /// A way to a node that `context set` has kept [env: SWITCHYARD_CONTEXT]
    #[arg(long, global = true, value_name = "NAME", conflicts_with_all = ["socket", "url"])]
    context: Option<String>,
    #[command(flatten)]
    way: Way,
}

#[derive(Clone, Default, clap::Args, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Way {
    /// The node's admin socket [env: SWITCHYARD_SOCKET] [default: admin.sock in SWITCHYARD_DATA_DIR, else in
    /// ./.switchyard if there is such a folder, else in /var/lib/relayfabric]
    #[arg(long, global = true, value_name = "PATH")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) socket: Option<PathBuf>,
    /// A router's admin listener; of several with commas between, the first that answers [env: SWITCHYARD_URL]
    #[arg(long, global = true)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) url: Option<String>,
    /// A file with the token for --url [env: SWITCHYARD_TOKEN_FILE, or the token itself in SWITCHYARD_TOKEN]
    #[arg(long, global = true, value_name = "FILE")]
    #[serde(skip_serializing_if = "Option::is_none")]
    token_file: Option<PathBuf>,
    /// The authorities to trust for --url, instead of the system's [env: SWITCHYARD_CA_FILE]; or for a dead drop's
    /// --store-url [env: SWITCHYARD_DROP_CA_FILE]
    #[arg(long, global = true, value_name = "FILE")]
    #[serde(skip_serializing_if = "Option::is_none")]
    ca_file: Option<PathBuf>,
    /// A client certificate for --url, as PEM [env: SWITCHYARD_CLIENT_CERT]
    #[arg(long, global = true, value_name = "FILE")]
    #[serde(skip_serializing_if = "Option::is_none")]
    client_cert: Option<PathBuf>,
    /// Its private key, if that is not in the same file [env: SWITCHYARD_CLIENT_KEY]
    #[arg(long, global = true, value_name = "FILE")]
    #[serde(skip_serializing_if = "Option::is_none")]
    client_key: Option<PathBuf>,
}

impl Way {
    fn files(&mut self) -> [&mut Option<PathBuf>; 4] {
        [&mut self.token_file, &mut self.ca_file, &mut self.client_cert, &mut self.client_key]
    }

    fn names_a_node(&self) -> bool {
        self.socket.is_some() || self.url.is_some()
    }

    /// `token` is used if there is no file of one.
    fn target(mut self, token: Option<String>) -> Result<Target> {
        let has_files = self.files().iter().any(|file| file.is_some());
        let Some(urls) = &self.url else {
            if has_files {
                return Err(misuse(
                    "--token-file, --ca-file and a client's certificate go with --url; the socket needs none",
                ));
            }
            return Target::new(vec![Address::Socket(self.socket.unwrap_or_else(default_socket))], None);
        };
        if self.socket.is_some() {
            return Err(misuse("both a socket and a URL are set; choose one with --socket or --url"));
        }
        let dial = |url| match (self.client_cert.as_deref(), self.client_key.as_deref()) {
            (None, Some(_)) => Err(DialError::BadUrl("needs --client-cert beside --client-key")),
            (None, None) => Remote::new(url, self.ca_file.as_deref()),
            (Some(chain), key) => Remote::as_client(url, self.ca_file.as_deref(), (chain, key.unwrap_or(chain))),
        };
        let remote = |url| match dial(url) {
            Ok(remote) => Ok(Address::Remote(Box::new(remote))),
            Err(error @ (DialError::BadUrl(_) | DialError::PlainText)) => Err(misuse(error)),
            Err(error) => Err(error.into()),
        };
        let addresses = urls.split(',').map(remote).collect::<Result<_>>()?;
        let token = self.token_file.as_deref().map(read_token).transpose()?.or(token);
        Target::new(addresses, token.as_deref()).map_err(misuse)
    }
}

impl TargetArgs {
    /// The context that is asked for, or else the current one unless a variable names a node.
    fn context(&self) -> Result<Option<Way>> {
        let is_named = ["SWITCHYARD_SOCKET", "SWITCHYARD_URL", "SWITCHYARD_DATA_DIR"]
            .into_iter()
            .any(|name| variable(name).is_some());
        let asked = self.context.clone().or_else(|| variable("SWITCHYARD_CONTEXT"));
        if self.way.names_a_node() || asked.is_none() && is_named {
            return Ok(None);
        }
        let all = Contexts::load()?;
        asked.or(all.current.clone()).map(|name| all.get(&name).cloned()).transpose()
    }

    pub(crate) fn resolve(&self) -> Result<Target> {
        let mut way = self.way.clone();
        // No variable adds to a context, so a token that is meant for one node cannot reach another.
        let (mut rest, token) = match self.context()? {
            Some(context) => (context, None),
            None => (of_variables(), variable("SWITCHYARD_TOKEN")),
        };
        if !way.names_a_node() {
            (way.socket, way.url) = (rest.socket.take(), rest.url.take());
        }
        if way.url.is_some() {
            way.files().into_iter().zip(rest.files()).for_each(|(own, other)| *own = own.take().or(other.take()));
        }
        way.target(token)
    }

    /// What the flags say, with absolute paths, once it is known to be usable.
    pub(crate) fn into_kept_way(self) -> Result<Way> {
        let mut way = self.way;
        if !way.names_a_node() {
            return Err(misuse("give the context a --url or a --socket"));
        }
        way.socket = way.socket.map(std::path::absolute).transpose()?;
        for file in way.files().into_iter().flatten() {
            *file = std::path::absolute(&file)?;
        }
        way.clone().target(None).map(|_| way)
    }

    pub(crate) fn or_socket(mut self, socket: PathBuf) -> Self {
        if !self.names_a_node() {
            self.way.socket = Some(socket);
        }
        self
    }

    /// By a flag. A variable may have been set for other verbs.
    pub(crate) fn names_a_node(&self) -> bool {
        self.way.names_a_node() || self.context.is_some()
    }

    /// The one flag that means anything to a device of ephemeral signals, which knows its own station.
    pub(crate) fn for_device(&self) -> Result<Option<&Path>> {
        if self.names_a_node() || self.way.token_file.is_some() || self.way.client_cert.is_some() {
            return Err(misuse(
                "--socket, --url, --context and their credentials are for the admin API, and not for a device",
            ));
        }
        Ok(self.way.ca_file.as_deref())
    }

    /// What these flags mean to a verb that calls a public dead drop, which gets no token.
    pub(crate) fn for_public_verb(self) -> Result<PublicTarget> {
        let Self { context, way } = self;
        if way.url.is_some() || way.token_file.is_some() || way.client_cert.is_some() || context.is_some() {
            return Err(misuse(
                "--url, --context and their credentials are for the admin API; name a dead drop with --store-url",
            ));
        }
        // Whoever has set a URL for the admin API does not mean a node on this machine.
        let socket = way.socket.or_else(|| {
            let usual = || variable("SWITCHYARD_SOCKET").map_or_else(default_socket, PathBuf::from);
            variable("SWITCHYARD_URL").is_none().then(usual)
        });
        Ok(PublicTarget { url_file: socket.map(|socket| socket.with_file_name(PUBLIC_URL_FILE)), ca_file: way.ca_file })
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
    Path::new(variable("SWITCHYARD_DATA_DIR").as_deref().unwrap_or(usual)).join(ADMIN_SOCKET)
}

fn of_variables() -> Way {
    let path = |name| variable(name).map(PathBuf::from);
    Way {
        socket: path("SWITCHYARD_SOCKET"),
        url: variable("SWITCHYARD_URL"),
        token_file: path("SWITCHYARD_TOKEN_FILE").filter(|_| variable("SWITCHYARD_TOKEN").is_none()),
        ca_file: path("SWITCHYARD_CA_FILE"),
        client_cert: path("SWITCHYARD_CLIENT_CERT"),
        client_key: path("SWITCHYARD_CLIENT_KEY"),
    }
}

pub(crate) fn variable(name: &str) -> Option<String> {
    env::var_os(name).filter(|value| !value.is_empty()).map(|value| value.to_string_lossy().into_owned())
}

pub(crate) fn misuse(message: impl fmt::Display) -> anyhow::Error {
    Misuse(message.to_string()).into()
}
