//! Why a link ended.

use crate::MAX_FRAME_BYTES;

/// Why a link ended. On QUIC the peer is told the same words.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Closed {
    /// This side closed or finished the link, or dropped its receiver.
    #[error("this node closed the link{}", after_colon(.0))]
    ByUs(String),
    /// The reason is printable and short. It is empty if the peer gave none, as on Noise it cannot.
    #[error("the peer closed the link{}", after_colon(.0))]
    ByPeer(String),
    /// The peer announced a frame that is longer than this side takes.
    #[error("a frame of {declared} bytes is over the limit of {limit}")]
    Oversized { declared: usize, limit: usize },
    /// This side was given a frame that no peer takes.
    #[error("a frame of {0} bytes cannot be sent: the limit is {MAX_FRAME_BYTES}")]
    Unsendable(usize),
    #[error("the link protocol was broken: {0}")]
    Protocol(&'static str),
    /// The path is dead, or the peer does not read.
    #[error("writing made no progress for too long")]
    Stalled,
    /// The peer asks for answers faster than it reads them.
    #[error("too many control frames were left unread")]
    Backlog,
    /// The process at the other end is gone, or the packets now reach another router.
    #[error("the connection was reset from the other end")]
    Reset,
    #[error("the link timed out")]
    TimedOut,
    /// A Noise link is dialled again in place of rekeying.
    #[error("the link's keys reached the end of their life")]
    Expired,
    #[error("the link failed: {0}")]
    Failed(String),
}

impl Closed {
    pub fn is_oversized(&self) -> bool {
        matches!(self, Self::Oversized { .. })
    }
}

fn after_colon(reason: &str) -> String {
    if reason.is_empty() { String::new() } else { format!(": {reason}") }
}

/// Makes a peer's words fit for a log line or a status.
pub(crate) fn printable(text: &str) -> String {
    printable_within(text, 240)
}

/// Makes up to `max_chars` of a peer's words safe for a log or a terminal.
pub fn printable_within(text: &str, max_chars: usize) -> String {
    let is_plain = |c: char| c.is_ascii_graphic() || c.is_alphanumeric();
    text.chars().take(max_chars).map(|c| if is_plain(c) { c } else { ' ' }).collect()
}
