//! Finding faults, installed plugins, and the storage key.

use std::os::unix::fs::PermissionsExt;

use axum::{Json, extract::State};
use jiff::Timestamp;
use switchyard_api::{Diagnosis, Finding, Gravity, InstalledPlugins, PeerStatus, Reseal, Resealed};
use switchyard_engine::Error;
use switchyard_keys::{KeyFile, Keys};
use switchyard_model::TrustLevel;

use super::Context;
use crate::{
    access::Caller,
    extract::{NoQuery, Object},
    problem::{Problem, Result},
};

const MAX_FINDINGS: usize = 200;

fn of_peer(peer: PeerStatus) -> Option<Finding> {
    let name = peer.name.filter(|_| !peer.connected && peer.trust != TrustLevel::Blocked)?;
    let gravity = if peer.backlog > 0 { Gravity::Error } else { Gravity::Warning };
    let why = peer.detail.map(|detail| format!(": {detail}")).unwrap_or_default();
    let remedy = match peer.node_id {
        None => format!("give its edge an invite from `switchyardctl invite {name}`"),
        Some(_) => {
            "check that it runs, that one side can dial the other, and that each has the other's node id".to_owned()
        }
    };
    let waiting = if peer.backlog > 0 { format!(", and {} deliveries wait", peer.backlog) } else { String::new() };
    let problem = format!("it has no link{waiting}{why}");
    Some(Finding::new(gravity, format!("FederationPeer/{name}"), problem, remedy))
}

const STALE_KEYS: (&str, &str) = ("it is not what this router read at its start", "restart the router");

/// The operator goes by the file, and may be about to discard a key that the store still needs.
fn has_stale_storage_keys(context: &Context) -> bool {
    let on_disk = Keys::load(&context.keys_dir, |_| false);
    !on_disk.is_ok_and(|keys| keys.storage_fingerprints() == context.engine.keys().storage_fingerprints())
}

fn of_this_router(context: &Context) -> Vec<Finding> {
    let is_open = |file: &&KeyFile| {
        context.keys_dir.join(file.name()).metadata().is_ok_and(|it| it.permissions().mode() & 0o004 != 0)
    };
    let open = KeyFile::ALL.iter().filter(is_open);
    let mut found: Vec<_> = open
        .map(|file| Finding::new(Gravity::Warning, file.name(), "every user may read it", "give it mode 0600"))
        .collect();
    if has_stale_storage_keys(context) {
        found.push(Finding::new(Gravity::Warning, KeyFile::Storage.name(), STALE_KEYS.0, STALE_KEYS.1));
    }
    if context.engine.served().dead_drop().is_some() && !context.has_public_listener {
        found.push(Finding::new(
            Gravity::Error,
            "node",
            "it has a dead drop, and no public listener",
            "start it with --public-listen",
        ));
    }
    found
}

/// Looks for the usual mistakes, and gives the remedy for each.
#[utoipa::path(
    get, path = "/v1/diagnosis", tag = "node",
    responses((status = OK, description = "What is wrong, if anything", body = Diagnosis)),
)]
pub(super) async fn diagnose(State(context): State<Context>) -> Result<Json<Diagnosis>> {
    let mut findings = context.engine.diagnose().await?;
    findings.extend(context.federation.peers().await?.peers.into_iter().filter_map(of_peer));
    findings.extend(of_this_router(&context));
    findings.sort_by_key(|finding| finding.severity);
    findings.truncate(MAX_FINDINGS);
    Ok(Json(Diagnosis { findings, checked_at: Timestamp::now() }))
}

/// Lists the plugins in this router's plugin folders.
#[utoipa::path(
    get, path = "/v1/plugins/installed", tag = "node",
    responses((status = OK, description = "Each with what its manifest declares", body = InstalledPlugins)),
)]
pub(super) async fn installed_plugins() -> Result<Json<InstalledPlugins>> {
    let plugins = tokio::task::spawn_blocking(switchyard_plugin_host::discover).await.map_err(Problem::internal)?;
    Ok(Json(InstalledPlugins { plugins }))
}

/// Puts stored values under the first key in `storage.key`, for about half a second. Repeat it with its `next`.
#[utoipa::path(
    post, path = "/v1/keys/reseal", tag = "access", request_body = Reseal,
    responses((status = OK, description = "How far the pass has got", body = Resealed)),
)]
pub(super) async fn reseal(
    State(context): State<Context>,
    caller: Caller,
    _: NoQuery,
    Object(request, _): Object<Reseal>,
) -> Result<Json<Resealed>> {
    if has_stale_storage_keys(&context) {
        let (problem, remedy) = STALE_KEYS;
        return Err(Error::Conflict(format!("storage.key: {problem}; {remedy}, and then reseal")).into());
    }
    Ok(Json(context.engine.reseal(request, &caller.principal).await?))
}
