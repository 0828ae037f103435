//! Keeping a body or a name from passing as another sender's tag.

use std::sync::LazyLock;

use regex::Regex;

use super::layout::Layout;
use crate::text::{built_in, one_line, skeleton};

/// Goes before a line that reads as a tag. The line then reads as quoted, so the next gateway adds no second one.
pub(crate) const QUOTE: &str = "> ";

/// An alias in a [`skeleton`], also with letters for the digits 0 and 1.
pub(super) const ALIAS: &str = r"[^ >]{1,8}-(?:[0-9A-Fa-f]{4,16}|[0-9A-FOIl]{4,16})(?-u:\b)";

/// The longest name that is shown, in characters.
pub(super) const MAX_NAME_CHARS: usize = 64;
/// How much of a line is searched for the end of a tag.
const MAX_TAG_CHARS: usize = 4 * MAX_NAME_CHARS;

static GATEWAY_NAME: LazyLock<Regex> = LazyLock::new(|| built_in(&format!(r"(?:^| ){ALIAS}(?:[^-]|$)|. User$")));
static MISLEADING_NAME: LazyLock<Regex> =
    LazyLock::new(|| built_in(&format!(r"{ALIAS}|(?i:(?:^| )user)[^\p{{L}}\p{{N}}]*$|[\[\]]|^>")));

/// Knows what a tag looks like at one destination.
#[derive(Clone, Copy)]
pub(super) struct Guard<'a> {
    layout: Option<&'a Layout>,
    /// Whether readers there expect names, and not only aliases.
    expects_names: bool,
}

impl<'a> Guard<'a> {
    pub(super) fn new(layout: Option<&'a Layout>, expects_names: bool) -> Self {
        Self { layout, expects_names }
    }

    /// The default form counts under a template too, since another route may lead to the same place.
    pub(super) fn reads_as_tag(self, line: &str) -> bool {
        self.is_bracketed_tag(line) || self.layout.is_some_and(|layout| layout.reads_as_tag(line, self.expects_names))
    }

    /// For a neutralised `body`.
    pub(super) fn defuse(self, body: &mut String) {
        if body.split('\n').any(|line| self.reads_as_tag(line)) {
            let quote = |line: &str| if self.reads_as_tag(line.trim_end_matches('\n')) { QUOTE } else { "" };
            *body = body.split_inclusive('\n').flat_map(|line| [quote(line), line]).collect();
        }
    }

    /// `name` as it is shown. `None` if it could pass as something else, or if a body could forge it unnoticed.
    pub(super) fn honest_name(self, name: &str) -> Option<String> {
        let name = one_line(name).split_whitespace().collect::<Vec<_>>().join(" ");
        let seen: String = skeleton(&name).collect();
        let is_honest = name.chars().count() <= MAX_NAME_CHARS
            && is_name(seen.trim())
            && !MISLEADING_NAME.is_match(seen.trim())
            && self.layout.is_none_or(|layout| layout.delimits(seen.trim()));
        is_honest.then_some(name)
    }

    fn is_bracketed_tag(self, line: &str) -> bool {
        // Markdown hides these.
        let mut seen = skeleton(line).skip_while(|&c| c == ' ').filter(|c| !matches!(c, '*' | '~' | '`' | '\\'));
        if seen.find(|&c| c != '_') != Some('[') {
            return false;
        }
        let seen: String = seen.take(MAX_TAG_CHARS).collect();
        let Some((inside, rest)) = seen.split_once(']') else { return false };
        let inside = inside.trim_matches(['[', ' ']);
        let link = rest.strip_prefix('(').and_then(|rest| rest.split([')', ' ']).next());
        if is_data(inside) {
            false
        } else if !rest.contains(char::is_alphanumeric) {
            is_name(inside)
        } else if GATEWAY_NAME.is_match(inside) {
            !link.is_some_and(|target| target.contains("://"))
        } else {
            self.expects_names && link.is_none() && is_name(inside)
        }
    }
}

/// Whether this, between brackets, is a JSON array.
fn is_data(inside: &str) -> bool {
    let first = inside.split(',').next().unwrap_or_default().trim();
    let is_number = first.starts_with(|c: char| c.is_ascii_digit() || c == '-') && first.parse::<f64>().is_ok();
    (is_number && !GATEWAY_NAME.is_match(first))
        || first.starts_with(['"', '{'])
        || matches!(first, "true" | "false" | "null")
}

/// `[x]` is a ticked box.
fn is_name(inside: &str) -> bool {
    inside.contains(char::is_alphanumeric) && !inside.eq_ignore_ascii_case("x") && !is_data(inside)
}
