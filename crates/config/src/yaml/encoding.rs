use granit_parser::Event;

use super::{
    Fatal,
    builder::{is_json, parser},
};
use crate::{Diagnostic, Position};

/// Reads UTF-8 or UTF-16, with or without a byte order mark.
pub(crate) fn decode(file: &str, bytes: &[u8]) -> Result<String, Fatal> {
    let (text, whole) = match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(bytes, u16::from_be_bytes),
        _ => utf8(bytes),
    };
    // The parser would take a NUL for the end of the file, and drop the rest in silence.
    if let Some((before, _)) = text.split_once('\0') {
        let remedy = "save it as UTF-8 text; if it was, it is damaged, so restore it";
        return Err(Diagnostic::of_file(file, "the file holds a NUL byte", remedy).at(end_of(before)).into());
    }
    if !whole {
        let message = "the text is neither UTF-8 nor UTF-16";
        return Err(Diagnostic::of_file(file, message, "save the file as UTF-8").at(end_of(&text)).into());
    }
    // Files that were joined with `cat` have a mark at the start of each part.
    Ok(text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n"))
}

/// As [`utf16`]. A file in some code page is whole too, if only its comments depend on which.
fn utf8(bytes: &[u8]) -> (String, bool) {
    let (text, valid) = (String::from_utf8_lossy(bytes), bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid()));
    if valid.len() == bytes.len() || is_garbled_only_in_comments(&text) {
        return (text.into_owned(), true);
    }
    (valid.to_owned(), false)
}

/// A syntax error is left to be reported.
fn is_garbled_only_in_comments(text: &str) -> bool {
    let is_garbled = |event: &Event<'_>| matches!(event, Event::Scalar { value, .. } if value.contains('\u{fffd}'));
    !is_json(text) && !parser(text).map_while(Result::ok).any(|(event, _)| is_garbled(&event))
}

/// JSON lets some characters stand in a string that the parser takes only as escapes.
pub(super) fn escape_for_yaml(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            '\u{7f}'..='\u{9f}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                escaped += &format!("\\u{:04x}", u32::from(c))
            }
            _ => escaped.push(c),
        }
    }
    escaped
}

/// The text up to its first fault, and whether that is all of it.
fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> (String, bool) {
    let (pairs, odd) = bytes.as_chunks();
    let text: String = char::decode_utf16(pairs.iter().copied().map(unit)).map_while(Result::ok).collect();
    let whole = odd.is_empty() && text.encode_utf16().count() == pairs.len();
    (text, whole)
}

fn end_of(text: &str) -> Position {
    let last_line = text.rsplit('\n').next().unwrap_or_default();
    Position { line: text.matches('\n').count() + 1, column: last_line.chars().count() + 1 }
}
