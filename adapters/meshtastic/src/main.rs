//! The Meshtastic adapter. `docs/meshtastic.md` is the manual.
//!
//! ```text
//! device (serial or TCP) ─┬─▶ listener ──▶ node
//! uplink (MQTT) ──────────┘◀── draft  ◀─── node      a device's acknowledgements become the delivery's state
//! ```

mod air;
mod config;
mod device;
mod draft;
mod key;
mod listener;
mod proto;
mod uplink;

use std::process::ExitCode;

use switchyard_sdk::{Adapter, BackendError, Capabilities, Description, Lane};

use crate::{
    config::{Backend, Config, Settings},
    listener::Listener,
};

struct Meshtastic {
    settings: Settings,
    listener: Listener,
}

impl Settings {
    fn capabilities(&self) -> Capabilities {
        let has_radio = matches!(self.backend, Backend::Device(_));
        Capabilities {
            groups: true,
            replies: true,
            reactions: true,
            direct_messages: has_radio,
            receipts: has_radio,
            max_payload: Some(self.max_text_bytes as u64),
            ..Capabilities::default()
        }
    }
}

impl Adapter for Meshtastic {
    /// Neither a radio nor a broker gives a packet again.
    const SUBMITS_ON_STANDBY: bool = true;

    fn describe(&self) -> Description {
        // One direct message may be waiting for its addressee.
        let window = if matches!(self.settings.backend, Backend::Device(_)) { 2 } else { 1 };
        Description { version: env!("CARGO_PKG_VERSION"), capabilities: self.settings.capabilities(), window }
    }

    async fn run(&mut self, lane: Lane) -> Result<(), BackendError> {
        let Self { settings, listener } = self;
        match &settings.backend {
            Backend::Device(connection) => Ok(device::run(connection, settings, listener, lane).await?),
            Backend::Uplink(broker) => Ok(uplink::run(broker, settings, listener, lane).await?),
        }
    }
}

fn main() -> ExitCode {
    switchyard_sdk::main("meshtastic", |_name, config: Config| {
        config.check().map(|settings| Meshtastic { settings, listener: Listener::default() })
    })
}
