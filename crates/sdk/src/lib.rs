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
mod in_order;
mod ledger;
mod link;
mod node;
mod outbox;
mod process;
mod runner;
mod server;
mod settings;
mod status;
mod target;

pub use adapter::{Adapter, BackendError, Description, Lane};
pub use backoff::Backoff;
pub use delivery::{Attempt, Deliveries, Delivery, Outcome};
pub use in_order::Transmit;
pub use node::{Node, Receipt, Slot, Verdict};
pub use process::{main, run_until_terminated, start_logging};
pub use runner::{Refused, serve};
pub use server::{Answer, Server, ServerError};
pub use settings::{BrokerUrl, DIRECT_PREFIX, SettingError, check_endpoint_name, within};
pub use status::Status;
pub use switchyard_dial::{Remote, Stream};
pub use switchyard_plugin_protocol::{
    Airtime, Attachment, Capabilities, Cursor, Health, Inbound, Location, MAX_CHECKPOINT_KEY_BYTES,
    MAX_CHECKPOINT_VALUE_BYTES, MAX_CHECKPOINTS, Outbound, Part, Security, Tariff,
};
pub use target::{Target, TargetError, Token};
