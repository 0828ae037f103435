//! The digests of signals that have passed, each until it expires. No I/O.

use std::collections::BTreeSet;

use jiff::Timestamp;
use switchyard_store::Digest;

/// More than the default rates let live at once. Beyond it a repeat may pass, which its recipient then refuses.
const MAX_DIGESTS: usize = 1 << 18;

/// A digest covers its signal's expiry, so one signal is always one entry.
#[derive(Default)]
pub(crate) struct Seen(BTreeSet<(i64, Digest)>);

impl Seen {
    pub(crate) fn has(&self, digest: Digest, expires_at: Timestamp) -> bool {
        self.0.contains(&(expires_at.as_millisecond(), digest))
    }

    pub(crate) fn note(&mut self, digest: Digest, expires_at: Timestamp, now: Timestamp) {
        self.forget(now);
        self.0.insert((expires_at.as_millisecond(), digest));
    }

    pub(crate) fn forget(&mut self, now: Timestamp) {
        while self.0.len() >= MAX_DIGESTS || self.0.first().is_some_and(|(until, _)| *until < now.as_millisecond()) {
            self.0.pop_first();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_is_kept_until_its_expiry_and_no_longer() {
        let (mut seen, at) = (Seen::default(), |second| Timestamp::from_second(second).unwrap());
        seen.note([1; 16], at(30), at(0));
        seen.note([2; 16], at(120), at(30));
        assert!(seen.has([1; 16], at(30)));
        seen.forget(at(31));
        assert!(!seen.has([1; 16], at(30)) && seen.has([2; 16], at(120)));
    }
}
