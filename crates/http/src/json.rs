//! Parsing JSON from a client, at a cost that is known beforehand and with errors that quote no value.

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::error::Category;
use switchyard_model::nearest;

use crate::{
    limits::{MAX_JSON_DEPTH, MAX_JSON_VALUES},
    problem::{Problem, Result},
};

/// The text without what an editor leaves before it.
pub(crate) fn trimmed(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).trim_ascii_start()
}

/// Each byte that is not part of a string, with its place.
fn outside_strings(text: &[u8]) -> impl Iterator<Item = (usize, u8)> {
    let (mut in_string, mut escaped) = (false, false);
    text.iter().copied().enumerate().filter(move |&(_, byte)| {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = in_string,
            b'"' => in_string = !in_string,
            _ => return !in_string,
        }
        false
    })
}

/// At least the number of values in `text`. It allocates nothing, and leaves the syntax to the parser.
pub(crate) fn count_values(text: &[u8]) -> Result<usize> {
    let (mut values, mut depth) = (1, 0_usize);
    for (_, byte) in outside_strings(text) {
        match byte {
            b',' => values += 1,
            b'[' | b'{' if depth == MAX_JSON_DEPTH => {
                return Err(Problem::bad_request(format!("the body nests deeper than {MAX_JSON_DEPTH} levels")));
            }
            b'[' | b'{' => (values, depth) = (values + 1, depth + 1),
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    if values > MAX_JSON_VALUES {
        return Err(Problem::too_large(format!("the body has {values} JSON values; the limit is {MAX_JSON_VALUES}")));
    }
    Ok(values)
}

/// Blanks the `.0` of each number like `3600.0`, which is how some languages write a whole one.
fn without_empty_fractions(text: &[u8]) -> Vec<u8> {
    let mut plain = text.to_vec();
    for (at, _) in outside_strings(text).filter(|&(_, byte)| byte == b'.') {
        let end = at + 1 + text[at + 1..].iter().take_while(|digit| **digit == b'0').count();
        if end > at + 1 && !text.get(end).is_some_and(u8::is_ascii_alphanumeric) {
            plain[at..end].fill(b' ');
        }
    }
    plain
}

pub(crate) fn parse<T: DeserializeOwned>(text: &[u8]) -> Result<T> {
    parse_exactly(text).or_else(|problem| match without_empty_fractions(text) {
        plain if plain == text || serde_json::from_slice::<IgnoredAny>(text).is_err() => Err(problem),
        plain => parse_exactly(&plain),
    })
}

fn parse_exactly<T: DeserializeOwned>(text: &[u8]) -> Result<T> {
    let malformed = |error: &serde_json::Error| match str::from_utf8(text) {
        Ok(text) if !text.contains('\0') => Problem::bad_request(format!("the body is not valid JSON: {error}")),
        _ => Problem::bad_request("the body is not valid JSON: it is not UTF-8 text; save it as UTF-8".to_owned()),
    };
    let mut reader = serde_json::Deserializer::from_slice(text);
    let value = serde_path_to_error::deserialize(&mut reader).map_err(|error| match error.inner().classify() {
        Category::Data => {
            let message = error.inner().to_string();
            let message = message.rsplit_once(" at line ").map_or(message.as_str(), |(message, _)| message);
            misfit("the body", error.path(), message)
        }
        // serde_json takes an enum that is not a string for bad syntax.
        _ if serde_json::from_slice::<serde_json::Value>(text).is_ok() => {
            misfit("the body", error.path(), "the value has the wrong type, or is out of range")
        }
        _ => malformed(error.inner()),
    })?;
    reader.end().map_err(|error| malformed(&error))?;
    Ok(value)
}

/// Rewords one of serde's errors, which quote what they found. That may be a message's text, and of any length.
pub(crate) fn misfit(whole: &str, path: &serde_path_to_error::Path, message: &str) -> Problem {
    let place = if path.iter().next().is_some() { clipped(&path.to_string(), 100) } else { whole.to_owned() };
    let fault = match message.rsplit_once(", expected ") {
        Some((found, expected)) => match found.strip_prefix("unknown field ") {
            Some(field) => {
                match nearest(&clipped(field.trim_matches('`'), 100), expected.split('`').skip(1).step_by(2)) {
                    Some(known) => format!("unknown field; did you mean `{known}`?"),
                    None => format!("unknown field; expected {expected}"),
                }
            }
            None => format!("expected {}", in_plain_words(expected)),
        },
        None => message.to_owned(),
    };
    Problem::misfit(format!("{place}: {}", clipped(&fault, 400)))
}

fn in_plain_words(expected: &str) -> &str {
    match expected {
        "u8" => "a whole number from 0 to 255",
        "u16" => "a whole number from 0 to 65535",
        "u32" => "a whole number from 0 to 4294967295",
        "u64" | "usize" => "a whole number that is not negative",
        "i32" | "i64" => "a whole number",
        "f32" | "f64" => "a number",
        other => other,
    }
}

fn clipped(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use switchyard_api::NewMessage;

    use super::*;

    #[test]
    fn brackets_and_commas_in_strings_are_not_structure() {
        let text = format!(r#"["{}\"\\", "a,b"]"#, "[".repeat(1000));
        assert_eq!(count_values(text.as_bytes()).unwrap(), 3);
        assert!(count_values("[".repeat(MAX_JSON_DEPTH).as_bytes()).is_ok());
        assert!(count_values("[".repeat(MAX_JSON_DEPTH + 1).as_bytes()).is_err());
    }

    #[test]
    fn an_enum_that_is_no_string_is_a_fault_of_its_field() {
        let problem = parse::<NewMessage>(br#"{"source": "api:a", "priority": 1}"#).unwrap_err();
        assert!(problem.is_misfit && problem.detail.starts_with("priority: "), "{problem:?}");
        assert!(!parse::<NewMessage>(br#"{"source": "api:a", "priority": }"#).unwrap_err().is_misfit);
    }

    #[test]
    fn a_whole_number_may_have_an_empty_fraction_and_text_keeps_its_own() {
        let message = parse::<NewMessage>(br#"{"source": "api:a", "body": "\" 1.0 ", "ttl_secs": 3600.00}"#).unwrap();
        let read = serde_json::json!(message);
        assert_eq!((&read["ttl_secs"], &read["body"]), (&3600.into(), &"\" 1.0 ".into()));
        for not_whole in ["1.5", "1.01", "1.0e-1", "\"1\""] {
            let text = format!(r#"{{"source": "api:a", "ttl_secs": {not_whole}}}"#);
            let problem = parse::<NewMessage>(text.as_bytes()).unwrap_err();
            assert_eq!(problem.detail, "ttl_secs: expected a whole number from 0 to 4294967295");
        }
        assert!(["1.0.0", ".0 1", "1 .0"].iter().all(|text| parse::<u32>(text.as_bytes()).is_err()));
        assert!(parse::<bool>(b"true.0").is_err());
    }

    #[test]
    fn another_encoding_is_named_as_the_cause() {
        for text in [b"\xff\xfe{\0}\0".as_slice(), b"{\0}\0", b"{\"body\": \"caf\xe9\"}"] {
            assert!(parse::<NewMessage>(text).unwrap_err().detail.ends_with("save it as UTF-8"));
        }
    }

    #[test]
    fn an_error_names_the_field_and_not_its_value() {
        for field in ["priority", "ttl_secs", "reply_to", "created_at", "attachments", "native", "source"] {
            let text = format!(r#"[{{"{field}": "secret, expected secret at line 1"}}]"#);
            let refusal = parse::<Vec<NewMessage>>(text.as_bytes()).unwrap_err().into_json();
            assert!(refusal.contains(&format!("[0].{field}: ")) && !refusal.contains("secret"), "{refusal}");
        }
    }
}
