//! Values whose default encoding is not the protocol's.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Serialize, Serializer};
use serde_json::Value;

/// Writes no fraction or six digits, as Python does, and nine where six would lose some.
pub(crate) fn time<S: Serializer>(time: &Option<Timestamp>, serializer: S) -> Result<S::Ok, S::Error> {
    let Some(time) = time else { return serializer.serialize_none() };
    let digits = match time.subsec_nanosecond() {
        0 => 0,
        nanoseconds if nanoseconds % 1000 == 0 => 6,
        _ => 9,
    };
    serializer.collect_str(&format_args!("{time:.digits$}"))
}

pub(crate) fn native<S: Serializer>(native: &BTreeMap<String, Value>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(native.iter().map(|(key, value)| (key, Json(value))))
}

/// Keeps a null a null. On its own it is serde's unit, which the encoder writes as an empty array.
struct Json<'a>(&'a Value);

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Null => serializer.serialize_none(),
            Value::Array(items) => serializer.collect_seq(items.iter().map(Json)),
            Value::Object(entries) => serializer.collect_map(entries.iter().map(|(key, value)| (key, Json(value)))),
            scalar => scalar.serialize(serializer),
        }
    }
}
