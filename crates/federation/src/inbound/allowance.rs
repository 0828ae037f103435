//! Each peer's `acceptRate`. It is counted on the router that has its link, and starts afresh when that moves.

use std::{collections::HashMap, sync::Mutex};

use jiff::Timestamp;
use switchyard_engine::lock;
use switchyard_model::TrustLevel;
use switchyard_routing::{Cost, Fit, Meter};

use crate::link::Link;

#[derive(Default)]
pub(crate) struct Allowances(Mutex<HashMap<String, Meter>>);

impl Allowances {
    pub(crate) fn forget(&self, peer: &str) {
        lock(&self.0).remove(peer);
    }
}

impl Link {
    /// It is spent only if it fits now.
    pub(super) fn spend_allowance(&self, cost: Cost, is_emergency: bool) -> Fit {
        let (roster, now) = (self.node.roster(), Timestamp::now());
        let peer = self.peer_in(&roster).filter(|peer| !(is_emergency && peer.spec.trust() == TrustLevel::Trusted));
        let Some(rates) = peer.and_then(|peer| peer.spec.accept_rate.as_ref()).map(std::slice::from_ref) else {
            return Fit::Now;
        };
        let mut meters = lock(&self.node.allowances.0);
        let meter = meters.entry(self.name.clone()).or_default();
        let fit = meter.fit(rates, cost, now);
        if fit == Fit::Now {
            meter.add(rates, cost, now);
        }
        fit
    }
}
