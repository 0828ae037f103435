//! Messages on their way.

use axum::{Json, extract::State, http::StatusCode};
use switchyard_mail_protocol::{Composition, MailId, OlderQuery, Outbox, OutboxItem};

use super::proof::{Participant, Said};
use crate::{
    extract::{Id, NoQuery, Query},
    limits::MAX_MAIL_BYTES,
    problem::Result,
    routes::Context,
};

/// Puts a message into the outbox, and asks its recipient for consent if there is none yet.
#[utoipa::path(
    post, path = "/v1/messaging/outbox", request_body = Composition,
    responses((status = OK, description = "It is committed", body = OutboxItem)),
)]
pub(super) async fn compose(
    State(context): State<Context>,
    Said(signer, composition, _charge): Said<Composition, MAX_MAIL_BYTES>,
) -> Result<Json<OutboxItem>> {
    Ok(Json(context.mail.compose(&signer, composition).await?))
}

/// What is undelivered, and what was delivered in the last week.
#[utoipa::path(
    get, path = "/v1/messaging/outbox", params(OlderQuery),
    responses((status = OK, description = "A page", body = Outbox)),
)]
pub(super) async fn list_outbox(
    State(context): State<Context>,
    Participant(signer): Participant,
    Query(query): Query<OlderQuery>,
) -> Result<Json<Outbox>> {
    Ok(Json(context.mail.outbox(&signer, query).await?))
}

/// How far one message has got.
#[utoipa::path(
    get, path = "/v1/messaging/outbox/{id}", params(("id" = String, Path)),
    responses((status = OK, description = "Its state", body = OutboxItem)),
)]
pub(super) async fn get_outgoing(
    State(context): State<Context>,
    Participant(signer): Participant,
    Id(id): Id<MailId>,
) -> Result<Json<OutboxItem>> {
    Ok(Json(context.mail.outbox_item(&signer, &id).await?))
}

/// Takes a message out of the outbox. One that is in flight may arrive all the same.
#[utoipa::path(
    delete, path = "/v1/messaging/outbox/{id}", params(("id" = String, Path)),
    responses((status = NO_CONTENT, description = "It is gone")),
)]
pub(super) async fn cancel_outgoing(
    State(context): State<Context>,
    Participant(signer): Participant,
    Id(id): Id<MailId>,
    _: NoQuery,
) -> Result<StatusCode> {
    context.mail.cancel(&signer, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Sends a message that has failed again, under the same id. For one that waits for consent, it asks again.
#[utoipa::path(
    post, path = "/v1/messaging/outbox/{id}/retry", params(("id" = String, Path)),
    responses((status = OK, description = "Its new state", body = OutboxItem)),
)]
pub(super) async fn retry_outgoing(
    State(context): State<Context>,
    Participant(signer): Participant,
    Id(id): Id<MailId>,
    _: NoQuery,
) -> Result<Json<OutboxItem>> {
    Ok(Json(context.mail.retry(&signer, &id).await?))
}
