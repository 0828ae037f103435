//! Fitting a text into a destination's limit, by cutting it or by splitting it into numbered parts.

use unicode_segmentation::UnicodeSegmentation;

use super::{
    ELLIPSIS,
    layout::Frame,
    tags::{Guard, QUOTE},
};
use crate::{echo::stacked_tags, text::whole_graphemes};

/// The most parts whose numbers have one digit.
const FEW_PARTS: usize = 9;

#[derive(Clone, Copy)]
pub(super) struct Text<'a> {
    pub(super) frame: &'a Frame,
    /// The line that says what it answers, or nothing. Only the first part has it.
    pub(super) answer: &'a str,
    /// Already defused, and with its notes.
    pub(super) body: &'a str,
    pub(super) guard: Guard<'a>,
}

/// Where a piece ends if the rest does not fit.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Break {
    AtWord,
    AtGrapheme,
    /// At a grapheme, and nothing follows.
    Cut,
}

struct Split {
    pieces: Vec<String>,
    is_cut: bool,
}

impl Text<'_> {
    /// `None` if not one grapheme of the body fits. A tag alone would count as delivered and say nothing.
    pub(super) fn fit(self, max_bytes: usize, max_parts: usize) -> Option<Vec<String>> {
        let Frame { head, tail } = self.frame;
        let room = max_bytes.checked_sub(head.len() + tail.len())?;
        if self.answer.len() + self.body.len() <= room {
            return Some(vec![[head, self.answer, self.body, tail].concat()]);
        }
        let cut = || {
            let (piece, _) = self.piece(0, room.checked_sub(self.answer.len())?, Break::Cut)?;
            Some(vec![[head, self.answer, &piece, tail].concat()])
        };
        let without_answer =
            || (!self.answer.is_empty()).then(|| Self { answer: "", ..self }.fit(max_bytes, max_parts)).flatten();
        self.numbered(room, max_parts).or_else(cut).or_else(without_answer)
    }

    fn numbered(self, room: usize, max_parts: usize) -> Option<Vec<String>> {
        if max_parts < 2 {
            return None;
        }
        // Each part keeps the tags of earlier gateways. Otherwise the later ones would start their hop count afresh, and
        // could go round a loop for ever.
        let (_, stack) = stacked_tags(self.body);
        let text = Self { body: trim_end(trim_start(&self.body[stack.len()..])), ..self };
        let room = room.checked_sub(stack.len())?;

        // Whole words give way where they would cost some of the text.
        let whole = [Break::AtWord, Break::AtGrapheme].into_iter().find_map(|at| {
            let caps = [max_parts.min(FEW_PARTS)].into_iter().chain((max_parts > FEW_PARTS).then_some(max_parts));
            caps.filter_map(|cap| text.split(room, cap, at)).find(|split| !split.is_cut)
        });
        let Split { pieces, .. } = whole.or_else(|| text.split(room, max_parts, Break::AtWord))?;
        let part = |(index, piece): (usize, &String)| {
            let answer = if index == 0 { self.answer } else { "" };
            let number = if pieces.len() > 1 { number(index + 1, pieces.len()) } else { String::new() };
            [&self.frame.head, answer, stack, piece, &number, &self.frame.tail].concat()
        };
        Some(pieces.iter().enumerate().map(part).collect())
    }

    /// `None` if a cut would do as well.
    fn split(self, room: usize, cap: usize, at: Break) -> Option<Split> {
        let each = room.checked_sub(number(cap, cap).len())?;
        let (mut pieces, mut start) = (Vec::new(), 0);
        loop {
            let left = each.checked_sub(if pieces.is_empty() { self.answer.len() } else { 0 })?;
            let is_last = pieces.len() + 1 == cap;
            let Some((piece, end)) = self.piece(start, left, if is_last { Break::Cut } else { at }) else {
                // The next grapheme is larger than a part, so the text is cut before it.
                return (pieces.len() > 1).then(|| self.split(room, pieces.len(), at)).flatten();
            };
            pieces.push(piece);
            start = self.body.len() - trim_start(&self.body[end..]).len();
            if is_last || start == self.body.len() {
                return Some(Split { pieces, is_cut: end < self.body.len() });
            }
        }
    }

    /// As much of the body from `start` as fits in `room`, and where that ends.
    fn piece(self, start: usize, room: usize, at: Break) -> Option<(String, usize)> {
        let rest = &self.body[start..];
        // Its first line and its last may each turn out to need a quote.
        (0..=2).find_map(|quotes| {
            let left = room.checked_sub(quotes * QUOTE.len())?;
            let (taken, mark) = match at {
                _ if rest.len() <= left => (rest, ""),
                Break::AtWord => (whole_words(rest, left), ""),
                Break::AtGrapheme => (trim_end(whole_graphemes(rest, left)), ""),
                Break::Cut => (whole_graphemes(rest, left.checked_sub(ELLIPSIS.len())?), ELLIPSIS),
            };
            let end = start + taken.len();
            let piece = self.defused(start, end) + mark;
            (!taken.is_empty() && piece.len() <= room).then_some((piece, end))
        })
    }

    /// A line that is harmless whole may read as a tag once it has lost its start or its end.
    fn defused(self, start: usize, end: usize) -> String {
        let is_blank = |c: char| c != '\n' && c.is_whitespace();
        let lost_start = self.body[..start].chars().rfind(|&c| !is_blank(c)).is_some_and(|c| c != '\n');
        let lost_end = self.body[end..].chars().find(|&c| !is_blank(c)).is_some_and(|c| c != '\n');
        let mut piece = self.body[start..end].to_owned();
        let last = piece.rfind('\n').map_or(0, |newline| newline + 1);
        if (lost_end || (lost_start && last == 0)) && self.guard.reads_as_tag(&piece[last..]) {
            piece.insert_str(last, QUOTE);
        }
        if lost_start && piece.split_once('\n').is_some_and(|(first, _)| self.guard.reads_as_tag(first)) {
            piece.insert_str(0, QUOTE);
        }
        piece
    }
}

fn number(part: usize, of: usize) -> String {
    format!(" ({part}/{of})")
}

fn is_space(grapheme: &str) -> bool {
    grapheme.chars().all(char::is_whitespace)
}

/// Unlike `str::trim_start`, it leaves a space that carries a combining mark.
fn trim_start(text: &str) -> &str {
    &text[text.graphemes(true).take_while(|grapheme| is_space(grapheme)).map(str::len).sum()..]
}

fn trim_end(text: &str) -> &str {
    let spaces = text.graphemes(true).rev().take_while(|grapheme| is_space(grapheme));
    &text[..text.len() - spaces.map(str::len).sum::<usize>()]
}

/// Up to the last space within `bytes`, unless that would leave half of them unused.
fn whole_words(text: &str, bytes: usize) -> &str {
    let within = text.grapheme_indices(true).take_while(|&(start, _)| start <= bytes);
    let space = within.filter(|&(start, grapheme)| start >= bytes / 2 && is_space(grapheme)).last();
    trim_end(space.map_or_else(|| whole_graphemes(text, bytes), |(start, _)| &text[..start]))
}
