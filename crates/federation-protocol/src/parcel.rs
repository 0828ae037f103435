//! A message between two Switchyard nodes: what its origin signed, and each link that it has crossed since.

use jiff::Timestamp;
use minicbor::{Decode, Encode};
use switchyard_model::{
    MessageId, NodeId, Priority, SecurityMode,
    limits::{MAX_ATTACHMENTS, MAX_LINKS, MAX_MESSAGE_BYTES},
};

use crate::{
    Fault, FileDigest, Sha256, SigningKey, decode, encode,
    field::codec,
    sha256,
    signing::{Signature, sign, verify},
};

const HOP_CONTEXT: &[u8] = b"switchyard-hop-v1:";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Form {
    /// A letter that a node on the way may send on as its own, to a peer that cannot take parcels.
    #[n(0)]
    Gateway,
    /// A letter that must keep its origin's signature.
    #[n(1)]
    Signed,
    #[n(2)]
    Sealed,
    /// It has no content, and asks its recipient for a card.
    #[n(3)]
    Inquiry,
}

impl Form {
    pub fn mode(self) -> SecurityMode {
        match self {
            Self::Gateway => SecurityMode::Gateway,
            Self::Signed => SecurityMode::Signed,
            Self::Sealed | Self::Inquiry => SecurityMode::Sealed,
        }
    }
}

/// All that a node on the way learns of a sealed message.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub struct Header {
    #[cbor(n(0), with = "codec")]
    pub id: MessageId,
    #[cbor(n(1), with = "codec")]
    pub origin: NodeId,
    #[n(2)]
    pub form: Form,
    #[cbor(n(3), with = "codec")]
    pub priority: Priority,
    #[cbor(n(4), with = "codec")]
    pub expires_at: Timestamp,
    /// The links that it may cross.
    #[n(5)]
    pub hop_limit: u8,
    /// Set for the forms `Sealed` and `Inquiry`.
    #[cbor(n(6), with = "codec")]
    pub recipient: Option<NodeId>,
    #[cbor(n(7), with = "codec")]
    pub content: Sha256,
    #[n(8)]
    pub files: Vec<FileDigest>,
    /// Means something only to the origin, which gets it back with a reply.
    #[cbor(n(9), with = "minicbor::bytes")]
    pub token: Vec<u8>,
}

impl Header {
    fn is_coherent(&self) -> bool {
        let bytes = self.files.iter().fold(0, |bytes: u64, file| bytes.saturating_add(file.size));
        self.recipient.is_some() == (self.form.mode() == SecurityMode::Sealed)
            && self.files.len() <= if self.form == Form::Inquiry { 0 } else { MAX_ATTACHMENTS }
            && bytes <= MAX_MESSAGE_BYTES as u64
            && self.files.iter().all(FileDigest::is_whole)
    }
}

/// What a node attests when it sends a parcel on.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub struct Leg {
    #[cbor(n(0), with = "codec")]
    pub at: Timestamp,
    #[cbor(n(1), with = "codec")]
    pub to: NodeId,
    /// A route of that node, or `@` and a service.
    #[n(2)]
    pub route: String,
    /// It did not grant the origin's claim to an emergency, so it does not lend it its own standing.
    #[n(3)]
    pub withholds_emergency: bool,
}

/// The first is signed by the origin, and each other by the node that the one before it went to.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub struct Hop {
    #[n(0)]
    pub leg: Leg,
    #[cbor(n(1), with = "codec")]
    signature: Signature,
}

#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub struct Waybill {
    /// As it was signed, so that fields of a later version survive this one.
    #[cbor(n(0), with = "minicbor::bytes")]
    header: Vec<u8>,
    #[n(1)]
    pub hops: Vec<Hop>,
}

#[derive(Clone, PartialEq, Eq, Encode, Decode)]
pub struct Parcel {
    #[n(0)]
    pub waybill: Waybill,
    /// A [`Letter`](crate::Letter), a [`Sealed`](crate::Sealed) one, or nothing.
    #[cbor(n(1), with = "minicbor::bytes")]
    pub content: Vec<u8>,
}

impl Waybill {
    pub fn new(header: &Header) -> Self {
        Self { header: encode(header), hops: Vec::new() }
    }

    /// Unverified.
    pub fn header(&self) -> Result<Header, Fault> {
        decode(&self.header).ok().filter(Header::is_coherent).ok_or(Fault::Malformed)
    }

    pub(crate) fn digest(&self) -> Sha256 {
        sha256(&self.header)
    }

    /// It stands for the whole way so far.
    pub(crate) fn last_signature(&self) -> Signature {
        self.hops.last().map_or([0; 64], |hop| hop.signature)
    }

