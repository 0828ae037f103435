//! A cursor over a document. Each reader returns `None` for a bad value, having reported it.

use std::{fmt::Display, rc::Rc, str::FromStr};

use switchyard_model::{Period, PeriodError, Problem, Severity, nearest};

use crate::{
    Diagnostic, Position,
    diagnostic::{Report, quoted},
    yaml::{Document, Node, Value, join_key},
};

/// Which format a value is written in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// Keys are in camel case, and an unknown one is an error.
    Manifest,
    /// Keys are in snake case, and an unknown one is a warning.
    Relayfabric,
}

impl Dialect {
    /// How this format spells a key, or a path, of the model.
    pub(crate) fn spell(self, key: &str) -> String {
        let letters = key.chars().flat_map(|c| match self {
            Self::Relayfabric if c.is_ascii_uppercase() => [Some('_'), Some(c.to_ascii_lowercase())],
            _ => [None, Some(c)],
        });
        letters.flatten().collect()
    }
}

/// A value with its place. One that is absent has its parent's position, and otherwise acts like a null.
#[derive(Clone)]
pub(crate) struct Field<'a> {
    node: Option<&'a Node>,
    position: Position,
    path: Rc<str>,
    file: &'a str,
    report: &'a Report,
}

impl<'a> Field<'a> {
    pub(crate) fn root(document: &'a Document, report: &'a Report) -> Self {
        let Document { file, root } = document;
        Self { node: Some(root), position: root.position, path: "".into(), file, report }
    }

