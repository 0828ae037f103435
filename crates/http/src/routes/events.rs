//! The event stream.

use std::time::Duration;

use axum::{body::Bytes, extract::State, response::Response};
use switchyard_engine::Watcher;
use tokio::time::{Instant, timeout};

use super::Context;
use crate::{
    access::Caller,
    problem::{Problem, Result},
    sse,
};

const EVENTS_PER_WRITE: usize = 256;
const CONFIRM_INTERVAL: Duration = Duration::from_secs(1);

/// Follows what happens on every router, from now on.
///
/// Each event's data is an `Event`. A `problem` event holds a `ProblemDetails`, and ends the stream.
#[utoipa::path(
    get, path = "/v1/events", tag = "node",
    responses((status = OK, description = "Server-sent events", body = String, content_type = "text/event-stream")),
)]
pub(super) async fn watch_events(State(context): State<Context>, caller: Caller) -> Result<Response> {
    context.engine.require_running()?;
    Ok(sse::respond(Events { watcher: context.engine.watch_events(), context, caller, confirmed: None }))
}

struct Events {
    context: Context,
    caller: Caller,
    watcher: Watcher,
    confirmed: Option<Instant>,
}

impl sse::Source for Events {
    async fn next(&mut self) -> Result<Bytes> {
        // At once, so that a client knows from when on it is watching.
        let Some(confirmed) = self.confirmed else {
            self.confirmed = Some(Instant::now());
            return Ok(sse::HEARTBEAT.into());
        };
        let events = tokio::select! {
            events = timeout(Duration::from_secs(sse::HEARTBEAT_SECS.into()), self.watcher.next(EVENTS_PER_WRITE)) => events,
            () = self.context.engine.draining() => Ok(Vec::new()),
        };
        self.context.engine.require_running()?;
        if confirmed.elapsed() > CONFIRM_INTERVAL {
            self.caller.confirm(&self.context).await?;
            self.confirmed = Some(Instant::now());
        }
        let Ok(events) = events else { return Ok(sse::HEARTBEAT.into()) };
        let texts = events.iter().map(|event| Ok(sse::event(event.what.name(), &serde_json::to_string(event)?)));
        Ok(texts.collect::<serde_json::Result<String>>().map_err(Problem::internal)?.into())
    }
}
