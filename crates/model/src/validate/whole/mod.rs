//! What holds of a resource only beside the others: that all it names exists, and that the node allows it.

mod peers;

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicUsize, Ordering},
};

use self::peers::Peers;
use super::{Problem, RESERVED_ADAPTERS, Severity};
use crate::{
    API_ADAPTER, ChatCommand, Criteria, DEAD_DROP_TYPE, DROP_ADAPTER, Endpoint, Exposure, FED_ADAPTER, IdentityMode,
    Policy, PublicServiceSpec, QueueLimits, Resource, Route, Settings, names::named_enum, nearest,
};

/// A policy for "all radios" may list these although the backbone has an adapter for only some.
const COMMON_PROTOCOLS: [&str; 8] = ["bitchat", "lxmf", "meshcore", "meshtastic", "mqtt", "nostr", "signal", "webhook"];

/// Suggestions stop after this many, or a configuration of many names and many faults would take quadratic time.
const MAX_COMPARISONS: usize = 50_000;

named_enum! {
    /// What keeps a valid resource from working as it is written.
    Hindrance as "hindrance" {
        /// A Route reaches an adapter that a public node does not list. It is not in force.
        NotExposed = "NotExposed",
        /// A Route links identities on a node that forbids it. It is not in force.
        LinkingOff = "LinkingOff",
        /// A Route's mode is weaker than the node's `privacy.minimum_security`. It is not in force.
        BelowFloor = "BelowFloor",
        /// Two FederationPeers have one node id. A newcomer is refused.
        SameNode = "SameNode",
        /// A Route names a Policy that is not in force, and holds its messages.
        PolicyNotFound = "PolicyNotFound",
        AdapterNotFound = "AdapterNotFound",
        PeerNotFound = "PeerNotFound",
        RouteNotFound = "RouteNotFound",
        DeadDropNotFound = "DeadDropNotFound",
        /// A Policy diverts to an adapter that a public node does not list. Those copies are denied.
        TargetNotExposed = "TargetNotExposed",
        /// A Route sends to a peer whose `sealedOnly` or `egressRoutes` rules that out. Those copies are dead-lettered.
        PeerRefuses = "PeerRefuses",
        /// A sealed Route has neither `sealedTo` nor a peer with a `sealedKey`.
        NoRecipient = "NoRecipient",
        /// A Route waits for what peers send, and none may send into it.
        NoIngress = "NoIngress",
        /// A sealed Route has local destinations, and may open no message for them.
        OpensNothing = "OpensNothing",
        /// A Route names a FederationPeer that is less than `verified`. Its messages wait.
        PeerNotTrusted = "PeerNotTrusted",
        /// Peers are not told of a PublicService's route.
        NotOffered = "NotOffered",
        /// A PublicService lists adapters on a node that is set to be private.
        NodeIsPrivate = "NodeIsPrivate",
    }
}

impl Hindrance {
    /// Whether the resource has no effect at all.
    pub fn shuts_out(self) -> bool {
        matches!(self, Self::NotExposed | Self::LinkingOff | Self::BelowFloor | Self::SameNode)
    }

    /// Whether the resource lacks nothing, and is only worth a word.
    pub fn is_advice(self) -> bool {
        matches!(self, Self::PeerNotTrusted | Self::NotOffered | Self::NodeIsPrivate)
    }
}

/// A whole configuration.
#[derive(Debug)]
pub struct Whole<'a> {
    adapters: BTreeSet<&'a str>,
    protocols: BTreeSet<&'a str>,
    routes: BTreeSet<&'a str>,
    policies: BTreeSet<&'a str>,
    peers: Peers<'a>,
    has_dead_drop: bool,
    has_limit: bool,
    identity_linking: bool,
    exposure: Option<Exposure>,
    /// Names compared so far in search of suggestions.
    compared: AtomicUsize,
}

impl<'a> Whole<'a> {
    pub fn of(settings: &Settings, resources: impl IntoIterator<Item = &'a Resource> + Clone) -> Self {
        let mut whole = Self {
            adapters: BTreeSet::new(),
            protocols: [API_ADAPTER, DROP_ADAPTER, FED_ADAPTER].into(),
            routes: BTreeSet::new(),
            policies: BTreeSet::new(),
            peers: Peers::of(&settings.federation, resources.clone()),
            has_dead_drop: false,
            compared: AtomicUsize::new(0),
            has_limit: settings.queue.total != QueueLimits::default().total
                && settings.queue.total != QueueLimits::UNLIMITED,
            identity_linking: settings.identity_linking,
            exposure: Exposure::of(settings.public, resources.clone()),
        };
        for resource in resources {
            let name = resource.name();
            match resource {
                Resource::Adapter(adapter) => {
                    whole.adapters.insert(name);
                    whole.protocols.extend([name, adapter.spec.protocol(name)]);
                }
                Resource::FederationPeer(_) => {}
                Resource::Route(_) => _ = whole.routes.insert(name),
                Resource::Policy(_) => _ = whole.policies.insert(name),
                Resource::Quota(quota) => {
                    whole.has_limit |= !quota.spec.ingress.is_empty() || quota.spec.max_stored_bytes.is_some();
                }
                Resource::PublicService(_) => whole.has_dead_drop |= resource.as_dead_drop().is_some(),
            }
        }
        whole
    }

