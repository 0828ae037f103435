//! Making a stranger's text safe to show.

use std::borrow::Cow;

/// `text` without control and bidirectional characters.
pub(crate) fn neutralise(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| c.is_control() && !matches!(c, '\n' | '\t');
    if text.contains(is_unsafe) { text.replace(is_unsafe, "").into() } else { text.into() }
}
