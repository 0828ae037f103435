//! The Nostr adapter: notes, NIP-29 groups and NIP-17 direct messages. `docs/nostr.md` is the manual.

mod adapter;
mod config;
mod direct;
mod notes;
mod thread;

use std::process::ExitCode;

fn main() -> ExitCode {
    switchyard_sdk::main("nostr", |_name, config: config::Config| config.check().map(adapter::Nostr::new))
}
