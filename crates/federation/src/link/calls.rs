//! Requests that wait for an answer: attachments' chunks, and the services that are built on a link.

use std::{collections::HashMap, sync::Mutex, time::Duration};

use futures_util::{StreamExt, stream};
use switchyard_engine::lock;
use switchyard_federation_protocol::{Extension, MAX_CALL_BYTES, MAX_CALLS, Piece, Request, Response, decode, encode};
use switchyard_link::Class;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use super::{Link, printable};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(20 * 60);
/// A larger answer waits behind messages.
const SMALL_ANSWER_BYTES: usize = 4 << 10;
const LINK_ENDED: &str = "the link has ended";

/// A call keeps its turn until it is answered, even if its caller has given up.
type Waiting = (oneshot::Sender<Vec<u8>>, OwnedSemaphorePermit);

pub(super) struct Calls {
    turns: std::sync::Arc<Semaphore>,
    /// With the number of the last call.
    waiting: Mutex<(u64, HashMap<u64, Waiting>)>,
}

impl Calls {
    pub(super) fn new() -> Self {
        Self { turns: Semaphore::new(MAX_CALLS).into(), waiting: Mutex::default() }
    }

    pub(super) fn answered(&self, call: u64, answer: Vec<u8>) {
        if let Some((caller, _turn)) = lock(&self.waiting).1.remove(&call) {
            let _given_up = caller.send(answer);
        }
    }
}

impl Link {
    fn send_pieces(&self, class: Class, call: u64, is_answer: bool, whole: &[u8]) {
        Piece::cut(call, is_answer, whole).for_each(|piece| self.send(class, Extension::Piece(piece)));
    }

    /// An error is text for an operator.
    pub(crate) async fn call(&self, class: Class, request: Request) -> Result<Response, String> {
        let request = encode(&request);
        if request.len() > MAX_CALL_BYTES {
            return Err(format!("a request may have at most {MAX_CALL_BYTES} bytes"));
        }
        let turn = self.calls.turns.clone().acquire_owned().await.map_err(|_| LINK_ENDED)?;
        self.sender.room(class).await;
        let (caller, answer) = oneshot::channel();
        let call = {
            let (last, waiting) = &mut *lock(&self.calls.waiting);
            *last += 1;
            waiting.insert(*last, (caller, turn));
            *last
        };
        self.send_pieces(class, call, false, &request);
        drop(request);
        let answer = tokio::time::timeout(ANSWER_TIMEOUT, answer).await.map_err(|_| "the peer did not answer")?;
        match decode(&answer.map_err(|_| LINK_ENDED)?) {
            Ok(Response::Failed(why)) => Err(printable(&why)),
            Ok(response) => Ok(response),
            Err(_) => Err("the peer's answer cannot be decoded".to_owned()),
        }
    }

    /// Fails what waits for an answer. A flight also holds its lane's share of the link, which would never be freed.
    pub(super) fn abandon(&self) {
        self.calls.turns.close();
        lock(&self.calls.waiting).1.clear();
        lock(&self.flights).clear();
    }

    async fn respond(&self, request: &[u8]) -> Result<Response, String> {
        let roster = self.node.roster();
        let peer = self.peer_in(&roster).filter(|peer| peer.may_send).ok_or("this node does not take your messages")?;
        match decode(request).map_err(|_| "this node does not know that request")? {
            Request::Offer { route, is_sealed, files } => {
                self.weigh_offer(&roster, peer, &route, is_sealed, &files).await
            }
            Request::Put(chunk) => self.stage(peer, &chunk).await,
            Request::Exchange { service, body } => {
                let exchange = self.node.exchanges.iter().find(|exchange| exchange.name() == service);
                let answer =
                    exchange.ok_or("this node has no such service")?.answer(self.name.clone(), self.peer, body);
                answer.await.map(Response::Exchanged)
            }
        }
    }

    pub(super) async fn serve_calls(&self, mut requests: mpsc::Receiver<(u64, Vec<u8>)>) {
        let serve = |(call, request): (u64, Vec<u8>)| {
            Box::pin(async move {
                let answer = encode(&self.respond(&request).await.unwrap_or_else(Response::Failed));
                let class = if answer.len() <= SMALL_ANSWER_BYTES { Class::Normal } else { Class::Bulk };
                self.sender.room(class).await;
                self.send_pieces(class, call, true, &answer);
            })
        };
        stream::poll_fn(|context| requests.poll_recv(context)).for_each_concurrent(MAX_CALLS, serve).await;
    }
}
