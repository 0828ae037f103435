//! What a supervised adapter is started with: its program, its configuration and a scrubbed environment.

use std::{env, ffi::OsStr, fs::File, io::Read, path::Path, process::Stdio};

use rustix::fs::{Mode, OFlags};
use serde_json::Value;
use switchyard_model::{
    AdapterSpec, LocalConfig, Owner, ResolvedConfig, SecretRef, layout::SECRETS_FOLDER,
    limits::MAX_ADAPTER_CONFIG_BYTES,
};
use switchyard_plugin_protocol::env as variable;
use tokio::process::Command;

use crate::{
    manifest::{self, Installed},
    sandbox::{NodeFiles, Reach, Use, create_folder},
    socket,
};

/// It has a folder for each supervised adapter.
const SCRATCH_FOLDER: &str = "adapter-data";
const ERROR_FILE: &str = "last-error";
const MAX_ERROR_BYTES: u64 = 512;

/// All that a plugin inherits. Proxy variables count in either case.
const INHERITED: [&str; 18] = [
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "LANG",
    "LANGUAGE",
    "TZ",
    "TZDIR",
    "TMPDIR",
    "VIRTUAL_ENV",
    "RUST_LOG",
    "RUST_BACKTRACE",
    "NO_COLOR",
    "SWITCHYARD_LOG_FORMAT",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
];
const INHERITED_PREFIXES: [&str; 4] = ["LC_", "PYTHON", "XDG_", "SSL_CERT_"];

#[derive(Clone, PartialEq)]
enum Program {
    Shell(String),
    Installed(String),
}

#[derive(Clone, PartialEq)]
pub(crate) struct Launch {
    program: Program,
    /// It may still hold `${secret:NAME}`, which is read at each start.
    config: ResolvedConfig,
}

impl Launch {
    /// `None` if something else starts the adapter, such as its Deployment.
    pub(crate) fn of(name: &str, spec: &AdapterSpec, owner: Owner, local: &LocalConfig) -> Option<Self> {
        if owner == Owner::Kubernetes {
            return None;
        }
        let is_own = owner == Owner::File;
        let shell = spec.command.clone().filter(|_| is_own).map(Program::Shell);
        let program = shell.or_else(|| spec.plugin.clone().map(Program::Installed))?;
        let resolved = local.resolved.get(name).filter(|_| is_own).cloned();
        Some(Self { program, config: resolved.unwrap_or_else(|| ResolvedConfig(spec.config.clone())) })
    }

    /// With what it may reach, if it has a manifest. The error is for operators, and holds no secret.
    pub(crate) fn command(&self, adapter: &str, node: &NodeFiles) -> Result<(Command, Option<Reach>), String> {
        let config = with_secrets(&self.config, &node.data_dir.join(SECRETS_FOLDER))?;
        let (socket, scratch) =
            (socket::path(&node.data_dir, adapter), node.data_dir.join(SCRATCH_FOLDER).join(adapter));
        create_folder(&scratch)?;
        let mut reach = None;
        let mut command = match &self.program {
            Program::Installed(plugin) => {
                let Installed { program, manifest } = manifest::find(plugin)?;
                if let Some((path, manifest)) = manifest {
                    let own = [(program.as_path(), Use::Read), (&socket, Use::Connect), (&scratch, Use::Write)];
                    let config = serde_json::from_str(&config).unwrap_or_default();
                    reach = Some(Reach::of((&path, &manifest.permissions), &config, &own, node)?);
                }
                Command::new(program)
            }
            Program::Shell(line) => {
                let mut shell = Command::new("/bin/sh");
                shell.arg("-c").arg(line);
                shell
            }
        };
        command
            .env_clear()
            .envs(env::vars_os().filter(|(name, _)| is_inherited(name)))
            .env(variable::SOCKET, socket)
            .env(variable::PLUGIN_NAME, adapter)
            .env(variable::PLUGIN_CONFIG, config)
            .env(variable::SUPERVISED, "1")
            .env(variable::ERROR_FILE, scratch.join(ERROR_FILE))
            .env("PYTHONUNBUFFERED", "1")
            .envs(reach.as_ref().map(|_| ("TMPDIR", scratch)))
            .stdin(Stdio::piped())
            .process_group(0)
            .kill_on_drop(true);
        Ok((command, reach))
    }
}

