//! How fast signals may come. No I/O.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use switchyard_ephemeral_protocol::{CoreId, DeviceId, RealmId, Signal};

use crate::terms::Terms;

/// How far ahead of its rate a sender may get.
const BURST: Duration = Duration::from_secs(2);
const UNIT_BYTES: usize = 4 << 10;
const UPKEEP_PER_SECOND: u32 = 50;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Bucket {
    Device(DeviceId),
    /// A device's requests other than sends.
    Upkeep(DeviceId),
    Realm(RealmId),
    Peer(CoreId),
    Total,
}

impl Bucket {
    fn time_for(&self, units: u32, terms: &Terms) -> Duration {
        let per_second = match self {
            Self::Device(_) => terms.device_per_second,
            Self::Upkeep(_) => UPKEEP_PER_SECOND,
            Self::Realm(_) => terms.realm_per_second,
            Self::Peer(_) => terms.peer_per_second,
            Self::Total => terms.total_per_second,
        };
        Duration::from_secs(units.into()) / per_second.max(1)
    }
}

pub(crate) fn units(signal: &Signal) -> u32 {
    signal.text().len().div_ceil(UNIT_BYTES) as u32
}

/// For each bucket, when what it has spent will have been earned. One that is full has no entry for long.
#[derive(Default)]
pub(crate) struct Rates(HashMap<Bucket, Instant>);

impl Rates {
    pub(crate) fn has_room(&self, bucket: &Bucket, now: Instant) -> bool {
        self.0.get(bucket).is_none_or(|earned| *earned < now + BURST)
    }

    /// For what has passed anyway. Its debt is capped, so that a burst elsewhere is not paid for at length.
    pub(crate) fn charge(&mut self, bucket: Bucket, units: u32, terms: &Terms, now: Instant) {
        let cost = bucket.time_for(units, terms);
        let earned = self.0.entry(bucket).or_insert(now);
        *earned = (*earned).clamp(now, now + BURST) + cost;
    }

    /// From all of them, or from none.
    pub(crate) fn spend(&mut self, buckets: &[Bucket], units: u32, terms: &Terms, now: Instant) -> bool {
        let has_room = buckets.iter().all(|bucket| self.has_room(bucket, now));
        buckets.iter().filter(|_| has_room).for_each(|bucket| self.charge(bucket.clone(), units, terms, now));
        has_room
    }

    pub(crate) fn forget(&mut self, now: Instant) {
        self.0.retain(|_, earned| *earned > now);
    }
}
