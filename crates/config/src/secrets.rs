//! Replaces `${env:NAME}` and `${file:/path}`. A message names the reference and never its value.

use std::{
    collections::BTreeMap,
    env::{self, VarError},
    fs, io,
    os::unix::fs::PermissionsExt,
    path::Path,
};

use serde_json::{Map, Value};
use switchyard_model::{ResolvedConfig, Resource, SecretRef, limits::MAX_ADAPTER_CONFIG_BYTES};

use crate::{check::Found, diagnostic::quoted, field::Field, files};

/// The configuration of each enabled adapter. A disabled one's secrets need not exist.
pub(crate) fn resolve(all: &[Found]) -> BTreeMap<String, ResolvedConfig> {
    let resolve = |found: &Found| match &found.resource {
        Resource::Adapter(adapter) if adapter.spec.enabled => {
            Some((adapter.metadata.name.clone(), config(found, &adapter.spec.config)))
        }
        _ => None,
    };
    all.iter().filter_map(resolve).collect()
}

fn config(found: &Found, written: &Value) -> ResolvedConfig {
    // Plugins take their configuration for a dictionary, and `null` would crash them.
    let mut config = if written.is_null() { Map::new().into() } else { written.clone() };
    SecretRef::visit_strings(&mut config, "spec.config", &mut |path, text| {
        let secret = match SecretRef::parse(text) {
            Some(SecretRef::Env(name)) => from_env(name, &found.locate(path)),
            Some(SecretRef::File(file)) => from_file(file, &found.locate(path)),
            Some(SecretRef::Named(_)) | None => None,
        };
        if let Some(secret) = secret {
            *text = secret;
        }
    });
    if config.to_string().len() > MAX_ADAPTER_CONFIG_BYTES {
        let message =
            format!("with its secrets, the configuration is over the limit of {MAX_ADAPTER_CONFIG_BYTES} bytes");
        found.locate("spec.config").error(message, "give the adapter the path of a large file, not its content");
    }
    ResolvedConfig(config)
}

fn from_env(name: &str, field: &Field) -> Option<String> {
    // What follows the name in `${env:NAME:-default}` would be a secret.
    if name.is_empty() || name.contains([':', '=', ' ', '}']) {
        return field.refuse("this is not the name of an environment variable", "write ${env:NAME}, with no default");
    }
    let fault = match env::var(name) {
        Ok(secret) if !secret.is_empty() => return Some(secret),
        Ok(_) => "is empty",
        Err(VarError::NotPresent) => "is not set",
        Err(VarError::NotUnicode(_)) => "is not UTF-8",
    };
    field.refuse(format!("the environment variable {} {fault}", quoted(name)), "set it where switchyardd starts")
}

fn from_file(path: &str, field: &Field) -> Option<String> {
    if !Path::new(path).is_absolute() {
        return field.refuse(format!("the path {path:?} is relative"), "write ${file:/absolute/path}");
    }
    let (bytes, mode) = match read(Path::new(path)) {
        Ok(read) => read,
        Err(error) => return field.refuse(format!("cannot read {path:?}: {error}"), files::remedy_for(&error)),
    };
    if mode & 0o077 != 0 {
        field.warn(format!("{path:?} is open to other users"), "give it mode 0600");
    }
    let fault = match switchyard_text::text_of(&bytes).as_deref().map(str::trim) {
        _ if bytes.len() > MAX_ADAPTER_CONFIG_BYTES => format!("is over the limit of {MAX_ADAPTER_CONFIG_BYTES} bytes"),
        None => "is not UTF-8".to_owned(),
        Some("") => "is empty".to_owned(),
        Some(secret) => return Some(secret.to_owned()),
    };
    field.refuse(format!("{path:?} {fault}"), "put the secret in it, as UTF-8 text")
}

fn read(path: &Path) -> io::Result<(Vec<u8>, u32)> {
    let metadata = fs::metadata(path)?;
    // Opening a pipe would hang a reload.
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok((files::read_up_to(path, MAX_ADAPTER_CONFIG_BYTES)?, metadata.permissions().mode()))
}
