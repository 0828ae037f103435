//! Policies, quotas and public services as manifests.

use serde_json::{Value, json};
use switchyard_config::{parse_manifests, parse_object};
use switchyard_model::limits::MAX_POLICIES;

use crate::support::*;

fn policy(rules: Value) -> Value {
    object("Policy", json!({"rules": rules}))
}

fn matching(criteria: Value) -> Value {
    object("Policy", json!({"match": criteria, "rules": {"action": "deny"}}))
}

fn route(more: Value) -> Value {
    let mut route = object("Route", more);
    for (key, endpoint) in [("sources", "api:in"), ("destinations", "api:out")] {
        route["spec"].as_object_mut().unwrap().entry(key).or_insert(json!([endpoint]));
    }
    route
}

fn service(more: Value) -> Value {
    let mut service = object("PublicService", more);
    service["spec"].as_object_mut().unwrap().entry("type").or_insert(json!("chat"));
    service
}

/// Each is refused once and alike in a file, through the API and in Kubernetes.
#[track_caller]
fn assert_refused<const N: usize>(cases: [(Value, &str); N]) {
    for (object, expected) in cases {
        let text = object.to_string();
        for outcome in [parse_object(&object), parse_manifests("request", text.as_bytes())] {
            let fault = only(outcome.unwrap_err().0);
            assert_starts(&format!("{}: {}; {}", fault.field, fault.message, fault.remedy), expected);
        }
        let in_a_file = load(&text).unwrap_err().0;
        assert!(in_a_file.iter().any(|fault| brief(fault).contains(expected)), "{in_a_file:#?}");
    }
}

#[test]
fn every_criterion_and_rule_loads_and_is_written_back_as_it_came() {
    let criteria = json!({
        "sources": ["it:a/#"], "destinations": ["drop:#"], "sourceProtocols": ["meshtastic", "meshcore"],
        "destinationProtocols": ["it", "api"], "routes": ["it"], "senders": ["007"], "pseudonyms": ["MESH-7F21"],
        "types": ["text"], "priorities": ["bulk"], "securityModes": ["gateway"], "trust": {"ingress": "untrusted"},
        "metadata": [{"key": "rssi", "min": -90.5, "max": 0.0}, {"key": "hop", "equals": "1"}], "text": "(?i)spam",
        "content": ["binary"], "minBytes": 1, "maxBytes": 1,
        "timeOfDay": {"from": "22:00", "until": "6:30", "timeZone": "America/Los_Angeles"},
        "adaptersUp": ["it"], "routesDown": ["it"],
    });
    let rules = json!({
        "action": "queue", "dropTypes": ["telemetry"], "requireSignature": true, "requireEncryption": true,
        "rateLimit": {"messages": 1, "bytes": 2, "period": "1s"}, "maxPayloadBytes": 32, "maxParts": 16,
        "attachments": "allow", "maxAttachmentBytes": 0, "location": "region", "presence": "allow",
        "template": "{{{sender}}} {body}", "timestampPrecision": "5m", "stripMetadata": true,
        "identityMode": "anonymous", "redirect": ["it:b"], "mirror": ["api:audit"],
    });
    let adapter = json!({
        "enabled": true, "protocol": "meshtastic", "aliasPrefix": "LoRa1",
        "transport": {"class": "bluetooth", "maxPayloadBytes": 99, "allowImages": false, "allowVideo": true},
        "vouches": {"authenticated": true, "signed": false, "encrypted": true},
    });
    let rate = json!([{"messages": 10}]);
    let written = json!([
        object("Adapter", adapter),
        route(json!({
            "identityMode": "linked", "render": {"tag": "alias", "maxChars": 0}, "match": criteria, "policies": ["it"],
            "defaultAction": "deny", "trust": {"gateway": "trusted"}, "template": "{body}", "commands": ["link"],
        })),
        object(
            "Policy",
            json!({"match": criteria, "unless": {"adaptersDown": ["it"]}, "onlyWhereNamed": true, "rules": rules})
        ),
        object(
            "Quota",
            json!({
                "match": {"routes": ["it"]}, "per": ["route", "endpoint"], "ingress": rate, "egress": rate,
                "exemptEmergency": true, "maxQueued": 1, "grantEmergency": true,
            })
        ),
        service(json!({"ingress": ["api"], "egress": ["api", "it"], "identityMode": "linked", "maxTtl": "1h"})),
    ]);
    assert_eq!(json!(clean(written.to_string()).resources), written);
}

