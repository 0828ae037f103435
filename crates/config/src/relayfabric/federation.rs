//! `federation` and `discovery`. Each node that the first lists becomes a FederationPeer.

use std::{collections::BTreeMap, ops::RangeInclusive, time::Duration};

use switchyard_model::{
    ApiVersion, DiscoveryScope, FederationPeer, FederationPeerSpec, FederationSettings, IdentityExposure, Metadata,
    NodeId, PeerAddress, Period, Resource, Settings, TrustLevel,
    limits::{ADVERT_TTLS, LINK_TIMEOUTS, MAX_PEER_ADDRESSES, PEER_HOPS, PEER_TTLS},
};

use super::{
    limits::{allowance, each_minute},
    resources::{entry, metadata},
};
use crate::{
    check::Found,
    decode,
    field::{Dialect::Relayfabric, Field, Section},
    shape::FEDERATION_PEER_SPEC,
};

pub(super) fn read<'a>(field: &Field<'a>, settings: &mut FederationSettings) -> Vec<Found<'a>> {
    let mut section = field.section(Relayfabric);
    listening(&mut section, settings);
    let terms = Terms::read(&mut section);
    let mut listed = listed_nodes(&mut section);
    let mut peers: Vec<_> = section.get("peers").items().filter_map(|peer| named_peer(&peer)).collect();
    let trust = section.get("trust");
    if !trust.is_blank() {
        trust.unsupported("trusting a whole class of nodes", "list their ids under peers or allow");
    }
    section.finish();

    for found in &mut peers {
        let Resource::FederationPeer(FederationPeer { spec, .. }) = &mut found.resource else { continue };
        let level = spec.node_id().and_then(|node| listed.remove(&node));
        if let Some((level, place)) = level.filter(|(level, _)| overrides(*level, spec.trust())) {
            spec.trust = Some(level);
            found.written_at.push(("spec.trust", place));
        }
    }
    peers.extend(listed.into_iter().map(|(node, (trust, place))| nameless_peer(node, trust, place)));
    peers.iter_mut().for_each(|peer| terms.fill_in(peer));
    if peers.is_empty() && !field.is_faulty() {
        terms.warn_of_no_effect(field);
    }
    peers
}

/// `settings.public` is final by now.
pub(super) fn discovery(field: &Field, settings: &mut Settings) {
    let mut section = field.section(Relayfabric);
    let (mode, federation) = (section.get("mode"), &mut settings.federation);
    federation.discovery = mode.one_of(DiscoveryScope::ALL).unwrap_or_default();
    if federation.discovery == DiscoveryScope::Public && settings.public != Some(true) {
        mode.error("only a public node tells strangers what it offers", "set node.public to true, or use federation");
    }
    federation.advert_ttl = seconds(&section.get("advert_ttl_secs"), ADVERT_TTLS).unwrap_or(federation.advert_ttl);
    section.finish();
}

fn listening(section: &mut Section, settings: &mut FederationSettings) {
    let listen = section.get("listen");
    settings.listen = listen.word().and_then(|word| {
        let remedy = "write it like 0.0.0.0:47000, or \"[::]:47000\" in quotes";
        word.parse().ok().or_else(|| listen.refuse("this is not an IP address and a port", remedy))
    });
    let addresses = section.get("addresses");
    settings.addresses = addresses.items().filter_map(|item| own_address(&item)).collect();
    if settings.addresses.len() > MAX_PEER_ADDRESSES {
        addresses.error("the list is too long", format!("list up to {MAX_PEER_ADDRESSES}"));
    }
    let accept_from = section.get("accept_from").one_of(&[TrustLevel::Verified, TrustLevel::Trusted]);
    settings.accept_from = accept_from.unwrap_or(settings.accept_from);
    settings.link_timeout = seconds(&section.get("link_timeout_secs"), LINK_TIMEOUTS).unwrap_or(settings.link_timeout);
}

fn own_address(field: &Field) -> Option<PeerAddress> {
    let remedy = "write where peers reach this node, like relay.example.org:47000";
    match field.text().unwrap_or_default().parse::<PeerAddress>() {
        Ok(address) if ["0.0.0.0", "::"].contains(&address.host.as_str()) => {
            field.refuse("a node can listen on this address, but no peer can dial it", remedy)
        }
        Ok(address) => Some(address),
        Err(error) => field.refuse(error, remedy),
    }
}

fn seconds(field: &Field, range: RangeInclusive<Duration>) -> Option<Period> {
    let period = field.period()?;
    if range.contains(&period.get()) {
        return Some(period);
    }
    let remedy = format!("use {} to {} seconds", range.start().as_secs(), range.end().as_secs());
    field.refuse("the time is out of range", remedy)
}

/// What the block says of each of its peers that does not say otherwise.
struct Terms<'a> {
    max_hops: Option<u32>,
    max_ttl: Option<Period>,
    identity_exposure: Option<IdentityExposure>,
    ingress_routes: Vec<String>,
    routes_field: Field<'a>,
}

