//! Serde over a frame that has passed the scan.
//!
//! The protocol needs three things that the CBOR crates' own deserialisers lack: errors that name the key and never
//! quote the value, null standing for any absent key, and any number where a float is expected.

use std::{borrow::Cow, fmt, marker::PhantomData};

use minicbor::{Decoder, data::Type, decode};
use serde::de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor};

use crate::{FrameError, Location, Security};

/// Asks [`Reader`] for the next item as it is encoded.
const ENCODED: &str = "$encoded";

pub(crate) fn fields<T: DeserializeOwned>(frame: &'static str, body: &[u8]) -> Result<T, FrameError> {
    T::deserialize(&mut Reader(Decoder::new(body)))
        .map_err(|problem| FrameError::Invalid { frame, problem: problem.to_string() })
}

/// Reads a value that is not worth the connection: an error would end it, and the plugin would only send the same again.
fn or_none<'de, D: de::Deserializer<'de>, T: DeserializeOwned>(input: D) -> Result<Option<T>, D::Error> {
    struct OrNone<T>(PhantomData<T>);

    impl<'de, T: DeserializeOwned> Visitor<'de> for OrNone<T> {
        type Value = Option<T>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("any value")
        }

        fn visit_bytes<E>(self, encoded: &[u8]) -> Result<Option<T>, E> {
            Ok(T::deserialize(&mut Reader(Decoder::new(encoded))).ok())
        }

        // Any other format comes this way, and is read strictly.
        fn visit_newtype_struct<D: de::Deserializer<'de>>(self, input: D) -> Result<Option<T>, D::Error> {
            de::Deserialize::deserialize(input)
        }
    }

    input.deserialize_newtype_struct(ENCODED, OrNone(PhantomData))
}

/// A malformed one is not `None`, which would leave the message to what the operator vouches for.
pub(crate) fn security<'de, D: de::Deserializer<'de>>(input: D) -> Result<Option<Security>, D::Error> {
    Ok(Some(or_none(input)?.unwrap_or_default()))
}

pub(crate) fn location<'de, D: de::Deserializer<'de>>(input: D) -> Result<Option<Location>, D::Error> {
    Ok(or_none(input)?.filter(Location::is_on_earth))
}

/// Whether a container has another entry. `left` is `None` for an indefinite length, whose break is consumed.
pub(crate) fn has_next(input: &mut Decoder, left: &mut Option<u64>) -> Result<bool, decode::Error> {
    match left {
        Some(0) => Ok(false),
        Some(left) => {
            *left -= 1;
            Ok(true)
        }
        None if input.datatype()? == Type::Break => {
            input.set_position(input.position() + 1);
            Ok(false)
        }
        None => Ok(true),
    }
}

pub(crate) fn text<'a>(input: &mut Decoder<'a>) -> Result<Cow<'a, str>, decode::Error> {
    match input.datatype()? {
        Type::StringIndef => input.str_iter()?.collect::<Result<String, _>>().map(Cow::Owned),
        _ => input.str().map(Cow::Borrowed),
    }
}

/// RFC 8949, appendix D.
fn half_float(bits: u16) -> f64 {
    let fraction = f64::from(bits & 0x3ff);
    let magnitude = match i32::from(bits >> 10 & 0x1f) {
        0 => fraction * 2f64.powi(-24),
        31 if fraction == 0.0 => f64::INFINITY,
        31 => f64::NAN,
        exponent => (fraction + 1024.0) * 2f64.powi(exponent - 25),
    };
    if bits & 0x8000 == 0 { magnitude } else { -magnitude }
}

#[derive(Debug, thiserror::Error)]
struct Problem {
    /// The keys that lead to the fault, innermost first. All are ours; none is taken from the frame.
    keys: Vec<&'static str>,
    what: String,
}

impl Problem {
    fn new(what: impl Into<String>) -> Self {
        Self { keys: Vec::new(), what: what.into() }
    }

    fn under(mut self, key: &'static str) -> Self {
        self.keys.push(key);
        self
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path: Vec<_> = self.keys.iter().rev().copied().collect();
        write!(f, "`{}` {}", path.join("."), self.what)
    }
}

impl From<decode::Error> for Problem {
    fn from(_: decode::Error) -> Self {
        Self::new("has the wrong type")
    }
}

impl de::Error for Problem {
    // Another crate's message, such as that for a bad timestamp, may quote the value.
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self::new("has an invalid value")
    }

    fn invalid_type(_: de::Unexpected, expected: &dyn de::Expected) -> Self {
        Self::new(format!("has the wrong type: expected {expected}"))
    }

    fn invalid_value(_: de::Unexpected, expected: &dyn de::Expected) -> Self {
        Self::new(format!("has an invalid value: expected {expected}"))
    }

    fn unknown_variant(_: &str, expected: &'static [&'static str]) -> Self {
        Self::new(format!("must be one of {}", expected.join(", ")))
    }

    fn missing_field(key: &'static str) -> Self {
        Self::new("is missing").under(key)
    }

    fn duplicate_field(key: &'static str) -> Self {
        Self::new("appears twice").under(key)
    }
}

