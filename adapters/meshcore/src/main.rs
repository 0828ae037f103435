//! The MeshCore adapter, for a radio with the companion firmware. `docs/meshcore.md` is the manual.
//!
//! ```text
//! radio ──▶ message ──▶ node      fetching deletes, so the next is fetched only after the node's commit
//! radio ◀── sending ◀── node      a direct message is tried three times, and answered with its acknowledgement
//! ```

mod adapter;
mod air;
mod config;
mod frames;
mod message;
mod radio;
mod sending;

use std::process::ExitCode;

fn main() -> ExitCode {
    switchyard_sdk::main("meshcore", |_name, config: config::Config| config.check().map(adapter::MeshCore::new))
}
