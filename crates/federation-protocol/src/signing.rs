//! Ed25519 signatures. Each starts with a context, so that one made for one purpose serves no other.

use ed25519_dalek::{Signer, SigningKey, VerifyingKey};
use switchyard_model::NodeId;

use crate::Fault;

pub(crate) type Signature = [u8; 64];

pub fn node_id(key: &SigningKey) -> NodeId {
    NodeId(key.verifying_key().to_bytes())
}

pub(crate) fn sign(key: &SigningKey, parts: &[&[u8]]) -> Signature {
    key.sign(&parts.concat()).to_bytes()
}

pub(crate) fn verify(signer: NodeId, parts: &[&[u8]], signature: &[u8]) -> Result<(), Fault> {
    let key = VerifyingKey::from_bytes(&signer.0).map_err(|_| Fault::Forged)?;
    let signature = ed25519_dalek::Signature::from_slice(signature).map_err(|_| Fault::Forged)?;
    key.verify_strict(&parts.concat(), &signature).map_err(|_| Fault::Forged)
}
