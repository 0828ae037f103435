//! How each peer stands, as any router can tell.

use std::collections::HashMap;

use switchyard_api::{PeerList, PeerStatus, PluginHealth, PluginStatus};
use switchyard_engine::Result;
use switchyard_model::{Endpoint, LinkTransport, TrustLevel};

use crate::{
    Federation,
    link::Link,
    presence::{Seen, Stranger},
    records,
    roster::{Peer, Roster},
};

const EXTENDED: &str = "switchyard";

impl Link {
    /// What every router reads from the lane's lease. `obstacle` is why nothing can be sent.
    pub(crate) fn report(&self, obstacle: Option<&str>, concern: Option<String>) -> PluginStatus {
        PluginStatus {
            health: if obstacle.is_some() { PluginHealth::Down } else { PluginHealth::Healthy },
            detail: obstacle.map(str::to_owned).or(concern),
            extensions: [self.transport.as_str()]
                .into_iter()
                .chain(self.is_extended.then_some(EXTENDED))
                .map(str::to_owned)
                .collect(),
            ..PluginStatus::default()
        }
    }
}

fn of_stranger(Stranger { node, seen_at, .. }: Stranger) -> PeerStatus {
    PeerStatus {
        name: None,
        node_id: Some(node),
        trust: TrustLevel::Seen,
        connected: false,
        last_seen: Some(seen_at),
        backlog: 0,
        router: None,
        transport: None,
        extensions: None,
        invite_expires_at: None,
        detail: Some("no FederationPeer has its node id".to_owned()),
    }
}

impl Federation {
    fn why_unlinked(&self, peer: &Peer) -> String {
        let why = match peer.node {
            _ if peer.spec.trust() == TrustLevel::Blocked => "it is blocked",
            None => "it has not joined: give it an invite, or set its nodeId",
            Some(id) if id == self.node.id => "its nodeId is this node's own",
            Some(_) if !peer.spec.addresses.is_empty() => "it is being dialled",
            Some(_) if self.bound.quic.or(self.bound.noise).is_none() => {
                "it has no addresses, and this router does not listen"
            }
            Some(_) => "it has no addresses, and has not dialled",
        };
        let is_expected = peer.node.is_some() && peer.spec.trust() != TrustLevel::Blocked;
        self.node.presence.trouble(&peer.name).filter(|_| is_expected).unwrap_or_else(|| why.to_owned())
    }

    pub async fn peers(&self) -> Result<PeerList> {
        let (engine, now) = (&self.node.engine, jiff::Timestamp::now());
        let (roster, tallies) = (Roster::load(engine).await?, engine.survey().await?);
        let seen: HashMap<_, _> = records::all::<Seen>(engine).await?.into_iter().map(|it| (it.node, it.at)).collect();
        let (lanes, mut backlogs) = (engine.held_lanes(), HashMap::<String, u64>::new());
        for tally in tallies.iter().filter(|it| it.state.is_open()) {
            if let Some(peer) = tally.destination.parse::<Endpoint>().ok().as_ref().and_then(Endpoint::peer) {
                *backlogs.entry(peer.to_owned()).or_default() += tally.total;
            }
        }
        let status = |peer: &Peer| {
            // A lease has no report until its first renewal.
            let lane = lanes.get(&peer.lane).filter(|lane| !lane.extensions.is_empty());
            let last_seen = lane.map(|_| now).or_else(|| seen.get(&peer.node?).copied());
            let is_merely_seen = peer.spec.trust() == TrustLevel::Unknown && last_seen.is_some();
            PeerStatus {
                name: Some(peer.name.clone()),
                node_id: peer.node,
                trust: if is_merely_seen { TrustLevel::Seen } else { peer.spec.trust() },
                connected: lane.is_some_and(|lane| lane.health == PluginHealth::Healthy),
                last_seen,
                backlog: backlogs.get(&peer.name).copied().unwrap_or(0),
                router: lane.and_then(|lane| lane.router.clone()),
                transport: lane.and_then(|lane| lane.extensions.iter().find_map(|it| it.parse::<LinkTransport>().ok())),
                extensions: lane.map(|lane| lane.extensions.iter().any(|it| it == EXTENDED)),
                invite_expires_at: peer.invite_expires_at.filter(|at| *at > now),
                detail: lane.map_or_else(|| Some(self.why_unlinked(peer)), |lane| lane.detail.clone()),
            }
        };
        let mut peers: Vec<_> = roster.peers().map(|peer| status(peer)).collect();
        peers.sort_by(|a, b| a.name.cmp(&b.name));
        let strangers = self.node.presence.strangers().into_iter().rev();
        peers.extend(strangers.filter(|stranger| roster.with_id(stranger.node).is_none()).map(of_stranger));
        Ok(PeerList { node_id: self.node.id, sealed_key: self.node.reference_sealed_key.clone(), peers })
    }
}