    /// Counts routes that only other routers serve.
    #[must_use]
    pub fn with_routes(mut self, names: impl IntoIterator<Item = &'a str>) -> Self {
        self.routes.extend(names);
        self
    }

    pub fn is_public(&self) -> bool {
        self.exposure.is_some()
    }

    /// A warning and its remedy, if the node is public and any sender may send as much as it likes.
    pub fn lack_of_limits(&self) -> Option<(&'static str, &'static str)> {
        (self.is_public() && !self.has_limit).then_some((
            "the node is public, and has no limit on senders and no global one",
            "add a Quota with an ingress rate per sender, or set limits.per_sender",
        ))
    }

    /// The gravest comes first. Each has the severity that it has in a file, where nothing more is to come.
    pub fn hindrances(&self, resource: &Resource) -> Vec<(Hindrance, Problem)> {
        let mut search = Search { whole: self, resource, found: Vec::new() };
        match resource {
            Resource::Adapter(_) => {}
            Resource::FederationPeer(peer) => search.peer(peer),
            Resource::Route(route) => search.route(route),
            Resource::Policy(policy) => search.policy(policy),
            Resource::Quota(quota) => search.criteria("spec.match", quota.spec.r#match.as_ref()),
            Resource::PublicService(service) => search.public_service(&service.spec),
        }
        search.found.sort_by_key(|(hindrance, _)| *hindrance);
        search.found
    }
}

struct Search<'a> {
    whole: &'a Whole<'a>,
    resource: &'a Resource,
    found: Vec<(Hindrance, Problem)>,
}

