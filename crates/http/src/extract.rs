//! The parts of a request, read within their limits. Unlike axum's own extractors, these refuse with a [`Problem`].

use std::{str::FromStr, time::Duration};

use axum::{
    body::{Body, Bytes, HttpBody},
    extract::{FromRequest, FromRequestParts, Request},
    http::{StatusCode, header, request::Parts},
};
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout_at};

use crate::{
    budget::Charge,
    json,
    limits::{BYTES_PER_JSON_VALUE, FREE_BYTES, MAX_OTHER_BODY_BYTES, MIN_BODY_BYTES_PER_SEC, PATIENCE},
    problem::{Problem, Result},
    routes::Context,
};

/// The path with its query, as a signature covers it.
pub(crate) fn target(parts: &Parts) -> &str {
    parts.uri.path_and_query().map_or("", |target| target.as_str())
}

pub(crate) struct Path<T>(pub(crate) T);

impl<T: DeserializeOwned + Send> FromRequestParts<Context> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, context: &Context) -> Result<Self> {
        let path = axum::extract::Path::from_request_parts(parts, context).await;
        path.map(|path| Self(path.0)).map_err(|_| Problem::bad_request("the path is not percent-encoded UTF-8"))
    }
}

/// An id in the path, whose form is checked.
pub(crate) struct Id<T>(pub(crate) T);

impl<T: FromStr<Err = &'static str>> FromRequestParts<Context> for Id<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, context: &Context) -> Result<Self> {
        let Path(text) = Path::<String>::from_request_parts(parts, context).await?;
        text.parse().map(Self).map_err(Problem::bad_request)
    }
}

pub(crate) struct Query<T>(pub(crate) T);

impl<T: DeserializeOwned> FromRequestParts<Context> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &Context) -> Result<Self> {
        let pairs = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs))
            .map(Self)
            .map_err(|error| json::misfit("the query", error.path(), &error.inner().to_string()))
    }
}

/// Refuses a query. To ignore `?route=old` on a purge, or `?dry_run=true` anywhere, would do what was not meant.
pub(crate) struct NoQuery;

impl FromRequestParts<Context> for NoQuery {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &Context) -> Result<Self> {
        match parts.uri.query() {
            None | Some("") => Ok(Self),
            Some(_) => Err(Problem::bad_request("this operation takes no query; any options go in its JSON body")),
        }
    }
}

/// A body as it arrives, within a limit of size and one of time.
pub(crate) struct Incoming {
    body: Body,
    limit: usize,
    received: usize,
    started: Instant,
}

fn too_large(limit: usize) -> Problem {
    Problem::too_large(format!("the body is over this operation's limit of {limit} bytes"))
}

impl Incoming {
    pub(crate) fn new(request: Request, limit: usize) -> Result<Self> {
        if request.headers().get(header::CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
            let detail = "a body may not be compressed; send it without Content-Encoding";
            return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "BAD_REQUEST", detail));
        }
        let body = request.into_body();
        if body.size_hint().lower() > limit as u64 {
            return Err(too_large(limit));
        }
        Ok(Self { body, limit, received: 0, started: Instant::now() })
    }

    pub(crate) async fn next(&mut self) -> Result<Option<Bytes>> {
        let earned = self.started + Duration::from_secs((self.received / MIN_BODY_BYTES_PER_SEC) as u64);
        let frame = timeout_at(earned.min(Instant::now()) + PATIENCE, self.body.frame()).await;
        let data = match frame.map_err(|_| Problem::too_slow("the body came too slowly; nothing was done"))? {
            None => return Ok(None),
            Some(Ok(frame)) => frame.into_data().unwrap_or_default(),
            Some(Err(_)) => return Err(Problem::bad_request("the body is cut short or badly chunked")),
        };
        self.received += data.len();
        if self.received > self.limit { Err(too_large(self.limit)) } else { Ok(Some(data)) }
    }
}

/// A whole body of at most `LIMIT` bytes.
pub(crate) struct Upload<const LIMIT: usize> {
    pub(crate) bytes: Vec<u8>,
    /// Keep it for as long as anything that was made from the bytes.
    pub(crate) charge: Charge,
}

fn spend(charge: &mut Charge, bytes: usize) -> Result<()> {
    let busy = || Problem::busy("too many large requests are under way; nothing was done, so try again later");
    charge.add(bytes).then_some(()).ok_or_else(busy)
}

impl<const LIMIT: usize> FromRequest<Context> for Upload<LIMIT> {
    type Rejection = Problem;

    async fn from_request(request: Request, context: &Context) -> Result<Self> {
        Self::read(request, context, LIMIT).await
    }
}

impl<const LIMIT: usize> Upload<LIMIT> {
    async fn read(request: Request, context: &Context, limit: usize) -> Result<Self> {
        let (mut body, mut bytes, mut charge) = (Incoming::new(request, limit)?, Vec::new(), context.uploads.charge());
        while let Some(data) = body.next().await? {
            spend(&mut charge, data.len())?;
            // Growing by steps would leave as much freed memory behind as the budget counts. Untouched pages cost none.
            if bytes.len() > FREE_BYTES {
                let rest = body.body.size_hint().exact().map_or(limit - bytes.len(), |left| data.len() + left as usize);
                bytes.try_reserve_exact(rest).map_err(|_| too_large(limit))?;
            }
            bytes.extend_from_slice(&data);
        }
        Ok(Self { bytes, charge })
    }

    pub(crate) fn is_array(&self) -> bool {
        json::trimmed(&self.bytes).starts_with(b"[")
    }

    pub(crate) async fn object<T: DeserializeOwned + Send + 'static>(self) -> Result<(T, Charge)> {
        // serde would fill the fields by position, and take `[]` for a selector that matches everything.
        if self.is_array() {
            return Err(Problem::bad_request("the body must be a JSON object"));
        }
        self.json().await
    }

    /// No body at all reads as `{}`.
    pub(crate) async fn json<T: DeserializeOwned + Send + 'static>(self) -> Result<(T, Charge)> {
        let Self { bytes, mut charge } = self;
        let is_small = bytes.len() <= FREE_BYTES;
        let parse = move || {
            let text = Some(json::trimmed(&bytes)).filter(|text| !text.is_empty()).unwrap_or(b"{}");
            spend(&mut charge, json::count_values(text)? * BYTES_PER_JSON_VALUE)?;
            Ok((json::parse(text)?, charge))
        };
        if is_small { parse() } else { tokio::task::spawn_blocking(parse).await.map_err(Problem::internal)? }
    }
}

/// A JSON object, whatever the `Content-Type` says, so that `curl -d` works.
pub(crate) struct Object<T, const LIMIT: usize = MAX_OTHER_BODY_BYTES>(pub(crate) T, pub(crate) Charge);

impl<T: DeserializeOwned + Send + 'static, const LIMIT: usize> FromRequest<Context> for Object<T, LIMIT> {
    type Rejection = Problem;

    async fn from_request(request: Request, context: &Context) -> Result<Self> {
        Self::within(request, context, LIMIT).await
    }
}

impl<T: DeserializeOwned + Send + 'static, const LIMIT: usize> Object<T, LIMIT> {
    /// For a limit that is a setting.
    pub(crate) async fn within(request: Request, context: &Context, limit: usize) -> Result<Self> {
        let upload = Upload::<LIMIT>::read(request, context, limit).await?;
        upload.object().await.map(|(object, charge)| Self(object, charge))
    }
}
