//! Where the node is, and how to get a byte stream to it.

use std::{io, path::PathBuf};

use hyper::{
    Request, StatusCode,
    header::{AUTHORIZATION, CONNECTION, HOST, UPGRADE},
};
use hyper_util::rt::TokioIo;
use switchyard_dial::{DialError, Remote, Stream, read_token};
use switchyard_plugin_protocol::{UPGRADE_TOKEN, env};
use tokio::net::UnixStream;

const URL: &str = "SWITCHYARD_URL";
const TOKEN: &str = "SWITCHYARD_TOKEN";
const TOKEN_FILE: &str = "SWITCHYARD_TOKEN_FILE";
const CA_FILE: &str = "SWITCHYARD_CA_FILE";

pub enum Target {
    /// The adapter's socket on a node of this machine.
    Socket(PathBuf),
    /// The admin listeners of routers, tried in turn.
    Routers { routers: Vec<Remote>, token: Token },
}

pub enum Token {
    Text(String),
    /// Read for each connection, so that it can be replaced without a restart.
    File(PathBuf),
}

#[derive(Debug, thiserror::Error)]
pub enum TargetError {
    #[error("no node to attach to: set {} to a node's plugin socket, or {URL} to a router's URL", env::SOCKET)]
    Missing,
    #[error("{URL} needs exactly one of {TOKEN} and {TOKEN_FILE}")]
    NoToken,
    #[error(transparent)]
    Dial(#[from] DialError),
    #[error("cannot connect to {}: {cause}", path.display())]
    Socket { path: PathBuf, cause: io::Error },
    #[error("the adapter's name or its token holds a character that HTTP does not allow")]
    Request,
    #[error("the request to attach failed: {0}")]
    Http(#[from] hyper::Error),
    #[error("the router answered {status}{}", remedy(*status))]
    Status { status: StatusCode },
}

fn remedy(status: StatusCode) -> &'static str {
    match status {
        StatusCode::UNAUTHORIZED => "; check the token",
        StatusCode::FORBIDDEN => "; the token is not this adapter's",
        StatusCode::NOT_FOUND => "; is an Adapter of this name applied and enabled?",
        _ => "",
    }
}

pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

impl Target {
    /// The socket wins over `SWITCHYARD_URL`, which a shell may hold for `switchyardctl`.
    pub fn from_env() -> Result<Self, TargetError> {
        if let Some(path) = variable(env::SOCKET) {
            return Ok(Self::Socket(path.into()));
        }
        Self::routers_from_env()
    }

    /// The routers that `SWITCHYARD_URL` names, whether or not there is a socket.
    pub fn routers_from_env() -> Result<Self, TargetError> {
        let urls = variable(URL).ok_or(TargetError::Missing)?;
        let token = match (variable(TOKEN), variable(TOKEN_FILE).map(PathBuf::from)) {
            (Some(text), None) => Token::Text(text.trim().to_owned()),
            (None, Some(path)) => read_token(&path).map(|_| Token::File(path))?,
            _ => return Err(TargetError::NoToken),
        };
        let ca_file = variable(CA_FILE).map(PathBuf::from);
        let urls = urls.split(',').filter(|url| !url.trim().is_empty());
        let routers = urls.map(|url| Remote::new(url, ca_file.as_deref())).collect::<Result<Vec<_>, _>>()?;
        if routers.is_empty() { Err(TargetError::Missing) } else { Ok(Self::Routers { routers, token }) }
    }

    /// How many places there are to try.
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Socket(_) => 1,
            Self::Routers { routers, .. } => routers.len().max(1),
        }
    }

    pub(crate) fn describe(&self, place: usize) -> String {
        match self {
            Self::Socket(path) => path.display().to_string(),
            Self::Routers { routers, .. } => routers.get(place).map(Remote::to_string).unwrap_or_default(),
        }
    }

    pub(crate) async fn connect(&self, place: usize, name: &str) -> Result<Box<dyn Stream>, TargetError> {
        match self {
            Self::Socket(path) => match UnixStream::connect(path).await {
                Ok(stream) => Ok(Box::new(stream)),
                Err(cause) => Err(TargetError::Socket { path: path.clone(), cause }),
            },
            Self::Routers { routers, token } => {
                attach(routers.get(place).ok_or(TargetError::Missing)?, token, name).await
            }
        }
    }
}

async fn attach(router: &Remote, token: &Token, name: &str) -> Result<Box<dyn Stream>, TargetError> {
    let token = match token {
        Token::Text(text) => text,
        Token::File(path) => &read_token(path)?,
    };
    let request = Request::get(router.path(&format!("/v1/adapters/{name}/attach")))
        .header(HOST, router.authority())
        .header(CONNECTION, "upgrade")
        .header(UPGRADE, UPGRADE_TOKEN)
        .header(AUTHORIZATION, format!("Bearer {token}"))
        .body(String::new())
        .map_err(|_| TargetError::Request)?;
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(router.connect().await?)).await?;
    let upgrade = async {
        let response = sender.send_request(request).await?;
        match response.status() {
            StatusCode::SWITCHING_PROTOCOLS => Ok(hyper::upgrade::on(response).await?),
            status => Err(TargetError::Status { status }),
        }
    };
    let (upgraded, ()) = tokio::try_join!(upgrade, async { Ok(connection.with_upgrades().await?) })?;
    Ok(Box::new(TokioIo::new(upgraded)))
}