impl Search<'_> {
    fn add(
        &mut self,
        severity: Severity,
        hindrance: Hindrance,
        field: impl Into<String>,
        message: impl Into<String>,
        remedy: impl Into<String>,
    ) {
        let (field, message, remedy) = (field.into(), message.into(), remedy.into());
        let problem = Problem { severity, resource: self.resource.key(), field, message, remedy, unsupported: false };
        self.found.push((hindrance, problem));
    }

    fn suggestion<'k>(&self, name: &str, known: impl IntoIterator<Item = &'k &'k str>) -> Option<String> {
        let is_affordable = |_: &&str| self.whole.compared.fetch_add(1, Ordering::Relaxed) < MAX_COMPARISONS;
        nearest(name, known.into_iter().copied().take_while(is_affordable))
            .map(|near| format!("did you mean {near:?}?"))
    }

    fn route(&mut self, route: &Route) {
        let spec = &route.spec;
        self.endpoints("spec.sources", spec.sources.iter().map(|source| source.as_endpoint()));
        self.destinations("spec.destinations", &spec.destinations);
        self.criteria("spec.match", spec.r#match.as_ref());
        self.crossing(route);
        let policies = &self.whole.policies;
        for (index, name) in spec.policies.iter().enumerate().filter(|(_, name)| !policies.contains(name.as_str())) {
            let message = format!("no Policy named {name:?} is in force, so the route holds its messages");
            let remedy =
                self.suggestion(name, policies).unwrap_or_else(|| "define it, or remove this entry".to_owned());
            self.add(Severity::Error, Hindrance::PolicyNotFound, format!("spec.policies[{index}]"), message, remedy);
        }
        let refusals = self.whole.exposure.iter().flat_map(|exposure| exposure.refusals(route));
        self.found.extend(refusals.map(|problem| (Hindrance::NotExposed, problem)));
        if !self.whole.identity_linking {
            let mode = (spec.identity_mode == IdentityMode::Linked).then(|| "spec.identityMode".to_owned());
            let command = spec.commands.iter().position(|command| *command == ChatCommand::Link);
            for field in mode.into_iter().chain(command.map(|index| format!("spec.commands[{index}]"))) {
                let message = "the node's privacy.identity_linking is false".to_owned();
                let remedy = "set that to true, or remove this".to_owned();
                self.add(Severity::Error, Hindrance::LinkingOff, field, message, remedy);
            }
        }
    }

    fn policy(&mut self, Policy { spec, .. }: &Policy) {
        self.criteria("spec.match", spec.r#match.as_ref());
        self.criteria("spec.unless", spec.unless.as_ref());
        for (at, targets) in [("spec.rules.redirect", &spec.rules.redirect), ("spec.rules.mirror", &spec.rules.mirror)]
        {
            self.destinations(at, targets);
            let Some(exposure) = &self.whole.exposure else { continue };
            let unlisted = targets.iter().enumerate().filter(|(_, to)| !exposure.lets_out(to, IdentityMode::Anonymous));
            for (index, target) in unlisted {
                let adapter = target.adapter();
                let message = format!("the node is public, and no PublicService lists {adapter} under egress");
                let remedy = "list it in one, or remove this endpoint, since every copy for it is denied".to_owned();
                self.add(Severity::Error, Hindrance::TargetNotExposed, format!("{at}[{index}]"), message, remedy);
            }
        }
    }

    fn public_service(&mut self, spec: &PublicServiceSpec) {
        for (at, adapters) in [("spec.ingress", &spec.ingress), ("spec.egress", &spec.egress)] {
            self.adapters(at, adapters.iter().map(String::as_str), &RESERVED_ADAPTERS);
        }
        self.offer(spec);
        let is_for_peers = spec.route.is_some() || self.whole.peers.advertises();
        if spec.sole_name().is_none() && !self.whole.is_public() && !is_for_peers {
            let message = "node.public is not true, so this service restricts no route".to_owned();
            let remedy = "set node.public to true, or remove the service".to_owned();
            self.add(Severity::Warning, Hindrance::NodeIsPrivate, "spec.type".to_owned(), message, remedy);
        }
    }

    fn criteria(&mut self, at: &str, criteria: Option<&Criteria>) {
        let Some(criteria) = criteria else { return };
        for (key, patterns) in [("sources", &criteria.sources), ("destinations", &criteria.destinations)] {
            self.endpoints(&format!("{at}.{key}"), patterns.iter().map(|pattern| pattern.as_endpoint()));
            for (index, pattern) in patterns.iter().enumerate() {
                self.named_peer(format!("{at}.{key}[{index}]"), pattern.as_endpoint(), "");
            }
        }
        self.protocols(&format!("{at}.sourceProtocols"), &criteria.source_protocols);
        self.protocols(&format!("{at}.destinationProtocols"), &criteria.destination_protocols);
        for (key, names) in [("adaptersUp", &criteria.adapters_up), ("adaptersDown", &criteria.adapters_down)] {
            self.adapters(&format!("{at}.{key}"), names.iter().map(String::as_str), &[]);
        }
        for (key, names) in
            [("routes", &criteria.routes), ("routesUp", &criteria.routes_up), ("routesDown", &criteria.routes_down)]
        {
            self.route_names(Severity::Error, &format!("{at}.{key}"), names);
        }
    }

    fn route_names(&mut self, severity: Severity, at: &str, names: &[String]) {
        for (index, name) in names.iter().enumerate() {
            self.route_name(severity, format!("{at}[{index}]"), name);
        }
    }

    fn route_name(&mut self, severity: Severity, field: String, name: &str) {
        let routes = &self.whole.routes;
        if !routes.contains(name) {
            let remedy = self.suggestion(name, routes).unwrap_or_else(|| "define it, or remove this entry".to_owned());
            self.add(severity, Hindrance::RouteNotFound, field, format!("there is no route named {name:?}"), remedy);
        }
    }

    fn protocols(&mut self, at: &str, names: &[String]) {
        let spoken = &self.whole.protocols;
        let has_effect = names.iter().any(|name| spoken.contains(name.as_str()));
        let is_known = |name: &str| spoken.contains(name) || (has_effect && COMMON_PROTOCOLS.contains(&name));
        for (index, name) in names.iter().enumerate().filter(|(_, name)| !is_known(name)) {
            let message = format!("no adapter has the name or the protocol {name:?}");
            let remedy = self.suggestion(name, spoken).unwrap_or_else(|| "set an adapter's protocol to it".to_owned());
            self.add(Severity::Warning, Hindrance::AdapterNotFound, format!("{at}[{index}]"), message, remedy);
        }
    }

    fn destinations(&mut self, at: &str, destinations: &[Endpoint]) {
        self.endpoints(at, destinations.iter());
        for (index, destination) in destinations.iter().enumerate() {
            let consequence =
                ", so new messages for it are dead-lettered, and those in its queue wait until they expire";
            self.named_peer(format!("{at}[{index}]"), destination, consequence);
        }
        let waits = |(_, destination): &(_, &Endpoint)| destination.is_drop() && !self.whole.has_dead_drop;
        for (index, _) in destinations.iter().enumerate().filter(waits).collect::<Vec<_>>() {
            let message = "no PublicService opens a dead drop, and messages for drop: wait while there is none";
            let remedy = format!("add a PublicService of the type {DEAD_DROP_TYPE}, unless the node runs with --dev");
            self.add(Severity::Warning, Hindrance::DeadDropNotFound, format!("{at}[{index}]"), message, remedy);
        }
    }

    fn endpoints<'e>(&mut self, at: &str, endpoints: impl Iterator<Item = &'e Endpoint>) {
        self.adapters(at, endpoints.map(Endpoint::adapter), &RESERVED_ADAPTERS);
    }

    fn adapters<'n>(&mut self, at: &str, names: impl Iterator<Item = &'n str>, built_in: &[&str]) {
        let adapters = &self.whole.adapters;
        for (index, name) in names.enumerate().filter(|(_, name)| !adapters.contains(name) && !built_in.contains(name))
        {
            let candidates = built_in.iter().filter(|name| **name == API_ADAPTER).chain(adapters);
            let remedy =
                self.suggestion(name, candidates).unwrap_or_else(|| format!("define an adapter named {name:?}"));
            let message = format!("there is no adapter named {name:?}");
            self.add(Severity::Error, Hindrance::AdapterNotFound, format!("{at}[{index}]"), message, remedy);
        }
    }
}
