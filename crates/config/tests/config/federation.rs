use serde_json::{Value, json};
use switchyard_config::parse_object;
use switchyard_model::{
    DiscoveryScope, FederationSettings, Hindrance, LocalConfig, Period, Resource, SecurityMode, Settings, TrustLevel,
    Whole,
};

use crate::support::{assert_starts, clean, error, load, object, only, route, warning};

fn node(byte: u8) -> String {
    format!("rf:{}", format!("{byte:02x}").repeat(32))
}

/// With `$1` to `$4` for node ids, and `$K` for a key.
fn filled(text: &str) -> String {
    (1..=4).fold(text.replace("$K", &"ab".repeat(32)), |text, byte| text.replace(&format!("${byte}"), &node(byte)))
}

fn spec(text: &str) -> Value {
    serde_saphyr::from_str(&filled(text)).unwrap()
}

fn peers(config: &LocalConfig) -> Value {
    let peers = config.resources.iter().filter_map(Resource::as_peer);
    peers.map(|peer| (peer.metadata.name.clone(), json!(peer.spec))).collect()
}

#[test]
fn the_references_blocks_become_settings_and_peers() {
    let config = clean(filled(
        "
federation:
  listen: 0.0.0.0:47000
  addresses: ['quic://hub.example:443']
  link_timeout_secs: 90
  accept_from: trusted
  max_hops: 6
  max_ttl_secs: 3600
  identity_exposure: full
  ingress_routes: [regional]
  peers:
    - {name: phoenix, node_id: $1, addr: '10.0.0.2:47000', trust: trusted, messages_per_minute: 30, sealed_key: $K}
    - {name: pi, ingress_routes: [], max_hops: 2, identity_exposure: pseudonymous, messages_per_minute: 0}
discovery: {mode: federation, advert_ttl_secs: 300}
privacy: {minimum_security: opaque, allow_gateway_decryption: false, allow_protocol_downgrade: true}
security: {default_mode: sealed}
routes:
  - {name: out, sources: [api:a], destinations: [fed:phoenix/chat]}
  - {name: regional, sources: [], destinations: [api:b], origins: [$1], allow_gateway_decryption: true}
",
    ));
    let expected = FederationSettings {
        listen: "0.0.0.0:47000".parse().ok(),
        addresses: vec!["quic://hub.example:443".parse().unwrap()],
        accept_from: TrustLevel::Trusted,
        link_timeout: Period::from_secs(90),
        discovery: DiscoveryScope::Federation,
        advert_ttl: Period::from_secs(300),
        minimum_security: SecurityMode::Sealed,
        allow_gateway_decryption: false,
        allow_protocol_downgrade: true,
    };
    assert_eq!(config.settings.federation, expected);
    let expected = "
phoenix: {nodeId: $1, addresses: ['noise://10.0.0.2:47000'], trust: trusted, rateLimit: {messages: 30, period: 1m},
  sealedKey: $K, maxHops: 6, maxTtl: 1h, identityExposure: full, ingressRoutes: [regional]}
pi: {maxHops: 2, maxTtl: 1h, identityExposure: pseudonymous}";
    assert_eq!(peers(&config), spec(expected));
    assert_eq!(route(&config, "out").mode(), SecurityMode::Sealed);
    assert_eq!(route(&config, "regional").allow_gateway_decryption, Some(true));
}

#[test]
fn a_listed_node_is_a_peer_and_blocked_wins() {
    let config = clean(filled(
        "
federation:
  peers: [{name: a, node_id: $1}, {name: b, node_id: $2, trust: trusted}]
  blocked: [$2, $3]
  trusted: [$1, $2, $3]
  allow: [$1, $4]
",
    ));
    let expected = "
a: {nodeId: $1, trust: trusted}
b: {nodeId: $2, trust: blocked}
node-03030303-03030303: {nodeId: $3, trust: blocked}
node-04040404-04040404: {nodeId: $4, trust: verified}";
    assert_eq!(peers(&config), spec(expected));
}

