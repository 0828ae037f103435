//! A participant's signature on a request to their home node.

use ed25519_dalek::SigningKey;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::{
    Did, NodeDid, ParticipantId, digest,
    signing::{sign, verifies},
};

/// A participant's `Authorization` header. It has the body's digest, so it is checked before the body comes.
#[derive(Debug, Clone)]
pub struct RequestProof {
    key: Did,
    millis: i64,
    pub nonce: String,
    body_digest: String,
    signature: String,
}

impl RequestProof {
    /// How far its time may be from the node's.
    pub const WINDOW: SignedDuration = SignedDuration::from_secs(120);
    const DOMAIN: Option<&'static str> = Some("switchyard-mail-request.v1");
    const SCHEME: &'static str = "Participant ";

    fn signed_part(&self, node: &NodeDid, method: &str, target: &str) -> Value {
        json!({
            "node": node, "method": method, "target": target,
            "time": self.millis, "nonce": self.nonce, "body": self.body_digest,
        })
    }

    /// `target` is the path from `/v1` on, with its query.
    pub fn header(
        key: &SigningKey,
        node: &NodeDid,
        (method, target, body): (&str, &str, &[u8]),
        now: Timestamp,
    ) -> String {
        let proof = Self {
            key: Did::of(&key.verifying_key()),
            millis: now.as_millisecond(),
            nonce: hex::encode(rand::random::<[u8; 16]>()),
            body_digest: digest(body),
            signature: String::new(),
        };
        let signature = sign(key, Self::DOMAIN, &proof.signed_part(node, method, target));
        format!("{}{}.{}.{}.{}.{signature}", Self::SCHEME, proof.key, proof.millis, proof.nonce, proof.body_digest)
    }

    pub fn parse(header: &str) -> Option<Self> {
        let parts: Vec<_> = header.strip_prefix(Self::SCHEME)?.splitn(5, '.').collect();
        let [key, millis, nonce, body_digest, signature] = <[_; 5]>::try_from(parts).ok()?.map(str::to_owned);
        Some(Self { key: key.parse().ok()?, millis: millis.parse().ok()?, nonce, body_digest, signature })
    }

    pub fn signer(&self, node: &NodeDid, method: &str, target: &str) -> Option<ParticipantId> {
        verifies(&self.key, Self::DOMAIN, &self.signed_part(node, method, target), &self.signature)
            .then(|| self.key.as_participant())
    }

    pub fn is_timely(&self, now: Timestamp) -> bool {
        Timestamp::from_millisecond(self.millis).is_ok_and(|at| now.duration_since(at).abs() <= Self::WINDOW)
    }

    pub fn covers(&self, body: &[u8]) -> bool {
        self.body_digest == digest(body)
    }
}
