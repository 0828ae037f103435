//! What a signature covers of a request.

use axum::{
    extract::{FromRequest, FromRequestParts, Request},
    http::request::Parts,
};
use switchyard_ephemeral::DeviceCaller;
use switchyard_ephemeral_protocol::{Headers, Refusal};

use super::{Result, Trouble, coded};
use crate::{
    extract::{Upload, target},
    routes::Context,
};

pub(super) fn headers(parts: &Parts) -> Headers {
    let lines =
        parts.headers.iter().map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()));
    Headers(lines.collect())
}

/// For a request whose headers are known to be signed.
pub(super) async fn signed_body<const LIMIT: usize>(request: Request, context: &Context) -> Result<Upload<LIMIT>> {
    let (parts, body) = request.into_parts();
    let headers = headers(&parts);
    let upload = Upload::from_request(Request::from_parts(parts, body), context).await.map_err(coded)?;
    if headers.has_digest_of(&upload.bytes) { Ok(upload) } else { Err(Refusal::unauthenticated().into()) }
}

pub(super) struct Device(pub(super) DeviceCaller);

impl FromRequestParts<Context> for Device {
    type Rejection = Trouble;

    async fn from_request_parts(parts: &mut Parts, context: &Context) -> Result<Self> {
        Ok(Self(context.relay.device_caller(parts.method.as_str(), target(parts), headers(parts)).await?))
    }
}
