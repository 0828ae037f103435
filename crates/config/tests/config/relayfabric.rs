use serde_json::json;
use switchyard_model::{IdentityMode, LocationRule, Period, Priority, QueueLimits, RetryPolicy, Settings, TtlPolicy};

use crate::support::*;

#[test]
fn both_formats_give_the_same_resources() {
    let relayfabric = clean(
        "
plugins:
  radio:
    enabled: true
    command: ./radio --fast
    peer_uid: 1001
    max_payload_bytes: 200
    window: 2
    send_timeout: 90
    retry: {delays: [1s], max_attempts: 3, jitter: 0}
    ping: true
    config: {port: /dev/ttyUSB0}
routes:
  - name: chat
    sources: ['radio:a/#', {protocol: api, endpoint: 'in:x'}]
    destinations: [radio:b]
    identity_mode: anonymous
    render: {tag: none, max_chars: 80}
    priority: high
    allow_echo: true
    allow_revisit: true
    native_metadata: [rssi]
",
    );
    let manifest = |kind, name, spec| json!({"apiVersion": "switchyard.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    let adapter = json!({
        "enabled": true, "command": "./radio --fast", "peerUid": 1001, "maxPayloadBytes": 200, "window": 2,
        "sendTimeout": "1m 30s", "retry": {"delays": ["1s"], "maxAttempts": 3, "jitter": 0.0}, "ping": true,
        "config": {"port": "/dev/ttyUSB0"},
    });
    let route = json!({
        "sources": ["radio:a/#", "api:in:x"], "destinations": ["radio:b"], "identityMode": "anonymous",
        "render": {"tag": "none", "maxChars": 80}, "priority": "high", "allowEcho": true, "allowRevisit": true,
        "nativeMetadata": ["rssi"],
    });
    let manifests = json!([manifest("Adapter", "radio", adapter), manifest("Route", "chat", route)]);
    assert_eq!(json!(relayfabric.resources), manifests);
    assert_eq!(clean(manifests.to_string()), relayfabric);
}

#[test]
fn every_setting_of_the_node_is_read() {
    let config = clean(
        "
node: {name: Mount Wilson, data_dir: /srv/relay, public: false}
privacy: {alias_length: 6, location: region, identity_linking: false}
hop_limit: 3
ttl: {default: 2h, emergency: 6h, telemetry: 10m}
retry: {delays: [1s, 1m], max_attempts: 4, jitter: 0.5}
dedup_ttl_secs: 60
retention_secs: 1h
dead_letter_retention_secs: 120
max_attachment_bytes: 1e+06
limits:
  per_sender: {messages_per_minute: 0, bytes_per_hour: 0}
  per_destination: {queue_max: 5_000}
  global: {queue_max: 100000, cas_max_bytes: 0, min_free_disk_bytes: 7}
",
    );
    let secs = Period::from_secs;
    let expected = Settings {
        node_name: "Mount Wilson".into(),
        data_dir: "/srv/relay".into(),
        hop_limit: 3,
        ttl: TtlPolicy {
            default: secs(7200),
            by_priority: [(Priority::Emergency, secs(21_600))].into(),
            by_kind: [("telemetry".to_owned(), secs(600))].into(),
        },
        retry: RetryPolicy { delays: vec![secs(1), secs(60)], max_attempts: 4, jitter: 0.5 },
        dedup_ttl: secs(60),
        retention: secs(3600),
        dead_letter_retention: secs(120),
        max_attachment_bytes: 1_000_000,
        queue: QueueLimits { per_destination: 5000, total: 100_000, min_free_disk_bytes: 7 },
        public: Some(false),
        alias_length: Some(6),
        location: Some(LocationRule::Region),
        identity_linking: false,
        federation: Default::default(),
    };
    assert_eq!(config.settings, expected);
    assert_eq!(clean("ttl_default_secs: 5").settings.ttl.default, secs(5));
    assert_eq!(clean("routes: []").settings, Settings::default());
}

