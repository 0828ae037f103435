//! Key files: 32 bytes as 64 hex digits, mode 0600, as the reference implementation writes them.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, ErrorKind},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
};

use switchyard_durable::Draft;
use zeroize::Zeroizing;

/// A value that does not open is tried with each.
const MAX_STORAGE_KEYS: usize = 4;

pub(crate) type KeyBytes = Zeroizing<[u8; 32]>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeyFile {
    /// Derives aliases.
    Alias,
    /// Keys the hashes that the store is searched by.
    Index,
    /// Encrypts what the store holds. Any further keys in it only decrypt.
    Storage,
    /// The node's Ed25519 identity.
    Node,
    /// Opens what RelayFabric nodes seal to this one. It is never created: without it, one follows from the identity.
    Sealed,
}

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("the store was set up with a key that is missing: copy {0} from another router or from a backup")]
    Missing(PathBuf),
    #[error("{0} is not a key: it must hold 64 hex digits")]
    Malformed(PathBuf),
    #[error("{0} must hold up to {MAX_STORAGE_KEYS} keys, each of 64 hex digits on a line of its own")]
    MalformedList(PathBuf),
    #[error("cannot read or create {path}")]
    Io { path: PathBuf, source: io::Error },
}

impl KeyFile {
    pub const ALL: [Self; 5] = [Self::Alias, Self::Index, Self::Storage, Self::Node, Self::Sealed];

    /// The path below the keys folder.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Alias => "alias.key",
            Self::Index => "index.key",
            Self::Storage => "storage.key",
            Self::Node => "identity/node.key",
            Self::Sealed => "sealed.key",
        }
    }

    /// Its first key, and any others.
    pub(crate) fn read_or_create(self, dir: &Path, may_create: bool) -> Result<(KeyBytes, Vec<KeyBytes>), KeyError> {
        let path = dir.join(self.name());
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound && !may_create => return Err(KeyError::Missing(path)),
            Err(error) if error.kind() == ErrorKind::NotFound => create(&path).and_then(|()| fs::read(&path)),
            other => other,
        };
        let bytes = Zeroizing::new(bytes.map_err(|source| KeyError::Io { path: path.clone(), source })?);
        let text = Zeroizing::new(switchyard_text::text_of(&bytes).unwrap_or_default());
        if fs::metadata(&path).is_ok_and(|file| file.permissions().mode() & 0o004 != 0) {
            tracing::warn!("every user may read {}; give it mode 0600", path.display());
        }
        let decode = |digits| {
            let mut key = KeyBytes::default();
            hex::decode_to_slice(digits, &mut *key).ok().map(|()| key)
        };
        let keys: Option<Vec<_>> = text.split_whitespace().map(decode).collect();
        let most = if self == Self::Storage { MAX_STORAGE_KEYS } else { 1 };
        match keys.filter(|keys| (1..=most).contains(&keys.len())) {
            Some(mut keys) => Ok((keys.remove(0), keys)),
            None if self == Self::Storage && text.trim().len() > 64 => Err(KeyError::MalformedList(path)),
            None => Err(KeyError::Malformed(path)),
        }
    }
}

/// The file appears whole or not at all, and if two routers race, both end up with the winner's.
fn create(path: &Path) -> io::Result<()> {
    let dir = path.parent().unwrap_or(Path::new("."));
    DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
    let key = KeyBytes::new(rand::random());
    match Draft::holding(path, Zeroizing::new(hex::encode(*key)).as_bytes())?.create() {
        // Messages are about to be encrypted under the winner's key, so it must outlive a power cut.
        Err(lost) if lost.kind() == ErrorKind::AlreadyExists => File::open(dir)?.sync_all(),
        outcome => outcome,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_created_once_in_private_and_only_when_allowed() {
        let dir = tempfile::tempdir().unwrap();
        assert!(matches!(KeyFile::Node.read_or_create(dir.path(), false), Err(KeyError::Missing(_))));
        let key = KeyFile::Node.read_or_create(dir.path(), true).unwrap();
        assert_eq!(KeyFile::Node.read_or_create(dir.path(), true).unwrap(), key);
        assert_eq!(fs::metadata(dir.path().join("identity/node.key")).unwrap().permissions().mode() & 0o777, 0o600);
    }

    #[test]
    fn a_key_reads_as_an_editor_saves_it_and_a_damaged_one_is_never_replaced() {
        let dir = tempfile::tempdir().unwrap();
        let read = |saved: &[u8]| {
            fs::write(dir.path().join("alias.key"), saved).unwrap();
            KeyFile::Alias.read_or_create(dir.path(), true)
        };
        let text = format!("\u{feff}{}\r\n", "Ab".repeat(32));
        for saved in [text.encode_utf16().flat_map(u16::to_le_bytes).collect(), text.into_bytes()] {
            assert_eq!(*read(&saved).unwrap().0, [0xab; 32]);
        }
        for damaged in [b"abab", b"ab\xe9b"] {
            assert!(matches!(read(damaged), Err(KeyError::Malformed(_))));
        }
    }
}
