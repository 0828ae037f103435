//! Receiving: `subscribeReceive` on a socket, or the event stream on HTTP.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_util::{SinkExt, StreamExt};
use http_body_util::BodyExt;
use hyper::Method;
use serde_json::{Value, json};
use switchyard_sdk::Answer;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::codec::{Decoder, LinesCodec};

use super::{
    daemon::{CallError, Daemon, Lines, MAX_LINE_BYTES, request, result_of},
    envelope,
};
use crate::backend::{Event, Subscription, Unusable};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
/// The stream has a comment every 15 seconds.
const STREAM_SILENCE: Duration = Duration::from_secs(45);
/// A stream cannot be asked to end, so it is closed once it has been quiet for so long.
const STREAM_QUIET: Duration = Duration::from_millis(200);
const STREAM_LINGER: Duration = Duration::from_secs(3);
const SUBSCRIBE: u64 = 1;
const UNSUBSCRIBE: u64 = 2;
const PROBE: u64 = 3;

pub(crate) struct Events {
    account: String,
    source: Source,
    keep_alive: Duration,
    last_heard: Instant,
    stopped_at: Option<Instant>,
}

enum Source {
    Socket { lines: Lines, number: Value, is_probed: bool, early: Vec<Event> },
    Stream { answer: Box<Answer>, unread: BytesMut, codec: LinesCodec },
}

fn lost() -> Unusable {
    Unusable("signal-cli closed the connection".to_owned())
}

impl Events {
    pub(super) async fn open(daemon: &Daemon, account: &str, keep_alive: Duration) -> Result<Self, Unusable> {
        let source =
            timeout(ANSWER_TIMEOUT, Self::source(daemon, account)).await.map_err(|_| CallError::NoAnswer)??;
        Ok(Self { account: account.to_owned(), source, keep_alive, last_heard: Instant::now(), stopped_at: None })
    }

    async fn source(daemon: &Daemon, account: &str) -> Result<Source, Unusable> {
        if let Daemon::Http(server) = daemon {
            let query = form_urlencoded::Serializer::new(String::new()).append_pair("account", account).finish();
            let answer = daemon.http(server, Method::GET, &format!("/api/v1/events?{query}"), Bytes::new()).await?;
            let codec = LinesCodec::new_with_max_length(MAX_LINE_BYTES);
            return Ok(Source::Stream { answer: Box::new(answer), unread: BytesMut::new(), codec });
        }
        let (mut lines, mut early) = (daemon.lines().await?, Vec::new());
        lines.send(request(SUBSCRIBE, "subscribeReceive", &json!({"account": account}))).await.map_err(|_| lost())?;
        // The first messages can overtake the reply.
        loop {
            let line = lines.next().await.and_then(Result::ok).ok_or_else(lost)?;
            match serde_json::from_str::<Value>(&line) {
                Ok(reply) if reply["id"] == SUBSCRIBE => {
                    early.reverse();
                    return Ok(Source::Socket { number: result_of(reply)?, lines, is_probed: false, early });
                }
                Ok(notification) => early.push(envelope::event(&notification["params"], account)),
                Err(_) => early.push(Event::Malformed),
            }
        }
    }
}

impl Subscription for Events {
    async fn next(&mut self) -> Result<Option<Event>, Unusable> {
        let Self { account, source, keep_alive, last_heard, stopped_at } = self;
        loop {
            match source {
                Source::Socket { lines, is_probed, early, .. } => {
                    if let Some(event) = early.pop() {
                        return Ok(Some(event));
                    }
                    let is_asked = *is_probed || stopped_at.is_some();
                    let deadline = *last_heard + if is_asked { ANSWER_TIMEOUT } else { *keep_alive };
                    let Ok(line) = timeout_at(deadline, lines.next()).await else {
                        if is_asked {
                            return Err(CallError::NoAnswer.into());
                        }
                        (*is_probed, *last_heard) = (true, Instant::now());
                        lines.send(request(PROBE, "version", &json!({}))).await.map_err(|_| lost())?;
                        continue;
                    };
                    (*is_probed, *last_heard) = (false, Instant::now());
                    match serde_json::from_str::<Value>(&line.and_then(Result::ok).ok_or_else(lost)?) {
                        Ok(reply) if reply["id"] == UNSUBSCRIBE => return Ok(None),
                        Ok(it) if it["method"] == "receive" => {
                            return Ok(Some(envelope::event(&it["params"], account)));
                        }
                        Ok(_) => {}
                        Err(_) => return Ok(Some(Event::Malformed)),
                    }
                }
                Source::Stream { answer, unread, codec } => {
                    while let Some(line) = codec.decode(unread).map_err(|_| lost())? {
                        if let Some(data) = line.strip_prefix("data:") {
                            let parsed = serde_json::from_str(data);
                            return Ok(Some(parsed.map_or(Event::Malformed, |it| envelope::event(&it, account))));
                        }
                    }
                    let deadline = match *stopped_at {
                        Some(at) => (*last_heard + STREAM_QUIET).min(at + STREAM_LINGER),
                        None => *last_heard + STREAM_SILENCE,
                    };
                    match timeout_at(deadline, answer.response.body_mut().frame()).await {
                        Ok(Some(Ok(frame))) => unread.extend(frame.into_data().unwrap_or_default()),
                        Ok(_) => return Err(lost()),
                        Err(_) if stopped_at.is_some() => return Ok(None),
                        Err(_) => return Err(CallError::NoAnswer.into()),
                    }
                    *last_heard = Instant::now();
                }
            }
        }
    }

    async fn stop(&mut self) -> Result<(), Unusable> {
        (self.last_heard, self.stopped_at) = (Instant::now(), Some(Instant::now()));
        if let Source::Socket { lines, number, .. } = &mut self.source {
            let unsubscribe = request(UNSUBSCRIBE, "unsubscribeReceive", &json!({"subscription": number}));
            lines.send(unsubscribe).await.map_err(|_| lost())?;
        }
        Ok(())
    }
}
