use serde_json::json;
use switchyard_config::{limits::MAX_DIAGNOSTICS, parse_manifests};

use crate::support::*;

#[test]
fn an_error_prints_as_file_line_column_field_message_and_remedy() {
    let text = format!("{ROUTE}  identityMod: anonymous\n");
    assert_eq!(
        parse_manifests("chat.yaml", text.as_bytes()).unwrap_err().to_string(),
        "chat.yaml:9:3: spec.identityMod: unknown key; did you mean \"identityMode\"?"
    );
}

#[test]
fn each_fault_of_a_route_is_reported_once_where_it_stands() {
    for (from, to, expected) in [
        ("kind: Route", "kind: Rout", "2: kind: unknown value \"Rout\"; did you mean \"Route\"?"),
        ("kind: Route", "kind: Deployment", "2: kind: unknown value \"Deployment\"; use one of: Adapter, Policy"),
        ("kind: Route\n", "", "1: kind: the key is missing"),
        ("v1alpha1", "v1", "1: apiVersion: the API version is missing or unknown; write `apiVersion: switchyard"),
        ("  name: chat\n", "", "3: metadata.name: the key is missing"),
        ("name: chat", "name: '@identity'", "4: metadata.name: \"@identity\" cannot name a Route"),
        ("[api:in]", "api:in", "6: spec.sources: expected a list, found a single value; put the entries in"),
        ("[api:in]", "[api:in, in]", "6: spec.sources[1]: an endpoint needs both an adapter and a name"),
        ("[api:in]", "[api:#/x]", "6: spec.sources[0]: the wildcard '#' must be the last level"),
        ("[api:in]", "[apj:in]", "6: spec.sources[0]: there is no adapter named \"apj\"; did you mean \"api\"?"),
        ("api:out", "api: out", "8: spec.destinations[0]: expected an endpoint, found a mapping"),
        ("api:out", "api:a/+", "8: spec.destinations[0]: a destination cannot hold a wildcard"),
        ("api:out", "fed:a/b", "8: spec.destinations[0]: there is no FederationPeer named \"a\""),
        ("api:out", "#ops", "8: spec.destinations[0]: the entry is empty"),
        ("spec:", "spec:\n  identity_mode: anonymous", "6: spec.identity_mode: unknown key; did you mean \"identityM"),
        ("spec:", "spec:\n  identityMode: link", "6: spec.identityMode: unknown value \"link\"; did you mean \"linked"),
        ("spec:", "spec:\n  priority: urgent", "6: spec.priority: unknown value \"urgent\"; use one of: emergency"),
        ("spec:", "spec:\n  allowEcho: maybe", "6: spec.allowEcho: \"maybe\" is neither true nor false"),
        ("spec:", "spec:\n  render: {maxChars: 3}", "6: spec.render.maxChars: the limit leaves no room"),
        ("spec:", "spec:\n  render: {maxChars: -1}", "6: spec.render.maxChars: \"-1\" is not a whole number"),
        ("spec:", "spec:\n  render: {tags: none}", "6: spec.render.tags: unknown key; did you mean \"tag\"?"),
        ("spec:", "spec:\n  sources: [api:x]", "7: spec.sources: the key is already set on line 6"),
    ] {
        assert_starts(&error(ROUTE.replace(from, to)), expected);
    }
}

#[test]
fn each_fault_of_an_adapter_is_reported_once_where_it_stands() {
    for (line, expected) in [
        ("plugin: ../sh", "6: spec.plugin: this is not the name of a plugin"),
        ("plugin: mqtt\n  command: sh", "7: spec.command: both plugin and command are set"),
        ("window: 0", "6: spec.window: the window is out of range"),
        ("peerUid: 4294967296", "6: spec.peerUid: \"4294967296\" is not a whole number from 0 to 4294967295"),
        ("sendTimeout: 10M", "6: spec.sendTimeout: \"10M\" is not a length of time"),
        ("retry: {delays: [5s, soon]}", "6: spec.retry.delays[1]: \"soon\" is not a length of time"),
        ("retry: {jitter: .nan}", "6: spec.retry.jitter: \".nan\" is not a number"),
        ("retry:\n    maxAttempts: 0", "7: spec.retry.maxAttempts: the number of attempts is out of range"),
        ("broker: mqtt://localhost", "6: spec.broker: unknown key; remove it, or use one of: "),
    ] {
        assert_starts(&error(format!("{ADAPTER}  {line}\n")), expected);
    }
}

#[test]
fn one_run_reports_every_fault_in_the_order_of_the_file_and_no_more_than_the_limit() {
    let text = format!("{ROUTE}  render: {{maxChars: 3}}\n  colour: red\n---\n{ADAPTER}  window: 0\n");
    let fields: Vec<_> = load(text).unwrap_err().0.into_iter().map(|fault| fault.field).collect();
    assert_eq!(fields, ["spec.render.maxChars", "spec.colour", "spec.window"]);

    let keys: String = (0..5000).map(|number| format!("  key{number}: 1\n")).collect();
    let faults = load(format!("{ROUTE}{keys}")).unwrap_err().0;
    assert_eq!(faults.len(), MAX_DIAGNOSTICS + 1);
    assert_eq!(faults[MAX_DIAGNOSTICS].message, "only the first 100 errors are shown");
}

#[test]
fn a_name_is_used_once() {
    let fault = error(format!("{ROUTE}---\n{ROUTE}"));
    assert_starts(&fault, "13: metadata.name: Route/chat is already defined at ");
    assert!(fault.contains("node.yaml:4;"), "{fault}");
}

#[test]
fn what_kubectl_prints_loads_again() {
    let item = json!({
        "apiVersion": "switchyard.dev/v1alpha1",
        "kind": "Route",
        "metadata": {"name": "chat", "uid": "1", "resourceVersion": "7", "managedFields": [{}]},
        "spec": {"sources": ["api:in"], "destinations": ["api:out"]},
        "status": {"conditions": []},
    });
    let list = json!({"apiVersion": "v1", "kind": "List", "metadata": {}, "items": [item]});
    for document in [json!([item]), list, item] {
        assert_eq!(clean(document.to_string()), clean(ROUTE));
    }
}

#[test]
fn a_manifest_from_outside_runs_no_command_and_reads_no_secret() {
    let refusal = |text: &str| brief(&only(parse_manifests("request", text.as_bytes()).unwrap_err().0));
    for (line, expected) in [
        ("command: sh", "6: spec.command: a node runs a command only from its own"),
        ("config: {a.b: ['${env:PATH}']}", "6: spec.config.a.b[0]: a node reads ${env:} and ${file:} only"),
        ("config:\n    key: ${file:/nowhere}", "7: spec.config.key: a node reads ${env:} and ${file:} only"),
    ] {
        assert_starts(&refusal(&format!("{ADAPTER}  {line}\n")), expected);
    }
    assert_starts(&refusal("routes: []"), "1: : this is a relayfabric.yaml");
    assert_starts(&refusal("# nothing\n---\n"), "0: : there is no manifest in it");
}

#[test]
fn a_route_from_outside_may_come_before_its_adapter() {
    let applied = parse_manifests("request", ROUTE.replace("api:out", "radio:out").as_bytes()).unwrap();
    assert_eq!((applied.resources.len(), applied.warnings.len()), (1, 0));
}

#[test]
fn a_key_cannot_write_to_the_terminal() {
    let printed = load(format!("{ROUTE}  \"\\e[2J\\n\\u202e\": 1\n")).unwrap_err().to_string();
    assert!(printed.contains(r"spec.\u{1b}[2J\n\u{202e}: unknown key"), "{printed}");
}
