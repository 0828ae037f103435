//! The Bitchat adapter, for geohash channels over Nostr. `docs/bitchat.md` is the manual.

mod adapter;
mod config;
mod nearest;

use std::process::ExitCode;

fn main() -> ExitCode {
    switchyard_sdk::main("bitchat", |_name, config: config::Config| config.check().map(adapter::Bitchat))
}
