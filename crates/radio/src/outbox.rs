//! The sends that an adapter has open. They go one after another, except that an emergency passes.

use std::time::Duration;

use switchyard_sdk::{Delivery, Outcome};
use tokio::time::Instant;

pub struct Job<S> {
    pub delivery: Delivery,
    /// When it is to be transmitted, or given up.
    pub due: Instant,
    /// What it has taken of the air so far.
    pub used: Duration,
    /// The radio has done its part, and only an answer is awaited, so others may go.
    pub stands_aside: bool,
    pub state: S,
}

/// Dropping it hands its jobs back to the node.
pub struct Outbox<S>(Vec<Job<S>>);

impl<S> Default for Outbox<S> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<S> Outbox<S> {
    pub fn push(&mut self, delivery: Delivery, state: S) {
        self.0.push(Job { delivery, due: Instant::now(), used: Duration::ZERO, stands_aside: false, state });
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The job to attend to next and when, on a radio that is free at `free_at`.
    pub fn next(&self, free_at: Instant) -> Option<(usize, Instant)> {
        let jobs = || self.0.iter().enumerate();
        let first =
            |is_emergency| jobs().find(|(_, job)| job.delivery.is_emergency() == is_emergency && !job.stands_aside);
        let earliest = free_at.max(Instant::now());
        [true, false]
            .into_iter()
            .filter_map(first)
            .chain(jobs().filter(|(_, job)| job.stands_aside))
            .map(|(index, job)| (index, job.due.max(earliest)))
            .min_by_key(|it| it.1)
    }

    pub fn get_mut(&mut self, index: usize) -> Option<&mut Job<S>> {
        self.0.get_mut(index)
    }

    pub fn position(&self, is_wanted: impl Fn(&Job<S>) -> bool) -> Option<usize> {
        self.0.iter().position(is_wanted)
    }

    /// The later parts of a text that failed share its fate, or they would arrive before it.
    pub fn finish(&mut self, index: usize, outcome: &Outcome) {
        let Some(Job { delivery, .. }) = self.0.get(index) else { return };
        let (corr, to) = (delivery.corr, (delivery.message_id.clone(), delivery.endpoint.clone()));
        let is_broken = delivery.part.is_some() && !outcome.is_delivered();
        let is_over = |Job { delivery, .. }: &mut Job<S>| {
            delivery.corr == corr || (is_broken && (&delivery.message_id, &delivery.endpoint) == (&to.0, &to.1))
        };
        self.0.extract_if(index.., is_over).for_each(|job| job.delivery.finish(outcome.clone().on_air(job.used)));
    }

    /// Hands back what has not been transmitted.
    pub fn return_unsent(&mut self) {
        for job in self.0.extract_if(.., |job| job.used.is_zero()) {
            job.delivery.finish(Outcome::unavailable("the adapter did not begin it").on_air(Duration::ZERO));
        }
    }

    /// Ends what has been transmitted with what is known of it. Sending it again would repeat it.
    pub fn give_up_waiting(&mut self, outcome: impl Fn(&Job<S>) -> Outcome) {
        self.return_unsent();
        for job in self.0.drain(..) {
            let outcome = outcome(&job).on_air(job.used);
            job.delivery.finish(outcome);
        }
    }
}
