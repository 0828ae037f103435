//! The OpenAPI description.

use std::sync::LazyLock;

use axum::{http::header, response::IntoResponse};
use serde_json::json;
use switchyard_api::{Event, ProblemDetails};
use utoipa::{
    OpenApi,
    openapi::{
        self, Components, Content, Ref, ResponseBuilder,
        security::{ApiKey, ApiKeyValue, Http, HttpAuthScheme, SecurityRequirement, SecurityScheme},
    },
};

use super::{OPERATIONS, Operations, Routes};
use crate::{access::Need, problem::MEDIA_TYPE};

#[derive(OpenApi)]
#[openapi(
    info(
        title = "Switchyard admin API",
        description = "Served on the node's Unix socket, which needs no token, and on its admin listener.",
    ),
    security(("token" = [])),
    components(schemas(Event, ProblemDetails))
)]
struct Base;

fn operations_of(description: &mut openapi::OpenApi) -> impl Iterator<Item = &mut openapi::path::Operation> {
    let paths = description.paths.paths.values_mut();
    paths.flat_map(|path| [&mut path.get, &mut path.post, &mut path.put, &mut path.delete]).flatten()
}

/// Client generators take no `allOf` inside a `oneOf`, nor around one.
fn simplify_unions(Components { schemas, .. }: &mut Components) -> Option<()> {
    let (mut resource, mut event) = (json!(schemas.get("Resource")?), json!(schemas.remove("Happening")?));
    let mut rewritten = Vec::new();
    for manifest in resource["oneOf"].as_array_mut()? {
        let name = format!("{}Manifest", manifest.pointer("/allOf/1/properties/kind/enum/0")?.as_str()?);
        rewritten.push((name.clone(), std::mem::replace(manifest, json!(Ref::from_schema_name(name)))));
    }
    for happening in event["oneOf"].as_array_mut()? {
        happening["properties"]["ts"] = json!({"type": "string", "format": "date-time"});
        happening["required"].as_array_mut()?.push("ts".into());
    }
    for (name, schema) in rewritten.into_iter().chain([("Resource".into(), resource), ("Event".into(), event)]) {
        schemas.insert(name, serde_json::from_value(schema).ok()?);
    }
    Some(())
}

pub(crate) fn described(paths: &[Operations]) -> openapi::OpenApi {
    paths.iter().fold(Routes::new(), |routes, operations| routes.routes(operations())).into_openapi()
}

#[derive(OpenApi)]
#[openapi(components(schemas(ProblemDetails)))]
struct Problems;

/// For a service whose callers sign. It is given the name of that scheme, its header, and where it is explained.
pub(crate) fn signed_by(
    mut service: openapi::OpenApi,
    tag: &str,
    (scheme, header, manual): (&str, &str, &str),
) -> openapi::OpenApi {
    service.merge(Problems::openapi());
    for operation in operations_of(&mut service) {
        operation.tags = Some(vec![tag.to_owned()]);
        operation.security.get_or_insert_with(|| vec![SecurityRequirement::new(scheme, [""; 0])]);
        operation.responses.responses.insert("default".to_owned(), problem_response("ProblemDetails").into());
    }
    let header = SecurityScheme::ApiKey(ApiKey::Header(ApiKeyValue::with_description(header, manual)));
    service.components.get_or_insert_default().add_security_scheme(scheme, header);
    service
}

fn describe() -> String {
    let mut description = Base::openapi();
    for (need, paths) in OPERATIONS {
        let mut group = described(paths);
        for operation in operations_of(&mut group) {
            let more = operation.description.take().map(|text| text + "\n\n").unwrap_or_default();
            operation.description = Some(format!("{more}It takes {}.", need.describe()));
            operation.security = (*need == Need::Nothing).then(Vec::new);
        }
        description.merge(group);
    }
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    description.components.get_or_insert_default().add_security_scheme("token", bearer);
    description.components.as_mut().and_then(simplify_unions);
    with_problems(description, "ProblemDetails")
}

fn problem_response(problem: &str) -> openapi::Response {
    ResponseBuilder::new()
        .description("A refusal or a failure. After a 429 or a 503, wait for `Retry-After` seconds and try again.")
        .content(MEDIA_TYPE, Content::new(Some(Ref::from_schema_name(problem))))
        .build()
}

/// `description` as JSON, with the schema `problem` as the other answer of each operation that has none.
pub(crate) fn with_problems(mut description: openapi::OpenApi, problem: &str) -> String {
    description
        .components
        .get_or_insert_default()
        .responses
        .insert("Problem".to_owned(), problem_response(problem).into());
    for operation in operations_of(&mut description) {
        operation
            .responses
            .responses
            .entry("default".to_owned())
            .or_insert_with(|| Ref::from_response_name("Problem").into());
    }
    description.to_pretty_json().unwrap_or_default() + "\n"
}

static JSON: LazyLock<String> = LazyLock::new(describe);

/// This description.
#[utoipa::path(
    get, path = "/v1/openapi.json", tag = "node",
    responses((status = OK, description = "OpenAPI 3.1", body = Object)),
)]
pub(super) async fn openapi() -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/json")], JSON.as_str())
}

/// The description of the public listener.
#[utoipa::path(
    get, path = "/v1/openapi/public.json", tag = "node",
    responses((status = OK, description = "OpenAPI 3.1", body = Object)),
)]
pub(super) async fn public_openapi() -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/json")], crate::public::DESCRIPTION.as_str())
}

#[cfg(test)]
mod tests {
    use std::{env, fs};

    fn descriptions() -> [(&'static str, &'static str); 2] {
        [("admin", &super::JSON), ("public", &crate::public::DESCRIPTION)]
    }

    #[test]
    fn the_committed_descriptions_are_current() {
        for (name, json) in descriptions() {
            let path = format!("{}/../../openapi/{name}.json", env!("CARGO_MANIFEST_DIR"));
            if env::var_os("UPDATE_GENERATED").is_some() {
                fs::write(&path, json).unwrap();
            }
            let is_current = fs::read_to_string(path).unwrap() == json;
            assert!(
                is_current,
                "openapi/{name}.json is out of date; run UPDATE_GENERATED=1 cargo test -p switchyard-http"
            );
        }
    }

    #[test]
    fn every_reference_leads_somewhere() {
        for (_, json) in descriptions() {
            let description: serde_json::Value = serde_json::from_str(json).unwrap();
            let references: Vec<_> =
                json.split("\"$ref\": \"#").skip(1).filter_map(|rest| rest.split('"').next()).collect();
            assert!(!references.is_empty());
            let dangling: Vec<_> = references.iter().filter(|pointer| description.pointer(pointer).is_none()).collect();
            assert!(dangling.is_empty(), "{dangling:?}");
        }
    }
}
