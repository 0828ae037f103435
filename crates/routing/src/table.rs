//! The resources in force, arranged so that a message meets only the routes, policies and quotas that can concern it.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use switchyard_model::{
    Endpoint, Exposure, FederationSettings, LocationRule, Presentation, Resource, Route, RouteSpec, Settings,
    SourcePattern, TtlPolicy, Vouched,
};

use crate::{
    QueueCap, Stamp, StampOf, Treatment, World, criteria::Test, federation::PeerEntry, matcher::Matcher,
    policy::PolicyEntry, quota::QuotaEntry,
};

/// Combinations of policies whose treatment each destination remembers.
const REMEMBERED_TREATMENTS: usize = 32;

#[derive(Debug)]
pub struct RouteTable {
    routes: Vec<RouteEntry>,
    by_name: HashMap<Arc<str>, usize>,
    /// Each source as its route's index and its own.
    sources: Matcher<(usize, usize)>,
    /// For each adapter, a route with it that answers `/link`.
    link_routes: HashMap<String, usize>,
    adapters: HashMap<String, AdapterFacts>,
    /// In the order of their names.
    pub(crate) policies: Vec<PolicyEntry>,
    pub(crate) quotas: Vec<QuotaEntry>,
    /// Policies and Quotas that this version cannot evaluate. They might cover anything, so everything is held.
    unusable: Vec<String>,
    pub(crate) peers: HashMap<String, PeerEntry>,
    pub(crate) federation: FederationSettings,
    pub(crate) exposure: Option<Exposure>,
    pub(crate) hop_limit: u8,
    pub(crate) ttl: TtlPolicy,
    location: Option<LocationRule>,
    alias_length: u8,
}

#[derive(Debug)]
struct AdapterFacts {
    protocol: String,
    is_internet: bool,
    alias_prefix: Option<String>,
    vouches: Vouched,
}

/// How an adapter's senders' aliases are written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct AliasStyle<'a> {
    /// By default, from the adapter's name.
    pub prefix: Option<&'a str>,
    pub length: u8,
}

#[derive(Debug)]
pub struct RouteEntry {
    pub name: Arc<str>,
    pub spec: RouteSpec,
    pub stamp: Stamp,
    /// While there is any, its messages are held.
    pub missing_policies: Vec<String>,
    pub(crate) test: Option<Test>,
    own_destinations: Vec<(Endpoint, Stamp)>,
    /// Worked out at its first message, so that a change costs little however many routes and policies there are.
    destinations: OnceLock<Vec<Destination>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// The route lists it.
    Own,
    /// Only a redirect or a mirror leads there.
    Diverted,
    Commands,
}

/// The policies that match a copy, and whether it is in transit.
type Circumstances = (Vec<usize>, bool);

#[derive(Debug)]
pub(crate) struct Destination {
    pub(crate) endpoint: Endpoint,
    pub(crate) stamp: Stamp,
    pub(crate) role: Role,
    pub(crate) adapter_exists: bool,
    /// Those that cover it, as indexes into the table's.
    pub(crate) policies: Vec<usize>,
    pub(crate) quotas: Vec<usize>,
    caps: Vec<QueueCap>,
    default_location: LocationRule,
    treatments: Mutex<Vec<(Circumstances, Arc<Treatment>)>>,
}

impl RouteEntry {
    fn takes_commands(&self) -> bool {
        !self.spec.commands.is_empty() || self.spec.links_identities()
    }
}