    pub(crate) fn value(&self) -> &'a Value {
        self.node.map_or(&Value::Null, |node| &node.value)
    }

    pub(crate) fn to_json(&self) -> serde_json::Value {
        self.node.map(Node::to_json).unwrap_or_default()
    }

    pub(crate) fn is_set(&self) -> bool {
        !matches!(self.value(), Value::Null)
    }

    pub(crate) fn is_mapping(&self) -> bool {
        matches!(self.value(), Value::Map(_))
    }

    /// Whether it says nothing: null, `""`, `[]` or `{}`.
    pub(crate) fn is_blank(&self) -> bool {
        match self.value() {
            Value::Null => true,
            Value::Scalar(scalar) => scalar.text.trim().is_empty(),
            Value::List(items) => items.is_empty(),
            Value::Map(entries) => entries.is_empty(),
        }
    }

    pub(crate) fn place(&self) -> String {
        format!("{}:{}", self.file, self.position.line)
    }

    pub(crate) fn key(&self, key: &str) -> Self {
        let found = self.raw_entries().iter().find(|(name, _)| &**name == key);
        self.child(found.map(|(_, node)| node), join_key(&self.path, key))
    }

    /// An absent value in this one's place.
    pub(crate) fn nothing(&self) -> Self {
        Self { node: None, ..self.clone() }
    }

    /// Whether an error has been reported here or below, so that what was read of it is incomplete.
    pub(crate) fn is_faulty(&self) -> bool {
        self.report.has_error_within(self.file, &self.path, self.position)
    }

    pub(crate) fn has_key(&self, key: &str) -> bool {
        self.raw_entries().iter().any(|(name, _)| &**name == key)
    }

    /// The field at a path such as `.spec.sources[1]`. Keys may hold dots, so the longest that fits is taken.
    pub(crate) fn descend(&self, path: &str) -> Self {
        let step = match (self.value(), path.strip_prefix('.')) {
            (Value::Map(entries), Some(path)) => entries
                .iter()
                .filter_map(|(key, node)| Some((key, node, path.strip_prefix(&**key)?)))
                .filter(|(.., rest)| rest.is_empty() || rest.starts_with(['.', '[']))
                .min_by_key(|(.., rest)| rest.len())
                .map(|(key, node, rest)| (self.child(Some(node), join_key(&self.path, key)), rest)),
            (Value::List(items), None) => {
                path.strip_prefix('[').and_then(|path| path.split_once(']')).and_then(|(index, rest)| {
                    let node = items.get(index.parse::<usize>().ok()?)?;
                    Some((self.child(Some(node), format!("{}[{index}]", self.path)), rest))
                })
            }
            _ => None,
        };
        match step {
            Some((child, rest)) => child.descend(rest),
            None if path.is_empty() => self.clone(),
            None => self.child(None, format!("{}{path}", self.path)),
        }
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (&'a str, Self)> {
        self.expect_mapping();
        let entries = self.raw_entries().iter().take_while(|_| !self.report.is_full());
        entries.map(|(key, node)| (&**key, self.child(Some(node), join_key(&self.path, key))))
    }

    pub(crate) fn items(&self) -> impl Iterator<Item = Self> {
        let items = match self.value() {
            Value::List(items) => items.as_slice(),
            _ if self.is_blank() => &[],
            _ => {
                self.mismatch("a list", "put the entries in [brackets], or each on its own line after '- '");
                &[]
            }
        };
        let items = items.iter().take_while(|_| !self.report.is_full());
        items.enumerate().map(|(index, node)| self.child(Some(node), format!("{}[{index}]", self.path)))
    }

    /// Starts reading a mapping whose keys are fixed.
    pub(crate) fn section(&self, dialect: Dialect) -> Section<'a> {
        self.expect_mapping();
        Section { field: self.clone(), dialect, known: Vec::new(), tolerated: &[] }
    }

    /// Any scalar as it was written, so that `name: 007` keeps its zeros.
    pub(crate) fn text(&self) -> Option<&'a str> {
        match self.value() {
            Value::Scalar(scalar) => return Some(&scalar.text),
            Value::Null => {}
            _ => self.mismatch("a single value", "write one value, in quotes if it holds ': ', '{' or '['"),
        }
        None
    }

    /// Text that is no free text: space around it means nothing, and `""` is as good as absent.
    pub(crate) fn word(&self) -> Option<&'a str> {
        self.text().map(str::trim).filter(|word| !word.is_empty())
    }

    pub(crate) fn flag(&self) -> Option<bool> {
        let word = self.word()?;
        match word.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" => Some(true),
            "false" | "no" | "off" => Some(false),
            _ => self.refuse(format!("{} is neither true nor false", quoted(word)), "write true or false"),
        }
    }

    pub(crate) fn number(&self) -> Option<f64> {
        let word = self.word()?;
        let number = word.parse().ok().filter(|number: &f64| number.is_finite());
        number.or_else(|| self.refuse(format!("{} is not a number", quoted(word)), "write it like 0.2"))
    }

    pub(crate) fn whole(&self, max: u64) -> Option<u64> {
        let word = self.word()?;
        parse_whole(word).filter(|number| *number <= max).or_else(|| {
            let range = if max < u64::MAX { format!(" from 0 to {max}") } else { String::new() };
            self.refuse(format!("{} is not a whole number{range}", quoted(word)), "write digits only, with no unit")
        })
    }

    pub(crate) fn period(&self) -> Option<Period> {
        let word = self.word()?;
        match parse_whole(word).map_or_else(|| word.parse(), |seconds| seconds.to_string().parse()) {
            Ok(period) => Some(period),
            Err(error @ PeriodError::TooLong) => self.refuse(error, "shorten it"),
            Err(PeriodError::Malformed(_)) => self.refuse(
                format!("{} is not a length of time", quoted(word)),
                "write it like 500ms, 30s, 10m, 24h or 7d",
            ),
        }
    }

    pub(crate) fn choice<T: FromStr>(&self, choices: &[&str]) -> Option<T> {
        let word = self.word()?;
        let chosen = choices.contains(&word).then(|| word.parse().ok()).flatten();
        chosen.or_else(|| self.refuse(format!("unknown value {}", quoted(word)), suggest(word, choices, "use one of")))
    }

    /// One of an enum's values, given `ALL` of them.
    pub(crate) fn one_of<T: FromStr + Display>(&self, all: &[T]) -> Option<T> {
        let names: Vec<_> = all.iter().map(T::to_string).collect();
        self.choice(&names.iter().map(String::as_str).collect::<Vec<_>>())
    }

    /// Reports a setting that is well formed, but asks for what this version cannot do.
    pub(crate) fn unsupported(&self, feature: &str, remedy: &str) {
        let fault = self.diagnostic(Severity::Error, format!("this version does not support {feature}"), remedy);
        self.report.add(Diagnostic { unsupported: true, ..fault });
    }

    pub(crate) fn refuse<T>(&self, message: impl Display, remedy: impl Display) -> Option<T> {
        self.error(message, remedy);
        None
    }

    pub(crate) fn error(&self, message: impl Display, remedy: impl Display) {
        self.report.add(self.diagnostic(Severity::Error, message, remedy));
    }

    pub(crate) fn warn(&self, message: impl Display, remedy: impl Display) {
        self.report.add(self.diagnostic(Severity::Warning, message, remedy));
    }

    /// Reports what the validator found here.
    pub(crate) fn problem(&self, Problem { severity, message, remedy, unsupported, .. }: Problem) {
        self.report.add(Diagnostic { unsupported, ..self.diagnostic(severity, message, remedy) });
    }

    fn diagnostic(&self, severity: Severity, message: impl Display, remedy: impl Display) -> Diagnostic {
        Diagnostic {
            severity,
            file: self.file.to_owned(),
            position: Some(self.position),
            field: self.path.to_string(),
            message: message.to_string(),
            remedy: remedy.to_string(),
            unsupported: false,
        }
    }

    /// Says only what kind of value is there: one in the wrong place may be a secret.
    fn mismatch(&self, expected: &str, remedy: &str) {
        let found = match self.value() {
            Value::Null => "nothing",
            Value::Scalar(_) => "a single value",
            Value::List(_) => "a list",
            Value::Map(_) => "a mapping",
        };
        self.error(format!("expected {expected}, found {found}"), remedy);
    }

    fn expect_mapping(&self) {
        if !self.is_mapping() && !self.is_blank() {
            self.mismatch("a mapping", "write `key: value` lines, with a space after each colon and no '- ' in front");
        }
    }

    fn raw_entries(&self) -> &'a [(Rc<str>, Node)] {
        if let Value::Map(entries) = self.value() { entries } else { &[] }
    }

    fn child(&self, node: Option<&'a Node>, path: String) -> Self {
        Self { node, position: node.map_or(self.position, |node| node.position), path: path.into(), ..*self }
    }
}

