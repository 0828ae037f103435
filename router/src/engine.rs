//! The engine, on the store and the bus that the flags name.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::Result;
use switchyard_engine::{Bus, Engine, Founded, Options};
use switchyard_jetstream::JetStream;
use switchyard_model::LocalConfig;
use switchyard_store::{OpenError, Store};

use crate::args::Args;

const DATABASE_RETRY_PAUSE: Duration = Duration::from_secs(1);

pub(crate) async fn start(args: &Args, data_dir: &Path, config: LocalConfig) -> Result<Engine> {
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
