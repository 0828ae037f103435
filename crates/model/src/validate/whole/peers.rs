//! What Routes, PublicServices and FederationPeers need of each other, and of the node's floors.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{Hindrance, Search};
use crate::{
    DiscoveryScope, Endpoint, FederationPeer, FederationPeerSpec, FederationSettings, Kind, NodeId, PublicServiceSpec,
    Resource, Route, SecurityMode, Severity, TrustLevel, check_name,
};

#[derive(Debug, Default)]
pub(super) struct Peers<'a> {
    settings: FederationSettings,
    by_name: BTreeMap<&'a str, &'a FederationPeerSpec>,
    by_node: HashMap<NodeId, Vec<&'a str>>,
    /// The routes that any peer may send into.
    entrances: HashSet<&'a str>,
    /// For each peer, one route that names it.
    senders: HashMap<&'a str, &'a str>,
    /// For each type of service, the routes that are offered for it.
    offers: HashMap<&'a str, Vec<&'a str>>,
}

impl<'a> Peers<'a> {
    pub(super) fn of(settings: &FederationSettings, resources: impl IntoIterator<Item = &'a Resource>) -> Self {
        let mut peers = Self { settings: settings.clone(), ..Self::default() };
        for resource in resources {
            let name = resource.name();
            match resource {
                Resource::FederationPeer(FederationPeer { spec, .. }) => {
                    peers.by_name.insert(name, spec);
                    peers.entrances.extend(spec.ingress_routes.iter().map(String::as_str));
                    if let Some(node) = spec.node_id() {
                        peers.by_node.entry(node).or_default().push(name);
                    }
                }
                Resource::Route(route) => {
                    let named = route.spec.destinations.iter().filter_map(Endpoint::peer);
                    peers.senders.extend(named.map(|peer| (peer, name)));
                }
                Resource::PublicService(service) => {
                    if let Some(route) = &service.spec.route {
                        peers.entrances.insert(route);
                        peers.offers.entry(&service.spec.r#type).or_default().push(route);
                    }
                }
                Resource::Adapter(_) | Resource::Policy(_) | Resource::Quota(_) => {}
            }
        }
        peers
    }

    pub(super) fn advertises(&self) -> bool {
        self.settings.discovery != DiscoveryScope::Disabled
    }
}

impl Search<'_> {
    pub(super) fn peer(&mut self, FederationPeer { metadata, spec, .. }: &FederationPeer) {
        let (peers, name) = (&self.whole.peers, metadata.name.as_str());
        let namesakes = spec.node_id().and_then(|node| peers.by_node.get(&node));
        if let Some(other) = namesakes.into_iter().flatten().find(|other| **other != name) {
            let message = format!("{}/{other} has the same node id", Kind::FederationPeer);
            self.add(Severity::Error, Hindrance::SameNode, "spec.nodeId", message, "keep one peer for each node");
        }
        // Only a warning, since a peer is often in a node's file and its routes are applied later.
        self.route_names(Severity::Warning, "spec.ingressRoutes", &spec.ingress_routes);
        self.route_names(Severity::Warning, "spec.egressRoutes", &spec.egress_routes);
        if let Some(route) = peers.senders.get(name).filter(|_| spec.trust() < TrustLevel::Verified) {
            let message =
                format!("the peer is {}, so what the route {route:?} has for it waits until it expires", spec.trust());
            let remedy = "trust it again to have that sent, or remove it from the route's destinations";
            self.add(Severity::Warning, Hindrance::PeerNotTrusted, "spec.trust", message, remedy);
        }
        if spec.mirror_dead_drop && !self.whole.has_dead_drop {
            let message = "no PublicService opens a dead drop, so there is none to mirror";
            let remedy = "add one, unless the node runs with --dev";
            self.add(Severity::Warning, Hindrance::DeadDropNotFound, "spec.mirrorDeadDrop", message, remedy);
        }
    }

    /// `endpoint` may be a pattern.
    pub(super) fn named_peer(&mut self, field: String, endpoint: &Endpoint, consequence: &str) {
        let known = &self.whole.peers.by_name;
        let is_missing = |name: &&str| check_name(name).is_ok() && !known.contains_key(name);
        let Some(name) = endpoint.peer().filter(is_missing) else { return };
        let message = format!("there is no {} named {name:?}{consequence}", Kind::FederationPeer);
        let remedy =
            self.suggestion(name, known.keys()).unwrap_or_else(|| "define it, or remove this entry".to_owned());
        self.add(Severity::Error, Hindrance::PeerNotFound, field, message, remedy);
    }

