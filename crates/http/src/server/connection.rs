//! HTTP/1 on one connection.

use std::{pin::Pin, sync::Arc, time::Duration};

use axum::Router;
use hyper::{
    Request,
    body::Incoming,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::Slot;
use crate::{
    limits::{FREE_BYTES, MAX_HEAD_BYTES, PATIENCE},
    problem::{MEDIA_TYPE, Problem},
};

/// The tasks of every listener's connections.
pub(super) struct Connections {
    pub(super) stop: CancellationToken,
    abort: CancellationToken,
    tasks: TaskTracker,
}

impl Connections {
    pub(super) fn new(stop: CancellationToken) -> Self {
        Self { stop, abort: CancellationToken::new(), tasks: TaskTracker::new() }
    }

    pub(super) fn spawn(&self, slot: &Slot, connection: impl Future<Output = ()> + Send + 'static) {
        let connection = slot.evicted.clone().run_until_cancelled_owned(Box::pin(connection));
        self.tasks.spawn(self.abort.clone().run_until_cancelled_owned(connection));
    }

    pub(super) async fn drain(&self, deadline: Duration) {
        self.tasks.close();
        if tokio::time::timeout(deadline, self.tasks.wait()).await.is_err() {
            tracing::warn!(requests = self.tasks.len(), "stopping without waiting for requests that take too long");
            self.abort.cancel();
            self.tasks.wait().await;
        }
    }
}

pub(super) async fn serve<S>(stream: S, slot: Arc<Slot>, router: Router, stop: CancellationToken)
where
    S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
{
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(slot.clone());
        router.call(request)
    });
    let mut connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(PATIENCE)
        .max_header_size(MAX_HEAD_BYTES)
        .max_buf_size(FREE_BYTES)
        .serve_connection(TokioIo::new(stream), service)
        .with_upgrades();
    let outcome = match stop.run_until_cancelled(&mut connection).await {
        Some(outcome) => outcome,
        None => {
            Pin::new(&mut connection).graceful_shutdown();
            (&mut connection).await
        }
    };
    // hyper hangs up in silence, which suits only a connection that was idle.
    if outcome.is_err_and(|error| error.is_timeout())
        && let Some(parts) = connection.into_parts().filter(|parts| !parts.read_buf.trim_ascii().is_empty())
    {
        let detail = format!("the request's headers did not arrive within {} seconds", PATIENCE.as_secs());
        refuse(parts.io.into_inner(), Problem::too_slow(detail)).await;
    }
}

pub(super) async fn refuse_plain_text(stream: impl AsyncWrite + Unpin) {
    refuse(stream, Problem::bad_request("this listener speaks TLS; use https://")).await;
}

/// Answers where hyper has no request to answer.
async fn refuse(mut stream: impl AsyncWrite + Unpin, problem: Problem) {
    let (status, body) = (problem.status, problem.into_json());
    let length = body.len();
    let answer = format!(
        "HTTP/1.1 {status}\r\ncontent-type: {MEDIA_TYPE}\r\ncontent-length: {length}\r\nconnection: close\r\n\r\n{body}"
    );
    // The client may have gone, and then nobody is left to tell.
    if stream.write_all(answer.as_bytes()).await.is_ok() {
        let _ = stream.shutdown().await;
    }
}
