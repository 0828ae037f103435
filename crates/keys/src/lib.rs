//! The node's keys, and all that is derived from them: aliases, keyed hashes and encryption at rest.
//!
//! The keys live in files and never in the store, so a copy of the database gives away no content and no sender.

pub mod context;
mod envelope;
mod files;
mod passage;

use std::{fmt, path::Path};

use chacha20poly1305::{
    XChaCha20Poly1305, XNonce,
    aead::{AeadInOut, KeyInit},
};
use ed25519_dalek::SigningKey;
use hmac::{Hmac, Mac};
use sha2::Sha256;

use crate::files::KeyBytes;
pub use crate::files::{KeyError, KeyFile};

type HmacSha256 = Hmac<Sha256>;

/// A sealed value is this byte, a random nonce, the ciphertext and its tag.
const SEAL_FORMAT: u8 = 1;
const NONCE_BYTES: usize = 24;
const TAG_BYTES: usize = 16;
const SEAL_HEADER_BYTES: usize = 1 + NONCE_BYTES;

/// A sealed value is damaged, was sealed for another purpose or under another key, or has a newer format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("a stored value cannot be opened with this node's storage key")]
pub struct Unreadable;

pub struct Keys {
    alias: HmacSha256,
    index: HmacSha256,
    storage: XChaCha20Poly1305,
    /// Those that only decrypt.
    other_storage: Vec<XChaCha20Poly1305>,
    storage_fingerprints: Vec<String>,
    identity: SigningKey,
    node_id: String,
    reference_sealing: KeyBytes,
    fingerprints: Vec<(KeyFile, String)>,
}

impl fmt::Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Keys").field("node_id", &self.node_id).finish_non_exhaustive()
    }
}

impl Keys {
    /// Reads the keys in `dir`. A missing one is generated only if `may_create` allows it.
    pub fn load(dir: &Path, may_create: impl Fn(KeyFile) -> bool) -> Result<Self, KeyError> {
        let mut keys = Self::from_source(|file| file.read_or_create(dir, may_create(file)))?;
        match KeyFile::Sealed.read_or_create(dir, false) {
            Err(KeyError::Missing(_)) => {}
            imported => keys.reference_sealing = imported?.0,
        }
        Ok(keys)
    }

    fn from_source(read: impl Fn(KeyFile) -> Result<(KeyBytes, Vec<KeyBytes>), KeyError>) -> Result<Self, KeyError> {
        let mut fingerprints = Vec::new();
        let mut key = |file: KeyFile| {
            let (key, _) = read(file)?;
            fingerprints.push((file, fingerprint(&key)));
            Ok::<_, KeyError>(key)
        };
        let (alias, index) = (hmac(&*key(KeyFile::Alias)?), hmac(&*key(KeyFile::Index)?));
        let (first, others) = read(KeyFile::Storage)?;
        let cipher = |key: &KeyBytes| XChaCha20Poly1305::new((&**key).into());
        let (storage, other_storage) = (cipher(&first), others.iter().map(cipher).collect());
        let storage_fingerprints = [&first].into_iter().chain(&others).map(|key| fingerprint(key)).collect();
        let identity = SigningKey::from_bytes(&*key(KeyFile::Node)?);
        let node_id = format!("rf:{}", hex::encode(identity.verifying_key().as_bytes()));
        let reference_sealing = hmac(identity.as_bytes()).chain_update("switchyard sealed.key").finalize().into_bytes();
        let reference_sealing = KeyBytes::new(reference_sealing.into());
        Ok(Self {
            alias,
            index,
            storage,
            other_storage,
            storage_fingerprints,
            identity,
            node_id,
            reference_sealing,
            fingerprints,
        })
    }

    pub fn identity(&self) -> &SigningKey {
        &self.identity
    }

    /// The X25519 secret that RelayFabric nodes seal to.
    pub fn reference_sealing_key(&self) -> &[u8; 32] {
        &self.reference_sealing
    }

    /// What the relay for ephemeral signals signs with. It follows from the identity, and shows nothing of it.
    pub fn station_key(&self) -> SigningKey {
        let secret = hmac(self.identity.as_bytes()).chain_update("switchyard station key").finalize().into_bytes();
        SigningKey::from_bytes(&KeyBytes::new(secret.into()))
    }

    pub fn node_id(&self) -> &str {
        &self.node_id
    }

    /// A value for each key but the storage keys, that shows whether two nodes have the same, and reveals nothing of it.
    pub fn fingerprints(&self) -> &[(KeyFile, String)] {
        &self.fingerprints
    }

    /// The same for the storage keys. The first is the one that encrypts.
    pub fn storage_fingerprints(&self) -> &[String] {
        &self.storage_fingerprints
    }

    /// The name under which a sender appears within `scope`, with `length` hex digits. With 4 and no `prefix`, it is the
    /// one that the reference implementation derives.
    pub fn alias(&self, adapter: &str, sender: &str, scope: &str, prefix: Option<&str>, length: u8) -> String {
        let mac = [adapter, "|", sender, "|", scope].iter().fold(self.alias.clone(), Mac::chain_update);
        let mac = mac.finalize().into_bytes();
        let mut alias = String::with_capacity(32);
        match prefix {
            Some(prefix) => alias.push_str(prefix),
            None => alias.extend(adapter.chars().take(4).map(|letter| letter.to_ascii_uppercase())),
        }
        alias.push('-');
        let digits = mac.iter().flat_map(|byte| [byte >> 4, byte & 0xf]).take(length.into());
        alias.extend(digits.filter_map(|digit| Some(char::from_digit(digit.into(), 16)?.to_ascii_uppercase())));
        alias
    }

