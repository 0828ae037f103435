use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// A node's Ed25519 public key, written as `rf:` and 64 hex digits. A whole cluster has one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(try_from = "String", into = "String")]
#[schema(value_type = String, example = "rf:8a88e3dd7409f195fd52db2d3cba5d72ca6709bf1d94121bf3748801b40f6f5c")]
pub struct NodeId(pub [u8; 32]);

/// It never quotes the text, which may be a private key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("a node id is rf: and 64 hex digits")]
pub struct NodeIdError;

impl FromStr for NodeId {
    type Err = NodeIdError;

    fn from_str(text: &str) -> Result<Self, NodeIdError> {
        let (prefix, digits) = text.trim().split_once(':').ok_or(NodeIdError)?;
        let mut key = [0; 32];
        let is_id = prefix.eq_ignore_ascii_case("rf") && hex::decode_to_slice(digits, &mut key).is_ok();
        is_id.then_some(Self(key)).ok_or(NodeIdError)
    }
}

impl TryFrom<String> for NodeId {
    type Error = NodeIdError;

    fn try_from(text: String) -> Result<Self, NodeIdError> {
        text.parse()
    }
}

impl From<NodeId> for String {
    fn from(id: NodeId) -> Self {
        format!("rf:{}", hex::encode(id.0))
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&String::from(*self))
    }
}

impl fmt::Debug for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
