//! Events for whoever is watching, on any router. While nobody is, none is made.

use std::{
    sync::{
        Mutex, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use base64::{Engine as _, engine::general_purpose::STANDARD};
use jiff::{SignedDuration, Timestamp};
use switchyard_api::{Action, Event, Happening};
use switchyard_model::{MessageId, QueueState, Reason};
use switchyard_store::Verdict;
use tokio::{
    sync::broadcast::{self, error::RecvError},
    time::{Instant, sleep},
};

use crate::{Deed, Engine, conveyor::Notice, lock};

/// What a watcher may fall behind by.
const BACKLOG: usize = 8192;
const RELAY_INTERVAL: Duration = Duration::from_millis(200);
/// In one interval, which keeps a notice well below the megabyte that NATS takes.
const MAX_RELAYED: usize = 500;
/// A router with watchers says so three times in this time.
const INTEREST_LIFETIME: Duration = Duration::from_secs(6);
const SEAL_CONTEXT: &[u8] = b"events";

#[derive(Default)]
pub(crate) struct Hub {
    /// Made for the first watcher, since an edge may never have one.
    here: OnceLock<broadcast::Sender<Event>>,
    is_watched_elsewhere: AtomicBool,
    relay: Mutex<Relay>,
}

#[derive(Default)]
struct Relay {
    wanted_until: Option<Instant>,
    waiting: Vec<Event>,
    missed: u64,
}

impl Hub {
    fn watched(&self) -> Option<&broadcast::Sender<Event>> {
        self.here.get().filter(|here| here.receiver_count() > 0)
    }
}

fn now(what: Happening) -> Event {
    Event { what, ts: Timestamp::now() }
}

pub struct Watcher(broadcast::Receiver<Event>);

impl Watcher {
    /// Waits for the first, and takes up to `limit`.
    pub async fn next(&mut self, limit: usize) -> Vec<Event> {
        let first = match self.0.recv().await {
            Ok(event) => event,
            Err(RecvError::Lagged(missed)) => now(Happening::Lagged { missed }),
            Err(RecvError::Closed) => std::future::pending().await,
        };
        let more = std::iter::from_fn(|| match self.0.try_recv() {
            Err(broadcast::error::TryRecvError::Lagged(missed)) => Some(now(Happening::Lagged { missed })),
            other => other.ok(),
        });
        [first].into_iter().chain(more).take(limit).collect()
    }
}

/// What has become of one delivery.
pub(crate) struct Settlement<'a> {
    pub(crate) message: MessageId,
    pub(crate) route: &'a str,
    pub(crate) lane: &'a str,
    pub(crate) verdict: Verdict,
    pub(crate) age: SignedDuration,
}

impl Engine {
    pub fn watch_events(&self) -> Watcher {
        let watcher = Watcher(self.events.here.get_or_init(|| broadcast::Sender::new(BACKLOG)).subscribe());
        self.tell_others(&Notice::Watching);
        watcher
    }

    pub fn emit(&self, what: impl FnOnce() -> Happening) {
        let (here, elsewhere) = (self.events.watched(), self.events.is_watched_elsewhere.load(Ordering::Relaxed));
        if here.is_none() && !elsewhere {
            return;
        }
        let event = now(what());
        if elsewhere {
            let mut relay = lock(&self.events.relay);
            if relay.waiting.len() < MAX_RELAYED { relay.waiting.push(event.clone()) } else { relay.missed += 1 }
        }
        here.map(|here| here.send(event));
    }

    /// Counts it, tells the watchers, and audits a denial.
    pub(crate) fn report(&self, Settlement { message, route, lane, verdict, age }: Settlement<'_>) {
        self.metrics.count_verdict(verdict, route, age);
        let (state, reason) = match verdict {
            Verdict::Delivered(_) => (QueueState::Delivered.as_str(), None),
            Verdict::Abandon(Reason::TtlExpired) => (QueueState::Expired.as_str(), Some(Reason::TtlExpired)),
            Verdict::Abandon(reason) => (QueueState::DeadLetter.as_str(), Some(reason)),
            Verdict::RetryAt(_, reason) => ("retry", Some(reason)),
            Verdict::Defer(..) | Verdict::Requeue { .. } => return,
        };
        if let Verdict::Abandon(
            reason @ (Reason::PolicyDenied | Reason::PolicyDropped | Reason::SecurityDowngradeRefused),
        ) = verdict
        {
            let detail = format_args!("{reason}: message {message} for {lane}");
            self.audit_often(Deed::new(crate::NODE, Action::PolicyDenied, format_args!("Route/{route}"), detail));
        }
        self.emit(|| Happening::Delivery {
            id: message,
            route: route.to_owned(),
            lane: lane.to_owned(),
            state: state.to_owned(),
            reason,
        });
    }

    pub(crate) fn note_watcher_elsewhere(&self) {
        lock(&self.events.relay).wanted_until = Some(Instant::now() + INTEREST_LIFETIME);
        self.events.is_watched_elsewhere.store(true, Ordering::Relaxed);
    }

    pub(crate) fn take_relayed(&self, sealed: &str) {
        let Some(here) = self.events.watched() else { return };
        let json = STANDARD.decode(sealed).ok().and_then(|sealed| self.keys.open(SEAL_CONTEXT, &sealed).ok());
        let events: Vec<serde_json::Value> =
            json.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
        // A newer router may send one that this version does not know.
        events
            .into_iter()
            .filter_map(|event| serde_json::from_value(event).ok())
            .for_each(|event| drop(here.send(event)));
    }

    /// Sealed, since whoever reads the bus is not to learn of routes.
    pub(crate) async fn relay_events(self) {
        let mut last_said = Instant::now();
        loop {
            sleep(RELAY_INTERVAL).await;
            if self.events.watched().is_some() && last_said.elapsed() > INTEREST_LIFETIME / 3 {
                last_said = Instant::now();
                self.tell_others(&Notice::Watching);
            }
            let events = {
                let Relay { wanted_until, waiting, missed } = &mut *lock(&self.events.relay);
                let is_wanted = wanted_until.is_some_and(|until| until > Instant::now());
                self.events.is_watched_elsewhere.store(is_wanted, Ordering::Relaxed);
                waiting.extend((*missed > 0).then(|| now(Happening::Lagged { missed: std::mem::take(missed) })));
                std::mem::take(waiting)
            };
            if !events.is_empty() {
                let sealed = self.keys.seal(SEAL_CONTEXT, serde_json::json!(events).to_string().as_bytes());
                self.tell_others(&Notice::Events(STANDARD.encode(sealed)));
            }
        }
    }
}