#[test]
fn settings_beside_enabled_reach_the_plugin_as_the_specification_writes_them() {
    let text = "plugins:\n  bare:\n  signal:\n    enabled: true\n    backend: signal-cli\n";
    assert_starts(&warning(text), "3: plugins.signal: the node does not start this adapter");
    let config = clean(format!("{text}    plugin: signal\n"));
    assert_eq!(config.resolved["signal"].0, json!({"backend": "signal-cli"}));
    assert_eq!(config.resolved["bare"].0, json!({}));
}

#[test]
fn what_the_node_does_anyway_may_be_stated() {
    let text = "
privacy:
  route_scoped_aliases: true
  aliases: route_scoped
  identity_linking: true
  expose_native_identifiers: false
  minimum_security: gateway
  allow_gateway_decryption: true
  allow_protocol_downgrade: false
security: {default_mode: translate}
logging: {content: false, native_identifiers: hash, identifiers: hmac}
discovery: {mode: disabled, advert_ttl_secs: 3600}
policies: []
public_services:
federation: {}
";
    assert_eq!(clean(text), clean("routes: []"));
}

#[test]
fn the_default_identity_mode_is_for_routes_that_name_none() {
    for key in ["default_identity_mode", "identity_mode"] {
        let config = clean(format!(
            "
privacy: {{{key}: anonymous}}
routes:
  - {{name: a, sources: [api:a], destinations: [api:b]}}
  - {{name: b, sources: [api:a], destinations: [api:c], identity_mode: pseudonymous}}
"
        ));
        let modes = ["a", "b"].map(|name| route(&config, name).identity_mode);
        assert_eq!(modes, [IdentityMode::Anonymous, IdentityMode::Pseudonymous]);
    }
}

#[test]
fn a_transport_class_limits_text() {
    let config = clean(
        "
plugins: {meshtastic: , meshcore: {max_payload_bytes: 160}, lxmf: , ble: , mqtt: , slow: {max_payload_bytes: 900}}
transports:
  ble: {class: bluetooth}
  slow: {class: local_network, max_payload_bytes: 500}
",
    );
    let limits = ["meshtastic", "meshcore", "lxmf", "ble", "mqtt", "slow"];
    let limits = limits.map(|name| adapter(&config, name).transport_limits(name).max_bytes);
    assert_eq!(limits, [Some(237), Some(160), Some(32_768), Some(65_536), None, Some(500)]);
}

#[test]
fn a_feature_that_is_not_built_is_refused_by_name() {
    let route = |extra| format!("routes: [{{name: r, sources: [api:a], destinations: [api:b], {extra}}}]");
    for (text, field, feature) in [
        ("federation: {trust: community}", "federation.trust", "trusting a whole class"),
        ("alerts: {endpoint: 'api:a'}", "alerts", "alerts"),
        ("privacy: {minimum_security: native}", "privacy.minimum_security", "the security mode native"),
        ("privacy: {aliases: global}", "privacy.aliases", "aliases that are the same"),
        ("security: {default_mode: NATIVE}", "security.default_mode", "the security mode native"),
        ("logging: {content: true}", "logging.content", "logging the content"),
        (&route("security_mode: native"), "routes[0].security_mode", "the security mode native"),
        ("store_forward: {enabled: false}", "store_forward.enabled", "forwarding without storing"),
    ] {
        let fault = brief(&load(text).unwrap_err().0[0]);
        assert_starts(&fault, &format!("1: {field}: this version does not support {feature}"));
    }
}

