//! The console, the page for mail, and the page that shows the API's description. Their files are part of the program.

use axum::{
    Router,
    extract::Path,
    http::{HeaderName, HeaderValue, header},
    middleware,
    response::{IntoResponse, Redirect, Response},
    routing::get,
};
use switchyard_mail::MailError;

use crate::{problem::Problem, routes::Context};

/// Nothing inline, nothing from elsewhere, and no way for a script to turn text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

fn file(name: &str) -> Response {
    match switchyard_console::file(name) {
        Some((media_type, content)) => ([(header::CONTENT_TYPE, media_type)], content).into_response(),
        None => Problem::not_found("the console has no such file").into_response(),
    }
}

/// Addresses are relative, so that a proxy may put the node below a path.
pub(crate) fn router() -> Router<Context> {
    Router::new()
        .route("/", get(async || Redirect::temporary("console/")))
        .route("/console", get(async || Redirect::temporary("console/")))
        .route("/console/", get(async || file("index.html")))
        .route(
            "/console/{*name}",
            get(async |name: Result<Path<String>, _>| file(name.as_deref().map_or("", String::as_str))),
        )
        .route("/docs", get(async || file("docs.html")))
}

/// The participants' page, while mail is on. The public listener has it too, so it gives no other file of the console.
pub(crate) fn mail_router(context: &Context) -> Router<Context> {
    let mail = context.mail.clone();
    let serve = async move |name: Result<Path<String>, _>| match name.as_deref().map_or("mail.html", String::as_str) {
        _ if !mail.is_on() => Problem::from(MailError::Off).into_response(),
        name if switchyard_console::is_for_participants(name) => file(name),
        _ => Problem::not_found("the page has no such file").into_response(),
    };
    let mail = context.mail.clone();
    let lead = async move || mail.is_on().then(|| Redirect::temporary("mail/")).ok_or(Problem::from(MailError::Off));
    Router::new()
        .route("/mail", get(lead))
        .route("/mail/", get(serve.clone()))
        .route("/mail/{*name}", get(serve))
        .layer(middleware::map_response(protect))
}

/// For every answer, since a browser can be led to any.
pub(crate) async fn protect(mut response: Response) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
