//! The audit log.

use axum::{Json, extract::State};
use switchyard_api::{AuditList, AuditQuery, AuditVerdict, VerifyQuery};

use super::Context;
use crate::{extract::Query, problem::Result};

/// Lists who did what, and who was refused.
#[utoipa::path(
    get, path = "/v1/audit", tag = "access", params(AuditQuery),
    responses((status = OK, description = "Newest first", body = AuditList)),
)]
pub(super) async fn list_audit(
    State(context): State<Context>,
    Query(query): Query<AuditQuery>,
) -> Result<Json<AuditList>> {
    Ok(Json(context.engine.audit_log(&query).await?))
}

/// Checks the log's whole hash chain.
#[utoipa::path(
    get, path = "/v1/audit/verify", tag = "access", params(VerifyQuery),
    responses((status = OK, description = "Whether it is intact, and where it is not", body = AuditVerdict)),
)]
pub(super) async fn verify_audit(
    State(context): State<Context>,
    Query(query): Query<VerifyQuery>,
) -> Result<Json<AuditVerdict>> {
    Ok(Json(context.engine.verify_audit(&query).await?))
}
