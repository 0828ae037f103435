//! Limits handshakes and strangers' links, before any cryptography is spent on them.

use std::{
    collections::HashMap,
    net::{IpAddr, Ipv6Addr},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

const MAX_OPEN: usize = 512;
const MAX_OPEN_PER_SOURCE: usize = 32;
const BURST: u32 = 64;
/// A source earns one handshake in this time.
const REFILL: Duration = Duration::from_millis(250);
/// About 400 KiB at the most.
const MAX_SOURCES: usize = 4096;

/// An IPv4 address, or an IPv6 /64, since one host may have all of that.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct Source(IpAddr);

impl From<IpAddr> for Source {
    fn from(address: IpAddr) -> Self {
        Self(match address.to_canonical() {
            IpAddr::V6(v6) => Ipv6Addr::from_bits(v6.to_bits() >> 64 << 64).into(),
            v4 => v4,
        })
    }
}

struct Allowance {
    open: usize,
    /// The token bucket, as the time at which it is full again.
    full_at: Instant,
}

#[derive(Default)]
struct Gate {
    open: usize,
    sources: HashMap<Source, Allowance>,
}

impl Gate {
    /// A refusal costs the source nothing, so that peers behind one NAT do not keep each other out by retrying.
    fn admit(&mut self, source: Source, now: Instant) -> bool {
        if self.open >= MAX_OPEN {
            return false;
        }
        if self.sources.len() >= MAX_SOURCES && !self.sources.contains_key(&source) {
            self.forget_sources(now);
        }
        let allowance = self.sources.entry(source).or_insert(Allowance { open: 0, full_at: now });
        let full_at = allowance.full_at.max(now) + REFILL;
        if allowance.open >= MAX_OPEN_PER_SOURCE || full_at > now + REFILL * BURST {
            return false;
        }
        allowance.full_at = full_at;
        allowance.open += 1;
        self.open += 1;
        true
    }

    fn release(&mut self, source: Source) {
        if let Some(allowance) = self.sources.get_mut(&source) {
            allowance.open -= 1;
            self.open -= 1;
        }
    }

    fn refund(&mut self, source: Source) {
        if let Some(allowance) = self.sources.get_mut(&source) {
            allowance.full_at = allowance.full_at.checked_sub(REFILL).unwrap_or(allowance.full_at);
        }
    }

    /// Frees at least half of the table, so that sweeps are rare. It forgives debts if it must: refusing new sources
    /// would let whoever has many addresses shut everybody out.
    fn forget_sources(&mut self, now: Instant) {
        self.sources.retain(|_, allowance| allowance.open > 0 || allowance.full_at > now);
        if self.sources.len() > MAX_SOURCES / 2 {
            self.sources.retain(|_, allowance| allowance.open > 0);
        }
    }
}

/// One gate for both transports of a listener.
#[derive(Clone, Default)]
pub(crate) struct SharedGate(Arc<Mutex<Gate>>);

impl SharedGate {
    pub(crate) fn admit(&self, address: IpAddr) -> Option<Slot> {
        let source = address.into();
        let is_admitted = self.lock().admit(source, Instant::now());
        is_admitted.then(|| Slot { gate: self.clone(), source })
    }

    fn lock(&self) -> MutexGuard<'_, Gate> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A place at the gate, held until it is dropped.
pub(crate) struct Slot {
    gate: SharedGate,
    source: Source,
}

impl Slot {
    /// Frees the place, and gives the handshake back to the source's allowance.
    pub(crate) fn refund(self) {
        self.gate.lock().refund(self.source);
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.gate.lock().release(self.source);
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    fn source(number: usize) -> Source {
        IpAddr::from(Ipv4Addr::from_bits(number as u32)).into()
    }

    /// How many of `tries` handshakes get in, if each is over before the next.
    fn one_by_one(gate: &mut Gate, source: Source, tries: usize, now: Instant) -> usize {
        (0..tries).filter_map(|_| gate.admit(source, now).then(|| gate.release(source))).count()
    }

    #[test]
    fn a_source_is_an_ipv4_address_or_an_ipv6_network() {
        let of = |text: &str| Source::from(text.parse::<IpAddr>().unwrap());
        assert_eq!(of("2001:db8:0:1::1"), of("2001:db8:0:1:ffff::2"));
        assert_ne!(of("2001:db8:0:1::1"), of("2001:db8:0:2::1"));
        assert_eq!(of("::ffff:192.0.2.1"), of("192.0.2.1"));
        assert_ne!(of("::ffff:192.0.2.1"), of("::ffff:192.0.2.2"));
    }

    #[test]
    fn limits_what_is_open_for_a_source_and_in_all() {
        let (mut gate, now) = (Gate::default(), Instant::now());
        assert_eq!((0..100).filter(|_| gate.admit(source(0), now)).count(), 32);
        assert_eq!((1..1000).filter(|&number| gate.admit(source(number), now)).count(), 512 - 32);
        gate.release(source(0));
        assert!(gate.admit(source(0), now));
        assert!(!gate.admit(source(1), now));
    }

    #[test]
    fn a_burst_is_followed_by_a_few_a_second() {
        let (mut gate, now) = (Gate::default(), Instant::now());
        assert_eq!(one_by_one(&mut gate, source(0), 1000, now), 64);
        assert_eq!(one_by_one(&mut gate, source(1), 1000, now), 64);
        assert_eq!(one_by_one(&mut gate, source(0), 1000, now + Duration::from_secs(1)), 4);
        assert_eq!(one_by_one(&mut gate, source(0), 1000, now + Duration::from_secs(3600)), 64);
    }

    #[test]
    fn vouched_handshakes_cost_nothing_and_earn_nothing() {
        let (mut gate, now) = (Gate::default(), Instant::now());
        for _ in 0..500 {
            assert!(gate.admit(source(0), now));
            gate.refund(source(0));
            gate.release(source(0));
        }
        assert_eq!(one_by_one(&mut gate, source(0), 1000, now), 64);
    }

    #[test]
    fn many_sources_neither_grow_it_nor_free_what_is_open() {
        let (mut gate, now) = (Gate::default(), Instant::now());
        (0..32).for_each(|_| assert!(gate.admit(source(0), now)));
        for number in 1..5 * MAX_SOURCES {
            assert_eq!(one_by_one(&mut gate, source(number), 1, now), 1);
            assert!(gate.sources.len() <= MAX_SOURCES);
        }
        assert!(!gate.admit(source(0), now));
    }
}
