//! What the broker has handed us and the node has not yet taken. It outlives connections.
//!
//! We never stop reading from the broker, since the acknowledgements that let a full node empty come the same way.
//! When the backlog is full the inbox closes instead: it leaves later messages unacknowledged, and once it is empty we
//! connect again, which is the only thing that makes a broker send them again.

use std::collections::{HashMap, VecDeque};

use switchyard_sdk::Inbound;
use tokio::time::Instant;

use crate::{
    client::{Arrival, Ticket},
    config::Settings,
    echo::Echoes,
    message::{Digest, Message},
};

const MAX_BACKLOG_BYTES: usize = 64 << 20;
/// Half, so that a flood at QoS 0 leaves room for what the broker expects us to keep.
const MAX_QOS_0_BACKLOG_BYTES: usize = MAX_BACKLOG_BYTES / 2;
/// The most that the node takes in one message.
const MAX_PAYLOAD_BYTES: usize = 15 << 20;

/// What did not reach the node, since the process started.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Counts {
    pub(crate) dropped_oversize: u64,
    pub(crate) dropped_qos_0: u64,
    pub(crate) ignored_retained: u64,
    pub(crate) ignored_stray: u64,
    pub(crate) ignored_echo: u64,
}

/// Without a message it is only to be acknowledged, in its turn.
struct Waiting {
    ticket: Option<Ticket>,
    redelivered: bool,
    message: Option<Message>,
}

impl Waiting {
    fn bytes(&self) -> usize {
        self.message.as_ref().map_or(size_of::<Self>(), Message::bytes)
    }
}

/// What we made of a message whose acknowledgement has not been written. The broker keeps its packet id until then,
/// so the same id and content on the next connection is certainly the same message.
#[derive(Clone, Copy)]
struct Taken {
    digest: Digest,
    /// `None` for an echo.
    id: Option<u128>,
}

#[derive(Default)]
pub(crate) struct Inbox {
    pub(crate) echoes: Echoes,
    pub(crate) counts: Counts,
    backlog: VecDeque<Waiting>,
    backlog_bytes: usize,
    unacknowledged: HashMap<u16, Taken>,
    closed: bool,
}

impl Inbox {
    /// Starts on a new connection.
    pub(crate) fn open(&mut self, session_present: bool, now: Instant) {
        if session_present {
            self.leave_to_broker();
        } else {
            // The broker has forgotten the backlog, so ours is the only copy.
            self.backlog.iter_mut().for_each(|waiting| waiting.ticket = None);
            self.forget_session();
        }
        self.echoes.renew(now);
        self.closed = false;
    }

    /// For when the session is gone, or another process has used it.
    pub(crate) fn forget_session(&mut self) {
        self.unacknowledged.clear();
    }

    /// Takes nothing more, and keeps only what the broker will not send again.
    pub(crate) fn drain(&mut self) {
        self.closed = true;
        self.leave_to_broker();
    }

    fn leave_to_broker(&mut self) {
        self.backlog.retain(|waiting| waiting.ticket.is_none());
        self.backlog_bytes = self.backlog.iter().map(Waiting::bytes).sum();
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed
    }

    pub(crate) fn len(&self) -> usize {
        self.backlog.len()
    }

    pub(crate) fn push(&mut self, arrival: Arrival, settings: &Settings) {
        let Arrival { ticket, redelivered, retained, message } = arrival;
        if ticket.is_none() && (self.closed || self.backlog_bytes >= MAX_QOS_0_BACKLOG_BYTES) {
            self.counts.dropped_qos_0 += 1;
            return;
        }
        self.closed |= self.backlog_bytes >= MAX_BACKLOG_BYTES;
        if self.closed {
            return;
        }
        let passed_over = if retained {
            Some(&mut self.counts.ignored_retained)
        } else if !settings.subscribes_to(&message.topic) {
            Some(&mut self.counts.ignored_stray)
        } else if message.payload.len() > MAX_PAYLOAD_BYTES {
            Some(&mut self.counts.dropped_oversize)
        } else {
            None
        };
        let message = passed_over.map(|count| *count += 1).is_none().then_some(message);
        let waiting = Waiting { ticket, redelivered, message };
        self.backlog_bytes += waiting.bytes();
        self.backlog.push_back(waiting);
    }

    /// The size of what [`pop`](Self::pop) would give.
    pub(crate) fn next_bytes(&self) -> Option<usize> {
        self.backlog.front().map(Waiting::bytes)
    }

