//! Switchyard's command line: a verb for each operation of the admin API, the dead drop, mail and signals.
//! `docs/cli.md` is the manual.

mod args;
mod contexts;
mod exit;
mod interrupts;
mod output;
mod progress;
mod prompt;
mod table;
mod target;
mod verbs;

use std::process::ExitCode;

use clap::Parser;

use crate::args::Args;

fn main() -> ExitCode {
    match run(Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::note(format_args!("error: {error:#}"));
            ExitCode::from(exit::status_of(&error))
        }
    }
}

fn run(args: Args) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(verbs::run(args));
    // A thread may be stuck on a pipe that nobody reads or writes.
    runtime.shutdown_background();
    outcome
}
