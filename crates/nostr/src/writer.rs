//! The connection that publishes to one relay and asks it questions. It is opened when it is needed.

use std::{collections::HashMap, sync::Arc, time::Duration};

use nostr_sdk::{Event, Filter, filter::MatchEventOptions};
use serde_json::json;
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep_until},
};

use crate::{
    Connecting, RelayUrl,
    socket::{ANSWER_TIMEOUT, Heard, Socket, SocketError},
    wire::{Refusal, Said},
};

const IDLE: Duration = Duration::from_secs(120);
const MAX_OPEN: usize = 256;

pub(crate) enum Errand {
    Publish(Arc<Event>),
    /// The newest event that matches.
    Find(Box<Filter>),
}

pub(crate) type Outcome = Result<Option<Event>, Refusal>;
pub(crate) type Order = (Errand, oneshot::Sender<Outcome>);

struct Open {
    errand: Errand,
    answer: oneshot::Sender<Outcome>,
    deadline: Instant,
    found: Option<Event>,
    /// Set while it waits to be repeated after authentication.
    refusal: Option<Refusal>,
    /// Whether the relay may have judged it before it knew who we are.
    is_early: bool,
}

/// Until the last sender of `orders` is gone.
pub(crate) async fn run(url: RelayUrl, connecting: Connecting, mut orders: mpsc::Receiver<Order>) {
    while let Some(first) = orders.recv().await {
        match Socket::open(&url, &connecting).await {
            // What is open when the connection ends is dropped, which says that there was no answer.
            Ok(socket) => drop(Writer { socket, open: HashMap::new() }.serve(first, &mut orders).await),
            Err(_) => {
                let waiting = std::iter::once(first).chain(std::iter::from_fn(|| orders.try_recv().ok()));
                waiting.for_each(|(_, answer)| drop(answer.send(Err(Refusal::Unreachable))));
            }
        }
    }
}

struct Writer {
    socket: Socket,
    /// By the id of the event, or of the request.
    open: HashMap<String, Open>,
}

impl Writer {
    async fn serve(mut self, first: Order, orders: &mut mpsc::Receiver<Order>) -> Result<(), SocketError> {
        self.begin(first).await?;
        let mut idle_at = Instant::now() + IDLE;
        loop {
            let next = self.open.iter().map(|(id, open)| (open.deadline, id.clone())).min();
            tokio::select! {
                order = orders.recv(), if self.open.len() < MAX_OPEN => {
                    let Some(order) = order else { return Ok(()) };
                    idle_at = Instant::now() + IDLE;
                    self.begin(order).await?;
                }
                heard = self.socket.read() => self.take(heard?).await?,
                () = sleep_until(next.as_ref().map_or(idle_at, |(at, _)| *at)) => {
                    let Some((_, id)) = next else { return Ok(()) };
                    let why = self.open.get(&id).and_then(|open| open.refusal);
                    self.end(&id, Err(why.unwrap_or(Refusal::NoAnswer))).await?;
                }
            }
        }
    }

    async fn begin(&mut self, (errand, answer): Order) -> Result<(), SocketError> {
        let (id, frame) = match &errand {
            Errand::Publish(event) => (event.id.to_hex(), json!(["EVENT", **event])),
            Errand::Find(filter) => {
                let id = format!("q{}", rand::random::<u64>());
                (id.clone(), json!(["REQ", id, filter]))
            }
        };
        let (deadline, is_early) = (Instant::now() + ANSWER_TIMEOUT, self.socket.may_yet_authenticate());
        self.open.insert(id, Open { errand, answer, deadline, found: None, refusal: None, is_early });
        self.socket.write(frame).await
    }

    async fn take(&mut self, heard: Heard) -> Result<(), SocketError> {
        match heard {
            Heard::Said(Said::Ok { id, verdict }) => {
                // One relay refuses with an empty id.
                let only = self.open.keys().next().filter(|_| id.is_empty() && self.open.len() == 1).cloned();
                self.judge(&only.unwrap_or(id), verdict).await
            }
            Heard::Said(Said::Closed { subscription, why }) => self.judge(&subscription, Err(why)).await,
            Heard::Said(Said::EndOfStored { subscription, .. }) => self.end(&subscription, Ok(())).await,
            Heard::Said(Said::Event { subscription, event: Ok(event) }) => {
                if let Some(Open { errand: Errand::Find(filter), found, .. }) = self.open.get_mut(&subscription)
                    && filter.match_event(&event, MatchEventOptions::new())
                    && found.as_ref().is_none_or(|older| older.created_at < event.created_at)
                {
                    *found = Some(*event);
                }
                Ok(())
            }
            Heard::Authenticated => {
                let refused: Vec<_> = self.open.extract_if(|_, open| open.refusal.is_some()).collect();
                for (_, Open { errand, answer, .. }) in refused {
                    self.begin((errand, answer)).await?;
                }
                Ok(())
            }
            Heard::Said(_) | Heard::Pong => Ok(()),
        }
    }

    async fn judge(&mut self, id: &str, verdict: Result<(), Refusal>) -> Result<(), SocketError> {
        let may_yet_authenticate = self.socket.may_yet_authenticate();
        match (verdict, self.open.get_mut(id)) {
            (Err(why), Some(open)) if why.may_want_auth() && may_yet_authenticate => {
                open.refusal = Some(why);
                Ok(())
            }
            (Err(why), Some(Open { is_early: true, .. })) if why.may_want_auth() => match self.open.remove(id) {
                Some(Open { errand, answer, .. }) => self.begin((errand, answer)).await,
                None => Ok(()),
            },
            _ => self.end(id, verdict).await,
        }
    }

    async fn end(&mut self, id: &str, verdict: Result<(), Refusal>) -> Result<(), SocketError> {
        let Some(Open { errand, answer, found, .. }) = self.open.remove(id) else { return Ok(()) };
        answer.send(verdict.map(|()| found)).ok();
        match errand {
            Errand::Find(_) => self.socket.write(json!(["CLOSE", id])).await,
            Errand::Publish(_) => Ok(()),
        }
    }
}
