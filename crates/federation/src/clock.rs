//! The time by which this node signs and judges expiry: its own, or a peer's while its own is far behind.
//!
//! The ledger always runs on the node's own clock, so times are converted as they cross a link.

use std::{sync::Mutex, time::Duration};

use jiff::{SignedDuration, Timestamp};
use switchyard_engine::lock;
use switchyard_model::limits::MAX_FEDERATED_TTL;
use switchyard_routing::after;
use tokio::time::Instant;

/// Clocks that differ by less agree well enough.
pub(crate) const TOLERANCE: Duration = Duration::from_secs(300);

/// A peer's time, and when it was told.
#[derive(Default)]
pub(crate) struct Clock(Mutex<Option<(Timestamp, Instant)>>);

/// One reading of both times.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Now {
    pub(crate) local: Timestamp,
    pub(crate) agreed: Timestamp,
}

impl Clock {
    pub(crate) fn adopt(&self, theirs: Timestamp) {
        *lock(&self.0) = Some((theirs, Instant::now()));
    }

    pub(crate) fn now(&self) -> Now {
        Now::of(Timestamp::now(), lock(&self.0).map(|(told, at)| after(told, at.elapsed())))
    }
}

fn shifted(time: Timestamp, by: SignedDuration) -> Timestamp {
    time.checked_add(by).unwrap_or(if by.is_negative() { Timestamp::MIN } else { Timestamp::MAX })
}

impl Now {
    /// A peer can only put the time forward: putting it back would revive what has expired.
    fn of(local: Timestamp, theirs: Option<Timestamp>) -> Self {
        Self { local, agreed: theirs.filter(|theirs| *theirs > after(local, TOLERANCE)).unwrap_or(local) }
    }

    pub(crate) fn to_agreed(self, local: Timestamp) -> Timestamp {
        shifted(local, self.agreed.duration_since(self.local))
    }

    /// A delivery's deadline as a peer must be told it. One that an earlier run set by a clock that was further ahead,
    /// as before a power cut, is true as it stands.
    pub(crate) fn deadline(self, received_at: Timestamp, expires_at: Timestamp) -> Timestamp {
        let is_by_this_clock = received_at <= self.local && expires_at <= after(self.local, MAX_FEDERATED_TTL);
        if is_by_this_clock { self.to_agreed(expires_at) } else { expires_at }
    }

    pub(crate) fn to_local(self, agreed: Timestamp) -> Timestamp {
        shifted(agreed, self.local.duration_since(self.agreed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn only_a_peer_that_is_far_ahead_is_followed() {
        let agreed = |theirs| Now::of(at(1000), Some(at(theirs))).agreed;
        assert_eq!([0, 1300, 1301].map(agreed), [1000, 1000, 1301].map(at));
    }

    #[test]
    fn a_message_keeps_its_life_across_a_link() {
        let now = Now::of(at(10), Some(at(1_800_000_000)));
        assert_eq!(now.to_agreed(at(70)), at(1_800_000_060));
        assert_eq!(now.to_local(at(1_800_000_060)), at(70));
        assert_eq!(now.to_agreed(Timestamp::MAX), Timestamp::MAX);
    }

    #[test]
    fn a_deadline_from_before_the_clock_went_back_is_not_moved() {
        const TRUE: i64 = 1_800_000_000;
        let deadline =
            |local, received, expires| Now::of(at(local), Some(at(TRUE))).deadline(at(received), at(expires));
        assert_eq!(deadline(10, 5, 70), at(TRUE + 60));
        assert_eq!(deadline(10, TRUE - 5, TRUE + 60), at(TRUE + 60));
        assert_eq!(deadline(10, 5, TRUE + 60), at(TRUE + 60), "it was dated in between");
        assert_eq!(deadline(TRUE - 86_400, TRUE - 5, TRUE + 60), at(TRUE + 60));
    }
}
