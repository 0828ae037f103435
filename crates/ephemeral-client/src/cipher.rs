//! A signal's plaintext, and its encryption under a key of its sender and its epoch.

use anyhow::{Context, Result, anyhow, ensure};
use mls_rs::{
    CipherSuiteProvider, CryptoProvider,
    mls_rs_codec::{MlsEncode, byte_vec},
};
use mls_rs_crypto_rustcrypto::RustCryptoProvider;
use serde_json::Value;
use switchyard_canonical as canonical;
use switchyard_ephemeral_protocol::{
    Basis, EncryptedPayload, Heading, Keying, Leaf, MAX_PLAINTEXT_BYTES, from_base64, to_base64,
};
use zeroize::Zeroizing;

use crate::mls::SUITE;

/// What a signal can be. No station learns which.
pub const KINDS: [&str; 5] = ["ak.presence", "ak.typing", "ak.receipt.read", "ak.call.signal", "ak.message.stream"];
pub(crate) const SEQUENCE: &str = "payload_sequence";

fn suite() -> Result<impl CipherSuiteProvider> {
    RustCryptoProvider::default().cipher_suite_provider(SUITE).context("the cipher suite is not built in")
}

/// ExpandWithLabel of RFC 9420, section 8.
fn sender_key(suite: &impl CipherSuiteProvider, root: &[u8], domain: &str) -> Result<Zeroizing<Vec<u8>>> {
    let mut info = (suite.aead_key_size() as u16).mls_encode_to_vec()?;
    byte_vec::mls_encode(&"MLS 1.0 ak.signal-v1", &mut info)?;
    byte_vec::mls_encode(&domain, &mut info)?;
    suite.kdf_expand(root, &info, suite.aead_key_size()).map_err(|error| anyhow!("{error:?}"))
}

/// The sequence number of a plaintext that has the right form.
pub(crate) fn sequence_of(plaintext: &Value) -> Result<u64> {
    let kind = plaintext["kind"].as_str().unwrap_or_default();
    ensure!(KINDS.contains(&kind), "a signal's kind is one of {}", KINDS.join(", "));
    canonical::check_strict(plaintext).map_err(|why| anyhow!("in a signal's content, {why}"))?;
    plaintext[SEQUENCE].as_u64().context("a signal has a payload_sequence")
}

/// The plaintext's sequence number is its nonce, so it must never have been used before.
pub(crate) fn seal(
    root: &[u8],
    sender: &Leaf,
    heading: &Heading,
    basis: &Basis,
    plaintext: &Value,
) -> Result<EncryptedPayload> {
    let (suite, text, mut nonce) = (suite()?, canonical::text_of(plaintext), [0; 12]);
    nonce[4..].copy_from_slice(&sequence_of(plaintext)?.to_be_bytes());
    ensure!(
        text.len() <= MAX_PLAINTEXT_BYTES,
        "a signal's content may have {MAX_PLAINTEXT_BYTES} bytes, and this has {}",
        text.len()
    );
    let (key, keying) = (sender_key(&suite, root, &sender.identity())?, Keying::new(basis, nonce));
    let sealed = suite.aead_seal(&key, text.as_bytes(), Some(keying.associated_data(heading).as_bytes()), &nonce);
    Ok(EncryptedPayload { ciphertext: to_base64(sealed.map_err(|error| anyhow!("{error:?}"))?), keying })
}

pub(crate) fn open(
    root: &[u8],
    sender: &Leaf,
    heading: &Heading,
    payload: &EncryptedPayload,
) -> Option<Zeroizing<Vec<u8>>> {
    let (suite, data) = (suite().ok()?, payload.keying.associated_data(heading));
    let (key, nonce) = (sender_key(&suite, root, &sender.identity()).ok()?, from_base64(&payload.keying.nonce)?);
    suite.aead_open(&key, &from_base64(&payload.ciphertext)?, Some(data.as_bytes()), &nonce).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_senders_key_is_what_another_hkdf_derives() {
        let key = sender_key(&suite().unwrap(), &[1; 32], &"d".repeat(70)).unwrap();
        assert_eq!(hex::encode(key), "0de751e869ddee0c02ba15b0ae586866");
    }
}