impl<'a> Terms<'a> {
    const KEYS: [&'static str; 4] = ["max_hops", "max_ttl_secs", "identity_exposure", "ingress_routes"];

    fn read(section: &mut Section<'a>) -> Self {
        let [hops, ttl, exposure, routes] = Self::KEYS.map(|key| section.get(key));
        let max_hops = hops.whole(u64::MAX).and_then(|number| {
            let remedy = format!("use {} to {}", PEER_HOPS.start(), PEER_HOPS.end());
            let within = u32::try_from(number).ok().filter(|number| PEER_HOPS.contains(number));
            within.or_else(|| hops.refuse("the number is out of range", remedy))
        });
        Self {
            max_hops,
            max_ttl: seconds(&ttl, PEER_TTLS),
            identity_exposure: exposure.one_of(IdentityExposure::ALL),
            ingress_routes: routes.items().map(|route| route.text().unwrap_or_default().to_owned()).collect(),
            routes_field: routes,
        }
    }

    fn fill_in(&self, found: &mut Found<'a>) {
        let Resource::FederationPeer(FederationPeer { spec, .. }) = &mut found.resource else { return };
        spec.max_hops = spec.max_hops.or(self.max_hops);
        spec.max_ttl = spec.max_ttl.or(self.max_ttl);
        spec.identity_exposure = spec.identity_exposure.or(self.identity_exposure);
        // An empty list of its own shuts a peer out.
        if !found.spec.has_key("ingress_routes") {
            spec.ingress_routes.clone_from(&self.ingress_routes);
            found.written_at.push(("spec.ingressRoutes", self.routes_field.clone()));
        }
    }

    fn warn_of_no_effect(&self, block: &Field) {
        for field in Self::KEYS.map(|key| block.key(key)).iter().filter(|field| !field.is_blank()) {
            field
                .warn("this is for the peers that the block lists, and it lists none", "set it in each FederationPeer");
        }
    }
}

/// Whether a list's level replaces the one that a node has. `blocked` wins, and otherwise the higher.
fn overrides(level: TrustLevel, other: TrustLevel) -> bool {
    other != TrustLevel::Blocked && (level == TrustLevel::Blocked || level > other)
}

/// `allow` is the specification's.
fn listed_nodes<'a>(section: &mut Section<'a>) -> BTreeMap<NodeId, (TrustLevel, Field<'a>)> {
    let mut listed = BTreeMap::new();
    // Of two lists that have a node, the later counts.
    for (key, level) in
        [("allow", TrustLevel::Verified), ("trusted", TrustLevel::Trusted), ("blocked", TrustLevel::Blocked)]
    {
        for item in section.get(key).items() {
            match item.text().unwrap_or_default().parse::<NodeId>() {
                Ok(node) => _ = listed.insert(node, (level, item)),
                Err(error) => item.error(error, "copy it from `switchyardctl federation` on that node"),
            }
        }
    }
    listed
}

fn nameless_peer(node: NodeId, trust: TrustLevel, place: Field<'_>) -> Found<'_> {
    let [a, b, c, d, .., w, x, y, z] = node.0;
    let name = format!("node-{:08x}-{:08x}", u32::from_be_bytes([a, b, c, d]), u32::from_be_bytes([w, x, y, z]));
    let spec = FederationPeerSpec { node_id: Some(node.to_string()), trust: Some(trust), ..Default::default() };
    let peer = FederationPeer { api_version: ApiVersion::default(), metadata: Metadata::named(name), spec };
    Found::derived(Resource::FederationPeer(peer), place)
}

fn named_peer<'a>(field: &Field<'a>) -> Option<Found<'a>> {
    let (name, (record, addr, per_minute)) = entry(field, |section| {
        let record = decode::properties(section, FEDERATION_PEER_SPEC.iter());
        (record, section.get("addr"), section.get("messages_per_minute"))
    })?;
    let mut spec: FederationPeerSpec = decode::typed(field, record)?;
    let mut written_at = Vec::new();
    if let Some(address) = addr.word() {
        if !spec.addresses.is_empty() {
            addr.error("the peer has addresses as well", "keep one of the two");
        }
        // The reference implementation speaks nothing else.
        spec.addresses = vec![if address.contains("://") { address.to_owned() } else { format!("noise://{address}") }];
        written_at.push(("spec.addresses[0]", addr));
    }
    if let Some(messages) = allowance(&per_minute)
        && spec.rate_limit.replace(each_minute(messages)).is_some()
    {
        per_minute.error("the peer has a rate_limit as well", "keep one of the two");
    }
    let peer = FederationPeer { api_version: ApiVersion::default(), metadata: metadata(&name), spec };
    let mut found = Found::new(Resource::FederationPeer(peer), name, field.clone(), Relayfabric);
    found.written_at = written_at;
    Some(found)
}
