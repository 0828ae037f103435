//! A server on the adapter's network, named by a URL in its configuration. No redirect is ever followed.

use std::{fmt, path::Path};

use bytes::Bytes;
use http_body_util::Full;
use hyper::{HeaderMap, Method, Request, Response, body::Incoming, client::conn::http1, header::HOST};
use hyper_util::rt::TokioIo;
use switchyard_dial::{DialError, Remote, Stream};
use tokio_util::task::AbortOnDropHandle;
use url::{Position, Url};

/// No text quotes a URL's path or query, which may be a secret.
#[derive(Debug, thiserror::Error)]
pub enum ServerError {
    #[error("must be a URL that starts with {0}:// or {0}s://, without a user or a password")]
    Url(&'static str),
    #[error("needs root certificates, and this system has none; name the server's CA in `ca_file`")]
    NoRoots,
    #[error("TLS failed: {0}; check the URL's scheme and host, and `ca_file`")]
    Tls(String),
    #[error("{0}")]
    Dial(DialError),
    /// The request may have arrived.
    #[error("the request failed: {0}")]
    Http(#[from] hyper::Error),
    #[error("the request has a character that HTTP does not allow")]
    Request,
}

impl From<DialError> for ServerError {
    fn from(error: DialError) -> Self {
        match error {
            DialError::NoRoots => Self::NoRoots,
            DialError::Tls(cause) => Self::Tls(cause.to_string()),
            other => Self::Dial(other),
        }
    }
}

#[derive(Clone)]
pub struct Server {
    url: Url,
    remote: Remote,
}

/// Dropping it closes the connection.
pub struct Answer {
    pub response: Response<Incoming>,
    _connection: AbortOnDropHandle<Result<(), hyper::Error>>,
}

impl Server {
    /// `scheme` is `http` or `ws`, and its TLS form is taken too. That trusts `ca_file`, or else the system's roots.
    pub fn new(url: &str, scheme: &'static str, ca_file: Option<&Path>) -> Result<Self, ServerError> {
        let is_plain = |url: &Url| url.username().is_empty() && url.password().is_none();
        let url = Url::parse(url.trim()).ok().filter(is_plain).ok_or(ServerError::Url(scheme))?;
        let tls = url.scheme().strip_prefix(scheme).filter(|rest| ["", "s"].contains(rest));
        let (tls, host) = (tls.ok_or(ServerError::Url(scheme))?, &url[Position::BeforeHost..Position::AfterPort]);
        match Remote::allowing_plain_text(&format!("http{tls}://{host}"), ca_file) {
            Err(DialError::BadUrl(_)) => Err(ServerError::Url(scheme)),
            remote => Ok(Self { remote: remote?, url }),
        }
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    pub async fn connect(&self) -> Result<Box<dyn Stream>, ServerError> {
        Ok(self.remote.connect().await?)
    }

    /// On a connection of its own. `below` is added to the URL's path; if it is empty, the URL is called as it is.
    pub async fn request(
        &self,
        method: Method,
        below: &str,
        mut headers: HeaderMap,
        body: Bytes,
    ) -> Result<Answer, ServerError> {
        let target = match below {
            "" => self.url[Position::BeforePath..Position::AfterQuery].to_owned(),
            _ => [self.url.path().trim_end_matches('/'), below].concat(),
        };
        headers.insert(HOST, self.remote.authority().parse().map_err(|_| ServerError::Request)?);
        let request = Request::builder().method(method).uri(target).body(Full::new(body));
        let mut request = request.map_err(|_| ServerError::Request)?;
        *request.headers_mut() = headers;
        let (mut sender, connection) = http1::handshake(TokioIo::new(self.connect().await?)).await?;
        let _connection = AbortOnDropHandle::new(tokio::spawn(connection));
        Ok(Answer { response: sender.send_request(request).await?, _connection })
    }
}

/// Its scheme, host and port.
impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url[..Position::AfterPort])
    }
}
