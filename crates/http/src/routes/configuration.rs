//! The node's own file, as RelayFabric's API has it.

use axum::{Json, extract::State, http::header, response::IntoResponse};
use switchyard_api::{ConfigApplied, ConfigValid, RevisionQuery};
use switchyard_config::limits::MAX_FILE_BYTES;

use super::Context;
use crate::{
    access::Caller,
    extract::{NoQuery, Query, Upload},
    own_file::OwnFile,
    problem::Result,
};

fn yaml(text: String) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/yaml")], text)
}

/// This router's file as it is written, but with a stand-in for each secret in it.
#[utoipa::path(
    get, path = "/v1/config", tag = "configuration",
    responses((status = OK, description = "The file", body = String, content_type = "application/yaml")),
)]
pub(super) async fn get_config(State(context): State<Context>) -> Result<impl IntoResponse> {
    OwnFile::with(&context, |file| file.show(None)).await.map(yaml)
}

/// What the file was before one of its last five replacements.
#[utoipa::path(
    get, path = "/v1/config/prev", tag = "configuration", params(RevisionQuery),
    responses((status = OK, description = "The revision", body = String, content_type = "application/yaml")),
)]
pub(super) async fn get_earlier_config(
    State(context): State<Context>,
    Query(query): Query<RevisionQuery>,
) -> Result<impl IntoResponse> {
    OwnFile::with(&context, move |file| file.show(Some(query.n.unwrap_or(1)))).await.map(yaml)
}

/// Checks a replacement for the file, and changes nothing.
#[utoipa::path(
    post, path = "/v1/config/validate", tag = "configuration", request_body(content = String, content_type = "application/yaml"),
    responses((status = OK, description = "It is valid", body = ConfigValid)),
)]
pub(super) async fn validate_config(
    State(context): State<Context>,
    _: NoQuery,
    upload: Upload<MAX_FILE_BYTES>,
) -> Result<Json<ConfigValid>> {
    let (_, loaded) = OwnFile::with(&context, move |file| file.check(upload.bytes)).await?;
    Ok(Json(ConfigValid { valid: true, warnings: loaded.warnings.iter().map(ToString::to_string).collect() }))
}

/// Replaces the file, and puts it in force.
#[utoipa::path(
    put, path = "/v1/config", tag = "configuration", request_body(content = String, content_type = "application/yaml"),
    responses((status = OK, description = "It is in force", body = ConfigApplied)),
)]
pub(super) async fn put_config(
    State(context): State<Context>,
    caller: Caller,
    _: NoQuery,
    upload: Upload<MAX_FILE_BYTES>,
) -> Result<Json<ConfigApplied>> {
    Ok(Json(OwnFile::replace(&context, &caller, move |file| file.check(upload.bytes)).await?))
}

/// Replaces the file with an earlier revision. What it replaces becomes revision 1.
#[utoipa::path(
    post, path = "/v1/config/rollback", tag = "configuration", params(RevisionQuery),
    responses((status = OK, description = "It is in force", body = ConfigApplied)),
)]
pub(super) async fn roll_back_config(
    State(context): State<Context>,
    caller: Caller,
    Query(query): Query<RevisionQuery>,
) -> Result<Json<ConfigApplied>> {
    Ok(Json(OwnFile::replace(&context, &caller, move |file| file.check_revision(query.n.unwrap_or(1))).await?))
}