    /// The oldest arrival: what to acknowledge, and what the node must commit before that.
    pub(crate) fn pop(&mut self) -> (Option<Ticket>, Option<Inbound>) {
        let Some(waiting) = self.backlog.pop_front() else { return (None, None) };
        self.backlog_bytes -= waiting.bytes();
        let Waiting { ticket, redelivered, message } = waiting;
        let earlier = ticket.and_then(|ticket| self.unacknowledged.remove(&ticket.packet_id));
        let Some(message) = message else { return (ticket, None) };
        let digest = message.digest();
        let taken = earlier.filter(|earlier| redelivered && earlier.digest == digest).unwrap_or_else(|| {
            let is_echo = self.echoes.take(digest);
            self.counts.ignored_echo += u64::from(is_echo);
            Taken { digest, id: (!is_echo).then(rand::random) }
        });
        self.unacknowledged.extend(ticket.map(|ticket| (ticket.packet_id, taken)));
        (ticket, taken.id.map(|id| message.into_inbound(id)))
    }

    /// The broker may now reuse this packet id.
    pub(crate) fn acknowledged(&mut self, packet_id: u16) {
        self.unacknowledged.remove(&packet_id);
    }

    /// An echo may be waiting in the backlog, or behind it at the broker.
    pub(crate) fn expire_echoes(&mut self, now: Instant) {
        if self.backlog.is_empty() && !self.closed {
            self.echoes.expire(now);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::config::tests::settings;

    fn push(inbox: &mut Inbox, packet_id: Option<u16>, redelivered: bool, payload: &[u8]) {
        let ticket = packet_id.map(|packet_id| Ticket { packet_id, qos_2: false });
        let message = Message { topic: "in".into(), payload: payload.into(), ..Message::default() };
        let settings = settings("mqtt", json!({"broker": "mqtt://localhost", "topics": ["in"]}));
        inbox.push(Arrival { ticket, redelivered, retained: false, message }, &settings);
    }

    fn id_of(inbox: &mut Inbox, redelivered: bool, payload: &[u8]) -> String {
        push(inbox, Some(1), redelivered, payload);
        inbox.pop().1.unwrap().id.unwrap()
    }

    #[test]
    fn only_a_certain_redelivery_keeps_its_id() {
        type Between = fn(&mut Inbox);
        let cases: [(Between, bool, &[u8], bool); 5] = [
            (|inbox| inbox.open(true, Instant::now()), true, b"ok", true),
            (|inbox| inbox.open(true, Instant::now()), false, b"ok", false),
            (|inbox| inbox.open(true, Instant::now()), true, b"other", false),
            (|inbox| inbox.open(false, Instant::now()), true, b"ok", false),
            (|inbox| inbox.acknowledged(1), true, b"ok", false),
        ];
        for (case, (between, redelivered, payload, same)) in cases.into_iter().enumerate() {
            let mut inbox = Inbox::default();
            let first = id_of(&mut inbox, false, b"ok");
            between(&mut inbox);
            assert_eq!(id_of(&mut inbox, redelivered, payload) == first, same, "case {case}");
        }
    }

    #[test]
    fn a_reconnect_keeps_what_the_broker_will_not_send_again() {
        for (session_present, kept) in [(true, vec!["qos 0"]), (false, vec!["qos 1", "qos 0"])] {
            let mut inbox = Inbox::default();
            push(&mut inbox, Some(1), false, b"qos 1");
            push(&mut inbox, None, false, b"qos 0");
            inbox.open(session_present, Instant::now());
            for body in kept {
                let (ticket, inbound) = inbox.pop();
                assert_eq!((ticket, inbound.unwrap().body.as_str()), (None, body));
            }
            assert_eq!((inbox.len(), inbox.backlog_bytes), (0, 0));
        }
    }

    #[test]
    fn a_full_backlog_sheds_qos_0_first_and_then_stays_closed_to_keep_the_order() {
        let (mut inbox, large) = (Inbox::default(), vec![0; 8 << 20]);
        (0..5).for_each(|_| push(&mut inbox, None, false, &large));
        assert_eq!((inbox.len(), inbox.counts.dropped_qos_0, inbox.is_closed()), (4, 1, false));
        (1..=5).for_each(|packet_id| push(&mut inbox, Some(packet_id), false, &large));
        assert_eq!((inbox.len(), inbox.is_closed()), (8, true));
        inbox.pop();
        push(&mut inbox, Some(6), false, b"small");
        assert_eq!(inbox.len(), 7);
    }
}
