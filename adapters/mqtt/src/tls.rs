//! The files of an `mqtts://` connection.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use rustls::{
    ClientConfig,
    pki_types::{
        CertificateDer, PrivateKeyDer,
        pem::{self, PemObject},
    },
};
use switchyard_dial::{DialError, trusting};
use switchyard_text::read_pem;

pub(crate) struct TlsFiles {
    pub(crate) ca: Option<PathBuf>,
    /// A certificate chain and its key.
    pub(crate) identity: Option<(PathBuf, PathBuf)>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum TlsError {
    #[error("cannot use `{key}` {}: {cause}", path.display())]
    File { key: &'static str, path: PathBuf, cause: String },
    #[error("this system has no root certificates; name the broker's CA in `ca_file`")]
    NoRoots,
    #[error("`client_key_file` is not a usable key for `client_cert_file`: {0}")]
    Identity(rustls::Error),
    #[error(transparent)]
    Other(DialError),
}

impl TlsFiles {
    /// Called for each connection, so that a renewed certificate needs no restart.
    pub(crate) fn load(&self) -> Result<Arc<ClientConfig>, TlsError> {
        let builder = trusting(self.ca.as_deref()).map_err(|error| match error {
            DialError::CaFile { path, cause } => TlsError::File { key: "ca_file", path, cause },
            DialError::NoRoots => TlsError::NoRoots,
            other => TlsError::Other(other),
        })?;
        let Some((cert_file, key_file)) = &self.identity else { return Ok(Arc::new(builder.with_no_client_auth())) };
        let chain =
            read_chain(cert_file).map_err(|error| unusable("client_cert_file", cert_file, "certificate", error))?;
        let key = read_pem(key_file)
            .map_err(pem::Error::Io)
            .and_then(|text| PrivateKeyDer::from_pem_slice(&text))
            .map_err(|error| unusable("client_key_file", key_file, "private key without a passphrase", error))?;
        builder.with_client_auth_cert(chain, key).map(Arc::new).map_err(TlsError::Identity)
    }
}

fn read_chain(path: &Path) -> Result<Vec<CertificateDer<'static>>, pem::Error> {
    let chain =
        CertificateDer::pem_slice_iter(&read_pem(path).map_err(pem::Error::Io)?).collect::<Result<Vec<_>, _>>()?;
    if chain.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(chain) }
}

fn unusable(key: &'static str, path: &Path, wanted: &str, error: pem::Error) -> TlsError {
    let cause = match error {
        pem::Error::Io(cause) => cause.to_string(),
        // The parser's own text can quote a line of the key.
        _ => format!("it holds no PEM {wanted}"),
    };
    TlsError::File { key, path: path.to_owned(), cause }
}
