//! TLS 1.3 in which both sides show their node key as a raw public key (RFC 7250). No clock or authority is involved.

use std::{
    io,
    sync::{Arc, OnceLock},
};

use ed25519_dalek::SigningKey;
use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, PeerIncompatible, SignatureScheme,
    client::{
        AlwaysResolvesClientRawPublicKeys, Resumption,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::ring::{default_provider, sign::any_eddsa_type},
    pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName, UnixTime},
    server::{
        AlwaysResolvesServerRawPublicKeys, NoServerSessionStorage,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
    sign::CertifiedKey,
    version::TLS13,
};
use switchyard_model::NodeId;
use zeroize::Zeroizing;

use crate::{Identity, identity::has_signed};

const ALPN: &[u8] = b"switchyard/1";
/// The DER in front of the 32 bytes of an Ed25519 key (RFC 8410), as a SubjectPublicKeyInfo and as PKCS #8.
const PUBLIC_PREFIX: &[u8] = b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00";
const PRIVATE_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

pub(crate) fn raw_key(key: &SigningKey) -> Result<CertifiedKey, Error> {
    let private = Zeroizing::new([PRIVATE_PREFIX, key.as_bytes()].concat());
    let public = [PUBLIC_PREFIX, key.verifying_key().as_bytes()].concat();
    Ok(CertifiedKey::new(vec![public.into()], any_eddsa_type(&PrivatePkcs8KeyDer::from(private.as_slice()))?))
}

pub(super) fn server(identity: &Identity) -> io::Result<QuicServerConfig> {
    let mut config = rustls::ServerConfig::builder_with_provider(Arc::new(default_provider()))
        .with_protocol_versions(&[&TLS13])
        .map_err(io::Error::other)?
        .with_client_cert_verifier(Arc::new(AnyNode))
        .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(identity.tls.clone())));
    config.alpn_protocols = vec![ALPN.to_vec()];
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    config.try_into().map_err(io::Error::other)
}

pub(super) fn client(identity: &Identity, verifier: Arc<OneNode>) -> io::Result<QuicClientConfig> {
    let mut config = rustls::ClientConfig::builder_with_provider(Arc::new(default_provider()))
        .with_protocol_versions(&[&TLS13])
        .map_err(io::Error::other)?
        .dangerous()
        .with_custom_certificate_verifier(verifier)
        .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(identity.tls.clone())));
    config.alpn_protocols = vec![ALPN.to_vec()];
    config.resumption = Resumption::disabled();
    config.enable_sni = false;
    config.try_into().map_err(io::Error::other)
}

/// The node at the other end of a completed handshake.
pub(super) fn peer(connection: &quinn::Connection) -> Option<NodeId> {
    let keys = connection.peer_identity()?.downcast::<Vec<CertificateDer<'static>>>().ok()?;
    named_node(keys.first()?, &[]).ok()
}

fn named_node(key: &[u8], chain: &[CertificateDer<'_>]) -> Result<NodeId, Error> {
    let key = key.strip_prefix(PUBLIC_PREFIX).filter(|_| chain.is_empty()).and_then(|key| key.try_into().ok());
    key.map(NodeId).ok_or(CertificateError::BadEncoding.into())
}

fn proven_node(message: &[u8], key: &[u8], signed: &DigitallySignedStruct) -> Result<NodeId, Error> {
    let node = named_node(key, &[])?;
    let is_proven = signed.scheme == SignatureScheme::ED25519 && has_signed(node, message, signed.signature());
    is_proven.then_some(node).ok_or(CertificateError::BadSignature.into())
}

/// The dialler's check. It fails the handshake before the dialler has shown its own key.
#[derive(Debug)]
pub(super) struct OneNode {
    expected: NodeId,
    impostor: OnceLock<NodeId>,
}

impl OneNode {
    pub(super) fn new(expected: NodeId) -> Self {
        Self { expected, impostor: OnceLock::new() }
    }

    pub(super) fn impostor(&self) -> Option<NodeId> {
        self.impostor.get().copied()
    }
}

impl ServerCertVerifier for OneNode {
    /// The key is compared once it is proven, so that an error never names a node that did not answer.
    fn verify_server_cert(
        &self,
        key: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        named_node(key, chain).map(|_| ServerCertVerified::assertion())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        key: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let node = proven_node(message, key, signed)?;
        if node != self.expected {
            self.impostor.get_or_init(|| node);
            return Err(CertificateError::ApplicationVerificationFailure.into());
        }
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Err(PeerIncompatible::Tls13RequiredForQuic.into())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ED25519]
    }

    fn requires_raw_public_keys(&self) -> bool {
        true
    }
}

/// The listener's check: any key that the dialler can sign with. Trust is decided after the handshake.
#[derive(Debug)]
struct AnyNode;

impl ClientCertVerifier for AnyNode {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        key: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        named_node(key, chain).map(|_| ClientCertVerified::assertion())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        key: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        proven_node(message, key, signed).map(|_| HandshakeSignatureValid::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Err(PeerIncompatible::Tls13RequiredForQuic.into())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ED25519]
    }

    fn requires_raw_public_keys(&self) -> bool {
        true
    }
}
