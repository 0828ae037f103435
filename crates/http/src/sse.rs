//! Server-sent events.

use std::convert::Infallible;

use axum::{
    body::{Body, Bytes},
    http::header,
    response::{IntoResponse, Response},
};
use futures_util::stream::unfold;

use crate::problem::Result;

/// A quiet stream says something this often, so that proxies keep it open and a dead client shows.
pub(crate) const HEARTBEAT_SECS: u32 = 15;
pub(crate) const HEARTBEAT: &str = ": waiting\n\n";

pub(crate) trait Source: Send + 'static {
    /// An error is sent as the event `problem`, and ends the stream.
    fn next(&mut self) -> impl Future<Output = Result<Bytes>> + Send;
}

/// Compact JSON has no line break, so nothing in it can start another event.
pub(crate) fn event(name: &str, json: &str) -> String {
    format!("event: {name}\ndata: {json}\n\n")
}

pub(crate) fn respond(source: impl Source) -> Response {
    let events = unfold(Some(source), async |source| {
        let mut source = source?;
        let (text, next) = match source.next().await {
            Ok(text) => (text, Some(source)),
            Err(problem) => (event("problem", &problem.into_json()).into(), None),
        };
        Some((Ok::<_, Infallible>(text), next))
    });
    let headers = [(header::CONTENT_TYPE, "text/event-stream"), (header::CACHE_CONTROL, "no-store")];
    // nginx would otherwise hold events back until it has a buffer of them.
    (headers, [("x-accel-buffering", "no")], Body::from_stream(events)).into_response()
}
