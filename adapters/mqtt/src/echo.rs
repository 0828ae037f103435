//! Our own publishes, which a 3.1.1 broker hands back to us with nothing to tell them by but their content.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use tokio::time::Instant;

use crate::message::Digest;

/// A publish that the broker silently denied never returns, and must not hide somebody's equal message for long.
const LIFETIME: Duration = Duration::from_secs(60);
const MAX_EXPECTED: usize = 1 << 16;
/// As many as fit one checkpoint.
const MAX_SAVED: usize = 480;

/// Each publish explains one arrival, so a sensor that repeats what we said is still heard.
#[derive(Default)]
pub(crate) struct Echoes {
    by_age: BTreeMap<u64, (Digest, Instant)>,
    by_digest: BTreeSet<(Digest, u64)>,
    serial: u64,
}

impl Echoes {
    pub(crate) fn expect(&mut self, digest: Digest, now: Instant) {
        if self.by_age.len() >= MAX_EXPECTED {
            self.forget_oldest();
        }
        self.serial += 1;
        self.by_age.insert(self.serial, (digest, now));
        self.by_digest.insert((digest, self.serial));
    }

    /// Whether one was expected. It no longer is.
    pub(crate) fn take(&mut self, digest: Digest) -> bool {
        let Some(&(_, serial)) = self.by_digest.range((digest, 0)..=(digest, u64::MAX)).next() else { return false };
        self.by_age.remove(&serial);
        self.by_digest.remove(&(digest, serial))
    }

    pub(crate) fn expire(&mut self, now: Instant) {
        while self.by_age.first_key_value().is_some_and(|(_, (_, since))| now.duration_since(*since) > LIFETIME) {
            self.forget_oldest();
        }
    }

    /// The newest, for whichever process resumes the session.
    pub(crate) fn save(&self) -> Option<String> {
        let digests = self.by_age.values().rev().take(MAX_SAVED).map(|(digest, _)| format!("{digest:x} "));
        Some(digests.collect::<String>()).filter(|saved| !saved.is_empty())
    }

    pub(crate) fn restore(saved: &str, now: Instant) -> Self {
        let mut echoes = Self::default();
        let digests = saved.split_whitespace().rev().filter_map(|digest| Digest::from_str_radix(digest, 16).ok());
        digests.for_each(|digest| echoes.expect(digest, now));
        echoes
    }

    /// No echo can arrive while there is no connection, so that time does not count.
    pub(crate) fn renew(&mut self, now: Instant) {
        self.by_age.values_mut().for_each(|(_, since)| *since = now);
    }

    fn forget_oldest(&mut self) {
        if let Some((serial, (digest, _))) = self.by_age.pop_first() {
            self.by_digest.remove(&(digest, serial));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_publish_explains_one_arrival_for_a_while_and_across_a_restart() {
        let (mut echoes, now) = (Echoes::default(), Instant::now());
        [1, 1, 2].into_iter().for_each(|digest| echoes.expect(digest, now));
        let mut echoes = Echoes::restore(&echoes.save().unwrap(), now);
        assert_eq!([1, 3, 1, 1].map(|digest| echoes.take(digest)), [true, false, true, false]);
        echoes.expire(now + 2 * LIFETIME);
        assert_eq!((echoes.take(2), echoes.save()), (false, None));
    }

    #[test]
    fn stays_bounded() {
        let (mut echoes, now) = (Echoes::default(), Instant::now());
        (0..=MAX_EXPECTED as u128).for_each(|number| echoes.expect(Digest::MAX - number, now));
        assert_eq!((echoes.by_age.len(), echoes.by_digest.len()), (MAX_EXPECTED, MAX_EXPECTED));
        assert!(echoes.save().unwrap().len() <= switchyard_sdk::MAX_CHECKPOINT_VALUE_BYTES);
    }
}