#[test]
fn criteria_that_cannot_be_asked_or_met_are_refused() {
    let hours = |from, until, zone| matching(json!({"timeOfDay": {"from": from, "until": until, "timeZone": zone}}));
    let test = |test| matching(json!({"metadata": [test]}));
    assert_refused([
        (matching(json!({"text": "(a"})), "spec.match.text: this is not a regular expression: unclosed group"),
        (matching(json!({"text": r"(a)\1"})), "spec.match.text: this is not a regular expression: backreferences"),
        (matching(json!({"text": r"(\w{999}){999}"})), "spec.match.text: the pattern takes over 1 MiB"),
        (matching(json!({"text": ""})), "spec.match.text: the criterion is empty"),
        (matching(json!({"senders": []})), "spec.match.senders: the criterion is empty"),
        (matching(json!({"senders": null})), "spec.match.senders: the criterion is empty"),
        (matching(json!({"text": "a".repeat(1025)})), "spec.match.text: the pattern is too long"),
        (hours("25:00", "06:00", "UTC"), "spec.match.timeOfDay.from: this is not a time of day"),
        (hours("22:00", "6pm", "UTC"), "spec.match.timeOfDay.until: this is not a time of day"),
        (hours("00:00", "24:00", "UTC"), "spec.match.timeOfDay.until: it ends when it starts"),
        (hours("22:00", "06:00", "Mars/Olympus"), "spec.match.timeOfDay.timeZone: there is no such time zone"),
        (matching(json!({"minBytes": 2, "maxBytes": 1})), "spec.match.minBytes: the least size is over"),
        (test(json!({"key": "rssi", "min": 1, "max": 0})), "spec.match.metadata[0].min: min is over max"),
        (test(json!({"key": "rssi", "min": 1, "equals": "1"})), "spec.match.metadata[0].equals: a value is tested"),
        (test(json!({"min": 1})), "spec.match.metadata[0].key: the key is missing"),
        (matching(json!({"senders": vec!["a"; 257]})), "spec.match.senders: the list is too long; list up to 256"),
        (matching(json!({"senders": [""]})), "spec.match.senders[0]: the value is empty"),
        (matching(json!({"priorities": ["bulk", "bulk"]})), "spec.match.priorities[1]: bulk is listed twice"),
        (matching(json!({"routesUp": ["a"], "routesDown": ["a"]})), "spec.match.routesDown: nothing is up and down"),
        (matching(json!({"sources": ["drop:#"]})), "spec.match.sources[0]: no message comes from drop:"),
        (matching(json!({"destinations": ["switchyard:#"]})), "spec.match.destinations[0]: switchyard: endpoints are"),
        (matching(json!({"sourceProtocols": ["mqtt:#"]})), "spec.match.sourceProtocols[0]: this cannot name"),
        (route(json!({"match": {"routes": ["other"]}})), "spec.match.routes: the list leaves this route out"),
    ]);
}

#[test]
fn rules_that_cannot_act_are_refused() {
    let unless = |unless| object("Policy", json!({"unless": unless, "rules": {"action": "deny"}}));
    assert_refused([
        (policy(json!({})), "spec.rules: the policy does nothing"),
        (policy(json!({"action": "denied"})), "spec.rules.action: unknown value"),
        (policy(json!({"locaton": "strip"})), "spec.rules.locaton: unknown key; did you mean \"location\"?"),
        (unless(json!({})), "spec.unless: it excepts every message"),
        (unless(json!({"trust": {"ingress": null}})), "spec.unless: it excepts every message"),
        (policy(json!({"action": "deny", "mirror": ["api:a"]})), "spec.rules.mirror: with the action deny no message"),
        (policy(json!({"action": "drop", "maxParts": 2})), "spec.rules.maxParts: with the action drop no message"),
        (policy(json!({"redirect": ["api:+"]})), "spec.rules.redirect[0]: a destination cannot hold a wildcard"),
        (policy(json!({"mirror": ["drop:00"]})), "spec.rules.mirror[0]: what follows drop: is not 64 hex digits"),
        (policy(json!({"mirror": ["switchyard:commands"]})), "spec.rules.mirror[0]: switchyard: endpoints are"),
        (policy(json!({"maxParts": 17})), "spec.rules.maxParts: the number is out of range; use 1 to 16"),
        (policy(json!({"maxPayloadBytes": 31})), "spec.rules.maxPayloadBytes: the limit leaves no room"),
        (policy(json!({"timestampPrecision": 0})), "spec.rules.timestampPrecision: the time is out of range"),
        (policy(json!({"rateLimit": {"period": "1h"}})), "spec.rules.rateLimit: the rate limits nothing"),
        (policy(json!({"template": "{name}: {body}"})), "spec.rules.template: unknown placeholder \"name\"; use"),
        (route(json!({"template": "{sender}"})), "spec.template: the template has {body} 0 times"),
        (route(json!({"sources": ["switchyard:commands"]})), "spec.sources[0]: switchyard: endpoints are"),
        (object("Adapter", json!({"aliasPrefix": "A-B"})), "spec.aliasPrefix: this cannot start an alias"),
        (object("Adapter", json!({"transport": {"maxPayloadBytes": 1}})), "spec.transport.maxPayloadBytes: the limit"),
    ]);
}