/// A mapping with fixed keys. A key is known because it was asked for, so no list of them can go stale.
pub(crate) struct Section<'a> {
    field: Field<'a>,
    pub(crate) dialect: Dialect,
    known: Vec<String>,
    tolerated: &'static [&'static str],
}

impl<'a> Section<'a> {
    pub(crate) fn get(&mut self, key: &str) -> Field<'a> {
        self.known.push(key.to_owned());
        self.field.key(key)
    }

    pub(crate) fn has_key(&self, key: &str) -> bool {
        self.field.has_key(key)
    }

    /// A setting that has two spellings.
    pub(crate) fn either(&mut self, key: &str, other: &str) -> Field<'a> {
        let (one, other) = (self.get(key), self.get(other));
        if one.is_set() && other.is_set() {
            other.error(format!("{key} is the same setting"), "keep one of the two");
        }
        if other.is_set() { other } else { one }
    }

    pub(crate) fn require(&mut self, key: &str) -> Field<'a> {
        let field = self.get(key);
        // What is no mapping has been reported as that.
        if !field.is_set() && (self.field.is_mapping() || self.field.is_blank()) {
            field.error("the key is missing or has no value", format!("set {key}"));
        }
        field
    }

    /// Names the keys that may hold anything, because nothing depends on them.
    pub(crate) fn tolerate(&mut self, keys: &'static [&'static str]) {
        self.tolerated = keys;
    }

    pub(crate) fn known(&self) -> Vec<&str> {
        self.known.iter().map(String::as_str).collect()
    }

    /// The entries that were not asked for.
    pub(crate) fn rest(&self) -> impl Iterator<Item = (&'a str, Field<'a>)> {
        self.field
            .entries()
            .filter(|(key, _)| !self.tolerated.contains(key) && !self.known.iter().any(|known| known == key))
    }

    /// Reports the keys that were not asked for.
    pub(crate) fn finish(self) {
        for (key, field) in self.rest() {
            let remedy = || match key.contains([':', '=']) {
                true => "write `key: value`, with the space".to_owned(),
                false => suggest(key, &self.known(), "remove it, or use one of"),
            };
            match self.dialect {
                Dialect::Manifest => field.error("unknown key", remedy()),
                // As in Compose files, these are a place to define anchors.
                Dialect::Relayfabric if key.starts_with("x-") => {}
                Dialect::Relayfabric
                    if nearest(key, self.known()).is_some_and(|near| PROTECTIVE_KEYS.contains(&near)) =>
                {
                    field.error("unknown key, which looks like one that protects messages", remedy())
                }
                Dialect::Relayfabric => field.warn("unknown key, which is ignored", remedy()),
            }
        }
    }
}

/// A node that ignored a misspelling of these would be less private than its file says.
const PROTECTIVE_KEYS: [&str; 7] = [
    "security_mode",
    "minimum_security",
    "default_mode",
    "identity_mode",
    "default_identity_mode",
    "sealed_to",
    "sealed_key",
];

fn suggest(typed: &str, known: &[&str], otherwise: &str) -> String {
    match nearest(typed, known.iter().copied()) {
        Some(near) => format!("did you mean {near:?}?"),
        None => format!("{otherwise}: {}", known.join(", ")),
    }
}

/// Also takes `1_000_000`, and `1e+06`, which is how Helm prints a large number.
fn parse_whole(word: &str) -> Option<u64> {
    const EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
    let digits = word.replace('_', "");
    digits.parse().ok().or_else(|| {
        // `100.000` is a hundred to some and a hundred thousand to others.
        let number: f64 = digits.parse().ok().filter(|_| digits.contains(['e', 'E']) || digits.ends_with(".0"))?;
        ((0.0..EXACT).contains(&number) && number.fract() == 0.0).then_some(number as u64)
    })
}
