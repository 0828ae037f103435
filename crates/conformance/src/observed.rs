//! What the standing rules saw, over all trials.

use std::collections::BTreeMap;

use crate::topic::{Finding, Topic};

pub(crate) const NO_INBOUND: &str = "no message came in; send some on the adapter's network during the test";

#[derive(Default)]
pub(crate) struct Observed {
    /// The first of each.
    pub(crate) faults: BTreeMap<Topic, String>,
    /// How many frames each rule was applied to.
    counts: BTreeMap<Topic, u64>,
}

impl Observed {
    pub(crate) fn fault(&mut self, topic: Topic, detail: impl Into<String>) {
        self.faults.entry(topic).or_insert_with(|| detail.into());
    }

    pub(crate) fn judge(&mut self, topic: Topic, fault: Option<String>) {
        *self.counts.entry(topic).or_default() += 1;
        if let Some(detail) = fault {
            self.fault(topic, detail);
        }
    }

    pub(crate) fn count(&self, topic: Topic) -> u64 {
        self.counts.get(&topic).copied().unwrap_or_default()
    }

    pub(crate) fn merge(&mut self, other: Self) {
        other.faults.into_iter().for_each(|(topic, detail)| self.fault(topic, detail));
        other.counts.into_iter().for_each(|(topic, count)| *self.counts.entry(topic).or_default() += count);
    }

    /// The finding of a rule that was not broken. One that had nothing to judge has not passed.
    pub(crate) fn summary(&self, topic: Topic) -> Finding {
        match (topic, self.count(topic)) {
            (Topic::Attach, _) => Finding::pass("it connected to RELAYFABRIC_SOCKET"),
            (Topic::Inbound | Topic::Credit, 0) => Finding::skip(NO_INBOUND),
            (Topic::Checkpoints, 0) => Finding::skip("it wrote no cursor or checkpoint"),
            (_, 0) => Finding::skip("it sent nothing to judge"),
            (Topic::Credit, count) => Finding::pass(format!("{count} submission(s), each within the credit")),
            (Topic::Results, count) => Finding::pass(format!("{count} result(s), each consistent")),
            (Topic::Frames, count) => Finding::pass(format!("{count} frame(s), each well formed and agreed")),
            (_, count) => Finding::pass(format!("{count} seen, each within the limits")),
        }
    }
}
