//! What `switchyardd` and `switchyard-edge` have in common. Each chooses its own store, bus, runtime and allocator.

mod backup;
mod config;
mod listen;
mod process;
mod wiring;

pub use crate::{
    backup::{BackupVerb, Home},
    config::{load_config, report_valid, sound},
    listen::ListenArgs,
    process::{create_private_dir, host_name, main, run_to_end},
    wiring::{Plan, Stage, run},
};
