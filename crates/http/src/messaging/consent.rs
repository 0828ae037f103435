//! Requests and contacts.

use axum::{Json, extract::State, http::StatusCode};
use switchyard_mail_protocol::{
    Acceptance, Contact, ContactChange, Contacts, ParticipantId, PendingRequests, Rejection, RequestId,
};

use super::proof::{Participant, Said};
use crate::{extract::Id, problem::Result, routes::Context};

/// Those who ask for consent.
#[utoipa::path(
    get, path = "/v1/messaging/requests",
    responses((status = OK, description = "All that wait for an answer", body = PendingRequests)),
)]
pub(super) async fn list_requests(
    State(context): State<Context>,
    Participant(signer): Participant,
) -> Result<Json<PendingRequests>> {
    Ok(Json(context.mail.requests(&signer).await?))
}

/// Accepts a request with a passport.
#[utoipa::path(
    post, path = "/v1/messaging/requests/{id}/accept", params(("id" = String, Path)), request_body = Acceptance,
    responses((status = OK, description = "The contact", body = Contact)),
)]
pub(super) async fn accept_request(
    State(context): State<Context>,
    id: Result<Id<RequestId>>,
    Said(signer, acceptance, _charge): Said<Acceptance>,
) -> Result<Json<Contact>> {
    Ok(Json(context.mail.accept(&signer, &id?.0, acceptance).await?))
}

/// Rejects a request. Its sender is told nothing.
#[utoipa::path(
    post, path = "/v1/messaging/requests/{id}/reject", params(("id" = String, Path)), request_body = Rejection,
    responses((status = NO_CONTENT, description = "It is rejected")),
)]
pub(super) async fn reject_request(
    State(context): State<Context>,
    id: Result<Id<RequestId>>,
    Said(signer, rejection, _charge): Said<Rejection>,
) -> Result<StatusCode> {
    context.mail.reject(&signer, &id?.0, rejection.block).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Everybody who was accepted, revoked or blocked.
#[utoipa::path(
    get, path = "/v1/messaging/contacts",
    responses((status = OK, description = "All of them", body = Contacts)),
)]
pub(super) async fn list_contacts(
    State(context): State<Context>,
    Participant(signer): Participant,
) -> Result<Json<Contacts>> {
    Ok(Json(context.mail.contacts(&signer).await?))
}

/// Revokes, blocks, unblocks or limits a contact. It holds from the moment of the answer.
#[utoipa::path(
    post, path = "/v1/messaging/contacts/{id}", params(("id" = String, Path)), request_body = ContactChange,
    responses((status = OK, description = "The contact", body = Contact)),
)]
pub(super) async fn change_contact(
    State(context): State<Context>,
    id: Result<Id<ParticipantId>>,
    Said(signer, change, _charge): Said<ContactChange>,
) -> Result<Json<Contact>> {
    Ok(Json(context.mail.change_contact(&signer, &id?.0, change).await?))
}
