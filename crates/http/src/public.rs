//! The public listener. Nothing but `/healthz` is here without a PublicService, and no admin route ever is.

mod crowd;
mod dead_drop;
mod problem;

use std::sync::LazyLock;

use axum::{
    Router,
    http::{HeaderValue, StatusCode, header},
    middleware,
    response::Response,
};
use switchyard_dead_drop::DropError;
use switchyard_drop_protocol::DropProblem;
use utoipa::OpenApi;
use utoipa_axum::routes;

pub(crate) use self::crowd::Crowd;
use self::problem::PublicProblem;
use crate::{
    ephemeral, messaging, pages,
    problem::Problem,
    routes::{Context, Routes, WRONG_METHOD, description::with_problems, node, undescribed},
};

#[derive(OpenApi)]
#[openapi(
    info(
        title = "Switchyard public API",
        description = "The dead drop, which `GET /` explains, ephemeral signals, and personal mail, which the admin \
                       listener serves too."
    ),
    components(schemas(DropProblem))
)]
struct Base;

fn routes() -> Routes {
    Routes::with_openapi(Base::openapi())
        .routes(routes!(dead_drop::page))
        .routes(routes!(dead_drop::capabilities))
        .routes(routes!(dead_drop::openapi))
        .routes(routes!(dead_drop::deposit))
        .routes(routes!(dead_drop::challenge))
        .routes(routes!(dead_drop::collect))
        .routes(routes!(dead_drop::read))
        .routes(routes!(dead_drop::delete))
        .routes(routes!(dead_drop::stats))
}

pub(crate) static DESCRIPTION: LazyLock<String> = LazyLock::new(|| {
    let services = messaging::description().merge_from(ephemeral::description());
    with_problems(routes().into_openapi().merge_from(services), "DropProblem")
});

pub(crate) fn router(context: &Context) -> Router {
    let wrong_method = || Problem::new(StatusCode::METHOD_NOT_ALLOWED, "BAD_REQUEST", WRONG_METHOD);
    Router::from(routes().routes(routes!(node::health)))
        .merge(undescribed(messaging::OPERATIONS))
        .merge(ephemeral::router(context))
        .merge(pages::mail_router(context))
        .fallback(async || PublicProblem::from(DropError::Off))
        .method_not_allowed_fallback(async move || PublicProblem::from(wrong_method()))
        .layer(middleware::map_response(keep_from_caches))
        // Strangers get memory of their own, so that they cannot spend what emergency traffic needs.
        .with_state(context.with_own_budgets())
}

/// A cache would hand out one nonce twice, and repeat a negative after it had stopped being true.
async fn keep_from_caches(mut response: Response) -> Response {
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
