//! Reads the manifests that `-f` names. They are checked here, where an error can name the user's own file and line.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use switchyard_config::{Manifests, limits::MAX_FILE_BYTES, parse_manifests};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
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
        let mut found: Vec<PathBuf> = fs::read_dir(path)
            .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
            .with_context(|| format!("cannot read {}", path.display()))?;
        found.retain(|file| is_manifest(file));
        ensure!(!found.is_empty(), "{} holds no .yaml, .yml or .json file; subfolders are not read", path.display());
        found.sort();
        files.extend(found);
    }
    Ok(files)
}

fn is_manifest(path: &Path) -> bool {
    let hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let known = path.extension().is_some_and(|found| EXTENSIONS.iter().any(|known| found.eq_ignore_ascii_case(known)));
    known && !hidden && !path.is_dir()
}

/// Reads a byte more than the parser takes, so that it reports the excess.
pub(super) fn contents(file: &Path) -> io::Result<Vec<u8>> {
    let input: Box<dyn Read> =
        if file == Path::new(STDIN) { Box::new(io::stdin()) } else { Box::new(File::open(file)?) };
    let mut bytes = Vec::new();
    input.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
