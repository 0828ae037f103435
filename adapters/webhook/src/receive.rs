//! The listener. A request is answered only once the node has given its verdict, so its sender retries what is unsure.

use std::{convert::Infallible, pin::pin, sync::Arc, time::Duration};

use bytes::Bytes;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::{
    Method, Request, Response, StatusCode,
    body::{Body, Incoming},
    header::{ALLOW, CONTENT_TYPE, HeaderValue, RETRY_AFTER},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use jiff::Timestamp;
use serde_json::{Value, json};
use switchyard_sdk::{Inbound, Node, Security, Status, Verdict};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::{
    config::Settings,
    message,
    signature::{self, Signed},
};

const MAX_CONNECTIONS: usize = 256;
const MAX_HEADER_BYTES: usize = 32 << 10;
const READ_TIMEOUT: Duration = Duration::from_secs(10);
const VERDICT_TIMEOUT: Duration = Duration::from_secs(5);
/// Either way, as Standard Webhooks' libraries have it.
const TOLERANCE_SECS: u64 = 300;

type Answer = (StatusCode, Value);

fn refusal(status: StatusCode, detail: &str) -> Answer {
    (status, json!({"status": status.as_u16(), "title": status.canonical_reason(), "detail": detail}))
}

#[derive(Clone)]
pub(crate) struct Door {
    settings: Arc<Settings>,
    node: Node,
    status: Status,
}

impl Door {
    pub(crate) fn new(settings: Arc<Settings>, node: Node, status: Status) -> Self {
        Self { settings, node, status }
    }

    /// Until the adapter drains.
    pub(crate) async fn serve(&self, listener: Option<TcpListener>) {
        let Some(listener) = listener else { return };
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                () = self.node.draining() => break,
                Some(_) = connections.join_next() => {}
                accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                    Ok((stream, _)) => drop(connections.spawn(self.clone().converse(stream))),
                    // Out of descriptors, most likely.
                    Err(_) => sleep(Duration::from_millis(100)).await,
                },
            }
        }
        drop(listener);
        timeout(VERDICT_TIMEOUT, connections.join_all()).await.ok();
    }

    async fn converse(self, stream: TcpStream) {
        let service = service_fn(|request| async { Ok::<_, Infallible>(respond(self.answer(request).await)) });
        let mut server = http1::Builder::new();
        server.timer(TokioTimer::new()).header_read_timeout(READ_TIMEOUT).max_buf_size(MAX_HEADER_BYTES);
        let mut connection = pin!(server.serve_connection(TokioIo::new(stream), service));
        tokio::select! {
            _ = connection.as_mut() => return,
            () = self.node.draining() => connection.as_mut().graceful_shutdown(),
        }
        connection.await.ok();
    }

    async fn answer(&self, request: Request<Incoming>) -> Answer {
        let message = match self.read(request).await {
            Ok(message) => message,
            Err(refusal) => return refusal,
        };
        match timeout(VERDICT_TIMEOUT, async { self.node.submit(message).await.await }).await {
            Ok(Verdict::Accepted { message_id }) => (StatusCode::ACCEPTED, json!({"id": message_id})),
            Ok(Verdict::Unconfirmed) => (StatusCode::ACCEPTED, json!({"id": null})),
            Ok(Verdict::Duplicate { message_id }) => (StatusCode::OK, json!({"id": message_id})),
            Ok(Verdict::Refused { reason, detail, .. }) => {
                let status = match reason.as_str() {
                    "RATE_LIMITED" => StatusCode::TOO_MANY_REQUESTS,
                    "PAYLOAD_TOO_LARGE" => StatusCode::PAYLOAD_TOO_LARGE,
                    _ => StatusCode::UNPROCESSABLE_ENTITY,
                };
                refusal(status, &format!("{reason}: {}", detail.unwrap_or_default()))
            }
            Err(_) => refusal(StatusCode::SERVICE_UNAVAILABLE, "it is not stored yet; repeat it with the same id"),
        }
    }

    async fn read(&self, request: Request<Incoming>) -> Result<Inbound, Answer> {
        let counted = |counter, status, detail: &str| {
            self.status.count(counter);
            refusal(status, detail)
        };
        let (head, body) = request.into_parts();
        let name = head.uri.path().trim_matches('/');
        let source =
            self.settings.receive.get(name).ok_or_else(|| refusal(StatusCode::NOT_FOUND, "no such webhook"))?;
        if head.method != Method::POST {
            return Err(refusal(StatusCode::METHOD_NOT_ALLOWED, "use POST"));
        }
        let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let unsigned = |detail| counted("bad_signatures", StatusCode::UNAUTHORIZED, detail);
        let [id, timestamp, signatures] = [signature::ID, signature::TIMESTAMP, signature::SIGNATURE].map(header);
        // The dot parts what is signed.
        if id.is_empty() || id.contains('.') || signatures.is_empty() {
            return Err(unsigned("it needs webhook-id, without a dot, webhook-timestamp and webhook-signature"));
        }
        if !timestamp.parse::<i64>().is_ok_and(|time| time.abs_diff(Timestamp::now().as_second()) <= TOLERANCE_SECS) {
            return Err(unsigned("webhook-timestamp must be in seconds, and within five minutes of now"));
        }

        let limit = self.settings.max_request_bytes;
        let oversize =
            || counted("oversize_requests", StatusCode::PAYLOAD_TOO_LARGE, &format!("the limit is {limit} bytes"));
        if body.size_hint().lower() > limit as u64 {
            return Err(oversize());
        }
        let body = match timeout(READ_TIMEOUT, Limited::new(body, limit).collect()).await {
            Ok(Ok(body)) => body.to_bytes(),
            Ok(Err(error)) if error.is::<LengthLimitError>() => return Err(oversize()),
            _ => return Err(refusal(StatusCode::REQUEST_TIMEOUT, "the body did not arrive within ten seconds")),
        };
        if !source.secrets.verify(Signed { id, timestamp, body: &body }, signatures) {
            return Err(unsigned("no signature matches"));
        }

        let is_plain_text = header("content-type").to_ascii_lowercase().starts_with("text/plain");
        let message = message::read(&body, is_plain_text, source.text_at.as_deref());
        let message = message.map_err(|detail| counted("malformed_requests", StatusCode::BAD_REQUEST, &detail))?;
        // The secret proves which webhook it is, and nothing of whom that speaks for.
        let security = Security { authenticated: message.sender.is_empty(), signed: true, encrypted: false };
        let sender = if message.sender.is_empty() { name.to_owned() } else { format!("{name}/{}", message.sender) };
        Ok(Inbound { endpoint: name.to_owned(), sender, id: Some(id.to_owned()), security: Some(security), ..message })
    }
}

fn respond((status, body): Answer) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::from(body.to_string()));
    *response.status_mut() = status;
    let media_type = if status.is_success() { "application/json" } else { "application/problem+json" };
    let more = match status.as_u16() {
        405 => Some((ALLOW, "POST")),
        429 | 503 => Some((RETRY_AFTER, "5")),
        _ => None,
    };
    let headers = [(CONTENT_TYPE, media_type)].into_iter().chain(more);
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
