//! The plugin's messages that the SDK has no room for yet, and when to read more. No I/O and no clock.

use std::{collections::VecDeque, time::Duration};

use switchyard_sdk::Inbound;
use tokio::time::Instant;

/// For ordinary messages, and again for emergencies. The SDK holds 4,096 or 32 MiB of each besides.
const MAX_MESSAGES: usize = 8192;
const MAX_BYTES: usize = 16 << 20;
/// Longer than a router keeps a lane without its store, so that an outage costs no message.
const DEADLOCK_AFTER: Duration = Duration::from_secs(15);
/// Frames that are read at each tick of a deadlock.
const SHED_FRAMES: usize = 64;

#[derive(Default)]
pub(crate) struct Queue {
    messages: VecDeque<Inbound>,
    bytes: usize,
}

impl Queue {
    /// The size of the next message.
    pub(crate) fn peek(&self) -> Option<usize> {
        self.messages.front().map(size)
    }

    pub(crate) fn pop(&mut self) -> Option<Inbound> {
        self.messages.pop_front().inspect(|message| self.bytes -= size(message))
    }

    fn is_full(&self) -> bool {
        self.messages.len() >= MAX_MESSAGES || self.bytes >= MAX_BYTES
    }
}

/// Every key counts, because only the node refuses one that is too long.
fn size(message: &Inbound) -> usize {
    let Inbound { endpoint, sender, kind, priority, id, attachments, .. } = message;
    let names = attachments.iter().map(|file| size_of_val(file) + file.filename.len() + file.mime.len());
    let texts = [endpoint, sender, kind].into_iter().chain(priority).chain(id).map(String::len);
    message.credit_bytes() + names.chain(texts).sum::<usize>()
}

#[derive(Default)]
pub(crate) struct Backlog {
    pub(crate) ordinary: Queue,
    pub(crate) emergency: Queue,
    stuck_since: Option<Instant>,
    /// Frames that may be read although there is no room.
    shedding: usize,
    pub(crate) dropped: u64,
}

impl Backlog {
    pub(crate) fn len(&self) -> usize {
        self.ordinary.messages.len() + self.emergency.messages.len()
    }

    pub(crate) fn is_full(&self) -> bool {
        self.ordinary.is_full() || self.emergency.is_full()
    }

    pub(crate) fn may_read(&self) -> bool {
        !self.is_full() || self.shedding > 0
    }

    /// Keeps the keys of plain v1, and an `id`. With no room, which happens only in a deadlock, it is dropped.
    pub(crate) fn push(&mut self, message: Inbound) {
        let Inbound { endpoint, sender, kind, body, created_at, attachments, priority, id, .. } = message;
        let message =
            Inbound { endpoint, sender, kind, body, created_at, attachments, priority, id, ..Inbound::default() };
        self.shedding = self.shedding.saturating_sub(1);
        let is_emergency = message.is_emergency();
        let queue = if is_emergency { &mut self.emergency } else { &mut self.ordinary };
        if queue.is_full() {
            self.dropped += 1;
        } else {
            queue.bytes += size(&message);
            queue.messages.push_back(message);
        }
    }

    /// The node has taken a message, or nobody waits for a result.
    pub(crate) fn unstick(&mut self) {
        (self.stuck_since, self.shedding) = (None, 0);
    }

    /// A full node empties only through results, and those queue in the socket behind messages that it will not take.
    /// When that has lasted, messages are given up to get at them.
    pub(crate) fn tick(&mut self, node_awaits_result: bool, now: Instant) {
        if !(node_awaits_result && self.is_full()) {
            self.unstick();
        } else if now >= *self.stuck_since.get_or_insert(now) + DEADLOCK_AFTER {
            self.shedding = SHED_FRAMES;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn full() -> Backlog {
        let mut backlog = Backlog::default();
        while backlog.may_read() {
            backlog.push(Inbound::default());
        }
        backlog
    }

    #[test]
    fn is_bounded_by_count_and_by_the_bytes_of_any_key() {
        assert_eq!(full().len(), MAX_MESSAGES);
        let mut backlog = Backlog::default();
        backlog.push(Inbound { sender: "x".repeat(MAX_BYTES), ..Inbound::default() });
        assert!(!backlog.may_read());
        backlog.ordinary.pop();
        assert!(backlog.may_read());
    }

    #[test]
    fn sheds_only_when_a_result_has_been_stuck_and_spares_emergencies() {
        let (mut backlog, start) = (full(), Instant::now());
        for (awaited, periods, reads) in [(false, 0, false), (false, 9, false), (true, 10, false), (true, 11, true)] {
            backlog.tick(awaited, start + DEADLOCK_AFTER * periods);
            assert_eq!(backlog.may_read(), reads);
        }
        backlog.push(Inbound { priority: Some("emergency".into()), ..Inbound::default() });
        while backlog.may_read() {
            backlog.push(Inbound::default());
        }
        assert_eq!((backlog.len(), backlog.dropped), (MAX_MESSAGES + 1, SHED_FRAMES as u64 - 1));

        backlog.unstick();
        backlog.tick(true, start + DEADLOCK_AFTER * 12);
        assert!(!backlog.may_read());
    }
}
