//! What an operator does to the dead drop. These work while it is off, too.

use axum::{Json, extract::State};
use switchyard_drop_protocol::{Archive, ExportQuery, Imported, MAX_ARCHIVE_BYTES, Outcomes, Takedown};

use super::Context;
use crate::{
    extract::{NoQuery, Object, Query},
    problem::Result,
};

/// One page of all the deposits, with their claim keys and payloads.
#[utoipa::path(
    get, path = "/v1/dead-drop/export", tag = "dead drop", params(ExportQuery),
    responses((status = OK, description = "A page, which is also the body of an import", body = Archive)),
)]
pub(super) async fn export_deposits(
    State(context): State<Context>,
    Query(query): Query<ExportQuery>,
) -> Result<Json<Archive>> {
    Ok(Json(context.drop.export(query.cursor.as_deref()).await?))
}

/// Stores a page of an export, with its ids, states and times. It is safe to repeat.
#[utoipa::path(
    post, path = "/v1/dead-drop/import", tag = "dead drop", request_body = Archive,
    responses((status = OK, description = "What became of its deposits", body = Imported)),
)]
pub(super) async fn import_deposits(
    State(context): State<Context>,
    _: NoQuery,
    Object(archive, _charge): Object<Archive, MAX_ARCHIVE_BYTES>,
) -> Result<Json<Imported>> {
    Ok(Json(context.drop.import(archive).await?))
}

/// Erases deposits that break a rule, and counts that in public.
#[utoipa::path(
    post, path = "/v1/dead-drop/takedowns", tag = "dead drop", request_body = Takedown,
    responses((status = OK, description = "What became of each id", body = Outcomes)),
)]
pub(super) async fn take_down_deposits(
    State(context): State<Context>,
    _: NoQuery,
    Object(takedown, _): Object<Takedown>,
) -> Result<Json<Outcomes>> {
    Ok(Json(context.drop.take_down(takedown).await?))
}
