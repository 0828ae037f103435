//! A run is one line's deliveries from when none is open until none is again. Once one goes back to the queue so does
//! the rest of its run, at either end of the link, and none passes it.

use std::{
    collections::{HashMap, hash_map::Entry},
    hash::Hash,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use switchyard_model::DeliveryId;

pub(super) struct Run {
    pub(super) number: u64,
    is_stopped: AtomicBool,
}

impl Run {
    pub(super) fn stop(&self) {
        self.is_stopped.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.is_stopped.load(Ordering::Relaxed)
    }
}

/// It follows the lane's events in their order, so a new run starts from the true head of its queue.
pub(super) struct Runs<Line> {
    /// Each with how many of its deliveries are open.
    current: HashMap<Line, (Arc<Run>, usize)>,
    open: HashMap<DeliveryId, Line>,
}

impl<Line: Clone + Eq + Hash> Runs<Line> {
    pub(super) fn new() -> Self {
        Self { current: HashMap::new(), open: HashMap::new() }
    }

    pub(super) fn join(&mut self, line: &Line, id: DeliveryId, new_number: impl FnOnce() -> u64) -> Arc<Run> {
        self.settle(id);
        self.open.insert(id, line.clone());
        let start = || (Arc::new(Run { number: new_number(), is_stopped: AtomicBool::new(false) }), 0);
        let (run, open) = self.current.entry(line.clone()).or_insert_with(start);
        *open += 1;
        run.clone()
    }

    pub(super) fn settle(&mut self, id: DeliveryId) {
        if let Some(Entry::Occupied(mut run)) = self.open.remove(&id).map(|line| self.current.entry(line)) {
            run.get_mut().1 -= 1;
            if run.get().1 == 0 {
                run.remove();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stopped_run_lasts_until_all_of_it_is_back_in_the_queue_and_stops_no_other_line() {
        let (mut runs, [one, two, other]) = (Runs::new(), [1, 2, 3].map(DeliveryId));
        runs.join(&"a", one, || 7).stop();
        assert!(runs.join(&"a", two, || 8).is_stopped());
        assert!(!runs.join(&"b", other, || 9).is_stopped());

        runs.settle(one);
        assert_eq!(runs.join(&"a", one, || 10).number, 7);
        [one, two, two].into_iter().for_each(|id| runs.settle(id));
        let next = runs.join(&"a", one, || 11);
        assert_eq!((next.number, next.is_stopped()), (11, false));
    }
}
