//! How much a link may have in flight: what BBR says, since it does not take loss for congestion, under a ceiling.

use std::{
    any::Any,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use quinn::{
    Connection,
    congestion::{BbrConfig, Controller, ControllerFactory},
};
use quinn_proto::RttEstimator;

/// quinn's 200 packets would be seconds of queue on a slow uplink.
const INITIAL_WINDOW: u64 = 32 * 1200;
/// The ceiling is what the path delivers in this many of its shortest round trips and the allowance. That lets the rate
/// double in each round at a loss of 20%.
const ROUND_TRIPS: u32 = 3;
const QUEUE_ALLOWANCE: Duration = Duration::from_millis(250);
/// Shorter rounds would measure bursts.
const MIN_ROUND: Duration = Duration::from_millis(50);
const RATE_DECAY: f64 = 0.875;

pub(super) struct Factory;

impl ControllerFactory for Factory {
    fn build(self: Arc<Self>, now: Instant, mtu: u16) -> Box<dyn Controller> {
        let mut config = BbrConfig::default();
        config.initial_window(INITIAL_WINDOW);
        let bbr = Arc::new(config).build(now, mtu);
        Box::new(Window { bbr, ceiling: Ceiling::new(now), is_lifted: Arc::default() })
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
    ceiling: Ceiling,
    /// Shared with clones, which is all that quinn hands out.
    is_lifted: Arc<AtomicBool>,
}

impl Controller for Window {
    fn window(&self) -> u64 {
        if self.is_lifted.load(Ordering::Relaxed) {
            return u64::MAX;
        }
        self.bbr.window().min(self.ceiling.bytes())
    }

    fn on_ack(&mut self, now: Instant, sent: Instant, bytes: u64, app_limited: bool, rtt: &RttEstimator) {
        self.ceiling.min_rtt = rtt.min();
        self.ceiling.on_ack(now, sent, bytes, app_limited);
        self.bbr.on_ack(now, sent, bytes, app_limited, rtt);
    }

    fn on_end_acks(&mut self, now: Instant, in_flight: u64, app_limited: bool, largest_acked: Option<u64>) {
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

/// Bounds the window by what the path has delivered, so that an urgent frame meets no long queue at the bottleneck.
///
/// quinn's BBR does not do that by itself. Until a link is first busy it adds every acknowledged byte to its window,
/// and it takes the rate between two acknowledgements for the path's, and never lowers that estimate.
#[derive(Clone, Copy)]
struct Ceiling {
    round_began: Instant,
    delivered: u64,
    /// Bytes a second: the best recent round's.
    rate: f64,
    min_rtt: Duration,
}

impl Ceiling {
    fn new(now: Instant) -> Self {
        Self { round_began: now, delivered: 0, rate: 0.0, min_rtt: Duration::ZERO }
    }

    fn bytes(&self) -> u64 {
        INITIAL_WINDOW.max((self.rate * (self.min_rtt * ROUND_TRIPS + QUEUE_ALLOWANCE).as_secs_f64()) as u64)
    }

    /// A round ends when a packet that was sent in it is acknowledged.
    fn on_ack(&mut self, now: Instant, sent: Instant, bytes: u64, app_limited: bool) {
        self.delivered += bytes;
        let elapsed = now.saturating_duration_since(self.round_began);
        if sent >= self.round_began && elapsed >= MIN_ROUND {
            // A round with little to send says nothing against the path.
            let remembered = if app_limited { self.rate } else { self.rate * RATE_DECAY };
            self.rate = remembered.max(self.delivered as f64 / elapsed.as_secs_f64());
            (self.round_began, self.delivered) = (now, 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROUND: Duration = Duration::from_millis(250);

    /// The ceiling after rounds that each deliver `bytes`.
    fn after(ceiling: &mut Ceiling, rounds: usize, bytes: u64, app_limited: bool) -> u64 {
        for _ in 0..rounds {
            let began = ceiling.round_began;
            // Acknowledgements that come in a bunch.
            ceiling.on_ack(began + ROUND, began - ROUND, bytes / 2, app_limited);
            ceiling.on_ack(began + ROUND, began, bytes / 2, app_limited);
        }
        ceiling.bytes()
    }

    #[test]
    fn follows_what_the_path_delivers() {
        let ceiling = &mut Ceiling { min_rtt: ROUND, ..Ceiling::new(Instant::now() + ROUND) };
        assert_eq!(after(ceiling, 10_000, 1000, true), INITIAL_WINDOW, "light traffic earns nothing");
        assert_eq!(after(ceiling, 1, 500_000, false), 2_000_000);
        assert_eq!(after(ceiling, 100, 1000, true), 2_000_000, "nor does it cost anything");
        assert_eq!(after(ceiling, 30, 25_000, false), 100_000, "the path became slower");
    }
}
