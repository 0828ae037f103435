//! The OpenAPI description.

use std::sync::LazyLock;

use axum::{http::header, response::IntoResponse};
use switchyard_api::ProblemDetails;
use utoipa::{
    OpenApi,
    openapi::{
        self, Content, Ref, ResponseBuilder,
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};

use super::{FOR_ADAPTERS, FOR_ADMINS, FOR_ANYONE, Routes};
use crate::problem::MEDIA_TYPE;

#[derive(OpenApi)]
#[openapi(
    info(
        title = "Switchyard admin API",
        description = "Served on the node's Unix socket, which needs no token, and on its admin listener.",
    ),
    security(("token" = [])),
    components(schemas(ProblemDetails))
)]
struct Base;

fn describe() -> String {
    let paths = [FOR_ANYONE, FOR_ADAPTERS, FOR_ADMINS].into_iter().flatten();
    let routes = paths.fold(Routes::with_openapi(Base::openapi()), |routes, operations| routes.routes(operations()));
    let mut description = routes.into_openapi();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    description.components.get_or_insert_default().add_security_scheme("token", bearer);
    with_problems(description, "ProblemDetails")
}

/// `description` as JSON, with the schema `problem` as every operation's other answer.
pub(crate) fn with_problems(mut description: openapi::OpenApi, problem: &str) -> String {
    let problem = ResponseBuilder::new()
        .description("A refusal or a failure. After a 429 or a 503, wait for `Retry-After` seconds and try again.")
        .content(MEDIA_TYPE, Content::new(Some(Ref::from_schema_name(problem))))
        .build();
    description.components.get_or_insert_default().responses.insert("Problem".to_owned(), problem.into());
    for path in description.paths.paths.values_mut() {
        for operation in [&mut path.get, &mut path.post, &mut path.put, &mut path.delete].into_iter().flatten() {
            operation.responses.responses.insert("default".to_owned(), Ref::from_response_name("Problem").into());
        }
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
