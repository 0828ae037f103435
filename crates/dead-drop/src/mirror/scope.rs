//! Which deposits are a peer's business: this store's own, and the peer's. An id shows whose it is by the key that
//! issued it, so a store that mirrors with two others passes nothing from one to the other.

use minicbor::{Decode, Encode};
use switchyard_model::NodeId;
use switchyard_store::{DepositId, Digest};

use crate::ids::{IdKey, MAX_ID_KEYS};

pub(super) const MAX_KEYS_PER_PEER: usize = 16;

type Key = [u8; 16];

/// A key that a peer has named. It is kept after the peer has gone, so that the ids that it issued stay known.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Claim {
    #[cbor(n(0), with = "minicbor::bytes")]
    pub(crate) key: Key,
    #[cbor(n(1), with = "minicbor::bytes")]
    node: [u8; 32],
    /// The peer that issues its ids with this key today, if that is why it was named.
    #[cbor(n(2), with = "minicbor::bytes")]
    issuer: Option<Digest>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum KeyFault {
    #[error("another peer that this backbone mirrors with has the same index key")]
    Taken,
    #[error("a store holds the deposits of {MAX_ID_KEYS} others, and of {MAX_KEYS_PER_PEER} through one peer")]
    TooMany,
}

/// What a peer says of its keys.
pub(super) struct Declared {
    pub(super) peer: Digest,
    pub(super) node: NodeId,
    pub(super) id_key: Key,
    pub(super) shared_keys: Vec<Key>,
}

impl Declared {
    /// `claims` with these among them. `others` are the other peers that have been opted in with.
    pub(super) fn add_to(
        &self,
        mut claims: Vec<Claim>,
        own: Key,
        imported: &[Key],
        others: &[Digest],
    ) -> Result<Vec<Claim>, KeyFault> {
        if self.shared_keys.len() > MAX_KEYS_PER_PEER {
            return Err(KeyFault::TooMany);
        }
        if issued_by(&claims, others).any(|key| key == self.id_key) {
            return Err(KeyFault::Taken);
        }
        let node = self.node.0;
        let named = self.shared_keys.iter().filter(|key| !imported.contains(key)).chain([&self.id_key]);
        for &key in named.filter(|key| **key != own) {
            if !claims.iter().any(|claim| claim.key == key && claim.node == node) {
                claims.push(Claim { key, node, issuer: None });
            }
        }
        for claim in &mut claims {
            let is_in_use = claim.key == self.id_key && claim.node == node;
            claim.issuer = if is_in_use { Some(self.peer) } else { claim.issuer.filter(|peer| *peer != self.peer) };
        }
        let of_this_peer = claims.iter().filter(|claim| claim.node == node).count();
        let fits = of_this_peer <= MAX_KEYS_PER_PEER && claims.len() + imported.len() <= MAX_ID_KEYS;
        fits.then_some(claims).ok_or(KeyFault::TooMany)
    }
}

fn issued_by(claims: &[Claim], peers: &[Digest]) -> impl Iterator<Item = Key> {
    claims.iter().filter(|claim| claim.issuer.is_some_and(|peer| peers.contains(&peer))).map(|claim| claim.key)
}

pub(super) struct Scope {
    shared: Vec<IdKey>,
    /// What other mirrors issue with. A peer may know such a key, and it gives the peer nothing.
    withheld: Vec<IdKey>,
}

impl Scope {
    pub(super) fn new(own: Key, imported: &[Key], claims: &[Claim], node: NodeId, others: &[Digest]) -> Self {
        let withheld: Vec<_> = issued_by(claims, others).collect();
        let claimed = claims.iter().filter(|claim| claim.node == node.0).map(|claim| claim.key);
        let mut shared: Vec<_> = imported.iter().copied().chain(claimed).chain([own]).collect();
        shared.retain(|key| !withheld.contains(key));
        shared.sort_unstable();
        shared.dedup();
        Self {
            shared: shared.into_iter().map(IdKey::new).collect(),
            withheld: withheld.into_iter().map(IdKey::new).collect(),
        }
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = Key> {
        self.shared.iter().map(|key| key.bytes)
    }

    /// The key that issued `id`, if the deposit is the peer's business.
    pub(super) fn issuer_of(&self, id: &DepositId) -> Option<&IdKey> {
        self.shared.iter().find(|key| key.issued(id)).filter(|_| !self.withholds(id))
    }

    pub(super) fn withholds(&self, id: &DepositId) -> bool {
        self.withheld.iter().any(|key| key.issued(id))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OWN: Key = [0; 16];

    fn declared(peer: u8, id_key: u8, shared: impl IntoIterator<Item = u8>) -> Declared {
        let shared_keys = shared.into_iter().map(|key| [key; 16]).collect();
        Declared { peer: [peer; 16], node: NodeId([peer; 32]), id_key: [id_key; 16], shared_keys }
    }

    fn keys(claims: &[Claim], peer: u8, others: &[Digest]) -> Vec<u8> {
        Scope::new(OWN, &[[9; 16]], claims, NodeId([peer; 32]), others).keys().map(|key| key[0]).collect()
    }

    #[test]
    fn a_peer_gets_nothing_by_naming_the_key_of_another_mirror() {
        let claims = declared(1, 1, [0, 1, 2]).add_to(Vec::new(), OWN, &[], &[]).unwrap();
        let claims = declared(2, 2, [0, 2]).add_to(claims, OWN, &[], &[[1; 16]]).unwrap();
        assert_eq!(keys(&claims, 1, &[[2; 16]]), [0, 1, 9]);
        assert_eq!(keys(&claims, 2, &[[1; 16]]), [0, 2, 9]);
        assert_eq!(declared(1, 2, []).add_to(claims.clone(), OWN, &[], &[[2; 16]]), Err(KeyFault::Taken));
        assert_eq!(keys(&claims, 1, &[]), [0, 1, 2, 9], "a successor takes over once the other has been let go");
    }

    #[test]
    fn a_peer_with_a_new_index_key_keeps_its_old_deposits_and_keys_are_bounded() {
        let claims = declared(1, 1, [1]).add_to(Vec::new(), OWN, &[], &[]).unwrap();
        assert_eq!(declared(1, 1, [0, 1]).add_to(claims.clone(), OWN, &[], &[]).as_ref(), Ok(&claims));
        let claims = declared(1, 3, [3]).add_to(claims, OWN, &[], &[]).unwrap();
        assert_eq!(keys(&claims, 1, &[]), [0, 1, 3, 9]);
        assert_eq!(issued_by(&claims, &[[1; 16]]).collect::<Vec<_>>(), [[3; 16]]);
        assert_eq!(declared(1, 3, 10..25).add_to(claims, OWN, &[], &[]), Err(KeyFault::TooMany));
    }
}
