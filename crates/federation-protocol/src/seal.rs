//! Sealing a letter to one node: X-Wing, which is X25519 and ML-KEM-768, and then XChaCha20-Poly1305.

use chacha20poly1305::{
    XChaCha20Poly1305,
    aead::{Aead, KeyInit, Payload},
};
use minicbor::{Decode, Encode};
use switchyard_model::{MessageId, NodeId};
use x_wing::{Ciphertext, Decapsulate, DecapsulationKey, Decapsulator, Encapsulate, EncapsulationKey, KeyExport};

use crate::{Fault, Letter, decode, encode, field::codec, sha256, v1};

const HYBRID: &str = "xwing-xchacha20poly1305-v1";
/// A letter is padded to a multiple of this, so that its length does not tell "yes" from "no".
const PADDED_TO: usize = 128;

/// The public half, which a [`Card`](crate::Card) carries.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub struct SealingKey {
    #[n(0)]
    pub algorithm: String,
    #[cbor(n(1), with = "minicbor::bytes")]
    public: Vec<u8>,
}

pub struct OpeningKey(DecapsulationKey);

/// The content of a sealed parcel.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub struct Sealed {
    #[n(0)]
    algorithm: String,
    #[n(1)]
    pub key_id: u64,
    #[cbor(n(2), with = "minicbor::bytes")]
    agreement: Vec<u8>,
    #[cbor(n(3), with = "codec")]
    nonce: [u8; 24],
    #[cbor(n(4), with = "minicbor::bytes")]
    ciphertext: Vec<u8>,
}

/// With the origin in it, no other node can sign the ciphertext as its own.
fn binding(id: MessageId, origin: NodeId, recipient: NodeId) -> Vec<u8> {
    [HYBRID.as_bytes(), id.0.as_bytes(), &origin.0, &recipient.0].concat()
}

impl SealingKey {
    pub fn id(&self) -> u64 {
        sha256(&self.public).first_chunk().map_or(0, |start| u64::from_be_bytes(*start))
    }

    /// `None` if this version does not know its algorithm, or it is no key of that.
    pub fn seal(&self, letter: &Letter, id: MessageId, origin: NodeId, recipient: NodeId) -> Option<Sealed> {
        let key = EncapsulationKey::try_from(self.public.as_slice()).ok().filter(|_| self.algorithm == HYBRID)?;
        let (agreement, secret) = key.encapsulate_with_rng(&mut rand::rng());
        let (nonce, mut plaintext): ([u8; 24], _) = (rand::random(), encode(letter));
        plaintext.resize(plaintext.len().next_multiple_of(PADDED_TO), 0);
        let payload = Payload { msg: &plaintext, aad: &binding(id, origin, recipient) };
        let ciphertext = XChaCha20Poly1305::new(&secret).encrypt(&nonce.into(), payload).ok()?;
        Some(Sealed {
            algorithm: HYBRID.to_owned(),
            key_id: self.id(),
            agreement: agreement.to_vec(),
            nonce,
            ciphertext,
        })
    }
}

impl OpeningKey {
    pub fn from_seed(seed: [u8; 32]) -> Self {
        Self(seed.into())
    }

    pub fn public(&self) -> SealingKey {
        SealingKey { algorithm: HYBRID.to_owned(), public: self.0.encapsulation_key().to_bytes().to_vec() }
    }

    pub fn open(&self, sealed: &Sealed, id: MessageId, origin: NodeId, recipient: NodeId) -> Result<Letter, Fault> {
        let agreement = Ciphertext::try_from(sealed.agreement.as_slice()).ok().filter(|_| sealed.algorithm == HYBRID);
        let secret = self.0.decapsulate(&agreement.ok_or(Fault::Unopenable)?);
        let payload = Payload { msg: &sealed.ciphertext, aad: &binding(id, origin, recipient) };
        let plaintext = XChaCha20Poly1305::new(&secret).decrypt(&sealed.nonce.into(), payload);
        decode(&plaintext.map_err(|_| Fault::Unopenable)?)
    }
}

impl Sealed {
    /// Carries a seal for a RelayFabric node as far as its last link.
    pub fn from_v1(sealed: v1::Sealed) -> Option<Self> {
        let (agreement, nonce) = (sealed.epk, sealed.nonce.try_into().ok()?);
        Some(Self { algorithm: sealed.alg, key_id: 0, agreement, nonce, ciphertext: sealed.ct })
    }

    pub fn is_v1(&self) -> bool {
        self.algorithm == v1::ALGORITHM
    }

    /// `expires_at` is in Unix seconds.
    pub fn into_v1(self, id: MessageId, expires_at: i64) -> v1::Sealed {
        let Self { algorithm: alg, agreement: epk, nonce, ciphertext: ct, .. } = self;
        v1::Sealed { alg, id: id.to_string(), expires_at, epk, nonce: nonce.to_vec(), ct }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Sender, testing::*};

    fn letter(body: &str) -> Letter {
        Letter {
            network: "radio".to_owned(),
            sender: Sender::Anonymous,
            kind: "text".to_owned(),
            body: body.to_owned(),
            notes: Vec::new(),
            created_at: NOW,
            files: Vec::new(),
            trail: "0".to_owned(),
            vouched: (false, false, false),
            wants_receipt: false,
            reply_to: None,
            native: None,
            location: None,
            route: None,
            card: None,
        }
    }

    #[test]
    fn a_seal_opens_only_with_its_key_and_as_its_origins_message() {
        let (key, id, [origin, other, recipient]) =
            (OpeningKey::from_seed([1; 32]), header(b"").id, [1, 2, 3].map(|seed| node(seed).1));
        let sealed = key.public().seal(&letter("yes"), id, origin, recipient).unwrap();
        assert!(key.open(&sealed, id, origin, recipient).unwrap() == letter("yes"));
        let refusals = [
            OpeningKey::from_seed([2; 32]).open(&sealed, id, origin, recipient),
            key.open(&sealed, MessageId(uuid::Uuid::nil()), origin, recipient),
            key.open(&sealed, id, other, recipient),
            key.open(&sealed, id, origin, other),
            key.open(&Sealed { algorithm: "none".to_owned(), ..sealed.clone() }, id, origin, recipient),
        ];
        assert_eq!(refusals.map(Result::err), [Some(Fault::Unopenable); 5]);
        let shorter = key.public().seal(&letter("no"), id, origin, recipient).unwrap();
        assert_eq!(shorter.ciphertext.len(), sealed.ciphertext.len());
    }

    #[test]
    fn nothing_is_sealed_to_a_key_of_an_unknown_algorithm() {
        let key = SealingKey { algorithm: "later".to_owned(), ..OpeningKey::from_seed([1; 32]).public() };
        assert_eq!(key.seal(&letter(""), header(b"").id, node(1).1, node(3).1), None);
    }
}
