//! Enrolment, the node's delegation, and the vault.

use axum::{Json, extract::State, http::StatusCode, response::Response};
use switchyard_mail_protocol::{
    DelegationEnd, Enrolment, MailStatus, NewDelegation, NewerQuery, NymOffer, NymRequest, ParticipantStatus,
    Restoration, Restored, VaultPage,
};

use super::{
    mailbox::bulky,
    proof::{Applicant, Participant, Said},
};
use crate::{extract::Query, limits::MAX_MAIL_BYTES, problem::Result, routes::Context};

/// Whether mail is ready, and the node id that requests are signed for.
#[utoipa::path(
    get, path = "/v1/messaging/status", security(()),
    responses((status = OK, description = "The service's state", body = MailStatus)),
)]
pub(super) async fn mail_status(State(context): State<Context>) -> Result<Json<MailStatus>> {
    Ok(Json(context.mail.status().await?))
}

/// The key to name in a delegation. It changes nothing.
#[utoipa::path(
    post, path = "/v1/messaging/nyms", request_body = NymRequest,
    responses((status = OK, description = "The key", body = NymOffer)),
)]
pub(super) async fn offer_nym(
    State(context): State<Context>,
    Applicant(signer, request): Applicant<NymRequest>,
) -> Json<NymOffer> {
    Json(context.mail.offer_nym(&signer, &request.delegation_id))
}

/// Uses an invite. One who is enrolled already gains its handle.
#[utoipa::path(
    post, path = "/v1/messaging/enrolments", request_body = Enrolment,
    responses((status = OK, description = "The participant", body = ParticipantStatus)),
)]
pub(super) async fn enrol(
    State(context): State<Context>,
    Applicant(signer, enrolment): Applicant<Enrolment>,
) -> Result<Json<ParticipantStatus>> {
    Ok(Json(context.mail.enrol(&signer, enrolment).await?))
}

/// The participant who has signed this.
#[utoipa::path(
    get, path = "/v1/messaging/me",
    responses((status = OK, description = "The participant", body = ParticipantStatus)),
)]
pub(super) async fn get_participant(
    State(context): State<Context>,
    Participant(signer): Participant,
) -> Result<Json<ParticipantStatus>> {
    Ok(Json(context.mail.whoami(&signer).await?))
}

/// Gives the node a new delegation, and so a new nym.
#[utoipa::path(
    post, path = "/v1/messaging/delegation", request_body = NewDelegation,
    responses((status = OK, description = "The participant", body = ParticipantStatus)),
)]
pub(super) async fn delegate(
    State(context): State<Context>,
    Said(signer, delegation, _charge): Said<NewDelegation>,
) -> Result<Json<ParticipantStatus>> {
    Ok(Json(context.mail.delegate(&signer, delegation).await?))
}

/// Revokes the node's delegation. Mail still arrives.
#[utoipa::path(
    post, path = "/v1/messaging/delegation/end", request_body = DelegationEnd,
    responses((status = NO_CONTENT, description = "The node signs nothing more")),
)]
pub(super) async fn end_delegation(
    State(context): State<Context>,
    Said(signer, end, _charge): Said<DelegationEnd>,
) -> Result<StatusCode> {
    context.mail.end_delegation(&signer, end).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// The vault's sealed entries.
#[utoipa::path(
    get, path = "/v1/messaging/vault", params(NewerQuery),
    responses((status = OK, description = "A page", body = VaultPage)),
)]
pub(super) async fn list_vault(
    State(context): State<Context>,
    Participant(signer): Participant,
    Query(query): Query<NewerQuery>,
) -> Result<Response> {
    bulky(&context, context.mail.vault(&signer, query.after)).await
}

/// Brings back up to 100 contacts and passports from a snapshot. What the node knows to have ended stays so.
#[utoipa::path(
    post, path = "/v1/messaging/vault/restore", request_body = Restoration,
    responses((status = OK, description = "What was restored", body = Restored)),
)]
pub(super) async fn restore_contacts(
    State(context): State<Context>,
    Said(signer, restoration, _charge): Said<Restoration, MAX_MAIL_BYTES>,
) -> Result<Json<Restored>> {
    Ok(Json(context.mail.restore(&signer, restoration).await?))
}
