//! What an operator does for personal mail. None of it opens a mailbox.

use axum::{Json, extract::State, http::StatusCode, response::IntoResponse};
use switchyard_mail_protocol::{
    Attestation, MailInvite, NewMailInvite, OlderQuery, ParticipantId, Participants, Withdrawal,
};

use super::Context;
use crate::{
    access::Caller,
    extract::{Id, NoQuery, Object, Query},
    problem::Result,
};

/// Invites somebody to take a handle.
#[utoipa::path(
    post, path = "/v1/mail/invites", tag = "mail", request_body = NewMailInvite,
    responses((status = CREATED, description = "A secret that is never shown again", body = MailInvite)),
)]
pub(super) async fn invite_participant(
    State(context): State<Context>,
    caller: Caller,
    _: NoQuery,
    Object(invite, _): Object<NewMailInvite>,
) -> Result<impl IntoResponse> {
    Ok((StatusCode::CREATED, Json(context.mail.invite(invite, &caller.principal.name).await?)))
}

/// Lists the participants with their handles.
#[utoipa::path(
    get, path = "/v1/mail/participants", tag = "mail", params(OlderQuery),
    responses((status = OK, description = "A page", body = Participants)),
)]
pub(super) async fn list_participants(
    State(context): State<Context>,
    Query(query): Query<OlderQuery>,
) -> Result<Json<Participants>> {
    Ok(Json(context.mail.participants(query).await?))
}

/// Removes a participant, with their mail and their vault.
#[utoipa::path(
    delete, path = "/v1/mail/participants/{id}", tag = "mail", params(("id" = String, Path)),
    responses((status = NO_CONTENT, description = "They can do and receive nothing more")),
)]
pub(super) async fn remove_participant(
    State(context): State<Context>,
    caller: Caller,
    Id(id): Id<ParticipantId>,
    _: NoQuery,
) -> Result<StatusCode> {
    context.mail.remove(&id, &caller.principal.name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Renews a handle for the participant who has it.
#[utoipa::path(
    post, path = "/v1/mail/attestations", tag = "mail", request_body = Attestation,
    responses((status = NO_CONTENT, description = "It is attested")),
)]
pub(super) async fn attest_handle(
    State(context): State<Context>,
    caller: Caller,
    _: NoQuery,
    Object(attestation, _): Object<Attestation>,
) -> Result<StatusCode> {
    context.mail.attest(attestation, &caller.principal.name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Withdraws a handle, and any invite for it.
#[utoipa::path(
    post, path = "/v1/mail/withdrawals", tag = "mail", request_body = Withdrawal,
    responses((status = NO_CONTENT, description = "Nobody finds it any more")),
)]
pub(super) async fn withdraw_handle(
    State(context): State<Context>,
    caller: Caller,
    _: NoQuery,
    Object(withdrawal, _): Object<Withdrawal>,
) -> Result<StatusCode> {
    context.mail.withdraw(&withdrawal.handle, &caller.principal.name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Rebuilds the index of mail from the envelopes and the facts.
#[utoipa::path(
    post, path = "/v1/mail/reindex", tag = "mail",
    responses((status = ACCEPTED, description = "It has begun; /v1/messaging/status tells when it is done")),
)]
pub(super) async fn reindex_mail(State(context): State<Context>, caller: Caller, _: NoQuery) -> Result<StatusCode> {
    context.mail.reindex(&caller.principal.name).await?;
    Ok(StatusCode::ACCEPTED)
}
