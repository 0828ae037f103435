//! The operations, a file for each group. One list of them yields both the routers and the OpenAPI description.

mod attach;
mod attachments;
mod dead_drop;
pub(crate) mod description;
mod endpoints;
mod federation;
mod links;
mod messages;
pub(crate) mod node;
mod policy;
mod queue;
mod resources;
mod tokens;

use std::{ops::Deref, sync::Arc};

use axum::{Router, http::StatusCode, middleware};
use tokio::sync::Mutex;
use utoipa_axum::{router::OpenApiRouter, routes};

use crate::{Api, access, budget::Budget, problem::Problem, public::Crowd};

pub(crate) const WRONG_METHOD: &str = "this path does not take that method; the Allow header lists those that it does";

/// What every handler can reach.
#[derive(Clone)]
pub(crate) struct Context {
    api: Arc<Api>,
    pub(crate) uploads: Budget,
    pub(crate) deliveries: Budget,
    pub(crate) crowd: Crowd,
    /// Manifests may grow manyfold as they are parsed, so they take turns.
    manifest_turn: Arc<Mutex<()>>,
}

impl Context {
    pub(crate) fn new(api: Api) -> Self {
        Self {
            api: Arc::new(api),
            uploads: Budget::default(),
            deliveries: Budget::default(),
            crowd: Crowd::default(),
            manifest_turn: Arc::default(),
        }
    }

    pub(crate) fn with_own_budgets(&self) -> Self {
        Self { uploads: Budget::default(), deliveries: Budget::default(), ..self.clone() }
    }
}

impl Deref for Context {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

pub(crate) type Routes = OpenApiRouter<Context>;

fn for_anyone() -> Routes {
    Routes::new().routes(routes!(node::health)).routes(routes!(node::ready))
}

/// Each of these checks its caller itself.
fn for_adapters() -> Routes {
    Routes::new().routes(routes!(attach::attach))
}

fn for_admins() -> Routes {
    Routes::new()
        .routes(routes!(node::metrics))
        .routes(routes!(description::openapi))
        .routes(routes!(node::status))
        .routes(routes!(node::plugins))
        .routes(routes!(node::routes))
        .routes(routes!(node::reload))
        .routes(routes!(queue::queue))
        .routes(routes!(queue::retry))
        .routes(routes!(queue::purge))
        .routes(routes!(messages::send))
        .routes(routes!(messages::trace))
        .routes(routes!(messages::refusals))
        .routes(routes!(attachments::upload_attachment))
        .routes(routes!(attachments::download_attachment))
        .routes(routes!(policy::test_policy))
        .routes(routes!(endpoints::pull))
        .routes(routes!(endpoints::ack))
        .routes(routes!(endpoints::nack))
        .routes(routes!(endpoints::stream))
        .routes(routes!(resources::list_resources, resources::apply_resources))
        .routes(routes!(resources::delete_resources))
        .routes(routes!(resources::sync_resources))
        .routes(routes!(resources::get_resource, resources::delete_resource))
        .routes(routes!(dead_drop::export_deposits))
        .routes(routes!(dead_drop::import_deposits))
        .routes(routes!(dead_drop::take_down_deposits))
        .routes(routes!(federation::list_peers))
        .routes(routes!(federation::discovery))
        .routes(routes!(federation::invite_peer))
        .routes(routes!(federation::rotate_sealing_key))
        .routes(routes!(links::list_links))
        .routes(routes!(links::list_challenges))
        .routes(routes!(links::start_link))
        .routes(routes!(links::erase_link))
        .routes(routes!(tokens::list_tokens, tokens::create_token))
        .routes(routes!(tokens::revoke_token))
}

/// For the socket and the admin listener.
pub(crate) fn admin(context: &Context) -> Router {
    let guard = middleware::from_fn_with_state(context.clone(), access::admins_only);
    let routes = for_admins().route_layer(guard).merge(for_adapters()).merge(for_anyone());
    finish(routes, context, "there is no such path; /v1/openapi.json lists them")
}

pub(crate) fn metrics(context: &Context) -> Router {
    let routes = for_anyone().routes(routes!(node::metrics));
    finish(routes, context, "this listener serves only /healthz, /readyz and /metrics")
}

fn finish(routes: Routes, context: &Context, unknown_path: &'static str) -> Router {
    Router::from(routes)
        .fallback(async move || Problem::not_found(unknown_path))
        .method_not_allowed_fallback(async || Problem::new(StatusCode::METHOD_NOT_ALLOWED, "BAD_REQUEST", WRONG_METHOD))
        .with_state(context.clone())
}
