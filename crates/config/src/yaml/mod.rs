//! YAML and JSON as a tree that remembers where each value stood and how it was written.

mod builder;
mod encoding;
mod scalar;
mod syntax;

use std::rc::Rc;

pub(crate) use encoding::decode;
pub(crate) use scalar::Scalar;

use crate::{Diagnostic, Position, diagnostic::Report, limits::MAX_FILE_BYTES};

/// Ends the reading of a file.
type Fatal = Box<Diagnostic>;

pub(crate) struct Document {
    pub(crate) file: Rc<str>,
    pub(crate) root: Node,
}

/// An alias shares its anchor's value, so a tree costs no more memory than its text.
#[derive(Clone)]
pub(crate) struct Node {
    /// In a mapping, the position of the value's key.
    pub(crate) position: Position,
    pub(crate) value: Rc<Value>,
}

pub(crate) enum Value {
    Null,
    Scalar(Scalar),
    List(Vec<Node>),
    /// Merge keys are applied, and no key repeats.
    Map(Vec<(Rc<str>, Node)>),
}

impl Node {
    pub(crate) fn to_json(&self) -> serde_json::Value {
        match &*self.value {
            Value::Null => serde_json::Value::Null,
            Value::Scalar(scalar) => scalar.to_json(),
            Value::List(items) => items.iter().map(Self::to_json).collect(),
            Value::Map(entries) => entries.iter().map(|(key, node)| (&**key, node.to_json())).collect(),
        }
    }
}

/// The documents of one file that are not empty, up to its first syntax error.
pub(crate) fn parse(file: &str, bytes: &[u8], report: &Report) -> Vec<Document> {
    let mut documents = Vec::new();
    let outcome = if bytes.len() > MAX_FILE_BYTES {
        let message = format!("the file is over the limit of {} MiB", MAX_FILE_BYTES >> 20);
        Err(Diagnostic::of_file(file, message, "split it into several").into())
    } else {
        decode(file, bytes).and_then(|text| builder::build(file, &text, report, &mut documents))
    };
    if let Err(diagnostic) = outcome {
        report.add(*diagnostic);
    }
    documents
}

pub(crate) fn join_key(path: &str, key: &str) -> String {
    // As in `{password:hunter2}`, a missing space or colon makes the secret part of the key.
    let key = key.split_once([':', '=', ' ']).map_or_else(|| key.to_owned(), |(name, _)| format!("{name}…"));
    if path.is_empty() { key } else { format!("{path}.{key}") }
}
