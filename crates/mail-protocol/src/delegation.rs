//! A participant's leave for another key to sign in their place.

use std::collections::BTreeMap;

use ed25519_dalek::SigningKey;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    DelegationId, Did, Fault, NodeDid, ParticipantId, SKEW,
    signing::{Signature, constant, require, sign, verifies},
};

/// A grant, and the target that it must name.
pub(crate) type Permission = (&'static str, &'static str);
pub const SEND_GRANT: Permission = ("signing/messaging-send", "messaging-send");
pub(crate) const SNAPSHOT_GRANT: Permission = ("signing/vault-snapshot", "messaging");

type Grants = BTreeMap<String, Vec<String>>;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DelegationProof {
    pub delegation_id: DelegationId,
    pub proxy_key: Did,
    pub principal_key: Did,
    pub grants: Grants,
    /// As it was signed.
    expires_at: String,
    principal_signature: String,
}

impl DelegationProof {
    fn signed_part(&self) -> Value {
        let Self { delegation_id, proxy_key, principal_key, grants, expires_at, .. } = self;
        json!({
            "delegation_id": delegation_id, "proxy_key": proxy_key, "principal_key": principal_key,
            "grants": grants, "expires_at": expires_at,
        })
    }

    /// One whose time cannot be read has expired.
    pub fn expires_at(&self) -> Timestamp {
        self.expires_at.parse().unwrap_or(Timestamp::UNIX_EPOCH)
    }

    /// Whom its proxy acts for. Without `now`, it may have expired.
    pub fn principal(&self, (grant, target): Permission, now: Option<Timestamp>) -> Result<ParticipantId, Fault> {
        let is_granted =
            self.grants.get(grant).is_some_and(|targets| targets.iter().any(|it| it == target || it == "*"));
        let is_signed = verifies(&self.principal_key, None, &self.signed_part(), &self.principal_signature);
        require(is_granted && is_signed, Fault::BadDelegation)?;
        require(now.is_none_or(|now| now.duration_since(self.expires_at()) < SKEW), Fault::DelegationExpired)?;
        Ok(self.principal_key.as_participant())
    }
}

constant!(Schema = "key-delegation.v1");

/// The form in which a participant registers one with their home node.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Delegation {
    schema: Schema,
    delegation_id: DelegationId,
    proxy_key: Did,
    grants: Grants,
    max_chain_depth: u32,
    issued_at: Timestamp,
    expires_at: String,
    #[serde(rename = "issuer/participant_id")]
    issuer: ParticipantId,
    #[serde(rename = "issuer/node_id")]
    issuer_node: NodeDid,
    signature: Signature,
    #[serde(default, skip_serializing)]
    parent_delegation_id: Option<Value>,
}

impl Delegation {
    /// It lets the node send and write snapshots, and not consent.
    pub fn to_home(
        key: &SigningKey,
        id: DelegationId,
        proxy_key: Did,
        node: NodeDid,
        now: Timestamp,
        until: Timestamp,
    ) -> Self {
        let grants = [SEND_GRANT, SNAPSHOT_GRANT].map(|(grant, target)| (grant.to_owned(), vec![target.to_owned()]));
        let mut delegation = Self {
            schema: Schema::It,
            delegation_id: id,
            proxy_key,
            grants: grants.into(),
            max_chain_depth: 0,
            issued_at: now,
            expires_at: until.to_string(),
            issuer: ParticipantId::of(&key.verifying_key()),
            issuer_node: node,
            signature: Signature::default(),
            parent_delegation_id: None,
        };
        delegation.signature.value = sign(key, None, &delegation.unchecked_proof().signed_part());
        delegation
    }

    fn unchecked_proof(&self) -> DelegationProof {
        DelegationProof {
            delegation_id: self.delegation_id.clone(),
            proxy_key: self.proxy_key.clone(),
            principal_key: self.issuer.did(),
            grants: self.grants.clone(),
            expires_at: self.expires_at.clone(),
            principal_signature: self.signature.value.clone(),
        }
    }

    /// If it is no link of a chain, and has what a home node needs.
    pub fn proof(&self, now: Timestamp) -> Result<DelegationProof, Fault> {
        require(self.max_chain_depth == 0 && self.parent_delegation_id.is_none(), Fault::BadDelegation)?;
        let proof = self.unchecked_proof();
        // It goes into every envelope.
        require(json!(proof).to_string().len() <= crate::MAX_ARTIFACT_BYTES / 8, Fault::Malformed)?;
        [SEND_GRANT, SNAPSHOT_GRANT].into_iter().try_for_each(|grant| proof.principal(grant, Some(now)).map(drop))?;
        Ok(proof)
    }
}
