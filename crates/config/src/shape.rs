//! What the model's types look like, taken from their OpenAPI schemas so that the two cannot drift apart.

use std::sync::LazyLock;

use serde_json::{Map, Value};
use switchyard_model::{
    AdapterSpec, FederationPeerSpec, Metadata, PolicyRules, PolicySpec, PublicServiceSpec, QuotaSpec, Rate,
    RetryPolicy, RouteSpec, Transport, TrustDomains,
};
use utoipa::ToSchema;

pub(crate) static METADATA: LazyLock<Vec<Property>> = LazyLock::new(properties_of::<Metadata>);
pub(crate) static ROUTE_SPEC: LazyLock<Vec<Property>> = LazyLock::new(properties_of::<RouteSpec>);
pub(crate) static ADAPTER_SPEC: LazyLock<Vec<Property>> = LazyLock::new(properties_of::<AdapterSpec>);
pub(crate) static PUBLIC_SERVICE_SPEC: LazyLock<Vec<Property>> = LazyLock::new(properties_of::<PublicServiceSpec>);
pub(crate) static RETRY_POLICY: LazyLock<Vec<Property>> = LazyLock::new(properties_of::<RetryPolicy>);
pub(crate) static POLICY_SPEC: LazyLock<Vec<Property>> = LazyLock::new(properties_of::<PolicySpec>);
pub(crate) static POLICY_RULES: LazyLock<Vec<Property>> = LazyLock::new(properties_of::<PolicyRules>);
pub(crate) static QUOTA_SPEC: LazyLock<Vec<Property>> = LazyLock::new(properties_of::<QuotaSpec>);
pub(crate) static FEDERATION_PEER_SPEC: LazyLock<Vec<Property>> = LazyLock::new(properties_of::<FederationPeerSpec>);
pub(crate) static RATE: LazyLock<Vec<Property>> = LazyLock::new(properties_of::<Rate>);
pub(crate) static TRANSPORT: LazyLock<Vec<Property>> = LazyLock::new(properties_of::<Transport>);
pub(crate) static TRUST_DOMAINS: LazyLock<Vec<Property>> = LazyLock::new(properties_of::<TrustDomains>);

/// A type, one of its fields, and the key that the specification or the reference implementation has for that.
pub(crate) const OTHER_SPELLINGS: [(&str, &str, &str); 5] = [
    ("Criteria", "destinationProtocols", "destination_protocol"),
    ("Criteria", "sourceProtocols", "source_protocol"),
    ("PolicyRules", "dropTypes", "drop_kinds"),
    ("PolicyRules", "maxPayloadBytes", "max_payload"),
    ("Rate", "period", "per"),
];

pub(crate) enum Shape {
    /// Whatever the user wrote.
    Any,
    Text,
    Flag,
    Number,
    Whole {
        max: u64,
    },
    Choice(Vec<String>),
    Period,
    Endpoint,
    Source,
    List(Box<Shape>),
    /// A mapping whose keys the user chooses.
    Dictionary(Box<Shape>),
    Record(Vec<Property>),
}

pub(crate) struct Property {
    /// As a manifest spells it.
    pub(crate) name: String,
    pub(crate) shape: Shape,
    pub(crate) required: bool,
    /// A second key for it in a `relayfabric.yaml`.
    pub(crate) other_spelling: Option<&'static str>,
    /// Left empty it would match everything, so that an emptied list of who may send would let everybody in.
    pub(crate) is_criterion: bool,
}

pub(crate) fn properties_of<T: ToSchema>() -> Vec<Property> {
    let mut named = Vec::new();
    T::schemas(&mut named);
    let named = named.into_iter().map(|(name, schema)| (name, serde_json::json!(schema))).collect();
    properties(&T::name(), &serde_json::json!(T::schema()), &named)
}

fn properties(owner: &str, schema: &Value, named: &Map<String, Value>) -> Vec<Property> {
    let properties = schema["properties"].as_object().into_iter().flatten();
    let property = |(name, property): (&String, _)| Property {
        name: name.clone(),
        shape: shape(property, named),
        required: words(&schema["required"]).any(|required| required == name),
        is_criterion: owner == "Criteria",
        other_spelling: OTHER_SPELLINGS
            .iter()
            .find(|(of, key, _)| *of == owner && key == name)
            .map(|(.., other)| *other),
    };
    properties.map(property).collect()
}

fn shape(schema: &Value, named: &Map<String, Value>) -> Shape {
    if let Some(name) = schema["$ref"].as_str().and_then(|path| path.rsplit('/').next()) {
        return match name {
            "Period" => Shape::Period,
            "Endpoint" => Shape::Endpoint,
            "SourcePattern" => Shape::Source,
            _ => match named.get(name) {
                Some(record) if record["properties"].is_object() => Shape::Record(properties(name, record, named)),
                other => other.map_or(Shape::Any, |schema| shape(schema, named)),
            },
        };
    }
    // An `Option` is a choice between null and one other schema.
    if let Some([a, b]) = schema["oneOf"].as_array().map(Vec::as_slice)
        && (a["type"] == "null" || b["type"] == "null")
    {
        return shape(if a["type"] == "null" { b } else { a }, named);
    }
    match schema["type"].as_str().or_else(|| words(&schema["type"]).find(|name| *name != "null")) {
        Some("string") if schema["enum"].is_array() => Shape::Choice(words(&schema["enum"]).map(Into::into).collect()),
        Some("string") => Shape::Text,
        Some("boolean") => Shape::Flag,
        Some("number") => Shape::Number,
        Some("integer") if schema["format"] == "int32" => Shape::Whole { max: u32::MAX.into() },
        Some("integer") => Shape::Whole { max: u64::MAX },
        Some("array") => Shape::List(Box::new(shape(&schema["items"], named))),
        Some("object") if schema["additionalProperties"].is_object() => {
            Shape::Dictionary(Box::new(shape(&schema["additionalProperties"], named)))
        }
        _ => Shape::Any,
    }
}

fn words(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unchecked(name: &str, shape: &Shape) -> Vec<String> {
        match shape {
            Shape::Any => vec![name.to_owned()],
            Shape::List(inner) | Shape::Dictionary(inner) => unchecked(name, inner),
            Shape::Record(properties) => properties.iter().flat_map(|p| unchecked(&p.name, &p.shape)).collect(),
            _ => Vec::new(),
        }
    }

    #[test]
    fn every_field_of_the_model_is_understood_but_an_adapters_own_config() {
        let all = [
            &METADATA,
            &ROUTE_SPEC,
            &ADAPTER_SPEC,
            &PUBLIC_SERVICE_SPEC,
            &POLICY_SPEC,
            &QUOTA_SPEC,
            &FEDERATION_PEER_SPEC,
        ];
        let all = all.into_iter().flat_map(|shape| shape.iter());
        assert_eq!(all.flat_map(|p| unchecked(&p.name, &p.shape)).collect::<Vec<_>>(), ["config"]);
    }
}
