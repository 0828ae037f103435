//! References to secrets in an adapter's `config`.

use serde_json::Value;

use crate::limits::MAX_OBJECT_NAME_BYTES;

/// A string in an adapter's `config` that stands for a secret.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SecretRef<'a> {
    /// `${env:NAME}`, for the node's own file only.
    Env(&'a str),
    /// `${file:/path}`, for the node's own file only.
    File(&'a str),
    /// `${secret:NAME}` or `${secret:NAME/KEY}`: a Kubernetes Secret, or a file in the node's folder for adapter
    /// secrets. It is read when the adapter starts.
    Named(&'a str),
}

impl<'a> SecretRef<'a> {
    /// Only a string that is wholly a reference is one.
    pub fn parse(text: &'a str) -> Option<Self> {
        match text.strip_prefix("${")?.strip_suffix('}')?.split_once(':')? {
            ("env", name) => Some(Self::Env(name)),
            ("file", path) => Some(Self::File(path)),
            ("secret", name) => Some(Self::Named(name)),
            _ => None,
        }
    }

    /// Calls `visit` with the path below `field`, and the text, of every string in `value`.
    pub fn visit_strings(value: &mut Value, field: &str, visit: &mut impl FnMut(&str, &mut String)) {
        Self::visit_values(value, field, &mut |field, value| {
            if let Value::String(text) = value {
                visit(field, text);
            }
        });
    }

    /// The same, for all that is neither a list nor a mapping.
    pub fn visit_values(value: &mut Value, field: &str, visit: &mut impl FnMut(&str, &mut Value)) {
        match value {
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    Self::visit_values(item, &format!("{field}[{index}]"), visit);
                }
            }
            Value::Object(entries) => {
                for (key, item) in entries {
                    Self::visit_values(item, &format!("{field}.{key}"), visit);
                }
            }
            other => visit(field, other),
        }
    }
}

/// Splits what follows `secret:` in a reference into a name and, if it has one, a key. Neither can leave a folder.
/// The error says what a good reference looks like.
pub fn split_secret_name(reference: &str) -> Result<(&str, Option<&str>), String> {
    let (name, key) = reference.split_once('/').map_or((reference, None), |(name, key)| (name, Some(key)));
    let is_word = |word: &str| {
        (1..=MAX_OBJECT_NAME_BYTES).contains(&word.len())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    let is_key = |key: &str| is_word(key) && key != "." && !key.starts_with("..");
    if is_word(name) && name.starts_with(|c: char| c.is_ascii_alphanumeric()) && key.is_none_or(is_key) {
        return Ok((name, key));
    }
    Err(format!(
        "write NAME or NAME/KEY, each of up to {MAX_OBJECT_NAME_BYTES} letters, digits, '-', '_' and '.', \
         and start NAME with a letter or a digit"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_a_name_and_at_most_one_key() {
        assert_eq!(split_secret_name("mqtt"), Ok(("mqtt", None)));
        assert_eq!(split_secret_name("mqtt/.env"), Ok(("mqtt", Some(".env"))));
        for reference in ["", "/a", "a/", "a/.", "a/..", "a/..data", "../a", ".a", "a/b/c", "a b", &"a".repeat(254)] {
            assert!(split_secret_name(reference).is_err(), "{reference:?}");
        }
    }
}
