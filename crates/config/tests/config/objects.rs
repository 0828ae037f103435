//! Custom resources, as the operator reads them.

use serde_json::{Value, json};
use switchyard_config::{Diagnostic, parse_manifests, parse_object};
use switchyard_model::{Metadata, Quantity, Resource};

use crate::support::*;

fn route_with(key: &str, value: Value) -> Value {
    object("Route", json!({"sources": ["api:in"], "destinations": ["api:out"], key: value}))
}

fn adapter_with(pod: Value) -> Value {
    object("Adapter", json!({"plugin": "mqtt", "pod": pod}))
}

#[track_caller]
fn refusal(object: &Value) -> Diagnostic {
    only(parse_object(object).unwrap_err().0)
}

#[test]
fn a_whole_pod_loads_and_is_written_back_as_it_came() {
    let pod = json!({
        "image": "registry.example/radio:1@sha256:ab",
        "command": ["/radio"],
        "args": ["--prefix", "", "007"],
        "attach": "socket",
        "replicas": 1,
        "env": {"EMPTY": "", "Key_1": "${secret:radio/key}", "ODD": "\u{7f}\u{85}\u{2028}\u{feff}\u{ffff}\n😀"},
        "secretMounts": [{"secret": "tls.radio", "mountPath": "/run/secrets"}],
        "volume": {"size": "1.5Gi", "mountPath": "/data", "storageClassName": "local"},
        "nodeSelector": {"kubernetes.io/hostname": "pi-4", "radio": ""},
        "resources": {"requests": {"cpu": "50m"}, "limits": {"squat.ai/serial": "1"}},
        "supplementalGroups": [20],
    });
    let read = parse_object(&adapter_with(pod.clone())).unwrap();
    assert_eq!(read.warnings, []);
    assert_eq!(json!(read.resources[0])["spec"]["pod"], pod);
}

#[test]
fn an_amount_may_be_an_integer() {
    let written = adapter_with(json!({"resources": {"limits": {"cpu": 2}}}));
    let read = parse_object(&written).unwrap().resources;
    let [Resource::Adapter(adapter)] = read.as_slice() else { panic!("{read:?}") };
    assert_eq!(adapter.spec.pod.as_ref().unwrap().resources.limits["cpu"], Quantity("2".into()));
    assert_eq!(serde_json::from_value::<Resource>(written).unwrap(), read[0]);
}

#[test]
fn each_fault_of_a_pod_names_its_field() {
    let mount = |path: &str| json!({"secretMounts": [{"secret": "s", "mountPath": path}]});
    let volume = json!({"size": "1Gi", "mountPath": "/data"});
    for (pod, field) in [
        (json!({"image": "a b"}), "image"),
        (json!({"args": ["a\0"]}), "args[0]"),
        (json!({"command": vec!["x"; 65]}), "command"),
        (json!({"replicas": 0}), "replicas"),
        (json!({"replicas": 2, "volume": volume}), "replicas"),
        (json!({"env": {"SWITCHYARD_URL": "x"}}), "env.SWITCHYARD_URL"),
        (json!({"env": {"1A": "x"}}), "env.1A"),
        (json!({"env": {"A": "${env:HOME}"}}), "env.A"),
        (json!({"env": {"A": "${secret:a/../b}"}}), "env.A"),
        (json!({"env": {"A": "${secret:Not_A_Secret}"}}), "env.A"),
        (json!({"volume": {"size": "0Gi", "mountPath": "/data"}}), "volume.size"),
        (json!({"volume": {"size": "1GB", "mountPath": "/data"}}), "volume.size"),
        (json!({"volume": {"size": "1Gi"}}), "volume.mountPath"),
        (
            json!({"volume": volume, "secretMounts": [{"secret": "s", "mountPath": "/data"}]}),
            "secretMounts[0].mountPath",
        ),
        (json!({"secretMounts": [{"secret": "S", "mountPath": "/s"}]}), "secretMounts[0].secret"),
        (mount("/"), "secretMounts[0].mountPath"),
        (mount("/run"), "secretMounts[0].mountPath"),
        (mount("/var/run/switchyard/token"), "secretMounts[0].mountPath"),
        (mount("/a/../run/switchyard"), "secretMounts[0].mountPath"),
        (json!({"nodeSelector": {"a/b/c": "x"}}), "nodeSelector.a/b/c"),
        (json!({"resources": {"limits": {"gpu": 1}}}), "resources.limits.gpu"),
        (json!({"resources": {"requests": {"cpu": "-1"}}}), "resources.requests.cpu"),
        (json!({"supplementalGroups": [20, u32::MAX]}), "supplementalGroups[1]"),
        (json!({"supplementalGroups": ["dialout"]}), "supplementalGroups[0]"),
    ] {
        let fault = refusal(&adapter_with(pod));
        assert_eq!((fault.field, fault.unsupported), (format!("spec.pod.{field}"), false));
    }
}

