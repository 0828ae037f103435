//! A Maildir++: the inbox at its root, with `.Sent` and `.Archive` in it.

use std::{
    collections::{BTreeSet, HashMap},
    fs::{self, DirBuilder, File, OpenOptions},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use sha2::{Digest, Sha256};
use switchyard_mail_protocol::{Folder, MailSummary};

const SUFFIX: &str = ".switchyard";
pub(super) const SEEN: char = 'S';
pub(super) const FLAGGED: char = 'F';

pub(super) struct Maildir {
    root: PathBuf,
    /// Ours, by the part of their names that no reader changes.
    files: HashMap<String, LocalCopy>,
}

#[derive(Clone)]
pub(super) struct LocalCopy {
    path: PathBuf,
    pub(super) folder: Folder,
    pub(super) flags: BTreeSet<char>,
}

/// A sender chooses the id, so only its hash is in a file's name.
pub(super) fn name_of(summary: &MailSummary) -> String {
    let hash = hex::encode(&Sha256::digest(summary.id.as_str())[..16]);
    format!("{}.{hash}{SUFFIX}", summary.received_at.as_second())
}

fn folder_in(root: &Path, folder: Folder) -> PathBuf {
    match folder {
        Folder::Inbox => root.to_owned(),
        Folder::Sent => root.join(".Sent"),
        Folder::Archive => root.join(".Archive"),
    }
}

impl Maildir {
    pub(super) fn open(root: &Path) -> io::Result<Self> {
        let mut files = HashMap::new();
        for &folder in Folder::ALL {
            for part in ["tmp", "new", "cur"] {
                let place = folder_in(root, folder).join(part);
                DirBuilder::new().recursive(true).mode(0o700).create(&place)?;
                for entry in fs::read_dir(place)?.filter(|_| part != "tmp") {
                    let path = entry?.path();
                    let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
                    let Some((unique, rest)) = name.split_once(SUFFIX) else { continue };
                    let flags = rest.split_once(":2,").unwrap_or_default().1.chars().collect();
                    files.insert(format!("{unique}{SUFFIX}"), LocalCopy { path, folder, flags });
                }
            }
        }
        Ok(Self { root: root.to_owned(), files })
    }

    pub(super) fn find(&self, name: &str) -> Option<LocalCopy> {
        self.files.get(name).cloned()
    }

    /// It is on disk before a reader can see it.
    pub(super) fn add(&self, name: &str, folder: Folder, text: &str, flags: BTreeSet<char>) -> io::Result<()> {
        let path = folder_in(&self.root, folder).join("tmp").join(name);
        let mut file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&path)?;
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        self.put(name, &LocalCopy { path, folder, flags })
    }

    /// Moves a file to where its folder and flags say.
    pub(super) fn put(&self, name: &str, LocalCopy { path, folder, flags }: &LocalCopy) -> io::Result<()> {
        let (part, name) = match flags.iter().collect::<String>() {
            flags if flags.is_empty() => ("new", name.to_owned()),
            flags => ("cur", format!("{name}:2,{flags}")),
        };
        let place = folder_in(&self.root, *folder).join(part);
        fs::rename(path, place.join(name))?;
        File::open(place)?.sync_all()
    }
}
