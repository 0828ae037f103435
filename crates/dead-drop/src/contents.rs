//! The part of a deposit that is encrypted in the store: CBOR, bound to its id.

use bytes::Bytes;
use minicbor::{Decode, Encode};
use switchyard_drop_protocol::{Deposit, DepositState, Hex, MAX_FIELD_BYTES, Payload};
use switchyard_keys::{Keys, context};
use switchyard_store::{DepositHead, DepositId};

use crate::page_plan::LISTED_CORRECTIONS;

/// About what a deposit's row and index entries take, so that empty ones are not free.
pub(crate) const OVERHEAD_BYTES: u64 = 512;

/// Field numbers are for ever. A new field is optional and takes the next number.
#[derive(Encode, Decode)]
pub(crate) struct Contents {
    #[cbor(n(0), with = "minicbor::bytes")]
    pub(crate) claim_key: [u8; 32],
    #[n(1)]
    pub(crate) namespace: String,
    #[n(2)]
    pub(crate) tier: String,
    #[n(3)]
    pub(crate) basis: String,
    #[n(4)]
    pub(crate) measured_by: Option<String>,
    #[n(5)]
    pub(crate) scope: Option<String>,
    #[n(6)]
    pub(crate) description: Option<String>,
    #[cbor(n(7), with = "minicbor::bytes")]
    pub(crate) payload: Vec<u8>,
}

impl Contents {
    /// The depositor's own words, by field.
    pub(crate) fn texts(&self) -> impl Iterator<Item = (&'static str, &str)> {
        [("measured_by", &self.measured_by), ("scope", &self.scope), ("description", &self.description)]
            .into_iter()
            .filter_map(|(field, text)| Some((field, text.as_deref()?)))
    }

    pub(crate) fn check_texts(&self) -> Result<(), String> {
        match self.texts().find(|(_, text)| text.len() > MAX_FIELD_BYTES) {
            Some((field, _)) => Err(format!("{field}: the limit is {MAX_FIELD_BYTES} bytes")),
            None => Ok(()),
        }
    }

    /// What it takes of an allowance.
    pub(crate) fn size(&self) -> u64 {
        OVERHEAD_BYTES + (self.payload.len() + self.texts().map(|(_, text)| text.len()).sum::<usize>()) as u64
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut encoded = Vec::with_capacity(self.size() as usize);
        let _infallible = minicbor::encode(self, &mut encoded);
        encoded
    }

    pub(crate) fn seal(&self, id: &DepositId, keys: &Keys) -> Bytes {
        keys.seal(&context::deposit(id), &self.encode()).into()
    }

    pub(crate) fn open(id: &DepositId, sealed: &[u8], keys: &Keys) -> Option<Self> {
        minicbor::decode(&keys.open(&context::deposit(id), sealed).ok()?).ok()
    }

    pub(crate) fn into_deposit(self, head: &DepositHead, corrections: &[DepositId]) -> Option<Deposit> {
        let (unlisted, listed) = corrections.split_at(corrections.len().saturating_sub(LISTED_CORRECTIONS));
        Some(Deposit {
            id: Hex(head.id).to_string(),
            namespace: self.namespace,
            tier: self.tier.parse().ok()?,
            payload: Payload(self.payload),
            supersedes: head.corrects.map(|id| Hex(id).to_string()),
            basis: self.basis.parse().ok()?,
            measured_by: self.measured_by,
            scope: self.scope,
            description: self.description,
            once: head.once,
            superseded_by: head.outlived.iter().chain(listed).map(|id| Hex(*id).to_string()).collect(),
            more_corrections: !unlisted.is_empty(),
            state: match (head.delivered_at, head.read_at) {
                (_, Some(_)) => DepositState::Read,
                (Some(_), None) => DepositState::Delivered,
                (None, None) => DepositState::Accepted,
            },
            accepted_at: head.accepted_at,
            delivered_at: head.delivered_at,
            read_at: head.read_at,
            expires_at: head.expires_at,
        })
    }
}