    /// A keyed hash of a list of fields. Without the key, nobody can test a guess against it.
    pub fn digest(&self, parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> [u8; 16] {
        let mac = self.derive(parts);
        std::array::from_fn(|index| mac[index])
    }

    /// The whole of that hash, to serve as a key.
    pub fn derive(&self, parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> [u8; 32] {
        let mut mac = self.index.clone();
        for part in parts {
            mac.update(&(part.as_ref().len() as u64).to_be_bytes());
            mac.update(part.as_ref());
        }
        mac.finalize().into_bytes().into()
    }

    /// The first 64 bits of [`Keys::digest`].
    pub fn short_digest(&self, parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> u64 {
        (u128::from_be_bytes(self.digest(parts)) >> 64) as u64
    }

    /// Encrypts a value for the store. It opens only with the same `context`, so it cannot be moved to another row.
    pub fn seal(&self, context: &[u8], plaintext: &[u8]) -> Vec<u8> {
        let nonce: [u8; NONCE_BYTES] = rand::random();
        let mut sealed = Vec::with_capacity(SEAL_HEADER_BYTES + plaintext.len() + TAG_BYTES);
        sealed.push(SEAL_FORMAT);
        sealed.extend(nonce);
        sealed.extend(plaintext);
        let in_place = (&mut sealed[SEAL_HEADER_BYTES..]).into();
        #[expect(clippy::expect_used, reason = "the cipher refuses only values over 256 GiB")]
        let tag = self.storage.encrypt_inout_detached(&XNonce::from(nonce), context, in_place).expect("value fits");
        sealed.extend(tag);
        sealed
    }

    pub fn open(&self, context: &[u8], sealed: &[u8]) -> Result<Vec<u8>, Unreadable> {
        open_with(&self.storage, context, sealed).or_else(|_| self.open_with_others(context, sealed))
    }

    /// The value under the key that encrypts, or `None` if it is under that already.
    pub fn reseal(&self, context: &[u8], sealed: &[u8]) -> Result<Option<Vec<u8>>, Unreadable> {
        if open_with(&self.storage, context, sealed).is_ok() {
            return Ok(None);
        }
        Ok(Some(self.seal(context, &self.open_with_others(context, sealed)?)))
    }

    fn open_with_others(&self, context: &[u8], sealed: &[u8]) -> Result<Vec<u8>, Unreadable> {
        self.other_storage.iter().find_map(|key| open_with(key, context, sealed).ok()).ok_or(Unreadable)
    }
}

fn open_with(key: &XChaCha20Poly1305, context: &[u8], sealed: &[u8]) -> Result<Vec<u8>, Unreadable> {
    let Some((&SEAL_FORMAT, rest)) = sealed.split_first() else { return Err(Unreadable) };
    let (nonce, ciphertext) = rest.split_first_chunk::<NONCE_BYTES>().ok_or(Unreadable)?;
    let mut plaintext = ciphertext.to_vec();
    key.decrypt_in_place(nonce.into(), context, &mut plaintext).map_err(|_| Unreadable)?;
    Ok(plaintext)
}

fn fingerprint(key: &[u8; 32]) -> String {
    hex::encode(&hmac(key).chain_update("switchyard key fingerprint").finalize().into_bytes()[..16])
}

fn hmac(key: &[u8; 32]) -> HmacSha256 {
    #[expect(clippy::expect_used, reason = "HMAC takes a key of any length")]
    <HmacSha256 as hmac::KeyInit>::new_from_slice(key).expect("key fits")
}

#[cfg(test)]
mod tests {
    use super::*;

    pub(crate) fn keys_of(byte: u8) -> Keys {
        Keys::from_source(|_| Ok(([byte; 32].into(), Vec::new()))).unwrap()
    }

    #[test]
    fn aliases_and_node_ids_match_the_reference() {
        assert_eq!(keys_of(0x11).alias("src", "n1", "bench", None, 4), "SRC-17FA");
        assert!(keys_of(0x11).alias("meshtastic", "n1", "bench", None, 4).starts_with("MESH-"));
        assert_ne!(keys_of(0x11).alias("src", "n1", "other", None, 4), "SRC-17FA");
        let long = keys_of(0x11).alias("src", "n1", "bench", Some("Pas"), 9);
        assert!(long.starts_with("Pas-17FA") && long.len() == 13, "{long}");
        assert_eq!(keys_of(1).node_id(), "rf:8a88e3dd7409f195fd52db2d3cba5d72ca6709bf1d94121bf3748801b40f6f5c");
    }

    #[test]
    fn a_digest_depends_on_the_key_and_on_where_fields_end() {
        assert_eq!(keys_of(1).digest(["ab", "c"]), keys_of(1).digest(["ab", "c"]));
        assert_ne!(keys_of(1).digest(["ab", "c"]), keys_of(1).digest(["a", "bc"]));
        assert_ne!(keys_of(1).digest(["ab", "c"]), keys_of(2).digest(["ab", "c"]));
    }

    #[test]
    fn a_seal_opens_only_whole_in_its_place_and_under_its_key() {
        let keys = keys_of(1);
        let sealed = keys.seal(b"row 1", b"secret");
        assert_eq!(keys.open(b"row 1", &sealed).unwrap(), b"secret");
        assert_eq!(keys.open(b"row 2", &sealed), Err(Unreadable));
        assert_eq!(keys_of(2).open(b"row 1", &sealed), Err(Unreadable));
        for length in 0..sealed.len() {
            assert_eq!(keys.open(b"row 1", &sealed[..length]), Err(Unreadable));
        }
    }
}
