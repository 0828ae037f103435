//! The adapter's process, and the socket that it is given.

use std::{
    io,
    os::unix::process::ExitStatusExt,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process_group};
use switchyard_plugin_protocol::env;
use tempfile::TempDir;
use tokio::{
    net::{UnixListener, UnixStream},
    process::{Child, ChildStdin, Command},
    time::{sleep, timeout},
};

use crate::{Error, Options};

/// Dropping it kills the process and all that it started.
pub(crate) struct Program {
    child: Child,
    group: Option<Pid>,
    listener: UnixListener,
    /// A supervised adapter stops when this closes, which it also does if we are killed.
    _stdin: Option<ChildStdin>,
    _folder: TempDir,
}

pub(crate) enum Move {
    Connected(UnixStream),
    Exited(ExitStatus),
    Nothing,
}

impl Program {
    pub(crate) fn start(options: &Options) -> Result<Self, Error> {
        let (program, arguments) = options.command.split_first().ok_or(Error::NoCommand)?;
        let folder = tempfile::Builder::new().prefix("switchyard").tempdir().map_err(Error::Socket)?;
        let socket = folder.path().join("plugin.sock");
        let listener = UnixListener::bind(&socket).map_err(Error::Socket)?;

        let mut command = Command::new(program);
        // These would give the adapter an operator's token, or lead it to a real node.
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"SWITCHYARD_")) {
            command.env_remove(name);
        }
        let mut child = command
            .args(arguments)
            .env(env::SOCKET, socket)
            .env(env::PLUGIN_NAME, &options.name)
            .env(env::PLUGIN_CONFIG, options.config.to_string())
            .env(env::SUPERVISED, "1")
            .env("PYTHONUNBUFFERED", "1")
            .stdin(Stdio::piped())
            .stdout(io::stderr())
            .process_group(0)
            .spawn()
            .map_err(|cause| Error::Start { program: program.clone(), cause })?;
        let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        Ok(Self { _stdin: child.stdin.take(), child, group, listener, _folder: folder })
    }

    pub(crate) async fn next_move(&mut self, patience: Duration) -> Move {
        tokio::select! {
            biased;
            Ok((stream, _)) = self.listener.accept() => Move::Connected(stream),
            Ok(status) = self.child.wait() => Move::Exited(status),
            () = sleep(patience) => Move::Nothing,
        }
    }

    pub(crate) async fn exit(&mut self, patience: Duration) -> Option<ExitStatus> {
        timeout(patience, self.child.wait()).await.ok()?.ok()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        // It fails only if they have all ended.
        self.group.map(|group| kill_process_group(group, signal));
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

pub(crate) fn describe(status: ExitStatus) -> String {
    match status.code() {
        Some(code) => format!("exited with status {code}"),
        None => format!("ended on signal {}", status.signal().unwrap_or_default()),
    }
}
