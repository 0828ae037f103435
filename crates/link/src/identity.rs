//! A node's key, in the forms that the two handshakes need.

use std::{fmt, sync::Arc};

use ed25519_dalek::{Signature, SigningKey, VerifyingKey};
use switchyard_model::NodeId;

use crate::{noise, quic};

/// What this node proves itself with. Make it once and clone it.
#[derive(Clone)]
pub struct Identity {
    node_id: NodeId,
    pub(crate) tls: Arc<rustls::sign::CertifiedKey>,
    pub(crate) noise: Arc<noise::StaticKey>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot prepare the node key for links: {0}")]
pub struct IdentityError(String);

impl IdentityError {
    pub(crate) fn new(cause: impl fmt::Display) -> Self {
        Self(cause.to_string())
    }
}

impl Identity {
    pub fn new(key: &SigningKey) -> Result<Self, IdentityError> {
        let node_id = NodeId(key.verifying_key().to_bytes());
        Ok(Self {
            node_id,
            tls: Arc::new(quic::raw_key(key).map_err(IdentityError::new)?),
            noise: Arc::new(noise::StaticKey::generate(key, node_id)?),
        })
    }

    pub fn node_id(&self) -> NodeId {
        self.node_id
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Identity").field(&self.node_id).finish()
    }
}

/// Strictly, which also refuses the weak keys that anybody can sign for.
pub(crate) fn has_signed(node: NodeId, message: &[u8], signature: &[u8]) -> bool {
    let verify = || VerifyingKey::from_bytes(&node.0)?.verify_strict(message, &Signature::from_slice(signature)?);
    verify().is_ok()
}
