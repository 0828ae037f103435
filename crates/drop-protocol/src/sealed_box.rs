//! libsodium's sealed box, to the X25519 form of an ed25519 key.

use crypto_box::{PublicKey, SecretKey, aead::OsRng};
use ed25519_dalek::{SigningKey, VerifyingKey};

/// What sealing adds: a key of its own, and a tag.
pub const SEALED_BOX_OVERHEAD: usize = crypto_box::SEALBYTES;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("anyone could open what is sealed to this key, so it is no real ed25519 public key")]
pub struct UnusableKey;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the payload is not a sealed box for this key")]
pub struct Unopenable;

pub fn seal(recipient: &VerifyingKey, plaintext: &[u8]) -> Result<Vec<u8>, UnusableKey> {
    if recipient.is_weak() {
        return Err(UnusableKey);
    }
    PublicKey::from(recipient.to_montgomery().to_bytes()).seal(&mut OsRng, plaintext).map_err(|_| UnusableKey)
}

pub fn open(key: &SigningKey, sealed: &[u8]) -> Result<Vec<u8>, Unopenable> {
    SecretKey::from(key.to_scalar_bytes()).unseal(sealed).map_err(|_| Unopenable)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_recipient_opens_it() {
        let [recipient, other] = [1, 2].map(|byte| SigningKey::from_bytes(&[byte; 32]));
        let sealed = seal(&recipient.verifying_key(), b"hello").unwrap();
        assert_eq!(sealed.len(), 5 + SEALED_BOX_OVERHEAD);
        assert_eq!(open(&recipient, &sealed).unwrap(), b"hello");
        assert_eq!(open(&other, &sealed), Err(Unopenable));
        assert_eq!(open(&recipient, &sealed[..20]), Err(Unopenable));
        assert_eq!(seal(&VerifyingKey::from_bytes(&[0; 32]).unwrap(), b""), Err(UnusableKey));
    }
}
