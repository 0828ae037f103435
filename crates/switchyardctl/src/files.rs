//! Reading a bounded amount, and writing files that are private and either whole or absent.

use std::{
    fs::File,
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

pub(crate) fn read_at_most(input: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > limit {
        return Err(io::Error::other(format!("it is over the limit of {limit} bytes")));
    }
    Ok(bytes)
}

pub(crate) fn is_utf16(bytes: &[u8]) -> bool {
    matches!(bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..])
}

/// UTF-8, or UTF-16 with its mark as PowerShell writes it.
pub(crate) fn text_of(bytes: &[u8]) -> Option<String> {
    if !is_utf16(bytes) {
        return str::from_utf8(bytes).ok().map(|text| text.strip_prefix('\u{feff}').unwrap_or(text).to_owned());
    }
    let ([mark, pairs @ ..], []) = bytes.as_chunks::<2>() else { return None };
    let unit = if mark[0] == 0xff { u16::from_le_bytes } else { u16::from_be_bytes };
    char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>().ok()
}

/// A file of mode 0600 that gets its name once it is on disk. Dropped before that, it leaves nothing.
pub(crate) struct Draft {
    file: NamedTempFile,
    path: PathBuf,
}

impl Draft {
    pub(crate) fn new(path: &Path) -> io::Result<Self> {
        // The library's error would name the temporary file, which the user has never heard of.
        let file = NamedTempFile::with_prefix_in(".partial-", folder_of(path)).map_err(|error| error.kind())?;
        Ok(Self { file, path: path.to_owned() })
    }

    pub(crate) fn holding(path: &Path, bytes: &[u8]) -> io::Result<Self> {
        let mut draft = Self::new(path)?;
        draft.append(bytes)?;
        Ok(draft)
    }

    pub(crate) fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.as_file().write_all(bytes)
    }

    pub(crate) fn replace(self) -> io::Result<()> {
        self.file.as_file().sync_all()?;
        self.file.persist(&self.path)?;
        File::open(folder_of(&self.path))?.sync_all()
    }

    /// Fails if anything has the name.
    pub(crate) fn create(self) -> io::Result<()> {
        self.file.as_file().sync_all()?;
        self.file.persist_noclobber(&self.path)?;
        File::open(folder_of(&self.path))?.sync_all()
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
