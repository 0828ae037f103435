//! Who has signed a request. That is settled before any of its body is read.

use axum::{
    extract::{FromRequest, FromRequestParts, Request},
    http::{header, request::Parts},
};
use serde::de::DeserializeOwned;
use switchyard_mail::Signer;

use crate::{
    budget::Charge,
    extract::{NoQuery, Upload, target},
    limits::{FREE_BYTES, MAX_OTHER_BODY_BYTES},
    problem::{Problem, Result},
    routes::Context,
};

fn signer(parts: &Parts, context: &Context) -> Result<Signer> {
    let authorization = parts.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    Ok(context.mail.signer(authorization, parts.method.as_str(), target(parts))?)
}

async fn signed_object<T: DeserializeOwned + Send + 'static, const LIMIT: usize>(
    signer: &Signer,
    request: Request,
    context: &Context,
) -> Result<(T, Charge)> {
    let (mut parts, body) = request.into_parts();
    NoQuery::from_request_parts(&mut parts, context).await?;
    let upload = Upload::<LIMIT>::from_request(Request::from_parts(parts, body), context).await?;
    signer.signed_body(&upload.bytes)?;
    upload.object().await
}

/// One who is enrolled, in a request with no body.
pub(super) struct Participant(pub(super) Signer);

impl FromRequestParts<Context> for Participant {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, context: &Context) -> Result<Self> {
        let signer = signer(parts, context)?;
        context.mail.require_enrolled(&signer).await?;
        Ok(Self(signer))
    }
}

/// One who is enrolled, and the object that they have signed.
pub(super) struct Said<T, const LIMIT: usize = MAX_OTHER_BODY_BYTES>(
    pub(super) Signer,
    pub(super) T,
    pub(super) Charge,
);

impl<T: DeserializeOwned + Send + 'static, const LIMIT: usize> FromRequest<Context> for Said<T, LIMIT> {
    type Rejection = Problem;

    async fn from_request(request: Request, context: &Context) -> Result<Self> {
        let (mut parts, body) = request.into_parts();
        let Participant(signer) = Participant::from_request_parts(&mut parts, context).await?;
        let (object, charge) = signed_object::<T, LIMIT>(&signer, Request::from_parts(parts, body), context).await?;
        Ok(Self(signer, object, charge))
    }
}

/// The holder of any key, with an object too small to spend the listener's memory.
pub(super) struct Applicant<T>(pub(super) Signer, pub(super) T);

impl<T: DeserializeOwned + Send + 'static> FromRequest<Context> for Applicant<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, context: &Context) -> Result<Self> {
        let (parts, body) = request.into_parts();
        let signer = signer(&parts, context)?;
        let (object, _) =
            signed_object::<T, { FREE_BYTES / 8 }>(&signer, Request::from_parts(parts, body), context).await?;
        Ok(Self(signer, object))
    }
}