#[test]
fn a_fault_in_a_block_is_reported_once_under_its_own_key() {
    let two = "peers: [{name: a, node_id: $1}, {name: b, node_id: $2}]";
    for (keys, expected) in [
        ("listen: 'hub:47000'", "listen: this is not an IP address and a port"),
        ("listen: 47000", "listen: this is not an IP address and a port"),
        ("addresses: ['0.0.0.0:1']", "addresses[0]: a node can listen on this address, but no peer"),
        ("addresses: [hub]", "addresses[0]: the address must end in a colon and a port"),
        ("accept_from: seen", "accept_from: unknown value \"seen\"; use one of: verified, trusted"),
        ("link_timeout_secs: 91", "link_timeout_secs: the time is out of range; use 1 to 90 seconds"),
        (&format!("{two}, max_hops: 1"), "max_hops: the number is out of range; use 2 to 32"),
        (&format!("{two}, max_ttl_secs: 32d"), "max_ttl_secs: the time is out of range"),
        (&format!("{two}, ingress_routes: ['@a']"), "ingress_routes[0]: this cannot name a Route"),
        ("blocked: ['rf:a73c91']", "blocked[0]: a node id is rf: and 64 hex digits"),
        ("peers: [{name: a, node_id: $1, addr: 10.0.0.2}]", "peers[0].addr: the address must end in a colon"),
        ("peers: [{name: a, addr: '10.0.0.2:1'}]", "peers[0].node_id: a peer is dialled only if"),
        ("peers: [{name: a, node_id: $1, addr: 'a:1', addresses: ['b:1']}]", "peers[0].addr: the peer has addresses"),
        ("peers: [{node_id: $1}]", "peers[0].name: the key is missing"),
    ] {
        assert_starts(&error(filled(&format!("federation: {{{keys}}}"))), &format!("1: federation.{expected}"));
    }
    assert_starts(&error("discovery: {mode: public}"), "1: discovery.mode: only a public node");
    let missing = warning(filled(&format!("federation: {{{two}, ingress_routes: [chat]}}")));
    assert_starts(&missing, "1: federation.ingress_routes[0]: there is no route named \"chat\"");
    assert_starts(&warning("federation: {max_hops: 3}"), "1: federation.max_hops: this is for the peers that");
}

#[test]
fn each_field_is_refused_by_name() {
    let many =
        format!("{{nodeId: $1, addresses: {}}}", json!((1..=17).map(|port| format!("a:{port}")).collect::<Vec<_>>()));
    let sealed = |more: &str| format!("{{sources: [api:a], securityMode: sealed, {more}}}");
    for (kind, written, field) in [
        ("FederationPeer", "{nodeId: $K}", "nodeId"),
        ("FederationPeer", "{nodeId: ''}", "nodeId"),
        ("FederationPeer", "{addresses: ['a:1']}", "nodeId"),
        ("FederationPeer", "{nodeId: $1, addresses: ['https://a:1']}", "addresses[0]"),
        ("FederationPeer", &many, "addresses"),
        ("FederationPeer", "{egressRoutes: ['']}", "egressRoutes[0]"),
        ("FederationPeer", "{sealedKey: $1}", "sealedKey"),
        ("FederationPeer", "{maxTtl: 32d}", "maxTtl"),
        ("FederationPeer", "{maxHops: 1}", "maxHops"),
        ("FederationPeer", "{maxHops: 33}", "maxHops"),
        ("FederationPeer", "{rateLimit: {period: 1m}}", "rateLimit"),
        ("FederationPeer", "{acceptRate: {messages: 0}}", "acceptRate.messages"),
        ("Route", "{sources: ['fed:a/#'], destinations: [api:b]}", "sources[0]"),
        ("Route", "{destinations: [fed:a]}", "destinations[0]"),
        ("Route", "{destinations: [fed:a/]}", "destinations[0]"),
        ("Route", "{destinations: [fed:/b]}", "destinations[0]"),
        ("Route", "{destinations: [fed:a/@chat]}", "destinations[0]"),
        ("Route", "{destinations: [fed:@]}", "destinations[0]"),
        ("Route", "{destinations: [fed:@chat/b]}", "destinations[0]"),
        ("Route", "{destinations: [fed:a/b], sealedTo: $1}", "sealedTo"),
        ("Route", "{destinations: [api:b], origins: [$1, phoenix]}", "origins[1]"),
        ("Route", "{destinations: [fed:@chat], serviceTrust: seen}", "serviceTrust"),
        ("Route", &sealed("destinations: [fed:a/b], sealedTo: phoenix"), "sealedTo"),
        ("Route", &sealed("destinations: [fed:a/b], sealedRoute: b"), "sealedRoute"),
        ("Route", &sealed("destinations: [fed:a/b], sealedKey: $K"), "sealedKey"),
        ("Route", &sealed("destinations: [fed:@chat]"), "destinations[0]"),
        ("Route", &sealed("destinations: [fed:a/b, api:copy], sealedTo: $1"), "destinations[1]"),
        ("Route", &sealed("destinations: [fed:a/b, api:a], sealedTo: $1, allowEcho: true"), "destinations[1]"),
        ("Policy", "{match: {sources: [fed:a]}, rules: {action: deny}}", "match.sources[0]"),
        ("Policy", "{rules: {mirror: [fed:a]}}", "rules.mirror[0]"),
        ("PublicService", "{type: dead-drop, route: a}", "route"),
        ("PublicService", "{type: chat, route: '@a'}", "route"),
    ] {
        let fault = only(parse_object(&object(kind, spec(written))).unwrap_err().0);
        assert_eq!((fault.field, fault.unsupported), (format!("spec.{field}"), false), "{written}");
    }
}

