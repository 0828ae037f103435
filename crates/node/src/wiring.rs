//! Starts a node's parts, and stops them in the order that repeats nothing.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
};

use anyhow::Result;
use switchyard_dead_drop::DeadDrop;
use switchyard_engine::Engine;
use switchyard_ephemeral::Relay;
use switchyard_federation::Federation;
use switchyard_http::{Api, Server};
use switchyard_identity::Identities;
use switchyard_mail::Mail;
use switchyard_model::{DEAD_DROP_TYPE, DropTerms, SIGNALS_TYPE, layout::RELAYFABRIC_DATABASE};
use switchyard_plugin_host::{NodeFiles, PluginHost};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::{
    ListenArgs,
    process::{Stops, allow_many_connections, create_private_dir},
};

/// Where packages and administrators keep what a node's files refer to.
const SYSTEM_SECRETS: [&str; 5] =
    ["/etc/relayfabric", "/etc/switchyard-edge", "/etc/default/switchyard-edge", "/etc/shadow", "/etc/ssl/private"];

pub struct Plan {
    pub data_dir: PathBuf,
    pub keys_dir: PathBuf,
    /// Any others that hold its credentials, which no confined plugin may read.
    pub private_files: Vec<PathBuf>,
    /// What a reload reads.
    pub config_paths: Vec<PathBuf>,
    pub listen: ListenArgs,
    /// A dead drop to serve while no PublicService describes one.
    pub default_drop: Option<DropTerms>,
}

#[derive(Clone, Copy)]
pub enum Stage {
    /// Every listener is bound.
    Ready {
        admin: Option<SocketAddr>,
        public: Option<SocketAddr>,
    },
    Draining,
}

/// Runs a node until a signal stops it. `start_engine` is given the data directory, which exists by then.
pub async fn run(
    Plan { data_dir, keys_dir, private_files, config_paths, listen, default_drop }: Plan,
    start_engine: impl AsyncFnOnce(&Path) -> Result<Engine>,
    on_stage: impl Fn(Stage),
) -> Result<()> {
    let (mut hangups, mut stops) = (signal(SignalKind::hangup())?, Stops::new()?);
    // Absolute, since a plugin is told its socket's path and may change folder.
    let data_dir = std::path::absolute(data_dir)?;
    let admin_token = listen.admin_token()?;
    create_private_dir(&data_dir)?;
    allow_many_connections();
    if data_dir.join(RELAYFABRIC_DATABASE).exists() {
        tracing::warn!("relayfabric.db is RelayFabric's queue, which this node does not read or deliver");
    }
    let engine = tokio::select! {
        engine = start_engine(&data_dir) => engine?,
        () = stops.next() => return Ok(()),
    };
    let (server, drop, mail, relay, federation) = match bind(&engine, &listen, &data_dir, default_drop).await {
        Ok(bound) => bound,
        Err(error) => {
            engine.stop().await;
            return Err(error);
        }
    };
    let others = config_paths.iter().cloned().chain(listen.private_files()).chain(private_files);
    let others = others.chain(SYSTEM_SECRETS.map(PathBuf::from)).collect();
    let files = NodeFiles { data_dir: data_dir.clone(), keys_dir: keys_dir.clone(), others };
    let api = Api {
        engine: engine.clone(),
        plugins: PluginHost::start(engine.clone(), files),
        drop: drop.clone(),
        identities: Identities::start(engine.clone()),
        mail: mail.clone(),
        relay,
        federation: federation.clone(),
        config_paths: config_paths.clone(),
        data_dir: data_dir.clone(),
        keys_dir,
        admin_token,
    };
    let (plugins, identities) = (api.plugins.clone(), api.identities.clone());
    if server.public_addr().is_none() {
        engine.spawn(warn_of_unreachable(engine.clone(), DEAD_DROP_TYPE, "a dead drop"));
        engine.spawn(warn_of_unreachable(engine.clone(), SIGNALS_TYPE, "a relay for signals"));
    }
    log_ready(&engine, &data_dir, &server, &federation);
    on_stage(Stage::Ready { admin: server.admin_addr(), public: server.public_addr() });

    let stop_serving = CancellationToken::new();
    let serving = tokio::spawn(server.run(api, stop_serving.clone()));
    let reloads = async {
        while hangups.recv().await.is_some() {
            reload(&engine, &config_paths).await;
        }
    };
    tokio::select! {
        () = reloads => {}
        () = stops.next() => {}
    }

    tracing::info!("draining; a second signal stops the node at once");
    on_stage(Stage::Draining);
    let drain = async {
        engine.begin_drain();
        tokio::join!(plugins.stop(), drop.drained(), identities.drained(), mail.drained(), federation.drained());
        stop_serving.cancel();
        let _ended = serving.await;
        engine.stop().await;
    };
    tokio::select! {
        () = drain => tracing::info!("stopped"),
        () = stops.next() => tracing::warn!("stopped without draining; what was in flight will be sent again"),
    }
    Ok(())
}

async fn bind(
    engine: &Engine,
    listen: &ListenArgs,
    data_dir: &Path,
    default_drop: Option<DropTerms>,
) -> Result<(Server, DeadDrop, Mail, Relay, Federation)> {
    let server = Server::bind(listen.http(data_dir)).await?;
    let drop = DeadDrop::start(engine.clone(), default_drop);
    let (mail, relay) = (Mail::start(engine.clone()), Relay::start(engine.clone()));
    let exchanges = vec![drop.mirror(), mail.exchange(), relay.exchange()];
    let federation = Federation::start(engine.clone(), listen.links(), exchanges).await?;
    Ok((server, drop, mail, relay, federation))
}

fn log_ready(engine: &Engine, data_dir: &Path, server: &Server, federation: &Federation) {
    let shown = |address: Option<SocketAddr>| address.map(tracing::field::display);
    tracing::info!(
        router = engine.router_id(),
        data_dir = %data_dir.display(),
        listen = shown(server.admin_addr()),
        metrics = shown(server.metrics_addr()),
        public = shown(server.public_addr()),
        quic = shown(federation.quic_addr()),
        noise = shown(federation.noise_addr()),
        "ready"
    );
}

async fn warn_of_unreachable(engine: Engine, r#type: &str, what: &str) {
    if engine.watch_served().wait_for(|served| served.service(r#type).is_some()).await.is_ok() {
        tracing::warn!("there is {what}, and this router has no public listener; set --public-listen to serve it");
    }
}

async fn reload(engine: &Engine, config_paths: &[PathBuf]) {
    match switchyard_http::reload(engine, config_paths, "SIGHUP").await {
        Ok(reloaded) => {
            reloaded.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
            reloaded.restart_required.iter().for_each(|setting| tracing::warn!("{setting} changes at the next start"));
        }
        Err(error) => tracing::error!("the configuration was not reloaded, and the last good one stays: {error}"),
    }
}
