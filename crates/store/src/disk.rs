//! A lone node's room on its disk.
//!
//! Sending and settling write too. So blocks are set aside past the end of SQLite's files, where SQLite does not see them
//! and a program that fills the disk cannot take them.

use std::{
    fs::{Metadata, OpenOptions},
    os::unix::fs::MetadataExt,
    sync::Arc,
};

use rustix::fs::{FallocateFlags, fallocate, fstatvfs};
use switchyard_model::layout::DATABASE_LOG;

use crate::{Result, Store, open::LocalFiles, sql::sql};

/// The log starts over before it is this long.
pub(crate) const LOG_BYTES: u64 = 32 << 20;
/// For the pages that settling splits.
const GROWTH_BYTES: u64 = 4 << 20;

fn lacks(file: &Metadata, bytes: u64) -> bool {
    file.blocks() * 512 < bytes
}

impl LocalFiles {
    /// It fails on a disk that is full already, and on a file system that cannot do this. Neither stops the node.
    async fn set_aside(self: &Arc<Self>, database_bytes: u64) {
        let (log, files) = (self.dir.join(DATABASE_LOG), self.clone());
        let database_bytes = database_bytes.next_multiple_of(GROWTH_BYTES) + GROWTH_BYTES;
        let is_short = log.metadata().is_ok_and(|it| lacks(&it, LOG_BYTES))
            || self.database.metadata().is_ok_and(|it| lacks(&it, database_bytes));
        let allocate = move || -> std::io::Result<()> {
            fallocate(OpenOptions::new().write(true).open(log)?, FallocateFlags::KEEP_SIZE, 0, LOG_BYTES)?;
            Ok(fallocate(&files.database, FallocateFlags::KEEP_SIZE, 0, database_bytes)?)
        };
        if is_short {
            let _best_effort = tokio::task::spawn_blocking(allocate).await;
        }
    }
}

impl Store {
    /// Renews what is set aside. Returns the bytes that are free besides, on the disk or in the database, where this
    /// process can see them.
    pub async fn measure_disk(&self) -> Result<Option<u64>> {
        let Some(files) = &self.local else { return Ok(None) };
        let sizes = sql!(
            "SELECT page_count * page_size, freelist_count * page_size
             FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        );
        let (whole, reusable) = self.reader.fetch::<(i64, i64)>(sizes).await?.pop().unwrap_or_default();
        files.set_aside(whole as u64).await;
        let disk = fstatvfs(&files.database).ok();
        Ok(disk.map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize).saturating_add(reusable as u64)))
    }

    /// Empties SQLite's log, which keeps earlier versions of pages. False if a reader was in the way.
    pub async fn scrub_log(&self) -> Result<bool> {
        if self.is_shared() {
            return Ok(true);
        }
        let outcome = self.writer.fetch::<(i64, i64, i64)>(sql!("PRAGMA wal_checkpoint(TRUNCATE)")).await?;
        // That also freed what was set aside.
        self.measure_disk().await?;
        Ok(outcome.iter().all(|(busy, ..)| *busy == 0))
    }
}
