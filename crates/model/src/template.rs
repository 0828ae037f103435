//! The layout of a message's text, as a Route or a Policy gives it.

use std::str::FromStr;

use crate::limits::MAX_TEMPLATE_BYTES;

/// Text with placeholders, such as `{sender}: {body}`. `{{` and `}}` stand for braces.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Template(Vec<TemplatePiece>);

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum TemplatePiece {
    /// Never empty, and never next to another.
    Text(String),
    Sender,
    Network,
    Route,
    Type,
    Time,
    /// Every template has exactly one.
    Body,
}

/// Each reads as a fault, then `; ` and its remedy.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum TemplateError {
    #[error("the template is too long; use up to {MAX_TEMPLATE_BYTES} bytes")]
    TooLong,
    #[error("the template holds a control character; use only text and newlines")]
    ControlCharacter,
    #[error("a brace is not part of a placeholder; write {{{{ or }}}} for a brace itself")]
    LoneBrace,
    #[error("unknown placeholder {0:?}; use {{sender}}, {{network}}, {{route}}, {{type}}, {{time}} or {{body}}")]
    UnknownPlaceholder(String),
    #[error("the template has {{body}} {0} times; write it exactly once")]
    BodyCount(usize),
}

impl Template {
    pub fn pieces(&self) -> &[TemplatePiece] {
        &self.0
    }
}

fn placeholder(name: &str) -> Result<TemplatePiece, TemplateError> {
    Ok(match name {
        "sender" => TemplatePiece::Sender,
        "network" => TemplatePiece::Network,
        "route" => TemplatePiece::Route,
        "type" => TemplatePiece::Type,
        "time" => TemplatePiece::Time,
        "body" => TemplatePiece::Body,
        _ => return Err(TemplateError::UnknownPlaceholder(name.to_owned())),
    })
}

impl FromStr for Template {
    type Err = TemplateError;

    fn from_str(text: &str) -> Result<Self, TemplateError> {
        if text.len() > MAX_TEMPLATE_BYTES {
            return Err(TemplateError::TooLong);
        }
        if text.chars().any(|c| c.is_control() && c != '\n') {
            return Err(TemplateError::ControlCharacter);
        }
        let (mut pieces, mut chars) = (Vec::new(), text.chars());
        while let Some(c) = chars.next() {
            let (is_brace, rest) = (matches!(c, '{' | '}'), chars.as_str());
            if is_brace && !rest.starts_with(c) {
                let (name, rest) = rest.split_once('}').filter(|_| c == '{').ok_or(TemplateError::LoneBrace)?;
                pieces.push(placeholder(name)?);
                chars = rest.chars();
                continue;
            }
            if is_brace {
                chars.next();
            }
            match pieces.last_mut() {
                Some(TemplatePiece::Text(text)) => text.push(c),
                _ => pieces.push(TemplatePiece::Text(c.into())),
            }
        }
        match pieces.iter().filter(|piece| **piece == TemplatePiece::Body).count() {
            1 => Ok(Self(pieces)),
            count => Err(TemplateError::BodyCount(count)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{TemplatePiece::*, *};

    #[test]
    fn reads_placeholders_and_doubled_braces() {
        let template: Template = "{{{sender}}}é\n{network}{route}{type}{time}{body}{{body}}".parse().unwrap();
        let text = |text: &str| Text(text.to_owned());
        let expected = [text("{"), Sender, text("}é\n"), Network, Route, Type, Time, Body, text("{body}")];
        assert_eq!(template.pieces(), expected);
    }

    #[test]
    fn refuses_what_it_cannot_lay_out() {
        for (text, error) in [
            ("", TemplateError::BodyCount(0)),
            ("{body}{body}", TemplateError::BodyCount(2)),
            ("{body} {", TemplateError::LoneBrace),
            ("} {body}", TemplateError::LoneBrace),
            ("{Body}", TemplateError::UnknownPlaceholder("Body".to_owned())),
            ("{body}\r", TemplateError::ControlCharacter),
            (&format!("{{body}}{}", "x".repeat(251)), TemplateError::TooLong),
        ] {
            assert_eq!(text.parse::<Template>(), Err(error), "{text:?}");
        }
    }
}
