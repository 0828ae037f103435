//! The health and the gauges of an adapter whose parts can fail one by one.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use crate::{Health, Node};

/// Clones share one state, and the node is told of each change.
#[derive(Clone)]
pub struct Status {
    node: Node,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    is_up: bool,
    /// Shown after whatever is wrong.
    remark: Option<String>,
    problems: BTreeMap<String, String>,
    gauges: BTreeMap<&'static str, f64>,
}

impl Status {
    /// It starts as down, with `counters` at zero.
    pub fn new(node: &Node, counters: &[&'static str]) -> Self {
        let state = State { gauges: counters.iter().map(|name| (*name, 0.0)).collect(), ..State::default() };
        node.gauges(state.gauges.clone());
        Self { node: node.clone(), state: Arc::new(Mutex::new(state)) }
    }

    /// Whether anything at all can be sent.
    pub fn set_up(&self, is_up: bool) {
        let mut state = self.state();
        state.is_up = is_up;
        self.report(&state);
    }

    pub fn remark(&self, remark: String) {
        self.state().remark = Some(remark);
    }

    /// An adapter that is up is degraded while any `part` has a problem. Each change is logged once.
    pub fn set_problem(&self, part: &str, problem: Option<String>) {
        let mut state = self.state();
        if state.problems.get(part) == problem.as_ref() {
            return;
        }
        match problem {
            Some(problem) => {
                tracing::warn!("{part}: {problem}");
                state.problems.insert(part.to_owned(), problem);
            }
            None => {
                tracing::info!("{part} works again");
                state.problems.remove(part);
            }
        }
        self.report(&state);
    }

    pub fn count(&self, counter: &'static str) {
        let mut state = self.state();
        *state.gauges.entry(counter).or_default() += 1.0;
        self.node.gauges(state.gauges.clone());
    }

    pub fn set_gauge(&self, gauge: &'static str, value: f64) {
        let mut state = self.state();
        state.gauges.insert(gauge, value);
        self.node.gauges(state.gauges.clone());
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn report(&self, state: &State) {
        let problems = state.problems.iter().map(|(part, problem)| format!("{part}: {problem}"));
        let detail = problems.chain(state.remark.clone()).collect::<Vec<_>>().join("; ");
        let health = match (state.is_up, state.problems.is_empty()) {
            (true, true) => Health::Healthy,
            (true, false) => Health::Degraded,
            (false, _) => Health::Down,
        };
        self.node.report(health, Some(detail).filter(|detail| !detail.is_empty()), None);
    }
}