impl RouteTable {
    /// On a public node, a route that would expose more than is listed is left out.
    pub fn new<'a>(
        resources: impl IntoIterator<Item = &'a Resource> + Clone,
        settings: &Settings,
        stamp: impl Fn(StampOf<'_>) -> Stamp,
    ) -> Self {
        let exposure = Exposure::of(settings.public, resources.clone());
        let mut table = Self {
            routes: Vec::new(),
            by_name: HashMap::new(),
            sources: Matcher::new(),
            link_routes: HashMap::new(),
            adapters: HashMap::new(),
            policies: Vec::new(),
            quotas: Vec::new(),
            unusable: Vec::new(),
            peers: HashMap::new(),
            federation: settings.federation.clone(),
            hop_limit: settings.hop_limit.max(1),
            ttl: settings.ttl.clone(),
            location: settings.location.or(exposure.is_some().then_some(LocationRule::Strip)),
            alias_length: settings.alias_length.unwrap_or(if exposure.is_some() { 8 } else { 4 }),
            exposure,
        };
        resources.clone().into_iter().for_each(|resource| table.add_rule(resource, &stamp));
        table.policies.sort_unstable_by(|one, other| one.name.cmp(&other.name));
        let routes = resources.into_iter().filter_map(Resource::as_route);
        routes
            .filter(|route| settings.identity_linking || !route.spec.links_identities())
            .filter(|route| route.spec.mode() >= settings.federation.minimum_security)
            .for_each(|route| table.add_route(route, &stamp));
        table
    }

