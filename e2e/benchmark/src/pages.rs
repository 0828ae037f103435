//! Which pages of files a process has resident, so that those of a library that two share can be counted once.

use std::{
    collections::HashSet,
    fs::{self, File},
    os::unix::fs::FileExt,
};

use anyhow::{Context, Result};

/// The bits of an entry in `pagemap` that say it is present, and still the file's own.
const RESIDENT_FILE_PAGE: u64 = 1 << 63 | 1 << 61;
const ENTRY_BYTES: u64 = 8;

/// A file's device and inode, and an offset in it.
type Page = (String, u64, u64);

fn resident_pages(pid: u32, page_bytes: u64) -> Result<HashSet<Page>> {
    let (pagemap, mut pages) = (File::open(format!("/proc/{pid}/pagemap"))?, HashSet::new());
    for line in fs::read_to_string(format!("/proc/{pid}/maps"))?.lines() {
        let [range, _, offset, device, inode, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else { continue };
        let (start, end) = range.split_once('-').context("a mapping has no range")?;
        let hex = |text| u64::from_str_radix(text, 16);
        let (start, end, offset, inode) = (hex(start)?, hex(end)?, hex(offset)?, inode.parse()?);
        for address in (start..end).step_by(page_bytes as usize).filter(|_| inode != 0) {
            let mut entry = [0; ENTRY_BYTES as usize];
            pagemap.read_exact_at(&mut entry, address / page_bytes * ENTRY_BYTES)?;
            if u64::from_ne_bytes(entry) & RESIDENT_FILE_PAGE == RESIDENT_FILE_PAGE {
                pages.insert((device.to_owned(), inode, offset + address - start));
            }
        }
    }
    Ok(pages)
}

/// The KiB that are in the RSS of both processes, and in memory once.
pub(crate) fn shared_between(one: u32, other: u32) -> Result<u64> {
    let page_bytes = rustix::param::page_size() as u64;
    let shared = resident_pages(one, page_bytes)?.intersection(&resident_pages(other, page_bytes)?).count();
    Ok(shared as u64 * page_bytes / 1024)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process::ProcessGroup;

    #[test]
    fn a_process_shares_with_itself_its_files_and_none_of_its_heap() {
        let pid = std::process::id();
        let (_heap, shared) = (std::hint::black_box(vec![1_u8; 64 << 20]), shared_between(pid, pid).unwrap());
        let memory = ProcessGroup { name: "the test", pid }.memory().unwrap();
        assert!((1..=memory.resident - (64 << 10)).contains(&shared), "{shared} of {memory:?}");
    }
}
