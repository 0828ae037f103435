//! What federated nodes say to each other. `docs/federation-protocol.md` is the specification; nothing here does I/O.
//!
//! [`v1`] is RelayFabric's protocol. The rest extends it, between nodes that have both said [`Hello`].

mod call;
mod field;
mod files;
mod frame;
mod invite;
mod letter;
mod offers;
mod parcel;
mod reply;
mod seal;
mod signing;
pub mod v1;

pub use ed25519_dalek::SigningKey;

pub use crate::{
    call::{Assembly, MAX_CALL_BYTES, MAX_CALLS, Piece, Request, Response, Want},
    field::{decode, encode},
    files::{CHUNK_BYTES, FileDigest, FileKey, MAX_CHUNK_BYTES, Sha256, sha256},
    frame::{Answer, Cargo, Extension, Frame, Hello, JoinAnswer, Joined},
    invite::{Invite, InviteError},
    letter::{Letter, LetterFile, Sender},
    offers::{Offers, SignedOffers},
    parcel::{Form, Header, Hop, Leg, Parcel, Waybill},
    reply::{Card, Reach, Reply, Word},
    seal::{OpeningKey, Sealed, SealingKey},
    signing::node_id,
};

/// Why what a peer sent cannot be believed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("it cannot be decoded")]
    Malformed,
    #[error("a signature is missing or wrong")]
    Forged,
    #[error("it has crossed more links than it may")]
    TooManyHops,
    #[error("its seal does not open with this node's keys")]
    Unopenable,
}

#[cfg(test)]
pub(crate) mod testing {
    use switchyard_model::{MessageId, NodeId, Priority};

    use super::*;

    pub(crate) const NOW: jiff::Timestamp = jiff::Timestamp::constant(1_800_000_000, 0);

    pub(crate) fn node(seed: u8) -> (SigningKey, NodeId) {
        let key = SigningKey::from_bytes(&[seed; 32]);
        let id = node_id(&key);
        (key, id)
    }

    pub(crate) fn header(content: &[u8]) -> Header {
        Header {
            id: MessageId(uuid::Uuid::from_u128(7)),
            origin: node(1).1,
            form: Form::Sealed,
            priority: Priority::Emergency,
            expires_at: NOW,
            hop_limit: 3,
            recipient: Some(node(3).1),
            content: sha256(content),
            files: Vec::new(),
            token: vec![9],
        }
    }

    pub(crate) fn leg(to: u8) -> Leg {
        Leg { at: NOW, to: node(to).1, route: "ops".to_owned(), withholds_emergency: false }
    }

    /// From node 1 through node 2 to node 3.
    pub(crate) fn travelled() -> Parcel {
        let mut waybill = Waybill::new(&header(b"content"));
        waybill.attest(&node(1).0, leg(2));
        waybill.attest(&node(2).0, leg(3));
        Parcel { waybill, content: b"content".to_vec() }
    }
}
