//! One WebSocket to a relay. It notices a dead link, and answers a challenge if the relay may be told who we are.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use nostr_sdk::{EventBuilder, Keys, Kind};
use serde_json::{Value, json};
use switchyard_sdk::{Server, ServerError, Stream};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_tungstenite::{
    WebSocketStream, client_async_with_config,
    tungstenite::{Error, Message, protocol::WebSocketConfig},
};

use crate::{Connecting, RelayUrl, tag, wire::Said};

pub(crate) const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
/// Far above an event's limit, so that one large event costs only itself.
const MAX_FRAME_BYTES: usize = 4 << 20;

#[derive(Debug, thiserror::Error)]
pub(crate) enum SocketError {
    #[error(transparent)]
    Server(#[from] ServerError),
    #[error("it answered {0} and not as a relay; no redirect is followed")]
    Status(u16),
    #[error("the connection was lost")]
    Lost,
    #[error("it does not answer")]
    Silent,
}

pub(crate) enum Heard {
    Said(Said),
    /// Each side has had its say on authentication, and what was refused before may now be repeated.
    Authenticated,
    /// The relay has answered a ping, so all that it sent before has been read.
    Pong,
}

pub(crate) struct Socket {
    stream: WebSocketStream<Box<dyn Stream>>,
    url: RelayUrl,
    keys: Option<Keys>,
    keep_alive: Duration,
    next_ping: Instant,
    /// Set while a ping has no answer. Any frame restarts it.
    answer_due: Option<Instant>,
    unwritten: Option<Message>,
    auth_event: Option<String>,
    is_authenticated: bool,
}

impl Socket {
    pub(crate) async fn open(url: &RelayUrl, connecting: &Connecting) -> Result<Self, SocketError> {
        let stream = Server::new(url.as_str(), "ws", connecting.ca_file.as_deref())?.connect().await?;
        let limits = WebSocketConfig::default().max_message_size(Some(MAX_FRAME_BYTES)).read_buffer_size(8 << 10);
        let handshake =
            client_async_with_config(url.url().as_str(), stream, Some(limits.max_frame_size(Some(MAX_FRAME_BYTES))));
        let (stream, _) = timeout(ANSWER_TIMEOUT, handshake).await.map_err(|_| SocketError::Silent)?.map_err(
            |error| match error {
                Error::Http(response) => SocketError::Status(response.status().as_u16()),
                _ => SocketError::Lost,
            },
        )?;
        Ok(Self {
            stream,
            url: url.clone(),
            keys: connecting.auth.as_ref().filter(|(relays, _)| relays.contains(url)).map(|(_, keys)| keys.clone()),
            keep_alive: connecting.keep_alive,
            next_ping: Instant::now() + connecting.keep_alive,
            answer_due: None,
            unwritten: None,
            auth_event: None,
            is_authenticated: false,
        })
    }

    pub(crate) fn may_yet_authenticate(&self) -> bool {
        self.keys.is_some() && !self.is_authenticated
    }

    pub(crate) async fn write(&mut self, frame: Value) -> Result<(), SocketError> {
        let sending = self.stream.send(Message::text(frame.to_string()));
        timeout(ANSWER_TIMEOUT, sending).await.map_err(|_| SocketError::Silent)?.map_err(|_| SocketError::Lost)
    }

    /// Cancelling it loses nothing.
    pub(crate) async fn read(&mut self) -> Result<Heard, SocketError> {
        loop {
            if let Some(frame) = self.unwritten.clone() {
                let sending = timeout(ANSWER_TIMEOUT, self.stream.send(frame)).await;
                sending.map_err(|_| SocketError::Silent)?.map_err(|_| SocketError::Lost)?;
                self.unwritten = None;
            }
            if self.answer_due.is_none() && self.next_ping <= Instant::now() {
                self.unwritten = Some(Message::Ping(Default::default()));
                self.answer_due = Some(Instant::now() + ANSWER_TIMEOUT);
                continue;
            }
            let frame = match timeout_at(self.answer_due.unwrap_or(self.next_ping), self.stream.next()).await {
                Ok(frame) => frame.and_then(Result::ok).ok_or(SocketError::Lost)?,
                Err(_) if self.answer_due.is_some() => return Err(SocketError::Silent),
                Err(_) => continue,
            };
            self.answer_due = self.answer_due.map(|_| Instant::now() + ANSWER_TIMEOUT);
            match frame {
                Message::Pong(_) if self.answer_due.take().is_some() => {
                    self.next_ping = Instant::now() + self.keep_alive;
                    return Ok(Heard::Pong);
                }
                Message::Text(text) => match Said::parse(&text) {
                    Said::Challenge(challenge) => self.answer(&challenge),
                    Said::Ok { id, .. } if self.auth_event.as_ref() == Some(&id) => {
                        self.is_authenticated = true;
                        return Ok(Heard::Authenticated);
                    }
                    said => return Ok(Heard::Said(said)),
                },
                _ => {}
            }
        }
    }

    fn answer(&mut self, challenge: &str) {
        let tags = [tag("relay", &[self.url.as_str()]), tag("challenge", &[challenge])];
        let sign = |keys| EventBuilder::new(Kind::Authentication, "").tags(tags).sign_with_keys(keys).ok();
        if let Some(event) = self.keys.as_ref().and_then(sign) {
            (self.auth_event, self.is_authenticated) = (Some(event.id.to_hex()), false);
            self.unwritten = Some(Message::text(json!(["AUTH", event]).to_string()));
        }
    }
}
