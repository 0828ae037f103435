//! What is kept of one feed between runs: how far each relay has been read, and the latest messages. No I/O.
//!
//! Catching up always overlaps what was read before. The node knows a duplicate for a day; this knows the latest for longer.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// With the cursors, within one checkpoint.
const MAX_SEEN: usize = 400;
/// For so long, the node is relied on to know a duplicate.
const NODE_MEMORY_SECS: u64 = 12 * 3600;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Memory {
    /// When the feed was first read.
    began: u64,
    cursors: BTreeMap<String, u64>,
    /// Times, each with the start of an id.
    seen: BTreeSet<(u64, String)>,
    /// The latest time that has left `seen`.
    forgotten: u64,
}

fn entry(time: u64, id: &str) -> (u64, String) {
    (time, id.chars().take(16).collect())
}

impl Memory {
    /// A relay that is new begins where the others are, and one that is gone is forgotten.
    pub(crate) fn restore(saved: Option<&str>, relays: impl Iterator<Item = String>, now: u64) -> Self {
        let fresh = || Self { began: now, cursors: BTreeMap::new(), seen: BTreeSet::new(), forgotten: 0 };
        let old = saved.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_else(fresh);
        let latest = old.cursors.values().copied().max().unwrap_or(now);
        let cursors = relays.map(|relay| (old.cursors.get(&relay).copied().unwrap_or(latest).min(now), relay));
        Self { cursors: cursors.map(|(time, relay)| (relay, time)).collect(), began: old.began.min(now), ..old }
    }

    pub(crate) fn cursor(&self, relay: &str) -> u64 {
        self.cursors.get(relay).copied().unwrap_or(self.began)
    }

    pub(crate) fn advance(&mut self, relay: &str, time: u64) {
        self.cursors.get_mut(relay).into_iter().for_each(|cursor| *cursor = time.max(*cursor));
    }

    /// `is_stored` if it came from the relay's store, and not as it was published.
    pub(crate) fn is_new(&self, time: u64, id: &str, is_stored: bool, now: u64) -> bool {
        let is_past = time < self.began || time <= self.forgotten.min(now.saturating_sub(NODE_MEMORY_SECS));
        !(is_stored && is_past || self.seen.contains(&entry(time, id)))
    }

    pub(crate) fn note(&mut self, time: u64, id: &str) {
        self.seen.insert(entry(time, id));
        if self.seen.len() > MAX_SEEN {
            self.forgotten = self.seen.pop_first().map_or(0, |(time, _)| time).max(self.forgotten);
        }
    }
}

#[cfg(test)]
mod tests {
    use switchyard_sdk::MAX_CHECKPOINT_VALUE_BYTES;

    use super::*;

    #[test]
    fn after_days_away_nothing_that_was_read_is_new_and_all_that_was_missed_is() {
        let (start, relays) = (1_800_000_000, || (0..64).map(|relay| format!("{relay:016}")));
        let mut memory = Memory::restore(None, relays(), start);
        (0..1000).for_each(|number| memory.note(start + number, &format!("{number:064}")));
        let saved = serde_json::to_string(&memory).unwrap();
        assert!(saved.len() <= MAX_CHECKPOINT_VALUE_BYTES);

        let later = start + 3 * 86_400;
        let memory = Memory::restore(Some(&saved), relays(), later);
        assert!((0..1000).all(|number| !memory.is_new(start + number, &format!("{number:064}"), true, later)));
        assert!(memory.is_new(start + 990, "late", true, later));
        assert_eq!(
            [true, false].map(|is_stored| memory.is_new(start - 1, "backdated", is_stored, later)),
            [false, true]
        );
    }
}
