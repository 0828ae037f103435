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
use utoipa_axum::{
    router::{OpenApiRouter, UtoipaMethodRouter},
    routes,
};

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

/// One path's handlers, with their description.
type Operations = fn() -> UtoipaMethodRouter<Context>;

const FOR_ANYONE: &[Operations] = &[|| routes!(node::health), || routes!(node::ready)];

/// Each of these checks its caller itself.
const FOR_ADAPTERS: &[Operations] = &[|| routes!(attach::attach)];

const FOR_ADMINS: &[Operations] = &[
    || routes!(node::metrics),
    || routes!(description::openapi),
    || routes!(node::status),
    || routes!(node::plugins),
    || routes!(node::routes),
    || routes!(node::reload),
    || routes!(queue::queue),
    || routes!(queue::retry),
    || routes!(queue::purge),
    || routes!(messages::send),
    || routes!(messages::trace),
    || routes!(messages::refusals),
    || routes!(attachments::upload_attachment),
    || routes!(attachments::download_attachment),
    || routes!(policy::test_policy),
    || routes!(endpoints::pull),
    || routes!(endpoints::ack),
    || routes!(endpoints::nack),
    || routes!(endpoints::stream),
    || routes!(resources::list_resources, resources::apply_resources),
    || routes!(resources::delete_resources),
    || routes!(resources::sync_resources),
    || routes!(resources::get_resource, resources::delete_resource),
    || routes!(dead_drop::export_deposits),
    || routes!(dead_drop::import_deposits),
    || routes!(dead_drop::take_down_deposits),
    || routes!(federation::list_peers),
    || routes!(federation::discovery),
    || routes!(federation::invite_peer),
    || routes!(federation::rotate_sealing_key),
    || routes!(links::list_links),
    || routes!(links::list_challenges),
    || routes!(links::start_link),
    || routes!(links::erase_link),
    || routes!(tokens::list_tokens, tokens::create_token),
    || routes!(tokens::revoke_token),
];

/// Each description is dropped before the next is made. Together they would be a third of an idle edge's heap.
fn undescribed(paths: &[Operations]) -> Router<Context> {
    paths.iter().fold(Router::new(), |router, operations| router.merge(Routes::new().routes(operations())))
}

/// For the socket and the admin listener.
pub(crate) fn admin(context: &Context) -> Router {
    let guard = middleware::from_fn_with_state(context.clone(), access::admins_only);
    let routes =
        undescribed(FOR_ADMINS).route_layer(guard).merge(undescribed(FOR_ADAPTERS)).merge(undescribed(FOR_ANYONE));
    finish(routes, context, "there is no such path; /v1/openapi.json lists them")
}

pub(crate) fn metrics(context: &Context) -> Router {
    let routes = undescribed(FOR_ANYONE).merge(undescribed(&[|| routes!(node::metrics)]));
    finish(routes, context, "this listener serves only /healthz, /readyz and /metrics")
}

fn finish(routes: Router<Context>, context: &Context, unknown_path: &'static str) -> Router {
    routes
        .fallback(async move || Problem::not_found(unknown_path))
        .method_not_allowed_fallback(async || Problem::new(StatusCode::METHOD_NOT_ALLOWED, "BAD_REQUEST", WRONG_METHOD))
        .with_state(context.clone())
}
