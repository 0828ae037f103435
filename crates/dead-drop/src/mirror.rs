//! Mirroring with another backbone. Each side follows the other's changes, and merges them so that order and repeats do
//! not matter: a state only moves forward, and a tombstone beats every copy.
//!
//! ```text
//! follow ─ Changes ─▶ feed: heads and tombstones beyond a cursor
//!    └─▶ apply ─ Copies ─▶ feed: the contents of those that are not here
//!    └─▶ standing: the cursor, and a count of the rounds that missed nothing ◀─ a collect waits for a new one
//! ```
//!
//! `merge` and `scope` decide, with no I/O.

mod apply;
mod feed;
mod follow;
mod merge;
mod scope;
mod standing;
mod wire;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use switchyard_engine::{Answered, Caller, Exchange, Served};
use switchyard_model::{DropTerms, NodeId};
use switchyard_store::Digest;

use self::scope::Scope;
pub(crate) use self::{
    merge::Miss,
    scope::Claim,
    standing::{Standings, watch},
};
use crate::{DeadDrop, books::Books};

/// Why a round or an answer failed. The text is for an operator, on either side.
#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("it has no dead drop, or has not set mirrorDeadDrop for this backbone")]
    NotOptedIn,
    #[error("the peer was asked, and: {0}")]
    Call(String),
    #[error("the {0} is not valid")]
    Malformed(&'static str),
    #[error(transparent)]
    Keys(#[from] scope::KeyFault),
    #[error(transparent)]
    Store(#[from] switchyard_store::Error),
}

/// A FederationPeer, and who has proved to be it.
struct Peer {
    name: String,
    node: NodeId,
}

struct Mirror(DeadDrop);

impl Exchange for Mirror {
    fn name(&self) -> &'static str {
        "drop-mirror"
    }

    fn answer(&self, name: String, node: NodeId, request: Vec<u8>) -> BoxFuture<'static, Answered> {
        let drop = self.0.clone();
        Box::pin(async move {
            drop.answer_peer(&Peer { name, node }, &request).await.map_err(|fault| match fault {
                // The cause may name the database, so it stays here.
                Fault::Store(error) => {
                    if !error.is_transient() {
                        tracing::error!(%error, "the dead drop cannot answer its mirror");
                    }
                    "its store cannot answer now".to_owned()
                }
                other => other.to_string(),
            })
        })
    }

    fn converse(&self, name: String, node: NodeId, call: Caller) -> BoxFuture<'static, ()> {
        Box::pin(follow::run(self.0.clone(), Peer { name, node }, call))
    }
}

/// The peers that this side has opted in with.
pub(crate) fn mirrors(served: &Served) -> impl Iterator<Item = &str> {
    let peers = served.owned().filter_map(|(_, resource)| resource.as_peer());
    peers.filter(|peer| peer.spec.mirror_dead_drop).map(|peer| peer.metadata.name.as_str())
}

impl DeadDrop {
    /// For federation to run on its links. It does nothing for a peer until both sides have opted in.
    pub fn mirror(&self) -> Arc<dyn Exchange> {
        Arc::new(Mirror(self.clone()))
    }

    /// The terms in force, if this side mirrors with `peer`.
    fn terms_with(&self, peer: &Peer, served: &Served) -> Option<Arc<DropTerms>> {
        let has_opted_in = served.routes().peer(&peer.name).is_some_and(|spec| spec.mirror_dead_drop);
        self.terms_in(served).filter(|_| has_opted_in).cloned()
    }

    /// Stands for a peer's name in the store.
    fn peer_key(&self, name: &str) -> Digest {
        self.engine.keys().digest(["drop mirror", name])
    }

    /// The other peers that this side has opted in with.
    fn others(&self, peer: &Peer) -> Vec<Digest> {
        mirrors(&self.engine.served()).filter(|name| *name != peer.name).map(|name| self.peer_key(name)).collect()
    }

    /// `books` must have been asked for the id keys and the account of mirroring.
    fn scope(&self, peer: &Peer, books: &Books) -> switchyard_store::Result<Scope> {
        let claims = books.mirroring()?.unwrap_or_default().claims;
        Ok(Scope::new(self.id_key.bytes, &books.id_keys()?, &claims, peer.node, &self.others(peer)))
    }
}

#[cfg(test)]
mod tests;
