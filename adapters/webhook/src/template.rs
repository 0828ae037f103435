//! A request's body from a template. Each value is escaped for the format, so no text can change its structure.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::Value;
use switchyard_sdk::Outbound;

const FIELDS: [&str; 6] = ["body", "type", "priority", "endpoint", "id", "time"];

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Format {
    #[default]
    Json,
    /// JSON, whose text can neither link nor mention.
    Slack,
    Mattermost,
    Form,
    Text,
}

impl Format {
    pub(crate) fn media_type(self) -> &'static str {
        match self {
            Self::Json | Self::Slack | Self::Mattermost => "application/json",
            Self::Form => "application/x-www-form-urlencoded",
            Self::Text => "text/plain; charset=utf-8",
        }
    }

    fn escape(self, text: &str) -> String {
        let json = |text: String| {
            let quoted = Value::String(text).to_string();
            quoted.get(1..quoted.len() - 1).unwrap_or_default().to_owned()
        };
        // A zero-width space keeps `@channel` from calling anybody.
        let quiet = || text.replace('@', "@\u{200b}");
        match self {
            Self::Json => json(text.to_owned()),
            Self::Slack => json(quiet().replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")),
            // It also reads Slack's `<!channel>`, and would fetch an image that Markdown names.
            Self::Mattermost => {
                json(quiet().replace('<', "&lt;").replace("](", "]\u{200b}(").replace("]:", "]\u{200b}:"))
            }
            Self::Form => utf8_percent_encode(text, NON_ALPHANUMERIC).to_string(),
            Self::Text => text.to_owned(),
        }
    }
}

pub(crate) struct Template {
    pub(crate) format: Format,
    /// Fixed text, each with the field that follows it.
    pieces: Vec<(String, Option<&'static str>)>,
}

impl Template {
    pub(crate) fn parse(mut text: &str, format: Format) -> Result<Self, String> {
        let mut pieces = Vec::new();
        while let Some((fixed, rest)) = text.split_once("{{") {
            let placeholder = rest.split_once("}}");
            let field = placeholder.and_then(|(name, _)| FIELDS.into_iter().find(|field| *field == name.trim()));
            let (Some(field), Some((_, rest))) = (field, placeholder) else {
                return Err(format!("has a {{{{placeholder}}}} that is none of {}", FIELDS.join(", ")));
            };
            pieces.push((fixed.to_owned(), Some(field)));
            text = rest;
        }
        pieces.push((text.to_owned(), None));
        let template = Self { format, pieces };
        // A placeholder outside quotes, or behind a backslash, fails with the first and passes with no value at all.
        let is_json = |value: &str| serde_json::from_str::<Value>(&template.fill(|_| value.to_owned())).is_ok();
        if format.media_type() == "application/json" && !(is_json("x") && is_json("")) {
            return Err("must be JSON, with each placeholder inside a string".to_owned());
        }
        Ok(template)
    }

    pub(crate) fn render(&self, message: &Outbound) -> String {
        self.fill(|field| match field {
            "body" => message.body.clone(),
            "type" => message.kind.clone(),
            "priority" => message.priority.clone().unwrap_or_else(|| "normal".to_owned()),
            "endpoint" => message.endpoint.clone(),
            "id" => message.message_id.clone().unwrap_or_default(),
            _ => message.created_at.map(|time| time.to_string()).unwrap_or_default(),
        })
    }

    fn fill(&self, value_of: impl Fn(&str) -> String) -> String {
        let escaped = |field: Option<&str>| field.map(|field| self.format.escape(&value_of(field))).unwrap_or_default();
        self.pieces.iter().flat_map(|(fixed, field)| [fixed.clone(), escaped(*field)]).collect()
    }
}