    pub fn attest(&mut self, key: &SigningKey, leg: Leg) {
        let signature = sign(key, &[HOP_CONTEXT, &self.digest(), &self.last_signature(), &encode(&leg)]);
        self.hops.push(Hop { leg, signature });
    }

    /// Each link, with the node that sent the parcel over it.
    pub fn legs(&self, origin: NodeId) -> impl Iterator<Item = (NodeId, &Leg)> {
        let legs = || self.hops.iter().map(|hop| &hop.leg);
        std::iter::once(origin).chain(legs().map(|leg| leg.to)).zip(legs())
    }

    /// The header, if every signature holds. Who has it now, and from whom, is for the caller to check.
    pub fn verify(&self) -> Result<Header, Fault> {
        let (header, digest) = (self.header()?, self.digest());
        if self.hops.is_empty() {
            return Err(Fault::Forged);
        }
        if self.hops.len() > usize::from(header.hop_limit.min(MAX_LINKS)) {
            return Err(Fault::TooManyHops);
        }
        let mut previous = [0; 64];
        for ((signer, leg), hop) in self.legs(header.origin).zip(&self.hops) {
            verify(signer, &[HOP_CONTEXT, &digest, &previous, &encode(leg)], &hop.signature)?;
            previous = hop.signature;
        }
        Ok(header)
    }

    pub fn priority(&self, header: &Header) -> Priority {
        let is_withheld = self.hops.iter().any(|hop| hop.leg.withholds_emergency);
        if is_withheld { header.priority.max(Priority::High) } else { header.priority }
    }
}

impl Parcel {
    /// The header and the route that it is for, if `from` signed it over to `to` and all before that holds.
    pub fn verify(&self, from: NodeId, to: NodeId) -> Result<(Header, &str), Fault> {
        let header = self.waybill.verify()?;
        let last = self.waybill.legs(header.origin).last().filter(|(signer, leg)| (*signer, leg.to) == (from, to));
        let (_, leg) = last.filter(|_| sha256(&self.content) == header.content).ok_or(Fault::Forged)?;
        Ok((header, &leg.route))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    fn received(parcel: &Parcel) -> Result<Header, Fault> {
        parcel.verify(node(2).1, node(3).1).map(|(header, _)| header)
    }

    #[test]
    fn no_bit_of_a_parcel_can_change_unnoticed() {
        let (parcel, bytes) = (travelled(), encode(&travelled()));
        assert_eq!(received(&parcel), Ok(header(b"content")));
        for (index, bit) in (0..bytes.len()).flat_map(|index| [(index, 1), (index, 0x20)]) {
            let mut altered = bytes.clone();
            altered[index] ^= bit;
            if let Ok(altered) = decode::<Parcel>(&altered) {
                assert!(altered == parcel || received(&altered).is_err(), "byte {index}");
            }
        }
    }

    #[test]
    fn a_node_on_the_way_cannot_alter_the_header_by_signing_again() {
        let alterations: [fn(&mut Header); 4] = [
            |header| header.priority = Priority::Bulk,
            |header| header.expires_at = Timestamp::MAX,
            |header| header.hop_limit = 9,
            |header| header.recipient = Some(node(2).1),
        ];
        for alter in alterations {
            let (mut parcel, mut altered) = (travelled(), header(b"content"));
            alter(&mut altered);
            parcel.waybill.header = encode(&altered);
            parcel.waybill.hops.pop();
            parcel.waybill.attest(&node(2).0, leg(3));
            assert_eq!(received(&parcel), Err(Fault::Forged));
        }
    }

    #[test]
    fn no_hop_can_be_stripped_and_no_parcel_handed_to_another_node() {
        for kept in [0..0, 0..1, 1..2] {
            let mut parcel = travelled();
            parcel.waybill.hops = parcel.waybill.hops[kept].to_vec();
            assert_eq!(received(&parcel), Err(Fault::Forged));
        }
        assert_eq!(travelled().verify(node(2).1, node(4).1).err(), Some(Fault::Forged));
    }

    #[test]
    fn the_origins_hop_limit_holds_and_any_node_may_withhold_an_emergency() {
        let Parcel { mut waybill, .. } = travelled();
        assert_eq!(waybill.priority(&header(b"")), Priority::Emergency);
        waybill.attest(&node(3).0, Leg { withholds_emergency: true, ..leg(4) });
        assert_eq!(waybill.priority(&waybill.verify().unwrap()), Priority::High);
        waybill.attest(&node(4).0, leg(5));
        assert_eq!(waybill.verify(), Err(Fault::TooManyHops));
    }
}
