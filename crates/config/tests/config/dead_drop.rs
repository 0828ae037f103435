//! A PublicService of the type dead-drop, and routes into it.

use std::time::Duration;

use serde_json::{Value, json};
use switchyard_config::{parse_manifests, parse_object};
use switchyard_model::{API_VERSION, DropTerms};

use crate::support::*;

/// The first test vector of RFC 8032.
const KEY: &str = "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a";
const SERVICE: &str = "public_services: [{name: drop, type: dead-drop}]";
const PEM: &str = "-----BEGIN CERTIFICATE-----\nMIIB\nAA==\n-----END CERTIFICATE-----\n";

fn service(name: &str, spec: Value) -> Value {
    json!({"apiVersion": API_VERSION, "kind": "PublicService", "metadata": {"name": name}, "spec": spec})
}

fn with(settings: Value) -> Value {
    service("drop", json!({"type": "dead-drop", "deadDrop": settings}))
}

fn route_to(destination: &str) -> String {
    format!("routes: [{{name: r, sources: [api:in], destinations: ['{destination}']}}]\n")
}

fn namespaces(count: usize) -> Vec<Value> {
    (0..count).map(|index| json!({"name": format!("n{index}")})).collect()
}

#[test]
fn both_formats_give_the_same_terms() {
    let file = clean(
        "
public_services:
  - name: drop
    type: dead-drop
    max_ttl: 7d
    dead_drop: {ipv4_prefix: 32, per_source: [{messages: 5, period: 1h}], namespaces: [{name: a, concealed: true}]}
",
    );
    let mut manifest = with(json!({
        "ipv4Prefix": 32,
        "perSource": [{"messages": 5, "period": "1h"}],
        "namespaces": [{"name": "a", "concealed": true}],
    }));
    manifest["spec"]["maxTtl"] = json!("7d");
    assert_eq!(file.resources, clean(manifest.to_string()).resources);
    let terms = DropTerms::of(&file.resources[0].as_dead_drop().unwrap().spec);
    assert_eq!((terms.retention, terms.ipv4_prefix), (Duration::from_secs(7 * 86_400), 32));
}

#[test]
fn settings_at_the_ends_of_their_ranges_load() {
    for settings in [
        json!({"maxDepositBytes": 1, "maxBytesPerClaimKey": 65_536, "maxTotalBytes": 65_536}),
        json!({"maxDepositBytes": 8 << 20}),
        json!({"maxTotalBytes": 65_536}),
        json!({"maxBytesPerClaimKey": 1_u64 << 50}),
        json!({"perSource": [{"messages": 1, "period": "1s"}, {"bytes": 1, "period": "24h"}]}),
        json!({"proofsPerMinute": 1, "workBits": 0, "ipv4Prefix": 8, "ipv6Prefix": 16, "nonceTtl": "1s"}),
        json!({"workBits": 28, "ipv4Prefix": 32, "ipv6Prefix": 128, "nonceTtl": "1h", "rememberedKeys": 0}),
        json!({"trustedProxies": ["10.0.0.0/8", "::1"], "forwardedHeader": "forwarded", "namespaces": namespaces(16)}),
        json!({"url": "https://drop.example.org:8443/a/b/", "closingNotice": "We close\non Friday."}),
        json!({"url": "http://[::1]:80", "reviewerUrl": "http://[::ffff:127.0.0.1]/r", "reviewerTimeout": "100ms"}),
        json!({"reviewerUrl": "http://localhost:9/r", "reviewerTimeout": "30s"}),
        json!({"reviewerUrl": "https://reviewer.example", "reviewerCa": format!("# Ours\n{PEM}{PEM}")}),
    ] {
        clean(with(settings).to_string());
    }
}

