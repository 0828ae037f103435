//! The text around a body: the default tag, or a template.

use std::{
    collections::HashMap,
    fmt::Write,
    sync::{Arc, LazyLock, PoisonError, RwLock},
};

use jiff::Timestamp;
use regex::{Regex, RegexBuilder};
use switchyard_model::{Template, TemplatePiece};

use super::tags::{ALIAS, MAX_NAME_CHARS};
use crate::text::skeleton;

const REMEMBERED_LAYOUTS: usize = 1024;

/// Compiling a layout's patterns costs as much as rendering a thousand messages.
static LAYOUTS: LazyLock<RwLock<HashMap<String, Arc<Layout>>>> = LazyLock::new(RwLock::default);

/// What stands before and after the body in each part.
pub(super) struct Frame {
    pub(super) head: String,
    pub(super) tail: String,
}

impl Frame {
    pub(super) fn tagged(sender: Option<&str>) -> Self {
        Self { head: sender.map(|sender| ["[", sender, "]\n"].concat()).unwrap_or_default(), tail: String::new() }
    }
}

pub(super) struct Fields<'a> {
    pub(super) sender: Option<&'a str>,
    pub(super) network: &'a str,
    pub(super) route: &'a str,
    pub(super) kind: &'a str,
    pub(super) time: Timestamp,
}

/// A template, and what its tag looks like.
pub(super) struct Layout {
    template: Template,
    /// The lines that show the sender, with an alias or the anonymous form there. `None` if there are none.
    alias_lines: Option<Regex>,
    /// The same with any name. `None` also if nothing on such a line sets a name off from ordinary words.
    name_lines: Option<Regex>,
    /// The fixed words of those lines, as skeletons.
    delimiters: Vec<String>,
}

impl Layout {
    /// `None` if this version cannot read the template.
    pub(super) fn of(text: &str) -> Option<Arc<Self>> {
        if let Some(known) = LAYOUTS.read().unwrap_or_else(PoisonError::into_inner).get(text) {
            return Some(known.clone());
        }
        let layout = Arc::new(Self::new(text.parse().ok()?)?);
        let mut known = LAYOUTS.write().unwrap_or_else(PoisonError::into_inner);
        if known.len() >= REMEMBERED_LAYOUTS {
            known.clear();
        }
        known.insert(text.to_owned(), layout.clone());
        Some(layout)
    }

    fn new(template: Template) -> Option<Self> {
        let lines = sender_lines(&template);
        let words = |line: &Vec<TemplatePiece>| -> Vec<String> {
            let texts = line.iter().filter_map(|piece| match piece {
                TemplatePiece::Text(text) => Some(text),
                _ => None,
            });
            texts.flat_map(|text| text.split_whitespace()).map(str::to_owned).collect()
        };
        let mut layout =
            Self { delimiters: lines.iter().flat_map(words).collect(), template, alias_lines: None, name_lines: None };
        if !lines.is_empty() {
            layout.alias_lines = Some(pattern_of(&lines, &format!("(?:{ALIAS}|[^ >]+ User)"), " ?")?);
            if lines.iter().all(|line| !words(line).is_empty()) {
                // With its spaces optional, `{sender}: ` would match every URL.
                let name = format!(r"[^ >\[\]][^\[\]]{{0,{}}}", MAX_NAME_CHARS - 1);
                layout.name_lines = Some(pattern_of(&lines, &name, "(?: |$)")?);
            }
        }
        Some(layout)
    }

    pub(super) fn shows_sender(&self) -> bool {
        self.alias_lines.is_some()
    }

    pub(super) fn reads_as_tag(&self, line: &str, expects_names: bool) -> bool {
        let Some(alias_lines) = &self.alias_lines else { return false };
        let seen: String = skeleton(line).collect();
        let name_lines = self.name_lines.iter().filter(|_| expects_names);
        name_lines.chain([alias_lines]).any(|lines| lines.is_match(seen.trim()))
    }

    /// Whether a reader can tell where a name with this skeleton ends.
    pub(super) fn delimits(&self, name: &str) -> bool {
        let is_in_name = |delimiter: &String| {
            name.split(' ').any(|word| word == delimiter)
                || delimiter.chars().any(|c| !c.is_alphanumeric() && name.contains(c))
        };
        self.name_lines.is_some() && !self.delimiters.iter().any(is_in_name)
    }

    pub(super) fn frame(&self, fields: &Fields<'_>) -> Frame {
        let (mut head, mut text) = (String::new(), String::new());
        for piece in self.template.pieces() {
            match piece {
                TemplatePiece::Text(fixed) => text.push_str(fixed),
                TemplatePiece::Sender => text.push_str(fields.sender.unwrap_or_default()),
                TemplatePiece::Network => text.push_str(fields.network),
                TemplatePiece::Route => text.push_str(fields.route),
                // The sender chooses the type, so it must not be able to spell a tag.
                TemplatePiece::Type => text.extend(
                    fields.kind.chars().map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' }),
                ),
                TemplatePiece::Time => _ = write!(text, "{}", fields.time.strftime("%H:%M")),
                TemplatePiece::Body => head = std::mem::take(&mut text),
            }
        }
        Frame { head, tail: text }
    }
}

/// The template's lines that show the sender, with their text as skeletons.
fn sender_lines(template: &Template) -> Vec<Vec<TemplatePiece>> {
    let (mut lines, mut line) = (Vec::new(), Vec::new());
    for piece in template.pieces() {
        let TemplatePiece::Text(text) = piece else {
            line.push(piece.clone());
            continue;
        };
        for (index, text) in text.split('\n').enumerate() {
            if index > 0 {
                lines.push(std::mem::take(&mut line));
            }
            line.push(TemplatePiece::Text(skeleton(text).skip_while(|&c| c == ' ' && line.is_empty()).collect()));
        }
    }
    lines.push(line);
    lines.retain(|line| line.contains(&TemplatePiece::Sender));
    lines
}

/// Matches a skeleton that starts like one of `lines`. No placeholder matches the mark of a defused line.
fn pattern_of(lines: &[Vec<TemplatePiece>], sender: &str, space: &str) -> Option<Regex> {
    let piece = |piece: &TemplatePiece| match piece {
        TemplatePiece::Text(text) => regex::escape(text).replace(' ', space),
        TemplatePiece::Sender => sender.to_owned(),
        _ => "(?:[^>].*)?".to_owned(),
    };
    let lines: Vec<String> = lines.iter().map(|line| line.iter().map(piece).collect()).collect();
    RegexBuilder::new(&format!("^(?:{})", lines.join("|"))).dfa_size_limit(1 << 18).build().ok()
}
