//! The MQTT adapter. `docs/mqtt.md` is the manual.
//!
//! ```text
//! broker ──▶ client ──▶ inbox  ──▶ node      the broker is acknowledged in order, after the node's commit
//! broker ◀── client ◀── window ◀── node      a delivery is answered with the broker's PUBACK
//! ```
//!
//! `connection` drives one connection to the broker, and `adapter` keeps what outlives it.

mod adapter;
mod client;
mod config;
mod connection;
mod echo;
mod inbox;
mod message;
mod subscriptions;
mod tls;
mod topic;
mod window;

use std::process::ExitCode;

fn main() -> ExitCode {
    switchyard_sdk::main(config::DEFAULT_NAME, |name, config: config::Config| {
        config.check(name).map(adapter::Mqtt::new)
    })
}
