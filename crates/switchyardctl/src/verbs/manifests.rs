//! Reads the manifests that `-f` names. They are checked here, where an error can name the user's own file and line.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use switchyard_config::{Manifests, files_in_folder, limits::MAX_FILE_BYTES, parse_manifests};

const STDIN: &str = "-";

pub(super) fn read(paths: &[PathBuf]) -> Result<Manifests> {
    let mut all = Manifests { resources: Vec::new(), warnings: Vec::new() };
    let mut origins = HashMap::new();
    let mut faults = Vec::new();
    for file in files(paths)? {
        let origin = if file == Path::new(STDIN) { "<stdin>".to_owned() } else { file.display().to_string() };
        let text = contents(&file).with_context(|| format!("cannot read {origin}"))?;
        match parse_manifests(&origin, &text) {
            Ok(Manifests { resources, warnings }) => {
                for key in resources.iter().map(|resource| resource.key()) {
                    if let Some(other) = origins.insert(key.clone(), origin.clone()) {
                        faults.push(format!("{origin}: {key} is already defined in {other}; rename or remove one"));
                    }
                }
                all.resources.extend(resources);
                all.warnings.extend(warnings);
            }
            Err(diagnostics) => faults.push(diagnostics.to_string()),
        }
    }
    ensure!(faults.is_empty(), "nothing was changed, because of these faults:\n{}", faults.join("\n"));
    Ok(all)
}

/// A folder stands for the same files as it does for `switchyardd --config`.
fn files(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if path == Path::new(STDIN) || !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let found = files_in_folder(path).with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(!found.is_empty(), "{} holds no .yaml, .yml or .json file; subfolders are not read", path.display());
        files.extend(found);
    }
    Ok(files)
}

/// Reads a byte more than the parser takes, so that it reports the excess.
pub(super) fn contents(file: &Path) -> io::Result<Vec<u8>> {
    let input: Box<dyn Read> =
        if file == Path::new(STDIN) { Box::new(io::stdin()) } else { Box::new(File::open(file)?) };
    let mut bytes = Vec::new();
    input.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
