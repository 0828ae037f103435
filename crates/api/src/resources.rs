//! Applying, reading and deleting resources.

use serde::{Deserialize, Serialize};
use switchyard_model::{Hindrance, Kind, Owner, Resource, ResourceKey, UnknownName};
use utoipa::{IntoParams, ToSchema};

/// The start of what stands, in an answer, for a secret that was written into an adapter's `config`.
pub const HIDDEN_PREFIX: &str = "HIDDEN-";

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ResourceList {
    pub generation: u64,
    pub items: Vec<OwnedResource>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct OwnedResource {
    pub owner: Owner,
    /// As written: secret references are not replaced, and a secret that is written out has a stand-in.
    pub resource: Resource,
    /// What keeps it from working, such as an adapter that does not exist yet.
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct WriteOptions {
    /// Checks the change and reports it, without making it.
    pub dry_run: bool,
    /// Makes the change only if the generation is still this one.
    pub if_generation: Option<u64>,
}

/// The answer to an apply or a delete, which changes everything that it names or nothing.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Applied {
    pub generation: u64,
    pub changes: Vec<ResourceChange>,
    pub warnings: Vec<String>,
    /// Routes that it puts out of force. What is queued for them is dead-lettered.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shut_out: Vec<String>,
    /// Live routers that did not serve this generation within three seconds.
    pub lagging_routers: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ResourceChange {
    pub kind: Kind,
    pub name: String,
    pub change: Change,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Created,
    Configured,
    Unchanged,
    Deleted,
}

/// The answer to a reload of the node's own files.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Reloaded {
    pub routes: u64,
    pub adapters: u64,
    pub warnings: Vec<String>,
    /// Settings that changed but keep their old value until a restart.
    pub restart_required: Vec<String>,
}

/// The body of `POST /v1/resources/delete`.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Deletion {
    pub resources: Vec<ResourceKey>,
}

/// The body of `POST /v1/resources/sync`: all that Kubernetes has. Any other resource of its own is deleted.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Sync {
    pub put: Vec<Desired>,
    /// These stay as they are.
    pub keep: Vec<ResourceKey>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Desired {
    pub resource: ResourceKey,
    /// Read by itself, so that one which this router cannot take is refused alone.
    #[schema(value_type = Object)]
    pub manifest: serde_json::Value,
    /// The caller's name for this version, of up to 128 bytes.
    pub revision: String,
    /// For an Adapter: the hash, in hex, of a token that can attach as it. The token must start with `swy_`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token_sha256: Option<String>,
}

/// The state after a sync. After a dry run it is the present state.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Synced {
    pub generation: u64,
    /// Kubernetes's resources.
    pub in_force: Vec<Held>,
    /// An earlier version of each of these stays.
    pub refused: Vec<Refused>,
    /// What keeps any of `in_force` from working, with the gravest cause for each.
    #[serde(default)]
    pub hindered: Vec<Hindered>,
    /// Live routers that do not serve this generation yet.
    pub lagging_routers: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Held {
    pub resource: ResourceKey,
    pub revision: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Hindered {
    pub resource: ResourceKey,
    pub cause: Hindrance,
    /// Each is a field, its fault and a remedy.
    pub faults: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Refused {
    pub resource: ResourceKey,
    /// Whether its name belongs to another owner. Otherwise it is not valid.
    pub conflict: bool,
    /// Set if it is valid in itself, and the node does not allow it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Hindrance>,
    pub message: String,
}

/// A kind as people type it in a path or on a command line: in any case, singular or plural.
pub fn parse_kind(text: &str) -> Result<Kind, UnknownName> {
    let lower = text.to_ascii_lowercase();
    let singular = if lower == "policies" { "policy" } else { lower.strip_suffix('s').unwrap_or(&lower) };
    Kind::ALL.iter().copied().find(|kind| kind.as_str().eq_ignore_ascii_case(singular)).map_or_else(|| text.parse(), Ok)
}
