//! Write a Switchyard adapter in Rust. `docs/writing-an-adapter.md` is the manual.
//!
//! Implement [`Adapter`] and hand it to [`main`]. The SDK keeps the connection to the node, and calls
//! [`Adapter::run`] whenever this process holds the adapter's lane.
//!
//! ```text
//! backend ──▶ Node::submit ──▶ outbox ──▶ node        a Receipt resolves after the node's commit
//! backend ◀── Deliveries   ◀── ledger ◀── node        a Delivery is answered with what the network said
//! ```

mod adapter;
mod backoff;
mod delivery;
mod ledger;
mod link;
mod node;
mod outbox;
mod process;
mod runner;
mod target;

pub use adapter::{Adapter, BackendError, Description, Lane};
pub use delivery::{Attempt, Deliveries, Delivery, Outcome};
pub use node::{Node, Receipt, Slot, Verdict};
pub use process::{main, start_logging};
pub use runner::{Refused, serve};
pub use switchyard_dial::Remote;
pub use switchyard_plugin_protocol::{
    Airtime, Attachment, Capabilities, Cursor, Health, Inbound, Location, MAX_CHECKPOINT_KEY_BYTES,
    MAX_CHECKPOINT_VALUE_BYTES, MAX_CHECKPOINTS, Outbound, Part, Security, Tariff,
};
pub use target::{Target, TargetError, Token};
