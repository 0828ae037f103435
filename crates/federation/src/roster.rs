//! Who is who: the FederationPeers in force, each with the identity that it names or has joined with.

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use switchyard_engine::{Engine, Result, Served};
use switchyard_model::{
    Endpoint, FederationPeerSpec, FederationSettings, NodeId, PublicServiceSpec, Resource, TrustLevel,
};
use switchyard_routing::RouteEntry;

use crate::{
    Node,
    invites::Pin,
    records::{self, Followed},
};

/// Rung when a peer joins or is invited.
pub(crate) const PINS_TOPIC: &str = "fed pins";

pub(crate) struct Peer {
    pub(crate) name: String,
    pub(crate) lane: String,
    /// `None` until it has joined.
    pub(crate) node: Option<NodeId>,
    pub(crate) spec: FederationPeerSpec,
    /// Whether its messages are taken.
    pub(crate) may_send: bool,
    pub(crate) invite_expires_at: Option<Timestamp>,
    /// Each route that names it, with the destination that does.
    pub(crate) named_by: Vec<(Arc<str>, Endpoint)>,
}

pub(crate) struct Roster {
    pub(crate) served: Arc<Served>,
    by_name: HashMap<String, Arc<Peer>>,
    by_id: HashMap<NodeId, Arc<Peer>>,
    pub(crate) services: Vec<PublicServiceSpec>,
    /// For so long after it was made, some peer could still send a RelayFabric envelope.
    pub(crate) longest_ttl: Duration,
}

impl Peer {
    pub(crate) fn may_be_sent_to(&self) -> bool {
        self.spec.trust() >= TrustLevel::Verified
    }
}

impl Roster {
    pub(crate) async fn load(engine: &Engine) -> Result<Self> {
        let pins = records::all(engine).await?;
        Ok(Self::new(engine.served(), &pins))
    }

    fn new(served: Arc<Served>, pins: &[Pin]) -> Self {
        let resources = || served.owned().map(|(_, resource)| resource);
        let pins: HashMap<_, _> = pins.iter().map(|pin| (pin.peer.as_str(), pin)).collect();
        let mut named_by: HashMap<&str, Vec<_>> = HashMap::new();
        for route in resources().filter_map(|resource| served.routes().get(&resource.as_route()?.metadata.name)) {
            for (peer, to) in route.spec.destinations.iter().filter_map(|to| Some((to.peer()?, to))) {
                named_by.entry(peer).or_default().push((route.name.clone(), to.clone()));
            }
        }
        let least = served.settings().federation.accept_from.max(TrustLevel::Verified);
        let peer = |resource: &Resource| {
            let (name, spec) = (resource.name(), &resource.as_peer()?.spec);
            let invitation = pins.get(name).and_then(|pin| pin.invitation.as_ref()).filter(|it| !it.is_spent);
            Some(Arc::new(Peer {
                name: name.to_owned(),
                lane: format!("fed:{name}"),
                node: spec.node_id().or_else(|| pins.get(name)?.node),
                spec: spec.clone(),
                may_send: spec.trust() >= least,
                invite_expires_at: invitation.map(|invitation| invitation.expires_at),
                named_by: named_by.remove(name).unwrap_or_default(),
            }))
        };
        let mut peers: Vec<_> = resources().filter_map(peer).collect();
        // If an identity that has joined as one peer is then written into another, the less trusted of them holds.
        peers.sort_by_key(|peer| std::cmp::Reverse(peer.spec.trust()));
        let service = |resource: &Resource| match resource {
            Resource::PublicService(service) => Some(service.spec.clone()),
            _ => None,
        };
        Self {
            by_id: peers.iter().filter_map(|peer| Some((peer.node?, peer.clone()))).collect(),
            longest_ttl: peers.iter().map(|peer| peer.spec.max_ttl()).max().unwrap_or_default(),
            by_name: peers.into_iter().map(|peer| (peer.name.clone(), peer)).collect(),
            services: resources().filter_map(service).collect(),
            served: served.clone(),
        }
    }

    pub(crate) fn settings(&self) -> &FederationSettings {
        &self.served.settings().federation
    }

    pub(crate) fn peers(&self) -> impl Iterator<Item = &Arc<Peer>> {
        self.by_name.values()
    }

    pub(crate) fn named(&self, name: &str) -> Option<&Arc<Peer>> {
        self.by_name.get(name)
    }

    pub(crate) fn with_id(&self, id: NodeId) -> Option<&Arc<Peer>> {
        self.by_id.get(&id)
    }

    /// The route that `peer` may send into as `target`, which is its name or `@` and a service.
    pub(crate) fn entrance(&self, peer: &Peer, target: &str) -> Option<&RouteEntry> {
        let open_to_peer = |name: &str| {
            self.served.routes().get(name).filter(|_| peer.spec.ingress_routes.iter().any(|it| it == name))
        };
        match target.strip_prefix('@') {
            None => open_to_peer(target),
            Some(service) => {
                self.services.iter().filter(|it| it.r#type == service).find_map(|it| open_to_peer(it.route.as_ref()?))
            }
        }
    }
}

impl Node {
    async fn publish(&self, roster: Roster) {
        let (roster, before) = (Arc::new(roster), self.roster());
        self.roster.send_replace(roster.clone());
        roster.peers().for_each(|peer| drop(self.metrics.peer_up(&peer.name)));
        for gone in before.peers().filter(|peer| roster.named(&peer.name).is_none()) {
            self.metrics.forget_peer(&gone.name);
            self.presence.note_trouble(&gone.name, None);
            self.allowances.forget(&gone.name);
            // Or a new peer of that name would be the old one's to use.
            if let Err(error) = records::delete::<Pin>(&self.engine, gone.name.as_bytes()).await {
                tracing::warn!(peer = gone.name, %error, "could not forget the identity of a deleted peer");
            }
            self.engine.ring(PINS_TOPIC);
        }
    }
}

/// Follows the resources and the pinned identities. While the store is down, the last pins that were read hold.
pub(crate) async fn keep(node: Arc<Node>) {
    let (engine, mut pins) = (&node.engine, Followed::<Pin>::new());
    let (mut served, bell) = (engine.watch_served(), engine.doorbell(PINS_TOPIC));
    while pins.refresh(engine).await.is_err() {
        tokio::time::sleep(engine.sweep_interval()).await;
    }
    served.mark_changed();
    loop {
        let rung = bell.notified();
        // The store must not keep a block from taking effect.
        if served.has_changed().unwrap_or(false) {
            let current = served.borrow_and_update().clone();
            node.publish(Roster::new(current, &pins.records)).await;
        }
        let has_invitees = node.roster().peers().any(|peer| peer.spec.node_id.is_none());
        let changed = async {
            if !pins.refresh(engine).await.unwrap_or(false) {
                tokio::select! {
                    () = rung => {}
                    () = tokio::time::sleep(engine.sweep_interval()), if has_invitees => {}
                }
                return false;
            }
            true
        };
        let is_stale = tokio::select! {
            is_stale = changed => is_stale,
            Ok(()) = served.changed() => true,
        };
        if is_stale {
            served.mark_changed();
        }
    }
}
