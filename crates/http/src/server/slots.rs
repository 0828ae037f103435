//! A listener's bound on connections.
//!
//! A connection is a *guest* until it makes a request that it is entitled to. When the listener is full, the oldest
//! guest of the network with the most makes way. So nobody without a token can keep out those who have one, and on the
//! public listener, where all but subscribers to signals are guests, a flood displaces only itself.

use std::{
    collections::{BTreeMap, HashMap},
    net::IpAddr,
    sync::{
        Arc, Mutex, MutexGuard, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};

use switchyard_api::Principal;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::limits::{MAX_CONNECTIONS, SPARE_CONNECTIONS};

/// What the transport tells of the other end. It has no `Debug`, so that an address reaches a log only on purpose.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Peer {
    /// On the socket, the node's own user or root.
    Owner,
    OtherUser(u32),
    Network(IpAddr),
}

impl Peer {
    /// For the audit log of the admin API.
    pub(crate) fn describe(self) -> String {
        match self {
            Self::Owner => "the socket".to_owned(),
            Self::OtherUser(uid) => format!("user {uid} on the socket"),
            Self::Network(address) => address.to_canonical().to_string(),
        }
    }

    /// Its user, its IPv4 address or its IPv6 /64.
    pub(crate) fn source(self) -> u128 {
        match self {
            Self::Owner => 0,
            Self::OtherUser(uid) => 1 << 32 | u128::from(uid),
            Self::Network(address) => match address.to_canonical() {
                IpAddr::V4(address) => address.to_bits().into(),
                IpAddr::V6(address) => address.to_bits() >> 64 << 64,
            },
        }
    }

    /// Its IPv4 /24 or IPv6 /48.
    fn network(self) -> u128 {
        match self {
            Self::Owner | Self::OtherUser(_) => 0,
            Self::Network(address) => match address.to_canonical() {
                IpAddr::V4(address) => (address.to_bits() >> 8).into(),
                IpAddr::V6(address) => address.to_bits() >> 80 << 80,
            },
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct Slots(Arc<Mutex<Book>>);

#[derive(Default)]
struct Book {
    next_number: u64,
    guests: BTreeMap<u64, Guest>,
    secured: usize,
}

impl Book {
    fn take_least_entitled(&mut self) -> Option<Guest> {
        let mut crowds = HashMap::<u128, usize>::new();
        self.guests.values().for_each(|guest| *crowds.entry(guest.network).or_default() += 1);
        // Of equals, `max_by_key` takes the last, which is the oldest here.
        let (&number, _) = self.guests.iter().rev().max_by_key(|(_, guest)| crowds.get(&guest.network))?;
        self.guests.remove(&number)
    }
}

struct Guest {
    network: u128,
    evicted: CancellationToken,
    gone: CancellationToken,
}

/// One connection's place. It lasts as long as the connection, even beyond an upgrade.
pub(crate) struct Slot {
    pub(crate) peer: Peer,
    /// Who its user or its certificate says that it is.
    pub(crate) vouched: OnceLock<Principal>,
    pub(super) evicted: CancellationToken,
    slots: Slots,
    number: u64,
    is_secured: AtomicBool,
    is_upgraded: AtomicBool,
    _gone: DropGuard,
}

impl Slots {
    pub(super) async fn take(&self, peer: Peer) -> Arc<Slot> {
        if self.is_full() {
            self.evict().await;
        }
        let (evicted, gone) = (CancellationToken::new(), CancellationToken::new());
        let mut book = self.book();
        book.next_number += 1;
        let number = book.next_number;
        book.guests.insert(number, Guest { network: peer.network(), evicted: evicted.clone(), gone: gone.clone() });
        Arc::new(Slot {
            peer,
            vouched: OnceLock::new(),
            evicted,
            slots: self.clone(),
            number,
            is_secured: false.into(),
            is_upgraded: false.into(),
            _gone: gone.drop_guard(),
        })
    }

    /// Closes the connection of a guest, if there is one.
    pub(super) async fn evict(&self) -> bool {
        let Some(guest) = self.book().take_least_entitled() else { return false };
        guest.evicted.cancel();
        guest.gone.cancelled().await;
        true
    }

    fn is_full(&self) -> bool {
        let book = self.book();
        book.guests.len() + book.secured >= MAX_CONNECTIONS + SPARE_CONNECTIONS
    }

    fn book(&self) -> MutexGuard<'_, Book> {
        switchyard_engine::lock(&self.0)
    }
}

impl Slot {
    /// Makes the connection safe from eviction, unless too many are.
    pub(crate) fn secure(&self) -> bool {
        if !self.is_secured.load(Ordering::Relaxed) {
            let mut book = self.slots.book();
            if book.secured == MAX_CONNECTIONS || book.guests.remove(&self.number).is_none() {
                return false;
            }
            book.secured += 1;
            self.is_secured.store(true, Ordering::Relaxed);
        }
        true
    }

    /// From here on the plugin protocol's deadlines apply, and not HTTP's.
    pub(crate) fn mark_upgraded(&self) {
        self.is_upgraded.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_upgraded(&self) -> bool {
        self.is_upgraded.load(Ordering::Relaxed)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut book = self.slots.book();
        book.guests.remove(&self.number);
        book.secured -= usize::from(self.is_secured.load(Ordering::Relaxed));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_most_crowded_network_makes_way_oldest_first() {
        let (slots, mut taken) = (Slots::default(), Vec::new());
        for address in ["198.51.100.1", "192.0.2.1", "192.0.2.2", "::ffff:192.0.2.3"] {
            taken.push(slots.take(Peer::Network(address.parse().unwrap())).await);
        }
        let leaves = || slots.book().take_least_entitled().map(|guest| guest.evicted.cancel());
        let evicted = || taken.iter().map(|slot| slot.evicted.is_cancelled()).collect::<Vec<_>>();
        leaves();
        assert_eq!(evicted(), [false, true, false, false]);
        leaves();
        leaves();
        assert_eq!(evicted(), [true, true, true, false]);
    }
}
