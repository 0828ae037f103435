//! Canonical JSON (RFC 8785), and a reader for JSON whose signature is about to be checked.

use std::fmt;

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{Error, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};

pub fn to_string(value: &impl Serialize) -> String {
    // It fails only for keys that are not text and numbers that are not finite, and no `Value` has those.
    serde_json_canonicalizer::to_string(&serde_json::json!(value)).unwrap_or_default()
}

/// Refuses a key that comes twice, since two readers could each take another of its values.
pub fn parse(json: &[u8]) -> serde_json::Result<Value> {
    serde_json::from_slice(json).map(|Unambiguous(value)| value)
}

struct Unambiguous(Value);

impl<'de> Deserialize<'de> for Unambiguous {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue).map(Self)
    }
}

struct AnyValue;

macro_rules! visit_scalars {
    ($($method:ident: $type:ty),+) => {$(
        fn $method<E>(self, value: $type) -> Result<Value, E> {
            Ok(value.into())
        }
    )+};
}

impl<'de> Visitor<'de> for AnyValue {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).map(|item| item.map(|Unambiguous(it)| it)).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut object = Map::new();
        while let Some((key, Unambiguous(value))) = entries.next_entry()? {
            if object.insert(key, value).is_some() {
                return Err(A::Error::custom("an object has a key twice"));
            }
        }
        Ok(object.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_sort_by_utf_16_and_numbers_are_written_as_javascript_does() {
        let value = parse(r#"{"\ufb33": 1.0, "😀": [1e21, -0.0, null], "a": "\u00e9\u001f/"}"#.as_bytes()).unwrap();
        assert_eq!(to_string(&value), "{\"a\":\"é\\u001f/\",\"😀\":[1e+21,0,null],\"\u{fb33}\":1}");
    }

    #[test]
    fn a_key_may_not_come_twice_at_any_depth_or_in_another_spelling() {
        assert!(parse(br#"[{"a": {"b": 1, "\u0062": 1}}]"#).is_err());
        assert!(parse(br#"[{"a": 1}, {"a": 1}]"#).is_ok());
    }
}
