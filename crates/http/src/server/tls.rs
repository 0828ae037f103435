//! The admin listener's certificate, which can be renewed without a restart.

use std::{fmt::Display, path::Path, sync::Arc, time::Duration};

use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio::{fs::File, io::AsyncReadExt, sync::watch};
use tokio_rustls::TlsAcceptor;

use super::{BindError, TlsFiles};

const CHECK_INTERVAL: Duration = Duration::from_secs(5);
const MAX_PEM_BYTES: u64 = 1 << 20;

pub(super) struct Tls {
    files: TlsFiles,
    current: watch::Sender<Identity>,
}

struct Identity {
    chain: Vec<CertificateDer<'static>>,
    acceptor: TlsAcceptor,
}

impl Tls {
    pub(super) async fn load(files: TlsFiles) -> Result<Self, BindError> {
        Ok(Self { current: watch::Sender::new(identity(&files).await?), files })
    }

    pub(super) fn acceptor(&self) -> TlsAcceptor {
        self.current.borrow().acceptor.clone()
    }

    pub(super) async fn follow_files(&self) {
        let mut was_broken = false;
        loop {
            tokio::time::sleep(CHECK_INTERVAL).await;
            let found = identity(&self.files).await;
            let is_news = std::mem::replace(&mut was_broken, found.is_err()) != found.is_err();
            match found {
                Ok(found) if found.chain != self.current.borrow().chain => {
                    self.current.send_replace(found);
                    tracing::info!("the admin listener has a new certificate");
                }
                Err(error) if is_news => tracing::warn!(%error, "the admin listener keeps its certificate"),
                _ => {}
            }
        }
    }
}

fn fault(path: &Path, cause: impl Display) -> BindError {
    BindError::Tls { path: path.to_owned(), cause: cause.to_string() }
}

async fn read(path: &Path) -> Result<Vec<u8>, BindError> {
    let mut pem = Vec::new();
    let file = File::open(path).await.map_err(|error| fault(path, error))?;
    file.take(MAX_PEM_BYTES).read_to_end(&mut pem).await.map_err(|error| fault(path, error))?;
    Ok(pem)
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is the one provider that we link")]
async fn identity(TlsFiles { cert, key }: &TlsFiles) -> Result<Identity, BindError> {
    let chain = CertificateDer::pem_slice_iter(&read(cert).await?).collect::<Result<Vec<_>, _>>().unwrap_or_default();
    if chain.is_empty() {
        return Err(fault(cert, "it holds no PEM certificate, or a damaged one"));
    }
    // The parser's error may quote a line of the key.
    let secret = PrivateKeyDer::from_pem_slice(&read(key).await?)
        .map_err(|_| fault(key, "it holds no unencrypted PEM private key"))?;
    let mut config = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain.clone(), secret))
        .map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => fault(key, format!("it is not the key of {}", cert.display())),
            rustls::Error::InvalidCertificate(_) => fault(cert, error),
            _ => fault(key, error),
        })?;
    config.alpn_protocols = vec![b"http/1.1".to_vec(), b"http/1.0".to_vec()];
    Ok(Identity { chain, acceptor: Arc::new(config).into() })
}
