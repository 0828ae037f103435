//! Making an invite for a FederationPeer, and pinning the identity that spends it.

use std::{ops::RangeInclusive, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use switchyard_api::{Action, Invited, NewInvite};
use switchyard_engine::{Deed, Error, Result};
use switchyard_federation_protocol::{Invite, JoinAnswer, Joined, Sha256, sha256};
use switchyard_model::{NodeId, PeerAddress, Period, TrustLevel, limits::MAX_PEER_ADDRESSES};
use switchyard_routing::after;

use crate::{
    Federation, Node,
    metrics::refused_link,
    records::{self, Kept},
    roster::{PINS_TOPIC, Roster},
};

const LIFETIMES: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(30 * 86_400);
const DEFAULT_LIFETIME: Duration = Duration::from_secs(86_400);

#[derive(Serialize, Deserialize)]
pub(crate) struct Pin {
    pub(crate) peer: String,
    /// It holds until a later invite is spent.
    pub(crate) node: Option<NodeId>,
    pub(crate) invitation: Option<Invitation>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Invitation {
    secret: Sha256,
    pub(crate) expires_at: Timestamp,
    pub(crate) is_spent: bool,
}

impl Kept for Pin {
    const KIND: &'static str = "pin";
}

fn refusal(why: &str) -> Error {
    Error::Conflict(why.to_owned())
}

/// The pin once `joiner` has spent its invite. The same node may do so again, in case it never heard the answer.
fn spend(pin: Option<Pin>, joiner: NodeId, secret: &[u8; 32], now: Timestamp) -> Result<Pin> {
    let unknown = || refusal("the invite is not known: a newer one has replaced it, or its peer has been deleted");
    let Pin { peer, node, invitation } = pin.ok_or_else(unknown)?;
    let invitation = invitation.filter(|it| it.secret.ct_eq(&sha256(secret)).into()).ok_or_else(unknown)?;
    if invitation.is_spent && node != Some(joiner) {
        return Err(refusal("the invite has been used already, by another node"));
    }
    if invitation.expires_at <= now {
        return Err(refusal("the invite has expired"));
    }
    Ok(Pin { peer, node: Some(joiner), invitation: Some(Invitation { is_spent: true, ..invitation }) })
}

fn addresses_of(given: &[String], by_default: &[PeerAddress]) -> Result<Vec<PeerAddress>> {
    let parse = |(index, text): (usize, &String)| {
        text.parse().map_err(|error| Error::BadRequest(format!("addresses[{index}]: {error}")))
    };
    match given.len() {
        0 if by_default.is_empty() => Err(Error::BadRequest(
            "the node does not know where peers reach it: give an address, or set federation.addresses".to_owned(),
        )),
        0 => Ok(by_default.to_vec()),
        1..=MAX_PEER_ADDRESSES => given.iter().enumerate().map(parse).collect(),
        _ => Err(Error::BadRequest(format!("an invite may have at most {MAX_PEER_ADDRESSES} addresses"))),
    }
}

impl Federation {
    pub async fn invite(&self, peer: &str, request: NewInvite) -> Result<Invited> {
        let (engine, served) = (&self.node.engine, self.node.engine.refresh().await?);
        let spec = served
            .routes()
            .peer(peer)
            .ok_or_else(|| Error::NotFound(format!("there is no FederationPeer named {peer:?}")))?;
        if spec.trust() == TrustLevel::Blocked {
            return Err(refusal("the peer is blocked, so it could not join"));
        }
        let lifetime = request.ttl.map_or(DEFAULT_LIFETIME, Period::get);
        if !LIFETIMES.contains(&lifetime) {
            return Err(Error::BadRequest("ttl must be from 1s to 30d".to_owned()));
        }
        let addresses = addresses_of(&request.addresses, &served.settings().federation.addresses)?;
        let (secret, expires_at): ([u8; 32], _) = (rand::random(), after(Timestamp::now(), lifetime));
        let invite_anew = |earlier: Option<Pin>| {
            let invitation = Some(Invitation { secret: sha256(&secret), expires_at, is_spent: false });
            Ok(Pin { peer: peer.to_owned(), node: earlier.and_then(|pin| pin.node), invitation })
        };
        records::update(engine, peer.as_bytes(), invite_anew).await?;
        engine.ring(PINS_TOPIC);
        let invite = Invite { backbone: self.node.id, addresses, peer: peer.to_owned(), expires_at, secret };
        Ok(Invited { peer: peer.to_owned(), invite: invite.to_string(), expires_at })
    }
}

impl Node {
    pub(crate) async fn answer_join(&self, joiner: NodeId, peer: &str, secret: &[u8; 32]) -> JoinAnswer {
        match self.pin(joiner, peer, secret).await {
            Ok(joined) => {
                tracing::info!(peer, node = %joiner, "a peer has joined");
                let subject = format!("FederationPeer/{peer}");
                self.engine
                    .audit([Deed::new(
                        &joiner.to_string(),
                        Action::FederationChanged,
                        subject,
                        "joined with an invite",
                    )])
                    .await;
                JoinAnswer::Joined(joined)
            }
            Err(Error::Conflict(why)) => {
                self.metrics.count_refused_link(refused_link::INVITE);
                JoinAnswer::Refused(why)
            }
            Err(error) => {
                tracing::warn!(%error, "could not answer a node that wants to join");
                JoinAnswer::Refused("its store is not available; try again with the same invite".to_owned())
            }
        }
    }

    async fn pin(&self, joiner: NodeId, name: &str, secret: &[u8; 32]) -> Result<Joined> {
        let spend = |pin| spend(pin, joiner, secret, Timestamp::now());
        // Whoever lacks the secret costs one read, and learns nothing of the peers.
        spend(records::get(&self.engine, name.as_bytes()).await?)?;
        self.engine.refresh().await?;
        let roster = Roster::load(&self.engine).await?;
        let peer = roster.named(name).ok_or_else(|| refusal("the invite's peer has been deleted"))?;
        if peer.spec.trust() == TrustLevel::Blocked {
            return Err(refusal("the invite's peer is blocked"));
        }
        if peer.spec.node_id().is_some_and(|named| named != joiner) {
            return Err(refusal("the invite's peer has a nodeId, which is not this node's"));
        }
        if roster.with_id(joiner).is_some_and(|other| other.name != name) {
            return Err(refusal("this node is another of its peers already"));
        }
        records::update(&self.engine, name.as_bytes(), spend).await?;
        self.engine.ring(PINS_TOPIC);
        let mut sends_into: Vec<_> =
            peer.named_by.iter().filter_map(|(_, to)| Some(to.peer_and_route()?.1.to_owned())).collect();
        sends_into.sort_unstable();
        sends_into.dedup();
        let backbone = roster.served.settings().node_name.clone();
        Ok(Joined { backbone, peer: peer.name.clone(), may_send_into: peer.spec.ingress_routes.clone(), sends_into })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_invite_serves_one_node_until_it_expires() {
        let (first, second, expires_at) = (NodeId([1; 32]), NodeId([2; 32]), Timestamp::from_second(100).unwrap());
        let fresh = || {
            let invitation = Some(Invitation { secret: sha256(&[7; 32]), expires_at, is_spent: false });
            Some(Pin { peer: "hill".to_owned(), node: Some(second), invitation })
        };
        let spent = || spend(fresh(), first, &[7; 32], Timestamp::UNIX_EPOCH).ok();
        let outcome = |pin, joiner, secret, now| {
            spend(pin, joiner, &[secret; 32], now).map(|pin| pin.node).map_err(|why| why.to_string())
        };
        assert_eq!(outcome(spent(), first, 7, Timestamp::UNIX_EPOCH), Ok(Some(first)));
        assert!(outcome(spent(), second, 7, Timestamp::UNIX_EPOCH).unwrap_err().contains("used already"));
        assert!(outcome(fresh(), first, 7, expires_at).unwrap_err().contains("expired"));
        assert_eq!(outcome(fresh(), first, 8, expires_at), outcome(None, first, 7, expires_at));
    }
}
