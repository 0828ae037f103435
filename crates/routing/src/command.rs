//! Telling a chat command from a message.

use switchyard_model::ChatCommand;

use crate::text::{neutralise, without_invisibles};

/// A text that starts with a command.
pub struct Spoken {
    /// What a route lists to have it answered.
    pub command: ChatCommand,
    /// `/unlink`, which belongs to `link`.
    pub is_unlink: bool,
    pub arguments: String,
}

fn takes_no_room(c: char) -> bool {
    !c.is_ascii() && without_invisibles(c.encode_utf8(&mut [0; 4])).is_empty()
}

impl Spoken {
    /// In any case, and as a destination would show it: what looks like a command there must not have been relayed.
    pub fn of(body: &str) -> Option<Self> {
        let start = body.trim_start_matches(|c: char| c.is_whitespace() || c.is_control() || takes_no_room(c));
        let text = neutralise(start.strip_prefix('/')?);
        let end = text.find(|c: char| !c.is_ascii_alphabetic() && !takes_no_room(c)).unwrap_or(text.len());
        let (word, rest) = text.split_at(end);
        let word = without_invisibles(word).to_ascii_lowercase();
        let is_unlink = word == "unlink";
        let command = if is_unlink { ChatCommand::Link } else { word.parse().ok()? };
        // A link's arguments name a person or hold a code, so a slip of the thumb must not publish them.
        let arguments = match rest.chars().next() {
            None => rest,
            Some(c) if c.is_whitespace() => rest,
            Some('0'..='9') if command == ChatCommand::Link => rest,
            Some(':') if command == ChatCommand::Link => &rest[1..],
            Some('@') if command == ChatCommand::Link => rest.trim_start_matches(|c: char| !c.is_whitespace()),
            Some(_) => return None,
        };
        Some(Self { command, is_unlink, arguments: arguments.trim().to_owned() })
    }

    /// Whether its only argument is a verification code.
    pub(crate) fn is_code(&self) -> bool {
        !self.arguments.is_empty() && self.arguments.bytes().all(|byte| byte.is_ascii_digit())
    }
}