#[test]
fn what_this_version_lacks_is_refused_by_name_for_every_owner() {
    let object = route_with("securityMode", json!("native"));
    let text = object.to_string();
    let applied = parse_manifests("request", text.as_bytes()).unwrap_err();
    for fault in [refusal(&object), only(applied.0), only(load(&text).unwrap_err().0)] {
        assert_eq!((fault.field.as_str(), fault.unsupported), ("spec.securityMode", true));
    }
}

#[test]
fn a_relay_for_signals_is_refused_field_by_field() {
    let key = "8a88e3dd7409f195fd52db2d3cba5d72ca6709bf1d94121bf3748801b40f6f5c";
    let with = |kind: &str, field: &str, value: serde_json::Value| {
        let mut spec = json!({"signals": {"serviceId": "did:web:relay.example", "url": "https://relay.example"}});
        match kind {
            "PublicService" => spec["type"] = json!("signals"),
            _ => spec["signals"]["publicKey"] = json!(key),
        }
        assert!(parse_object(&object(kind, spec.clone())).is_ok());
        spec["signals"][field] = value;
        refusal(&object(kind, spec)).field
    };
    for (kind, field, value) in [
        ("PublicService", "serviceId", json!("relay.example")),
        ("PublicService", "url", json!("http://relay.example")),
        ("PublicService", "trustDomain", json!("example.org")),
        ("PublicService", "authorityTtl", json!("2h")),
        ("PublicService", "realmPerSecond", json!(0)),
        ("FederationPeer", "publicKey", json!("00".repeat(32))),
        ("FederationPeer", "ca", json!("ca.crt")),
    ] {
        assert_eq!(with(kind, field, value), format!("spec.signals.{field}"));
    }
    assert_eq!(refusal(&object("PublicService", json!({"type": "signals"}))).field, "spec.signals");
}

#[test]
fn a_field_that_asks_for_nothing_is_no_fault() {
    for (key, value) in [("securityMode", json!("gateway")), ("match", json!({})), ("policies", json!([]))] {
        assert_eq!(parse_object(&route_with(key, value)).unwrap().warnings, []);
    }
}

#[test]
fn a_fault_names_the_object_and_has_a_remedy_for_kubernetes() {
    let fault = refusal(&object("Adapter", json!({"plugin": "mqtt", "config": {"key": "${file:/key}"}}))).to_string();
    assert_starts(&fault, "Adapter/it: spec.config.key: a node reads");
    assert!(fault.contains("switchyard.dev/adapter-secret"), "{fault}");
}

#[test]
fn metadata_that_changes_without_a_generation_is_left_out() {
    let mut written = route_with("allowEcho", json!(true));
    written["metadata"] = json!({"name": "it", "labels": {"a": "b"}, "annotations": {"c": "d"}, "uid": "1"});
    let read = parse_object(&written).unwrap().resources;
    assert_eq!(json!(read[0])["metadata"], json!(Metadata::named("it")));
}

#[test]
fn a_setting_for_another_place_draws_a_warning() {
    assert_starts(&warning(format!("{ADAPTER}  plugin: mqtt\n  pod: {{replicas: 2}}\n")), "7: spec.pod: the pod's");
    for (spec, field) in [(json!({"peerUid": 7}), "spec.peerUid"), (json!({"config": {"a": 1}}), "spec.config")] {
        assert_eq!(only(parse_object(&object("Adapter", spec)).unwrap().warnings).field, field);
    }
}
