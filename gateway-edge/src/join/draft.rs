//! The new file. It appears whole or not at all, and never in the place of another.

use std::{
    fs::{self, File, Permissions, TryLockError},
    io::{Seek, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use tempfile::NamedTempFile;

use crate::{owner::as_owner_of, site::TRY_ROOT};

/// Room for some hundred routes.
const RESERVED_BYTES: usize = 32 << 10;

#[derive(Debug, PartialEq)]
pub(super) enum Target {
    Folder(PathBuf),
    File(PathBuf),
}

impl Target {
    /// The first `--config` that is not there yet, which can only be meant for this; or else the first folder.
    pub(super) fn choose(paths: &[PathBuf]) -> Result<Self> {
        let names_a_file = |path: &Path| {
            path.extension().is_some_and(|end| ["yaml", "yml", "json"].iter().any(|it| end.eq_ignore_ascii_case(it)))
        };
        let absent = paths.iter().find(|path| path.symlink_metadata().is_err());
        match absent.or_else(|| paths.iter().find(|path| path.is_dir())) {
            Some(path) if names_a_file(path) && !path.is_dir() => Ok(Self::File(path.clone())),
            Some(path) => Ok(Self::Folder(path.clone())),
            None => bail!("join changes no file that exists; add a --config that names a folder or a new file"),
        }
    }

    fn folder(&self) -> &Path {
        match self {
            Self::Folder(folder) => folder,
            Self::File(file) => file.parent().filter(|above| *above != Path::new("")).unwrap_or(Path::new(".")),
        }
    }

    fn free_path(&self, peer: &str) -> PathBuf {
        let folder = match self {
            Self::Folder(folder) => folder,
            Self::File(file) => return file.clone(),
        };
        let mut path = folder.join(format!("backbone-{peer}.yaml"));
        for number in 2.. {
            if path.symlink_metadata().is_err() {
                break;
            }
            path = folder.join(format!("backbone-{peer}-{number}.yaml"));
        }
        path
    }
}

pub(super) struct Draft {
    target: Target,
    /// Hidden, so that a node that reloads meanwhile does not read it.
    file: NamedTempFile,
    /// Locked, so that two runs do not both add a file.
    folder: File,
}

impl Draft {
    /// Proves that the file can be written, on a disk that has room for it.
    pub(super) fn reserve(target: Target) -> Result<Self> {
        let path = target.folder();
        let (folder, file) = as_owner_of(path, || {
            if !path.exists() {
                fs::create_dir_all(path)?;
                fs::set_permissions(path, Permissions::from_mode(0o755))?;
            }
            let mut file = tempfile::Builder::new().prefix(".join-").tempfile_in(path)?;
            // It holds no secret, and the service must read it whatever root's umask is.
            file.as_file().set_permissions(Permissions::from_mode(0o644))?;
            file.write_all(&vec![b'\n'; RESERVED_BYTES])?;
            file.as_file().sync_all()?;
            Ok((File::open(path)?, file))
        })
        .with_context(|| format!("cannot write in {} ({TRY_ROOT})", path.display()))?;
        if matches!(folder.try_lock(), Err(TryLockError::WouldBlock)) {
            bail!("another `switchyard-edge join` is at work in {}", path.display());
        }
        Ok(Self { target, file, folder })
    }

    /// It is refused unless the node would start with it beside the `others`.
    pub(super) fn publish(self, peer: &str, text: &str, others: &[PathBuf]) -> Result<PathBuf> {
        let Self { target, mut file, folder } = self;
        file.rewind()?;
        file.write_all(text.as_bytes())?;
        file.as_file().set_len(text.len() as u64)?;
        file.as_file().sync_all()?;
        switchyard_node::sound(switchyard_config::load_for_testing(&[others, &[file.path().to_owned()]].concat()))?;
        let path = target.free_path(peer);
        as_owner_of(target.folder(), || Ok(file.persist_noclobber(&path).map_err(|lost| lost.error)?))
            .with_context(|| format!("cannot create {}", path.display()))?;
        folder.sync_all()?;
        Ok(path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_goes_where_nothing_is_yet() {
        let dir = tempfile::tempdir().unwrap();
        let (folder, old, new) =
            (dir.path().to_owned(), dir.path().join("backbone-hub.yaml"), dir.path().join("b.yml"));
        fs::write(&old, "[]").unwrap();
        assert_eq!(Target::choose(&[folder.clone(), new.clone()]).unwrap(), Target::File(new));
        assert_eq!(Target::choose(&[folder.join("edge.d")]).unwrap(), Target::Folder(folder.join("edge.d")));
        assert!(Target::choose(std::slice::from_ref(&old)).is_err());
        let target = Target::choose(&[old, folder.clone()]).unwrap();
        assert_eq!(target.free_path("hub"), folder.join("backbone-hub-2.yaml"));
    }
}
