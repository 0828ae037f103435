//! What the recipient of a sealed parcel says to its origin. It goes back the way that the parcel came.

use jiff::Timestamp;
use minicbor::{Decode, Encode};
use switchyard_model::NodeId;

use crate::{
    Fault, Header, SealingKey, SigningKey, Waybill, decode, encode,
    field::codec,
    sha256,
    signing::{Signature, sign, verify},
};

const CONTEXT: &[u8] = b"switchyard-reply-v1:";

/// The most that a route's destinations can take of one message.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
pub struct Reach {
    #[n(0)]
    pub attachments: bool,
    #[n(1)]
    pub images: bool,
    #[n(2)]
    pub video: bool,
    #[n(3)]
    pub max_attachment_bytes: u64,
    #[n(4)]
    pub max_text_bytes: Option<u64>,
}

/// How to seal for a node, and what is worth sending it.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub struct Card {
    #[cbor(n(0), with = "codec")]
    pub issued_at: Timestamp,
    #[cbor(n(1), with = "codec")]
    pub expires_at: Timestamp,
    #[n(2)]
    pub key: SealingKey,
    #[n(3)]
    pub reach: Reach,
}

impl Card {
    /// The same for two cards that differ only in their times.
    pub fn edition(&self) -> u64 {
        sha256(&encode(&(self.key.id(), self.reach))).first_chunk().map_or(0, |start| u64::from_be_bytes(*start))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub enum Word {
    #[n(0)]
    Card(#[n(0)] Card),
    /// The recipient has opened the parcel and stored it.
    #[n(1)]
    Receipt,
}

#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub struct Reply {
    #[n(0)]
    waybill: Waybill,
    #[cbor(n(1), with = "minicbor::bytes")]
    word: Vec<u8>,
    #[cbor(n(2), with = "codec")]
    pub signature: Signature,
}

impl Reply {
    pub fn new(key: &SigningKey, waybill: Waybill, word: &Word) -> Self {
        let word = encode(word);
        let signature = sign(key, &[CONTEXT, &waybill.digest(), &waybill.last_signature(), &word]);
        Self { waybill, word, signature }
    }

    /// Checks that it is the recipient's, and that `here` sent the parcel to `from`. Gives the parcel's header, and the
    /// node that the reply goes to next unless it is home.
    pub fn verify(&self, from: NodeId, here: NodeId) -> Result<(Header, Option<NodeId>), Fault> {
        let (waybill, header) = (&self.waybill, self.waybill.verify()?);
        let signed: [&[u8]; 4] = [CONTEXT, &waybill.digest(), &waybill.last_signature(), &self.word];
        verify(header.recipient.ok_or(Fault::Forged)?, &signed, &self.signature)?;
        let mut before = None;
        for (signer, leg) in waybill.legs(header.origin) {
            if (signer, leg.to) == (here, from) {
                return Ok((header, before));
            }
            before = Some(signer);
        }
        Err(Fault::Forged)
    }

    pub fn word(&self) -> Result<Word, Fault> {
        decode(&self.word)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    fn next(reply: &Reply, from: u8, here: u8) -> Result<Option<NodeId>, Fault> {
        reply.verify(node(from).1, node(here).1).map(|(_, next)| next)
    }

    #[test]
    fn a_reply_retraces_its_parcels_way_and_no_other() {
        let reply = Reply::new(&node(3).0, travelled().waybill, &Word::Receipt);
        assert_eq!(next(&reply, 3, 2), Ok(Some(node(1).1)));
        assert_eq!(next(&reply, 2, 1), Ok(None));
        assert_eq!(next(&reply, 3, 1), Err(Fault::Forged));
        assert_eq!(next(&reply, 2, 4), Err(Fault::Forged));
    }

    #[test]
    fn a_node_on_the_way_can_neither_answer_for_the_recipient_nor_change_its_word() {
        assert_eq!(next(&Reply::new(&node(2).0, travelled().waybill, &Word::Receipt), 2, 1), Err(Fault::Forged));
        let reply = Reply::new(&node(3).0, travelled().waybill, &Word::Receipt);
        assert_eq!(next(&Reply { word: vec![0], ..reply }, 2, 1), Err(Fault::Forged));
    }
}
