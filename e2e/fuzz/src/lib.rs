//! What must hold of each parser, whatever its input. A failure is a panic. `docs/fuzzing.md` says how to run the fuzzer.

// A target uses only the parser in a borrowed file, whose own tests run where it belongs.
#![allow(dead_code)]
#![cfg(not(test))]

pub mod canonical_json;
pub mod configuration;
pub mod federation_frames;
pub mod link_stream;
pub mod plugin_frames;
pub mod public_bodies;
pub mod radio_frames;
pub mod strangers_text;

// These are private to their programs, and find one another under `crate`.
#[path = "../../../adapters/signal/src/backend.rs"]
mod backend;
#[path = "../../../adapters/meshcore/src/frames.rs"]
mod frames;
#[path = "../../../crates/link/src/framing.rs"]
mod framing;
#[path = "../../../crates/http/src/json.rs"]
mod json;
#[path = "../../../crates/http/src/limits.rs"]
mod limits;
#[path = "../../../crates/mail/src/text.rs"]
mod mail_text;
#[path = "../../../adapters/meshcore/src/message.rs"]
mod message;
#[path = "../../../crates/identity/src/name.rs"]
mod name;
#[path = "../../../adapters/meshtastic/src/proto.rs"]
mod proto;
#[path = "../../../adapters/signal/src/signal_cli/envelope.rs"]
mod signal_envelope;
#[path = "../../../adapters/signal/src/message.rs"]
mod signal_message;
#[path = "../../../adapters/webhook/src/message.rs"]
mod webhook;

mod stand_ins;
use stand_ins::{Closed, config, problem};

pub struct Target {
    pub name: &'static str,
    pub check: fn(&[u8]),
    /// Good inputs, for the fuzzer to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

macro_rules! targets {
    ($($name:ident),+) => {
        pub const TARGETS: &[Target] = &[$(Target { name: stringify!($name), check: $name::check, seeds: $name::seeds }),+];
    };
}

targets!(
    canonical_json,
    configuration,
    federation_frames,
    link_stream,
    plugin_frames,
    public_bodies,
    radio_frames,
    strangers_text
);
