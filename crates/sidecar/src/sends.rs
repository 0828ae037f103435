//! The deliveries that the plugin has been given and has not answered. They outlive connections to routers.

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use switchyard_plugin_protocol::DeliveryResult;
use switchyard_sdk::{Delivery, Outcome};
use tokio::time::Instant;

/// A result is worth giving up messages for only this long after the node asked for it.
const AWAITED_FOR: Duration = Duration::from_secs(120);
/// The node does not say when it gives up on a send for good.
const REMEMBERED_FOR: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub(crate) struct Sends {
    open: BTreeMap<i64, (Delivery, Instant)>,
    /// Those that were open when a plugin last went away.
    suspects: HashSet<i64>,
}

impl Sends {
    pub(crate) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub(crate) fn insert(&mut self, delivery: Delivery, now: Instant) {
        self.open.insert(delivery.corr, (delivery, now));
    }

    /// The node asks for it again.
    pub(crate) fn renew(&mut self, corr: i64, now: Instant) -> Option<&Delivery> {
        let (delivery, asked_at) = self.open.get_mut(&corr)?;
        *asked_at = now;
        Some(delivery)
    }

    pub(crate) fn awaits_result(&self, now: Instant) -> bool {
        self.open.values().any(|&(_, asked_at)| now < asked_at + AWAITED_FOR)
    }

    /// The plugin's `detail` is left out: it may quote the message.
    pub(crate) fn answer(&mut self, result: &DeliveryResult) {
        let Some((delivery, _)) = self.open.remove(&result.corr) else { return };
        delivery.finish(if result.delivered {
            Outcome::sent()
        } else {
            Outcome::retry("the plugin could not send it")
        });
    }

    pub(crate) fn forget_stale(&mut self, now: Instant) {
        for (_, (delivery, _)) in self.open.extract_if(.., |_, (_, asked_at)| now >= *asked_at + REMEMBERED_FOR) {
            delivery.finish(Outcome::retry("the plugin never answered"));
        }
    }

    /// The plugin has gone. A send keeps its place, unless it may be what ends the plugin each time.
    pub(crate) fn hand_back(&mut self) {
        if self.open.is_empty() {
            return;
        }
        let earlier = std::mem::replace(&mut self.suspects, self.open.keys().copied().collect());
        for (corr, (delivery, _)) in std::mem::take(&mut self.open) {
            let why = "the plugin went away";
            delivery.finish(if earlier.contains(&corr) { Outcome::retry(why) } else { Outcome::unavailable(why) });
        }
    }
}
