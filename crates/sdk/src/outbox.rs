//! What the adapter submitted and the node has not yet judged. It outlives connections.

use std::collections::{BTreeMap, VecDeque};

use switchyard_plugin_protocol::{Ack, AckOutcome, Credit, PluginFrame};
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use crate::Verdict;

/// An `inbound` or a `checkpoint`.
pub(crate) struct Submission {
    pub(crate) frame: PluginFrame,
    pub(crate) verdict: oneshot::Sender<Verdict>,
    pub(crate) _places: Option<OwnedSemaphorePermit>,
}

impl Submission {
    fn bytes(&self) -> u64 {
        match &self.frame {
            PluginFrame::Inbound(message) => message.credit_bytes() as u64,
            _ => 0,
        }
    }
}

#[derive(Default)]
pub(crate) struct Outbox {
    emergency: Queue,
    ordinary: Queue,
    last_seq: u64,
}

/// The submissions that share one allowance of credit.
#[derive(Default)]
struct Queue {
    waiting: VecDeque<Submission>,
    written: BTreeMap<u64, Submission>,
    written_bytes: u64,
}

impl Queue {
    fn len(&self) -> usize {
        self.waiting.len() + self.written.len()
    }

    fn is_within(&self, credit: Credit) -> bool {
        self.written.len() < credit.messages as usize && self.written_bytes < credit.bytes
    }

    fn remove(&mut self, seq: u64) -> Option<Submission> {
        self.written.remove(&seq).inspect(|submission| self.written_bytes -= submission.bytes())
    }

    fn take_written(&mut self) -> impl DoubleEndedIterator<Item = Submission> + use<> {
        self.written_bytes = 0;
        std::mem::take(&mut self.written).into_values()
    }
}

impl Outbox {
    pub(crate) fn len(&self) -> usize {
        self.emergency.len() + self.ordinary.len()
    }

    pub(crate) fn push(&mut self, mut submission: Submission) {
        match &mut submission.frame {
            PluginFrame::Inbound(message) if message.is_emergency() => {
                // It overtakes, so its cursor would claim messages that the node has not seen.
                if self.ordinary.len() > 0 {
                    message.cursor = None;
                }
                self.emergency.waiting.push_back(submission);
            }
            _ => self.ordinary.waiting.push_back(submission),
        }
    }

    /// The next frame that `credit` allows, numbered and counted as written.
    pub(crate) fn next(&mut self, credit: Option<Credit>) -> Option<(u64, &PluginFrame)> {
        let queue = if self.emergency.waiting.is_empty() { &mut self.ordinary } else { &mut self.emergency };
        if credit.is_some_and(|credit| !queue.is_within(credit)) {
            return None;
        }
        let mut submission = queue.waiting.pop_front()?;
        self.last_seq += 1;
        match &mut submission.frame {
            PluginFrame::Inbound(message) => message.seq = Some(self.last_seq),
            PluginFrame::Checkpoint { seq, .. } => *seq = self.last_seq,
            _ => {}
        }
        queue.written_bytes += submission.bytes();
        Some((self.last_seq, &queue.written.entry(self.last_seq).or_insert(submission).frame))
    }

    pub(crate) fn acknowledge(&mut self, Ack { seq, outcome, message_id, reason, detail }: Ack) {
        let verdict = match outcome {
            AckOutcome::Accepted => Verdict::Accepted { message_id },
            AckOutcome::Duplicate => Verdict::Duplicate { message_id },
            AckOutcome::Refused => Verdict::Refused { reason: reason.unwrap_or_default(), detail, message_id },
        };
        self.resolve(seq, verdict);
    }

    pub(crate) fn resolve(&mut self, seq: u64, verdict: Verdict) {
        if let Some(submission) = self.ordinary.remove(seq).or_else(|| self.emergency.remove(seq)) {
            submission.verdict.send(verdict).ok();
        }
    }

    /// For a node that acknowledges nothing, written is the most that can be known.
    pub(crate) fn resolve_written(&mut self) {
        for submission in self.emergency.take_written().chain(self.ordinary.take_written()) {
            submission.verdict.send(Verdict::Unconfirmed).ok();
        }
    }

    /// Starts over on a new connection, in the first order.
    pub(crate) fn rewind(&mut self) {
        for queue in [&mut self.emergency, &mut self.ordinary] {
            queue.take_written().rev().for_each(|submission| queue.waiting.push_front(submission));
        }
    }
}
