//! `switchyard-edge`: a lone node on SQLite for a small machine. `docs/edge.md` is the manual.

mod args;
mod join;
mod notify;
mod owner;
mod run;
mod site;

use std::{
    io::{self, Write},
    process::ExitCode,
    time::Duration,
};

use anyhow::Result;
use tokio::runtime::{Builder, Runtime};

use crate::{
    args::{Args, Verb},
    site::Site,
};

fn main() -> ExitCode {
    let Args { verb, places, run } = Args::read();
    switchyard_node::main(|| match verb.unwrap_or(Verb::Run(run)) {
        Verb::Run(args) => run::run(&places, args),
        Verb::Join { invite } => join::join(&places, &invite),
        Verb::Backup(verb) => Site::survey(&places)?.copy(verb),
        Verb::Id => Ok(writeln!(io::stdout(), "{}", Site::survey(&places)?.keys()?.node_id())?),
    })
}

/// One thread, and the system's allocator: each further thread and heap costs memory that an idle site would not use.
/// SQLite works on threads of its own.
fn runtime() -> Result<Runtime> {
    Ok(Builder::new_current_thread().enable_all().thread_keep_alive(Duration::from_secs(1)).build()?)
}
