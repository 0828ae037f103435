//! Finds and reads a node's files.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use crate::{
    Diagnostic,
    diagnostic::Report,
    limits::MAX_FILE_BYTES,
    yaml::{self, Document},
};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// The files that a node reads for these paths.
pub fn files_in(paths: &[PathBuf]) -> Vec<PathBuf> {
    paths.iter().flat_map(|path| files_at(path, &Report::default())).collect()
}

/// One file's text is taken from `replaced`, if that is given.
pub(crate) fn read(paths: &[PathBuf], replaced: Option<(&Path, &[u8])>, report: &Report) -> Vec<Document> {
    let mut documents = Vec::new();
    let mut seen = HashSet::new();
    for file in paths.iter().flat_map(|path| files_at(path, report)) {
        if !seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())) {
            continue;
        }
        let given = replaced.filter(|(path, _)| *path == file).map(|(_, text)| Ok(text.to_vec()));
        match given.unwrap_or_else(|| read_up_to(&file, MAX_FILE_BYTES)) {
            Ok(bytes) if bytes.is_empty() => report.add(empty(&file)),
            Ok(bytes) => documents.extend(yaml::parse(&file.to_string_lossy(), &bytes, report)),
            Err(error) => report.add(unreadable(&file, &error)),
        }
    }
    if let Some(path) = paths.first().filter(|_| documents.is_empty() && !report.has_errors()) {
        report.add(if path.is_dir() {
            let remedy = "add a .yaml, .yml or .json file; subfolders are not read";
            Diagnostic::of_file(&path.to_string_lossy(), "the folder holds no configuration", remedy).into_warning()
        } else {
            empty(path)
        });
    }
    documents
}

/// Reads one byte more than `limit`, so that the caller sees an excess and an endless file ends.
pub(crate) fn read_up_to(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn files_at(path: &Path, report: &Report) -> Vec<PathBuf> {
    if !path.is_dir() {
        return vec![path.to_owned()];
    }
    files_in_folder(path).inspect_err(|error| report.add(unreadable(path, error))).unwrap_or_default()
}

/// The files that a folder stands for, in order.
pub fn files_in_folder(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| is_configuration(file));
    files.sort();
    Ok(files)
}

/// A mounted ConfigMap is links into a hidden folder, so links are followed and dot entries are not read.
/// A broken link counts, and so gives an error rather than a node with routes missing.
fn is_configuration(path: &Path) -> bool {
    let hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let known = path.extension().is_some_and(|found| EXTENSIONS.iter().any(|known| found.eq_ignore_ascii_case(known)));
    !hidden && known && fs::metadata(path).map_or(true, |metadata| metadata.is_file())
}

/// An error, because a reload of a file that is half saved must not remove its routes.
fn empty(path: &Path) -> Diagnostic {
    Diagnostic::of_file(
        &path.to_string_lossy(),
        "the file is empty",
        "remove it, or write `[]` in it to say so on purpose",
    )
}

fn unreadable(path: &Path, error: &io::Error) -> Diagnostic {
    Diagnostic::of_file(&path.to_string_lossy(), format!("cannot read it: {error}"), remedy_for(error))
}

pub(crate) fn remedy_for(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::PermissionDenied => "let the node's user read it",
        _ => "check the path",
    }
}
