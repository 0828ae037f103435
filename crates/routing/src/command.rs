//! Telling a chat command from a message.

use switchyard_model::{ChatCommand, Envelope};

/// The command that a message starts with, in any case. `/unlink` belongs to `link`.
pub(crate) fn command_in(envelope: &Envelope) -> Option<ChatCommand> {
    let word = envelope.body.trim_start().strip_prefix('/')?.split(char::is_whitespace).next()?;
    if word.eq_ignore_ascii_case("unlink") {
        return Some(ChatCommand::Link);
    }
    ChatCommand::ALL.iter().copied().find(|command| word.eq_ignore_ascii_case(command.as_str()))
}

/// Whether a command's only argument is a verification code.
pub(crate) fn is_code(envelope: &Envelope) -> bool {
    let mut arguments = envelope.body.split_whitespace().skip(1);
    arguments.next().is_some_and(|code| code.bytes().all(|byte| byte.is_ascii_digit())) && arguments.next().is_none()
}
