//! Starts a node's parts, and stops them in the order that repeats nothing.

use std::{
    fs::DirBuilder,
    io::Write,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use switchyard_dead_drop::DeadDrop;
use switchyard_engine::{Bus, Engine, Founded, Options};
use switchyard_http::{Api, Server};
use switchyard_identity::Identities;
use switchyard_jetstream::JetStream;
use switchyard_model::{DropTerms, LocalConfig};
use switchyard_plugin_host::PluginHost;
use switchyard_store::{OpenError, Store};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::{args::Args, dev};

const DATABASE_RETRY_PAUSE: Duration = Duration::from_secs(1);

pub(crate) async fn run(args: Args, config_paths: Vec<PathBuf>, config: LocalConfig) -> Result<()> {
    let (mut hangups, mut stops) = (signal(SignalKind::hangup())?, Stops::new()?);
    // Absolute, since a plugin is told its socket's path and may change folder.
    let data_dir = std::path::absolute(args.data_dir.as_ref().unwrap_or(&config.settings.data_dir))?;
    let (listeners, admin_token) = (args.listeners(&data_dir), args.admin_token()?);
    create_private_dir(&data_dir)?;
    allow_many_connections();
    if data_dir.join("relayfabric.db").exists() {
        tracing::warn!("relayfabric.db is RelayFabric's queue, which this node does not read or deliver");
    }
    let engine = tokio::select! {
        engine = start_engine(&args, &data_dir, config) => engine?,
        () = stops.next() => return Ok(()),
    };
    let server = match Server::bind(listeners).await {
        Ok(server) => server,
        Err(error) => {
            engine.stop().await;
            return Err(error.into());
        }
    };
    let plugins = PluginHost::start(engine.clone(), data_dir.clone());
    let drop = DeadDrop::start(engine.clone(), args.dev.then(DropTerms::default));
    let identities = Identities::start(engine.clone());
    let addresses = [server.admin_addr(), server.metrics_addr(), server.public_addr()];
    let [listen, metrics, public] = addresses.map(|address| address.map(tracing::field::display));
    if public.is_none() {
        engine.spawn(warn_of_unreachable_drop(engine.clone()));
    }
    tracing::info!(router = engine.router_id(), data_dir = %data_dir.display(), listen, metrics, public, "ready");
    if let ([Some(admin), _, Some(public)], true) = (addresses, args.dev) {
        dev::publish_url(&data_dir, public);
        let _nobody_reads = writeln!(std::io::stdout(), "{}", dev::welcome(&args, admin, public));
    }

    let api = Api {
        engine: engine.clone(),
        plugins: plugins.clone(),
        drop: drop.clone(),
        identities: identities.clone(),
        config_paths: config_paths.clone(),
        admin_token,
    };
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
    let drain = async {
        engine.begin_drain();
        tokio::join!(plugins.stop(), drop.drained(), identities.drained());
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

async fn warn_of_unreachable_drop(engine: Engine) {
    if engine.watch_served().wait_for(|served| served.dead_drop().is_some()).await.is_ok() {
        tracing::warn!("there is a dead drop, and this router has no public listener; set --public-listen to serve it");
    }
}

async fn reload(engine: &Engine, config_paths: &[PathBuf]) {
    match switchyard_http::reload(engine, config_paths).await {
        Ok(reloaded) => {
            reloaded.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
            reloaded.restart_required.iter().for_each(|setting| tracing::warn!("{setting} changes at the next start"));
        }
        Err(error) => tracing::error!("the configuration was not reloaded, and the last good one stays: {error}"),
    }
}

/// The usual soft limit of 1,024 is below what the listeners admit.
fn allow_many_connections() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    // Plugins inherit it, and some close every possible descriptor when they start a program.
    let current = Some(maximum.unwrap_or(u64::MAX).min(65_536));
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current, maximum }) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}

async fn start_engine(args: &Args, data_dir: &Path, config: LocalConfig) -> Result<Engine> {
    let store = match &args.database_url {
        Some(url) => wait_for_postgres(url).await?,
        None => Store::open_sqlite(data_dir).await?,
    };
    let keys_dir = args.keys_dir.as_deref().unwrap_or(data_dir);
    let Founded { keys, cluster_id } = switchyard_engine::found(&store, keys_dir).await?;
    let router_name = args.router_name();
    let bus: Option<Arc<dyn Bus>> = match &args.nats_url {
        Some(url) => Some(Arc::new(JetStream::connect(url, args.nats_files(), &cluster_id, &router_name).await?)),
        None => None,
    };
    Ok(Engine::start(Options { store, keys, config, bus, router_name, lease: args.lease }).await?)
}

/// A database that is starting beside the router is no reason to exit. One that refuses the router is.
async fn wait_for_postgres(url: &str) -> Result<Store, OpenError> {
    let mut attempts = 0_u64;
    loop {
        match Store::open_postgres(url).await {
            Err(OpenError::Store(error)) if error.is_transient() => {
                if attempts.is_multiple_of(30) {
                    tracing::warn!(%error, "waiting for Postgres");
                }
                attempts += 1;
                tokio::time::sleep(DATABASE_RETRY_PAUSE).await;
            }
            outcome => return outcome,
        }
    }
}

pub(crate) fn create_private_dir(dir: &Path) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(dir)
        .with_context(|| format!("cannot create the data directory {}; choose another with --data-dir", dir.display()))
}

struct Stops {
    terminate: Signal,
    interrupt: Signal,
}

impl Stops {
    fn new() -> Result<Self> {
        Ok(Self { terminate: signal(SignalKind::terminate())?, interrupt: signal(SignalKind::interrupt())? })
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}
