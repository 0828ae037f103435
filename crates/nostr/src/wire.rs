//! What a relay says. Relays stretch NIP-01, so this takes an empty id and any extra element.

use std::fmt;

use nostr_sdk::Event;
use serde::Deserialize;
use serde_json::Value;

const MAX_EVENT_BYTES: usize = 128 << 10;

pub(crate) enum Said {
    /// The error is a counter's name.
    Event {
        subscription: String,
        event: Result<Box<Event>, &'static str>,
    },
    Ok {
        id: String,
        verdict: Result<(), Refusal>,
    },
    EndOfStored {
        subscription: String,
        is_all: bool,
    },
    Closed {
        subscription: String,
        why: Refusal,
    },
    Challenge(String),
    Other,
}

/// Why a relay does not have an event, the most hopeful first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Refusal {
    /// It may have it all the same.
    NoAnswer,
    Failed,
    RateLimited,
    NeedsAuth,
    Unreachable,
    Invalid,
    NeedsWork,
    Restricted,
    Blocked,
}

impl Refusal {
    fn of(text: &str) -> Self {
        match text.split(':').next().unwrap_or_default().trim() {
            "rate-limited" => Self::RateLimited,
            "auth-required" => Self::NeedsAuth,
            "pow" => Self::NeedsWork,
            "invalid" => Self::Invalid,
            "restricted" => Self::Restricted,
            "blocked" | "unsupported" => Self::Blocked,
            _ => Self::Failed,
        }
    }

    /// Some relays say `restricted` to a client that they do not know yet.
    pub(crate) fn may_want_auth(self) -> bool {
        matches!(self, Self::NeedsAuth | Self::Restricted)
    }
}

/// In our own words, since a relay's may quote a key or an event.
impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoAnswer => "no answer",
            Self::Failed => "an error of the relay's",
            Self::RateLimited => "a rate limit",
            Self::NeedsAuth => "authentication is required; see `auth_relays`",
            Self::Unreachable => "no connection",
            Self::Invalid => "it is called invalid",
            Self::NeedsWork => "too little proof of work; raise `pow_bits`",
            Self::Restricted => "access is restricted; see `auth_relays`",
            Self::Blocked => "it is blocked",
        })
    }
}

fn verified(event: &Value, frame_bytes: usize) -> Result<Box<Event>, &'static str> {
    if frame_bytes > MAX_EVENT_BYTES {
        return Err("oversize_events");
    }
    let event = Event::deserialize(event).map_err(|_| "malformed_events")?;
    event.verify().map_err(|_| "bad_signatures")?;
    Ok(Box::new(event))
}

impl Said {
    pub(crate) fn parse(frame: &str) -> Self {
        let said: Value = serde_json::from_str(frame).unwrap_or_default();
        let text = |index: usize| said[index].as_str().unwrap_or_default();
        match text(0) {
            "EVENT" => Self::Event { subscription: text(1).to_owned(), event: verified(&said[2], frame.len()) },
            "OK" => {
                // `mute` is for an ephemeral event that nobody was there to hear.
                let is_taken = said[2] == true || ["duplicate:", "mute:"].iter().any(|it| text(3).starts_with(it));
                Self::Ok { id: text(1).to_owned(), verdict: if is_taken { Ok(()) } else { Err(Refusal::of(text(3))) } }
            }
            "EOSE" => Self::EndOfStored { subscription: text(1).to_owned(), is_all: said[2][0] == "finish" },
            "CLOSED" => Self::Closed { subscription: text(1).to_owned(), why: Refusal::of(text(2)) },
            "AUTH" => Self::Challenge(text(1).to_owned()),
            _ => Self::Other,
        }
    }
}
