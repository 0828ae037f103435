//! Making a stranger's text safe to show, and telling what it looks like.

use std::{borrow::Cow, sync::LazyLock};

use regex::Regex;
use unicode_segmentation::UnicodeSegmentation;

#[expect(clippy::expect_used, reason = "the patterns are constants, and tests compile them")]
pub(crate) fn built_in(pattern: &str) -> Regex {
    Regex::new(pattern).expect("valid pattern")
}

static INVISIBLE: LazyLock<Regex> = LazyLock::new(|| built_in(r"[\p{Default_Ignorable_Code_Point}\p{Cf}\p{M}]"));

/// Even the mere marks go: between two of them, a bracket is drawn as its opposite.
fn steers_layout(c: char) -> bool {
    matches!(c, '\u{61C}' | '\u{200E}' | '\u{200F}' | '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{206F}')
        || matches!(c, '\u{FFF9}'..='\u{FFFB}')
}

fn is_unusual_break(c: char) -> bool {
    matches!(c, '\r' | '\u{B}' | '\u{C}' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// `text` with each line break as `\n`, and without bidirectional characters or any other control but the tab.
pub(crate) fn neutralise(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| (c.is_control() && !matches!(c, '\n' | '\t')) || is_unusual_break(c) || steers_layout(c);
    // With no early exit, this compiles to vector instructions.
    let is_plain = text.bytes().fold(true, |plain, byte| plain & (matches!(byte, b' '..=b'~') | (byte == b'\n')));
    if is_plain || !text.contains(is_unsafe) {
        return text.into();
    }
    // JSON allows these in a string, where it does not allow a line feed.
    let breaks_json = text.contains(['\u{85}', '\u{2028}', '\u{2029}'])
        && text.trim_start().starts_with(['{', '['])
        && serde_json::from_str::<serde_json::Value>(text).is_ok();
    let (mut safe, mut chars) = (String::with_capacity(text.len()), text.chars().peekable());
    while let Some(c) = chars.next() {
        match c {
            '\r' if chars.peek() == Some(&'\n') => {}
            c if is_unusual_break(c) => safe.push(if breaks_json { ' ' } else { '\n' }),
            c if is_unsafe(c) => {}
            c => safe.push(c),
        }
    }
    safe.into()
}

/// The same, on one line.
pub(crate) fn one_line(text: &str) -> String {
    neutralise(text).replace(['\n', '\t'], " ")
}

/// `text` without the characters that take no room, combining marks among them.
pub(crate) fn without_invisibles(text: &str) -> Cow<'_, str> {
    if text.is_ascii() { text.into() } else { INVISIBLE.replace_all(text, "") }
}

/// The ASCII character that `c` can be mistaken for, or else `c`.
pub(crate) fn look_alike(c: char) -> char {
    let nth = |first: u8, offset: u32| char::from(first + offset as u8);
    match c {
        c if c.is_whitespace() => ' ',
        c if c.is_ascii() => c,
        // The blank braille pattern and the Hangul fillers.
        '\u{2800}' | '\u{115F}' | '\u{1160}' | '\u{3164}' | '\u{FFA0}' => ' ',
        '\u{FF01}'..='\u{FF5E}' => nth(b'!', u32::from(c) - 0xFF01),
        '⁅' | '⌈' | '⌊' | '⎡' | '⎢' | '⎣' | '❲' | '⟦' | '⟬' | '⦋' | '⦍' | '⦏' | '⦗' | '⸢' | '⸤' | '⹕' | '⹗' => {
            '['
        }
        '⁆' | '⌉' | '⌋' | '⎤' | '⎥' | '⎦' | '❳' | '⟧' | '⟭' | '⦌' | '⦎' | '⦐' | '⦘' | '⸣' | '⸥' | '⹖' | '⹘' => {
            ']'
        }
        '【' | '〔' | '〖' | '〘' | '〚' | '﹇' | '﹝' => '[',
        '】' | '〕' | '〗' | '〙' | '〛' | '﹈' | '﹞' => ']',
        '\u{2010}'..='\u{2015}' | '˗' | '⁃' | '−' | '─' | '﹘' | '﹣' => '-',
        '˸' | '։' | '׃' | '∶' | '꞉' | '︓' | '﹕' => ':',
        '˂' | '‹' | '〈' | '⟨' | '﹤' => '<',
        '˃' | '›' | '〉' | '⟩' | '﹥' => '>',
        // The mathematical alphabets.
        '\u{1D400}'..='\u{1D6A3}' => match (u32::from(c) - 0x1D400) % 52 {
            upper @ 0..26 => nth(b'A', upper),
            lower => nth(b'a', lower - 26),
        },
        // Cyrillic and Greek, as far as they can spell hex digits or `User`.
        'А' | 'Α' => 'A',
        'В' | 'Β' => 'B',
        'С' | 'Ϲ' => 'C',
        'Е' | 'Ε' => 'E',
        'Ϝ' => 'F',
        'І' | 'Ι' => 'I',
        'О' | 'Ο' => 'O',
        'Ս' | '∪' => 'U',
        'а' => 'a',
        'с' => 'c',
        'ԁ' => 'd',
        'е' => 'e',
        'г' => 'r',
        'ѕ' => 's',
        'З' => '3',
        c if c.is_numeric() => '0',
        c => c,
    }
}

/// A line as the eye takes it: look-alikes as ASCII, runs of blanks as one space, and nothing that is invisible.
pub(crate) fn skeleton(line: &str) -> impl Iterator<Item = char> {
    let mut follows_space = false;
    line.chars()
        .map(look_alike)
        .filter(|&c| c.is_ascii() || !INVISIBLE.is_match(c.encode_utf8(&mut [0; 4])))
        .filter(move |&c| !(std::mem::replace(&mut follows_space, c == ' ') && c == ' '))
}

/// The longest start of `text` that is whole graphemes and has at most `bytes`.
pub(crate) fn whole_graphemes(text: &str, bytes: usize) -> &str {
    let ends = text.grapheme_indices(true).map(|(start, grapheme)| start + grapheme.len());
    &text[..ends.take_while(|&end| end <= bytes).last().unwrap_or(0)]
}
