//! How much a link may have in flight: what BBR says, since it does not take loss for congestion, with two changes.

use std::{
    any::Any,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Instant,
};

use quinn::{
    Connection,
    congestion::{BbrConfig, Controller, ControllerFactory},
};
use quinn_proto::RttEstimator;

/// quinn's 200 packets would be seconds of queue on a slow uplink.
const INITIAL_WINDOW: u64 = 32 * 1200;

pub(super) struct Factory;

impl ControllerFactory for Factory {
    fn build(self: Arc<Self>, now: Instant, mtu: u16) -> Box<dyn Controller> {
        let mut config = BbrConfig::default();
        config.initial_window(INITIAL_WINDOW);
        let bbr = Arc::new(config).build(now, mtu);
        Box::new(Window { bbr, most_in_flight: 0, is_lifted: Arc::default() })
    }
}

/// Call it just before closing. quinn holds the closing packet back while the window is full and streams have data,
/// and no longer reads the acknowledgements that would make space.
pub(super) fn lift_window(connection: &Connection) {
    if let Ok(window) = connection.congestion_state().into_any().downcast::<Window>() {
        window.is_lifted.store(true, Ordering::Relaxed);
    }
}

struct Window {
    bbr: Box<dyn Controller>,
    /// The window stays within twice this. Until a link is first busy, quinn's BBR adds every acknowledged byte to its
    /// window, so the first attachment after a quiet day would go out in one burst, ahead of any urgent frame.
    most_in_flight: u64,
    /// Shared with clones, which is all that quinn hands out.
    is_lifted: Arc<AtomicBool>,
}

impl Controller for Window {
    fn window(&self) -> u64 {
        if self.is_lifted.load(Ordering::Relaxed) {
            return u64::MAX;
        }
        self.bbr.window().min(INITIAL_WINDOW.max(2 * self.most_in_flight))
    }

    fn on_ack(&mut self, now: Instant, sent: Instant, bytes: u64, app_limited: bool, rtt: &RttEstimator) {
        self.bbr.on_ack(now, sent, bytes, app_limited, rtt);
    }

    fn on_end_acks(&mut self, now: Instant, in_flight: u64, app_limited: bool, largest_acked: Option<u64>) {
        self.most_in_flight = self.most_in_flight.max(in_flight);
        self.bbr.on_end_acks(now, in_flight, app_limited, largest_acked);
    }

    fn on_sent(&mut self, now: Instant, bytes: u64, last_packet_number: u64) {
        self.bbr.on_sent(now, bytes, last_packet_number);
    }

    fn on_congestion_event(&mut self, now: Instant, sent: Instant, is_persistent: bool, lost_bytes: u64) {
        self.bbr.on_congestion_event(now, sent, is_persistent, lost_bytes);
    }

    fn on_mtu_update(&mut self, mtu: u16) {
        self.bbr.on_mtu_update(mtu);
    }

    fn initial_window(&self) -> u64 {
        INITIAL_WINDOW
    }

    fn clone_box(&self) -> Box<dyn Controller> {
        Box::new(Self { bbr: self.bbr.clone_box(), is_lifted: self.is_lifted.clone(), ..*self })
    }

    fn into_any(self: Box<Self>) -> Box<dyn Any> {
        self
    }
}
