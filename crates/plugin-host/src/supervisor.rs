//! Keeps an adapter's program running, with the backoff of specification §69.

use std::time::Duration;

use futures_util::future::OptionFuture;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{
    process::{Child, ChildStdin},
    time::{sleep, timeout},
};

use crate::{
    Berth, Host,
    launch::Launch,
    lock,
    sandbox::{self, Reach},
};

/// The last repeats.
const RESTART_WAITS: [u64; 4] = [1, 5, 30, 120];
/// A run this long starts the waits over.
const STABLE_RUN: Duration = Duration::from_secs(60);
/// Short runs in a row after which the adapter shows as unhealthy even while it runs.
const CRASH_LOOP: usize = 3;
/// Between SIGTERM and SIGKILL.
const KILL_GRACE: Duration = Duration::from_secs(5);

/// Returns once the adapter has drained and its processes have ended.
pub(crate) async fn run(host: &Host, berth: &Berth, launch: &Launch) {
    let adapter = &*berth.name;
    let report = |restarts, trouble| host.engine.report_supervision(adapter, restarts, trouble);
    let (mut restarts, mut failures) = (0, 0);
    while !berth.draining.is_cancelled() {
        let cause = match Process::start(host, berth, launch) {
            Err(cause) => cause,
            Ok((mut process, reach)) => {
                let outdated = OptionFuture::from(reach.as_ref().map(Reach::outdated));
                if failures < CRASH_LOOP {
                    report(restarts, None);
                }
                let running = async {
                    let ending = timeout(STABLE_RUN, process.child.wait()).await;
                    if let Ok(status) = ending {
                        return status;
                    }
                    failures = 0;
                    report(restarts, None);
                    process.child.wait().await
                };
                let status = tokio::select! {
                    status = running => status,
                    () = berth.draining.cancelled() => {
                        berth.attached.wait().await;
                        return process.stop().await;
                    }
                    Some(()) = outdated => {
                        tracing::info!(adapter, "the resolver's files were replaced; starting its program again");
                        process.stop().await;
                        continue;
                    }
                };
                let status = status.map_or_else(|error| error.to_string(), |status| status.to_string());
                match crate::launch::take_last_error(adapter, &host.files) {
                    Some(error) => format!("its program ended ({status}): {error}"),
                    None => format!("its program ended ({status}); the node's log has what it printed"),
                }
            }
        };
        let wait = RESTART_WAITS[failures.min(RESTART_WAITS.len() - 1)];
        tracing::warn!(adapter, "{cause}; starting it again in {wait} s");
        (failures, restarts) = (failures + 1, restarts.saturating_add(1));
        report(restarts, Some(cause));
        berth.draining.run_until_cancelled(sleep(Duration::from_secs(wait))).await;
    }
}

/// A program and all that it starts. Dropping it kills them.
struct Process<'a> {
    host: &'a Host,
    child: Child,
    group: Pid,
    /// The kernel closes this pipe when the node dies, however it dies, and so tells the plugin.
    _lifeline: Option<ChildStdin>,
}

impl<'a> Process<'a> {
    fn start(host: &'a Host, berth: &Berth, launch: &Launch) -> Result<(Self, Option<Reach>), String> {
        let (mut command, reach) = launch.command(&berth.name, &host.files)?;
        // Held across the spawn, so that the process is known by the time that it connects.
        let mut groups = lock(&host.process_groups);
        let spawned = match &reach {
            Some(reach) => sandbox::spawn(&mut command, reach),
            None => command.spawn().map(|child| (child, sandbox::unconfined("it has no manifest"))),
        };
        let (mut child, sandbox) = spawned.map_err(|error| format!("cannot start its program: {error}"))?;
        let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)).ok_or("its program ended at once")?;
        groups.insert(group, berth.name.clone());
        tracing::info!(
            adapter = &*berth.name,
            pid = child.id(),
            sandbox = sandbox.state.as_str(),
            "started its program"
        );
        host.engine.report_sandbox(&berth.name, Some(sandbox));
        Ok((Self { host, _lifeline: child.stdin.take(), child, group }, reach))
    }

    async fn stop(mut self) {
        let _already_gone = kill_process_group(self.group, Signal::TERM);
        let _killed_on_drop = timeout(KILL_GRACE, self.child.wait()).await;
    }
}

impl Drop for Process<'_> {
    fn drop(&mut self) {
        // A child that outlived the program would keep its connection, its lane and its radio.
        let _already_gone = kill_process_group(self.group, Signal::KILL);
        lock(&self.host.process_groups).remove(&self.group);
    }
}
