//! Handing signals to one peer: checked once more, sent once, and then forgotten whatever the answer.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use http_body_util::{BodyExt, Full, Limited};
use hyper::{
    Request,
    body::Bytes,
    client::conn::http1::{self, SendRequest},
    header::{CONTENT_TYPE, HOST},
};
use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use switchyard_dial::Remote;
use switchyard_engine::lock;
use switchyard_ephemeral_protocol::{
    Call, Code, CoreId, Fault, Headers, MAX_RELAY_BYTES, Operation, RelayRequest, Sha, Signal, header, require,
};
use tokio::time::{Instant, timeout};

use crate::{
    Relay,
    metrics::Stage,
    queue::{Queue, Signals},
    terms::{Peer, Station},
    view::Wanted,
};

const TIMEOUT: Duration = Duration::from_secs(5);
/// Well short of the time after which a station closes an idle connection.
const MAX_IDLE: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: usize = 16 << 10;

struct Line {
    peer: Peer,
    remote: Remote,
    /// With the time of its last use.
    idle: Option<(SendRequest<Full<Bytes>>, Instant)>,
}

impl Line {
    async fn connection(&mut self) -> Result<SendRequest<Full<Bytes>>> {
        if let Some((mut sender, _)) = self.idle.take().filter(|(_, used)| used.elapsed() < MAX_IDLE)
            && sender.ready().await.is_ok()
        {
            return Ok(sender);
        }
        let (sender, driver) = http1::handshake(TokioIo::new(self.remote.connect().await?)).await?;
        // It ends when `sender` is dropped, and reports its errors there.
        tokio::spawn(driver);
        Ok(sender)
    }

    async fn post(&mut self, mut sender: SendRequest<Full<Bytes>>, headers: Headers, body: String) -> Result<()> {
        let request = Request::post(self.remote.path(Operation::RELAY.path));
        let request = request.header(HOST, self.remote.authority()).header(CONTENT_TYPE, "application/json");
        let request = headers.0.into_iter().fold(request, |request, (name, value)| request.header(name, value));
        let (head, answer) = sender.send_request(request.body(body.into())?).await?.into_parts();
        let answer = Limited::new(answer, MAX_ANSWER_BYTES).collect().await.map_err(anyhow::Error::from_boxed)?;
        // Only a code that we know reaches the log.
        let problem = serde_json::from_slice::<serde_json::Value>(&answer.to_bytes()).unwrap_or_default();
        let code = problem["code"].as_str().and_then(|code| code.parse::<Code>().ok()).map_or("", Code::as_str);
        ensure!(head.status.is_success(), "it answered {} {code}", head.status.as_u16());
        self.idle = Some((sender, Instant::now()));
        Ok(())
    }
}

struct Outbox {
    relay: Relay,
    station: CoreId,
    queue: Arc<Signals>,
    line: Option<Line>,
    /// What was last logged, so that an outage is one line.
    trouble: Option<String>,
}

impl Relay {
    pub(crate) fn queue_for(&self, station: &CoreId, signal: &Arc<Signal>) {
        let start = || {
            let queue = Arc::new(Queue::for_a_stage());
            let outbox = Outbox {
                relay: self.clone(),
                station: station.clone(),
                queue: queue.clone(),
                line: None,
                trouble: None,
            };
            self.engine.spawn(outbox.run());
            queue
        };
        let is_peer = self.terms().is_ok_and(|terms| terms.peers.contains_key(station));
        let queued = require(is_peer, Fault::NoPeer)
            .and_then(|()| lock(&self.outboxes).entry(station.clone()).or_insert_with(start).offer(signal));
        if let Err(fault) = queued {
            self.metrics.drop(Stage::Dispatch, fault, 1);
        }
    }

    fn signed_headers(&self, own: &Station, peer: &Station, body: &str) -> Headers {
        let mut headers = Headers::default();
        headers.add(header::OPERATION, Operation::RELAY.id);
        headers.add_digest(body.as_bytes());
        headers.add(header::SOURCE, &own.id);
        headers.add(header::DESTINATION, &peer.id);
        headers.add(header::SOURCE_DOMAIN, &own.trust_domain);
        headers.add(header::DESTINATION_DOMAIN, &peer.trust_domain);
        headers.add(header::ENDPOINT_DIGEST, Sha::of(&peer.base_url));
        let call = Call { method: "POST", base_url: &peer.base_url, target: Operation::RELAY.path, headers };
        call.sign(Call::PEER_COVERS, (&own.id.url("signals"), &self.key), Timestamp::now(), Call::PEER_LIFETIME)
    }
}

impl Outbox {
    async fn run(mut self) {
        loop {
            self.queue.filled().await;
            let of_one_realm = |first: &Arc<Signal>, other: &Arc<Signal>| first.realm_id == other.realm_id;
            let mut batch = self.queue.take(MAX_RELAY_BYTES - RelayRequest::FRAMING_BYTES, of_one_realm);
            let Some(peer) = self.relay.terms().ok().and_then(|terms| terms.peers.get(&self.station).cloned()) else {
                self.relay.metrics.drop(Stage::Dispatch, Fault::NoPeer, batch.len());
                continue;
            };
            let outcome = timeout(TIMEOUT, self.dispatch(&peer, &mut batch)).await;
            let trouble = outcome.unwrap_or_else(|late| Err(late.into())).err().map(|error| format!("{error:#}"));
            match &trouble {
                None if batch.is_empty() => continue,
                None => self.relay.metrics.pass(Stage::Dispatch, batch.len()),
                Some(_) => self.relay.metrics.drop(Stage::Dispatch, Fault::Unconfirmed, batch.len()),
            }
            match &trouble {
                _ if trouble == self.trouble => {}
                Some(cause) => tracing::warn!(peer = peer.name, cause, "cannot relay signals; they are dropped"),
                None => tracing::info!(peer = peer.name, "can relay signals again"),
            }
            self.trouble = trouble;
        }
    }

    /// Leaves in `batch` those that it has tried to send.
    async fn dispatch(&mut self, peer: &Peer, batch: &mut Vec<Arc<Signal>>) -> Result<()> {
        let line = match self.line.take().filter(|line| line.peer == *peer) {
            Some(line) => line,
            None => {
                let remote = Remote::with_authority(&peer.station.base_url, peer.ca.as_deref().map(str::as_bytes))?;
                Line { peer: peer.clone(), remote, idle: None }
            }
        };
        let line = self.line.insert(line);
        // First, so that nothing waits between the check and the request.
        let sender = line.connection().await?;
        let wanted = Wanted::default().signals(&*batch).accounts(batch.iter().map(|signal| signal.sender()));
        let Ok(view) = self.relay.view(wanted).await else {
            self.relay.metrics.drop(Stage::Dispatch, Fault::Unavailable, batch.drain(..).count());
            return Ok(());
        };
        batch.retain(|signal| {
            let cut = view.authenticate(signal).and_then(|_| view.admit(signal));
            let verdict = cut.and_then(|cut| require(cut.has_member_at(&self.station), Fault::Membership));
            verdict.inspect_err(|fault| self.relay.metrics.drop(Stage::Dispatch, *fault, 1)).is_ok()
        });
        let Some(first) = batch.first() else { return Ok(()) };
        let body = RelayRequest::text(&first.realm_id, batch.iter().map(Arc::as_ref));
        line.post(sender, self.relay.signed_headers(&view.terms.own, &peer.station, &body), body).await
    }
}
