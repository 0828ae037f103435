//! Personal mail's operations for participants. Only a participant's signature opens them, on whichever listener.

mod consent;
mod mailbox;
mod outbox;
mod participant;
mod proof;

use axum::http::StatusCode;
use switchyard_mail::MailError;
use utoipa::openapi::OpenApi;
use utoipa_axum::routes;

use crate::{
    problem::Problem,
    routes::{
        Operations,
        description::{described, signed_by},
    },
};

pub(crate) const OPERATIONS: &[Operations] = &[
    || routes!(participant::mail_status),
    || routes!(participant::offer_nym),
    || routes!(participant::enrol),
    || routes!(participant::get_participant),
    || routes!(participant::delegate),
    || routes!(participant::end_delegation),
    || routes!(participant::list_vault),
    || routes!(participant::restore_contacts),
    || routes!(outbox::list_outbox, outbox::compose),
    || routes!(outbox::get_outgoing, outbox::cancel_outgoing),
    || routes!(outbox::retry_outgoing),
    || routes!(consent::list_requests),
    || routes!(consent::accept_request),
    || routes!(consent::reject_request),
    || routes!(consent::list_contacts),
    || routes!(consent::change_contact),
    || routes!(mailbox::list_mail),
    || routes!(mailbox::get_mail),
    || routes!(mailbox::mark_mail),
    || routes!(mailbox::list_facts),
    || routes!(mailbox::list_notifications),
];

pub(crate) fn description() -> OpenApi {
    let manual = "A signature, as docs/mail-protocol.md describes";
    signed_by(described(OPERATIONS), "mail", ("participant", "Authorization", manual))
}

impl From<MailError> for Problem {
    fn from(error: MailError) -> Self {
        let detail = error.to_string();
        match error {
            MailError::Off => Self::not_found(detail),
            MailError::Unauthorized(_) => {
                Self::new(StatusCode::UNAUTHORIZED, "UNAUTHORIZED", detail).with_scheme("Participant")
            }
            MailError::TooOften { wait, .. } => {
                Self::new(StatusCode::TOO_MANY_REQUESTS, "RATE_LIMITED", detail).retry_after(wait)
            }
            MailError::Full(_) => Self::new(StatusCode::INSUFFICIENT_STORAGE, "MAIL_FULL", detail),
            MailError::Other(error) => error.into(),
        }
    }
}
