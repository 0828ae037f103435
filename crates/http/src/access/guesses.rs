//! The limit on wrong tokens. No I/O.
//!
//! An address that is over it still gets in with a token that has worked from there, so that a guesser behind the same
//! proxy cannot shut out a running adapter.

use std::{
    collections::{HashMap, VecDeque},
    time::{Duration, Instant},
};

const WINDOW: Duration = Duration::from_secs(60);
/// Different ones in a window. To repeat one is no guess.
const MAX_WRONG: usize = 10;
/// New tokens that are being looked up count as wrong until they prove right, and many adapters may start together.
const MAX_UNSETTLED: usize = 256;
const MAX_PROVEN: usize = 1024;
const MAX_SOURCES: usize = 4096;

#[derive(Default)]
struct Source {
    /// Keyed hashes, oldest first.
    tried: VecDeque<(Instant, u64, Standing)>,
    proven: VecDeque<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Unsettled,
    Wrong,
}

#[derive(Default)]
pub(crate) struct Guesses(HashMap<u128, Source>);

impl Guesses {
    /// Whether a token may be looked up. The error is how long to wait.
    pub(super) fn begin(&mut self, source: u128, token: u64, now: Instant) -> Result<(), Duration> {
        if self.0.len() >= MAX_SOURCES && !self.0.contains_key(&source) {
            self.make_room();
        }
        let Source { tried, proven } = self.0.entry(source).or_default();
        while tried.pop_front_if(|(at, ..)| now >= *at + WINDOW).is_some() {}
        if proven.contains(&token) || tried.iter().any(|(_, earlier, _)| *earlier == token) {
            return Ok(());
        }
        let wrong = tried.iter().filter(|(.., standing)| *standing == Standing::Wrong).count();
        match tried.front() {
            Some((oldest, ..)) if wrong >= MAX_WRONG || tried.len() >= MAX_UNSETTLED => Err(*oldest + WINDOW - now),
            _ => {
                tried.push_back((now, token, Standing::Unsettled));
                Ok(())
            }
        }
    }

    /// `is_right` is `None` if the store could not tell.
    pub(super) fn settle(&mut self, source: u128, token: u64, is_right: Option<bool>) {
        let Some(Source { tried, proven }) = self.0.get_mut(&source) else { return };
        match is_right {
            Some(false) => tried
                .iter_mut()
                .filter(|(_, it, _)| *it == token)
                .for_each(|(.., standing)| *standing = Standing::Wrong),
            _ => tried.retain(|(_, it, _)| *it != token),
        }
        if is_right == Some(true) && !proven.contains(&token) {
            proven.truncate(MAX_PROVEN - 1);
            proven.push_front(token);
        }
    }

    /// Strangers go first, and of those the one that has been quiet for longest.
    fn make_room(&mut self) {
        let least = self.0.iter().min_by_key(|(_, it)| (!it.proven.is_empty(), it.tried.back().map(|(at, ..)| *at)));
        if let Some(source) = least.map(|(source, _)| *source) {
            self.0.remove(&source);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn guessing_shuts_out_only_new_tokens_from_that_address_and_only_for_a_minute() {
        let (mut guesses, start) = (Guesses::default(), Instant::now());
        let mut attempt = |source, token, is_right, secs| {
            let outcome = guesses.begin(source, token, start + Duration::from_secs(secs));
            outcome.map(|()| guesses.settle(source, token, Some(is_right)))
        };
        assert_eq!(attempt(1, 777, true, 0), Ok(()));
        assert!((0..100).all(|_| attempt(1, 0, false, 0).is_ok()));
        assert!((1..10).all(|token| attempt(1, token, false, 0).is_ok()));
        assert_eq!(attempt(1, 888, true, 20), Err(Duration::from_secs(40)));
        assert_eq!([attempt(1, 777, true, 20), attempt(2, 888, true, 20), attempt(1, 888, true, 60)], [Ok(()); 3]);
    }
}
