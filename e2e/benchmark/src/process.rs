//! What Linux says that a process has used.

use std::{fs, time::Duration};

use anyhow::{Context, Result};

/// The unit of the times in `/proc`, whatever the kernel's own tick is.
const TICK: Duration = Duration::from_millis(10);

/// A process together with its children, as Postgres needs.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ProcessGroup {
    pub name: &'static str,
    pub pid: u32,
}

impl ProcessGroup {
    /// User and system time so far, that of ended children included.
    pub(crate) fn cpu_time(self) -> Result<Duration> {
        let leader = Stat::read(self.pid).with_context(|| format!("{} is not running", self.name))?;
        let mut ticks = leader.own_ticks + leader.reaped_ticks;
        for entry in fs::read_dir("/proc")? {
            let pid = entry?.file_name().to_str().and_then(|name| name.parse().ok());
            if let Some(child) = pid.and_then(Stat::read).filter(|stat| stat.parent == self.pid) {
                ticks += child.own_ticks + child.reaped_ticks;
            }
        }
        Ok(TICK * ticks)
    }

    /// The most memory that the leader ever had resident, in KiB.
    pub(crate) fn peak_memory(self) -> Result<u64> {
        fs::read_to_string(format!("/proc/{}/status", self.pid))
            .ok()
            .and_then(|status| {
                let value = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
                value.split_whitespace().next()?.parse().ok()
            })
            .with_context(|| format!("cannot read the peak memory of {}", self.name))
    }
}

/// The time of this process alone, without the routers that are its children.
pub(crate) fn own_cpu_time() -> Result<Duration> {
    Ok(TICK * Stat::read(std::process::id()).context("cannot read /proc/self/stat")?.own_ticks)
}

#[derive(Debug, PartialEq)]
struct Stat {
    parent: u32,
    own_ticks: u32,
    reaped_ticks: u32,
}

impl Stat {
    fn read(pid: u32) -> Option<Self> {
        Self::parse(&fs::read_to_string(format!("/proc/{pid}/stat")).ok()?)
    }

    /// Fields are numbered as in proc(5). The second is the program's name, which may hold anything.
    fn parse(line: &str) -> Option<Self> {
        let (_, from_third) = line.rsplit_once(") ")?;
        let field = |number: usize| from_third.split(' ').nth(number - 3)?.parse::<u32>().ok();
        Some(Self { parent: field(4)?, own_ticks: field(14)? + field(15)?, reaped_ticks: field(16)? + field(17)? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_times_behind_an_awkward_program_name() {
        let line = "90 (a) b) S 7 90 90 0 -1 4194560 500 600 1 2 10 20 300 400 20 0 1 0 99";
        assert_eq!(Stat::parse(line), Some(Stat { parent: 7, own_ticks: 30, reaped_ticks: 700 }));
    }
}
