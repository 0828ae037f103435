//! Signatures over canonical JSON.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use ed25519_dalek::{Signer, SigningKey, VerifyingKey};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::PublicKey;

pub fn to_base64(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

pub fn from_base64(text: &str) -> Option<Vec<u8>> {
    URL_SAFE_NO_PAD.decode(text).ok()
}

pub(crate) fn verifies(key: &PublicKey, message: &str, signature: &[u8]) -> bool {
    let verify = || VerifyingKey::from_bytes(&key.0)?.verify_strict(message.as_bytes(), &signature.try_into()?);
    verify().is_ok()
}

/// Something of the authority record.
pub trait Signable: Serialize + Sized {
    /// Keeps a signature from passing for that of anything else.
    const CONTEXT: &'static str;

    fn signed_text(&self) -> String {
        switchyard_canonical::text_of(&json!({"context": Self::CONTEXT, "content": self}))
    }

    fn sign(self, key: &SigningKey) -> Signed<Self> {
        Signed { signature: to_base64(key.sign(self.signed_text().as_bytes()).to_bytes()), content: self }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Signed<T> {
    pub content: T,
    signature: String,
}

impl<T: Signable> Signed<T> {
    pub fn is_by(&self, key: &PublicKey) -> bool {
        from_base64(&self.signature).is_some_and(|signature| verifies(key, &self.content.signed_text(), &signature))
    }
}
