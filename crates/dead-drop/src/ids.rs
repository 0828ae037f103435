//! Deposit ids, which remember for the store.
//!
//! An id is a UUIDv7, its namespace's tag, a MAC that shows that the store issued it, and a MAC that shows to which
//! claim key. So the store can tell EXPIRED from ABSENT for ever, and keeps nothing to do it.

use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest as _, Sha256};
use subtle::ConstantTimeEq;
use switchyard_drop_protocol::{ClaimKey, Hex};
use switchyard_keys::Keys;
use switchyard_model::{DropNamespace, DropTerms};
use switchyard_store::{DepositId, Digest};
use uuid::Uuid;

/// The other stores whose deposits one store can take in, by import or as a mirror.
pub(crate) const MAX_ID_KEYS: usize = 64;
/// Where each part of an id starts.
const NAMESPACE: usize = 16;
const ISSUER: usize = 20;
const OWNER: usize = 26;
const MAC_BYTES: usize = 6;

/// Stands for a namespace, also one that is no longer configured.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct NamespaceTag([u8; 4]);

impl NamespaceTag {
    pub(crate) fn named(name: &str) -> Self {
        let hash = Sha256::digest(name);
        Self(std::array::from_fn(|index| hash[index]))
    }

    pub(crate) fn of(id: &DepositId) -> Self {
        Self(std::array::from_fn(|index| id[NAMESPACE + index]))
    }

    pub(crate) fn listed_in(self, terms: &DropTerms) -> Option<&DropNamespace> {
        terms.namespaces.iter().find(|namespace| Self::named(&namespace.name) == self)
    }

    /// One that is no longer listed may have been concealed, and stays so.
    pub(crate) fn is_concealed(self, terms: &DropTerms) -> bool {
        self.listed_in(terms).is_none_or(|namespace| namespace.concealed)
    }

    /// Where a claim key's deposits in this namespace are filed.
    pub(crate) fn mailbox(self, claim_key: ClaimKey, keys: &Keys) -> Digest {
        keys.digest([b"drop mailbox".as_slice(), &self.0, &claim_key.0])
    }
}

#[derive(Clone)]
pub(crate) struct IdKey {
    pub(crate) bytes: [u8; 16],
    mac: Hmac<Sha256>,
}

impl IdKey {
    pub(crate) fn new(bytes: [u8; 16]) -> Self {
        #[expect(clippy::expect_used, reason = "HMAC takes a key of any length")]
        Self { bytes, mac: Hmac::new_from_slice(&bytes).expect("key fits") }
    }

    pub(crate) fn issue(&self, unique: Uuid, namespace: NamespaceTag, claim_key: ClaimKey) -> DepositId {
        let mut id = [0; 32];
        id[..NAMESPACE].copy_from_slice(unique.as_bytes());
        id[NAMESPACE..ISSUER].copy_from_slice(&namespace.0);
        let owner = self.mac(&[b"owner", &id[..ISSUER], &claim_key.0]);
        id[OWNER..].copy_from_slice(&owner);
        let issuer = self.issuer_mac(&id);
        id[ISSUER..OWNER].copy_from_slice(&issuer);
        id
    }

    pub(crate) fn issued(&self, id: &DepositId) -> bool {
        self.issuer_mac(id).ct_eq(&id[ISSUER..OWNER]).into()
    }

    pub(crate) fn issued_to(&self, id: &DepositId, claim_key: ClaimKey) -> bool {
        self.issued(id) && self.mac(&[b"owner", &id[..ISSUER], &claim_key.0]).ct_eq(&id[OWNER..]).into()
    }

    fn issuer_mac(&self, id: &DepositId) -> [u8; MAC_BYTES] {
        self.mac(&[b"issuer", &id[..ISSUER], &id[OWNER..]])
    }

    fn mac(&self, parts: &[&[u8]]) -> [u8; MAC_BYTES] {
        let mac = parts.iter().fold(self.mac.clone(), Mac::chain_update).finalize().into_bytes();
        std::array::from_fn(|index| mac[index])
    }
}

/// Text that is no id names nothing that has ever been here.
pub(crate) fn parse(text: &str) -> Option<DepositId> {
    text.parse().ok().map(|Hex(id)| id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_shows_its_issuer_and_its_owner_and_no_bit_of_it_can_change() {
        let (key, namespace) = (IdKey::new([1; 16]), NamespaceTag::named("default"));
        let id = key.issue(Uuid::from_u128(7), namespace, Hex([2; 32]));
        assert!(key.issued_to(&id, Hex([2; 32])) && !key.issued_to(&id, Hex([3; 32])));
        assert!(!IdKey::new([9; 16]).issued(&id));
        assert_eq!(NamespaceTag::of(&id), namespace);
        for bit in 0..256 {
            let mut forged = id;
            forged[bit / 8] ^= 1 << (bit % 8);
            assert!(!key.issued(&forged), "bit {bit}");
        }
    }
}
