//! Turns the parser's events into trees, within the limits.

use std::{
    collections::{HashMap, hash_map::Entry},
    rc::Rc,
};

use granit_parser::{Event, Marker, Options, Parser, ScalarStyle, Span, StrInput, Tag};

use super::{
    Document, Fatal, Node, Scalar, Value,
    encoding::escape_for_yaml,
    join_key,
    scalar::Style,
    syntax::{self, USE_QUOTES},
};
use crate::{
    Diagnostic, Position,
    diagnostic::Report,
    limits::{MAX_DEPTH, MAX_EXPANDED_BYTES, MAX_PATH_BYTES, MAX_VALUES},
};

const MERGE_KEY: &str = "<<";

pub(super) fn parser(text: &str) -> Parser<'_, StrInput<'_>> {
    let mut options = Options::default();
    options.set_emit_comments(false);
    Parser::new_from_str_with_options(text, options)
}

pub(super) fn is_json(text: &str) -> bool {
    serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}

pub(super) fn build(file: &str, text: &str, report: &Report, documents: &mut Vec<Document>) -> Result<(), Fatal> {
    let is_json = is_json(text);
    let text = &if is_json { escape_for_yaml(text) } else { text.to_owned() };
    let mut builder = Builder {
        file: file.into(),
        text,
        unquoted: if is_json { Style::Json } else { Style::Plain },
        parser: parser(text),
        report,
        anchors: HashMap::new(),
        trail: Vec::new(),
        path_bytes: 0,
        spent: Size::default(),
    };
    loop {
        match builder.next()? {
            (Event::StreamEnd { .. }, _) => return Ok(()),
            (event, span) if event.is_node() => {
                let (root, _) = builder.node(event, span)?;
                if !matches!(*root.value, Value::Null) {
                    documents.push(Document { file: builder.file.clone(), root });
                }
            }
            _ => {}
        }
    }
}

/// What a value costs once its aliases are expanded.
#[derive(Clone, Copy, Default)]
struct Size {
    values: usize,
    bytes: usize,
    depth: usize,
    path_bytes: usize,
}

impl Size {
    const COLLECTION: Self = Self { values: 1, bytes: 0, depth: 1, path_bytes: 0 };

    fn include(&mut self, key: &str, child: Self) {
        self.values += child.values;
        self.bytes += key.len() + child.bytes;
        self.depth = self.depth.max(child.depth + 1);
        self.path_bytes = self.path_bytes.max(key.len() + child.path_bytes);
    }
}

enum Step {
    Key(Rc<str>),
    Index(usize),
}

struct Builder<'a> {
    file: Rc<str>,
    text: &'a str,
    unquoted: Style,
    parser: Parser<'a, StrInput<'a>>,
    report: &'a Report,
    anchors: HashMap<usize, (Rc<Value>, Size)>,
    /// The way from the document's root to the value being read, and the length of its keys.
    trail: Vec<Step>,
    path_bytes: usize,
    spent: Size,
}

