//! A listener's bound on connections.
//!
//! A connection is a *guest* until it makes a request that it is entitled to. When the listener is full its oldest guest
//! makes way, so that nobody without a token can keep out those who have one.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
};

use tokio_util::sync::{CancellationToken, DropGuard};

use crate::limits::{MAX_CONNECTIONS, SPARE_CONNECTIONS};

/// What the transport tells of the other end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Peer {
    /// On the socket, the node's own user or root.
    Owner,
    OtherUser,
    Network,
}

#[derive(Clone, Default)]
pub(super) struct Slots(Arc<Mutex<Book>>);

#[derive(Default)]
struct Book {
    next_number: u64,
    guests: BTreeMap<u64, Guest>,
    secured: usize,
}

struct Guest {
    evicted: CancellationToken,
    gone: CancellationToken,
}

/// One connection's place. It lasts as long as the connection, even beyond an upgrade.
pub(crate) struct Slot {
    pub(crate) peer: Peer,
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
        book.guests.insert(number, Guest { evicted: evicted.clone(), gone: gone.clone() });
        Arc::new(Slot {
            peer,
            evicted,
            slots: self.clone(),
            number,
            is_secured: false.into(),
            is_upgraded: false.into(),
            _gone: gone.drop_guard(),
        })
    }

    /// Closes the connection of the oldest guest, if there is a guest.
    pub(super) async fn evict(&self) -> bool {
        let Some((_, guest)) = self.book().guests.pop_first() else { return false };
        guest.evicted.cancel();
        guest.gone.cancelled().await;
        true
    }

    fn is_full(&self) -> bool {
        let book = self.book();
        book.guests.len() + book.secured >= MAX_CONNECTIONS + SPARE_CONNECTIONS
    }

    fn book(&self) -> MutexGuard<'_, Book> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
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
