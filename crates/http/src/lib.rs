//! The listeners, and the handlers of the admin and public APIs. `docs/api.md` and `docs/dead-drop.md` are the manuals.
//!
//! `server` accepts and bounds connections, `access` decides who is asking, `extract` and `json` read a request within
//! its limits, and `routes` pass it to the engine. Every refusal on the way is a `problem`. `public` is for
//! callers with no token, `messaging` and `ephemeral` for those who sign, and `pages` for browsers.

mod access;
mod budget;
mod ephemeral;
mod extract;
mod json;
mod limits;
mod messaging;
mod own_file;
mod pages;
mod problem;
mod public;
mod reload;
mod requests;
mod routes;
mod server;
mod sse;

use std::path::PathBuf;

use switchyard_dead_drop::DeadDrop;
use switchyard_engine::Engine;
use switchyard_ephemeral::Relay;
use switchyard_federation::Federation;
use switchyard_identity::Identities;
use switchyard_mail::Mail;
use switchyard_plugin_host::PluginHost;

pub use crate::{
    access::Grant,
    reload::{ReloadError, reload},
    server::{BindError, Listeners, Server, TlsFiles},
};

/// What the listeners act on.
pub struct Api {
    pub engine: Engine,
    pub plugins: PluginHost,
    pub drop: DeadDrop,
    pub identities: Identities,
    pub mail: Mail,
    pub relay: Relay,
    pub federation: Federation,
    /// What a reload reads.
    pub config_paths: Vec<PathBuf>,
    pub data_dir: PathBuf,
    pub keys_dir: PathBuf,
    /// A token that can administer and is not in the store.
    pub admin_token: Option<String>,
}
