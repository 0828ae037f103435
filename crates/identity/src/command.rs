//! What a chat command asks for.

use switchyard_engine::Person;
use switchyard_model::{ChatCommand, limits::MAX_NATIVE_REF_BYTES};
use switchyard_routing::Spoken;

use crate::limits::CODE_DIGITS;

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Command<'a> {
    Help,
    Status,
    Who,
    Routes,
    /// `/link NETWORK ID [NAME]`.
    Request {
        target: Person,
        name: Option<&'a str>,
    },
    /// `/link CODE`.
    Code(&'a str),
    /// `/link` with anything else.
    LinkUsage,
    /// An identity has one link at most, so a network after it changes nothing.
    Unlink,
}

fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim();
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

pub(crate) fn is_native_ref(text: &str) -> bool {
    (1..=MAX_NATIVE_REF_BYTES).contains(&text.len()) && !text.contains(char::is_control)
}

impl<'a> Command<'a> {
    pub(crate) fn of(spoken: &'a Spoken) -> Self {
        match spoken.command {
            ChatCommand::Help => Self::Help,
            ChatCommand::Status => Self::Status,
            ChatCommand::Who => Self::Who,
            ChatCommand::Routes => Self::Routes,
            ChatCommand::Link if spoken.is_unlink => Self::Unlink,
            ChatCommand::Link => Self::link(&spoken.arguments),
        }
    }

    fn link(arguments: &'a str) -> Self {
        if arguments.len() == CODE_DIGITS && arguments.bytes().all(|byte| byte.is_ascii_digit()) {
            return Self::Code(arguments);
        }
        let (adapter, rest) = first_word(arguments);
        let (native_ref, name) = first_word(rest);
        if !is_native_ref(native_ref) {
            return Self::LinkUsage;
        }
        let target = Person { adapter: adapter.to_owned(), native_ref: native_ref.to_owned() };
        Self::Request { target, name: Some(name).filter(|name| !name.is_empty()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_each_form() {
        let request = |name| {
            let target = Person { adapter: "signal".to_owned(), native_ref: "alice.42".to_owned() };
            Some(Command::Request { target, name })
        };
        for (body, command) in [
            (" /HELP me\n", Some(Command::Help)),
            ("/link signal alice.42", request(None)),
            ("/link  signal\talice.42  Mary Ann ", request(Some("Mary Ann"))),
            ("/Link 012345\n", Some(Command::Code("012345"))),
            ("/link 12345", Some(Command::LinkUsage)),
            ("/link012345", Some(Command::Code("012345"))),
            ("/link@bot signal alice.42", request(None)),
            ("/link", Some(Command::LinkUsage)),
            ("/unlink signal", Some(Command::Unlink)),
            ("/linked", None),
            ("link", None),
        ] {
            assert!(Spoken::of(body).as_ref().map(Command::of) == command, "{body:?}");
        }
    }
}
