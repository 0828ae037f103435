//! The operations, a file for each group. One list of them yields both the routers and the OpenAPI description.

mod attach;
mod attachments;
mod audit;
mod configuration;
mod dead_drop;
pub(crate) mod description;
mod endpoints;
mod ephemeral;
mod events;
mod federation;
mod links;
mod mail;
mod messages;
pub(crate) mod node;
mod policy;
mod queue;
mod resources;
mod session;
mod tokens;
mod upkeep;

use std::{ops::Deref, sync::Arc};

use axum::{Router, http::StatusCode, middleware};
use switchyard_api::Role::{IdentityAdmin, Operator, RouteAdmin, SecurityAdmin, Viewer};
use tokio::sync::Mutex;
use utoipa_axum::{
    router::{OpenApiRouter, UtoipaMethodRouter},
    routes,
};

use crate::{
    Api,
    access::{self, Guesses, Need},
    budget::Budget,
    messaging, pages,
    problem::Problem,
    public::Crowd,
    requests::Requests,
};

pub(crate) const WRONG_METHOD: &str = "this path does not take that method; the Allow header lists those that it does";

/// What every handler can reach.
#[derive(Clone)]
pub(crate) struct Context {
    api: Arc<Api>,
    pub(crate) uploads: Budget,
    pub(crate) deliveries: Budget,
    pub(crate) crowd: Crowd,
    pub(crate) guesses: Arc<std::sync::Mutex<Guesses>>,
    pub(crate) requests: Arc<Requests>,
    /// Whether the admin listener has.
    pub(crate) has_tls: bool,
    has_public_listener: bool,
    /// Manifests may grow manyfold as they are parsed, so they take turns.
    manifest_turn: Arc<Mutex<()>>,
}

