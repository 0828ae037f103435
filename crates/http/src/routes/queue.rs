//! Looking into the queue, and acting on it.

use axum::{Json, extract::State};
use serde::Serialize;
use serde_json::json;
use switchyard_api::{Action, Affected, DeliveryList, FlowList, QueueCounts, QueueQuery, Selector};
use utoipa::ToSchema;

use super::Context;
use crate::{
    access::Caller,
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

/// Counts deliveries by route, destination and state.
#[utoipa::path(
    get, path = "/v1/queue/flows", tag = "queue",
    responses((status = OK, description = "Those with any delivery in the store", body = FlowList)),
)]
pub(super) async fn flows(State(context): State<Context>) -> Result<Json<FlowList>> {
    Ok(Json(context.engine.flows().await?))
}

/// Queues dead-lettered, expired or failed deliveries afresh.
#[utoipa::path(
    post, path = "/v1/queue/retry", tag = "queue", request_body = Selector,
    responses((status = OK, description = "How many are queued again", body = Affected)),
)]
pub(super) async fn retry(
    State(context): State<Context>,
    caller: Caller,
    _: NoQuery,
    Object(selector, _charge): Object<Selector>,
) -> Result<Json<Affected>> {
    let retried = context.engine.retry(&selector).await?;
    caller.did(&context, Action::QueueChanged, json!(selector), format!("retried {}", retried.affected)).await;
    Ok(Json(retried))
}

/// Deletes finished deliveries, or dead-letters waiting ones.
#[utoipa::path(
    post, path = "/v1/queue/purge", tag = "queue", request_body = Selector,
    responses((status = OK, description = "How many are purged", body = Affected)),
)]
pub(super) async fn purge(
    State(context): State<Context>,
    caller: Caller,
    _: NoQuery,
    Object(selector, _charge): Object<Selector>,
) -> Result<Json<Affected>> {
    let purged = context.engine.purge(&selector).await?;
    caller.did(&context, Action::QueueChanged, json!(selector), format!("purged {}", purged.affected)).await;
    Ok(Json(purged))
}
