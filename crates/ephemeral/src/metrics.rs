use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};
use switchyard_ephemeral_protocol::{Code, Fault};

type Labelled<const N: usize> = Family<[(&'static str, &'static str); N], Counter>;

#[derive(Clone, Copy)]
pub(crate) enum Stage {
    Entry,
    Dispatch,
    Arrival,
    Delivery,
}

impl Stage {
    const fn as_str(self) -> &'static str {
        match self {
            Self::Entry => "entry",
            Self::Dispatch => "dispatch",
            Self::Arrival => "arrival",
            Self::Delivery => "delivery",
        }
    }
}

#[derive(Default)]
pub(crate) struct Metrics {
    pub(crate) registry: Registry,
    passed: Labelled<1>,
    dropped: Labelled<2>,
    refused: Labelled<1>,
    pub(crate) subscribers: Gauge,
    pub(crate) slow_subscribers: Counter,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let mut metrics = Self { registry: Registry::with_prefix("relayfabric_ephemeral"), ..Self::default() };
        let Self { registry, passed, dropped, refused, subscribers, slow_subscribers } = &mut metrics;
        registry.register("passed", "Ephemeral signals that passed a stage; in delivery, frames", passed.clone());
        registry.register("dropped", "Those that did not, by stage and reason", dropped.clone());
        registry.register("refused", "Requests to the relay that were refused, by code", refused.clone());
        registry.register("subscribers", "Open subscriptions", subscribers.clone());
        registry.register("slow_subscribers", "Subscriptions ended for falling behind", slow_subscribers.clone());
        metrics
    }

    pub(crate) fn pass(&self, stage: Stage, count: usize) {
        self.passed.get_or_create(&[("stage", stage.as_str())]).inc_by(count as u64);
    }

    pub(crate) fn drop(&self, stage: Stage, fault: Fault, count: usize) {
        self.dropped.get_or_create(&[("stage", stage.as_str()), ("reason", fault.as_str())]).inc_by(count as u64);
    }

    pub(crate) fn refuse(&self, code: Code) {
        self.refused.get_or_create(&[("code", code.as_str())]).inc();
    }
}