impl Context {
    pub(crate) fn new(api: Api, has_tls: bool, has_public_listener: bool) -> Self {
        Self {
            api: Arc::new(api),
            uploads: Budget::default(),
            deliveries: Budget::default(),
            crowd: Crowd::default(),
            guesses: Arc::default(),
            requests: Arc::new(Requests::new()),
            has_tls,
            has_public_listener,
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
pub(crate) type Operations = fn() -> UtoipaMethodRouter<Context>;

const PROBES: &[Operations] = &[|| routes!(node::health), || routes!(node::ready)];

/// Every operation of the admin API, under what it asks of its caller.
const OPERATIONS: &[(Need, &[Operations])] = &[
    (Need::Nothing, PROBES),
    (Need::Nothing, &[|| routes!(description::openapi), || routes!(description::public_openapi)]),
    (
        Need::Identity,
        &[|| routes!(session::get_session, session::sign_out), || routes!(attach::attach), || routes!(messages::trace)],
    ),
    (
        Need::Endpoint,
        &[
            || routes!(messages::send),
            || routes!(attachments::upload_attachment),
            || routes!(attachments::download_attachment),
            || routes!(endpoints::pull),
            || routes!(endpoints::ack),
            || routes!(endpoints::nack),
            || routes!(endpoints::stream),
        ],
    ),
    (
        Need::AnyOf(&[Viewer]),
        &[
            || routes!(session::sign_in),
            || routes!(node::metrics),
            || routes!(node::status),
            || routes!(node::plugins),
            || routes!(node::routes),
            || routes!(node::public_services),
            || routes!(node::limits),
            || routes!(events::watch_events),
            || routes!(upkeep::diagnose),
            || routes!(upkeep::installed_plugins),
            || routes!(queue::queue),
            || routes!(queue::flows),
            || routes!(messages::refusals),
            || routes!(dead_drop::dead_drop_figures),
            || routes!(federation::list_peers),
            || routes!(federation::discovery),
            || routes!(ephemeral::relay_status),
        ],
    ),
    (
        Need::AnyOf(&[Operator]),
        &[
            || routes!(node::reload),
            || routes!(queue::retry),
            || routes!(queue::purge),
            || routes!(dead_drop::take_down_deposits),
            || routes!(mail::reindex_mail),
        ],
    ),
    (
        Need::AnyOf(&[Operator, RouteAdmin, SecurityAdmin]),
        &[|| routes!(resources::list_resources), || routes!(resources::get_resource), || routes!(resources::history)],
    ),
    // The engine checks each resource's kind. A policy test shows the alias of any sender that it is given.
    (
        Need::AnyOf(&[RouteAdmin, SecurityAdmin]),
        &[
            || routes!(resources::apply_resources),
            || routes!(resources::delete_resources),
            || routes!(resources::delete_resource),
            || routes!(resources::roll_back_resources),
            || routes!(policy::test_policy),
        ],
    ),
    (
        Need::AnyOf(&[IdentityAdmin]),
        &[
            || routes!(links::list_links),
            || routes!(links::list_challenges),
            || routes!(links::start_link),
            || routes!(links::erase_link),
            || routes!(mail::invite_participant),
            || routes!(mail::list_participants),
            || routes!(mail::remove_participant),
            || routes!(mail::attest_handle),
            || routes!(mail::withdraw_handle),
            || routes!(ephemeral::list_devices, ephemeral::authorize_device),
            || routes!(ephemeral::revoke_device),
            || routes!(ephemeral::reset_account),
            || routes!(ephemeral::erase_account),
            || routes!(ephemeral::list_scopes),
            || routes!(ephemeral::amend_scope, ephemeral::delete_scope),
        ],
    ),
    (
        Need::AnyOf(&[SecurityAdmin]),
        &[
            || routes!(federation::invite_peer),
            || routes!(federation::rotate_sealing_key),
            || routes!(upkeep::reseal),
            || routes!(tokens::list_tokens, tokens::create_token),
            || routes!(tokens::revoke_token),
            || routes!(audit::list_audit),
            || routes!(audit::verify_audit),
        ],
    ),
    (
        Need::AnyOf(&[]),
        &[
            || routes!(resources::sync_resources),
            || routes!(dead_drop::export_deposits),
            || routes!(dead_drop::import_deposits),
            || routes!(links::import_links),
        ],
    ),
    (
        Need::Owner,
        &[
            || routes!(configuration::get_config, configuration::put_config),
            || routes!(configuration::get_earlier_config),
            || routes!(configuration::validate_config),
            || routes!(configuration::roll_back_config),
        ],
    ),
];

/// Each description is dropped before the next is made. Together they would be a third of an idle edge's heap.
pub(crate) fn undescribed(paths: &[Operations]) -> Router<Context> {
    paths.iter().fold(Router::new(), |router, operations| router.merge(Routes::new().routes(operations())))
}

/// For the socket and the admin listener.
pub(crate) fn admin(context: &Context) -> Router {
    let guarded = |(need, operations): &(Need, &[Operations])| match need {
        Need::Nothing => undescribed(operations),
        _ => {
            undescribed(operations).route_layer(middleware::from_fn_with_state((context.clone(), *need), access::guard))
        }
    };
    let routes = OPERATIONS.iter().map(guarded).fold(pages::router(), Router::merge);
    let routes = routes.merge(undescribed(messaging::OPERATIONS)).merge(pages::mail_router(context));
    finish(routes, context, "there is no such path; /v1/openapi.json lists them")
        .layer(middleware::map_response(pages::protect))
}

pub(crate) fn metrics(context: &Context) -> Router {
    let routes = undescribed(PROBES).merge(undescribed(&[|| routes!(node::metrics)]));
    finish(routes, context, "this listener serves only /healthz, /readyz and /metrics")
}

fn finish(routes: Router<Context>, context: &Context, unknown_path: &'static str) -> Router {
    routes
        .fallback(async move || Problem::not_found(unknown_path))
        .method_not_allowed_fallback(async || Problem::new(StatusCode::METHOD_NOT_ALLOWED, "BAD_REQUEST", WRONG_METHOD))
        .with_state(context.clone())
}
