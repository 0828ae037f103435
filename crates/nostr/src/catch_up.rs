//! Paging back through what a relay has stored. It gives the newest first, and caps each answer without a word. No I/O.

use std::collections::BTreeMap;

use nostr_sdk::{Event, EventId};

const MAX_EVENTS: usize = 20_000;
const MAX_BYTES: usize = 32 << 20;

pub(crate) struct CatchUp {
    since: u64,
    events: BTreeMap<(u64, EventId), Event>,
    bytes: usize,
    /// The newest were let go for want of room, and must be asked for again.
    is_partial: bool,
    oldest: Option<u64>,
    /// What `oldest` was when the latest page was asked for, and how many pages have not lowered it.
    asked_at: Option<u64>,
    fruitless: u64,
    page_is_empty: bool,
}

fn size(event: &Event) -> usize {
    event.content.len() + event.tags.iter().flat_map(|tag| tag.as_slice()).map(|word| word.len() + 24).sum::<usize>()
}

impl CatchUp {
    pub(crate) fn since(since: u64) -> Self {
        let events = BTreeMap::new();
        Self {
            since,
            events,
            bytes: 0,
            is_partial: false,
            oldest: None,
            asked_at: None,
            fruitless: 0,
            page_is_empty: true,
        }
    }

    /// Every event of a page shows how far back that reaches, whether or not it is kept.
    pub(crate) fn saw(&mut self, time: u64) {
        self.oldest = Some(self.oldest.unwrap_or(time).min(time));
        self.page_is_empty = false;
    }

    pub(crate) fn keep(&mut self, event: Event) {
        let key = (event.created_at.as_secs(), event.id);
        // Or there would be a gap before it.
        if self.is_partial && self.events.last_key_value().is_some_and(|(newest, _)| key > *newest) {
            return;
        }
        self.bytes += size(&event);
        self.bytes -= self.events.insert(key, event).as_ref().map_or(0, size);
        while self.events.len() > MAX_EVENTS || self.bytes > MAX_BYTES {
            self.bytes -= self.events.pop_last().map_or(0, |(_, newest)| size(&newest));
            self.is_partial = true;
        }
    }

    /// A page has ended. This is the `until` of the next, unless there is no more.
    ///
    /// Relays differ on whether `until` includes its second, and a page may end in the middle of one. So it asks up to the
    /// second after the oldest, then up to that, and then up to the one before.
    pub(crate) fn next_page(&mut self) -> Option<u64> {
        let oldest = self.oldest.filter(|_| !std::mem::replace(&mut self.page_is_empty, true))?;
        self.fruitless = if self.asked_at.replace(oldest) == Some(oldest) { self.fruitless + 1 } else { 0 };
        oldest.saturating_add(1).checked_sub(self.fruitless).filter(|until| self.fruitless < 3 && *until >= self.since)
    }

    /// The events, oldest first; and if they are not all, the time from which to go on.
    pub(crate) fn finish(self) -> (impl Iterator<Item = Event>, Option<u64>) {
        let newest = self.events.last_key_value().map(|((time, _), _)| *time).filter(|_| self.is_partial);
        // One second that fills all the room is given up.
        (self.events.into_values(), newest.map(|time| time.max(self.since + 1)))
    }
}

#[cfg(test)]
mod tests {
    use nostr_sdk::{EventBuilder, Keys, Timestamp};

    use super::*;

    fn events(times: impl IntoIterator<Item = u64>, text_bytes: usize) -> Vec<Event> {
        let keys = Keys::parse(&"01".repeat(32)).unwrap();
        let note = |(number, time)| {
            let text = format!("{number:05}{}", " ".repeat(text_bytes));
            EventBuilder::text_note(text).custom_created_at(Timestamp::from_secs(time)).sign_with_keys(&keys).unwrap()
        };
        times.into_iter().enumerate().map(note).collect()
    }

    /// How many of `stored` arrive, from a relay that gives `cap` at a time.
    fn fetched(stored: &[Event], cap: usize, includes_until: bool) -> usize {
        let (mut all, mut since) = (std::collections::BTreeSet::new(), Some(100));
        while let Some(from) = since {
            let (mut catch_up, mut until) = (CatchUp::since(from), Some(u64::MAX - 1));
            while let Some(end) = until {
                let matches = |it: &&Event| (from..end + u64::from(includes_until)).contains(&it.created_at.as_secs());
                for event in stored.iter().rev().filter(matches).take(cap) {
                    catch_up.saw(event.created_at.as_secs());
                    catch_up.keep(event.clone());
                }
                until = catch_up.next_page();
            }
            let (events, rest) = catch_up.finish();
            all.extend(events.map(|event| event.id));
            since = rest;
        }
        all.len()
    }

    #[test]
    fn every_event_comes_past_any_cap_and_either_kind_of_until() {
        let stored = events((0..60).map(|number| 100 + number / 3 + number / 30 * 50), 0);
        for (cap, includes_until) in [3, 4, 5, 7, 100].into_iter().flat_map(|cap| [(cap, true), (cap, false)]) {
            assert_eq!(fetched(&stored, cap, includes_until), 60, "{cap}, {includes_until}");
        }
    }

    #[test]
    fn a_second_that_is_fuller_than_a_page_hides_nothing_before_it() {
        assert_eq!(fetched(&events([100, 101, 105, 105, 105, 105, 105], 0), 3, true), 5);
    }

    #[test]
    fn a_backlog_that_is_larger_than_its_room_comes_in_rounds() {
        assert_eq!(fetched(&events(100..112, MAX_BYTES / 8), 5, true), 12);
    }
}
