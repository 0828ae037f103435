//! Turns the model's OpenAPI schemas into what Kubernetes calls structural: no references, no choices, no nulls.
//!
//! Defaults are left out too. The model applies them, so a stored object holds only what its author wrote.

use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use crate::{constraints, rules};

pub(crate) fn schema_of<T: ToSchema>() -> Value {
    let mut named = Vec::new();
    T::schemas(&mut named);
    named.push((T::name().into_owned(), T::schema()));
    let types = Types(named.into_iter().map(|(name, schema)| (name, json!(schema))).collect());
    let mut schema = types.named(&T::name());
    schema["description"] = description(&json!(T::schema())).unwrap_or("The desired state.".to_owned()).into();
    schema
}

pub(crate) fn description_of<T: ToSchema>() -> String {
    description(&json!(T::schema())).unwrap_or_default()
}

/// OpenAPI schemas by the name of their type.
struct Types(Map<String, Value>);

impl Types {
    fn named(&self, name: &str) -> Value {
        let source = self.0.get(name).unwrap_or(&Value::Null);
        let mut schema = self.convert(source);
        for (field, property) in source["properties"].as_object().into_iter().flatten() {
            let mut converted = self.convert(property);
            if let Some(description) = description(property) {
                converted["description"] = description.into();
            }
            merge(&mut converted, constraints::of_field(name, field));
            schema["properties"][field] = converted;
        }
        merge(&mut schema, constraints::of_type(name));
        schema
    }

    /// All but a record's properties, whose constraints depend on the name of its type.
    fn convert(&self, source: &Value) -> Value {
        let source = without_null(source);
        if let Some(name) = source["$ref"].as_str().and_then(|path| path.rsplit('/').next()) {
            return self.named(name);
        }
        let mut types = source["type"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let kind = source["type"].as_str().or_else(|| types.find(|kind| *kind != "null"));
        let mut schema = json!({"type": kind});
        for key in ["enum", "required", "minimum"] {
            if let Some(value) = source.get(key) {
                schema[key] = value.clone();
            }
        }
        for key in ["items", "additionalProperties"] {
            // A record that is closed says `false`, and Kubernetes closes every record by itself.
            if let Some(inner) = source.get(key).filter(|inner| inner.is_object()) {
                schema[key] = self.convert(inner);
            }
        }
        // The model's integers have no sign, so its `int32` is not Kubernetes's.
        if source["format"] == "int32" {
            schema["maximum"] = u32::MAX.into();
        }
        schema
    }
}

/// An `Option` is a choice between null and one other schema.
fn without_null(source: &Value) -> &Value {
    source["oneOf"].as_array().into_iter().flatten().find(|choice| choice["type"] != "null").unwrap_or(source)
}

fn description(source: &Value) -> Option<String> {
    let text = source["description"].as_str().or_else(|| without_null(source)["description"].as_str())?;
    Some(text.replace('\n', " "))
}

/// As a JSON merge patch, in which null removes a key, except that rules add up.
pub(crate) fn merge(schema: &mut Value, patch: Value) {
    let (Value::Object(schema), Value::Object(patch)) = (schema, patch) else { return };
    for (key, value) in patch {
        match (schema.get_mut(&key), value) {
            (_, Value::Null) => _ = schema.remove(&key),
            (Some(Value::Array(rules)), Value::Array(more)) if key == rules::KEY => rules.extend(more),
            (Some(inner), value @ Value::Object(_)) => merge(inner, value),
            (_, value) => _ = schema.insert(key, value),
        }
    }
}
