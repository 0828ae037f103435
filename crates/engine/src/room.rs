//! How full the node is, and whether a new message fits.
//!
//! The store's tallies are read about once a second. Between readings this router adds what it admits, and subtracts
//! nothing, so it errs towards full; then it reads again at once.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use switchyard_api::Admitting;
use switchyard_model::{Endpoint, Priority, QueueLimits};
use switchyard_routing::QueueCap;
use switchyard_store::Tally;
use tokio::sync::{Notify, futures::Notified};

use crate::{Engine, Prepared, Result, lock};

#[derive(Default)]
pub(crate) struct Room {
    state: Mutex<State>,
    measuring: tokio::sync::Mutex<()>,
    /// Rung by whoever finds no room.
    pub(crate) wanted: Notify,
    measured: Notify,
    pub(crate) store_answers: AtomicBool,
}

#[derive(Default)]
struct State {
    tallies: Arc<Vec<Tally>>,
    /// Deliveries that are owed: at the last reading, plus this router's commits since.
    owed: u64,
    owed_to: HashMap<String, u64>,
    /// The same for each quota's cap. A commit during a reading can be missed, and the next reading finds it.
    owed_under: HashMap<QueueCap, u64>,
    /// This router's commits since the reading in progress began, which that reading may miss.
    since_reading: HashMap<Endpoint, u64>,
    /// Admitted, and not yet committed.
    reserved: u64,
    free_disk: Option<u64>,
}

impl State {
    fn fits(&self, copies: u64, priority: Priority, limits: &QueueLimits) -> bool {
        let (max, min_free_disk) = match priority {
            // Some disk must be left to settle and delete with, or a full node could never empty.
            Priority::Emergency => (limits.total, limits.min_free_disk_bytes / 8),
            _ => (limits.total - limits.total.div_ceil(20), limits.min_free_disk_bytes),
        };
        let used = self.owed + self.reserved;
        // An empty node takes anything, or a batch larger than the limit would wait for ever.
        (used == 0 || used + copies <= max) && self.free_disk.is_none_or(|free| free >= min_free_disk)
    }

    fn add(&mut self, destination: &Endpoint, copies: u64) -> u64 {
        self.owed += copies;
        let owed = self.owed_to.entry(destination.as_str().to_owned()).or_default();
        *owed += copies;
        *owed
    }
}

/// Room for messages that are on their way to the store.
pub struct Reservation {
    room: Arc<Room>,
    copies: u64,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        lock(&self.room.state).reserved -= self.copies;
    }
}

impl Room {
    /// Notes a commit, and returns how many deliveries the destination may now be owed.
    pub(crate) fn committed(&self, destination: &Endpoint, copies: u64) -> u64 {
        let mut state = lock(&self.state);
        *state.since_reading.entry(destination.clone()).or_default() += copies;
        state.add(destination, copies)
    }

    /// Replaces the estimate for a destination with a true count.
    pub(crate) fn counted(&self, destination: &Endpoint, owed: u64) {
        let mut state = lock(&self.state);
        let estimate = state.owed_to.insert(destination.as_str().to_owned(), owed).unwrap_or(0);
        state.owed = state.owed.saturating_sub(estimate) + owed;
    }

    pub(crate) fn committed_under(&self, cap: &QueueCap, copies: u64) -> u64 {
        let mut state = lock(&self.state);
        let owed = state.owed_under.entry(cap.clone()).or_default();
        *owed += copies;
        *owed
    }

    pub(crate) fn counted_under(&self, cap: &QueueCap, owed: u64) {
        lock(&self.state).owed_under.insert(cap.clone(), owed);
    }

    pub(crate) fn exceeded_caps(&self) -> Vec<QueueCap> {
        lock(&self.state).owed_under.iter().filter(|(cap, owed)| **owed > cap.max).map(|(cap, _)| cap.clone()).collect()
    }

