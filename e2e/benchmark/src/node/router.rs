//! One `switchyardd` process.

use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tokio::{
    process::{Child, Command},
    time::timeout,
};

use super::{admin::Admin, eventually};
use crate::{
    load::{ENDPOINT, SINK, SOURCE},
    process::ProcessGroup,
};

const STOP_DEADLINE: Duration = Duration::from_secs(30);

pub(super) struct Router {
    pub admin: Admin,
    pub process: ProcessGroup,
    data_dir: PathBuf,
    child: Child,
}

impl Router {
    /// Starts a router with default settings and one route, from the source to the sink. Returns once it is ready.
    pub(super) async fn start(program: &Path, dir: &Path, name: &'static str, args: &[&OsStr]) -> Result<Self> {
        let data_dir = dir.join(name);
        let config_file = data_dir.with_extension("yaml");
        let config = json!({
            "node": {"name": "bench", "data_dir": data_dir},
            "plugins": {SOURCE: {"enabled": true}, SINK: {"enabled": true}},
            "routes": [{
                "name": "bench",
                "sources": [format!("{SOURCE}:{ENDPOINT}")],
                "destinations": [format!("{SINK}:{ENDPOINT}")],
            }],
        });
        fs::write(&config_file, config.to_string())?;

        // An inherited SWITCHYARD_* variable would change what is measured, or point at a real database.
        let mut child = Command::new(program)
            .env_clear()
            .env("RUST_LOG", std::env::var_os("RUST_LOG").unwrap_or_else(|| "warn".into()))
            .arg("--config")
            .arg(&config_file)
            .args(["--router-name", name])
            .args(args)
            .stdin(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .with_context(|| format!("cannot start {}", program.display()))?;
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

    pub(super) fn plugin_socket(&self, plugin: &str) -> PathBuf {
        self.data_dir.join(format!("plugins.d/{plugin}.sock"))
    }

    pub(super) async fn stop(mut self) -> Result<()> {
        let name = self.process.name;
        let pid = Pid::from_raw(self.process.pid.try_into()?).context("the router has no process id")?;
        kill_process(pid, Signal::TERM)?;
        let status =
            timeout(STOP_DEADLINE, self.child.wait()).await.with_context(|| format!("{name} did not stop"))??;
        ensure!(status.success(), "{name} did not stop cleanly ({status})");
        Ok(())
    }
}
