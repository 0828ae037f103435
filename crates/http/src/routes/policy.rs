//! Trying a message without sending it.

use axum::{Json, extract::State};
use switchyard_api::{PolicyTest, Rehearsal};

use super::Context;
use crate::{
    extract::{NoQuery, Object},
    problem::Result,
};

/// Shows what would become of a made-up message. Nothing is sent, stored or counted against a quota.
#[utoipa::path(
    post, path = "/v1/policy/test", tag = "messages", request_body = PolicyTest,
    responses((status = OK, description = "Each route, verdict and text, also of a message that would be refused", body = Rehearsal)),
)]
pub(super) async fn test_policy(
    State(context): State<Context>,
    _: NoQuery,
    Object(test, _charge): Object<PolicyTest>,
) -> Result<Json<Rehearsal>> {
    Ok(Json(context.engine.rehearse(&test).await?))
}