#[test]
fn a_bad_value_is_an_error_in_this_formats_spelling() {
    for (text, expected) in [
        ("hop_limit: 256", "1: hop_limit: \"256\" is not a whole number from 0 to 255"),
        ("hop_limit: 0", "1: hop_limit: a hop limit of 0"),
        ("max_attachment_bytes: 8MB", "1: max_attachment_bytes: \"8MB\" is not a whole number"),
        ("max_attachment_bytes: 100.000", "1: max_attachment_bytes: \"100.000\" is not a whole number"),
        ("ttl: {default: 1h}\nttl_default_secs: 5", "1: ttl.default: ttl_default_secs gives another default"),
        ("ttl: {bulk: 0}", "1: ttl.bulk: every message would expire at once"),
        ("retry:\n  max_attempts: 0", "2: retry.max_attempts: the number of attempts is out of range"),
        ("node: {data_dir: ~/relay}", "1: node.data_dir: '~' and ${...} are not expanded here"),
        ("node: {name: \"a\\u202eb\"}", "1: node.name: this cannot name a node"),
        ("node: relay", "1: node: expected a mapping, found a single value"),
        ("routes: {name: a}", "1: routes: expected a list, found a mapping"),
        ("routes: [chat]", "1: routes[0]: expected a mapping"),
        ("plugins:\n  fed:", "2: plugins.fed: \"fed\" is reserved"),
        ("plugins:\n  a:\n    send_timeout: 1ms", "3: plugins.a.send_timeout: the timeout is under a second"),
        ("plugins: {mqtt: }\ntransports: {mqt: }", "2: transports.mqt: this file has no plugin named \"mqt\"; did you"),
        (
            "routes:\n- name: a\n  sources: [api:a]\n  destinations: [api:b]\n  render:\n    max_chars: 1",
            "6: routes[0].render.max_chars: the limit leaves no room",
        ),
        (
            "routes:\n- name: a\n  sources: [{protocol: api}]\n  destinations: [api:b]",
            "3: routes[0].sources[0].endpoint: the key is missing",
        ),
        ("services: {web: {image: nginx}}", "1: : this is neither a manifest nor a relayfabric.yaml"),
        ("routes: []\n---\nplugins: {}", "3: : a node has one relayfabric.yaml document"),
    ] {
        assert_starts(&error(text), expected);
    }
}

#[test]
fn an_unknown_key_is_a_warning_that_suggests_the_nearest() {
    for (text, expected) in [
        ("node: {}\nrouts: []", "2: routs: unknown key, which is ignored; did you mean \"routes\"?"),
        ("node: {dataDir: /x}", "1: node.dataDir: unknown key, which is ignored; did you mean \"data_dir\"?"),
        ("limits: {global: {queue: 1}}", "1: limits.global.queue: unknown key, which is ignored; remove it, or use"),
        ("ttl: {emergancy: 1h}", "1: ttl.emergancy: this key is taken for a message type; did you mean \"emergency\""),
        (
            "plugins: {a: {comand: x, plugin: a}}",
            "1: plugins.a.comand: unknown key, which is handed to the plugin as part of its config; did you mean \"command\"?",
        ),
    ] {
        assert_starts(&warning(text), expected);
    }
}

#[test]
fn a_misspelt_key_that_would_protect_messages_is_an_error() {
    for (setting, meant) in [("securityMode: sealed", "security_mode"), ("identity: anonymous", "identity_mode")] {
        let route = format!("routes:\n- {{name: a, sources: [api:a], destinations: [api:b], {setting}}}");
        let printed = load(&route).unwrap_err().to_string();
        assert!(printed.contains(&format!("protects messages; did you mean {meant:?}?")), "{printed}");
    }
}

#[test]
fn a_misspelt_key_is_shown_beside_the_error_that_it_causes() {
    let printed = load("routes:\n- name: a\n  sources: [api:a]\n  destination: [api:b]").unwrap_err().to_string();
    let lines: Vec<_> = printed.lines().collect();
    assert!(lines[0].contains(":2:3: routes[0].destinations: the key is missing"), "{printed}");
    assert!(lines[1].starts_with("warning: ") && lines[1].ends_with("did you mean \"destinations\"?"), "{printed}");
}

#[test]
fn what_is_legal_but_would_strand_messages_draws_a_warning() {
    let disabled = "plugins: {a: {enabled: false}}\nroutes: [{name: r, sources: [a:in], destinations: [a:out]}]";
    assert_starts(&warning(disabled), "2: routes[0].destinations[0]: \"a\" is disabled");
    assert_starts(&warning("limits: {global: {queue_max: 1000}}"), "1: limits: one destination that is down");
}