    fn add_rule(&mut self, resource: &Resource, stamp: &impl Fn(StampOf<'_>) -> Stamp) {
        let added = match resource {
            Resource::Policy(policy) => PolicyEntry::new(policy, stamp).map(|entry| self.policies.push(entry)),
            Resource::Quota(quota) => QuotaEntry::new(quota).map(|entry| self.quotas.push(entry)),
            Resource::Adapter(adapter) => {
                let (name, spec) = (&adapter.metadata.name, &adapter.spec);
                let facts = AdapterFacts {
                    protocol: spec.protocol(name).to_owned(),
                    is_internet: spec.transport_limits(name).class.is_internet(),
                    alias_prefix: spec.alias_prefix.clone(),
                    vouches: spec.vouches.unwrap_or_default(),
                };
                self.adapters.insert(name.clone(), facts);
                Some(())
            }
            Resource::FederationPeer(peer) => {
                self.peers.insert(peer.metadata.name.clone(), PeerEntry::new(peer));
                Some(())
            }
            Resource::Route(_) | Resource::PublicService(_) => Some(()),
        };
        self.unusable.extend(added.is_none().then(|| resource.name().to_owned()));
    }

    fn add_route(&mut self, route: &Route, stamp: &impl Fn(StampOf<'_>) -> Stamp) {
        let (spec, index) = (&route.spec, self.routes.len());
        let Some(test) = Test::new(spec.r#match.as_ref()) else { return };
        if self.exposure.as_ref().is_some_and(|exposure| !exposure.refusals(route).is_empty()) {
            return;
        }
        for (position, source) in spec.sources.iter().enumerate() {
            self.sources.insert(source, (index, position));
        }
        let ends = spec.sources.iter().map(SourcePattern::as_endpoint).chain(&spec.destinations);
        for end in ends.filter(|_| spec.links_identities()) {
            self.link_routes.entry(end.adapter().to_owned()).or_insert(index);
        }
        let is_missing = |name: &&String| self.policies.binary_search_by(|policy| policy.name.cmp(name)).is_err();
        let name: Arc<str> = route.metadata.name.as_str().into();
        self.by_name.insert(name.clone(), index);
        self.routes.push(RouteEntry {
            stamp: stamp(StampOf::Route(&name)),
            name,
            missing_policies: spec.policies.iter().filter(is_missing).chain(&self.unusable).cloned().collect(),
            test: spec.r#match.is_some().then_some(test),
            own_destinations: spec.destinations.iter().map(|to| (to.clone(), stamp(StampOf::Source(to)))).collect(),
            destinations: OnceLock::new(),
            spec: spec.clone(),
        });
    }

    /// Holds every route's messages for a Policy or a Quota that the store has and this version cannot read.
    pub fn hold_all_for(&mut self, name: &str) {
        self.routes.iter_mut().for_each(|route| route.missing_policies.push(name.to_owned()));
    }

    pub fn get(&self, name: &str) -> Option<&RouteEntry> {
        self.routes.get(*self.by_name.get(name)?)
    }

    pub fn is_public(&self) -> bool {
        self.exposure.is_some()
    }

    /// Whether the route exists and still leads to the destination, itself or through a policy.
    pub fn serves(&self, route: &str, destination: &str) -> bool {
        self.find(route, destination).is_some()
    }

    /// Whether any route or policy names a destination for which `is_wanted` holds.
    pub fn names_destination(&self, is_wanted: impl Fn(&Endpoint) -> bool) -> bool {
        let own = self.routes.iter().flat_map(|route| &route.own_destinations);
        let mut named = own.chain(self.policies.iter().flat_map(|policy| &policy.targets));
        named.any(|(endpoint, _)| is_wanted(endpoint))
            || (is_wanted(&Endpoint::commands()) && self.routes.iter().any(RouteEntry::takes_commands))
    }

    /// Each route that takes messages from `source`, once, with the first of its patterns that matches.
    pub fn routes_from(&self, source: &Endpoint) -> impl Iterator<Item = (&RouteEntry, &SourcePattern)> + use<'_> {
        let mut found = self.sources.find(source);
        found.sort_unstable();
        found.dedup_by_key(|(route, _)| *route);
        found.into_iter().filter_map(|(route, source)| {
            let route = self.routes.get(route)?;
            Some((route, route.spec.sources.get(source)?))
        })
    }

    /// The names of the policies that can apply on a route.
    pub fn policies_on(&self, route: &RouteEntry) -> Vec<&str> {
        let covers = |policy: &&PolicyEntry| route.spec.destinations.iter().any(|to| policy.covers(self, route, to));
        self.policies.iter().filter(covers).map(|policy| policy.name.as_str()).collect()
    }

    /// The most parts that a text may be split into anywhere on a route.
    pub fn most_parts_on(&self, route: &RouteEntry) -> u32 {
        let covers = |policy: &&PolicyEntry| route.spec.destinations.iter().any(|to| policy.covers(self, route, to));
        self.policies.iter().filter(covers).filter_map(|policy| policy.rules.max_parts).max().unwrap_or(1)
    }

    pub fn caps(&self, route: &str, destination: &str) -> &[QueueCap] {
        self.find(route, destination).map_or(&[], |(_, destination)| &destination.caps)
    }

    pub fn has_caps(&self) -> bool {
        self.quotas.iter().any(|quota| quota.spec.max_queued.is_some())
    }

    /// The most that the store may hold of attachments.
    pub fn max_stored_bytes(&self) -> Option<u64> {
        self.quotas.iter().filter_map(|quota| quota.spec.max_stored_bytes).min()
    }

    pub fn alias_style(&self, adapter: &str) -> AliasStyle<'_> {
        let prefix = self.adapters.get(adapter).and_then(|facts| facts.alias_prefix.as_deref());
        AliasStyle { prefix, length: self.alias_length }
    }

    /// What holds of an adapter's messages when it says nothing itself.
    pub fn vouched_for(&self, adapter: &str) -> Vouched {
        self.adapters.get(adapter).map(|facts| facts.vouches).unwrap_or_default()
    }

    pub(crate) fn link_route(&self, adapter: &str) -> Option<&RouteEntry> {
        self.routes.get(*self.link_routes.get(adapter)?)
    }

    pub(crate) fn speaks(&self, endpoint: &Endpoint, protocol: &str) -> bool {
        let adapter = endpoint.adapter();
        adapter == protocol || self.adapters.get(adapter).is_some_and(|facts| facts.protocol == protocol)
    }

    pub(crate) fn route_is_up(&self, name: &str, world: &dyn World) -> bool {
        let is_up = |to: &Endpoint| to.is_pulled() || to.is_drop() || world.is_up(to.lane());
        self.get(name)
            .is_some_and(|route| route.missing_policies.is_empty() && route.spec.destinations.iter().all(is_up))
    }

    pub(crate) fn find(&self, route: &str, destination: &str) -> Option<(&RouteEntry, &Destination)> {
        let route = self.get(route)?;
        let known = || self.destinations(route).iter();
        let service = || {
            let assigned: Endpoint = destination.parse().ok()?;
            known().find(|known| assigned.service().is_some_and(|service| known.endpoint.service() == Some(service)))
        };
        Some((route, known().find(|known| known.endpoint.as_str() == destination).or_else(service)?))
    }

    /// A service once a peer has been chosen for it, which is subject to the policies and quotas of both.
    pub(crate) fn assigned(&self, route: &RouteEntry, service: &Destination, endpoint: &Endpoint) -> Destination {
        let mut both = self.destination(route, endpoint, service.stamp, service.role);
        for (own, more) in [(&mut both.policies, &service.policies), (&mut both.quotas, &service.quotas)] {
            own.extend(more);
            own.sort_unstable();
            own.dedup();
        }
        both
    }

    /// Everywhere that a route's copies can go, each once.
    pub(crate) fn destinations<'a>(&self, route: &'a RouteEntry) -> &'a [Destination] {
        route.destinations.get_or_init(|| {
            let mut all: Vec<Destination> = Vec::new();
            let add = |all: &mut Vec<Destination>, (endpoint, stamp): &(Endpoint, Stamp), role| {
                if all.iter().all(|known| known.endpoint != *endpoint) {
                    all.push(self.destination(route, endpoint, *stamp, role));
                }
            };
            route.own_destinations.iter().for_each(|own| add(&mut all, own, Role::Own));
            let covering: Vec<_> = all.iter().flat_map(|own| own.policies.clone()).collect();
            let targets =
                covering.into_iter().filter_map(|index| self.policies.get(index)).flat_map(|policy| &policy.targets);
            targets.for_each(|target| add(&mut all, target, Role::Diverted));
            if route.takes_commands() {
                add(&mut all, &(Endpoint::commands(), route.stamp), Role::Commands);
            }
            all
        })
    }

    fn destination(&self, route: &RouteEntry, endpoint: &Endpoint, stamp: Stamp, role: Role) -> Destination {
        let policies = (0..).zip(&self.policies).filter(|(_, policy)| policy.covers(self, route, endpoint));
        let quotas = || (0..).zip(&self.quotas).filter(|(_, quota)| quota.test.covers(self, route, endpoint));
        let adapter = self.adapters.get(endpoint.adapter());
        let is_internet = adapter.is_none_or(|facts| facts.is_internet);
        Destination {
            endpoint: endpoint.clone(),
            stamp,
            role,
            adapter_exists: adapter.is_some()
                || endpoint.is_api()
                || endpoint.is_drop()
                || role == Role::Commands
                || endpoint.service().is_some()
                || self.peer_of(endpoint).is_some(),
            policies: policies.map(|(index, _)| index).collect(),
            quotas: quotas().map(|(index, _)| index).collect(),
            caps: quotas()
                .filter(|(_, quota)| quota.test.covers_queues_of(route))
                .filter_map(|(_, quota)| quota.cap(&route.name, endpoint))
                .collect(),
            default_location: self.location.unwrap_or(if is_internet {
                LocationRule::Strip
            } else {
                LocationRule::Exact
            }),
            treatments: Mutex::default(),
        }
    }

    /// Those of a destination's policies for which `applies` holds, and what they and its route make of a copy.
    pub(crate) fn treat(
        &self,
        route: &RouteEntry,
        destination: &Destination,
        is_transit: bool,
        applies: impl Fn(&PolicyEntry) -> bool,
    ) -> (Vec<&PolicyEntry>, Arc<Treatment>) {
        let covering = destination.policies.iter().filter_map(|&index| Some((index, self.policies.get(index)?)));
        let (indexes, matched): (Vec<_>, Vec<_>) = covering.filter(|(_, policy)| applies(policy)).unzip();
        let circumstances = (indexes, is_transit);
        let mut known = destination.treatments.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, treatment)) = known.iter().find(|(of, _)| *of == circumstances) {
            return (matched, treatment.clone());
        }
        let rules = matched.iter().map(|policy| (policy.name.as_str(), &policy.rules));
        let is_unjudged = !route.missing_policies.is_empty();
        // The missing Policy may let positions cross, so the default waits until the copy is judged.
        let location = match (is_unjudged, is_transit) {
            (true, _) => LocationRule::Exact,
            // Its origin has applied the default already, and only a setting here overrules that.
            (false, true) => self.location.unwrap_or(LocationRule::Exact),
            (false, false) => destination.default_location,
        };
        let treatment = Treatment::of(Presentation { is_unjudged, ..Presentation::of(&route.spec, location, rules) });
        if known.len() < REMEMBERED_TREATMENTS {
            known.push((circumstances, treatment.clone()));
        }
        (matched, treatment)
    }
}