    pub(crate) fn tallies(&self) -> Arc<Vec<Tally>> {
        lock(&self.state).tallies.clone()
    }
}

impl Engine {
    /// Reserves room for all of `messages` or none. A sender that gets none waits for [`Engine::room_measured`].
    pub fn admit<'a>(&self, messages: impl IntoIterator<Item = &'a Prepared>) -> Option<Reservation> {
        let (copies, priority) = messages.into_iter().fold((0, Priority::Emergency), |(copies, priority), prepared| {
            (copies + prepared.message.deliveries.len() as u64, priority.max(prepared.priority))
        });
        let limits = self.served().settings().queue;
        let mut state = lock(&self.room.state);
        if copies > 0 && !state.fits(copies, priority, &limits) {
            self.room.wanted.notify_one();
            return None;
        }
        state.reserved += copies;
        Some(Reservation { room: self.room.clone(), copies })
    }

    /// Whether the disk can take ordinary messages, however full the queue is.
    pub fn has_disk_room(&self) -> bool {
        let reserve = self.served().settings().queue.min_free_disk_bytes;
        lock(&self.room.state).free_disk.is_none_or(|free| free >= reserve)
    }

    pub fn room_measured(&self) -> Notified<'_> {
        self.room.measured.notified()
    }

    pub(crate) fn admitting(&self) -> Admitting {
        let limits = self.served().settings().queue;
        let state = lock(&self.room.state);
        match [Priority::Normal, Priority::Emergency].map(|priority| state.fits(1, priority, &limits)) {
            [true, _] => Admitting::All,
            [false, true] => Admitting::Emergencies,
            [false, false] => Admitting::Nothing,
        }
    }

    pub(crate) async fn measure_room(&self) -> Result<Arc<Vec<Tally>>> {
        // Whoever queues here during an outage gives up, rather than wait out every timeout before its own.
        let waiting = tokio::time::timeout(std::time::Duration::from_secs(3), self.room.measuring.lock());
        let _measuring = waiting.await.map_err(|_| switchyard_store::Error::TooSlow)?;
        lock(&self.room.state).since_reading.clear();
        let tallies = self.store.tallies().await;
        self.room.store_answers.store(tallies.is_ok(), Ordering::Relaxed);
        let (tallies, free_disk) = (Arc::new(tallies?), self.store.measure_disk().await?);

        let (served, mut owed_under) = (self.served(), HashMap::<QueueCap, u64>::new());
        for tally in tallies.iter().filter(|tally| tally.state.is_open() && served.routes.has_caps()) {
            for cap in served.routes.caps(&tally.route, &tally.destination) {
                *owed_under.entry(cap.clone()).or_default() += tally.total;
            }
        }

        let mut state = lock(&self.room.state);
        state.owed_under = owed_under;
        state.owed_to.clear();
        for tally in tallies.iter().filter(|tally| tally.state.is_open()) {
            *state.owed_to.entry(tally.destination.clone()).or_default() += tally.total;
        }
        state.owed = state.owed_to.values().sum();
        for (destination, copies) in std::mem::take(&mut state.since_reading) {
            state.add(&destination, copies);
        }
        (state.tallies, state.free_disk) = (tallies.clone(), free_disk);
        self.room.measured.notify_waiters();
        Ok(tallies)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_of_the_queue_and_of_the_disk_is_kept_for_emergencies() {
        let limits = QueueLimits { per_destination: 10, total: 100, min_free_disk_bytes: 800 };
        let admits = |owed, free_disk| {
            let state = State { owed, reserved: 1, free_disk, ..State::default() };
            [Priority::High, Priority::Emergency].map(|priority| state.fits(1, priority, &limits))
        };
        assert_eq!(admits(93, None), [true, true]);
        assert_eq!(admits(94, None), [false, true]);
        assert_eq!(admits(99, None), [false, false]);
        assert_eq!(admits(0, Some(799)), [false, true]);
        assert_eq!(admits(0, Some(99)), [false, false]);
    }
}
