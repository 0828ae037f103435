//! Taking signals from a peer. Nothing here looks up a device, verifies a producer or has a way to another peer.

use std::{sync::Arc, time::Instant};

use switchyard_engine::lock;
use switchyard_ephemeral_protocol::{Code, CoreId, Fault, Refusal, RelayRequest, require};

use crate::{
    Relay,
    metrics::Stage,
    queue::Waiting,
    rates::{Bucket, units},
    view::Wanted,
};

/// A larger body is parsed where it holds up no other task.
const SMALL_BYTES: usize = 16 << 10;

impl Relay {
    /// It returns before any item is judged, so not even the answer's time tells what became of one.
    pub async fn take_relayed(&self, source: CoreId, body: Vec<u8>) -> Result<(), Refusal> {
        let (terms, _turn) = (self.terms()?, self.parsing.lock().await);
        let request = if body.len() <= SMALL_BYTES {
            RelayRequest::parse(&body)
        } else {
            let parsed = tokio::task::spawn_blocking(move || RelayRequest::parse(&body)).await;
            parsed.map_err(|error| Code::RailUnavailable.because(error))?
        };
        let bucket = [Bucket::Peer(source.clone())];
        for signal in request?.signals.into_iter().map(Arc::new) {
            let has_room = lock(&self.rates).spend(&bucket, units(&signal), &terms, Instant::now());
            let queued = require(has_room, Fault::Rate)
                .and(require(signal.sender().station_id == source, Fault::SecondHop))
                .and_then(|()| self.arrivals.offer(&signal));
            if let Err(fault) = queued {
                self.metrics.drop(Stage::Arrival, fault, 1);
            }
        }
        Ok(())
    }

    pub fn is_over_its_rate(&self, source: CoreId) -> bool {
        !lock(&self.rates).has_room(&Bucket::Peer(source), Instant::now())
    }
}

pub(crate) async fn admit_arrivals(relay: Relay) {
    let mut waiting = Waiting::default();
    loop {
        let batch = waiting.next_batch(&relay.arrivals).await;
        let view = relay.view(Wanted::default().signals(batch.iter().map(|(signal, _)| signal))).await;
        let mut admitted = Vec::new();
        for (signal, until) in batch {
            let verdict = view.as_ref().map_err(|_| Fault::Unavailable).and_then(|view| {
                require(view.admit(&signal)?.has_member_at(&view.terms.own.id), Fault::Membership)?;
                relay.let_pass(&signal, &view.terms)
            });
            match verdict {
                Ok(()) => admitted.push(signal),
                Err(fault) if waiting.keeps(&signal, until, fault) => {}
                Err(fault) => relay.metrics.drop(Stage::Arrival, fault, 1),
            }
        }
        relay.metrics.pass(Stage::Arrival, admitted.len());
        relay.spread(&admitted);
    }
}
