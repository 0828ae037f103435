//! Personal mail's operations for participants. Only a participant's signature opens them, on whichever listener.

mod consent;
mod mailbox;
mod outbox;
mod participant;
mod proof;

use axum::http::StatusCode;
use switchyard_api::ProblemDetails;
use switchyard_mail::MailError;
use utoipa::{
    OpenApi,
    openapi::{
        self,
        security::{ApiKey, ApiKeyValue, SecurityRequirement, SecurityScheme},
    },
};
use utoipa_axum::routes;

use crate::{
    problem::Problem,
    routes::{
        Operations,
        description::{described, operations_of, problem_response},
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

#[derive(OpenApi)]
#[openapi(components(schemas(ProblemDetails)))]
struct Base;

pub(crate) fn description() -> openapi::OpenApi {
    const SCHEME: &str = "participant";
    let mut description = described(OPERATIONS);
    description.merge(Base::openapi());
    for operation in operations_of(&mut description) {
        operation.tags = Some(vec!["mail".to_owned()]);
        operation.security.get_or_insert_with(|| vec![SecurityRequirement::new(SCHEME, [""; 0])]);
        operation.responses.responses.insert("default".to_owned(), problem_response("ProblemDetails").into());
    }
    let header = ApiKeyValue::with_description("Authorization", "A signature, as docs/mail-protocol.md describes");
    let components = description.components.get_or_insert_default();
    components.add_security_scheme(SCHEME, SecurityScheme::ApiKey(ApiKey::Header(header)));
    description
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
