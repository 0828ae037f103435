//! RelayFabric's advertisement.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use switchyard_model::NodeId;

use super::to_cbor;
use crate::{
    Fault, SigningKey,
    signing::{sign, verify},
};

const CONTEXT: &[u8] = b"relayfabric-advert-v1:";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Advert {
    pub rf_version: u32,
    pub node_id: NodeId,
    pub name: String,
    pub services: BTreeMap<String, bool>,
    pub protocols: BTreeMap<String, Protocol>,
    pub security: Security,
    /// Unix seconds.
    pub expires: i64,
    #[serde(with = "serde_bytes")]
    pub sig: Vec<u8>,
}

/// The order of the fields is signed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Protocol {
    pub rx: bool,
    pub tx: bool,
    pub text: bool,
    pub files: bool,
    pub max_payload: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Security {
    pub translate: bool,
    pub signed: bool,
    pub sealed: bool,
    pub sealed_key: Option<String>,
}

impl Advert {
    pub const MAX_BYTES: usize = 16 << 10;

    /// Whether a service or a protocol may have this name.
    pub fn is_key(name: &str) -> bool {
        (1..=32).contains(&name.len()) && name.bytes().all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-'))
    }

    fn signed_bytes(&self) -> Vec<u8> {
        let Self { rf_version, node_id, name, services, protocols, security, expires, .. } = self;
        let security = (security.translate, security.signed, security.sealed, &security.sealed_key);
        to_cbor(&(rf_version, node_id, name, services, protocols, security, expires))
    }

    pub fn sign(&mut self, key: &SigningKey) {
        self.sig = sign(key, &[CONTEXT, &self.signed_bytes()]).to_vec();
    }

    /// Checks all but its expiry.
    pub fn verify(&self, from: NodeId) -> Result<(), Fault> {
        let mut keys = self.services.keys().chain(self.protocols.keys());
        if self.rf_version != 1 || to_cbor(self).len() > Self::MAX_BYTES || !keys.all(|key| Self::is_key(key)) {
            return Err(Fault::Malformed);
        }
        if self.node_id != from {
            return Err(Fault::Forged);
        }
        verify(from, &[CONTEXT, &self.signed_bytes()], &self.sig)
    }
}
