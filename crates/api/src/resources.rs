//! Applying, reading and deleting resources.

use serde::{Deserialize, Serialize};
use switchyard_model::{Kind, Owner, Resource, ResourceKey, UnknownName};
use utoipa::{IntoParams, ToSchema};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ResourceList {
    pub generation: u64,
    pub items: Vec<OwnedResource>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct OwnedResource {
    pub owner: Owner,
    /// As written: secret references are not replaced.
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

/// A kind as people type it in a path or on a command line: in any case, singular or plural.
pub fn parse_kind(text: &str) -> Result<Kind, UnknownName> {
    let singular = text.strip_suffix(['s', 'S']).unwrap_or(text);
    Kind::ALL.iter().copied().find(|kind| kind.as_str().eq_ignore_ascii_case(singular)).map_or_else(|| text.parse(), Ok)
}
