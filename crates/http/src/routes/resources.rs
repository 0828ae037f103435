//! Applying, reading and deleting resources.

use std::collections::HashSet;

use axum::{Json, extract::State};
use switchyard_api::{
    Applied, Deletion, Desired, History, HistoryQuery, OwnedResource, Refused, ResourceList, Rollback, Sync, Synced,
    WriteOptions, parse_kind,
};
use switchyard_config::{limits::MAX_FILE_BYTES, parse_manifests, parse_object};
use switchyard_engine::Entry;
use switchyard_model::{Kind, Owner, Resource, ResourceKey};

use super::Context;
use crate::{
    access::Caller,
    extract::{Object, Path, Query, Upload},
    problem::{Problem, Result},
};

const MAX_REVISION_BYTES: usize = 128;

fn key((kind, name): (String, String)) -> Result<ResourceKey> {
    Ok(ResourceKey { kind: parse_kind(&kind).map_err(|error| Problem::not_found(error.to_string()))?, name })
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
    caller: Caller,
    Query(options): Query<WriteOptions>,
    upload: Upload<MAX_FILE_BYTES>,
) -> Result<Json<Applied>> {
    let turn = context.manifest_turn.clone().lock_owned().await;
    let parse = move || (parse_manifests("request", &upload.bytes), upload.charge, turn);
    let (manifests, _charge, _turn) = tokio::task::spawn_blocking(parse).await.map_err(Problem::internal)?;
    let manifests = manifests?;
    let mut applied = context.engine.apply(manifests.resources, options, &caller.principal).await?;
    // The engine repeats the validator's warnings, without their lines.
    applied.warnings.retain(|repeat| !manifests.warnings.iter().any(|warning| repeat.contains(&warning.message)));
    applied.warnings.extend(manifests.warnings.iter().map(ToString::to_string));
    Ok(Json(applied))
}

/// Deletes resources, all or none.
#[utoipa::path(
    post, path = "/v1/resources/delete", tag = "resources", params(WriteOptions), request_body = Deletion,
    responses((status = OK, description = "What changed", body = Applied)),
)]
pub(super) async fn delete_resources(
    State(context): State<Context>,
    caller: Caller,
    Query(options): Query<WriteOptions>,
    Object(Deletion { resources: mut keys }, _charge): Object<Deletion>,
) -> Result<Json<Applied>> {
    let mut seen = HashSet::new();
    keys.retain(|key| seen.insert(key.clone()));
    Ok(Json(context.engine.delete(keys, options, &caller.principal).await?))
}

/// Replaces the resources that Kubernetes owns. It is the operator's call.
#[utoipa::path(
    post, path = "/v1/resources/sync", tag = "resources", params(WriteOptions), request_body = Sync,
    responses((status = OK, description = "What is in force, and what was refused", body = Synced)),
)]
pub(super) async fn sync_resources(
    State(context): State<Context>,
    caller: Caller,
    Query(options): Query<WriteOptions>,
    Object(Sync { put, mut keep }, _charge): Object<Sync, MAX_FILE_BYTES>,
) -> Result<Json<Synced>> {
    let turn = context.manifest_turn.clone().lock_owned().await;
    let read = move || (put.into_iter().map(entry).collect::<Vec<_>>(), turn);
    let (read, _) = tokio::task::spawn_blocking(read).await.map_err(Problem::internal)?;
    let (mut entries, mut invalid) = (Vec::new(), Vec::new());
    for outcome in read {
        outcome.map_or_else(|refused| invalid.push(refused), |entry| entries.push(entry));
    }
    keep.extend(invalid.iter().map(|refused| refused.resource.clone()));
    let mut synced = context.engine.sync(&entries, &keep, options, &caller.principal.name).await?;
    synced.refused.extend(invalid);
    Ok(Json(synced))
}

fn entry(Desired { resource: key, manifest, revision, token_sha256 }: Desired) -> std::result::Result<Entry, Refused> {
    let is_hash =
        |text: &String| text.len() == 64 && text.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
    let message = match parse_object(&manifest).map(|mut read| read.resources.pop().filter(|read| read.key() == key)) {
        Err(faults) => faults.to_string(),
        Ok(None) => "the manifest is not that of the resource named beside it".to_owned(),
        Ok(_) if revision.len() > MAX_REVISION_BYTES => format!("a revision may have {MAX_REVISION_BYTES} bytes"),
        Ok(_) if token_sha256.as_ref().is_some_and(|hash| key.kind != Kind::Adapter || !is_hash(hash)) => {
            "token_sha256 is for an Adapter, and has 64 lower-case hex digits".to_owned()
        }
        Ok(Some(resource)) => return Ok(Entry { owner: Owner::Kubernetes, resource, revision, token_sha256 }),
    };
    Err(Refused { resource: key, conflict: false, cause: None, message })
}

/// Reads one resource.
#[utoipa::path(
    get, path = "/v1/resources/{kind}/{name}", tag = "resources",
    params(("kind" = String, Path, description = "Such as `route`, in any case"), ("name" = String, Path)),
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
    params(("kind" = String, Path, description = "Such as `route`, in any case"), ("name" = String, Path), WriteOptions),
    responses((status = OK, description = "What changed", body = Applied)),
)]
pub(super) async fn delete_resource(
    State(context): State<Context>,
    caller: Caller,
    Path(path): Path<(String, String)>,
    Query(options): Query<WriteOptions>,
) -> Result<Json<Applied>> {
    Ok(Json(context.engine.delete(vec![key(path)?], options, &caller.principal).await?))
}

/// Lists what each of the last hundred generations changed, and who made it.
#[utoipa::path(
    get, path = "/v1/history", tag = "resources", params(HistoryQuery),
    responses((status = OK, description = "Newest first", body = History)),
)]
pub(super) async fn history(
    State(context): State<Context>,
    Query(query): Query<HistoryQuery>,
) -> Result<Json<History>> {
    Ok(Json(context.engine.history(&query).await?))
}

/// Puts what was applied through the API back as it was in an earlier generation, all or none.
#[utoipa::path(
    post, path = "/v1/history/rollback", tag = "resources", params(WriteOptions), request_body = Rollback,
    responses((status = OK, description = "What changed", body = Applied)),
)]
pub(super) async fn roll_back_resources(
    State(context): State<Context>,
    caller: Caller,
    Query(options): Query<WriteOptions>,
    Object(Rollback { generation }, _): Object<Rollback>,
) -> Result<Json<Applied>> {
    Ok(Json(context.engine.roll_back(generation, options, &caller.principal).await?))
}