#[test]
fn each_bad_setting_is_refused_once_by_name() {
    let ca = |pem: &str| (json!({"reviewerUrl": "https://reviewer.example", "reviewerCa": pem}), "reviewerCa");
    let urls = [
        "",
        "drop.example",
        "ftp://a",
        "https://",
        "https://u:hunter2@a",
        "https://a?b",
        "https://a#b",
        "https://a:0",
        "https://a/$(id)",
        "https://a/'",
        "https://a/`id`",
        "https://a/!",
        "https://a/\\",
        "https://a%27b",
        "https://a%24b",
        "https://a/b c",
        "https://a/\nb",
        "https://a/[1-9]",
        "https://a..b",
    ];
    let reviewers = ["http://reviewer.example", "http://10.0.0.1", "https://u:hunter2@a", "https://a?b", "https://a!b"];
    let others = [
        (json!({"maxDepositBytes": 0}), "maxDepositBytes"),
        (json!({"maxDepositBytes": (8 << 20) + 1}), "maxDepositBytes"),
        (json!({"maxBytesPerClaimKey": 65_535}), "maxBytesPerClaimKey"),
        (json!({"maxBytesPerClaimKey": 65_536, "maxDepositBytes": 8193}), "maxBytesPerClaimKey"),
        (json!({"maxBytesPerClaimKey": 65_537, "maxTotalBytes": 65_536}), "maxBytesPerClaimKey"),
        (json!({"maxTotalBytes": 65_536, "maxDepositBytes": 8193}), "maxTotalBytes"),
        (json!({"maxTotalBytes": 0}), "maxTotalBytes"),
        (json!({"maxTotalBytes": u64::MAX}), "maxTotalBytes"),
        (json!({"perSource": vec![json!({"messages": 1}); 5]}), "perSource"),
        (json!({"perSource": [{"period": "1m"}]}), "perSource[0]"),
        (json!({"perSource": [{"messages": 0, "bytes": 1}]}), "perSource[0].messages"),
        (json!({"perSource": [{"bytes": 0}]}), "perSource[0].bytes"),
        (json!({"perSource": [{"bytes": 1, "period": "999ms"}]}), "perSource[0].period"),
        (json!({"perSource": [{"bytes": 1, "period": "25h"}]}), "perSource[0].period"),
        (json!({"proofsPerMinute": 0}), "proofsPerMinute"),
        (json!({"workBits": 29}), "workBits"),
        (json!({"ipv4Prefix": 7}), "ipv4Prefix"),
        (json!({"ipv4Prefix": 33}), "ipv4Prefix"),
        (json!({"ipv6Prefix": 15}), "ipv6Prefix"),
        (json!({"ipv6Prefix": 129}), "ipv6Prefix"),
        (json!({"trustedProxies": ["::1", "ingress.example"]}), "trustedProxies[1]"),
        (json!({"trustedProxies": vec!["::1"; 65]}), "trustedProxies"),
        (json!({"forwardedHeader": "x-real-ip"}), "forwardedHeader"),
        (json!({"namespaces": namespaces(17)}), "namespaces"),
        (json!({"namespaces": [{"name": "a/b"}]}), "namespaces[0].name"),
        (json!({"namespaces": [{"concealed": true}]}), "namespaces[0].name"),
        (json!({"namespaces": [{"name": "concealed"}]}), "namespaces[0].name"),
        (json!({"namespaces": [{"name": "a"}, {"name": "a"}]}), "namespaces[1].name"),
        (json!({"nonceTtl": 0}), "nonceTtl"),
        (json!({"nonceTtl": "61m"}), "nonceTtl"),
        (json!({"reviewerUrl": "https://a", "reviewerTimeout": "99ms"}), "reviewerTimeout"),
        (json!({"reviewerUrl": "https://a", "reviewerTimeout": "31s"}), "reviewerTimeout"),
        (json!({"reviewerCa": PEM}), "reviewerCa"),
        (json!({"reviewerCa": PEM, "reviewerUrl": "http://localhost"}), "reviewerCa"),
        ca("/etc/ssl/ca.pem"),
        ca(&PEM.replace('\n', " ")),
        ca(&PEM.replace("AA==", "AA")),
        ca(&format!("{PEM}-----BEGIN CERTIFICATE-----\nMIIB\n")),
        ca(&format!("{PEM}{}", PEM.replace("CERTIFICATE", "PRIVATE KEY"))),
        (json!({"closingNotice": " "}), "closingNotice"),
        (json!({"closingNotice": "é".repeat(1025)}), "closingNotice"),
        (json!({"closingNotice": "a\u{1b}[2J"}), "closingNotice"),
    ];
    let urls = urls.map(|url| (json!({"url": url}), "url"));
    let reviewers = reviewers.map(|url| (json!({"reviewerUrl": url}), "reviewerUrl"));
    for (settings, field) in others.into_iter().chain(urls).chain(reviewers) {
        let Err(faults) = parse_object(&with(settings.clone())) else { panic!("{settings} was accepted") };
        let fault = only(faults.0);
        assert!(!brief(&fault).contains("hunter2"));
        assert_eq!((fault.field, fault.unsupported), (format!("spec.deadDrop.{field}"), false), "{settings}");
    }
}

