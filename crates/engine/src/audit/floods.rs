//! Folds repeated denials together. No I/O.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use switchyard_api::Action;

use super::Deed;

const WINDOW: Duration = Duration::from_secs(60);
/// Kinds of denial in one window. All further ones of an action count as one kind.
const MAX_KINDS: usize = 32;
const SEVERAL: &str = "(several)";

struct Window {
    opened: Instant,
    /// The latest since the first, with their number.
    repeats: Option<Deed>,
}

#[derive(Default)]
pub(super) struct Floods(HashMap<(Action, String, String), Window>);

impl Floods {
    /// Gives the deed back if it is the first of its kind.
    pub(super) fn add(&mut self, mut deed: Deed, now: Instant) -> Option<Deed> {
        let kind = |deed: &Deed| (deed.action, deed.actor.clone(), deed.subject.clone());
        if self.0.len() >= MAX_KINDS && !self.0.contains_key(&kind(&deed)) {
            (deed.actor, deed.subject) = (SEVERAL.to_owned(), SEVERAL.to_owned());
        }
        let Some(window) = self.0.get_mut(&kind(&deed)) else {
            self.0.insert(kind(&deed), Window { opened: now, repeats: None });
            return Some(deed);
        };
        deed.count += window.repeats.as_ref().map_or(0, |earlier| earlier.count);
        window.repeats = Some(deed);
        None
    }

    /// The repeats of the windows that have ended.
    pub(super) fn close(&mut self, now: Instant) -> Vec<Deed> {
        self.0.extract_if(|_, window| now >= window.opened + WINDOW).filter_map(|(_, window)| window.repeats).collect()
    }

    /// The repeats so far. The windows stay open.
    pub(super) fn sum_up(&mut self) -> Vec<Deed> {
        self.0.values_mut().filter_map(|window| window.repeats.take()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_any_variety_makes_few_entries_that_count_all_of_it() {
        let (mut floods, start) = (Floods::default(), Instant::now());
        let deed = |number: u64| Deed::new("adapter:mqtt", Action::PolicyDenied, number % 500, "POLICY_DENIED");
        let mut entries: Vec<_> = (0..100_000).filter_map(|number| floods.add(deed(number), start)).collect();
        assert_eq!(floods.close(start + WINDOW / 2), []);
        entries.extend(floods.close(start + WINDOW));
        assert_eq!((entries.len(), entries.iter().map(|it| it.count).sum()), (2 * (MAX_KINDS + 1), 100_000));
        assert!(floods.add(deed(0), start + WINDOW).is_some());
    }
}
