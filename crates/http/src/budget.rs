//! Memory that requests share.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use axum::body::Bytes;
use axum::{
    http::header,
    response::{IntoResponse, Response},
};
use serde::Serialize;

use crate::{
    limits::{BUDGET_BYTES, FREE_BYTES},
    problem::{Problem, Result},
};

#[derive(Clone, Default)]
pub(crate) struct Budget {
    spent: Arc<AtomicUsize>,
}

/// One request's part of a budget, given back when it is dropped.
pub(crate) struct Charge {
    budget: Budget,
    bytes: usize,
}

impl Budget {
    pub(crate) fn charge(&self) -> Charge {
        Charge { budget: self.clone(), bytes: 0 }
    }

    pub(crate) fn is_overspent(&self) -> bool {
        self.spent.load(Ordering::Relaxed) > BUDGET_BYTES
    }

    /// Before an answer that may be large is put together.
    pub(crate) fn require_room(&self) -> Result<()> {
        if self.is_overspent() {
            return Err(Problem::busy("too many large answers wait for their readers; try again later"));
        }
        Ok(())
    }

    /// An answer that counts against the budget until the client has taken it or has gone.
    pub(crate) fn hold(&self, answer: Vec<u8>) -> Bytes {
        self.hold_with(answer, ())
    }

    /// The same, as a response in JSON.
    pub(crate) fn hold_json(&self, answer: &impl Serialize) -> Result<Response> {
        let json = serde_json::to_vec(answer).map_err(Problem::internal)?;
        Ok(([(header::CONTENT_TYPE, "application/json")], self.hold(json)).into_response())
    }

    /// As [`Self::hold`], and `guard` is kept as long.
    pub(crate) fn hold_with(&self, answer: Vec<u8>, guard: impl Send + 'static) -> Bytes {
        let mut charge = self.charge();
        charge.add(answer.len());
        Bytes::from_owner(Held { answer, _guards: (charge, guard) })
    }
}

impl Charge {
    /// Whether the request may go on.
    pub(crate) fn add(&mut self, bytes: usize) -> bool {
        let before = self.counted();
        self.bytes += bytes;
        self.budget.spent.fetch_add(self.counted() - before, Ordering::Relaxed);
        self.counted() == 0 || !self.budget.is_overspent()
    }

    fn counted(&self) -> usize {
        self.bytes.saturating_sub(FREE_BYTES)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.budget.spent.fetch_sub(self.counted(), Ordering::Relaxed);
    }
}

struct Held<G> {
    answer: Vec<u8>,
    _guards: (Charge, G),
}

impl<G> AsRef<[u8]> for Held<G> {
    fn as_ref(&self) -> &[u8] {
        &self.answer
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spent_budget_stops_only_large_requests_and_only_while_it_is_spent() {
        let budget = Budget::default();
        let mut hog = budget.charge();
        assert!(hog.add(BUDGET_BYTES + FREE_BYTES));
        assert!(budget.charge().add(FREE_BYTES));
        assert!(!budget.charge().add(FREE_BYTES + 1));
        drop(hog);
        assert!(budget.charge().add(BUDGET_BYTES));
    }
}