#[test]
fn quotas_and_services_that_cannot_work_are_refused() {
    let quota = |spec| object("Quota", spec);
    let one = json!({"messages": 1});
    assert_refused([
        (quota(json!({"per": ["sender"]})), "spec: the quota does nothing"),
        (quota(json!({"ingress": [{"messages": "ten"}]})), "spec.ingress[0].messages: \"ten\" is not a whole number"),
        (quota(json!({"ingress": [{"messages": 0}]})), "spec.ingress[0].messages: the number is out of range"),
        (
            quota(json!({"egress": [{"bytes": 1, "period": "32d"}]})),
            "spec.egress[0].period: the time is out of range; use 1s to 31d",
        ),
        (quota(json!({"ingress": vec![&one; 5]})), "spec.ingress: the list is too long; list up to 4"),
        (quota(json!({"ingress": [one], "exemptEmergency": true})), "spec.exemptEmergency: there is no egress rate"),
        (quota(json!({"grantEmergency": true, "per": ["route"]})), "spec.per: a grant has no allowance"),
        (quota(json!({"maxQueued": 0})), "spec.maxQueued: the number is out of range"),
        (quota(json!({"maxQueued": 1, "per": ["route", "sender"]})), "spec.per[1]: a queue is counted only by"),
        (quota(json!({"maxQueued": 1, "match": {"types": ["a"]}})), "spec.match.types: a queue is counted only by"),
        (quota(json!({"maxStoredBytes": 1, "per": ["route"]})), "spec.maxStoredBytes: an attachment is stored once"),
        (quota(json!({"maxStoredBytes": 1, "match": {"minBytes": 1}})), "spec.maxStoredBytes: an attachment is"),
        (service(json!({"type": "deaddrop"})), "spec.type: a service of this type routes messages, and this one"),
        (service(json!({"egress": ["drop"]})), "spec.egress[0]: only a service of the type dead-drop"),
        (service(json!({"type": "dead-drop", "ingress": ["api"]})), "spec.ingress: a dead drop lists no adapters"),
    ]);
}

#[test]
fn a_name_of_nothing_is_an_error_in_a_file_and_may_come_later_from_outside() {
    for (object, expected) in [
        (route(json!({"policies": ["later"]})), "spec.policies[0]: no Policy named \"later\" is in force"),
        (policy(json!({"mirror": ["later:a"]})), "spec.rules.mirror[0]: there is no adapter named \"later\""),
        (matching(json!({"sources": ["later:#"]})), "spec.match.sources[0]: there is no adapter named"),
        (matching(json!({"adaptersDown": ["api"]})), "spec.match.adaptersDown[0]: there is no adapter named"),
        (matching(json!({"routesUp": ["later"]})), "spec.match.routesUp[0]: there is no route named \"later\""),
    ] {
        assert_starts(&error(object.to_string()), &format!("1: {expected}"));
        assert_eq!(parse_object(&object).unwrap().warnings, []);
    }
}

#[test]
fn a_protocol_that_nothing_speaks_draws_a_warning_unless_it_is_a_common_one_beside_another() {
    let with = |protocols: &[&str]| {
        json!([object("Adapter", json!({"protocol": "meshtastic"})), matching(json!({"sourceProtocols": protocols}))])
    };
    clean(with(&["meshtastic", "meshcore"]).to_string());
    for protocols in [&["it", "meshtastik"][..], &["meshcore"]] {
        assert!(warning(with(protocols).to_string()).contains("no adapter has the name or the protocol \"mesh"));
    }
}

#[test]
fn a_public_node_takes_only_what_its_services_list() {
    let limit = object("Quota", json!({"ingress": [{"messages": 1}]}));
    let listing = service(json!({"ingress": ["api"], "egress": ["api"]}));
    let beside = |more: Value| json!([object("Adapter", json!({})), limit, listing, more]).to_string();
    clean(beside(route(json!({"identityMode": "anonymous"}))));
    for (more, expected) in [
        (
            route(json!({"sources": ["it:a"]})),
            "spec.sources[0]: the node is public, and no PublicService lists it under",
        ),
        (route(json!({"destinations": ["it:a"]})), "spec.destinations[0]: the node is public"),
        (policy(json!({"redirect": ["it:a"]})), "spec.rules.redirect[0]: the node is public"),
    ] {
        assert_starts(&error(beside(more)), &format!("1: [3].{expected}"));
    }
    let linked = load(beside(route(json!({"identityMode": "linked"})))).unwrap_err().to_string();
    assert!(linked.contains("allow only pseudonymous"), "{linked}");
    assert_starts(&warning(listing.to_string()), "1: metadata.name: the node is public, and has no limit");
}

#[test]
fn a_backbone_has_a_bounded_number_of_policies() {
    let many = |count| {
        let numbered = (0..count).map(|number| {
            let mut one = policy(json!({"action": "allow"}));
            one["metadata"]["name"] = format!("p{number}").into();
            one
        });
        numbered.collect::<Value>().to_string()
    };
    clean(many(MAX_POLICIES));
    assert_starts(&error(many(MAX_POLICIES + 1)), "1: [1000].metadata.name: a backbone has at most 1000");
}
