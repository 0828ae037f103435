//! Decides what to add to a site's resources for a backbone. Nothing that the backbone names is trusted to be a name.

use std::collections::HashSet;

use switchyard_federation::{Invite, Joined};
use switchyard_model::{
    API_ADAPTER, Endpoint, FederationPeer, Kind, NodeId, PeerAddress, Resource, RouteSpec,
    limits::MAX_OBJECT_NAME_BYTES,
};

/// In each direction.
const MAX_ROUTES: usize = 256;
/// Leaves room in a name for a number after it.
const MAX_STEM_BYTES: usize = 48;

#[derive(Debug)]
pub(super) struct Links {
    /// What the backbone is called here.
    pub(super) peer: String,
    /// What this edge is called there.
    pub(super) known_as: String,
    pub(super) node_id: NodeId,
    pub(super) addresses: Vec<PeerAddress>,
    pub(super) outbound: Vec<Outbound>,
    pub(super) inbound: Vec<Inbound>,
    pub(super) unusable: Vec<String>,
}

#[derive(Debug)]
pub(super) struct Outbound {
    pub(super) route: String,
    /// Without `api:`.
    pub(super) source: String,
    pub(super) far_route: String,
}

#[derive(Debug)]
pub(super) struct Inbound {
    pub(super) route: String,
    /// Without `api:`. There is none if the site already has the Route.
    pub(super) destination: Option<String>,
}

/// Names in use. A new Route shares no `api:` endpoint with an old one, or a second backbone would get the first's
/// messages.
struct Taken(HashSet<String>);

impl Taken {
    fn of(resources: &[Resource], kind: Kind) -> Self {
        Self(resources.iter().filter(|it| it.kind() == kind).map(|it| it.name().to_owned()).collect())
    }

    fn endpoints<'a>(all: impl Iterator<Item = &'a Endpoint>) -> Self {
        Self(all.filter(|endpoint| endpoint.is_api()).map(|endpoint| endpoint.name().to_owned()).collect())
    }

    fn claim(&mut self, wish: &str) -> String {
        let stem = &wish[..wish.floor_char_boundary(MAX_OBJECT_NAME_BYTES - 8)];
        let (mut name, mut number) = (stem.to_owned(), 1);
        while !self.0.insert(name.clone()) {
            number += 1;
            name = format!("{stem}-{number}");
        }
        name
    }
}

impl Links {
    pub(super) fn plan(resources: &[Resource], invite: &Invite, joined: &Joined) -> Self {
        let mut unusable = Vec::new();
        let may_send_into = usable(&joined.may_send_into, &mut unusable);
        let sends_into = usable(&joined.sends_into, &mut unusable);
        let mut names = Taken::of(resources, Kind::Route);
        let mut sources = Taken::endpoints(routes(resources).flat_map(|it| &it.sources).map(|it| it.as_endpoint()));
        let mut destinations = Taken::endpoints(routes(resources).flat_map(|it| &it.destinations));

        // These come first, since the backbone has chosen their names.
        let inbound = sends_into.into_iter().map(|route| Inbound {
            route: route.to_owned(),
            destination: names.0.insert(route.to_owned()).then(|| destinations.claim(route)),
        });
        let inbound = inbound.collect();
        let outbound = may_send_into.into_iter().map(|far_route| Outbound {
            route: names.claim(&format!("to-{far_route}")),
            source: sources.claim(far_route),
            far_route: far_route.to_owned(),
        });
        Self {
            peer: Taken::of(resources, Kind::FederationPeer).claim(&peer_name(&joined.backbone)),
            known_as: joined.peer.clone(),
            node_id: invite.backbone,
            addresses: invite.addresses.clone(),
            outbound: outbound.collect(),
            inbound,
            unusable,
        }
    }
}

pub(super) fn pinned(resources: &[Resource], id: NodeId) -> Option<&FederationPeer> {
    resources.iter().filter_map(Resource::as_peer).find(|peer| peer.spec.node_id() == Some(id))
}

/// What a first `join` would have written, and the site does not have.
pub(super) fn missing(peer: &FederationPeer, resources: &[Resource], invite: &Invite, joined: &Joined) -> Vec<String> {
    let known = peer.spec.addresses();
    let addresses = invite.addresses.iter().filter(|address| !known.contains(address));
    let mut missing: Vec<_> = addresses.map(|address| format!("the address {address}")).collect();
    for route in usable(&joined.sends_into, &mut Vec::new()) {
        if !peer.spec.ingress_routes.iter().any(|listed| listed == route) {
            missing.push(format!("the ingress route {route}"));
        }
    }
    for route in usable(&joined.may_send_into, &mut Vec::new()) {
        let endpoint = format!("fed:{}/{route}", peer.metadata.name);
        if !routes(resources).flat_map(|spec| &spec.destinations).any(|it| it.to_string() == endpoint) {
            missing.push(format!("a Route to {endpoint}"));
        }
    }
    missing
}

