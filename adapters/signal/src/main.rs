//! The Signal adapter. `docs/signal.md` is the manual.
//!
//! ```text
//! Backend ──▶ receiving ──▶ message ──▶ node      nothing can be asked for twice, so it subscribes only while it has room
//! Backend ◀── sending ◀──────────────── node      one send at a time for each conversation
//! ```

mod adapter;
mod backend;
mod config;
mod message;
mod receiving;
mod sending;
mod signal_cli;

use std::process::ExitCode;

use switchyard_sdk::SettingError;

fn main() -> ExitCode {
    switchyard_sdk::main("signal", |_name, config: config::Config| {
        let (settings, backend) = config.check()?;
        Ok::<_, SettingError>(adapter::Signal::new(settings, backend))
    })
}
