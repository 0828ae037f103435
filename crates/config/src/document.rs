//! A file of any other format, read as strictly and as helpfully as a manifest.

use std::path::Path;

use serde::de::DeserializeOwned;
use utoipa::ToSchema;

use crate::{
    Diagnostic, Diagnostics, decode,
    diagnostic::Report,
    field::{Dialect, Field},
    files, shape,
    yaml::Value,
};

/// What is wrong with a value that has the right shape.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fault {
    /// Such as `cases[2].message.time`.
    pub field: String,
    pub message: String,
    pub remedy: String,
}

/// Reads each YAML document of a file or a folder as a `T`, guided by its schema. What `check` finds gets a position.
pub fn load_documents<T: ToSchema + DeserializeOwned>(
    path: &Path,
    check: impl Fn(&T) -> Vec<Fault>,
) -> Result<Vec<T>, Diagnostics> {
    let (report, shape) = (Report::default(), shape::properties_of::<T>());
    let documents = files::read(&[path.to_owned()], None, &report);
    if documents.is_empty() {
        report.add(Diagnostic::of_file(&path.to_string_lossy(), "there is nothing in it", "check the path"));
    }
    let mut values = Vec::new();
    for root in documents.iter().map(|document| Field::root(document, &report)) {
        let record = decode::record(&root, &shape, Dialect::Manifest);
        refuse_empty_keys(&root);
        // What is missing from it by now has been reported, and `check` would only report it again.
        if report.has_errors() {
            continue;
        }
        let Some(value) = decode::typed(&root, record) else { continue };
        for fault in check(&value) {
            root.descend(&format!(".{}", fault.field)).error(fault.message, fault.remedy);
        }
        values.push(value);
    }
    report.finish().map(|_| values).map_err(Diagnostics::without_warnings)
}

/// A key without a value would count as absent, which is seldom what its writer meant.
fn refuse_empty_keys(field: &Field) {
    match field.value() {
        Value::Null => {
            field.error("it has no value", "fill it in or remove it; a value that starts with '#' needs quotes")
        }
        Value::List(_) => field.items().for_each(|item| refuse_empty_keys(&item)),
        Value::Map(_) => field.entries().for_each(|(_, entry)| refuse_empty_keys(&entry)),
        Value::Scalar(_) => {}
    }
}
