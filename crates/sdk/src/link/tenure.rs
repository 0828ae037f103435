//! Whether a lane that is denied to us is another copy's. It outlives connections.
//!
//! The node does not say who holds a lane, and after a router's death that is our own last connection, until its
//! lease runs out. So only a denial that outlasts that lease is evidence.

use std::time::Duration;

use tokio::time::Instant;

/// The store keeps a lease a little longer than we are told, and a standby asks for the lane only now and then.
const MARGIN: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Tenure {
    /// The longest lease granted on this connection.
    term: Option<Duration>,
    /// Until then, the holder may be an earlier connection of ours.
    ours_until: Option<Instant>,
    /// One denial is not believed: the store may have faltered, or our last router may still be letting go.
    was_denied: bool,
    is_superseded: bool,
}

impl Tenure {
    pub(super) fn grant(&mut self, ttl: Duration) {
        *self = Self { term: self.term.max(Some(ttl)), ..Self::default() };
    }

    pub(super) fn deny(&mut self, now: Instant) {
        self.is_superseded = self.was_denied && self.ours_until.is_none_or(|until| until <= now);
        self.was_denied = true;
    }

    pub(super) fn release(&mut self) {
        self.term = None;
    }

    pub(super) fn disconnect(&mut self, now: Instant) {
        let ours_until = self.term.map(|term| now + term + term / 4 + MARGIN).or(self.ours_until);
        *self = Self { ours_until, ..Self::default() };
    }

    pub(super) fn is_superseded(&self) -> bool {
        self.is_superseded
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first of these denials, in seconds after a lease of 20 s was lost, that is believed.
    fn believed(released: bool, denials: &[u64]) -> Option<u64> {
        let (mut tenure, start) = (Tenure::default(), Instant::now());
        tenure.grant(Duration::from_secs(20));
        if released {
            tenure.release();
        }
        tenure.disconnect(start);
        // An attempt to attach that failed.
        tenure.disconnect(start);
        denials.iter().copied().find(|&second| {
            tenure.deny(start + Duration::from_secs(second));
            tenure.is_superseded()
        })
    }

    #[test]
    fn our_own_stale_lease_is_not_taken_for_another_copy() {
        assert_eq!(believed(false, &[0, 5, 10, 15, 20, 25, 30]), Some(30));
        assert_eq!(believed(false, &[600, 605]), Some(605));
        assert_eq!(believed(true, &[0, 5]), Some(5));
    }
}
