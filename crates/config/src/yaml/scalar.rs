use serde_json::{Number, Value};

/// A scalar keeps its text, because only its field knows whether `0123` is a name or a number.
pub(crate) struct Scalar {
    pub(crate) text: String,
    pub(super) style: Style,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    Quoted,
    Plain,
    /// Unquoted, in a file that is JSON throughout. It cannot be text.
    Json,
}

impl Scalar {
    /// The value where no field gives its type, as in an adapter's `config`.
    ///
    /// It is a number only if nothing is lost by that: `0123`, `+15550100`, `0x1f` and `12e345` stay text.
    pub(crate) fn to_json(&self) -> Value {
        let typed = match (self.style, self.text.as_str()) {
            (Style::Quoted, _) => None,
            (_, "true" | "True" | "TRUE") => Some(Value::Bool(true)),
            (_, "false" | "False" | "FALSE") => Some(Value::Bool(false)),
            (Style::Json, text) => text.parse().ok().map(Value::Number),
            (Style::Plain, text) => text.parse().ok().filter(|number| is_faithful(number, text)).map(Value::Number),
        };
        typed.unwrap_or_else(|| Value::String(self.text.clone()))
    }

    /// Whether YAML 1.1 reads this as a boolean, which YAML 1.2 does not.
    pub(crate) fn is_old_boolean(&self) -> bool {
        self.style == Style::Plain && ["yes", "no", "on", "off"].iter().any(|word| self.text.eq_ignore_ascii_case(word))
    }
}

fn is_faithful(number: &Number, text: &str) -> bool {
    let is_decimal = text.contains('.') || text.contains("e+") || text.contains("e-");
    let digits = text.split(['e', 'E']).next().unwrap_or_default().chars().filter(char::is_ascii_digit).count();
    number.to_string() == text || (is_decimal && digits <= f64::DIGITS as usize)
}
