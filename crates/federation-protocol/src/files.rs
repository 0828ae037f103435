//! Attachments travel ahead of their message, in chunks that its origin has signed the hashes of.

use chacha20poly1305::{
    XChaCha20Poly1305, XNonce,
    aead::{Aead, KeyInit},
};
use minicbor::{Decode, Encode};
use sha2::Digest;

use crate::{Fault, field::codec};

pub const CHUNK_BYTES: usize = 256 << 10;
const TAG_BYTES: usize = 16;
/// As it travels. A sealed chunk has a tag as well.
pub const MAX_CHUNK_BYTES: usize = CHUNK_BYTES + TAG_BYTES;

pub type Sha256 = [u8; 32];

pub fn sha256(bytes: &[u8]) -> Sha256 {
    sha2::Sha256::digest(bytes).into()
}

#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub struct FileDigest {
    /// Before any sealing.
    #[n(0)]
    pub size: u64,
    /// Of each chunk as it travels.
    #[cbor(n(1), with = "codec")]
    pub chunks: Vec<Sha256>,
}

impl FileDigest {
    pub fn is_whole(&self) -> bool {
        self.size.div_ceil(CHUNK_BYTES as u64) == self.chunks.len() as u64
    }

    /// Each chunk's length as it travels, and its hash.
    pub fn pieces(&self, is_sealed: bool) -> impl Iterator<Item = (usize, &Sha256)> {
        self.chunks.iter().enumerate().map(move |(index, hash)| {
            let rest = self.size.saturating_sub((index * CHUNK_BYTES) as u64);
            (rest.min(CHUNK_BYTES as u64) as usize + if is_sealed { TAG_BYTES } else { 0 }, hash)
        })
    }
}

/// Seals one file's chunks. The nonce is a chunk's number, so a key must never serve two contents.
#[derive(Clone, PartialEq, Eq, Encode, Decode)]
#[cbor(transparent)]
pub struct FileKey(#[cbor(n(0), with = "codec")] pub [u8; 32]);

fn nonce(index: usize) -> XNonce {
    let mut nonce = [0; 24];
    nonce[16..].copy_from_slice(&(index as u64).to_be_bytes());
    nonce.into()
}

impl FileKey {
    pub fn seal(&self, index: usize, chunk: &[u8]) -> Vec<u8> {
        // It fails only beyond 256 GiB.
        XChaCha20Poly1305::new((&self.0).into()).encrypt(&nonce(index), chunk).unwrap_or_default()
    }

    pub fn open(&self, index: usize, sealed: &[u8]) -> Result<Vec<u8>, Fault> {
        XChaCha20Poly1305::new((&self.0).into()).decrypt(&nonce(index), sealed).map_err(|_| Fault::Unopenable)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chunk_opens_only_in_its_own_place_and_has_the_length_that_its_digest_implies() {
        let (key, file) = (FileKey([1; 32]), FileDigest { size: CHUNK_BYTES as u64 + 2, chunks: vec![[0; 32]; 2] });
        let sealed = key.seal(1, b"ok");
        assert_eq!(key.open(1, &sealed).unwrap(), b"ok");
        assert_eq!(key.open(0, &sealed), Err(Fault::Unopenable));
        assert_eq!(file.pieces(true).map(|(length, _)| length).collect::<Vec<_>>(), [CHUNK_BYTES + 16, sealed.len()]);
        assert!(file.is_whole());
        assert!(!FileDigest { size: 2, ..file }.is_whole());
    }
}
