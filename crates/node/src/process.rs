//! A node as a program: its log, its exit status, its limits and its signals.

use std::{fs::DirBuilder, os::unix::fs::DirBuilderExt, path::Path, process::ExitCode, time::Duration};

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    runtime::Runtime,
    signal::unix::{Signal, SignalKind, signal},
};

/// Libraries repeat what the node says once, and may quote addresses. `RUST_LOG` can still ask for them by name.
const LOG_FILTER: &str = "info,async_nats=off,quinn=off,quinn_proto=off,quinn_udp=off,sqlx=warn";

/// Starts the log, runs `program`, and prints its error with every cause.
pub fn main(program: impl FnOnce() -> Result<()>) -> ExitCode {
    match switchyard_logs::start(LOG_FILTER).map_err(anyhow::Error::msg).and_then(|()| program()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            switchyard_logs::tell(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

pub fn run_to_end<T>(runtime: Runtime, work: impl Future<Output = T>) -> T {
    let outcome = runtime.block_on(work);
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_timeout(Duration::from_secs(1));
    outcome
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// The usual soft limit of 1,024 is below what the listeners admit.
pub(crate) fn allow_many_connections() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    // Plugins inherit it, and some close every possible descriptor when they start a program.
    let current = Some(maximum.unwrap_or(u64::MAX).min(65_536));
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current, maximum }) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}

pub fn create_private_dir(dir: &Path) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(dir)
        .with_context(|| format!("cannot create the data directory {}; choose another with --data-dir", dir.display()))
}

pub(crate) struct Stops {
    terminate: Signal,
    interrupt: Signal,
}

impl Stops {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self { terminate: signal(SignalKind::terminate())?, interrupt: signal(SignalKind::interrupt())? })
    }

    pub(crate) async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}
