//! Reaches a router, or another server. `switchyardctl` and remote adapters share these rules: TLS unless the router
//! is on loopback, and a certificate that is always checked.

use std::{
    fmt, io,
    net::IpAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use rustls::{
    ClientConfig, ConfigBuilder, RootCertStore,
    client::WantsClientCert,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
};
use switchyard_text::{read_credential, read_pem};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use tokio_rustls::TlsConnector;
use url::{Host, Position, Url};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

type TlsSettings = ConfigBuilder<ClientConfig, WantsClientCert>;

/// A connection, with or without TLS.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// Why a router cannot be reached. Each message is complete, and none quotes a URL, which may hold a password.
#[derive(Debug, thiserror::Error)]
pub enum DialError {
    #[error("the router's URL {0}; write it like https://router.example.org:8443")]
    BadUrl(&'static str),
    #[error("plain http would show the token to the network; use https://, or a loopback address")]
    PlainText,
    #[error("cannot use the CA file {}: {cause}", path.display())]
    CaFile { path: PathBuf, cause: String },
    #[error("cannot use {} as a client's certificate or key: {cause}", path.display())]
    Certificate { path: PathBuf, cause: String },
    #[error("this system has no root certificates; name the router's CA in SWITCHYARD_CA_FILE")]
    NoRoots,
    #[error("cannot use the token file {}: {cause}", path.display())]
    TokenFile { path: PathBuf, cause: String },
    #[error("{0}")]
    Connect(io::Error),
    #[error("TLS failed: {0}; check the URL's scheme and host, and SWITCHYARD_CA_FILE")]
    Tls(rustls::Error),
}

/// One router's admin listener.
#[derive(Clone)]
pub struct Remote {
    url: Url,
    host: String,
    port: u16,
    tls: Option<(TlsConnector, ServerName<'static>)>,
}

impl Remote {
    /// Trusts the certificates in `ca_file`, or without one, the system's.
    pub fn new(url: &str, ca_file: Option<&Path>) -> Result<Self, DialError> {
        Self::allowing_plain_text(url, ca_file)?.confidential()
    }

    /// The same, and it presents a certificate: a PEM chain, and its key.
    pub fn as_client(url: &str, ca_file: Option<&Path>, (chain, key): (&Path, &Path)) -> Result<Self, DialError> {
        let fault =
            |path: &Path, cause: &str| DialError::Certificate { path: path.to_owned(), cause: cause.to_owned() };
        let remote = Self::with_tls(url, || {
            let read = |path| read_pem(path).map_err(|error| fault(path, &error.to_string()));
            let certificates: Result<_, _> = CertificateDer::pem_slice_iter(&read(chain)?).collect();
            let certificates = certificates.map_err(|error| fault(chain, &error.to_string()))?;
            // The parser's error may quote a line of the key.
            let secret = PrivateKeyDer::from_pem_slice(&read(key)?)
                .map_err(|_| fault(key, "it is no readable, unencrypted PEM key"))?;
            trusting(ca_file)?
                .with_client_auth_cert(certificates, secret)
                .map_err(|error| fault(chain, &error.to_string()))
        })?;
        if remote.tls.is_some() {
            Ok(remote)
        } else {
            Err(DialError::BadUrl("must start with https:// to present a certificate"))
        }
    }

    /// As [`Remote::new`], but with plain http to any host. No token may be sent to it.
    pub fn allowing_plain_text(url: &str, ca_file: Option<&Path>) -> Result<Self, DialError> {
        Self::trusting(url, || trusting(ca_file))
    }

    /// As [`Remote::new`], for certificates that are in memory as PEM.
    pub fn with_authority(url: &str, pem: Option<&[u8]>) -> Result<Self, DialError> {
        Self::trusting(url, || trusting_pem(pem.map(|pem| (Path::new("ca.crt"), pem))))?.confidential()
    }

    fn confidential(self) -> Result<Self, DialError> {
        if self.tls.is_some() || self.is_loopback() { Ok(self) } else { Err(DialError::PlainText) }
    }

    fn trusting(url: &str, settings: impl FnOnce() -> Result<TlsSettings, DialError>) -> Result<Self, DialError> {
        Self::with_tls(url, || Ok(settings()?.with_no_client_auth()))
    }

    fn with_tls(url: &str, config: impl FnOnce() -> Result<ClientConfig, DialError>) -> Result<Self, DialError> {
        let url = Url::parse(url.trim()).map_err(|_| DialError::BadUrl("is malformed"))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(DialError::BadUrl("must start with https:// or http://"));
        }
        if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
            return Err(DialError::BadUrl("may not hold a user, a password or a query"));
        }
        let (Some(host), Some(port)) = (url.host(), url.port_or_known_default()) else {
            return Err(DialError::BadUrl("has no host"));
        };
        let host = match host {
            Host::Ipv6(address) => address.to_string(),
            other => other.to_string(),
        };
        let tls = if url.scheme() == "https" {
            let name = ServerName::try_from(host.clone()).map_err(|_| DialError::BadUrl("has a malformed host"))?;
            Some((Arc::new(config()?).into(), name))
        } else {
            None
        };
        Ok(Self { url, host, port, tls })
    }

    pub fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.host.parse().is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback())
    }

    /// The value of the `Host` header.
    pub fn authority(&self) -> &str {
        &self.url[Position::BeforeHost..Position::AfterPort]
    }

    /// `path` below the URL's own, for a router behind a proxy.
    pub fn path(&self, path: &str) -> String {
        [self.url.path().trim_end_matches('/'), path].concat()
    }

    pub async fn connect(&self) -> Result<Box<dyn Stream>, DialError> {
        let connecting = tokio::time::timeout(CONNECT_TIMEOUT, self.open());
        connecting.await.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into())).map_err(|error| {
            match error.get_ref().and_then(|inner| inner.downcast_ref::<rustls::Error>()) {
                Some(refusal) => DialError::Tls(refusal.clone()),
                None => DialError::Connect(error),
            }
        })
    }

    async fn open(&self) -> io::Result<Box<dyn Stream>> {
        let stream = TcpStream::connect((self.host.as_str(), self.port)).await?;
        stream.set_nodelay(true)?;
        Ok(match &self.tls {
            Some((connector, name)) => Box::new(connector.connect(name.clone(), stream).await?),
            None => Box::new(stream),
        })
    }
}

impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}{}", self.url.scheme(), self.authority(), self.path(""))
    }
}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Remote({self})")
    }
}

/// Reads a bearer token, without the white space or byte order mark that an editor leaves around it.
pub fn read_token(path: &Path) -> Result<String, DialError> {
    let fault = |cause: String| DialError::TokenFile { path: path.to_owned(), cause };
    let text = read_credential(path).map_err(|error| fault(error.to_string()))?;
    let token = text.trim();
    if token.is_empty() || token.contains(char::is_control) {
        return Err(fault("it must hold the token alone, on one line".to_owned()));
    }
    Ok(token.to_owned())
}

/// TLS settings that trust the certificates in `ca_file`, or without one, the system's. Adapters use them for their
/// backends too.
pub fn trusting(ca_file: Option<&Path>) -> Result<TlsSettings, DialError> {
    let Some(path) = ca_file else { return trusting_pem(None) };
    let pem = read_pem(path).map_err(|error| DialError::CaFile { path: path.to_owned(), cause: error.to_string() })?;
    trusting_pem(Some((path, &pem)))
}

fn trusting_pem(authority: Option<(&Path, &[u8])>) -> Result<TlsSettings, DialError> {
    let mut roots = RootCertStore::empty();
    if let Some((path, pem)) = authority {
        let fault = |cause: &dyn fmt::Display| DialError::CaFile { path: path.to_owned(), cause: cause.to_string() };
        for certificate in CertificateDer::pem_slice_iter(pem) {
            roots.add(certificate.map_err(|error| fault(&error))?).map_err(|error| fault(&error))?;
        }
        if roots.is_empty() {
            return Err(fault(&"it holds no PEM certificate"));
        }
    } else if roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs).0 == 0 {
        return Err(DialError::NoRoots);
    }
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is the one provider that we link")]
    let provider = rustls::crypto::ring::default_provider();
    let builder = ClientConfig::builder_with_provider(Arc::new(provider)).with_safe_default_protocol_versions();
    Ok(builder.map_err(DialError::Tls)?.with_root_certificates(roots))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_is_for_loopback_only() {
        for url in ["http://127.0.0.1:8080", "http://localhost", "http://[::1]:8080/"] {
            assert!(Remote::new(url, None).is_ok(), "{url}");
        }
        for url in ["http://192.0.2.1", "http://localhost.example", "http://127.0.0.1.example"] {
            assert!(matches!(Remote::new(url, None), Err(DialError::PlainText)), "{url}");
        }
    }

    #[test]
    fn a_path_prefix_is_kept_and_a_password_is_never_repeated() {
        let remote = Remote::new("http://[::1]:8080/yard/", None).unwrap();
        assert_eq!((remote.authority(), remote.path("/v1/status").as_str()), ("[::1]:8080", "/yard/v1/status"));
        let refusal = Remote::new("http://me:hunter2@localhost", None).unwrap_err().to_string();
        assert!(refusal.contains("password") && !refusal.contains("hunter2"), "{refusal}");
    }
}
