//! Applying, reading and deleting resources.

use std::collections::HashSet;

use axum::{Json, extract::State};
use switchyard_api::{Applied, Change, Deletion, OwnedResource, ResourceList, WriteOptions, parse_kind};
use switchyard_config::{limits::MAX_FILE_BYTES, parse_manifests};
use switchyard_model::{Resource, ResourceKey};

use super::Context;
use crate::{
    extract::{Object, Path, Query, Upload},
    problem::{Problem, Result},
};

fn key((kind, name): (String, String)) -> Result<ResourceKey> {
    Ok(ResourceKey { kind: parse_kind(&kind).map_err(|error| Problem::not_found(error.to_string()))?, name })
}

/// Leaves the audit trail of a change (specification §54).
fn recorded(applied: Applied, options: WriteOptions) -> Json<Applied> {
    for made in applied.changes.iter().filter(|made| !options.dry_run && made.change != Change::Unchanged) {
        let (kind, name, change) = (made.kind.as_str(), &made.name, made.change);
        tracing::info!(kind, name, ?change, generation = applied.generation, "an administrator changed a resource");
    }
    Json(applied)
}

/// Lists every resource, the node's own file's included.
#[utoipa::path(
    get, path = "/v1/resources", tag = "resources",
    responses((status = OK, description = "The resources and their generation", body = ResourceList)),
)]
pub(super) async fn list_resources(State(context): State<Context>) -> Result<Json<ResourceList>> {
    Ok(Json(context.engine.resources().await?))
}

/// Creates or changes resources, all or none.
#[utoipa::path(
    post, path = "/v1/resources", tag = "resources", params(WriteOptions),
    request_body(
        description = "One manifest, a list of them, or YAML documents",
        content((Vec<Resource> = "application/json"), (String = "application/yaml")),
    ),
    responses((status = OK, description = "What changed", body = Applied)),
)]
pub(super) async fn apply_resources(
    State(context): State<Context>,
    Query(options): Query<WriteOptions>,
    upload: Upload<MAX_FILE_BYTES>,
) -> Result<Json<Applied>> {
    let turn = context.manifest_turn.clone().lock_owned().await;
    let parse = move || (parse_manifests("request", &upload.bytes), upload.charge, turn);
    let (manifests, _charge, _turn) = tokio::task::spawn_blocking(parse).await.map_err(Problem::internal)?;
    let manifests = manifests?;
    let mut applied = context.engine.apply(manifests.resources, options).await?;
    // The engine repeats the validator's warnings, without their lines.
    applied.warnings.retain(|repeat| !manifests.warnings.iter().any(|warning| repeat.contains(&warning.message)));
    applied.warnings.extend(manifests.warnings.iter().map(ToString::to_string));
    Ok(recorded(applied, options))
}

/// Deletes resources, all or none.
#[utoipa::path(
    post, path = "/v1/resources/delete", tag = "resources", params(WriteOptions), request_body = Deletion,
    responses((status = OK, description = "What changed", body = Applied)),
)]
pub(super) async fn delete_resources(
    State(context): State<Context>,
    Query(options): Query<WriteOptions>,
    Object(Deletion { resources: mut keys }, _charge): Object<Deletion>,
) -> Result<Json<Applied>> {
    let mut seen = HashSet::new();
    keys.retain(|key| seen.insert(key.clone()));
    Ok(recorded(context.engine.delete(keys, options).await?, options))
}

/// Reads one resource.
#[utoipa::path(
    get, path = "/v1/resources/{kind}/{name}", tag = "resources",
    params(("kind" = String, Path, description = "`route` or `adapter`"), ("name" = String, Path)),
    responses((status = OK, description = "The resource and its owner", body = OwnedResource)),
)]
pub(super) async fn get_resource(
    State(context): State<Context>,
    Path(path): Path<(String, String)>,
) -> Result<Json<OwnedResource>> {
    let key = key(path)?;
    let found = context.engine.resources().await?.items.into_iter().find(|item| item.resource.key() == key);
    found.map(Json).ok_or_else(|| Problem::not_found(format!("there is no {key}")))
}

/// Deletes one resource.
#[utoipa::path(
    delete, path = "/v1/resources/{kind}/{name}", tag = "resources",
    params(("kind" = String, Path, description = "`route` or `adapter`"), ("name" = String, Path), WriteOptions),
    responses((status = OK, description = "What changed", body = Applied)),
)]
pub(super) async fn delete_resource(
    State(context): State<Context>,
    Path(path): Path<(String, String)>,
    Query(options): Query<WriteOptions>,
) -> Result<Json<Applied>> {
    Ok(recorded(context.engine.delete(vec![key(path)?], options).await?, options))
}
