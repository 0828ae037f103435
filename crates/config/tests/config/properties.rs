use proptest::{prelude::*, sample::Index, test_runner::RngSeed};
use serde_json::{Value, json};
use switchyard_config::parse_manifests;
use switchyard_model::{Owner, Resource, Severity, validate};

use crate::support::{ADAPTER, ROUTE, load};

const RELAYFABRIC: &str = "\
node: {name: a, data_dir: /d}
ttl: {default: 1h}
plugins:
  radio: &radio
    enabled: true
    retry: {delays: [1s]}
    config: {port: 1}
  other: *radio
transports: {radio: {class: bluetooth}}
routes:
  - name: r
    sources: [radio:a, {protocol: other, endpoint: b}]
    destinations: [api:c]
";

fn any_json() -> impl Strategy<Value = Value> {
    let text = "[a-z0-9 :#&*!'\"\\\\\n\té✓+.,<\\[\\]{}-]{0,8}";
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<i16>().prop_map(|number| json!(f64::from(number) / 8.0)),
        text.prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 16, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::btree_map(prop_oneof![text, Just("<<".to_owned())], inner, 0..4)
                .prop_map(|map| json!(map)),
        ]
    })
}

fn damaged(text: String) -> impl Strategy<Value = Vec<u8>> {
    let scraps =
        ["", "\n", " ", "- ", ": ", "[", "]", "{", "}", "'", "\"", "&a ", "*a", "<<: ", "!", "---\n", "é", "0"];
    prop::collection::vec((any::<Index>(), 0..6usize, prop::sample::select(scraps.to_vec())), 1..4).prop_map(
        move |edits| {
            let mut bytes = text.clone().into_bytes();
            for (at, removed, scrap) in edits {
                let start = at.index(bytes.len());
                bytes.splice(start..bytes.len().min(start + removed), scrap.bytes());
            }
            bytes
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn an_adapters_config_arrives_as_it_was_written(value in any_json()) {
        let manifest = json!({
            "apiVersion": "switchyard.dev/v1alpha1", "kind": "Adapter", "metadata": {"name": "a"},
            "spec": {"config": {"value": value}},
        });
        let expected: Resource = serde_json::from_value(manifest.clone()).unwrap();
        for text in [manifest.to_string(), format!("{manifest:#}"), serde_saphyr::to_string(&manifest).unwrap()] {
            let parsed = parse_manifests("a", text.as_bytes()).map(|manifests| manifests.resources);
            prop_assert_eq!(parsed, Ok(vec![expected.clone()]), "{}", text);
        }
    }

    #[test]
    fn a_damaged_file_is_valid_or_refused_with_a_line_and_a_remedy(
        bytes in prop_oneof![damaged(format!("{ROUTE}---\n{ADAPTER}  window: 2\n")), damaged(RELAYFABRIC.to_owned())],
    ) {
        match load(&bytes) {
            Ok(loaded) => {
                let problems = validate(&loaded.config.resources, Owner::File);
                prop_assert!(problems.iter().all(|problem| problem.severity != Severity::Error));
            }
            Err(refusal) => for fault in refusal.0 {
                let lines = 1..=bytes.split(|byte| *byte == b'\n').count() + 1;
                prop_assert!(fault.position.is_some_and(|at| lines.contains(&at.line)), "{}", fault);
                prop_assert!(!fault.remedy.is_empty() && !fault.to_string().contains('\n'), "{}", fault);
            },
        }
    }
}
