//! What the adapter needs of a Signal client. Only `signal_cli` knows which one that is.

use std::time::Duration;

use switchyard_sdk::Attachment;

pub(crate) trait Backend: Send + Sync {
    type Subscription: Subscription;

    /// Signal hands messages over, and forgets them, only while this lives.
    fn subscribe(&self) -> impl Future<Output = Result<Self::Subscription, Unusable>> + Send;

    /// The ids of the groups that the account is a member of.
    fn groups(&self) -> impl Future<Output = Result<Vec<String>, Unusable>> + Send;

    /// `None` if it was not downloaded, or has more than `max_bytes`.
    fn file(&self, id: &str, max_bytes: u64) -> impl Future<Output = Result<Option<Vec<u8>>, Unusable>> + Send;

    /// The file is no longer needed.
    fn discard_file(&self, id: &str) -> impl Future<Output = ()> + Send;

    fn send(&self, to: &Conversation, act: Act<'_>) -> impl Future<Output = Result<Sent, SendError>> + Send;
}

pub(crate) trait Subscription: Send {
    /// `None` after [`stop`](Self::stop), once all that was on its way has come. Cancelling it loses nothing.
    fn next(&mut self) -> impl Future<Output = Result<Option<Event>, Unusable>> + Send;

    fn stop(&mut self) -> impl Future<Output = Result<(), Unusable>> + Send;
}

/// Why the backend cannot be used, for operators.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Unusable(pub(crate) String);

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Conversation {
    Group(String),
    /// A UUID or a phone number.
    Person(String),
}

/// A message is known by its author and its time.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct MessageRef {
    /// `None` is the account itself, or in an [`Event`], the sender.
    pub(crate) author: Option<String>,
    pub(crate) timestamp: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Event {
    Message(Box<Message>),
    /// The messages that we sent at these times have reached a device.
    Receipt {
        timestamps: Vec<u64>,
    },
    Undecryptable {
        is_untrusted: bool,
    },
    Malformed,
    /// Typing, stories, calls, and the like, with the ids of any files that the client has kept for it.
    Other {
        downloads: Vec<String>,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Message {
    pub(crate) sender: String,
    pub(crate) sender_number: Option<String>,
    pub(crate) group: Option<String>,
    pub(crate) timestamp: u64,
    pub(crate) purpose: Purpose,
    pub(crate) text: String,
    /// Each is a start and a length in UTF-16 units.
    pub(crate) mentions: Vec<(usize, usize)>,
    pub(crate) files: Vec<File>,
    /// The ids of those, and of every other file that the client has kept for it, such as a thumbnail.
    pub(crate) downloads: Vec<String>,
    pub(crate) disappears_after: Option<Duration>,
    pub(crate) is_view_once: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Purpose {
    Say {
        quoting: Option<MessageRef>,
    },
    /// The text is the emoji.
    React {
        to: MessageRef,
        is_removal: bool,
    },
    Edit(MessageRef),
    Delete(MessageRef),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct File {
    pub(crate) id: String,
    pub(crate) name: Option<String>,
    pub(crate) mime: String,
    pub(crate) size: Option<u64>,
}

pub(crate) struct Act<'a> {
    pub(crate) purpose: Purpose,
    pub(crate) text: &'a str,
    pub(crate) files: &'a [Attachment],
}

/// At least one recipient has it, or there are none.
pub(crate) struct Sent {
    pub(crate) timestamp: u64,
    pub(crate) recipients: usize,
    pub(crate) failures: Vec<Failure>,
}

/// Why one recipient does not have a message.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Failure {
    Unregistered,
    Untrusted,
    /// A `challenge` asks for a captcha.
    RateLimited {
        wait: Option<Duration>,
        challenge: Option<String>,
    },
    Network,
}

pub(crate) enum SendError {
    /// It was not begun.
    Unusable(Unusable),
    Nobody(Vec<Failure>),
    UnknownGroup,
    Invalid,
    /// Some copies may have gone out.
    Unknown {
        is_rate_limited: bool,
    },
}
