//! What is wrong with a configuration, where, and what to do about it.

use std::{
    cell::RefCell,
    fmt::{self, Write},
};

use switchyard_model::Severity;

use crate::limits::MAX_DIAGNOSTICS;

/// A place in a file. Both numbers start at 1, and columns count characters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

/// One fault. It prints as one line, `file:line:column: field: message; remedy`, and never holds a secret.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Diagnostic {
    pub severity: Severity,
    pub file: String,
    /// Absent if the fault is the whole file's.
    pub position: Option<Position>,
    /// As the file spells it, such as `routes[0].render.max_chars`. Empty outside any field.
    pub field: String,
    pub message: String,
    pub remedy: String,
    /// The setting is well formed, but asks for a feature that this version lacks.
    pub unsupported: bool,
}

impl Diagnostic {
    pub(crate) fn of_file(file: &str, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        let (file, message, remedy) = (file.to_owned(), message.into(), remedy.into());
        Self {
            severity: Severity::Error,
            file,
            position: None,
            field: String::new(),
            message,
            remedy,
            unsupported: false,
        }
    }

    pub(crate) fn at(self, position: Position) -> Self {
        Self { position: Some(position), ..self }
    }

    pub(crate) fn into_warning(self) -> Self {
        Self { severity: Severity::Warning, ..self }
    }

    fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    fn place(&self) -> (&str, Option<Position>, &str) {
        (&self.file, self.position, &self.field)
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut line = self.file.clone();
        if let Some(position) = self.position {
            write!(line, ":{}:{}", position.line, position.column)?;
        }
        if !self.field.is_empty() {
            write!(line, ": {}", self.field)?;
        }
        write!(line, ": {}; {}", self.message, self.remedy)?;
        line.chars().try_for_each(|c| if is_unseen(c) { write!(f, "{}", c.escape_default()) } else { f.write_char(c) })
    }
}

/// Whether `c` acts on a terminal or on the text around it, rather than showing.
pub(crate) fn is_unseen(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
}

/// The user's text for a message: quoted, and cut if it is long.
pub(crate) fn quoted(text: &str) -> String {
    format!("{:?}", clipped(text, 60))
}

fn clipped(text: &str, max_chars: usize) -> String {
    let mut chars = text.chars();
    let kept: String = chars.by_ref().take(max_chars).collect();
    if chars.next().is_some() { kept + "…" } else { kept }
}

/// Why a configuration was refused: at least one error, and the warnings that may explain it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Diagnostics(pub Vec<Diagnostic>);

impl Diagnostics {
    pub(crate) fn without_warnings(mut self) -> Self {
        self.0.retain(Diagnostic::is_error);
        self
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self.0.iter().map(|d| if d.is_error() { d.to_string() } else { format!("warning: {d}") });
        f.write_str(&lines.collect::<Vec<_>>().join("\n"))
    }
}

impl std::error::Error for Diagnostics {}

/// Collects faults while reading goes on, so that one run reports them all.
#[derive(Default)]
pub(crate) struct Report {
    errors: RefCell<Vec<Diagnostic>>,
    warnings: RefCell<Vec<Diagnostic>>,
}

impl Report {
    pub(crate) fn add(&self, mut diagnostic: Diagnostic) {
        // A second fault of one field only follows from the first.
        if self.is_full() || self.errors.borrow().iter().any(|error| error.place() == diagnostic.place()) {
            return;
        }
        let mut list = if diagnostic.is_error() { self.errors.borrow_mut() } else { self.warnings.borrow_mut() };
        // One setting can stand for a field of many resources.
        if list.len() <= MAX_DIAGNOSTICS && !list.contains(&diagnostic) {
            diagnostic.message = clipped(&diagnostic.message, 400);
            list.push(diagnostic);
        }
    }

    pub(crate) fn has_errors(&self) -> bool {
        !self.errors.borrow().is_empty()
    }

    /// Whether there is an error at or below the field at `path`, which starts at `position`.
    pub(crate) fn has_error_within(&self, file: &str, path: &str, position: Position) -> bool {
        let is_below =
            |field: &str| field.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']));
        self.errors
            .borrow()
            .iter()
            .any(|error| error.file == file && error.position >= Some(position) && is_below(&error.field))
    }

    /// Whether looking for more faults is a waste.
    pub(crate) fn is_full(&self) -> bool {
        self.errors.borrow().len() > MAX_DIAGNOSTICS
    }

    /// The warnings, if there is no error.
    pub(crate) fn finish(self) -> Result<Vec<Diagnostic>, Diagnostics> {
        let (errors, warnings) = (in_order(self.errors.into_inner()), in_order(self.warnings.into_inner()));
        if errors.is_empty() { Ok(warnings) } else { Err(Diagnostics([errors, warnings].concat())) }
    }
}

fn in_order(mut list: Vec<Diagnostic>) -> Vec<Diagnostic> {
    let overflow = if list.len() > MAX_DIAGNOSTICS { list.pop() } else { None };
    list.sort_by(|a, b| a.place().cmp(&b.place()));
    list.extend(overflow.map(|next| {
        let message = format!("only the first {MAX_DIAGNOSTICS} {}s are shown", next.severity);
        Diagnostic { severity: next.severity, ..Diagnostic::of_file(&next.file, message, "fix these and check again") }
    }));
    list
}
