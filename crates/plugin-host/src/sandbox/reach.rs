//! The paths that a confined plugin may use. The node's own files are never among them.

use std::{
    env,
    fs::{self, DirBuilder},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
    time::Duration,
};

use serde_json::Value;
use switchyard_api::Permissions;
use switchyard_keys::KeyFile;
use switchyard_model::{SecretRef, layout::PRIVATE_NAMES};
use tokio::time::sleep;

const SYSTEM: [&str; 10] = ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/opt", "/etc", "/proc", "/sys", "/nix/store"];
const RESOLVER_FILES: [&str; 2] = ["/etc/resolv.conf", "/etc/hosts"];
const HARMLESS_DEVICES: [&str; 4] = ["/dev/null", "/dev/zero", "/dev/random", "/dev/urandom"];
/// Variables that the plugin inherits, and that name what it needs to read.
const READ_VARIABLES: [&str; 5] = ["VIRTUAL_ENV", "PYTHONPATH", "SSL_CERT_FILE", "SSL_CERT_DIR", "TZDIR"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Use {
    Read,
    Write,
    Device,
    Connect,
}

/// Where a node keeps what no plugin may see.
#[derive(Debug, Clone)]
pub struct NodeFiles {
    pub data_dir: PathBuf,
    pub keys_dir: PathBuf,
    /// Its configuration, its tokens and its TLS key.
    pub others: Vec<PathBuf>,
}

pub(crate) struct Reach {
    pub(crate) paths: Vec<(PathBuf, Use)>,
    pub(crate) has_network: bool,
    pub(crate) has_serial: bool,
}

/// Without links, also if its last part does not exist.
fn real(path: &Path) -> Option<PathBuf> {
    path.canonicalize().ok().or_else(|| Some(real(std::path::absolute(path).ok()?.parent()?)?.join(path.file_name()?)))
}

/// What is the node's in its data directory and its keys directory. A plugin may be given any other name there.
fn own_names() -> impl Iterator<Item = &'static str> {
    let keys = KeyFile::ALL.into_iter().filter_map(|file| file.name().split('/').next());
    PRIVATE_NAMES.into_iter().chain(keys)
}

struct Guarded {
    /// Nothing in these is given away.
    files: Vec<PathBuf>,
    /// What is in these is given only by its own name.
    folders: Vec<PathBuf>,
}

impl Guarded {
    fn of(node: &NodeFiles) -> Self {
        let folders: Vec<_> = [&node.data_dir, &node.keys_dir].into_iter().filter_map(|dir| real(dir)).collect();
        let own = folders.iter().flat_map(|folder| own_names().map(|name| folder.join(name)));
        Self { files: own.chain(node.others.clone()).filter_map(|path| real(&path)).collect(), folders }
    }

    fn is_inside(&self, path: &Path) -> bool {
        self.files.iter().any(|file| path.starts_with(file))
    }

    fn is_above(&self, path: &Path) -> bool {
        self.files.iter().chain(&self.folders).any(|guarded| guarded.starts_with(path))
    }

    /// `path`, or if it holds something of the node's, all else that is in it now. Landlock has no way to deny.
    fn around(&self, path: &Path) -> Vec<PathBuf> {
        let Some(path) = real(path).filter(|path| !self.is_inside(path) && !self.folders.contains(path)) else {
            return Vec::new();
        };
        if !self.is_above(&path) {
            return vec![path];
        }
        // Where a link leads has a rule of its own, or is out of reach.
        let entries = fs::read_dir(path)
            .into_iter()
            .flatten()
            .flatten()
            .filter(|entry| entry.file_type().is_ok_and(|it| !it.is_symlink()));
        entries.flat_map(|entry| self.around(&entry.path())).collect()
    }

    /// For a path in an adapter's `config`, which may have come through the API.
    fn check(&self, field: &str, path: &Path) -> Result<PathBuf, String> {
        real(path).filter(|path| !self.is_inside(path) && !self.is_above(path)).ok_or_else(|| {
            format!(
                "{field} leads to the node's own files, which its sandbox keeps from it; give it a folder of its own"
            )
        })
    }
}

pub(crate) fn create_folder(path: &Path) -> Result<(), String> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .map_err(|error| format!("cannot create {}: {error}", path.display()))
}

/// The field and the value of each setting with one of these keys.
fn settings(config: &Value, keys: &[String]) -> Vec<(String, PathBuf)> {
    let mut found = Vec::new();
    SecretRef::visit_strings(&mut config.clone(), "config", &mut |field, text| {
        let key = field.rsplit('.').next().and_then(|last| last.split('[').next());
        if !text.is_empty() && keys.iter().any(|wanted| Some(wanted.as_str()) == key) {
            found.push((field.to_owned(), in_home(text)));
        }
    });
    found
}

fn in_home(path: &str) -> PathBuf {
    path.strip_prefix("~/").zip(env::home_dir()).map_or_else(|| path.into(), |(rest, home)| home.join(rest))
}

