use std::collections::BTreeMap;

use crate::{Capabilities, Deliveries, Node};

/// Why a backend failed. Operators see its text, so it must hold no content, native identifier or secret.
pub type BackendError = Box<dyn std::error::Error + Send + Sync>;

/// A bridge to one network.
pub trait Adapter {
    /// Whether messages without a verdict are handed to the node even while another copy holds the lane. Set it only
    /// if the network will not give them to that copy again, or they would arrive twice.
    const SUBMITS_ON_STANDBY: bool = false;

    fn describe(&self) -> Description;

    /// Awaited before each connection to the node. With [`Node::release`], it lets a copy that cannot work leave the
    /// lane to one that can.
    fn wants_lane(&mut self) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// Opens the backend, calls [`Node::healthy`], and carries messages both ways.
    ///
    /// - When the lane is lost, this future is **dropped**, and that must close the backend.
    /// - When [`Deliveries::next`] returns `None`, take nothing more from the backend, finish what is open, and return.
    /// - After an error the adapter is reported down, and this is called again with backoff.
    ///
    /// It shares a task with the connection to the node, so it must not block the thread.
    fn run(&mut self, lane: Lane) -> impl Future<Output = Result<(), BackendError>> + Send;

    /// Another copy evidently holds the lane. This is for a backend that outlives [`run`](Self::run): close it now.
    fn superseded(&mut self) {}
}

/// What an adapter tells the node about itself.
#[derive(Debug, Clone)]
pub struct Description {
    pub version: &'static str,
    pub capabilities: Capabilities,
    /// How many unanswered deliveries it takes for each endpoint. A crash can repeat that many.
    pub window: u32,
}

/// The right to use the backend, for one call of [`Adapter::run`].
pub struct Lane {
    pub node: Node,
    pub deliveries: Deliveries,
    /// What this copy of the adapter, or an earlier one, stored with [`Node::checkpoint`] or a cursor.
    pub checkpoints: BTreeMap<String, String>,
}
