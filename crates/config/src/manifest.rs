//! Documents with `apiVersion` and `kind`.

use serde::de::DeserializeOwned;
use switchyard_model::{
    API_VERSION, Adapter, ApiVersion, FederationPeer, Kind, Metadata, Policy, PublicService, Quota, Resource, Route,
};

use crate::{
    check::Found,
    decode,
    field::{Dialect::Manifest, Field},
    shape::{
        ADAPTER_SPEC, FEDERATION_PEER_SPEC, METADATA, POLICY_SPEC, PUBLIC_SERVICE_SPEC, Property, QUOTA_SPEC,
        ROUTE_SPEC,
    },
    yaml::Value,
};

/// What a Kubernetes API server keeps in `metadata`.
const KUBERNETES_METADATA: [&str; 11] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "finalizers",
    "generateName",
    "generation",
    "managedFields",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
    "uid",
];

pub(crate) fn is_manifest(root: &Field) -> bool {
    matches!(root.value(), Value::List(_)) || ["apiVersion", "kind", "spec"].iter().any(|key| root.has_key(key))
}

/// Reads a manifest, an array of them, or a `List`.
pub(crate) fn read<'a>(field: &Field<'a>, found: &mut Vec<Found<'a>>) {
    match field.value() {
        Value::Null => {}
        Value::Scalar(_) => field.error("this is not a manifest", "write apiVersion, kind, metadata and spec"),
        Value::List(_) => field.items().for_each(|item| read(&item, found)),
        Value::Map(_) if field.key("kind").word().is_some_and(is_list_kind) => {
            let mut list = field.section(Manifest);
            list.tolerate(&["apiVersion", "kind", "metadata"]);
            list.get("items").items().for_each(|item| read(&item, found));
            list.finish();
        }
        Value::Map(_) => found.extend(resource(field)),
    }
}

fn is_list_kind(kind: &str) -> bool {
    kind.strip_suffix("List").is_some_and(|of| of.is_empty() || of.parse::<Kind>().is_ok())
}

fn resource<'a>(field: &Field<'a>) -> Option<Found<'a>> {
    let mut manifest = field.section(Manifest);
    let kind = kind(&manifest.require("kind"));
    let version = manifest.get("apiVersion");
    if version.word() != Some(API_VERSION) {
        version.error("the API version is missing or unknown", format!("write `apiVersion: {API_VERSION}`"));
    }
    // The other keys of a Deployment are not ours to judge.
    if kind.is_none() && field.has_key("kind") {
        return None;
    }
    let (head, spec) = (manifest.get("metadata"), manifest.get("spec"));
    manifest.tolerate(&["status"]);
    manifest.finish();

    let (api_version, metadata) = (ApiVersion::default(), metadata(&head)?);
    let resource = match kind? {
        Kind::Adapter => Resource::Adapter(Adapter { api_version, metadata, spec: typed(&spec, &ADAPTER_SPEC)? }),
        Kind::Route => Resource::Route(Route { api_version, metadata, spec: typed(&spec, &ROUTE_SPEC)? }),
        Kind::Policy => Resource::Policy(Policy { api_version, metadata, spec: typed(&spec, &POLICY_SPEC)? }),
        Kind::Quota => Resource::Quota(Quota { api_version, metadata, spec: typed(&spec, &QUOTA_SPEC)? }),
        Kind::FederationPeer => Resource::FederationPeer(FederationPeer {
            api_version,
            metadata,
            spec: typed(&spec, &FEDERATION_PEER_SPEC)?,
        }),
        Kind::PublicService => {
            Resource::PublicService(PublicService { api_version, metadata, spec: typed(&spec, &PUBLIC_SERVICE_SPEC)? })
        }
    };
    Some(Found::new(resource, head.key("name"), spec, Manifest))
}

fn typed<T: DeserializeOwned>(spec: &Field, shape: &[Property]) -> Option<T> {
    decode::read(spec, shape, Manifest)
}

fn kind(field: &Field) -> Option<Kind> {
    field.text()?;
    let kinds: Vec<_> = Kind::ALL.iter().map(|kind| kind.as_str()).collect();
    if field.is_blank() {
        field.error("the kind is empty", format!("use one of: {}", kinds.join(", ")));
    }
    field.choice(&kinds)
}

fn metadata(field: &Field) -> Option<Metadata> {
    let mut section = field.section(Manifest);
    let metadata = decode::properties(&mut section, METADATA.iter());
    section.tolerate(&KUBERNETES_METADATA);
    section.finish();
    decode::typed(field, metadata)
}
