//! Says what would become of a made-up message, for `policy test` on a node and on files alike.
//!
//! It decides nothing itself. It asks [`RouteTable::plan`], [`RouteTable::review`] and [`switchyard_routing::render`]
//! in the order that a node does, and writes down their answers. It has no I/O, clock or keys.

mod message;
mod rehearse;
mod stage;

use switchyard_model::{AdapterSpec, Route, Settings};
use switchyard_routing::{Outlet, RouteTable};

pub use crate::{message::faults, rehearse::rehearse};

/// The copies that one answer describes.
pub const MAX_COPIES: usize = 10_000;
/// The text and metadata of all of them together.
pub const MAX_SHOWN_BYTES: usize = 16 << 20;

/// A node, or a configuration that stands in for one.
pub trait Backbone {
    fn table(&self) -> &RouteTable;
    fn settings(&self) -> &Settings;
    /// Those that are not in force too.
    fn routes(&self) -> impl Iterator<Item = &Route>;
    fn adapter(&self, name: &str) -> Option<&AdapterSpec>;
    fn alias(&self, adapter: &str, sender: &str, route: &str) -> String;
    fn is_up(&self, adapter: &str) -> bool;
    /// What an adapter can take, if it is attached and has said.
    fn outlet(&self, adapter: &str) -> Option<Outlet>;
}

/// Why a test cannot be run. It quotes nothing of the message.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {message}; {remedy}")]
pub struct Fault {
    /// Such as `message.time`.
    pub field: String,
    pub message: String,
    pub remedy: &'static str,
}

impl Fault {
    fn new(field: impl Into<String>, message: impl Into<String>, remedy: &'static str) -> Self {
        Self { field: field.into(), message: message.into(), remedy }
    }
}
