//! Finding installed plugins, and reading what they declare (specification §§61–62).

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use switchyard_api::{InstalledPlugin, Permissions};
use switchyard_config::Fault;
use switchyard_plugin_protocol::PROTOCOL_VERSION;

/// Searched after `SWITCHYARD_PLUGIN_PATH` and the folder of the node's own program. `PATH` is not, since the API may
/// name a plugin.
const PLUGIN_FOLDERS: [&str; 2] = ["/usr/local/lib/relayfabric/plugins", "/usr/lib/relayfabric/plugins"];
const PREFIX: &str = "relayfabric-";
const ENDING: &str = ".yaml";

#[derive(Debug, Clone, Deserialize, utoipa::ToSchema)]
pub(crate) struct Manifest {
    name: String,
    version: String,
    protocol_version: u32,
    /// A file's name in a plugin folder, or an absolute path. By default, the manifest's own name without `.yaml`.
    executable: Option<String>,
    #[serde(default)]
    pub(crate) permissions: Permissions,
    #[serde(default)]
    capabilities: BTreeMap<String, bool>,
}

pub(crate) struct Installed {
    pub(crate) program: PathBuf,
    pub(crate) manifest: Option<(PathBuf, Manifest)>,
}

fn folders() -> Vec<PathBuf> {
    let listed = env::var_os("SWITCHYARD_PLUGIN_PATH").unwrap_or_default();
    let listed = env::split_paths(&listed).filter_map(|folder| std::path::absolute(folder).ok());
    let beside_the_node = env::current_exe().ok().and_then(|program| Some(program.parent()?.to_owned()));
    listed.chain(beside_the_node).chain(PLUGIN_FOLDERS.map(PathBuf::from)).collect()
}

fn first_in(folders: &[PathBuf], file: &str) -> Option<PathBuf> {
    folders.iter().map(|folder| folder.join(file)).find(|path| path.is_file())
}

fn faults(plugin: &str, manifest: &Manifest) -> Vec<Fault> {
    let fault = |field: &str, message: String, remedy: &str| Fault {
        field: field.to_owned(),
        message,
        remedy: remedy.to_owned(),
    };
    let name =
        (manifest.name != plugin).then(|| fault("name", format!("its file is that of {plugin}"), "make the two agree"));
    let version = (manifest.protocol_version != PROTOCOL_VERSION).then(|| {
        fault("protocol_version", format!("this node speaks version {PROTOCOL_VERSION}"), "install a plugin that does")
    });
    name.into_iter().chain(version).collect()
}

fn read(plugin: &str, path: &Path) -> Result<Manifest, String> {
    if fs::metadata(path).is_ok_and(|file| file.permissions().mode() & 0o002 != 0) {
        return Err(format!("every user may write {}, so it is not trusted; give it mode 0644", path.display()));
    }
    let documents = switchyard_config::load_documents(path, |manifest| faults(plugin, manifest));
    let [manifest] = <[_; 1]>::try_from(documents.map_err(|faults| faults.to_string().replace('\n', "; "))?)
        .map_err(|_| format!("{} must hold one YAML document", path.display()))?;
    Ok(manifest)
}

/// The error says where it was looked for, or what is wrong with its manifest.
pub(crate) fn find(plugin: &str) -> Result<Installed, String> {
    let (mut folders, usual) = (folders(), format!("{PREFIX}{plugin}"));
    let path = first_in(&folders, &format!("{usual}{ENDING}"));
    let manifest = path.map(|path| read(plugin, &path).map(|manifest| (path, manifest))).transpose()?;
    let file = manifest.as_ref().and_then(|(_, manifest)| manifest.executable.as_deref()).unwrap_or(&usual);
    let Some(program) = first_in(&folders, file) else {
        folders.dedup();
        let folders: Vec<_> = folders.iter().map(|folder| folder.display().to_string()).collect();
        return Err(format!("{file} is not installed; put it in one of {}", folders.join(", ")));
    };
    Ok(Installed { program, manifest })
}

/// The program behind `plugin: NAME`.
pub fn find_installed(plugin: &str) -> Result<PathBuf, String> {
    find(plugin).map(|installed| installed.program)
}

fn plugin_of(file: &Path) -> Option<String> {
    let name = file.file_name()?.to_str()?.strip_prefix(PREFIX)?;
    let is_program = || file.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    let name = name.strip_suffix(ENDING).or_else(|| is_program().then_some(name))?;
    switchyard_model::check_name(name).ok().map(|()| name.to_owned())
}

/// Every plugin that has a program or a manifest in a plugin folder. It blocks on the file system.
pub fn discover() -> Vec<InstalledPlugin> {
    let files = folders().into_iter().filter_map(|folder| fs::read_dir(folder).ok()).flatten().flatten();
    let names: BTreeSet<_> = files.filter_map(|entry| plugin_of(&entry.path())).collect();
    let shown = |path: &Path| path.display().to_string();
    let describe = |name: String| {
        let (program, manifest, problem) = match find(&name) {
            Ok(Installed { program, manifest }) => (Some(shown(&program)), manifest, None),
            Err(problem) => (None, None, Some(problem)),
        };
        let (path, manifest) = manifest.unzip();
        let declared = manifest.iter().flat_map(|manifest| &manifest.capabilities).filter(|(_, is_set)| **is_set);
        InstalledPlugin {
            capabilities: declared.map(|(name, _)| name.clone()).collect(),
            manifest: path.as_deref().map(shown),
            version: manifest.as_ref().map(|manifest| manifest.version.clone()),
            permissions: manifest.map(|manifest| manifest.permissions),
            name,
            program,
            problem,
        }
    };
    names.into_iter().map(describe).collect()
}