#[test]
fn a_setting_with_no_effect_draws_a_warning() {
    for (kind, written, field) in [
        ("Route", "{destinations: [fed:a/b], serviceTrust: trusted}", "serviceTrust"),
        ("Route", "{destinations: [api:b], securityMode: sealed, sealedTo: $1}", "sealedTo"),
        ("PublicService", "{type: chat, ingress: [fed], egress: [fed], cost: {metered: true}}", "cost"),
        ("FederationPeer", "{nodeId: $1, addresses: ['a:1', 'A:1']}", "addresses[1]"),
    ] {
        assert_eq!(only(parse_object(&object(kind, spec(written))).unwrap().warnings).field, format!("spec.{field}"));
    }
}

#[test]
fn one_chat_may_be_both_ends_of_a_sealed_route() {
    clean(filled(
        "
federation: {peers: [{name: hub, ingress_routes: [chat]}]}
routes:
  - {name: chat, sources: [api:a], destinations: [api:a, fed:hub/b], security_mode: sealed, sealed_to: $1, origins: [$1]}
",
    ));
}

/// What hinders the first of these, each of which is valid by itself and is named `it`.
fn hindrances(resources: &[(&str, &str)]) -> Vec<Hindrance> {
    let read = |(kind, text): &(&str, &str)| parse_object(&object(kind, spec(text))).unwrap().resources.remove(0);
    let resources: Vec<_> = resources.iter().map(read).collect();
    let whole = Whole::of(&Settings::default(), &resources);
    whole.hindrances(&resources[0]).into_iter().map(|(cause, _)| cause).collect()
}

#[test]
fn what_is_missing_or_at_odds_hinders_and_does_not_refuse() {
    use Hindrance::*;
    let plain = ("Route", "{sources: [api:a], destinations: [fed:it/b]}");
    let sealed = ("Route", "{sources: [api:a], destinations: [fed:it/b], securityMode: sealed}");
    let transit = ("Route", "{destinations: [fed:it/b]}");
    let far = ("Route", "{destinations: [api:b], securityMode: sealed}");
    let shut = ("Route", "{destinations: [api:b], securityMode: sealed, origins: [$1], allowGatewayDecryption: false}");
    let peer = |text| ("FederationPeer", text);
    let cases: [(&[_], &[_]); 17] = [
        (&[plain, peer("{}")], &[]),
        (&[plain], &[PeerNotFound]),
        (&[plain, peer("{sealedOnly: true}")], &[PeerRefuses]),
        (&[plain, peer("{egressRoutes: [other]}")], &[PeerRefuses]),
        (&[sealed, peer("{}")], &[NoRecipient]),
        (&[sealed, peer("{sealedKey: $K, sealedOnly: true}")], &[]),
        (&[transit, peer("{}")], &[NoIngress]),
        (&[transit, peer("{ingressRoutes: [it], sealedOnly: true}")], &[]),
        (&[far, peer("{ingressRoutes: [it]}")], &[OpensNothing]),
        (&[shut, peer("{ingressRoutes: [it]}")], &[OpensNothing]),
        (&[peer("{trust: blocked}")], &[]),
        (&[peer("{trust: blocked}"), plain], &[PeerNotTrusted]),
        (&[peer("{ingressRoutes: [other]}")], &[RouteNotFound]),
        (&[peer("{mirrorDeadDrop: true}")], &[DeadDropNotFound]),
        (&[("PublicService", "{type: chat, route: other}")], &[RouteNotFound, NotOffered]),
        (&[("Policy", "{match: {sources: ['fed:a/#']}, rules: {action: deny}}")], &[PeerNotFound]),
        (&[("Policy", "{match: {sources: ['fed:+/a'], sourceProtocols: [fed]}, rules: {action: deny}}")], &[]),
    ];
    for (resources, expected) in cases {
        assert_eq!(hindrances(resources), expected, "{resources:?}");
    }
}

#[test]
fn a_file_is_held_to_its_floor_and_to_one_peer_for_each_node() {
    let below = "privacy: {minimum_security: signed}\nroutes: [{name: r, sources: [api:a], destinations: [api:b]}]";
    assert_starts(&error(below), "2: routes[0].security_mode: the mode is gateway, and the node's privacy.minimum");

    let same = format!(
        "{}, {{name: b, node_id: {}}}]}}",
        filled("federation: {peers: [{name: a, node_id: $1}"),
        node(1).to_uppercase()
    );
    let messages: Vec<_> = load(same).unwrap_err().0.into_iter().map(|fault| fault.message).collect();
    assert_eq!(messages, ["b", "a"].map(|other| format!("FederationPeer/{other} has the same node id")));
}

#[test]
fn a_route_may_wait_for_a_peer_that_joins_later() {
    assert_starts(
        &warning("routes: [{name: r, destinations: [api:b]}]"),
        "1: routes[0].sources: the route has no sources",
    );
}
