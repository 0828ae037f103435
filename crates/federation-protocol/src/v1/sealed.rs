//! RelayFabric's seal. Despite its name it is the NaCl box with XChaCha20, and it has no post-quantum half.

use crypto_box::{ChaChaBox, PublicKey, SecretKey, aead::Aead};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{Envelope, from_cbor, to_cbor};
use crate::Fault;

pub const ALGORITHM: &str = "x25519-xchacha20poly1305-v1";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sealed {
    pub alg: String,
    pub id: String,
    /// Unix seconds.
    pub expires_at: i64,
    #[serde(with = "serde_bytes")]
    pub epk: Vec<u8>,
    #[serde(with = "serde_bytes")]
    pub nonce: Vec<u8>,
    #[serde(with = "serde_bytes")]
    pub ct: Vec<u8>,
}

pub fn sealed_key_of(secret: &[u8; 32]) -> [u8; 32] {
    SecretKey::from(*secret).public_key().to_bytes()
}

fn encrypt(recipient: [u8; 32], ephemeral: [u8; 32], nonce: [u8; 24], plaintext: &[u8]) -> Option<Vec<u8>> {
    ChaChaBox::new(&recipient.into(), &ephemeral.into()).encrypt(&nonce.into(), plaintext).ok()
}

impl Sealed {
    /// `None` for a key of small order, to which anybody could open the seal.
    pub fn new(envelope: &Envelope, expires_at: i64, recipient: [u8; 32]) -> Option<Self> {
        let (id, ephemeral, nonce): (_, [u8; 32], [u8; 24]) = (envelope.id.to_string(), rand::random(), rand::random());
        // With such a key the shared secret is the same whatever the other half.
        if encrypt(recipient, ephemeral, nonce, b"")? == encrypt([0; 32], ephemeral, nonce, b"")? {
            return None;
        }
        let ct = encrypt(recipient, ephemeral, nonce, &to_cbor(&(ByteBuf::from(to_cbor(envelope)), &id, expires_at)))?;
        let epk = sealed_key_of(&ephemeral).to_vec();
        Some(Self { alg: ALGORITHM.to_owned(), id, expires_at, epk, nonce: nonce.to_vec(), ct })
    }

    /// The envelope's signatures are yet to be checked.
    pub fn open(&self, secret: &[u8; 32]) -> Result<Envelope, Fault> {
        let ephemeral = PublicKey::from_slice(&self.epk).ok().filter(|_| self.alg == ALGORITHM);
        let (ephemeral, nonce) = ephemeral.zip(<[u8; 24]>::try_from(&*self.nonce).ok()).ok_or(Fault::Unopenable)?;
        let plaintext = ChaChaBox::new(&ephemeral, &(*secret).into()).decrypt(&nonce.into(), &*self.ct);
        let (envelope, id, expires_at): (ByteBuf, String, i64) = from_cbor(&plaintext.map_err(|_| Fault::Unopenable)?)?;
        let envelope: Envelope = from_cbor(&envelope)?;
        let is_as_labelled = id == self.id && expires_at == self.expires_at && id.parse() == Ok(envelope.id);
        is_as_labelled.then_some(envelope).ok_or(Fault::Unopenable)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::v1::envelope::tests::vector;

    #[test]
    fn the_references_vector_is_reproduced() {
        let (recipient, ephemeral) = (sealed_key_of(&[3; 32]), sealed_key_of(&[4; 32]));
        assert_eq!(hex::encode(recipient), "5dfedd3b6bd47f6fa28ee15d969d5bb0ea53774d488bdaf9df1c6e0124b3ef22");
        assert_eq!(hex::encode(ephemeral), "ac01b2209e86354fb853237b5de0f4fab13c7fcbf433a61c019369617fecf10b");
        let ciphertext = encrypt(recipient, [4; 32], [5; 24], b"ok").unwrap();
        assert_eq!(hex::encode(ciphertext), "3a81a20843d02aac20c03ffd2f110f71c21f");
    }

    #[test]
    fn a_seal_opens_only_with_its_key_and_under_its_own_label() {
        let sealed = Sealed::new(&vector(), 5, sealed_key_of(&[3; 32])).unwrap();
        assert!(sealed.open(&[3; 32]).unwrap() == vector());
        assert_eq!(sealed.open(&[4; 32]).err(), Some(Fault::Unopenable));
        assert_eq!(Sealed { expires_at: 6, ..sealed }.open(&[3; 32]).err(), Some(Fault::Unopenable));
        assert_eq!(Sealed::new(&vector(), 5, [0; 32]), None);
    }
}
