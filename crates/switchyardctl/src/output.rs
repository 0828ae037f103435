//! Everything that is printed passes through here, so that text from the network cannot act on a terminal.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
};

use anyhow::{Context, Result};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use switchyard_client::Answer;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    Table,
    Json,
    Yaml,
}

impl Format {
    /// Prints an answer. JSON and YAML keep the fields of a newer node, which `T` would drop.
    pub(crate) fn show<T: DeserializeOwned>(self, answer: &Answer, for_people: impl FnOnce(T) -> String) -> Result<()> {
        match self {
            Self::Table => print(&for_people(answer.parse()?)),
            _ => print(&self.document(&answer.parse::<Value>()?, |_| String::new())?),
        }
    }

    /// The text of a verb's whole result.
    pub(crate) fn document<T: Serialize>(self, value: &T, for_people: impl FnOnce(&T) -> String) -> Result<String> {
        match self {
            Self::Table => Ok(for_people(value)),
            Self::Json => Ok(escape_json(&serde_json::to_string_pretty(value)?) + "\n"),
            Self::Yaml => yaml(value),
        }
    }

    /// The text of one result among many: a line of JSON, or a YAML document.
    pub(crate) fn record<T: Serialize>(self, value: &T, for_people: impl FnOnce(&T) -> String) -> Result<String> {
        match self {
            Self::Table => Ok(for_people(value)),
            Self::Json => Ok(escape_json(&serde_json::to_string(value)?) + "\n"),
            Self::Yaml => Ok(format!("---\n{}", yaml(value)?)),
        }
    }
}

fn yaml<T: Serialize>(value: &T) -> Result<String> {
    let text = serde_saphyr::to_string(value)?;
    // JSON is YAML too, and can escape any character.
    let is_harmless = text.chars().all(|c| c == '\n' || !acts_on_terminal(c));
    if is_harmless { Ok(text) } else { Format::Json.document(value, |_| String::new()) }
}

/// Prints to standard output. A reader that has seen enough, like `head`, is no failure.
pub(crate) fn print(text: &str) -> Result<()> {
    offer(text).map(drop)
}

/// Like [`print`], and tells whether the reader took it.
pub(crate) fn offer(text: &str) -> Result<bool> {
    write(escape_lines(text).as_bytes())
}

/// Like [`offer`], but a pipe or a file gets the exact bytes.
pub(crate) fn offer_bytes(bytes: &[u8]) -> Result<bool> {
    if !io::stdout().is_terminal() {
        return write(bytes);
    }
    let text = String::from_utf8_lossy(bytes);
    offer(&format!("{}\n", text.strip_suffix('\n').unwrap_or(&text)))
}

fn write(bytes: &[u8]) -> Result<bool> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        written => written.map(|()| true).context("cannot write to standard output"),
    }
}

/// Prints a line to standard error. If that fails, there is nowhere to say so.
pub(crate) fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", escape_lines(&text.to_string()));
}

pub(crate) fn warn(text: impl Display) {
    note(format_args!("warning: {text}"));
}

/// Says how to get the next page, if there is one.
pub(crate) fn note_older(what: &str, next: Option<impl Display>) {
    if let Some(next) = next {
        note(format_args!("for older {what}, add --before {next}"));
    }
}

pub(crate) fn trying_again(failure: &impl Display) {
    warn(format_args!("{failure}; trying again"));
}

/// Reports a change whose answer has no body.
pub(crate) fn done(format: Format, what: &str, subject: &impl Display) -> Result<()> {
    let json = serde_json::json!({what: subject.to_string()});
    print(&format.document(&json, |_| format!("{what} {subject}\n"))?)
}

/// `3 deliveries`, `1 delivery`.
pub(crate) fn deliveries(count: u64) -> String {
    format!("{count} {}", if count == 1 { "delivery" } else { "deliveries" })
}

/// Control characters, and those that reorder or break a line. Joiners stay, because emoji and Persian need them.
fn acts_on_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Makes text one harmless line.
pub(crate) fn escape(text: &str) -> String {
    replace(text, acts_on_terminal, |c| c.escape_default().to_string())
}

fn escape_lines(text: &str) -> String {
    replace(text, |c| c != '\n' && acts_on_terminal(c), |c| c.escape_default().to_string())
}

/// What serde_json leaves raw can only be inside a string, where an escape means the same.
fn escape_json(json: &str) -> String {
    replace(json, |c| c != '\n' && acts_on_terminal(c), json_escape)
}

/// A line of JSON that reads the same in any code page.
pub(crate) fn ascii_record(value: &impl Serialize) -> Result<String> {
    Ok(replace(&serde_json::to_string(value)?, |c| !c.is_ascii() || acts_on_terminal(c), json_escape) + "\n")
}

fn json_escape(c: char) -> String {
    c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
}

fn replace(text: &str, matches: impl Fn(char) -> bool, with: impl Fn(char) -> String) -> String {
    let mut replaced = String::with_capacity(text.len());
    for c in text.chars() {
        if matches(c) { replaced.push_str(&with(c)) } else { replaced.push(c) }
    }
    replaced
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const HOSTILE: &str = "a\u{1b}[2J\u{9b}\u{7f}\r\n\u{202e}b";

    #[test]
    fn text_becomes_one_line_that_only_shows() {
        assert_eq!(escape(HOSTILE), r"a\u{1b}[2J\u{9b}\u{7f}\r\n\u{202e}b");
        assert_eq!(escape("می\u{200c}روم 👩\u{200d}🚒"), "می\u{200c}روم 👩\u{200d}🚒");
    }

    #[test]
    fn json_and_yaml_are_harmless_and_lose_nothing() {
        for text in [HOSTILE, "a\tb\nc\n", "\u{202e}", "no", "1e3", " # "] {
            let value = json!({"body": text});
            for format in [Format::Json, Format::Yaml] {
                let printed = format.record(&value, |_| String::new()).unwrap();
                assert_eq!(escape_lines(&printed), printed);
                assert_eq!(serde_saphyr::from_str::<Value>(&printed).unwrap(), value);
            }
        }
    }
}
