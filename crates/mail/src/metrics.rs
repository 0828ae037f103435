use prometheus_client::{
    metrics::{counter::Counter, family::Family},
    registry::Registry,
};
use switchyard_mail_protocol::{Fault, OutboxFailure};

type ByReason = Family<[(&'static str, &'static str); 1], Counter>;

pub(crate) struct Metrics {
    pub(crate) registry: Registry,
    pub(crate) accepted: Counter,
    pub(crate) delivered: Counter,
    refused: ByReason,
    failed: ByReason,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let (accepted, delivered, refused, failed): (Counter, Counter, ByReason, ByReason) = Default::default();
        let mut registry = Registry::with_prefix("relayfabric_mail");
        registry.register("accepted", "Messages put into a mailbox here", accepted.clone());
        registry.register("refused", "Messages, requests and passports that were refused, by reason", refused.clone());
        registry.register("delivered", "Messages from here that their recipient's node accepted", delivered.clone());
        registry.register("failed", "Messages from here that were given up, by reason", failed.clone());
        Self { registry, accepted, delivered, refused, failed }
    }

    pub(crate) fn count_refusal(&self, fault: Fault) {
        self.refused.get_or_create(&[("reason", fault.as_str())]).inc();
    }

    pub(crate) fn count_failure(&self, failure: OutboxFailure) {
        self.failed.get_or_create(&[("reason", failure.as_str())]).inc();
    }
}
