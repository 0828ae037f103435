//! Which node to talk to, and with what credentials.

use std::{
    env, fmt, io,
    path::{Path, PathBuf},
};

use anyhow::Result;
use hyper::header::HeaderValue;
use switchyard_dial::{DialError, Remote, Stream, read_token};
use tokio::net::UnixStream;

use crate::{args::Misuse, client::Failure};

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
    /// The authorities to trust for --url, instead of the system's [env: SWITCHYARD_CA_FILE]
    #[arg(long, global = true, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

pub(crate) struct Target {
    /// Routers of one cluster, or one socket.
    pub(crate) addresses: Vec<Address>,
    pub(crate) authorization: Option<HeaderValue>,
}

#[derive(Clone)]
pub(crate) enum Address {
    Socket(PathBuf),
    Remote(Box<Remote>),
}

impl TargetArgs {
    pub(crate) fn resolve(self) -> Result<Target> {
        let (socket, url) = match (self.socket, self.url) {
            (None, None) => (variable("SWITCHYARD_SOCKET").map(PathBuf::from), variable("SWITCHYARD_URL")),
            flags => flags,
        };
        let Some(urls) = url else {
            if self.token_file.is_some() || self.ca_file.is_some() {
                return Err(misuse("--token-file and --ca-file go with --url; the socket needs neither"));
            }
            return Ok(Target {
                addresses: vec![Address::Socket(socket.unwrap_or_else(default_socket))],
                authorization: None,
            });
        };
        if socket.is_some() {
            return Err(misuse("both a socket and a URL are set; choose one with --socket or --url"));
        }
        let ca_file = self.ca_file.or_else(|| variable("SWITCHYARD_CA_FILE").map(PathBuf::from));
        let remote = |url| match Remote::new(url, ca_file.as_deref()) {
            Ok(remote) => Ok(Address::Remote(Box::new(remote))),
            Err(error @ (DialError::BadUrl(_) | DialError::PlainText)) => Err(misuse(error)),
            Err(error) => Err(error.into()),
        };
        let addresses = urls.split(',').map(remote).collect::<Result<_>>()?;
        Ok(Target { addresses, authorization: authorization(self.token_file)? })
    }
}

/// The folder decides, and not the socket in it: a command for a stopped `--dev` node must not reach the real one.
fn default_socket() -> PathBuf {
    let usual = if Path::new(DEV_DATA_DIR).is_dir() { DEV_DATA_DIR } else { SYSTEM_DATA_DIR };
    Path::new(variable("SWITCHYARD_DATA_DIR").as_deref().unwrap_or(usual)).join("admin.sock")
}

fn authorization(token_file: Option<PathBuf>) -> Result<Option<HeaderValue>> {
    let token = match (token_file, variable("SWITCHYARD_TOKEN"), variable("SWITCHYARD_TOKEN_FILE")) {
        (Some(path), ..) => read_token(&path)?,
        (None, Some(token), _) => token,
        (None, None, Some(path)) => read_token(path.as_ref())?,
        (None, None, None) => return Ok(None),
    };
    let mut header = HeaderValue::try_from(format!("Bearer {}", token.trim()))
        .map_err(|_| misuse("the token holds a control character"))?;
    header.set_sensitive(true);
    Ok(Some(header))
}

fn variable(name: &str) -> Option<String> {
    env::var_os(name).filter(|value| !value.is_empty()).map(|value| value.to_string_lossy().into_owned())
}

fn misuse(message: impl fmt::Display) -> anyhow::Error {
    Misuse(message.to_string()).into()
}

impl Address {
    pub(crate) async fn connect(&self) -> Result<Box<dyn Stream>, Failure> {
        let cause = match self {
            Self::Remote(remote) => match remote.connect().await {
                Ok(stream) => return Ok(stream),
                Err(error) => error.to_string(),
            },
            Self::Socket(path) => match UnixStream::connect(path).await {
                Ok(stream) => return Ok(Box::new(stream)),
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    format!("{error}; run this as the node's user, or as root")
                }
                Err(error) => format!("{error}; start switchyardd, or name the node with --socket or --url"),
            },
        };
        Err(Failure::Unreachable { address: self.to_string(), cause })
    }

    /// The `Host` header, and the request's target.
    pub(crate) fn locate(&self, path: &str) -> (&str, String) {
        match self {
            Self::Socket(_) => ("localhost", path.to_owned()),
            Self::Remote(remote) => (remote.authority(), remote.path(path)),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Socket(path) => path.display().fmt(f),
            Self::Remote(remote) => remote.fmt(f),
        }
    }
}
