//! Answers that go on: server-sent events as the node writes them, with a name and one line of data, or plain lines.

use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::time::timeout;

use crate::{Client, Failure, Request, connection::Connection};

/// The node says something every 15 seconds.
const SILENCE: Duration = Duration::from_secs(45);
const MAX_EVENT_BYTES: usize = 16 << 20;

pub struct Events {
    body: Incoming,
    unread: Vec<u8>,
    _connection: Connection,
}

impl Client {
    pub async fn listen(mut self, request: &Request) -> Result<Events, Failure> {
        let mut connection = self.connect().await?;
        let opened = timeout(SILENCE, connection.begin(request, self.target.authorization.as_ref())).await;
        let (head, body) = opened.map_err(unanswered)?.map_err(unanswered)?.into_parts();
        if head.status.is_success() {
            return Ok(Events { body, unread: Vec::new(), _connection: connection });
        }
        let text = timeout(SILENCE, http_body_util::Limited::new(body, MAX_EVENT_BYTES).collect()).await;
        let text = text.map_err(unanswered)?.map_err(unanswered)?.to_bytes();
        Err(serde_json::from_slice(&text).map_or(Failure::Status(head.status), Failure::Refused))
    }
}

fn unanswered(error: impl ToString) -> Failure {
    Failure::Unanswered(error.to_string())
}

impl Events {
    /// The next event's name and data. Cancelling it loses nothing.
    pub async fn next(&mut self) -> Result<(String, String), Failure> {
        loop {
            let event = self.until(b"\n\n").await?;
            let event = String::from_utf8_lossy(&event);
            let field = |name| event.lines().find_map(|line| line.strip_prefix(name)).map(str::to_owned);
            if let Some(found) = field("event: ").zip(field("data: ")) {
                return Ok(found);
            }
        }
    }

    /// Cancelling it loses nothing.
    pub async fn next_line(&mut self) -> Result<Vec<u8>, Failure> {
        self.until(b"\n").await
    }

    async fn until(&mut self, end: &[u8]) -> Result<Vec<u8>, Failure> {
        loop {
            if let Some(at) = self.unread.windows(end.len()).position(|bytes| bytes == end) {
                return Ok(self.unread.drain(..at + end.len()).collect());
            }
            if self.unread.len() > MAX_EVENT_BYTES {
                return Err(unanswered("an event has no end"));
            }
            let frame =
                timeout(SILENCE, self.body.frame()).await.map_err(|_| unanswered("the stream has gone silent"))?;
            let frame = frame.ok_or_else(|| unanswered("the stream has ended"))?.map_err(unanswered)?;
            self.unread.extend(frame.into_data().unwrap_or_default());
        }
    }
}