impl Reach {
    /// It creates the folders that the plugin will write in, since a rule can name only what exists.
    pub(crate) fn of(
        (manifest, permissions): (&Path, &Permissions),
        config: &Value,
        own: &[(&Path, Use)],
        node: &NodeFiles,
    ) -> Result<Self, String> {
        let guarded = Guarded::of(node);
        let declared = |path: &String| manifest.with_file_name("").join(in_home(path));
        let inherited =
            READ_VARIABLES.iter().filter_map(env::var_os).flat_map(|list| env::split_paths(&list).collect::<Vec<_>>());
        // Resolvers replace this file, which is often a link into /run.
        let resolver = real(Path::new("/etc/resolv.conf"))
            .and_then(|file| Some(file.parent()?.to_owned()))
            .filter(|_| permissions.network);
        let read = SYSTEM
            .map(PathBuf::from)
            .into_iter()
            .chain(inherited)
            .chain(resolver)
            .chain(permissions.read.iter().map(declared));
        let mut paths: Vec<_> = read.flat_map(|path| guarded.around(&path)).map(|path| (path, Use::Read)).collect();
        paths.extend(
            permissions.write.iter().flat_map(|path| guarded.around(&declared(path))).map(|path| (path, Use::Write)),
        );

        // All of /dev, since a radio that is plugged in again is a new file there.
        let devices = if permissions.serial { &["/dev"][..] } else { &HARMLESS_DEVICES };
        paths.extend(devices.iter().map(|device| (device.into(), Use::Device)));
        let resolvers =
            ["/run/nscd", "/run/systemd/resolve", "/run/avahi-daemon"].into_iter().filter(|_| permissions.network);
        paths.extend(
            resolvers.chain(permissions.bluetooth.then_some("/run/dbus")).map(|path| (path.into(), Use::Connect)),
        );
        paths.extend(own.iter().map(|(path, purpose)| (path.into(), *purpose)));

        for (field, path) in settings(config, &permissions.read_settings) {
            paths.push((guarded.check(&field, &path)?, Use::Read));
        }
        for (field, path) in settings(config, &permissions.folder_settings) {
            let folder = guarded.check(&field, &path)?;
            create_folder(&folder)?;
            paths.push((folder, Use::Write));
        }
        for (field, path) in settings(config, &permissions.write_settings) {
            let file = guarded.check(&field, &path)?;
            if file.is_file() {
                paths.push((file, Use::Write));
                continue;
            }
            let folder = guarded
                .check(&format!("the folder of {field}, where it would create the file,"), &file.with_file_name(""))?;
            create_folder(&folder)?;
            paths.push((folder, Use::Write));
        }
        for (field, path) in settings(config, &permissions.existing_folder_settings) {
            paths.push((guarded.check(&field, &path)?, Use::Write));
        }
        for (field, path) in settings(config, &permissions.socket_settings) {
            let socket = path.to_str().map(|text| Path::new(text.strip_prefix("unix://").unwrap_or(text)));
            let Some(socket) = socket.filter(|socket| socket.is_absolute()) else { continue };
            // A server that restarts makes a new socket, so it gets the folder if it can.
            let reached =
                guarded.check(&field, &socket.with_file_name("")).or_else(|_| guarded.check(&field, socket))?;
            paths.push((reached, Use::Connect));
        }
        Ok(Self { paths, has_network: permissions.network, has_serial: permissions.serial })
    }

    /// Resolves once a file that it needs for looking up names has been replaced, as by a DHCP client. Its rule was
    /// for the old file, so only a new start can read the new one.
    pub(crate) fn outdated(&self) -> impl Future<Output = ()> + use<> {
        let files = RESOLVER_FILES.map(Path::new).into_iter().filter(|_| self.has_network);
        let files: Vec<_> = files.filter(|file| self.paths.iter().any(|(path, _)| path == file)).collect();
        let inodes = move || files.iter().map(|file| file.metadata().ok().map(|it| it.ino())).collect::<Vec<_>>();
        let granted = inodes();
        async move {
            while inodes() == granted {
                sleep(if granted.is_empty() { Duration::from_secs(86_400) } else { Duration::from_secs(5) }).await;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn no_path_leads_to_the_nodes_files_and_their_neighbours_stay_in_reach() {
        let root = tempfile::tempdir().unwrap();
        let at = |path: &str| root.path().canonicalize().unwrap().join(path);
        ["var/data/lxmf", "var/other", "etc"].iter().for_each(|folder| create_folder(&at(folder)).unwrap());
        ["var/data/storage.key", "etc/node.yaml", "etc/hosts"].iter().for_each(|file| fs::write(at(file), "").unwrap());
        symlink(at("var/data"), at("etc/link")).unwrap();
        let guarded = Guarded::of(&NodeFiles {
            data_dir: at("var/data"),
            keys_dir: at("var/data"),
            others: vec![at("etc/node.yaml")],
        });

        let mut reached = guarded.around(root.path());
        reached.sort();
        assert_eq!(reached, [at("etc/hosts"), at("var/other")]);
        for path in ["var", "var/data", "etc/link/storage.key", "var/data/lxmf/../index.key", "var/data/identity/new"] {
            assert!(guarded.check("config.storage", &at(path)).is_err(), "{path}");
        }
        assert_eq!(guarded.check("config.storage", &at("etc/link/lxmf/new")), Ok(at("var/data/lxmf/new")));
    }
}
