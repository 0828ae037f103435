//! What Linux says that a process has used.

use std::{
    fs,
    ops::Add,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use tokio::time::sleep;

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
        let stats = self.children()?.into_iter().map(|(_, stat)| stat).chain([leader]);
        Ok(TICK * stats.map(|stat| stat.own_ticks + stat.reaped_ticks).sum::<u32>())
    }

    pub(crate) fn only_child(self, name: &'static str) -> Result<Self> {
        match self.children()?.as_slice() {
            &[(pid, _)] => Ok(Self { name, pid }),
            children => bail!("{} has {} child processes, and should have {name} alone", self.name, children.len()),
        }
    }

    fn children(self) -> Result<Vec<(u32, Stat)>> {
        let mut children = Vec::new();
        for entry in fs::read_dir("/proc")? {
            let pid = entry?.file_name().to_str().and_then(|name| name.parse().ok());
            let process = pid.and_then(|pid| Some((pid, Stat::read(pid)?)));
            children.extend(process.filter(|(_, stat)| stat.parent == self.pid));
        }
        Ok(children)
    }

    /// What the leader has now.
    pub(crate) fn memory(self) -> Result<Memory> {
        let rollup = fs::read_to_string(format!("/proc/{}/smaps_rollup", self.pid)).ok();
        rollup.as_deref().and_then(Memory::parse).with_context(|| format!("cannot read the memory of {}", self.name))
    }

    /// The most memory that the leader ever had resident, in KiB.
    pub(crate) fn peak_memory(self) -> Result<u64> {
        fs::read_to_string(format!("/proc/{}/status", self.pid))
            .ok()
            .and_then(|status| kib_after("VmHWM:", &status))
            .with_context(|| format!("cannot read the peak memory of {}", self.name))
    }
}

/// In KiB.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Memory {
    pub resident: u64,
    /// With each shared page divided among the processes that have it.
    pub proportional: u64,
    /// Heaps and stacks, which the kernel cannot read back from a file.
    pub anonymous: u64,
}

impl Memory {
    fn parse(rollup: &str) -> Option<Self> {
        let kib = |label| kib_after(label, rollup);
        Some(Self { resident: kib("Rss:")?, proportional: kib("Pss:")?, anonymous: kib("Anonymous:")? })
    }
}

impl Add for Memory {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            resident: self.resident + other.resident,
            proportional: self.proportional + other.proportional,
            anonymous: self.anonymous + other.anonymous,
        }
    }
}

fn kib_after(label: &str, text: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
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

/// The percent of a core that each uses while this waits.
pub(crate) async fn idle_cpu(groups: &[ProcessGroup], rest: Duration) -> Result<Vec<(&'static str, f64)>> {
    let times = || groups.iter().map(|group| group.cpu_time()).collect::<Result<Vec<_>>>();
    let (before, start) = (times()?, Instant::now());
    sleep(rest).await;
    let (after, elapsed) = (times()?, start.elapsed());
    let used = after.into_iter().zip(before).map(|(after, before)| after.saturating_sub(before));
    Ok(groups.iter().zip(used).map(|(group, used)| (group.name, 100.0 * used.div_duration_f64(elapsed))).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_times_behind_an_awkward_program_name() {
        let line = "90 (a) b) S 7 90 90 0 -1 4194560 500 600 1 2 10 20 300 400 20 0 1 0 99";
        assert_eq!(Stat::parse(line), Some(Stat { parent: 7, own_ticks: 30, reaped_ticks: 700 }));
    }

    #[test]
    fn reads_sizes_among_labels_that_start_alike() {
        let rollup = "00-ff ---p 0 00:00 0 [rollup]\nRss:  900 kB\nPss_Dirty:  1 kB\nPss:  500 kB\nAnonymous:  70 kB\n";
        assert_eq!(Memory::parse(rollup), Some(Memory { resident: 900, proportional: 500, anonymous: 70 }));
        assert_eq!(Memory::parse(""), None);
    }
}
