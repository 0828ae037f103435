//! The built-in filters. Each takes time linear in the text.

use std::{borrow::Cow, sync::LazyLock};

use regex::Regex;
use switchyard_model::{COMMAND_ADAPTER, ContentTrait, Endpoint, Envelope};

use crate::text::{built_in, neutralise, without_invisibles};

/// No script stacks more than a few marks on a letter.
static MALFORMED: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"[\u{FFFD}\p{Noncharacter_Code_Point}\u{202A}-\u{202E}\u{2066}-\u{2069}]|\p{M}{9}"));

static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    built_in(
        r"(?mx)
          ^[\ \t]*[/!][A-Za-z][A-Za-z0-9_@-]*(?:[\ \t]|\r?$)   # to a bot
        | ^[\ \t]*(?:\+\+\+[\ \t]*\r?$|AT[+&][A-Z])             # to a modem
        | (?-u:\b)(?:sudo\ +[a-z]|rm\ +-[A-Za-z]*[rRf]|mkfs\.|dd\ +if=)
        | \|\ *(?:ba|z)?sh(?-u:\b) | \$\([a-z] | \$\{jndi:      # to a shell or a logger",
    )
});

pub(crate) fn has_trait(envelope: &Envelope, destination: &Endpoint, wanted: ContentTrait) -> bool {
    let body = envelope.body.as_str();
    match wanted {
        ContentTrait::Binary => {
            !envelope.attachments.is_empty() || body.contains(|c: char| c.is_control() && !"\t\n\r".contains(c))
        }
        ContentTrait::MalformedUnicode => MALFORMED.is_match(body),
        // The node's own commands reach no other program.
        ContentTrait::DangerousCommand => destination.adapter() != COMMAND_ADAPTER && is_found(&COMMAND, body),
    }
}

/// Also in the text as it will be shown, or a character that is removed or takes no room would hide a word from its filter.
pub(crate) fn is_found(pattern: &Regex, body: &str) -> bool {
    let shown = neutralise(body);
    let is_in = |changed: &Cow<'_, str>| matches!(changed, Cow::Owned(text) if pattern.is_match(text));
    pattern.is_match(body) || is_in(&shown) || is_in(&without_invisibles(&shown))
}
