//! A device's files. Each is private, and on disk before the call that writes it returns.

use std::{
    fs::{self, DirBuilder, File, OpenOptions},
    io::{ErrorKind, Read},
    os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail};
use serde::{Serialize, de::DeserializeOwned};
use switchyard_durable::Draft;
use switchyard_ephemeral_protocol::Sha;
use zeroize::Zeroizing;

pub(crate) const SCOPES: &str = "scopes";
/// Groups that this device has proposed, and that no cut has named yet.
pub(crate) const PROPOSED: &str = "proposed";
const COUNTERS: &str = "counters";

/// A file's name for an id of any length, on a disk that may ignore case.
pub(crate) fn named(folder: &str, id: &impl ToString) -> String {
    format!("{folder}/{}", Sha::of(id.to_string()).as_str().trim_start_matches("sha256:"))
}

#[derive(Clone)]
pub(crate) struct Folder(pub(crate) PathBuf);

impl Folder {
    pub(crate) fn create(path: &Path) -> Result<Self> {
        for folder in [SCOPES, PROPOSED, COUNTERS].map(|name| path.join(name)) {
            let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
            made.with_context(|| format!("cannot create {}", folder.display()))?;
        }
        Ok(Self(path.to_owned()))
    }

    fn failing_to(&self, verb: &str, name: &str) -> String {
        format!("cannot {verb} {}", self.0.join(name).display())
    }

    pub(crate) fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let read = || match fs::read(self.0.join(name)).map(Zeroizing::new) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            bytes => {
                let bytes = bytes?;
                let parsed = serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes));
                // The parser's own message may quote a key.
                parsed.map_err(|error| anyhow!("it is damaged at line {}, column {}", error.line(), error.column()))
            }
        };
        read().with_context(|| self.failing_to("read", name))
    }

    pub(crate) fn write(&self, name: &str, value: &impl Serialize) -> Result<()> {
        let json = Zeroizing::new(serde_json::to_vec_pretty(value)?);
        Draft::holding(&self.0.join(name), &json)
            .and_then(Draft::replace)
            .with_context(|| self.failing_to("write", name))
    }

    pub(crate) fn remove(&self, name: &str) -> Result<()> {
        match fs::remove_file(self.0.join(name)) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error).context(self.failing_to("remove", name)),
            _ => Ok(()),
        }
    }

    /// The files in `folder` that were last written at least that long ago.
    pub(crate) fn older(&self, folder: &str, age: Duration) -> Result<Vec<String>> {
        let entries = fs::read_dir(self.0.join(folder)).with_context(|| self.failing_to("list", folder))?;
        let is_old = |entry: &fs::DirEntry| {
            entry.metadata().and_then(|it| it.modified()).is_ok_and(|at| at.elapsed().is_ok_and(|passed| passed >= age))
        };
        Ok(entries.flatten().filter(is_old).map(|it| format!("{folder}/{}", it.file_name().display())).collect())
    }

    pub(crate) fn open(&self, name: &str) -> Result<File> {
        let file =
            OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(0o600).open(self.0.join(name));
        file.with_context(|| self.failing_to("open", name))
    }

    /// Hold it from a read to the write that follows from it, and never across a request.
    pub(crate) fn lock(&self) -> Result<File> {
        let file = self.open("lock")?;
        file.lock().map(|()| file).with_context(|| self.failing_to("lock", "lock"))
    }

    /// Sets a counter to what `next` makes of it, unless that is no higher. It starts at `None`.
    pub(crate) fn raise(&self, counter: &str, next: impl FnOnce(Option<u64>) -> u64) -> Result<Option<u64>> {
        let name = named(COUNTERS, &counter);
        let raise = |mut file: File| {
            let mut bytes = Vec::new();
            file.lock()?;
            file.read_to_end(&mut bytes)?;
            let last = match <[u8; 8]>::try_from(bytes.as_slice()) {
                Ok(bytes) => Some(u64::from_be_bytes(bytes)),
                Err(_) if bytes.is_empty() => None,
                Err(_) => bail!("it is damaged"),
            };
            let raised = Some(next(last)).filter(|next| Some(*next) > last);
            if let Some(number) = raised {
                // Eight bytes of one sector are written whole or not at all.
                file.write_all_at(&number.to_be_bytes(), 0)?;
                file.sync_data()?;
            }
            if last.is_none() {
                File::open(self.0.join(COUNTERS))?.sync_all()?;
            }
            Ok(raised)
        };
        raise(self.open(&name)?).with_context(|| self.failing_to("advance", &name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_counter_gives_no_number_twice_to_those_who_share_it() {
        let path = tempfile::tempdir().unwrap();
        let folder = Folder::create(path.path()).unwrap();
        let take = || {
            (0..25).map(|_| folder.raise("a", |last| last.map_or(0, |it| it + 1)).unwrap().unwrap()).collect::<Vec<_>>()
        };
        let mut taken =
            std::thread::scope(|threads| [(); 4].map(|()| threads.spawn(take)).map(|it| it.join().unwrap())).concat();
        taken.sort_unstable();
        assert_eq!(taken, Vec::from_iter(0..100));
        assert_eq!([99, 100].map(|number| folder.raise("a", |_| number).unwrap()), [None, Some(100)]);

        fs::write(path.path().join(named(COUNTERS, &"a")), [1]).unwrap();
        assert!(folder.raise("a", |_| 200).is_err());
    }
}
