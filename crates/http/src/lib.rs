//! The admin API's listeners and handlers. `docs/api.md` is the manual.
//!
//! `server` accepts and bounds connections, `access` decides who is asking, `extract` and `json` read a request within
//! its limits, and `routes` pass it to the engine. Every refusal on the way is a `problem`.

mod access;
mod budget;
mod extract;
mod json;
mod limits;
mod problem;
mod reload;
mod routes;
mod server;

use std::path::PathBuf;

use switchyard_engine::Engine;
use switchyard_plugin_host::PluginHost;

pub use crate::{
    reload::{ReloadError, reload},
    server::{BindError, Listeners, Server, TlsFiles},
};

/// What the admin API acts on.
pub struct Api {
    pub engine: Engine,
    pub plugins: PluginHost,
    /// What a reload reads.
    pub config_paths: Vec<PathBuf>,
    /// A token that can administer and is not in the store.
    pub admin_token: Option<String>,
}