    pub(super) fn crossing(&mut self, route: &Route) {
        let (spec, floor) = (&route.spec, self.whole.peers.settings.minimum_security);
        if spec.mode() < floor {
            let message = format!("the mode is {}, and the node's privacy.minimum_security is {floor}", spec.mode());
            let remedy = format!("set the route's security mode to {floor}, or lower the floor");
            self.add(Severity::Error, Hindrance::BelowFloor, "spec.securityMode", message, remedy);
        }
        for (index, to) in spec.destinations.iter().enumerate() {
            self.way_out(format!("spec.destinations[{index}]"), route, to);
        }
        self.way_in(route);
    }

    fn way_out(&mut self, field: String, Route { metadata, spec, .. }: &Route, to: &Endpoint) {
        let Some((name, peer)) = to.peer().and_then(|name| self.whole.peers.by_name.get_key_value(name)) else {
            return;
        };
        // What is only passed on keeps the mode that its origin gave it.
        let (originates, is_sealed) = (!spec.sources.is_empty(), spec.mode() == SecurityMode::Sealed);
        if originates && !is_sealed && peer.sealed_only {
            let message = format!("{name} is sent only sealed messages, so this route's own are dead-lettered");
            let remedy = "seal the route, or remove this destination";
            self.add(Severity::Error, Hindrance::PeerRefuses, field, message, remedy);
        } else if originates && is_sealed && spec.sealed_to.is_none() && peer.sealed_key.is_none() {
            let remedy =
                format!("set sealedTo to the far node's id; or, for a RelayFabric node, give {name} its sealed key");
            self.add(Severity::Error, Hindrance::NoRecipient, field, "the route is sealed, but to no node", remedy);
        } else if !peer.allows_egress(&metadata.name) {
            let message = format!("the egress routes of {name} leave this route out, so every copy for it is denied");
            self.add(
                Severity::Warning,
                Hindrance::PeerRefuses,
                field,
                message,
                "list it there, or remove this destination",
            );
        }
    }

    fn way_in(&mut self, Route { metadata, spec, .. }: &Route) {
        let peers = &self.whole.peers;
        if !peers.entrances.contains(metadata.name.as_str()) {
            if spec.sources.is_empty() {
                // Only a warning, since the peer may come later, through the API or by joining.
                let message = "the route has no sources, and no peer may send into it";
                let remedy = "add a source such as mqtt:chat, or list the route in a peer's ingress routes";
                self.add(Severity::Warning, Hindrance::NoIngress, "spec.sources", message, remedy);
            } else if !spec.origins.is_empty() {
                let message = "no peer may send into the route, so this has no effect";
                let remedy = "list the route in a peer's ingress routes, or remove this";
                self.add(Severity::Warning, Hindrance::NoIngress, "spec.origins", message, remedy);
            }
            return;
        }
        if spec.mode() != SecurityMode::Sealed || spec.destinations.iter().all(Endpoint::is_fed) {
            return;
        }
        if spec.origins.is_empty() {
            let message = "the route is sealed and lists no origins, so it opens nothing for its local destinations";
            let remedy = "list the ids of the nodes that seal to this one";
            self.add(Severity::Warning, Hindrance::OpensNothing, "spec.origins", message, remedy);
        } else if !spec.allow_gateway_decryption.unwrap_or(peers.settings.allow_gateway_decryption) {
            let message = "gateway decryption is not allowed, so the route opens nothing for its local destinations";
            let (field, remedy) = ("spec.allowGatewayDecryption", "set this to true, or remove those destinations");
            self.add(Severity::Warning, Hindrance::OpensNothing, field, message, remedy);
        }
    }

    pub(super) fn offer(&mut self, spec: &PublicServiceSpec) {
        let (peers, Some(route)) = (&self.whole.peers, &spec.route) else { return };
        self.route_name(Severity::Error, "spec.route".to_owned(), route);
        if let Some(other) = peers.offers.get(spec.r#type.as_str()).into_iter().flatten().find(|other| *other != route)
        {
            let message = format!("another service offers the route {other:?} for this type, and only one is used");
            self.add(Severity::Warning, Hindrance::NotOffered, "spec.route", message, "give each a type of its own");
        } else if !peers.advertises() {
            let message = "the node's discovery.mode is disabled, so no peer learns of this service";
            self.add(Severity::Warning, Hindrance::NotOffered, "spec.route", message, "set that to federation");
        }
    }
}
