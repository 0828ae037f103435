//! Canonical JSON (RFC 8785), and a reader for JSON whose signature is about to be checked.

use std::fmt;

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{Error, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};

/// The largest that every reader of JSON takes exactly.
const MAX_INTEGER: u64 = (1 << 53) - 1;

pub fn to_string(value: &impl Serialize) -> String {
    text_of(&serde_json::json!(value))
}

/// As [`to_string`], without making a copy first.
pub fn text_of(value: &Value) -> String {
    let mut text = Vec::new();
    write(value, &mut text);
    String::from_utf8(text).unwrap_or_default()
}

/// The library buffers each member of each object, which is most of what a small signed message costs. So it is left
/// the hard part, which is numbers.
fn write(value: &Value, text: &mut Vec<u8>) {
    // A vector takes all, and no `Value` has a number that is not finite.
    let _infallible = match value {
        Value::Array(items) => return write_all(*b"[]", items, text, write),
        Value::Object(members) => {
            let mut members: Vec<_> = members.iter().collect();
            members.sort_by(|(one, _), (other, _)| one.encode_utf16().cmp(other.encode_utf16()));
            return write_all(*b"{}", members, text, |(name, value), text| {
                let _infallible = serde_json::to_writer(&mut *text, name);
                text.push(b':');
                write(value, text);
            });
        }
        Value::Number(_) => serde_json_canonicalizer::to_writer(value, text),
        _ => serde_json::to_writer(text, value),
    };
}

fn write_all<T>(
    [open, close]: [u8; 2],
    items: impl IntoIterator<Item = T>,
    text: &mut Vec<u8>,
    each: fn(T, &mut Vec<u8>),
) {
    text.push(open);
    for (index, item) in items.into_iter().enumerate() {
        text.extend((index > 0).then_some(b','));
        each(item, text);
    }
    text.push(close);
}

/// Refuses a key that comes twice, since two readers could each take another of its values.
pub fn parse(json: &[u8]) -> serde_json::Result<Value> {
    serde_json::from_slice(json).map(|Unambiguous(value)| value)
}

/// As [`parse`], and then [`check_strict`].
pub fn parse_strict(json: &[u8]) -> serde_json::Result<Value> {
    let value = parse(json)?;
    check_strict(&value).map(|()| value).map_err(serde_json::Error::custom)
}

/// Refuses what two readers could take for different values, or one reader for the same as another.
pub fn check_strict(value: &Value) -> Result<(), &'static str> {
    match value {
        Value::Number(number) if number.as_i64().is_none_or(|integer| integer.unsigned_abs() > MAX_INTEGER) => {
            Err("a number is not a plain integer of up to 53 bits")
        }
        Value::String(text) => check_text(text),
        Value::Array(items) => items.iter().try_for_each(check_strict),
        Value::Object(members) => members.iter().try_for_each(|(key, value)| check_text(key).and(check_strict(value))),
        _ => Ok(()),
    }
}

fn check_text(text: &str) -> Result<(), &'static str> {
    let is_plain = text.is_ascii() || unicode_normalization::is_nfc(text) && !text.contains('\u{feff}');
    if is_plain { Ok(()) } else { Err("a string is not in Unicode's form NFC, or holds U+FEFF") }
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
    fn it_writes_what_the_library_would() {
        let controls: String = ('\0'..='\u{a0}').chain(['\u{2028}', '\u{ffff}', '😀']).collect();
        let keys: Map<_, _> = controls.chars().map(|c| (c.to_string(), Value::Null)).collect();
        let value = serde_json::json!([controls, keys, {}, [], [[true]], u64::MAX, i64::MIN, 1e-7, 0.1]);
        assert_eq!(to_string(&value), serde_json_canonicalizer::to_string(&value).unwrap());
    }

    #[test]
    fn strict_json_has_one_spelling_of_each_number_and_letter() {
        assert!(
            parse_strict(r#"{"é": [0, -9007199254740991, 9007199254740991, null, "\ud83d\ude00"]}"#.as_bytes()).is_ok()
        );
        let numbers = ["1.5", "1.0", "1e2", "-0", "9007199254740992", "-9007199254740992", "18446744073709551616"];
        let texts = [r#""e\u0301""#, r#"{"e\u0301": 1}"#, r#""a\ufeff""#, r#""\ud83d""#, r#"{"a": 1, "a": 1}"#];
        for wrong in numbers.into_iter().chain(texts) {
            assert!(parse_strict(format!("[{wrong}]").as_bytes()).is_err(), "{wrong}");
        }
        assert!(parse_strict("\u{feff}{}".as_bytes()).is_err());
    }

    #[test]
    fn a_key_may_not_come_twice_at_any_depth_or_in_another_spelling() {
        assert!(parse(br#"[{"a": {"b": 1, "\u0062": 1}}]"#).is_err());
        assert!(parse(br#"[{"a": 1}, {"a": 1}]"#).is_ok());
    }
}
