//! The checks, and what each takes for granted.

use std::fmt;

use switchyard_plugin_protocol::{Hello, extension};

use crate::{Check, Error, Verdict};

macro_rules! topics {
    ($($topic:ident = $name:literal,)+) => {
        /// In the order of the report.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) enum Topic {
            $($topic,)+
        }

        impl Topic {
            pub(crate) const ALL: [Self; [$($name),+].len()] = [$(Self::$topic),+];
        }

        impl fmt::Display for Topic {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self {
                    $(Self::$topic => $name,)+
                })
            }
        }
    };
}

topics! {
    Attach = "attach",
    Hello = "hello",
    Frames = "frames",
    Send = "send",
    UnknownKeys = "unknown-keys",
    Burst = "burst",
    MaxPayload = "max-payload",
    Attachments = "attachments",
    Direct = "direct",
    Inbound = "inbound",
    Ping = "ping",
    Shutdown = "shutdown",
    Terminate = "terminate",
    Disconnect = "disconnect",
    Refusal = "refusal",
    PlainV1 = "plain-v1",
    UnknownFrames = "unknown-frames",
    Ack = "ack",
    Credit = "credit",
    Results = "results",
    Repeat = "repeat",
    Health = "health",
    Envelope = "envelope",
    Parts = "parts",
    Replies = "replies",
    Checkpoints = "checkpoints",
    Standby = "standby",
    LeaseExpiry = "lease-expiry",
    Drain = "drain",
}

impl Topic {
    /// Why the check does not apply to an adapter that says `hello`.
    pub(crate) fn not_offered_by(self, hello: &Hello) -> Option<String> {
        let needed = match self {
            Self::PlainV1 | Self::UnknownFrames if hello.extensions.is_empty() => {
                return Some("it offers no extension".to_owned());
            }
            Self::Ack => extension::ACK,
            Self::Credit => extension::CREDIT,
            Self::Results | Self::Repeat => extension::RESULTS,
            Self::Health => extension::HEALTH,
            Self::Envelope | Self::Parts | Self::Replies => extension::ENVELOPE,
            Self::Checkpoints => extension::CHECKPOINTS,
            Self::Standby | Self::LeaseExpiry | Self::Drain => extension::LEASE,
            _ => return None,
        };
        (!hello.extensions.iter().any(|name| name == needed)).then(|| format!("it does not offer `{needed}`"))
    }

    /// The checks after whose failure this one would only fail for the same cause.
    pub(crate) fn prerequisites(self) -> impl Iterator<Item = Self> {
        std::iter::successors(self.prerequisite(), |topic| topic.prerequisite())
    }

    fn prerequisite(self) -> Option<Self> {
        Some(match self {
            Self::Attach => return None,
            Self::Hello => Self::Attach,
            Self::Frames | Self::Health | Self::Refusal | Self::Standby => Self::Hello,
            Self::Send | Self::Inbound | Self::Ping | Self::Checkpoints => Self::Health,
            Self::Shutdown | Self::Terminate | Self::Disconnect | Self::LeaseExpiry => Self::Health,
            Self::UnknownFrames => Self::Ping,
            Self::UnknownKeys | Self::Burst | Self::MaxPayload | Self::Attachments | Self::PlainV1 => Self::Send,
            Self::Ack | Self::Credit | Self::Results | Self::Repeat | Self::Envelope | Self::Drain => Self::Send,
            Self::Direct | Self::Parts | Self::Replies => Self::Send,
        })
    }
}

/// Why a scenario did not pass.
pub(crate) enum Stop {
    Fail(String),
    Skip(String),
    /// Another check failed on the way to this one.
    Blocked(Topic, String),
    Error(Error),
}

impl Stop {
    /// Lays a failure at another check's door.
    pub(crate) fn blame(self, topic: Topic) -> Self {
        match self {
            Self::Fail(detail) => Self::Blocked(topic, detail),
            other => other,
        }
    }
}

pub(crate) fn fail<T>(detail: impl Into<String>) -> Result<T, Stop> {
    Err(Stop::Fail(detail.into()))
}

pub(crate) fn skip<T>(detail: impl Into<String>) -> Result<T, Stop> {
    Err(Stop::Skip(detail.into()))
}

#[derive(Clone)]
pub(crate) struct Finding {
    pub(crate) verdict: Verdict,
    detail: String,
}

impl Finding {
    pub(crate) fn pass(detail: impl Into<String>) -> Self {
        Self { verdict: Verdict::Pass, detail: detail.into() }
    }

    pub(crate) fn fail(detail: impl Into<String>) -> Self {
        Self { verdict: Verdict::Fail, detail: detail.into() }
    }

    pub(crate) fn skip(detail: impl Into<String>) -> Self {
        Self { verdict: Verdict::Skip, detail: detail.into() }
    }

    pub(crate) fn of(self, topic: Topic) -> Check {
        Check { name: topic.to_string(), verdict: self.verdict, detail: self.detail }
    }
}

/// The adapter's own words, short and safe to print.
pub(crate) fn quoted(text: &str) -> String {
    format!("{:?}", &text[..text.floor_char_boundary(160)])
}
