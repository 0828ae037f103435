//! The admin listener's certificate and its clients' authorities, which can be renewed without a restart.

use std::{fmt::Display, path::Path, sync::Arc, time::Duration};

use rustls::{
    RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use switchyard_api::Action;
use switchyard_engine::{Deed, Engine, NODE};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use super::{BindError, TlsFiles};

const CHECK_INTERVAL: Duration = Duration::from_secs(5);

pub(super) struct Tls {
    files: TlsFiles,
    current: watch::Sender<Identity>,
}

struct Identity {
    /// Its own, and its clients' authorities.
    certificates: [Vec<CertificateDer<'static>>; 2],
    acceptor: TlsAcceptor,
}

impl Tls {
    pub(super) async fn load(files: TlsFiles) -> Result<Self, BindError> {
        Ok(Self { current: watch::Sender::new(identity(&files).await?), files })
    }

    pub(super) fn acceptor(&self) -> TlsAcceptor {
        self.current.borrow().acceptor.clone()
    }

    pub(super) async fn follow_files(&self, engine: &Engine) {
        let mut was_broken = false;
        loop {
            tokio::time::sleep(CHECK_INTERVAL).await;
            let found = identity(&self.files).await;
            let is_news = std::mem::replace(&mut was_broken, found.is_err()) != found.is_err();
            match found {
                Ok(found) if found.certificates != self.current.borrow().certificates => {
                    self.current.send_replace(found);
                    let detail = "the admin listener has a new certificate, or new authorities for its clients";
                    engine.audit_soon(Deed::new(NODE, Action::SecretRotated, "TLS", detail));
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
    let owned = path.to_owned();
    let read = tokio::task::spawn_blocking(move || switchyard_text::read_pem(&owned)).await;
    read.map_err(|error| fault(path, error))?.map_err(|error| fault(path, error))
}

async fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, BindError> {
    let all = CertificateDer::pem_slice_iter(&read(path).await?).collect::<Result<Vec<_>, _>>().unwrap_or_default();
    if all.is_empty() { Err(fault(path, "it holds no PEM certificate, or a damaged one")) } else { Ok(all) }
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is the one provider that we link")]
async fn identity(TlsFiles { cert, key, client_ca, requires_client_cert }: &TlsFiles) -> Result<Identity, BindError> {
    let (chain, provider) = (certificates(cert).await?, Arc::new(rustls::crypto::ring::default_provider()));
    let (mut authorities, mut verifier) = (Vec::new(), WebPkiClientVerifier::no_client_auth());
    if let Some(path) = client_ca {
        authorities = certificates(path).await?;
        let mut roots = RootCertStore::empty();
        authorities.iter().try_for_each(|it| roots.add(it.clone())).map_err(|error| fault(path, error))?;
        let builder = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
        let builder = if *requires_client_cert { builder } else { builder.allow_unauthenticated() };
        verifier = builder.build().map_err(|error| fault(path, error))?;
    }
    // The parser's error may quote a line of the key.
    let secret = PrivateKeyDer::from_pem_slice(&read(key).await?)
        .map_err(|_| fault(key, "it holds no unencrypted PEM private key"))?;
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_client_cert_verifier(verifier).with_single_cert(chain.clone(), secret))
        .map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => fault(key, format!("it is not the key of {}", cert.display())),
            rustls::Error::InvalidCertificate(_) => fault(cert, error),
            _ => fault(key, error),
        })?;
    config.alpn_protocols = vec![b"http/1.1".to_vec(), b"http/1.0".to_vec()];
    Ok(Identity { certificates: [chain, authorities], acceptor: Arc::new(config).into() })
}
