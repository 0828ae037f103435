use std::{fs, path::Path};

use switchyard_config::{parse_manifests, parse_object, written_resources};
use switchyard_model::{Endpoint, NodeId, PeerAddress, Period, SourcePattern, Template, Trail};

/// It resolves no secret, so no input can make it read a file.
pub fn check(data: &[u8]) {
    written_resources(data);
    match parse_manifests("input", data) {
        Ok(manifests) => {
            for resource in manifests.resources {
                let shown = serde_json::json!(resource);
                // Kubernetes is stricter, but what it takes must be the same.
                if let Ok(object) = parse_object(&shown) {
                    assert_eq!(object.resources, std::slice::from_ref(&resource));
                }
                let again = parse_manifests("shown", shown.to_string().as_bytes());
                let again = again.unwrap_or_else(|faults| panic!("{faults}"));
                assert_eq!(again.resources, [resource], "what the API shows of a resource is not what it took");
            }
        }
        Err(faults) => assert!(!faults.to_string().is_empty()),
    }
    let Ok(text) = str::from_utf8(data) else { return };
    macro_rules! reads_back {
        ($($type:ty),+) => {$(
            if let Ok(value) = text.parse::<$type>() {
                assert!(value.to_string().parse::<$type>().is_ok_and(|again| again == value), stringify!($type));
            }
        )+};
    }
    reads_back!(Endpoint, NodeId, PeerAddress, Period, Trail);
    let _any_outcome = (text.parse::<SourcePattern>(), text.parse::<Template>());
}

fn files_in(folder: &Path) -> Vec<Vec<u8>> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![fs::read(path).unwrap()] }).collect()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let words = [
        "mqtt:a/+/#",
        "1h 30m",
        "18446744073709551615s 999ms",
        "quic://[::1]:4433",
        "[{alias}] {body}",
        "{apiVersion: switchyard.dev/v1alpha1, kind: Adapter, metadata: {name: a}, spec: {config: {k: '${secret:a_b/c}'}}}",
        "a: &b [1, *b]\n---\n? |\n x\n",
    ];
    files_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples"))
        .into_iter()
        .chain(words.map(Vec::from))
        .collect()
}
