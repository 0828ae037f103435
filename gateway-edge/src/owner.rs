//! Root acts as the user that a folder belongs to.
//!
//! What it makes there is then that user's, so the service can read it. Nor can a link left in the folder lead root to
//! write elsewhere, as it could if root wrote first and changed the owner afterwards.

use std::{os::unix::fs::MetadataExt, panic, path::Path, thread};

use anyhow::{Context, Result};
use rustix::{
    process::{Gid, Uid, geteuid},
    thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid},
};

#[derive(Clone, Copy)]
pub(crate) struct Owner {
    pub(crate) uid: Uid,
    gid: Gid,
}

impl Owner {
    /// The owner of `path`, or of the nearest folder above it that exists, if this is root and that is another user.
    pub(crate) fn to_act_as(path: &Path) -> Option<Self> {
        let found = std::path::absolute(path).ok()?.ancestors().find_map(|path| path.metadata().ok())?;
        let owner = Self { uid: Uid::from_raw(found.uid()), gid: Gid::from_raw(found.gid()) };
        (geteuid().is_root() && !owner.uid.is_root()).then_some(owner)
    }

    /// For good, on this thread and on those that it starts.
    pub(crate) fn assume(self) -> Result<()> {
        let Self { uid, gid } = self;
        set_thread_groups(&[])
            .and_then(|()| set_thread_res_gid(gid, gid, gid))
            .and_then(|()| set_thread_res_uid(uid, uid, uid))
            .with_context(|| format!("cannot act as user {}, who owns the edge's files", uid.as_raw()))
    }
}

/// Does `work` as the owner of `path`, and stays root.
pub(crate) fn as_owner_of<T: Send>(path: &Path, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let Some(owner) = Owner::to_act_as(path) else { return work() };
    thread::scope(|scope| scope.spawn(|| owner.assume().and_then(|()| work())).join())
        .unwrap_or_else(|cause| panic::resume_unwind(cause))
}
