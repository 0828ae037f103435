//! What has arrived.

use axum::{Json, extract::State, response::Response};
use serde::Serialize;
use switchyard_mail_protocol::{
    Facts, MailId, MailList, MailMessage, MailQuery, Marked, Marking, MessageQuery, NewerQuery, NotificationQuery,
    Notifications,
};

use super::proof::{Participant, Said};
use crate::{
    extract::{Id, Query},
    problem::Result,
    routes::Context,
};

/// An answer of megabytes, which counts against the listener's memory until its reader has taken it.
pub(super) async fn bulky<T: Serialize>(
    context: &Context,
    answer: impl Future<Output = switchyard_mail::Result<T>>,
) -> Result<Response> {
    context.deliveries.require_room()?;
    context.deliveries.hold_json(&answer.await?)
}

/// Lists or searches a mailbox.
#[utoipa::path(
    get, path = "/v1/messaging/messages", params(MailQuery),
    responses((status = OK, description = "A page", body = MailList)),
)]
pub(super) async fn list_mail(
    State(context): State<Context>,
    Participant(signer): Participant,
    Query(query): Query<MailQuery>,
) -> Result<Response> {
    bulky(&context, context.mail.list(&signer, query)).await
}

/// One message with its envelope. It sets no flag.
#[utoipa::path(
    get, path = "/v1/messaging/messages/{id}", params(("id" = String, Path), MessageQuery),
    responses((status = OK, description = "The message", body = MailMessage)),
)]
pub(super) async fn get_mail(
    State(context): State<Context>,
    Participant(signer): Participant,
    Id(id): Id<MailId>,
    Query(query): Query<MessageQuery>,
) -> Result<Response> {
    bulky(&context, context.mail.message(&signer, &id, query)).await
}

/// Sets or clears flags and marks, archives or deletes.
#[utoipa::path(
    post, path = "/v1/messaging/marks", request_body = Marking,
    responses((status = OK, description = "How many facts it made", body = Marked)),
)]
pub(super) async fn mark_mail(
    State(context): State<Context>,
    Said(signer, marking, _charge): Said<Marking>,
) -> Result<Json<Marked>> {
    Ok(Json(context.mail.mark(&signer, marking).await?))
}

/// The participant's decisions, for another device to replay.
#[utoipa::path(
    get, path = "/v1/messaging/facts", params(NewerQuery),
    responses((status = OK, description = "A page", body = Facts)),
)]
pub(super) async fn list_facts(
    State(context): State<Context>,
    Participant(signer): Participant,
    Query(query): Query<NewerQuery>,
) -> Result<Response> {
    bulky(&context, context.mail.facts(&signer, query.after)).await
}

/// Arrivals, requests and the outbox's outcomes. It can wait for the next.
#[utoipa::path(
    get, path = "/v1/messaging/notifications", params(NotificationQuery),
    responses((status = OK, description = "A page", body = Notifications)),
)]
pub(super) async fn list_notifications(
    State(context): State<Context>,
    Participant(signer): Participant,
    Query(query): Query<NotificationQuery>,
) -> Result<Json<Notifications>> {
    Ok(Json(context.mail.notifications(&signer, query).await?))
}
