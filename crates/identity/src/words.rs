//! All that the node says. Nothing here starts with `/`, so no gateway takes an answer for a command, and nothing
//! repeats what a user typed but a name that has been checked.

use serde::{Deserialize, Serialize};
use switchyard_model::ChatCommand;

use crate::{
    books::{Declined, Proof},
    limits::{CODE_LIFETIME, MAX_ANSWER_BYTES},
    name::NameError,
};

/// A network's name is cut to this in a challenge, so that the warning always fits.
const MAX_NETWORK_BYTES: usize = 12;

pub(crate) const CONFIRMATION: &str = "This account is now linked. Send /unlink to undo that.";

/// What came of `/link` or `/unlink`. It names nobody, so it can be stored for a repeat of the command.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum LinkOutcome {
    Usage,
    NotAuthenticated,
    NetworkNotLinkable,
    BadName(NameError),
    Declined(Declined),
    Requested,
    Proof(Proof),
    Unlinked { had_any: bool },
}

impl LinkOutcome {
    /// Whether the sender had a link or a challenge. Outside a route's chats, nobody else is answered.
    pub(crate) fn was_expected(self) -> bool {
        matches!(self, Self::Unlinked { had_any: true })
            || matches!(self, Self::Proof(proof) if proof != Proof::Unexpected)
    }

    pub(crate) fn text(self) -> String {
        match self {
            Self::Usage => "Send /link NETWORK ID NAME, then /link CODE from that account. Send /unlink to undo it.",
            Self::NotAuthenticated => "This network does not prove who sent that, so it cannot link or unlink.",
            Self::NetworkNotLinkable => "That network cannot be linked here.",
            Self::BadName(error) => return format!("Choose another name: {error}."),
            Self::Declined(Declined::SameIdentity) => "An account cannot be linked with itself.",
            Self::Declined(Declined::NameTaken) | Self::Proof(Proof::NameTaken) => {
                "That name is taken. Start again with another."
            }
            Self::Declined(Declined::Full) => "This node takes no more links.",
            Self::Declined(Declined::TooOften(_)) => "Too many link requests. Try again in an hour.",
            Self::Requested => "If that account can be reached, it gets a code. Send /link CODE from there.",
            Self::Proof(Proof::Unexpected | Proof::Wrong) => "That code is wrong or has expired.",
            Self::Proof(Proof::AwaitsOtherSide) => "Code accepted. The other account must send its own.",
            Self::Proof(Proof::Linked) => "Linked.",
            Self::Unlinked { .. } => "You have no link now, and none is waiting.",
        }
        .to_owned()
    }
}

/// Of the other side it gives only the network.
pub(crate) fn challenge(other_network: &str, name: &str, code: &str) -> String {
    let network = &other_network[..other_network.floor_char_boundary(MAX_NETWORK_BYTES)];
    let minutes = CODE_LIFETIME.as_secs() / 60;
    format!(
        "Link with an account on {network}, both shown as \"{name}\"? Only if it is yours, send /link {code} in {minutes} min."
    )
}

pub(crate) fn help(commands: impl Fn(ChatCommand) -> bool) -> String {
    let usage = |command: &ChatCommand| match command {
        ChatCommand::Link => "/link NETWORK ID NAME, /unlink".to_owned(),
        other => format!("/{}", other.as_str()),
    };
    let listed: Vec<_> = ChatCommand::ALL.iter().filter(|command| commands(**command)).map(usage).collect();
    format!("Commands: {}", listed.join(", "))
}

pub(crate) fn status(is_held: bool, networks_up: usize, networks: usize) -> String {
    let state = if is_held { "holding messages" } else { "running" };
    format!("The bridge is {state}. Networks up: {networks_up} of {networks}.")
}

/// Each route comes with the protocols that it leads to.
pub(crate) fn routes(routes: &[(&str, Vec<&str>)]) -> String {
    let each: Vec<_> = routes.iter().map(|(name, protocols)| format!("{name} to {}", protocols.join(", "))).collect();
    shortened(format!("Routes from here: {}.", each.join("; ")))
}

/// How a sender appears at the far end.
pub(crate) enum Appearance {
    Untagged,
    Anonymous,
    Alias(String),
    /// In the mode `linked`: a link's name, or else the alias.
    Linked(String),
}

impl Appearance {
    /// For the sender alone.
    pub(crate) fn in_private(&self, route: &str) -> Option<String> {
        match self {
            Self::Untagged | Self::Anonymous => None,
            Self::Alias(name) | Self::Linked(name) => Some(shortened(format!("You appear as {name} on {route}."))),
        }
    }

    /// The same for everybody in a chat, since they all see who asked.
    pub(crate) fn in_public(&self) -> &'static str {
        match self {
            Self::Untagged => "Your messages cross with no name.",
            Self::Anonymous => "You appear only as a user of this network.",
            Self::Alias(_) => "You appear under an alias. Saying it here would tie it to you.",
            Self::Linked(_) => {
                "You appear under your link's name, or else an alias. Saying it here would tie it to you."
            }
        }
    }
}

fn shortened(mut text: String) -> String {
    if text.len() > MAX_ANSWER_BYTES {
        text.truncate(text.floor_char_boundary(MAX_ANSWER_BYTES - '…'.len_utf8()));
        text.push('…');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_of_each_answer_fits_a_radio_and_is_no_command() {
        let long = "é".repeat(200);
        for text in [
            challenge(&"n".repeat(63), &"é".repeat(24), "123456"),
            help(|_| true),
            status(true, 1000, 1000),
            routes(&[(&long, vec!["mqtt"])]),
            Appearance::Alias("A".repeat(25)).in_private(&long).unwrap(),
            Appearance::Linked(String::new()).in_public().to_owned(),
            LinkOutcome::Usage.text(),
            LinkOutcome::BadName(NameError::Characters).text(),
        ] {
            assert!(text.len() <= MAX_ANSWER_BYTES && !text.starts_with('/'), "{} bytes: {text}", text.len());
        }
    }
}