impl<'a> Builder<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Span), Fatal> {
        match self.parser.next_event() {
            Some(Ok(event)) => Ok(event),
            Some(Err(error)) => {
                let (message, remedy) = syntax::explain(&error, self.text);
                Err(self.fault(position(error.marker()), message, remedy).into())
            }
            None => {
                Err(Diagnostic::of_file(&self.file, "the file ends inside a value", "restore the rest of it").into())
            }
        }
    }

    fn node(&mut self, event: Event<'a>, span: Span) -> Result<(Node, Size), Fatal> {
        let at = position(&span.start);
        let anchor = event.anchor_id();
        // The tag is not quoted, because it is most likely a password or a node id that starts with '!'.
        if event.tag().is_some_and(|tag| !tag.is_yaml_core_schema()) {
            let at = span.tag_start().map_or(at, |start| position(&start));
            self.report.add(self.fault(at, "YAML reads an unquoted '!' as a tag, and none is supported", USE_QUOTES));
        }
        let (value, size) = match event {
            Event::Alias { anchor_id, .. } => {
                let found = self.anchors.get(&anchor_id).cloned();
                let (value, size) =
                    found.ok_or_else(|| self.fault(at, "the alias is inside its own anchor", "remove it"))?;
                self.spend(at, size)?;
                (value, size)
            }
            Event::Scalar { value, style, tag, .. } => {
                if anchor.is_some() && matches!(style, ScalarStyle::Plain { implicit: true, .. }) {
                    self.report.add(self.fault(at, "YAML reads an unquoted '&' as an anchor of nothing", USE_QUOTES));
                }
                // Otherwise a mapping of one key would pass for text.
                if matches!(style, ScalarStyle::Plain { .. }) && syntax::has_false_space(&value) {
                    let (message, remedy) = syntax::FALSE_SPACE;
                    return Err(self.fault(at, message, remedy).into());
                }
                self.warn_of_false_quotes(at, &value, style);
                let size = Size { values: 1, bytes: value.len(), ..Size::default() };
                self.spend(at, size)?;
                (Rc::new(self.scalar(value.into_owned(), style, tag.as_deref())), size)
            }
            Event::SequenceStart { .. } => self.list(at)?,
            Event::MappingStart { .. } => self.map(at)?,
            _ => return Err(self.fault(at, "a value is missing", "add it").into()),
        };
        if let Some(anchor) = anchor {
            self.anchors.insert(anchor, (value.clone(), size));
        }
        Ok((Node { position: at, value }, size))
    }

    fn scalar(&self, text: String, style: ScalarStyle, tag: Option<&Tag>) -> Value {
        let is_text = tag.map_or(!matches!(style, ScalarStyle::Plain { .. }), |tag| {
            !["int", "float", "bool", "null"].iter().any(|name| tag.is_yaml_core_schema_tag(name))
        });
        match text.as_str() {
            _ if is_text => Value::Scalar(Scalar { text, style: Style::Quoted }),
            "" | "~" | "null" | "Null" | "NULL" => Value::Null,
            _ => Value::Scalar(Scalar { text, style: self.unquoted }),
        }
    }

    fn list(&mut self, at: Position) -> Result<(Rc<Value>, Size), Fatal> {
        let mut size = Size::COLLECTION;
        self.spend(at, size)?;
        let mut items = Vec::new();
        loop {
            let (event, span) = self.next()?;
            if !event.is_node() {
                return Ok((Rc::new(Value::List(items)), size));
            }
            self.trail.push(Step::Index(items.len()));
            let (item, item_size) = self.node(event, span)?;
            self.trail.pop();
            size.include("", item_size);
            items.push(item);
        }
    }

    fn map(&mut self, at: Position) -> Result<(Rc<Value>, Size), Fatal> {
        let mut size = Size::COLLECTION;
        self.spend(at, size)?;
        let (mut entries, mut merged, mut lines) = (Vec::new(), Vec::new(), HashMap::new());
        loop {
            let (event, key_span) = self.next()?;
            if !event.is_node() {
                break;
            }
            let is_merge =
                matches!(&event, Event::Scalar { value, style: ScalarStyle::Plain { .. }, .. } if value == MERGE_KEY);
            let (key, at) = (self.key(event, key_span)?, position(&key_span.start));
            self.path_bytes += key.len();
            self.trail.push(Step::Key(key.clone()));
            let (event, span) = self.next()?;
            let (node, node_size) = self.node(event, span)?;
            size.include(&key, node_size);
            if matches!(*node.value, Value::Null) && self.is_followed_by_hash(key_span) {
                let message = "the value is empty, because an unquoted '#' starts a comment";
                self.report.add(self.fault(at, message, USE_QUOTES).into_warning());
            }
            match lines.entry(key.clone()) {
                _ if is_merge => self.merge(&node, at, &mut merged),
                Entry::Occupied(_) if self.report.is_full() => {}
                Entry::Occupied(first) => {
                    let message = format!("the key is already set on line {}", first.get());
                    self.report.add(self.fault(at, message, "remove one, or join the two"));
                }
                Entry::Vacant(vacant) => {
                    vacant.insert(at.line);
                    entries.push((key.clone(), Node { position: at, ..node }));
                }
            }
            self.trail.pop();
            self.path_bytes -= key.len();
        }
        // A mapping's own keys win over merged ones, and earlier merged ones over later.
        entries.extend(merged.into_iter().filter(|(key, _)| lines.insert(key.clone(), 0).is_none()));
        Ok((Rc::new(Value::Map(entries)), size))
    }

    fn key(&mut self, event: Event<'a>, span: Span) -> Result<Rc<str>, Fatal> {
        let at = position(&span.start);
        let Event::Scalar { value, style, .. } = event else {
            return Err(self.fault(at, "a key must be plain text", "quote a value that starts with '{' or '['").into());
        };
        if value.starts_with(|c: char| c.is_whitespace() && !c.is_ascii()) {
            let message = "the line is indented with a character that only looks like a space";
            return Err(self.fault(at, message, "type the indentation again").into());
        }
        // Inside braces, the would-be comment swallows the key on the next line.
        if value.starts_with("//") && matches!(style, ScalarStyle::Plain { .. }) {
            let (message, remedy) = syntax::SLASHES;
            return Err(self.fault(at, message, remedy).into());
        }
        self.warn_of_false_quotes(at, &value, style);
        self.spend(at, Size { bytes: value.len(), path_bytes: value.len(), ..Size::default() })?;
        Ok(value.into())
    }

    fn warn_of_false_quotes(&self, at: Position, text: &str, style: ScalarStyle) {
        if matches!(style, ScalarStyle::Plain { .. }) && syntax::has_false_quotes(text) {
            let (message, remedy) = syntax::FALSE_QUOTES;
            self.report.add(self.fault(at, message, remedy).into_warning());
        }
    }

    fn merge(&self, source: &Node, at: Position, merged: &mut Vec<(Rc<str>, Node)>) {
        let sources = if let Value::List(items) = &*source.value { items } else { std::slice::from_ref(source) };
        for source in sources {
            match &*source.value {
                Value::Map(entries) => merged.extend(entries.iter().cloned()),
                _ if self.report.is_full() => {}
                _ => self.report.add(self.fault(at, "only mappings can be merged", "write it like `<<: *defaults`")),
            }
        }
    }

    /// Whether the key is followed by something like `: #ops`, which is more likely a channel than a remark.
    fn is_followed_by_hash(&self, key: Span) -> bool {
        let rest = key.end.byte_offset().and_then(|end| self.text.get(end..)).unwrap_or_default();
        rest.strip_prefix(": #").is_some_and(|comment| comment.starts_with(char::is_alphanumeric))
    }

    fn spend(&mut self, at: Position, size: Size) -> Result<(), Fatal> {
        self.spent.values += size.values;
        self.spent.bytes += size.bytes;
        let (message, remedy) = if self.trail.len() + size.depth > MAX_DEPTH {
            syntax::too_deep()
        } else if self.path_bytes + size.path_bytes > MAX_PATH_BYTES {
            (format!("the keys that lead to a value are over {MAX_PATH_BYTES} bytes long"), "shorten them")
        } else if self.spent.values > MAX_VALUES {
            (
                format!("with aliases expanded, there are over {MAX_VALUES} values"),
                "split the file, or use fewer aliases",
            )
        } else if self.spent.bytes > MAX_EXPANDED_BYTES {
            (
                format!("with aliases expanded, there are over {} MiB of text", MAX_EXPANDED_BYTES >> 20),
                "use fewer aliases",
            )
        } else {
            return Ok(());
        };
        Err(self.fault(at, message, remedy).into())
    }

    fn fault(&self, at: Position, message: impl Into<String>, remedy: &str) -> Diagnostic {
        let field = self.trail.iter().fold(String::new(), |path, step| match step {
            Step::Key(key) => join_key(&path, key),
            Step::Index(index) => format!("{path}[{index}]"),
        });
        Diagnostic { field, ..Diagnostic::of_file(&self.file, message, remedy).at(at) }
    }
}

fn position(marker: &Marker) -> Position {
    Position { line: marker.line(), column: marker.col() + 1 }
}
