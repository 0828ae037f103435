//! Where a node is, and with what credentials to call it.

use std::{fmt, io, path::PathBuf};

use anyhow::{Result, anyhow, ensure};
use hyper::header::HeaderValue;
use switchyard_dial::{Remote, Stream};
use tokio::net::UnixStream;

use crate::Failure;

#[derive(Clone)]
pub struct Target {
    /// Routers of one cluster, or one socket. Never empty.
    pub(crate) addresses: Vec<Address>,
    pub(crate) authorization: Option<HeaderValue>,
}

#[derive(Clone)]
pub enum Address {
    Socket(PathBuf),
    Remote(Box<Remote>),
}

impl Target {
    pub fn new(addresses: Vec<Address>, token: Option<&str>) -> Result<Self> {
        ensure!(!addresses.is_empty(), "there is no address to call");
        let header =
            token.map(|token| HeaderValue::try_from(format!("Bearer {}", token.trim_start_matches('\u{feff}').trim())));
        let mut authorization = header.transpose().map_err(|_| anyhow!("the token holds a control character"))?;
        authorization.iter_mut().for_each(|header| header.set_sensitive(true));
        Ok(Self { addresses, authorization })
    }

    /// Puts the first address last, since another router may do better.
    pub fn rotate(&mut self) {
        self.addresses.rotate_left(1);
    }

    pub fn addresses(&self) -> &[Address] {
        &self.addresses
    }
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
