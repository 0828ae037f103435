//! Where NATS is, and how to be let in. The client reads hosts from a URL but not credentials.

use std::{
    io,
    path::{Path, PathBuf},
};

use async_nats::{ConnectOptions, ServerAddr};
use percent_encoding::percent_decode_str;
use tokio::io::AsyncReadExt;

use crate::Error;

pub struct NatsFiles {
    pub ca: Option<PathBuf>,
    /// A client certificate and its key.
    pub certificate: Option<(PathBuf, PathBuf)>,
    pub credentials: Option<PathBuf>,
}

impl NatsFiles {
    pub(crate) async fn apply(self, mut options: ConnectOptions) -> Result<ConnectOptions, Error> {
        // The client reads these at each connection, where one that it cannot use would look like an outage.
        for path in self.ca.iter().chain(self.certificate.iter().flat_map(|(cert, key)| [cert, key])) {
            check_pem(path).await.map_err(|cause| Error::File { path: path.clone(), cause })?;
        }
        if let Some(ca) = self.ca {
            options = options.add_root_certificates(ca).require_tls(true);
        }
        if let Some((cert, key)) = self.certificate {
            options = options.add_client_certificate(cert, key).require_tls(true);
        }
        match self.credentials {
            Some(path) => options.credentials_file(&path).await.map_err(|cause| Error::File { path, cause }),
            None => Ok(options),
        }
    }
}

async fn check_pem(path: &Path) -> io::Result<()> {
    match tokio::fs::File::open(path).await?.read_u8().await {
        Ok(0xef | 0xfe | 0xff) => Err(io::Error::other("it has a byte order mark; save it as UTF-8 without one")),
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(io::Error::other("it is empty")),
        read => read.map(drop),
    }
}

/// As in NATS's own tools: commas separate servers, and a user without a password is a token.
pub(crate) fn parse(urls: &str) -> Option<(Vec<ServerAddr>, ConnectOptions)> {
    let servers: Vec<ServerAddr> = urls.split(',').map(|url| url.trim().parse().ok()).collect::<Option<_>>()?;
    let decoded = |text: &str| percent_decode_str(text).decode_utf8().ok().map(String::from);
    let options = match servers.iter().find_map(|server| Some((server.username()?, server.password()))) {
        Some((user, Some(password))) => ConnectOptions::with_user_and_password(decoded(user)?, decoded(password)?),
        Some((token, None)) => ConnectOptions::with_token(decoded(token)?),
        None => ConnectOptions::new(),
    };
    Some((servers, options))
}
