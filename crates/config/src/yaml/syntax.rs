use granit_parser::{ErrorKind, ScanError};

use crate::limits::MAX_DEPTH;

pub(super) const USE_QUOTES: &str = "put the value in single quotes";

pub(super) fn too_deep() -> (String, &'static str) {
    (format!("values are nested more than {MAX_DEPTH} deep"), "flatten them")
}

/// A message and a remedy. Neither quotes the line, which may hold a secret.
pub(super) fn explain(error: &ScanError, text: &str) -> (String, &'static str) {
    let line = text.lines().nth(error.marker().line().saturating_sub(1)).unwrap_or_default();
    let (message, remedy) = match error.kind() {
        ErrorKind::RecursionLimitExceeded => return too_deep(),
        ErrorKind::TabNotAllowed
        | ErrorKind::TabInBlockIndentation
        | ErrorKind::TabInIndentation
        | ErrorKind::TabInPlainScalar
        | ErrorKind::TabAtBlockScalarStart => ("YAML does not allow a tab here", "indent with spaces"),
        _ if line.chars().take_while(|c| c.is_whitespace()).any(|c| !" \t".contains(c)) => {
            ("the line is indented with a character that only looks like a space", "type the indentation again")
        }
        ErrorKind::UnknownAnchor => {
            ("no anchor has this name", "define it earlier in the same document, or quote a value that starts with '*'")
        }
        ErrorKind::UnexpectedCharacter { .. } => ("an unquoted value cannot start with this character", USE_QUOTES),
        ErrorKind::UnknownQuotedScalarEscape => ("a backslash in double quotes starts an escape", USE_QUOTES),
        ErrorKind::UnclosedQuotedScalar
        | ErrorKind::InvalidQuotedScalarIndent
        | ErrorKind::DocumentIndicatorInQuotedScalar => ("a quoted value does not end", "add the closing quote"),
        ErrorKind::MappingValueNotAllowed => {
            ("a key cannot start here", "line the key up with its neighbours, or quote a value that holds ': '")
        }
        ErrorKind::SimpleKeyExpected => ("a key and a colon are expected", "write `key: value`, with the space"),
        _ => {
            let remedy = "check the indentation, commas, quotes and brackets on this line and the one before";
            return (format!("bad syntax: {}", error.kind()), remedy);
        }
    };
    (message.to_owned(), remedy)
}
