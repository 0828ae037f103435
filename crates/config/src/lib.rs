//! Reads a node's configuration: manifests, a `relayfabric.yaml`, or both. `docs/configuration.md` is the manual.
//!
//! Text becomes a tree that remembers its lines (`yaml`). The tree is read into the model's types, guided by their
//! schemas (`shape`, `decode`), and those go through the model's validator (`check`). Each step reports a fault and
//! carries on, so that one run finds as many as it can.

mod check;
mod decode;
mod diagnostic;
mod document;
mod field;
mod files;
pub mod limits;
mod manifest;
mod relayfabric;
mod secrets;
mod shape;
mod yaml;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};
use switchyard_model::{LocalConfig, Owner, ResolvedConfig, Resource, Settings};

use crate::{check::Found, diagnostic::Report, field::Field};
pub use crate::{
    diagnostic::{Diagnostic, Diagnostics, Position},
    document::{Fault, load_documents},
    files::{files_in, files_in_folder},
};

#[derive(Debug)]
pub struct Loaded {
    pub config: LocalConfig,
    pub warnings: Vec<Diagnostic>,
}

#[derive(Debug)]
pub struct Manifests {
    pub resources: Vec<Resource>,
    pub warnings: Vec<Diagnostic>,
}

/// Reads a node's own files and folders, and the secrets that they name. It blocks on the file system.
pub fn load(paths: &[PathBuf]) -> Result<Loaded, Diagnostics> {
    load_with(paths, None, secrets::resolve)
}

/// As [`load`], as if `file` held `text`.
pub fn load_replacing(paths: &[PathBuf], file: &Path, text: &[u8]) -> Result<Loaded, Diagnostics> {
    load_with(paths, Some((file, text)), secrets::resolve)
}

/// A file's text, in any encoding that [`load`] takes.
pub fn text_of(saved: &[u8]) -> Option<String> {
    yaml::decode("", saved).ok()
}

/// The resources that one of a node's files defines, whether or not they fit the rest. `None` if it has a fault by itself.
pub fn written_resources(text: &[u8]) -> Option<Vec<Resource>> {
    let (report, mut found) = (Report::default(), Vec::new());
    let documents = yaml::parse("", text, &report);
    for root in documents.iter().map(|document| Field::root(document, &report)) {
        if manifest::is_manifest(&root) {
            manifest::read(&root, &mut found)
        } else {
            drop(relayfabric::read(&root, &mut found))
        }
    }
    (!report.has_errors()).then(|| found.into_iter().map(|found| found.resource).collect())
}

/// As [`load`], for trying a configuration where its secrets are not. `resolved` is left empty.
pub fn load_for_testing(paths: &[PathBuf]) -> Result<Loaded, Diagnostics> {
    load_with(paths, None, |_| BTreeMap::new())
}

fn load_with(
    paths: &[PathBuf],
    replaced: Option<(&Path, &[u8])>,
    resolve: fn(&[Found]) -> BTreeMap<String, ResolvedConfig>,
) -> Result<Loaded, Diagnostics> {
    let report = Report::default();
    let documents = files::read(paths, replaced, &report);
    let read_everything = !report.has_errors();

    let mut settings = Settings::default();
    let mut settings_root: Option<Field> = None;
    let mut found = Vec::new();
    for root in documents.iter().map(|document| Field::root(document, &report)) {
        if manifest::is_manifest(&root) {
            manifest::read(&root, &mut found);
        } else if !relayfabric::is_relayfabric(&root) {
            let remedy =
                "start a manifest with apiVersion and kind, and a relayfabric.yaml with node, plugins or routes";
            root.error("this is neither a manifest nor a relayfabric.yaml", remedy);
        } else if let Some(first) = settings_root.as_ref().map(Field::place) {
            let message = format!("a node has one relayfabric.yaml document, and there is one at {first}");
            root.error(message, "merge the two, or write this one as manifests");
        } else {
            settings = relayfabric::read(&root, &mut found);
            settings_root = Some(root);
        }
    }

    check::each(&found, Owner::File, &report);
    // The missing adapter may be in a file that could not be read.
    if read_everything {
        check::whole(&found, &settings, settings_root.as_ref(), &report);
    }
    let resolved = resolve(&found);
    let resources = found.into_iter().map(|found| found.resource).collect();
    Ok(Loaded { warnings: report.finish()?, config: LocalConfig { settings, resources, resolved } })
}

/// Reads manifests that came from outside the node. It opens no file and reads no environment variable.
///
/// `origin` stands for the file's name in diagnostics. A refusal holds only errors.
pub fn parse_manifests(origin: &str, text: &[u8]) -> Result<Manifests, Diagnostics> {
    parse_as(Owner::Api, origin, text)
}

/// Reads one custom resource. Of its metadata only the name and the namespace are kept, since the rest changes
/// without a new generation. A diagnostic has `Kind/name` for its file, and no position.
pub fn parse_object(object: &Value) -> Result<Manifests, Diagnostics> {
    let (kind, name) = (&object["kind"], &object["metadata"]["name"]);
    let metadata = json!({"name": name, "namespace": object["metadata"]["namespace"]});
    let manifest =
        json!({"apiVersion": object["apiVersion"], "kind": kind, "metadata": metadata, "spec": object["spec"]});
    let origin = format!("{}/{}", kind.as_str().unwrap_or_default(), name.as_str().unwrap_or_default());
    let unplaced = |list: Vec<Diagnostic>| list.into_iter().map(|one| Diagnostic { position: None, ..one }).collect();
    match parse_as(Owner::Kubernetes, &origin, manifest.to_string().as_bytes()) {
        Ok(Manifests { resources, warnings }) => Ok(Manifests { resources, warnings: unplaced(warnings) }),
        Err(Diagnostics(errors)) => Err(Diagnostics(unplaced(errors))),
    }
}

fn parse_as(owner: Owner, origin: &str, text: &[u8]) -> Result<Manifests, Diagnostics> {
    let report = Report::default();
    let documents = yaml::parse(origin, text, &report);
    if documents.is_empty() && !report.has_errors() {
        report.add(Diagnostic::of_file(origin, "there is no manifest in it", "add one, such as a Route"));
    }
    let mut found = Vec::new();
    for root in documents.iter().map(|document| Field::root(document, &report)) {
        if !manifest::is_manifest(&root) && relayfabric::is_relayfabric(&root) {
            let remedy = "give it to switchyardd --config, or write its routes and plugins as manifests";
            root.error("this is a relayfabric.yaml, which a node reads only from its own files", remedy);
        } else {
            manifest::read(&root, &mut found);
        }
    }
    check::each(&found, owner, &report);
    let resources = found.into_iter().map(|found| found.resource).collect();
    Ok(Manifests { resources, warnings: report.finish().map_err(Diagnostics::without_warnings)? })
}
