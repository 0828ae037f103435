//! Looking into the queue, and acting on it.

use axum::{Json, extract::State};
use serde::Serialize;
use switchyard_api::{Affected, DeliveryList, QueueCounts, QueueQuery, Selector};
use utoipa::ToSchema;

use super::Context;
use crate::{
    extract::{NoQuery, Object, Query},
    problem::Result,
};

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub(super) enum Queue {
    List(DeliveryList),
    #[schema(value_type = BTreeMap<String, u64>)]
    Counts(QueueCounts),
}

/// Counts deliveries by state or, given any parameter, lists them.
#[utoipa::path(
    get, path = "/v1/queue", tag = "queue", params(QueueQuery),
    responses((status = OK, description = "Counts without the empty states, or a page of deliveries", body = Queue)),
)]
pub(super) async fn queue(State(context): State<Context>, Query(query): Query<QueueQuery>) -> Result<Json<Queue>> {
    Ok(Json(if query == QueueQuery::default() {
        Queue::Counts(context.engine.queue_counts().await?)
    } else {
        Queue::List(context.engine.list_deliveries(&query).await?)
    }))
}

/// Queues dead-lettered, expired or failed deliveries afresh.
#[utoipa::path(
    post, path = "/v1/queue/retry", tag = "queue", request_body = Selector,
    responses((status = OK, description = "How many are queued again", body = Affected)),
)]
pub(super) async fn retry(
    State(context): State<Context>,
    _: NoQuery,
    Object(selector, _charge): Object<Selector>,
) -> Result<Json<Affected>> {
    let retried = context.engine.retry(&selector).await?;
    tracing::info!(deliveries = retried.affected, "an administrator retried deliveries");
    Ok(Json(retried))
}

/// Deletes finished deliveries, or dead-letters waiting ones.
#[utoipa::path(
    post, path = "/v1/queue/purge", tag = "queue", request_body = Selector,
    responses((status = OK, description = "How many are purged", body = Affected)),
)]
pub(super) async fn purge(
    State(context): State<Context>,
    _: NoQuery,
    Object(selector, _charge): Object<Selector>,
) -> Result<Json<Affected>> {
    let purged = context.engine.purge(&selector).await?;
    tracing::info!(deliveries = purged.affected, "an administrator purged deliveries");
    Ok(Json(purged))
}
