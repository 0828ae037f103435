use std::collections::BTreeMap;

use switchyard_plugin_protocol::{Cursor, MAX_CHECKPOINTS, PluginFrame};
use tokio::{sync::mpsc, time::Instant};

use super::tenure::Tenure;
use crate::{
    ledger::Ledger,
    node::{Command, Room},
    outbox::{Outbox, Submission},
};

/// What outlives a connection.
pub(crate) struct Memory {
    pub(super) outbox: Outbox,
    pub(super) ledger: Ledger,
    pub(super) checkpoints: BTreeMap<String, String>,
    pub(super) room: Room,
    pub(super) tenure: Tenure,
    pub(super) submits_on_standby: bool,
    pub(super) sender: mpsc::UnboundedSender<Command>,
    pub(super) commands: mpsc::UnboundedReceiver<Command>,
}

impl Memory {
    pub(crate) fn new(submits_on_standby: bool) -> Self {
        let (sender, commands) = mpsc::unbounded_channel();
        let (outbox, ledger, checkpoints, room, tenure) = Default::default();
        Self { outbox, ledger, checkpoints, room, tenure, submits_on_standby, sender, commands }
    }

    /// Takes in what the adapter said as its connection ended. A failure that the next connection heard of would be
    /// taken for the result of the node's new attempt.
    pub(crate) fn disconnect(&mut self, now: Instant) {
        while let Ok(command) = self.commands.try_recv() {
            match command {
                Command::Submit(submission) => self.submit(submission),
                Command::Answer(result) => self.ledger.answer(&result, now),
                Command::Report(_) | Command::Gauges(_) | Command::Release => {}
            }
        }
        self.outbox.rewind();
        self.ledger.disconnect();
        self.tenure.disconnect(now);
    }

    pub(crate) fn unacknowledged(&self) -> usize {
        self.outbox.len()
    }

    pub(super) fn submit(&mut self, submission: Submission) {
        self.note_checkpoint(&submission.frame);
        self.outbox.push(submission);
    }

    /// Keeps our own copy current, for a backend that is opened again under the same lease.
    fn note_checkpoint(&mut self, frame: &PluginFrame) {
        let (key, value) = match frame {
            PluginFrame::Checkpoint { key, value, .. } => (key, value.as_ref()),
            PluginFrame::Inbound(message) => match &message.cursor {
                Some(Cursor { key, value }) => (key, Some(value)),
                None => return,
            },
            _ => return,
        };
        self.checkpoints.remove(key);
        if let Some(value) = value.filter(|_| self.checkpoints.len() < MAX_CHECKPOINTS) {
            self.checkpoints.insert(key.clone(), value.clone());
        }
    }
}
