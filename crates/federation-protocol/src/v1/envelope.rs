//! RelayFabric's envelope, and the signatures on it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use switchyard_model::{MessageId, NodeId, limits::MAX_LINKS};

use super::to_cbor;
use crate::{
    Fault, SigningKey, node_id, sha256,
    signing::{sign, verify},
};

const ORIGIN_CONTEXT: &[u8] = b"relayfabric-envelope-v1:";
const ATTESTATION_CONTEXT: &[u8] = b"relayfabric-attest-v1:";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Envelope {
    pub version: u8,
    #[serde(with = "id")]
    pub id: MessageId,
    pub source: Source,
    pub sender: SenderRef,
    pub kind: String,
    pub body: String,
    pub created_at: Timestamp,
    pub received_at: Timestamp,
    pub expires_at: Timestamp,
    /// Unsigned, so it is neither sent nor believed.
    #[serde(skip_deserializing)]
    pub reply_to: Option<bool>,
    pub hop_count: u8,
    pub hop_limit: u8,
    #[serde(default)]
    pub attachments: Vec<Attachment>,
    /// Unsigned as well.
    #[serde(default)]
    pub priority: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attestations: Vec<Attestation>,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub hops: u32,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub protocol: String,
    pub endpoint: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SenderRef {
    pub native_ref: String,
}

/// Its bytes never travel.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    pub filename: String,
    pub mime: String,
    pub size: u64,
    pub sha256: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub node_id: NodeId,
    #[serde(with = "serde_bytes")]
    pub sig: Vec<u8>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Attestation {
    pub node_id: NodeId,
    pub ts: Timestamp,
    #[serde(with = "serde_bytes")]
    pub sig: Vec<u8>,
}

fn is_zero(hops: &u32) -> bool {
    *hops == 0
}

/// Written as 16 bytes, and read as that or as text.
mod id {
    use serde::{Deserializer, Serializer, de};
    use uuid::Uuid;

    use super::MessageId;

    struct Either;

    impl de::Visitor<'_> for Either {
        type Value = Uuid;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a UUID")
        }

        fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Uuid, E> {
            Uuid::from_slice(bytes).map_err(E::custom)
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<Uuid, E> {
            text.parse().map_err(E::custom)
        }
    }

    pub(super) fn serialize<S: Serializer>(id: &MessageId, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(id.0.as_bytes())
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<MessageId, D::Error> {
        deserializer.deserialize_any(Either).map(MessageId)
    }
}

/// A time as it is signed: with `+00:00`, and the fewest of 0, 3, 6 or 9 decimals that lose nothing.
fn signed_time(time: Timestamp) -> String {
    let loses_nothing = |digits: &usize| time.subsec_nanosecond() % 10_i32.pow(9 - *digits as u32) == 0;
    let digits = [0, 3, 6].into_iter().find(loses_nothing).unwrap_or(9);
    format!("{time:.digits$}").replace('Z', "+00:00")
}

impl Envelope {
    fn signed_bytes(&self) -> Vec<u8> {
        let mut files: Vec<_> =
            self.attachments.iter().map(|it| (&it.sha256, &it.filename, &it.mime, it.size)).collect();
        files.sort_by_key(|file| file.0);
        let Self { source: Source { protocol, endpoint }, sender, kind, body, .. } = self;
        let (id, created_at) = (self.id.to_string(), signed_time(self.created_at));
        to_cbor(&(id, protocol, endpoint, &sender.native_ref, kind, body, created_at, files))
    }

    /// Signs it as its origin.
    pub fn sign(&mut self, key: &SigningKey) {
        let sig = sign(key, &[ORIGIN_CONTEXT, &self.signed_bytes()]).to_vec();
        self.origin = Some(Origin { node_id: node_id(key), sig });
    }

    /// What each node does as it sends, the origin too.
    pub fn attest(&mut self, key: &SigningKey, ts: Timestamp) {
        let previous = self.attestations.last().map(|last| &last.sig).or(self.origin.as_ref().map(|it| &it.sig));
        let (digest, time) = (sha256(&self.signed_bytes()), signed_time(ts));
        let sig = sign(key, &[ATTESTATION_CONTEXT, &digest, previous.map_or(&[], Vec::as_slice), time.as_bytes()]);
        self.attestations.push(Attestation { node_id: node_id(key), ts, sig: sig.to_vec() });
        self.hops = self.hops.saturating_add(1);
    }

    /// Each node that signed it, and when, the origin first.
    pub fn verify(&self) -> Result<Vec<(NodeId, Timestamp)>, Fault> {
        if self.attestations.len() > MAX_LINKS.into() {
            return Err(Fault::TooManyHops);
        }
        let (origin, signed) = (self.origin.as_ref().ok_or(Fault::Forged)?, self.signed_bytes());
        verify(origin.node_id, &[ORIGIN_CONTEXT, &signed], &origin.sig)?;
        let (digest, mut previous) = (sha256(&signed), &origin.sig);
        for Attestation { node_id, ts, sig } in &self.attestations {
            verify(*node_id, &[ATTESTATION_CONTEXT, &digest, previous, signed_time(*ts).as_bytes()], sig)?;
            previous = sig;
        }
        let mut gateways: Vec<_> = self.attestations.iter().map(|it| (it.node_id, it.ts)).collect();
        if gateways.first().is_none_or(|(first, _)| *first != origin.node_id) {
            gateways.insert(0, (origin.node_id, self.created_at));
        }
        Ok(gateways)
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::{testing::*, v1::Frame};

    pub(in crate::v1) fn vector() -> Envelope {
        let created_at = "2027-01-15T08:00:00.500Z".parse().unwrap();
        let mut envelope = Envelope {
            version: 1,
            id: "00000000-0000-7000-8000-000000000001".parse().unwrap(),
            source: Source { protocol: "radio".to_owned(), endpoint: "ops".to_owned() },
            sender: SenderRef { native_ref: "RADI-0001".to_owned() },
            kind: "text".to_owned(),
            body: "ok".to_owned(),
            created_at,
            received_at: created_at,
            expires_at: created_at,
            reply_to: None,
            hop_count: 0,
            hop_limit: 8,
            attachments: Vec::new(),
            priority: "normal".to_owned(),
            origin: None,
            attestations: Vec::new(),
            hops: 0,
        };
        envelope.sign(&node(1).0);
        envelope
    }

    #[test]
    fn the_references_vector_is_reproduced() {
        let (signed, origin) = (vector().signed_bytes(), vector().origin.unwrap());
        assert_eq!(origin.node_id.to_string(), "rf:8a88e3dd7409f195fd52db2d3cba5d72ca6709bf1d94121bf3748801b40f6f5c");
        assert_eq!(
            hex::encode(signed),
            "88782430303030303030302d303030302d373030302d383030302d3030303030\
             3030303030303165726164696f636f707369524144492d303030316474657874\
             626f6b781d323032372d30312d31355430383a30303a30302e3530302b30303a\
             303080"
        );
        assert_eq!(
            hex::encode(origin.sig),
            "1889beb8bcd2dc5b1e6b19e310aaf83e3b909ade1a8466ee02c2ab47b39a8c18\
             f51aadd32ffbf44d4ffdd6cc325a821a983e90b9bf54d33201d83470e8e29705"
        );
    }

    #[test]
    fn a_signed_time_has_whole_groups_of_three_decimals() {
        for (decimals, signed) in [("", ""), (".5", ".500"), (".0001", ".000100"), (".0000001", ".000000100")] {
            let time = format!("2027-01-15T08:00:00{decimals}Z").parse().unwrap();
            assert_eq!(signed_time(time), format!("2027-01-15T08:00:00{signed}+00:00"));
        }
    }

    #[test]
    fn a_chain_survives_the_wire_and_no_alteration() {
        let mut env = Box::new(vector());
        [1, 2].into_iter().for_each(|seed| env.attest(&node(seed).0, NOW));
        let wire = Frame::Envelope { env, target_route: "ops".to_owned() }.encode();
        let Ok(Frame::Envelope { env, .. }) = Frame::decode(&wire) else { panic!("not decoded") };
        assert_eq!(env.verify(), Ok(vec![(node(1).1, NOW), (node(2).1, NOW)]));
        let alterations: [fn(&mut Envelope); 4] = [
            |it| it.body.push('!'),
            |it| it.origin = None,
            |it| drop(it.attestations.remove(0)),
            |it| it.attestations[1].ts = Timestamp::UNIX_EPOCH,
        ];
        for alter in alterations {
            let mut altered = env.clone();
            alter(&mut altered);
            assert_eq!(altered.verify(), Err(Fault::Forged));
        }
    }
}
