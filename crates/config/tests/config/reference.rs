//! The blocks of a `relayfabric.yaml` that restrict traffic, and the resources that they stand for.

use serde_json::{Value, json};
use switchyard_model::{LocalConfig, LocationRule, QueueLimits, TrustDomain};

use crate::support::*;

const PLUGINS: &str = "plugins: {meshtastic: {enabled: true}, mqtt: {enabled: true}}\n";

/// The `spec` of each resource of a kind, by name.
fn specs(config: &LocalConfig, kind: &str) -> Value {
    let all = config.resources.iter().filter(|resource| resource.kind().as_str() == kind);
    all.map(|resource| (resource.name(), json!(resource)["spec"].take())).collect()
}

#[test]
fn policies_load_in_the_references_spelling_and_in_ours() {
    let config = clean(format!(
        "{PLUGINS}
policies:
  - name: Low-bandwidth radio (915 MHz)
    match:
      destination_protocol: [meshtastic, meshcore]
    rules: {{max_payload: 220, attachments: reject, max_attachment_bytes: 9, location: strip, deny: false}}
  - {{name: closed, match: {{destination_protocol: []}}, rules: {{deny: true}}}}
  - {{name: quiet, match: {{}}, rules: {{drop_kinds: [telemetry]}}}}
  - name: night
    match: {{source_protocol: [mqtt], time_of_day: {{from: 22:00, until: 06:30, time_zone: UTC}}}}
    only_where_named: true
    rules: {{action: queue, rate_limit: {{messages: 5, per: 1h}}}}
"
    ));
    let expected = json!({
        "Low-bandwidth radio (915 MHz)": {
            "match": {"destinationProtocols": ["meshtastic", "meshcore"]},
            "rules": {"maxPayloadBytes": 220, "attachments": "reject", "maxAttachmentBytes": 9, "location": "strip"},
        },
        "closed": {"match": {}, "rules": {"action": "deny"}},
        "quiet": {"match": {}, "rules": {"dropTypes": ["telemetry"]}},
        "night": {
            "match": {"sourceProtocols": ["mqtt"], "timeOfDay": {"from": "22:00", "until": "06:30", "timeZone": "UTC"}},
            "onlyWhereNamed": true,
            "rules": {"action": "queue", "rateLimit": {"messages": 5, "period": "1h"}},
        },
    });
    assert_eq!(specs(&config, "Policy"), expected);
}

#[test]
fn a_policy_that_only_the_reference_takes_loads_with_a_warning() {
    let (denial, tiny) = (json!({"rules": {"action": "deny"}}), json!({"rules": {"maxPayloadBytes": 20}}));
    for (policies, warned, expected) in [
        ("{name: p, rules: {deny: true, max_payload: 99}}", "[0].rules.deny: no message passes", json!({"p": denial})),
        ("{name: p, rules: {deny: false}}", "[0].rules: the policy does nothing", json!({})),
        ("{name: p, rules: {max_payload: 20}}", "[0].rules.max_payload: the limit leaves no room", json!({"p": tiny})),
        (
            "{name: p, rules: {deny: true}}, {name: p, rules: {deny: true}}",
            "[1].name: an earlier policy has this name",
            json!({"p": denial, "p (2)": denial}),
        ),
    ] {
        let loaded = load(format!("policies: [{policies}]")).unwrap();
        assert_starts(&brief(&only(loaded.warnings)), &format!("1: policies{warned}"));
        assert_eq!(specs(&loaded.config, "Policy"), expected);
    }
}

#[test]
fn limits_budgets_and_rates_become_quotas() {
    let config = clean(format!(
        "{PLUGINS}
limits:
  per_sender: {{ messages_per_minute: 10, bytes_per_hour: 50000 }}
  per_route:  {{ queue_max: 5000 }}
  global:     {{ queue_max: 100000, cas_max_bytes: 2000000000 }}
transport_budgets:
  mqtt: {{ messages_per_minute: 500 }}
rate_limit:
  meshtastic: {{messages: 10, per: 2m}}
quotas:
  - {{name: alarms, match: {{source_protocols: [mqtt]}}, grant_emergency: true}}
"
    ));
    let expected = json!({
        "limits.per_sender": {
            "per": ["sender"], "ingress": [{"messages": 10, "period": "1m"}, {"bytes": 50000, "period": "1h"}],
        },
        "limits.per_route": {"per": ["route"], "maxQueued": 5000},
        "limits.global": {"maxStoredBytes": 2_000_000_000},
        "transport_budgets.mqtt": {
            "match": {"destinations": ["mqtt:#"]}, "egress": [{"messages": 500, "period": "1m"}], "exemptEmergency": true,
        },
        "rate_limit.meshtastic": {"match": {"sources": ["meshtastic:#"]}, "ingress": [{"messages": 10, "period": "2m"}]},
        "alarms": {"match": {"sourceProtocols": ["mqtt"]}, "grantEmergency": true},
    });
    assert_eq!(specs(&config, "Quota"), expected);
    assert_eq!(config.settings.queue, QueueLimits { total: 100_000, ..QueueLimits::default() });
    assert_eq!(clean("limits: {per_route: {queue_max: 500000}}").settings.queue.per_destination, 500_000);
}

#[test]
fn a_transport_overrides_its_class() {
    let config = clean(format!("{PLUGINS}transports: {{mqtt: {{class: satellite_internet, allow_images: true}}}}"));
    let limits = adapter(&config, "mqtt").transport_limits("mqtt");
    assert_eq!((limits.max_bytes, limits.images, limits.video), (Some(32_768), true, false));
}

