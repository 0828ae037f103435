//! What is known of a message that came from a peer, all of it verified.

use jiff::Timestamp;

use crate::{MessageId, NodeId, SecurityMode};

/// The type of a sealed message, wherever it cannot be read.
pub const SEALED_KIND: &str = "sealed";

#[derive(Clone, PartialEq)]
pub struct Passage {
    /// The id that its origin gave it. The store knows it by another only if it holds a different copy under this one.
    pub id: MessageId,
    /// The route here that it was sent into.
    pub route: String,
    /// How it travelled.
    pub mode: SecurityMode,
    pub seal: Option<Seal>,
    /// Each node that signed it, and when. The first is its origin.
    pub gateways: Vec<(NodeId, Timestamp)>,
    /// Those of them that are peers of this node, by name.
    pub visited: Vec<String>,
    /// The links that it has crossed. RelayFabric's protocol lets a node pass it on without signing.
    pub links: u8,
    /// The links that its origin lets it cross.
    pub hop_limit: u8,
    /// The adapter that it entered its origin by.
    pub network: String,
    pub sender: SenderForm,
    /// As it was signed, to be passed on unchanged. Empty if it is not to be.
    pub signed: Vec<u8>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Seal {
    /// It was for this node, which opened it.
    Opened,
    /// It is ciphertext, for a node that may be one of this node's peers.
    Closed { recipient: Option<String> },
    /// It has no content, and asks that node for its keys.
    Inquiry { recipient: Option<String> },
}

/// How its origin named the sender.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SenderForm {
    Anonymous,
    Alias,
    Native,
}

impl Passage {
    pub fn is_opened(&self) -> bool {
        self.seal == Some(Seal::Opened)
    }

    /// Whether this node cannot read it.
    pub fn is_opaque(&self) -> bool {
        self.seal.is_some() && !self.is_opened()
    }
}
