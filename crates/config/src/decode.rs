//! Reads a field of a given shape into the JSON that the model's types take.
//!
//! A bad value is reported and left out, so that the validator can still look at the rest.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value as Json};
use switchyard_model::{Endpoint, EndpointError, SourcePattern};

use crate::{
    field::{Dialect, Field, Section},
    shape::{Property, Shape},
    yaml::Value,
};

/// Reads `properties` out of `section`, and leaves its other keys to the caller.
pub(crate) fn properties<'a>(
    section: &mut Section,
    properties: impl IntoIterator<Item = &'a Property>,
) -> Map<String, Json> {
    let dialect = section.dialect;
    let mut read = |property: &Property| {
        let key = dialect.spell(&property.name);
        let field = match property.other_spelling.filter(|_| dialect == Dialect::Relayfabric) {
            Some(other) => section.either(&key, other),
            None if property.required => section.require(&key),
            None => section.get(&key),
        };
        if property.is_criterion && field.is_blank() && section.has_key(&key) {
            return field.refuse("the criterion is empty", "fill it in, or remove it to match every message");
        }
        let value = value(&field, &property.shape, dialect);
        Some((property.name.clone(), value.or_else(|| property.required.then(|| stand_in(&property.shape)))?))
    };
    properties.into_iter().filter_map(&mut read).collect()
}

/// Reads a mapping that has `shape`'s keys and no others.
pub(crate) fn record(field: &Field, shape: &[Property], dialect: Dialect) -> Map<String, Json> {
    let mut section = field.section(dialect);
    let record = properties(&mut section, shape);
    section.finish();
    record
}

/// Reads a mapping into the type that has `shape`.
pub(crate) fn read<T: DeserializeOwned>(field: &Field, shape: &[Property], dialect: Dialect) -> Option<T> {
    typed(field, record(field, shape, dialect))
}

/// The type has the last word, in case it asks for more than its schema says.
pub(crate) fn typed<T: DeserializeOwned>(field: &Field, record: Map<String, Json>) -> Option<T> {
    serde_json::from_value(record.into()).map_err(|error| field.error(error, "correct the value")).ok()
}

/// Reads what only an adapter understands.
pub(crate) fn any(field: &Field) -> Json {
    warn_of_old_booleans(field);
    field.to_json()
}

fn value(field: &Field, shape: &Shape, dialect: Dialect) -> Option<Json> {
    let is_free_text = matches!(shape, Shape::Text | Shape::Endpoint | Shape::Source);
    let is_empty_text = matches!(field.value(), Value::Scalar(_)) && field.is_blank();
    if !field.is_set() || (is_empty_text && !is_free_text) {
        return None;
    }
    Some(match shape {
        Shape::Any => any(field),
        Shape::Text => field.text()?.into(),
        Shape::Flag => field.flag()?.into(),
        Shape::Number => field.number()?.into(),
        Shape::Whole { max } => field.whole(*max)?.into(),
        Shape::Choice(choices) => {
            field.choice::<String>(&choices.iter().map(String::as_str).collect::<Vec<_>>())?.into()
        }
        Shape::Period => field.period()?.to_string().into(),
        Shape::Endpoint => endpoint(field, dialect)?.as_str().into(),
        Shape::Source => accept(field, SourcePattern::try_from(endpoint(field, dialect)?))?.to_string().into(),
        Shape::List(shape) => field.items().map(|item| list_item(&item, shape, dialect)).collect(),
        Shape::Dictionary(shape) => field
            .entries()
            .map(|(key, entry)| (key, value(&entry, shape, dialect).unwrap_or(stand_in(shape))))
            .collect(),
        Shape::Record(shape) => record(field, shape, dialect).into(),
    })
}

fn list_item(item: &Field, shape: &Shape, dialect: Dialect) -> Json {
    // An argument of a program may be "".
    let is_text = matches!((shape, item.value()), (Shape::Text, Value::Scalar(_)));
    if item.is_blank() && !is_text {
        item.error("the entry is empty", "fill it in or remove it; a value that starts with '#' needs quotes");
    }
    value(item, shape, dialect).unwrap_or_else(|| stand_in(shape))
}

/// Takes the place of a value that was reported as bad, where leaving it out would renumber a list or lose a resource.
fn stand_in(shape: &Shape) -> Json {
    match shape {
        Shape::Endpoint | Shape::Source => "api:invalid".into(),
        Shape::Period => "1s".into(),
        Shape::Choice(choices) => choices.first().map(String::as_str).into(),
        Shape::List(_) => Json::Array(Vec::new()),
        Shape::Whole { .. } => 0.into(),
        Shape::Record(properties) => {
            let required = properties.iter().filter(|property| property.required);
            required.map(|property| (property.name.clone(), stand_in(&property.shape))).collect()
        }
        _ => "".into(),
    }
}

fn endpoint(field: &Field, dialect: Dialect) -> Option<Endpoint> {
    match field.value() {
        Value::Map(_)
            if dialect == Dialect::Relayfabric && (field.has_key("protocol") || field.has_key("endpoint")) =>
        {
            let mut section = field.section(dialect);
            let (adapter, name) = (section.require("protocol").text(), section.require("endpoint").text());
            section.finish();
            accept(field, Endpoint::new(adapter?, name?))
        }
        Value::Map(_) => field
            .refuse("expected an endpoint, found a mapping", "write it like mqtt:chat, with no space after the colon"),
        _ => accept(field, field.text()?.parse()),
    }
}

fn accept<T>(field: &Field, parsed: Result<T, EndpointError>) -> Option<T> {
    let report = |error: EndpointError| {
        let text = error.to_string();
        let (message, remedy) = text.split_once("; ").unwrap_or((&text, "correct the endpoint"));
        field.error(message, remedy);
    };
    parsed.map_err(report).ok()
}

/// To most programs the text "no" is true, so `open: no` would do the opposite of what it says.
fn warn_of_old_booleans(field: &Field) {
    match field.value() {
        Value::Scalar(scalar) if scalar.is_old_boolean() => field.warn(
            "an unquoted yes, no, on or off reaches the adapter as text",
            "write true or false for a boolean, or put text in quotes",
        ),
        Value::List(_) => field.items().for_each(|item| warn_of_old_booleans(&item)),
        Value::Map(_) => field.entries().for_each(|(_, entry)| warn_of_old_booleans(&entry)),
        _ => {}
    }
}
