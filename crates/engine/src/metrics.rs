//! The metrics of specification §55, under the reference implementation's names, and ours beside them.
//!
//! A label's values come from the configuration or from a closed set, never from a message.

use std::{collections::HashSet, sync::atomic::AtomicU64};

use jiff::SignedDuration;
use prometheus_client::{
    encoding::text,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Metric, Registry},
};
use switchyard_api::{Admitting, ConveyorState};
use switchyard_model::{Endpoint, QueueState, Reason, Refusal};
use switchyard_store::Verdict;

use crate::{Engine, lock};

const PREFIX: &str = "relayfabric";

type Labelled<M, const N: usize = 1> = Family<[(&'static str, String); N], M>;

pub(crate) struct Metrics {
    registry: Registry,
    pub(crate) ingress: Counter,
    pub(crate) duplicates: Counter,
    pub(crate) published: Counter,
    pub(crate) received: Counter,
    pub(crate) gaps: Counter,
    pub(crate) envelope_reads: Counter,
    pub(crate) demoted: Counter,
    pub(crate) attachments_left_out: Counter,
    pub(crate) attachment_bytes: Gauge,
    rate_limited: Counter,
    budget_deferred: Counter,
    held: Counter,
    egress: Counter,
    dropped: Counter,
    policy_denials: Counter,
    queue_rejected: Counter,
    by_route: Labelled<Counter>,
    refused: Labelled<Counter>,
    abandoned: Labelled<Counter>,
    latency: Histogram,
    pub(crate) commit_latency: Histogram,
    /// The routes in `by_route`, so that one that is deleted can be dropped from it.
    counted_routes: std::sync::Mutex<HashSet<String>>,
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

fn label(name: &'static str, value: &str) -> (&'static str, String) {
    (name, value.to_owned())
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let mut registry = Registry::with_prefix(PREFIX);
        let r = &mut registry;
        let latency = Histogram::new(exponential_buckets(0.001, 4.0, 14));
        r.register("delivery_latency_seconds", "Time from receipt to settled delivery", latency.clone());
        let commit_latency = Histogram::new(exponential_buckets(0.0005, 3.0, 10));
        r.register("commit_latency_seconds", "Time to make one batch of messages durable", commit_latency.clone());
        let handoffs: Labelled<Counter> = add(r, "handoff_envelopes", "Envelopes that went to or came from NATS");
        let metrics = Self {
            ingress: add(r, "messages_ingress", "Messages that arrived, duplicates and refusals included"),
            egress: add(r, "messages_egress", "Deliveries completed"),
            dropped: add(r, "messages_dropped", "Messages with no route"),
            duplicates: add(r, "duplicate_messages", "Messages that had been accepted before"),
            policy_denials: add(r, "policy_denials", "Deliveries dead-lettered as POLICY_DENIED"),
            queue_rejected: add(r, "queue_rejected", "Deliveries dead-lettered as QUEUE_FULL"),
            rate_limited: add(r, "ratelimited", "Messages refused, and deliveries dead-lettered, as RATE_LIMITED"),
            budget_deferred: add(r, "budget_deferred", "Times that a delivery was put off for an egress rate"),
            held: add(r, "deliveries_held", "Times that a delivery was put off for a Policy"),
            demoted: add(r, "transport_demoted", "Images and video that a transport class turned into notes"),
            attachments_left_out: add(r, "attachments_refused", "Attachments that were over maxStoredBytes"),
            attachment_bytes: add(r, "attachment_bytes", "Bytes of attachments in the store"),
            by_route: add(r, "route_messages", "Deliveries completed, by route"),
            refused: add(r, "messages_refused", "Messages that were not taken in, by reason"),
            abandoned: add(r, "deliveries_abandoned", "Deliveries that expired or were dead-lettered, by reason"),
            published: handoffs.get_or_create_owned(&[label("direction", "published")]),
            received: handoffs.get_or_create_owned(&[label("direction", "received")]),
            gaps: add(r, "handoff_gaps", "Breaks in a lane's hand-offs that sent it to the store"),
            envelope_reads: add(r, "store_envelope_reads", "Envelopes that lanes read back from the store"),
            latency,
            commit_latency,
            counted_routes: std::sync::Mutex::default(),
            registry,
        };
        // A series that starts at zero shows its first increase.
        Reason::ALL.iter().for_each(|&reason| metrics.count_abandoned(reason, 0));
        Refusal::ALL.iter().for_each(|reason| drop(metrics.refused.get_or_create(&[label("reason", reason.as_str())])));
        metrics
    }

    pub(crate) fn count_refusal(&self, reason: Refusal) {
        self.ingress.inc();
        self.refused.get_or_create(&[label("reason", reason.as_str())]).inc();
        self.dropped.inc_by(u64::from(reason == Refusal::NoRoute));
        self.rate_limited.inc_by(u64::from(reason == Refusal::RateLimited));
    }

    pub(crate) fn count_abandoned(&self, reason: Reason, deliveries: u64) {
        self.abandoned.get_or_create(&[label("reason", reason.as_str())]).inc_by(deliveries);
        self.queue_rejected.inc_by(if reason == Reason::QueueFull { deliveries } else { 0 });
        self.rate_limited.inc_by(if reason == Reason::RateLimited { deliveries } else { 0 });
        self.policy_denials.inc_by(if reason == Reason::PolicyDenied { deliveries } else { 0 });
    }

    pub(crate) fn count_verdict(&self, verdict: Verdict, route: &str, age: SignedDuration) {
        match verdict {
            Verdict::Delivered(_) => {
                self.egress.inc();
                self.latency.observe(age.as_secs_f64().max(0.0));
                if self.by_route.get_or_create(&[label("route", route)]).inc() == 0 {
                    lock(&self.counted_routes).insert(route.to_owned());
                }
            }
            Verdict::Abandon(reason) => self.count_abandoned(reason, 1),
            Verdict::Defer(_, Reason::Held) => _ = self.held.inc(),
            Verdict::Defer(..) => _ = self.budget_deferred.inc(),
            Verdict::RetryAt(..) | Verdict::Requeue { .. } => {}
        }
    }
}

impl Engine {
    /// More routers do nothing for what waits for a time, a reader, a radio's airtime or a lane that is down.
    fn due_backlog(&self) -> u64 {
        let (tallies, adapters) = (self.room.tallies(), self.known_plugins());
        let book = lock(&self.adapters);
        let is_served =
            |to: Endpoint| book.is_up(to.lane()) && adapters.get(to.lane()).is_none_or(|it| it.airtime.is_none());
        let due = tallies.iter().filter(|tally| matches!(tally.state, QueueState::Pending | QueueState::Attempting));
        due.filter(|tally| tally.destination.parse().is_ok_and(is_served)).map(|tally| tally.total).sum()
    }

    /// Every metric as OpenMetrics text. It never waits for the store: gauges are up to a second old.
    pub fn metrics(&self, services: &[&Registry]) -> String {
        let served = self.served();
        for route in lock(&self.metrics.counted_routes).extract_if(|route| served.routes.get(route).is_none()) {
            self.metrics.by_route.remove(&[label("route", &route)]);
        }

        let mut gauges = Registry::with_prefix(PREFIX);
        let depth: Labelled<Gauge> = add(&mut gauges, "queue_depth", "Deliveries in the store, by state");
        let tallies = self.room.tallies();
        for state in QueueState::ALL {
            let total: u64 = tallies.iter().filter(|tally| tally.state == *state).map(|tally| tally.total).sum();
            depth.get_or_create(&[label("state", state.as_str())]).set(total as i64);
        }
        add::<Gauge>(&mut gauges, "due_backlog", "Deliveries that only wait for a router")
            .set(self.due_backlog() as i64);
        let admitting =
            [Admitting::Nothing, Admitting::Emergencies, Admitting::All].iter().position(|it| *it == self.admitting());
        add::<Gauge>(&mut gauges, "admitting", "2 for all messages, 1 for emergencies, 0 for none")
            .set(admitting.unwrap_or(0) as i64);
        let (plugin_queue, health): (Labelled<Gauge>, Labelled<Gauge, 2>) = (
            add(&mut gauges, "plugin_queue_depth", "Deliveries that an adapter is owed"),
            add(&mut gauges, "plugin_health", "1 for the state that an adapter is in"),
        );
        let up: Labelled<Gauge> = add(&mut gauges, "plugin_up", "Whether an adapter is attached to any router");
        let own: Labelled<Gauge<f64, AtomicU64>, 2> = add(&mut gauges, "plugin_gauge", "What adapters report");
        let airtime: Labelled<Gauge<f64, AtomicU64>, 2> =
            add(&mut gauges, "airtime_seconds", "A radio's use of the last hour, and its limits");
        for (name, status) in self.known_plugins() {
            let figures = status.airtime.into_iter().flat_map(|it| {
                [
                    ("used", Some(it.used_ms)),
                    ("budget", Some(it.budget_ms)),
                    ("reserve", Some(it.reserve_ms)),
                    ("legal", it.legal_ms),
                ]
            });
            for (figure, ms) in figures.filter_map(|(figure, ms)| Some((figure, ms?))) {
                airtime.get_or_create(&[label("plugin", &name), label("figure", figure)]).set(ms as f64 / 1000.0);
            }
            let state = serde_json::json!(status.health);
            health.get_or_create(&[label("plugin", &name), label("state", state.as_str().unwrap_or_default())]).set(1);
            plugin_queue.get_or_create(&[label("plugin", &name)]).set(status.queued as i64);
            up.get_or_create(&[label("plugin", &name)]).set(status.connected.into());
            for (gauge, reading) in &status.gauges {
                own.get_or_create(&[label("plugin", &name), label("name", gauge)]).set(reading.value);
            }
        }
        add::<Gauge>(&mut gauges, "store_up", "Whether the store is taking writes").set(self.store_is_up().into());
        let conveying = self.conveyor_state() != ConveyorState::Polling;
        add::<Gauge>(&mut gauges, "conveyor_up", "Whether hand-offs reach other routers").set(conveying.into());

        let mut page = String::new();
        let mut counters = [&self.metrics.registry].into_iter().chain(services.iter().copied());
        let _infallible = counters
            .try_for_each(|registry| text::encode_registry(&mut page, registry))
            .and_then(|()| text::encode(&mut page, &gauges));
        page
    }
}