struct Reader<'de>(Decoder<'de>);

impl Reader<'_> {
    fn skip_null(&mut self) -> Result<bool, Problem> {
        let null = matches!(self.0.datatype()?, Type::Null | Type::Undefined);
        if null {
            self.0.skip()?;
        }
        Ok(null)
    }
}

impl<'de> de::Deserializer<'de> for &mut Reader<'de> {
    type Error = Problem;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        let input = &mut self.0;
        match input.datatype()? {
            Type::Bool => visitor.visit_bool(input.bool()?),
            Type::Null | Type::Undefined => input.skip().map_err(Problem::from).and_then(|()| visitor.visit_unit()),
            Type::U8 | Type::U16 | Type::U32 | Type::U64 => visitor.visit_u64(input.u64()?),
            Type::I8 | Type::I16 | Type::I32 | Type::I64 => visitor.visit_i64(input.i64()?),
            Type::Int => visitor.visit_f64(i128::from(input.int()?) as f64),
            Type::F16 => {
                let start = input.position();
                input.skip()?;
                let bits = input.input().get(start..input.position()).and_then(<[u8]>::last_chunk);
                visitor.visit_f64(bits.map_or(f64::NAN, |bits| half_float(u16::from_be_bytes(*bits))))
            }
            Type::F32 => visitor.visit_f32(input.f32()?),
            Type::F64 => visitor.visit_f64(input.f64()?),
            Type::String | Type::StringIndef => visitor.visit_str(&text(input)?),
            Type::Bytes => visitor.visit_borrowed_bytes(input.bytes()?),
            Type::BytesIndef => visitor.visit_byte_buf(input.bytes_iter()?.collect::<Result<Vec<_>, _>>()?.concat()),
            Type::Array | Type::ArrayIndef => visitor.visit_seq(Entries { left: input.array()?, reader: self }),
            Type::Map | Type::MapIndef => visitor.visit_map(Entries { left: input.map()?, reader: self }),
            _ => Err(de::Error::invalid_type(de::Unexpected::Other("a tagged or simple value"), &visitor)),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        if self.skip_null()? { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value, Problem> {
        if name != ENCODED {
            return visitor.visit_newtype_struct(self);
        }
        let start = self.0.position();
        self.0.skip()?;
        visitor.visit_bytes(self.0.input().get(start..self.0.position()).unwrap_or_default())
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        known: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        let left = self.0.map().map_err(|_| Problem::new("has the wrong type: expected a map"))?;
        visitor.visit_map(Fields { reader: self, left, known, current: "" })
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        visitor.visit_enum(text(&mut self.0)?.into_deserializer())
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf
        unit unit_struct seq tuple tuple_struct map identifier ignored_any
    }
}

/// An array, or a map whose keys are data.
struct Entries<'a, 'de> {
    reader: &'a mut Reader<'de>,
    left: Option<u64>,
}

impl<'de> de::SeqAccess<'de> for Entries<'_, 'de> {
    type Error = Problem;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>, Problem> {
        has_next(&mut self.reader.0, &mut self.left)?.then(|| seed.deserialize(&mut *self.reader)).transpose()
    }
}

impl<'de> de::MapAccess<'de> for Entries<'_, 'de> {
    type Error = Problem;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, Problem> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Problem> {
        seed.deserialize(&mut *self.reader)
    }
}

/// A struct's map, without its unknown keys and its nulls.
struct Fields<'a, 'de> {
    reader: &'a mut Reader<'de>,
    left: Option<u64>,
    known: &'static [&'static str],
    current: &'static str,
}

impl<'de> de::MapAccess<'de> for Fields<'_, 'de> {
    type Error = Problem;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, Problem> {
        while has_next(&mut self.reader.0, &mut self.left)? {
            let input = &mut self.reader.0;
            let key = match input.datatype()? {
                Type::String | Type::StringIndef => text(input)?,
                _ => input.skip().map(|()| Cow::Borrowed(""))?,
            };
            match self.known.iter().find(|known| **known == key) {
                None => input.skip()?,
                Some(_) if self.reader.skip_null()? => {}
                Some(known) => {
                    self.current = known;
                    return seed.deserialize(known.into_deserializer()).map(Some);
                }
            }
        }
        Ok(None)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Problem> {
        seed.deserialize(&mut *self.reader).map_err(|problem| problem.under(self.current))
    }
}
