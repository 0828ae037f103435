use std::{collections::BTreeSet, env, fs, path::Path};

use serde_json::Value;

use crate::definitions;

const HEADER: &str = "# Generated from crates/model by `UPDATE_GENERATED=1 cargo test -p switchyard-crds`.\n";

/// Every schema at or below `spec` and `status`, with its path.
fn schemas() -> Vec<(String, Value)> {
    fn walk(path: String, schema: &Value, found: &mut Vec<(String, Value)>) {
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            walk(format!("{path}.{name}"), property, found);
        }
        for inner in ["items", "additionalProperties"].into_iter().filter_map(|key| schema.get(key)) {
            walk(format!("{path}[]"), inner, found);
        }
        found.push((path, schema.clone()));
    }
    let mut found = Vec::new();
    for definition in definitions() {
        let kind = definition["spec"]["names"]["kind"].as_str().unwrap();
        let root = &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"];
        ["spec", "status"].into_iter().for_each(|part| walk(format!("{kind}.{part}"), &root[part], &mut found));
    }
    found
}

fn paths_where(is_at_fault: impl Fn(&str, &Value) -> bool) -> Vec<String> {
    schemas().into_iter().filter(|(path, schema)| is_at_fault(path, schema)).map(|(path, _)| path).collect()
}

#[test]
fn the_committed_definitions_are_current() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../crds");
    let mut files = BTreeSet::new();
    for definition in definitions() {
        let path = folder.join(format!("{}.yaml", definition["spec"]["names"]["plural"].as_str().unwrap()));
        let text = HEADER.to_owned() + &serde_saphyr::to_string(&definition).unwrap();
        assert_eq!(serde_saphyr::from_str::<Value>(&text).unwrap(), definition);
        if env::var_os("UPDATE_GENERATED").is_some() {
            fs::write(&path, &text).unwrap();
        }
        let is_current = fs::read_to_string(&path).unwrap() == text;
        assert!(is_current, "{} is stale; run UPDATE_GENERATED=1 cargo test -p switchyard-crds", path.display());
        files.insert(path);
    }
    assert_eq!(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect::<BTreeSet<_>>(), files);
}

#[test]
fn everything_is_bounded_but_an_adapters_own_config() {
    let unbounded = paths_where(|_, schema| {
        let bounds: &[&str] = match schema["type"].as_str() {
            Some("boolean" | "integer" | "number") => return false,
            Some("array") => &["maxItems"],
            Some("object") => &["properties", "maxProperties"],
            _ => &["maxLength", "enum"],
        };
        bounds.iter().all(|bound| schema.get(bound).is_none())
    });
    assert_eq!(unbounded, ["Adapter.spec.config"]);
}

#[test]
fn every_field_is_described() {
    assert_eq!(paths_where(|path, schema| !path.ends_with("[]") && !schema["description"].is_string()), [""; 0]);
}

#[test]
fn no_default_makes_a_field_look_set() {
    assert_eq!(paths_where(|_, schema| schema.get("default").is_some()), [""; 0]);
}
