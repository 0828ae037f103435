//! One `switchyardd` or `switchyard-edge` process.

use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use switchyard_api::{ConveyorState, QueueCounts, Status};
use switchyard_model::QueueState;
use tokio::{
    process::{Child, Command},
    time::timeout,
};

use super::{admin::Admin, eventually};
use crate::process::ProcessGroup;

const STOP_DEADLINE: Duration = Duration::from_secs(30);

pub(crate) struct Router {
    pub admin: Admin,
    pub process: ProcessGroup,
    data_dir: PathBuf,
    child: Child,
}

impl Router {
    /// `config` is a `relayfabric.yaml` without its `node`. Returns once the router is ready.
    pub(crate) async fn start(
        program: &Path,
        dir: &Path,
        name: &'static str,
        mut config: Value,
        args: &[&OsStr],
    ) -> Result<Self> {
        let data_dir = dir.join(name);
        let config_file = data_dir.with_extension("yaml");
        config["node"] = json!({"name": "bench", "data_dir": data_dir});
        fs::write(&config_file, config.to_string())?;

        let mut command = Self::command(program);
        command.arg("--config").arg(&config_file).args(["--router-name", name]).args(args);
        Self::launch(command, name, data_dir).await
    }

    pub(crate) fn command(program: &Path) -> Command {
        // An inherited SWITCHYARD_* variable would change what is measured, or point at a real database.
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("RUST_LOG", std::env::var_os("RUST_LOG").unwrap_or_else(|| "warn".into()))
            .stdin(Stdio::null())
            .kill_on_drop(true);
        command
    }

    /// Returns once the node that `command` runs in `data_dir` is ready.
    pub(crate) async fn launch(mut command: Command, name: &'static str, data_dir: PathBuf) -> Result<Self> {
        let mut child =
            command.spawn().with_context(|| format!("cannot start {}", command.as_std().get_program().display()))?;
        let process = ProcessGroup { name, pid: child.id().context("the router has no process id")? };
        let admin = Admin::new(&data_dir);
        tokio::select! {
            status = child.wait() => bail!("{name} ended before it was ready ({})", status?),
            ready = eventually(async || admin.get("/readyz").await) => {
                ready.with_context(|| format!("{name} did not become ready"))?;
            }
        }
        Ok(Self { admin, process, data_dir, child })
    }

    /// Waits until it has reached NATS, and sees a cluster of so many routers.
    pub(crate) async fn joined(&self, routers: usize) -> Result<()> {
        eventually(async || {
            let status: Status = self.admin.json("/v1/status").await?;
            ensure!(status.conveyor == ConveyorState::Connected, "{} has not reached NATS", status.router);
            ensure!(status.routers.len() == routers, "{} sees {} routers", status.router, status.routers.len());
            Ok(())
        })
        .await
    }

    /// Waits until it serves this generation of resources.
    pub(crate) async fn serves(&self, generation: u64) -> Result<()> {
        eventually(async || {
            let status: Status = self.admin.json("/v1/status").await?;
            ensure!(status.generation >= generation, "{} serves generation {}", status.router, status.generation);
            Ok(())
        })
        .await
    }

    /// Checks the node's own account against ours. Once it owes a sink nothing, no repeat can follow.
    pub(crate) async fn has_settled(&self, delivered: u64, waiting: u64) -> Result<()> {
        let states = [(QueueState::Delivered, delivered), (QueueState::Pending, waiting)];
        let (name, expected) = (self.process.name, QueueCounts::from_iter(states.into_iter().filter(|it| it.1 > 0)));
        eventually(async || {
            let counts: QueueCounts = self.admin.json("/v1/queue").await?;
            ensure!(counts == expected, "the load counts {expected:?}, and {name} counts {counts:?}");
            Ok(())
        })
        .await
    }

    /// What tells a message that was refused, given up or held back from one that was passed over.
    pub(crate) async fn account(&self) -> String {
        let mut account = self.process.name.to_owned();
        for path in
            ["/v1/queue", "/v1/refusals", "/v1/queue?state=dead_letter&limit=3", "/v1/queue?state=failed&limit=3"]
        {
            account += &format!("\n  {path}: {}", self.admin.get(path).await.unwrap_or_else(|error| error.to_string()));
        }
        let metrics = self.admin.get("/metrics").await.unwrap_or_else(|error| error.to_string());
        let counted = metrics.lines().filter(|line| line.contains("_total") && !line.ends_with(" 0"));
        counted.fold(account, |account, line| format!("{account}\n  {line}"))
    }

    pub(super) fn database_file(&self) -> PathBuf {
        self.data_dir.join("switchyard.db")
    }

    pub(super) async fn kill(mut self) -> Result<()> {
        Ok(self.child.kill().await?)
    }

    pub(crate) fn plugin_socket(&self, plugin: &str) -> PathBuf {
        self.data_dir.join(format!("plugins.d/{plugin}.sock"))
    }

    pub(crate) async fn stop(mut self) -> Result<()> {
        let name = self.process.name;
        let pid = Pid::from_raw(self.process.pid.try_into()?).context("the router has no process id")?;
        kill_process(pid, Signal::TERM)?;
        let status =
            timeout(STOP_DEADLINE, self.child.wait()).await.with_context(|| format!("{name} did not stop"))??;
        ensure!(status.success(), "{name} did not stop cleanly ({status})");
        Ok(())
    }
}