/// What a program that has ended gave as its reason. It can write there, so a link or a pipe is not followed.
pub(crate) fn take_last_error(adapter: &str, node: &NodeFiles) -> Option<String> {
    let (path, mut text) = (node.data_dir.join(SCRATCH_FOLDER).join(adapter).join(ERROR_FILE), Vec::new());
    let file =
        rustix::fs::open(&path, OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty());
    std::fs::remove_file(path).ok()?;
    File::from(file.ok()?).take(MAX_ERROR_BYTES).read_to_end(&mut text).ok()?;
    Some(String::from_utf8_lossy(&text).trim().replace(char::is_control, " ")).filter(|text| !text.is_empty())
}

fn is_inherited(name: &OsStr) -> bool {
    let Some(name) = name.to_str() else { return false };
    let is_listed = |listed: &&str| name == *listed || (name.ends_with("_proxy") && name.eq_ignore_ascii_case(listed));
    INHERITED.iter().any(is_listed) || INHERITED_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

fn with_secrets(ResolvedConfig(config): &ResolvedConfig, folder: &Path) -> Result<String, String> {
    // Plugins take their configuration for a dictionary, and `null` would crash them.
    let mut config = if config.is_null() { Value::Object(Default::default()) } else { config.clone() };
    let mut failure = None;
    SecretRef::visit_strings(&mut config, "spec.config", &mut |field, text| {
        if let Some(SecretRef::Named(name)) = SecretRef::parse(text) {
            match read_secret(folder, name) {
                Ok(secret) => *text = secret,
                Err(cause) => drop(failure.get_or_insert(format!("{field}: {cause}"))),
            }
        }
    });
    let json = config.to_string();
    match failure {
        Some(failure) => Err(failure),
        None if json.len() > MAX_ADAPTER_CONFIG_BYTES => {
            Err(format!("with its secrets, the configuration is over the limit of {MAX_ADAPTER_CONFIG_BYTES} bytes"))
        }
        None => Ok(json),
    }
}

fn read_secret(folder: &Path, name: &str) -> Result<String, String> {
    // The validator has not seen a reference that came out of `${env:}` or `${file:}`.
    switchyard_model::split_secret_name(name).map_err(|remedy| format!("the secret's name is not valid; {remedy}"))?;
    let path = folder.join(name);
    // Opening a pipe would hang.
    if !path.is_file() {
        return Err(format!("there is no secret named {name}; put it in the file {}", path.display()));
    }
    let text = File::open(&path)
        .and_then(|file| switchyard_text::read_text(file, MAX_ADAPTER_CONFIG_BYTES))
        .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    match text.trim() {
        "" => Err(format!("{} is empty; put the secret in it", path.display())),
        secret => Ok(secret.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_named_secret_comes_only_from_its_folder() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join(SECRETS_FOLDER);
        std::fs::create_dir(&folder).unwrap();
        std::fs::write(folder.join("radio"), "\u{feff}hunter2\r\n").unwrap();
        std::fs::write(folder.join("wide"), b"\xff\xfeo\0k\0\r\0\n\0").unwrap();
        std::fs::write(root.path().join("storage.key"), "the node's own").unwrap();
        let resolve = |text: &str| with_secrets(&ResolvedConfig(json!({"password": text})), &folder);

        assert_eq!(resolve("${secret:radio}").unwrap(), r#"{"password":"hunter2"}"#);
        assert_eq!(resolve("${secret:wide}").unwrap(), r#"{"password":"ok"}"#);
        assert!(resolve("${secret:absent}").unwrap_err().starts_with("spec.config.password: there is no secret"));
        assert!(resolve("${secret:../storage.key}").unwrap_err().contains("not valid"));
    }

    #[test]
    fn only_listed_variables_are_inherited() {
        let inherited = |name| is_inherited(OsStr::new(name));
        assert!(["PATH", "LC_ALL", "https_proxy", "PYTHONPATH"].into_iter().all(inherited));
        assert!(!["SWITCHYARD_DATABASE_URL", "PGPASSWORD", "path", "my_proxy"].into_iter().any(inherited));
    }
}
