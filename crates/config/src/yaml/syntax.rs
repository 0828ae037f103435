use granit_parser::{ErrorKind, ScanError};

use crate::limits::MAX_DEPTH;

pub(super) const USE_QUOTES: &str = "put the value in single quotes";

pub(super) const SLASHES: (&str, &str) = ("'//' does not start a comment", "start it with '#'");
pub(super) const FALSE_SPACE: (&str, &str) = (
    "a colon here or on the line before is followed by a character that only looks like a space",
    "type the space again, or quote a value that really holds it",
);
pub(super) const FALSE_QUOTES: (&str, &str) = (
    "these quotes are typographic ones, which YAML keeps as part of the text",
    "type straight quotes instead, or around a value that really holds these",
);

/// A word processor or a chat program curls the quotes that are typed in it.
pub(super) fn has_false_quotes(text: &str) -> bool {
    let is_curly = |c| matches!(c, '\u{2018}'..='\u{201f}' | '«' | '»');
    text.starts_with(is_curly) && text.ends_with(is_curly)
}

/// Text that is copied from a web page often has a no-break space after its keys.
pub(super) fn has_false_space(text: &str) -> bool {
    text.split_once(':').is_some_and(|(_, rest)| rest.starts_with(|c: char| c.is_whitespace() && !c.is_ascii()))
}

pub(super) fn too_deep() -> (String, &'static str) {
    (format!("values are nested more than {MAX_DEPTH} deep"), "flatten them")
}

/// A message and a remedy. Neither quotes the line, which may hold a secret.
pub(super) fn explain(error: &ScanError, text: &str) -> (String, &'static str) {
    // A line that is no `key: value` runs on into the next, and the parser stumbles only there.
    let mut lines = text.lines().skip(error.marker().line().saturating_sub(2));
    let before = if error.marker().line() > 1 { lines.next().unwrap_or_default() } else { "" };
    let line = lines.next().unwrap_or_default();
    let nearby = |is_odd: fn(&str) -> bool| [before, line].into_iter().map(str::trim_start).any(is_odd);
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
        _ if nearby(|line| line.starts_with("```")) => {
            ("a Markdown fence is no part of the file", "remove the ``` lines")
        }
        _ if nearby(|line| line.starts_with("//")) => SLASHES,
        _ if nearby(has_false_space) => FALSE_SPACE,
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
