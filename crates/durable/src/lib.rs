//! Writing files that are private, and either whole or absent.

use std::{
    fs::File,
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use tempfile::{Builder, NamedTempFile};

/// A file of mode 0600 that gets its name once it is on disk. Dropped before that, it leaves nothing.
pub struct Draft {
    file: NamedTempFile,
    path: PathBuf,
}

impl Draft {
    pub fn new(path: &Path) -> io::Result<Self> {
        // Opened here, since the library's error would name the temporary file, which the user has never heard of.
        let open = |name: &Path| File::options().write(true).create_new(true).mode(0o600).open(name);
        let file = Builder::new().prefix(".partial-").make_in(folder_of(path), open)?;
        Ok(Self { file, path: path.to_owned() })
    }

    pub fn holding(path: &Path, bytes: &[u8]) -> io::Result<Self> {
        let mut draft = Self::new(path)?;
        draft.append(bytes)?;
        Ok(draft)
    }

    /// For its owner and mode, or to sync it early.
    pub fn file(&self) -> &File {
        self.file.as_file()
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.as_file().write_all(bytes)
    }

    pub fn replace(self) -> io::Result<()> {
        self.file.as_file().sync_all()?;
        self.file.persist(&self.path)?;
        File::open(folder_of(&self.path))?.sync_all()
    }

    /// Fails if anything has the name.
    pub fn create(self) -> io::Result<()> {
        self.file.as_file().sync_all()?;
        self.file.persist_noclobber(&self.path)?;
        File::open(folder_of(&self.path))?.sync_all()
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
