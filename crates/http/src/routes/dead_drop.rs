//! What an operator does to the dead drop. All but its counts work while it is off, too.

use axum::{Json, extract::State};
use switchyard_api::Action;
use switchyard_dead_drop::DropError;
use switchyard_drop_protocol::{Archive, DropStats, ExportQuery, Imported, MAX_ARCHIVE_BYTES, Outcomes, Takedown};
use switchyard_engine::{Deed, Error};

use super::Context;
use crate::{
    access::Caller,
    extract::{NoQuery, Object, Query},
    problem::{Problem, Result},
};

/// One page of all the deposits, with their claim keys and payloads.
#[utoipa::path(
    get, path = "/v1/dead-drop/export", tag = "dead drop", params(ExportQuery),
    responses((status = OK, description = "A page, which is also the body of an import", body = Archive)),
)]
pub(super) async fn export_deposits(
    State(context): State<Context>,
    caller: Caller,
    Query(query): Query<ExportQuery>,
) -> Result<Json<Archive>> {
    let page = context.drop.export(query.cursor.as_deref()).await?;
    // An export is many pages.
    context.engine.audit_often(Deed::new(&caller.principal.name, Action::DataCopied, "dead drop", "exported a page"));
    Ok(Json(page))
}

/// Stores a page of an export, with its ids, states and times. It is safe to repeat.
#[utoipa::path(
    post, path = "/v1/dead-drop/import", tag = "dead drop", request_body = Archive,
    responses((status = OK, description = "What became of its deposits", body = Imported)),
)]
pub(super) async fn import_deposits(
    State(context): State<Context>,
    caller: Caller,
    _: NoQuery,
    Object(archive, _charge): Object<Archive, MAX_ARCHIVE_BYTES>,
) -> Result<Json<Imported>> {
    let imported = context.drop.import(archive).await?;
    context.engine.audit_often(Deed::new(&caller.principal.name, Action::DropChanged, "dead drop", "imported a page"));
    Ok(Json(imported))
}

/// Erases deposits that break a rule, and counts that in public.
#[utoipa::path(
    post, path = "/v1/dead-drop/takedowns", tag = "dead drop", request_body = Takedown,
    responses((status = OK, description = "What became of each id", body = Outcomes)),
)]
pub(super) async fn take_down_deposits(
    State(context): State<Context>,
    caller: Caller,
    _: NoQuery,
    Object(takedown, _): Object<Takedown>,
) -> Result<Json<Outcomes>> {
    let detail = format!("asked to take down {} deposit(s) as {}", takedown.ids.len(), takedown.rule);
    let outcomes = context.drop.take_down(takedown).await?;
    caller.did(&context, Action::DropChanged, "dead drop", detail).await;
    Ok(Json(outcomes))
}

/// The counts that the dead drop publishes.
#[utoipa::path(
    get, path = "/v1/dead-drop/stats", tag = "dead drop",
    responses((status = OK, description = "As on the public listener. While the drop is off, a 404", body = DropStats)),
)]
pub(super) async fn dead_drop_figures(State(context): State<Context>) -> Result<Json<DropStats>> {
    context.drop.stats().await.map(Json).map_err(|error| match error {
        DropError::Off => Problem::not_found("there is no dead drop; a PublicService of the type dead-drop opens one"),
        other => Error::Unavailable(other.to_string()).into(),
    })
}