#[test]
fn only_the_nodes_own_switch_makes_it_public() {
    let text = format!(
        "{PLUGINS}routes: [{{name: r, sources: [meshtastic:a], destinations: [mqtt:b]}}]
public_services: [{{name: Regional chat, type: chat, ingress: [meshtastic], egress: [meshtastic]}}]
"
    );
    assert_eq!(load(&text).unwrap().config.settings.public, Some(false));
    assert_starts(&warning(&text), "3: public_services[0].type: node.public is not true");

    let public = format!("{text}node: {{public: true}}\n");
    let limited = format!("{public}limits: {{per_sender: {{messages_per_minute: 1}}}}");
    assert_starts(
        &error(&limited),
        "2: routes[0].destinations[0]: the node is public, and no PublicService lists mqtt",
    );
    let listed = |text: &str| text.replace("egress: [meshtastic]", "egress: [mqtt]");
    assert_eq!(clean(listed(&limited)).settings.public, Some(true));
    clean(listed(&format!("{public}limits: {{global: {{queue_max: 900000}}}}")));
    assert_starts(&warning(listed(&public)), "4: node.public: the node is public, and has no limit");
    assert_eq!(clean("public_services: [{name: d, type: dead-drop}]").settings.public, None);
}

#[test]
fn the_specifications_public_profile_loads() {
    let config = clean(
        "
node: {public: true}
privacy: {identity_mode: pseudonymous, aliases: route_scoped, expose_native_identifiers: false, expose_location: false}
logging: {content: false, identifiers: hmac}
limits: {per_sender: {messages_per_minute: 10}}
store_forward: {enabled: true, max_ttl: 2h}
trust: {ingress: untrusted, gateway: trusted, destination: external}
public_services:
  - {name: a, type: chat, ingress: [api], egress: [api], identity_mode: pseudonymous}
  - {name: b, type: alerts, egress: [api], store_forward: {max_ttl: 1h}}
  - {name: c, type: dead-drop}
routes:
  - {name: a, sources: [api:a], destinations: [api:b]}
  - {name: b, sources: [api:a], destinations: [api:c], trust: {ingress: trusted}}
",
    );
    assert_eq!(config.settings.location, Some(LocationRule::Strip));
    let services = specs(&config, "PublicService");
    assert_eq!(json!(["a", "b", "c"].map(|name| &services[name]["maxTtl"])), json!(["2h", "1h", null]));
    let trust = ["a", "b"].map(|name| route(&config, name).trust.as_ref().unwrap().ingress);
    assert_eq!(trust, [Some(TrustDomain::Untrusted), Some(TrustDomain::Trusted)]);
}

#[test]
fn a_fault_is_named_as_the_file_spells_it() {
    let linking = |more| {
        format!(
            "privacy: {{identity_linking: false}}\nroutes: [{{name: r, sources: [api:a], destinations: [api:b], {more}}}]"
        )
    };
    let rules = |rules| format!("policies: [{{name: p, rules: {{{rules}}}}}]");
    for (text, expected) in [
        ("policies: [{name: p}]", "policies[0].rules: the key is missing"),
        (&rules("max_payload: 0"), "policies[0].rules.max_payload: the limit leaves no room"),
        (&rules("max_payload_bytes: 20"), "policies[0].rules.max_payload_bytes: the limit leaves no room"),
        (
            &rules("max_payload: 99, max_payload_bytes: 99"),
            "policies[0].rules.max_payload: max_payload_bytes is the same",
        ),
        (&rules("drop_kinds: ['']"), "policies[0].rules.drop_kinds[0]: the value is empty"),
        (&rules("deny: true, action: allow"), "policies[0].rules.deny: the action is allow"),
        (&rules("deny: maybe"), "policies[0].rules.deny: \"maybe\" is neither true nor false"),
        (
            "transport_budgets: {mqtt: {messages_per_minute: 0}}",
            "transport_budgets.mqtt.messages_per_minute: a budget of",
        ),
        (
            "transport_budgets: {mqt: {messages_per_minute: 1}}",
            "transport_budgets.mqt: there is no adapter named \"mqt\"",
        ),
        ("rate_limit: {mqtt: {per: 1m}}", "rate_limit.mqtt: the rate limits nothing"),
        ("rate_limit: {mqtt: {messages: 1, per: 1ms}}", "rate_limit.mqtt: the time is out of range"),
        ("transports: {mqtt: {max_payload_bytes: 63}}", "transports.mqtt.max_payload_bytes: the limit leaves no room"),
        ("privacy: {alias_length: 3}", "privacy.alias_length: the length is out of range; use 4 to 16"),
        ("privacy: {expose_location: false, location: exact}", "privacy.location: expose_location says otherwise"),
        ("privacy: {identity_linking: false, identity_mode: linked}", "privacy.identity_linking: the default identity"),
        (&linking("identity_mode: linked"), "routes[0].identity_mode: the node's privacy.identity_linking is false"),
        (&linking("commands: [help, link]"), "routes[0].commands[1]: the node's privacy.identity_linking is false"),
        ("store_forward: {max_ttl: 1h}", "store_forward: this limits the routed services"),
    ] {
        assert_starts(error(format!("{PLUGINS}{text}")).split_once(": ").unwrap().1, expected);
    }
}