#[test]
fn a_service_needs_a_name_a_type_and_time_to_keep_a_deposit() {
    for (entry, field) in [
        ("{type: dead-drop}", "name"),
        ("{name: drop}", "type"),
        ("{name: drop, type: dead-drop, max_ttl: 500ms}", "max_ttl"),
        ("{name: drop, type: dead-drop, dead_drop: {ipv6_prefix: 1}}", "dead_drop.ipv6_prefix"),
    ] {
        assert_starts(&error(format!("public_services: [{entry}]")), &format!("1: public_services[0].{field}: "));
    }
    let faults = parse_object(&service("mail", json!({"type": "mail", "deadDrop": {}}))).unwrap_err().0;
    assert!(faults.iter().any(|fault| fault.field == "spec.deadDrop" && !fault.unsupported), "{faults:?}");
}

#[test]
fn a_setting_that_is_likely_a_mistake_is_a_warning() {
    for (settings, field) in [
        (json!({"trustedProxies": ["0.0.0.0/0"]}), "trustedProxies[0]"),
        (json!({"forwardedHeader": "forwarded"}), "forwardedHeader"),
        (json!({"reviewerTimeout": "1s"}), "reviewerTimeout"),
    ] {
        assert_starts(&warning(with(settings).to_string()), &format!("1: spec.deadDrop.{field}: "));
    }
}

#[test]
fn a_second_dead_drop_is_refused_and_the_first_is_named() {
    let both = json!(["b", "a"].map(|name| service(name, json!({"type": "dead-drop"})))).to_string();
    let expected = "1: [1].spec.type: a backbone has one dead drop, and that is PublicService/b";
    assert_starts(&error(&both), expected);
    assert_starts(&brief(&only(parse_manifests("request", both.as_bytes()).unwrap_err().0)), expected);
}

#[test]
fn a_drop_destination_is_a_real_public_key_in_either_case() {
    let config = clean(route_to(&format!("drop:{}", KEY.to_uppercase())) + SERVICE);
    assert_eq!(route(&config, "r").destinations[0].name(), KEY);
    let padded = |start: &str| format!("{start:0<64}");
    for (name, expected) in [
        ("alice".to_owned(), "what follows drop: is not 64 hex digits"),
        (format!("{KEY}00"), "what follows drop: is not 64 hex digits"),
        // The identity, something off the curve, and a point outside the main subgroup.
        (padded("01"), "these 64 hex digits are not a usable"),
        (padded("02"), "these 64 hex digits are not a usable"),
        (padded("03"), "these 64 hex digits are not a usable"),
    ] {
        let fault = error(route_to(&format!("drop:{name}")) + SERVICE);
        assert_starts(&fault, &format!("1: routes[0].destinations[0]: {expected}"));
        assert!(!fault.contains(&name));
    }
    let source = format!("routes: [{{name: r, sources: ['drop:{KEY}'], destinations: [api:out]}}]");
    assert_starts(&error(source), "1: routes[0].sources[0]: drop: cannot be a source");
}

#[test]
fn a_route_into_no_dead_drop_loads_with_a_warning() {
    let found = warning(route_to(&format!("drop:{KEY}")));
    assert_starts(&found, "1: routes[0].destinations[0]: no PublicService opens a dead drop");
}