fn routes(resources: &[Resource]) -> impl Iterator<Item = &RouteSpec> {
    resources.iter().filter_map(Resource::as_route).map(|route| &route.spec)
}

fn usable<'a>(names: &'a [String], unusable: &mut Vec<String>) -> Vec<&'a str> {
    let mut usable = Vec::new();
    for name in names {
        if usable.contains(&name.as_str()) {
            continue;
        }
        if usable.len() < MAX_ROUTES && is_usable(name) {
            usable.push(name.as_str());
        } else if unusable.len() < MAX_ROUTES {
            unusable.push(name.clone());
        }
    }
    usable
}

/// It becomes a Route's name and an `api:` endpoint, where a wildcard would gather the site's other messages.
fn is_usable(route: &str) -> bool {
    let is_unseen =
        |c| matches!(c, '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    route.len() <= MAX_OBJECT_NAME_BYTES
        && route == route.trim()
        && !route.starts_with('@')
        && !route.contains(is_unseen)
        && Endpoint::new(API_ADAPTER, route).is_ok_and(|endpoint| !endpoint.has_wildcard())
}

/// A node's name is free text, and this one also names a file.
fn peer_name(node_name: &str) -> String {
    let words: Vec<_> = node_name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let name = words.join("-").to_ascii_lowercase();
    match name[..name.len().min(MAX_STEM_BYTES)].trim_end_matches('-') {
        "" => "backbone".to_owned(),
        name => name.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::{super::manifest::render, *};

    fn invite(key: u8) -> Invite {
        let (addresses, expires_at) = (vec!["[::1]:4433".parse().unwrap()], Default::default());
        Invite { backbone: NodeId([key; 32]), addresses, peer: "pi".into(), expires_at, secret: [0; 32] }
    }

    fn joined(backbone: &str, routes: &[&str]) -> Joined {
        let routes: Vec<String> = routes.iter().map(|&route| route.into()).collect();
        Joined { backbone: backbone.into(), peer: "pi".into(), may_send_into: routes.clone(), sends_into: routes }
    }

    fn written(links: &Links) -> Vec<Resource> {
        switchyard_config::parse_manifests("joined", render(links).as_bytes()).unwrap().resources
    }

    #[test]
    fn a_nodes_name_cannot_leave_the_folder() {
        assert_eq!(peer_name("Pasadena Hub"), "pasadena-hub");
        assert_eq!(peer_name("../../etc/cron.d/x\n"), "etc-cron-d-x");
        assert_eq!(peer_name("東京"), "backbone");
        assert_eq!(peer_name(&"a".repeat(500)).len(), MAX_STEM_BYTES);
    }

    #[test]
    fn odd_names_are_written_as_they_are_and_harmful_ones_are_left_out() {
        let longest = "é".repeat(126);
        let odd = ["no", "1e3", "a: b # c", "\"], \\ {x", "火/警", "---", "${env:HOME}", &longest];
        let harmful = ["", "#", "a/+", "@all", "a\nkind: Adapter", "\u{1b}[2J", "a\u{2028}b", " a", &"x".repeat(254)];
        let links = Links::plan(&[], &invite(1), &joined("hub", &[&odd[..], &harmful, &odd].concat()));
        assert_eq!(links.unusable, [harmful, harmful].concat());

        let resources = written(&links);
        assert_eq!(resources.len(), 1 + 2 * odd.len());
        let peer = pinned(&resources, NodeId([1; 32])).unwrap();
        assert_eq!(peer.spec.ingress_routes, odd);
        assert_eq!(missing(peer, &resources, &invite(1), &joined("hub", &odd)), [""; 0]);
        assert_eq!(
            missing(peer, &resources, &invite(1), &joined("hub", &["new"])),
            ["the ingress route new", "a Route to fed:hub/new"]
        );
    }

    #[test]
    fn a_second_backbone_takes_no_name_and_no_source_of_the_first() {
        let first = written(&Links::plan(&[], &invite(1), &joined("hub", &["chat", "to-chat"])));
        assert_eq!(first.iter().map(Resource::key).collect::<HashSet<_>>().len(), 5);
        let second = Links::plan(&first, &invite(2), &joined("hub", &["chat"]));
        assert_eq!(second.peer, "hub-2");
        assert_eq!((&*second.outbound[0].route, &*second.outbound[0].source), ("to-chat-3", "chat-2"));
        assert_eq!(second.inbound[0].destination, None);
    }
}
