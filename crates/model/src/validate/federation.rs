//! A FederationPeer, `fed:` endpoints, and what a Route says of sealing.

use super::{Report, check_name, route::is_route_name};
use crate::{
    Endpoint, FederationPeerSpec, Kind, NodeId, PeerAddress, RouteSpec, SecurityMode, TrustLevel,
    limits::{MAX_ORIGINS, MAX_PEER_ADDRESSES, MAX_PEER_ROUTES, PEER_HOPS, PEER_TTLS, RATE_PERIODS},
    parse_hex_key,
};

const FED_FORMS: &str = "write fed:<peer>/<route>, or fed:@<service>";

impl Report<'_> {
    pub(super) fn peer(&mut self, name: &str, spec: &FederationPeerSpec) {
        if let Err(remedy) = check_name(name) {
            self.error("metadata.name", format!("{name:?} cannot name a {}", Kind::FederationPeer), remedy);
        }
        self.node_id("spec.nodeId", spec.node_id.as_deref());
        self.addresses(spec);
        for (at, routes) in [("spec.ingressRoutes", &spec.ingress_routes), ("spec.egressRoutes", &spec.egress_routes)] {
            for (field, route) in self.listed(at, routes, MAX_PEER_ROUTES) {
                self.route_name(&field, Some(route));
            }
        }
        self.period("spec.maxTtl", spec.max_ttl, PEER_TTLS);
        self.number("spec.maxHops", spec.max_hops, PEER_HOPS);
        for (at, rate) in [("spec.rateLimit", &spec.rate_limit), ("spec.acceptRate", &spec.accept_rate)] {
            if let Some(rate) = rate {
                self.rate(at, rate, RATE_PERIODS);
            }
        }
        self.sealed_key(spec.sealed_key.as_deref());
        self.mail_domains("spec.mailDomains", &spec.mail_domains);
        if let Some(signals) = &spec.signals {
            self.signals_peer(signals);
        }
    }

    fn addresses(&mut self, spec: &FederationPeerSpec) {
        let mut seen = Vec::new();
        for (field, text) in self.listed("spec.addresses", &spec.addresses, MAX_PEER_ADDRESSES) {
            match text.parse::<PeerAddress>() {
                Err(error) => self.error(&field, error.to_string(), "write it like relay.example.org:4433"),
                Ok(address) if seen.contains(&address) => {
                    self.warn(&field, format!("{address} is listed twice"), "remove one");
                }
                Ok(address) => seen.push(address),
            }
        }
        if !spec.addresses.is_empty() && spec.node_id.is_none() {
            let remedy = "give its node id; or remove the addresses, and let it join with an invite";
            self.error("spec.nodeId", "a peer is dialled only if its identity is known", remedy);
        }
    }

    fn node_id(&mut self, field: &str, given: Option<&str>) {
        if let Some(Err(error)) = given.map(str::parse::<NodeId>) {
            self.error(field, error.to_string(), "copy it from `switchyardctl federation` on that node");
        }
    }

    /// It is never quoted, since it may be the private half.
    fn sealed_key(&mut self, given: Option<&str>) {
        if given.is_some_and(|key| parse_hex_key(key).is_none()) {
            self.error("spec.sealedKey", "this is not an X25519 public key", "write its 32 bytes as 64 hex digits");
        }
    }

    pub(super) fn route_name(&mut self, field: &str, given: Option<&str>) {
        match given {
            Some(name) if !is_route_name(name) => {
                self.error(field, format!("this cannot name a {}", Kind::Route), "give the route's name alone");
            }
            Some(name) if name.trim() != name => {
                let remedy = "remove the space, unless the name really has it";
                self.warn(field, "the name has a space before or after it", remedy);
            }
            _ => {}
        }
    }

    /// Returns whether it is well formed.
    pub(super) fn fed_destination(&mut self, field: &str, endpoint: &Endpoint) -> bool {
        let (message, remedy) = match (endpoint.peer_and_route(), endpoint.service()) {
            (Some(_), Some(_)) => ("the node chooses the peer for a service, so this cannot name both", FED_FORMS),
            (Some((peer, _)), _) if check_name(peer).is_err() => {
                ("what is before the '/' cannot name a peer", FED_FORMS)
            }
            (Some((_, route)), _) if !is_route_name(route) => ("what follows the '/' cannot name a route", FED_FORMS),
            (None, Some(service)) if check_name(service).is_err() => {
                ("what follows the '@' is not a type of service", "write it like fed:@chat")
            }
            (None, None) => ("this names neither a route of a peer nor a service", FED_FORMS),
            _ => return true,
        };
        self.error(field, message, remedy);
        false
    }

    pub(super) fn fed_pattern(&mut self, field: &str, pattern: &Endpoint) {
        if !pattern.has_wildcard() && pattern.peer().is_none() && pattern.service().is_none() {
            let remedy = "write fed:<peer>/# for all of a peer, fed:<peer>/<route>, or fed:@<service>";
            self.error(field, "no fed: endpoint has this form, so it matches nothing", remedy);
        }
    }

    /// The fields of a Route that concern peers.
    pub(super) fn crossing(&mut self, spec: &RouteSpec) {
        self.node_id("spec.sealedTo", spec.sealed_to.as_deref());
        self.route_name("spec.sealedRoute", spec.sealed_route.as_deref());
        self.sealed_key(spec.sealed_key.as_deref());
        for (field, origin) in self.listed("spec.origins", &spec.origins, MAX_ORIGINS) {
            self.node_id(&field, Some(origin));
        }
        match spec.service_trust {
            Some(trust) if trust < TrustLevel::Verified => {
                let message = format!("no message crosses to a peer that is {trust}");
                self.error("spec.serviceTrust", message, "use verified or trusted");
            }
            Some(_) if spec.destinations.iter().all(|to| to.service().is_none()) => {
                let message = "no destination is a service, so this has no effect";
                self.warn("spec.serviceTrust", message, "remove it, or add a destination such as fed:@chat");
            }
            _ => {}
        }
        match spec.mode() {
            SecurityMode::Native => {
                let message = "this version does not support the security mode native";
                self.unsupported("spec.securityMode", message, "use gateway, signed or sealed");
            }
            SecurityMode::Sealed => self.sealing(spec),
            // Whoever wrote one of these takes the route to be sealed.
            mode => {
                for field in sealing_fields(spec) {
                    let message = format!("the security mode is {mode}, so nothing is sealed");
                    self.error(field, message, "set the security mode to sealed, or remove this");
                }
            }
        }
    }

    fn sealing(&mut self, spec: &RouteSpec) {
        if spec.sealed_to.is_none() {
            for field in sealing_fields(spec) {
                self.error(field, "the route does not say which node it seals to", "give that node's id as well");
            }
        } else if !spec.destinations.iter().any(Endpoint::is_fed) {
            let remedy = "add the next hop as a fed: destination; to open messages, list their senders in origins";
            self.warn("spec.sealedTo", "no destination is a peer, so nothing is sealed", remedy);
        } else if spec.sealed_key.is_some() && spec.sealed_route.is_some() {
            self.warn("spec.sealedRoute", "a RelayFabric node's seal names no route", "remove it");
        }
        for (index, to) in spec.destinations.iter().enumerate() {
            let field = format!("spec.destinations[{index}]");
            // A chat may be both ends of a route, since it is sent only what was opened for it.
            let is_fed_locally = spec.sources.iter().any(|source| source.as_endpoint() != to || spec.allow_echo);
            if !to.is_fed() && is_fed_locally {
                let message = "the route is sealed, and its own sources would reach this destination unsealed";
                self.error(&field, message, "move the destination to a route of its own");
            } else if to.service().is_some() && !spec.sources.is_empty() && spec.sealed_to.is_none() {
                let message = "the route is sealed, and a service names no node to seal to";
                self.error(&field, message, "set sealedTo to the id of the node that is to open it");
            }
        }
    }
}

/// Those that are set.
fn sealing_fields(spec: &RouteSpec) -> impl Iterator<Item = &'static str> {
    [("spec.sealedTo", &spec.sealed_to), ("spec.sealedRoute", &spec.sealed_route), ("spec.sealedKey", &spec.sealed_key)]
        .into_iter()
        .filter_map(|(field, value)| value.is_some().then_some(field))
}
