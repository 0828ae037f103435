//! What is made of a body for lists, searches and pages. No I/O.

use std::collections::HashSet;

use pulldown_cmark::{Event, Options, Parser, Tag};
use serde_json::{Value, json};
use unicode_normalization::UnicodeNormalization;
use unicode_segmentation::UnicodeSegmentation;

const PREVIEW_CHARS: usize = 100;
const MAX_DEPTH: usize = 16;
const MAX_EVENTS: usize = 50_000;
const LINK_SCHEMES: [&str; 3] = ["https://", "http://", "mailto:"];

/// The start of its first line that is not blank.
pub(crate) fn preview(body: &str) -> String {
    let line = body.split(['\n', '\r']).map(str::trim).find(|line| !line.is_empty()).unwrap_or_default();
    line.chars().take(PREVIEW_CHARS).map(|it| if it.is_control() { ' ' } else { it }).collect()
}

/// Each once, in order and in lower case. `example.org` and `ann's` are two each.
pub(crate) fn words(text: &str) -> impl Iterator<Item = String> {
    let mut seen = HashSet::new();
    let pieces = text.unicode_words().flat_map(|word| word.split(['.', '\'', '’', ':', '_', ',']));
    pieces
        .filter(|word| !word.is_empty())
        .map(|word| word.to_lowercase().nfc().collect::<String>())
        .filter(move |word| seen.insert(word.clone()))
}

fn node(tag: Tag<'_>) -> Vec<Value> {
    let name = match tag {
        // An image would tell its server when the message was read.
        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }
            if LINK_SCHEMES.iter().any(|it| dest_url.starts_with(it)) =>
        {
            return vec!["a".into(), (*dest_url).into()];
        }
        Tag::Paragraph | Tag::HtmlBlock => "p",
        Tag::Heading { .. } => "h3",
        Tag::BlockQuote(_) => "blockquote",
        Tag::CodeBlock(_) => "pre",
        Tag::List(Some(start)) => return vec!["ol".into(), start.into()],
        Tag::List(None) => "ul",
        Tag::Item => "li",
        Tag::Emphasis => "em",
        Tag::Strong => "strong",
        Tag::Strikethrough => "s",
        _ => "span",
    };
    vec![name.into(), Value::Null]
}

/// See `MailMessage::rendered`. `None` for a text that is too deep or too long, which is then shown as it is.
pub(crate) fn render(markdown: &str) -> Option<Vec<Value>> {
    let mut open = vec![Vec::new()];
    for (count, event) in Parser::new_ext(markdown, Options::ENABLE_STRIKETHROUGH).enumerate() {
        let finished = match event {
            _ if count > MAX_EVENTS || open.len() > MAX_DEPTH => return None,
            Event::Start(tag) => {
                open.push(node(tag));
                continue;
            }
            Event::End(_) => open.pop()?.into(),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => (*text).into(),
            Event::Code(text) => json!(["code", null, *text]),
            Event::HardBreak => json!(["br", null]),
            Event::Rule => json!(["hr", null]),
            _ => " ".into(),
        };
        open.last_mut()?.push(finished);
    }
    open.pop()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn html_is_text_an_image_is_a_link_and_only_the_web_is_linked_to() {
        let rendered = render("<b>*a* [b](javascript:x) ![c](https://d/e)").unwrap();
        let nodes =
            json!(["p", null, "<b>", ["em", null, "a"], " ", ["span", null, "b"], " ", ["a", "https://d/e", "c"]]);
        assert_eq!(rendered, [nodes]);
        assert_eq!(render(&">".repeat(1000)), None);
    }

    #[test]
    fn words_are_found_in_any_case_and_script() {
        assert_eq!(
            words("Ann's TEA, ann@example.org: чай 茶館").collect::<Vec<_>>(),
            ["ann", "s", "tea", "example", "org", "чай", "茶", "館"]
        );
    }
}
