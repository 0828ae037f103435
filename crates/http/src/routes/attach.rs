//! Turning a request into an adapter's connection.

use axum::{
    extract::{Request, State},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use switchyard_engine::{Error, Served};
use switchyard_plugin_protocol::UPGRADE_TOKEN;

use super::Context;
use crate::{
    access::Caller,
    extract::Path,
    problem::{Problem, Result},
};

/// Attaches as an adapter.
///
/// Send `Connection: upgrade` and `Upgrade: relayfabric-plugin/1`, with that adapter's token or an administrator's.
#[utoipa::path(
    get, path = "/v1/adapters/{name}/attach", tag = "adapters",
    params(("name" = String, Path, description = "An enabled adapter")),
    responses((status = SWITCHING_PROTOCOLS, description = "The plugin protocol follows, from the adapter's `hello`")),
)]
pub(super) async fn attach(
    State(context): State<Context>,
    caller: Caller,
    Path(name): Path<String>,
    mut request: Request,
) -> Result<Response> {
    let rights = &caller.principal.rights;
    if !rights.is_administrator() && rights.adapter.as_ref() != Some(&name) {
        return Err(Problem::forbidden(format!(
            "this takes that adapter's own token, and {} has {rights}",
            caller.principal.name
        )));
    }
    let headers = [(header::CONNECTION, "upgrade"), (header::UPGRADE, UPGRADE_TOKEN)];
    let offers = request.headers().get(header::UPGRADE).and_then(|offers| offers.to_str().ok()).unwrap_or_default();
    let is_offered = offers.split(',').any(|offer| offer.trim().eq_ignore_ascii_case(UPGRADE_TOKEN));
    let Some(upgrade) = request.extensions_mut().remove::<OnUpgrade>().filter(|_| is_offered) else {
        let detail = format!("send `Connection: upgrade` and `Upgrade: {UPGRADE_TOKEN}`, over HTTP/1.1");
        return Ok((headers, Problem::new(StatusCode::UPGRADE_REQUIRED, "BAD_REQUEST", detail)).into_response());
    };
    context.engine.require_running()?;
    let is_enabled = |served: &Served| served.adapter(&name).is_some_and(|adapter| adapter.enabled);
    // It may have been applied through another router a moment ago.
    if !is_enabled(&context.engine.served()) && !is_enabled(&*context.engine.refresh().await?) {
        return Err(Error::NotFound(format!("there is no enabled adapter named {name}")).into());
    }
    // This ends with the connection's own task, one way or the other.
    tokio::spawn(async move {
        if let Ok(upgraded) = upgrade.await {
            caller.slot.mark_upgraded();
            context.plugins.attach_remote(name, caller.stored_token(&context), TokioIo::new(upgraded));
        }
    });
    Ok((StatusCode::SWITCHING_PROTOCOLS, headers).into_response())
}
