//! The stored form of what is known of a message that came from a peer.

use minicbor::{
    Decode, Encode,
    bytes::{ByteArray, ByteSlice},
};
use switchyard_model::{MessageId, NodeId, Passage, Seal, SenderForm};
use uuid::Uuid;

use crate::envelope::{Time, load_time, store_time};

/// Field numbers are for ever, and so are the codes of `seal` and `sender`.
#[derive(Encode, Decode)]
pub(crate) struct StoredPassage<'a> {
    #[n(0)]
    id: (u64, u64),
    #[b(1)]
    route: &'a str,
    #[b(2)]
    mode: &'a str,
    #[b(3)]
    seal: Option<(u8, Option<&'a str>)>,
    #[n(4)]
    gateways: Vec<(ByteArray<32>, Time)>,
    #[b(5)]
    visited: Vec<&'a str>,
    #[n(6)]
    links: (u8, u8),
    #[b(7)]
    network: &'a str,
    #[n(8)]
    sender: u8,
    #[b(9)]
    signed: &'a ByteSlice,
}

const SENDER_FORMS: [SenderForm; 3] = [SenderForm::Anonymous, SenderForm::Alias, SenderForm::Native];

impl<'a> StoredPassage<'a> {
    pub(crate) fn of(passage: &'a Passage) -> Self {
        Self {
            id: passage.id.0.as_u64_pair(),
            route: &passage.route,
            mode: passage.mode.as_str(),
            seal: passage.seal.as_ref().map(|seal| match seal {
                Seal::Opened => (0, None),
                Seal::Closed { recipient } => (1, recipient.as_deref()),
                Seal::Inquiry { recipient } => (2, recipient.as_deref()),
            }),
            gateways: passage.gateways.iter().map(|(node, at)| (node.0.into(), store_time(*at))).collect(),
            visited: passage.visited.iter().map(String::as_str).collect(),
            links: (passage.links, passage.hop_limit),
            network: &passage.network,
            sender: SENDER_FORMS.iter().position(|form| *form == passage.sender).unwrap_or(0) as u8,
            signed: passage.signed.as_slice().into(),
        }
    }

    pub(crate) fn load(self) -> Option<Box<Passage>> {
        let seal = match self.seal.map(|(code, recipient)| (code, recipient.map(str::to_owned))) {
            None => None,
            Some((0, _)) => Some(Seal::Opened),
            Some((1, recipient)) => Some(Seal::Closed { recipient }),
            Some((2, recipient)) => Some(Seal::Inquiry { recipient }),
            Some(_) => return None,
        };
        let gateway = |(node, at): (ByteArray<32>, Time)| Some((NodeId(*node), load_time(at)?));
        Some(Box::new(Passage {
            id: MessageId(Uuid::from_u64_pair(self.id.0, self.id.1)),
            route: self.route.to_owned(),
            mode: self.mode.parse().ok()?,
            seal,
            gateways: self.gateways.into_iter().map(gateway).collect::<Option<_>>()?,
            visited: self.visited.into_iter().map(str::to_owned).collect(),
            links: self.links.0,
            hop_limit: self.links.1,
            network: self.network.to_owned(),
            sender: *SENDER_FORMS.get(usize::from(self.sender))?,
            signed: self.signed.to_vec(),
        }))
    }
}
