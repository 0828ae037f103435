//! The single-hop relay for ephemeral signals. `docs/ephemeral-signals.md` is the manual.
//!
//! ```text
//! device ─▶ source ─▶ outbox ══ one request ══▶ destination ─▶ delivery ─▶ subscribers
//!             └─▶ delivery, on every router                      on every router
//! ```
//!
//! Each stage takes a `view` of the authority record afresh, and judges by it. No signal touches the store. `scopes`
//! and `devices` write this station's part of the record, which `issuing` states to peers and `copies` takes from them.

mod access;
mod books;
mod chain;
mod copies;
mod delivery;
mod describe;
mod destination;
mod devices;
mod edits;
mod issuing;
mod metrics;
mod outbox;
mod queue;
mod rates;
mod reading;
mod scopes;
mod seen;
mod source;
mod subscribers;
mod terms;
mod view;

use std::{
    collections::HashMap,
    ops::Deref,
    sync::{Arc, Mutex},
};

use ed25519_dalek::SigningKey;
use prometheus_client::registry::Registry;
use switchyard_engine::{Engine, Exchange};
use switchyard_ephemeral_protocol::{CoreId, Refusal};

pub use crate::{access::DeviceCaller, scopes::Actor, subscribers::Subscription};

/// The running service. Clones share it.
#[derive(Clone)]
pub struct Relay(Arc<Shared>);

/// What the service's parts share.
pub struct Shared {
    engine: Engine,
    key: SigningKey,
    terms: Mutex<terms::Cached>,
    reader: reading::Reader,
    /// So that those who wait for the store's lock do not each hold a connection.
    writing: tokio::sync::Mutex<()>,
    /// Held while a peer's request is parsed, so that peers together take one core at most.
    parsing: tokio::sync::Mutex<()>,
    seen: Mutex<seen::Seen>,
    rates: Mutex<rates::Rates>,
    arrivals: queue::Signals,
    deliveries: queue::Signals,
    outboxes: Mutex<HashMap<CoreId, Arc<queue::Signals>>>,
    subscribers: subscribers::Subscribers,
    metrics: metrics::Metrics,
}

impl Deref for Relay {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Relay {
    /// Starts the service's tasks. They rest until a PublicService opens it.
    pub fn start(engine: Engine) -> Self {
        let (reader, asked) = reading::Reader::new();
        let relay = Self(Arc::new(Shared {
            key: engine.keys().station_key(),
            engine,
            terms: Mutex::default(),
            reader,
            writing: tokio::sync::Mutex::new(()),
            parsing: tokio::sync::Mutex::new(()),
            seen: Mutex::default(),
            rates: Mutex::default(),
            arrivals: queue::Queue::for_a_stage(),
            deliveries: queue::Queue::for_a_stage(),
            outboxes: Mutex::default(),
            subscribers: subscribers::Subscribers::default(),
            metrics: metrics::Metrics::new(),
        }));
        let engine = &relay.engine;
        engine.spawn(reading::serve(engine.clone(), asked));
        engine.spawn(destination::admit_arrivals(relay.clone()));
        engine.spawn(delivery::deliver(relay.clone()));
        engine.spawn(delivery::overhear(relay.clone()));
        engine.spawn(subscribers::dismiss_the_unauthorized(relay.clone()));
        engine.spawn(copies::forget_the_silent(relay.clone()));
        relay
    }

    /// What federation runs on each link.
    pub fn exchange(&self) -> Arc<dyn Exchange> {
        Arc::new(self.clone())
    }

    pub fn require_on(&self) -> Result<(), Refusal> {
        Ok(self.terms().map(drop)?)
    }

    pub fn metrics(&self) -> &Registry {
        &self.metrics.registry
    }
}
