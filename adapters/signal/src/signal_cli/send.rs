//! The daemon's methods for sending, and their results.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};
use switchyard_sdk::Attachment;

use super::{daemon::CallError, envelope::LONG_TEXT};
use crate::backend::{Act, Conversation, Failure, MessageRef, Purpose, SendError, Sent};

const USER_ERROR: i64 = -1;
const UNTRUSTED_KEY: i64 = -4;
const RATE_LIMIT: i64 = -5;

fn only(text: &str, punctuation: &str) -> String {
    text.chars().map(|c| if c.is_alphanumeric() || punctuation.contains(c) { c } else { '_' }).collect()
}

/// Always a data URI, since the daemon takes anything else for a path to read.
fn attachment(Attachment { filename, mime, data }: &Attachment) -> String {
    let mime = only(mime.split(';').next().unwrap_or_default().trim(), "/.+-");
    let mime =
        if mime.contains('/') && !mime.eq_ignore_ascii_case(LONG_TEXT) { &mime } else { "application/octet-stream" };
    let filename = Some(only(filename, ".-")).filter(|name| !name.is_empty()).unwrap_or_else(|| "file".to_owned());
    format!("data:{mime};filename={filename};base64,{}", STANDARD.encode(data))
}

pub(super) fn request(to: &Conversation, act: &Act<'_>, account: &str) -> (&'static str, Value) {
    let author = |subject: &MessageRef| subject.author.clone().unwrap_or_else(|| account.to_owned());
    let (method, mut params) = match &act.purpose {
        Purpose::Say { quoting: None } => ("send", json!({})),
        Purpose::Say { quoting: Some(it) } => {
            ("send", json!({"quoteTimestamp": it.timestamp, "quoteAuthor": author(it)}))
        }
        Purpose::Edit(it) => ("send", json!({"editTimestamp": it.timestamp})),
        Purpose::Delete(it) => ("remoteDelete", json!({"targetTimestamp": it.timestamp})),
        Purpose::React { to, is_removal } => (
            "sendReaction",
            json!({"emoji": act.text, "targetAuthor": author(to), "targetTimestamp": to.timestamp, "remove": is_removal}),
        ),
    };
    if method == "send" {
        params["message"] = json!(act.text);
        if !act.files.is_empty() {
            params["attachments"] = act.files.iter().map(attachment).collect();
        }
    }
    match to {
        Conversation::Group(id) => params["groupId"] = json!(id),
        Conversation::Person(person) => params["recipient"] = json!([person]),
    }
    (method, params)
}

fn failures(response: &Value) -> Vec<Failure> {
    let failure = |result: &Value| match result["type"].as_str() {
        Some("SUCCESS") => None,
        Some("UNREGISTERED_FAILURE") => Some(Failure::Unregistered),
        Some("IDENTITY_FAILURE") => Some(Failure::Untrusted),
        Some("RATE_LIMIT_FAILURE") => Some(Failure::RateLimited {
            wait: result["retryAfterSeconds"].as_u64().filter(|secs| *secs > 0).map(Duration::from_secs),
            challenge: result["token"].as_str().map(|token| only(token, "-")),
        }),
        _ => Some(Failure::Network),
    };
    response["results"].as_array().into_iter().flatten().filter_map(failure).collect()
}

pub(super) fn outcome(reply: Result<Value, CallError>) -> Result<Sent, SendError> {
    let unknown = SendError::Unknown { is_rate_limited: false };
    match reply {
        Ok(response) => Ok(Sent {
            timestamp: response["timestamp"].as_u64().ok_or(unknown)?,
            recipients: response["results"].as_array().map_or(0, Vec::len),
            failures: failures(&response),
        }),
        Err(error) if error.is_general() => Err(SendError::Unusable(error.into())),
        Err(CallError::Refused { code, message, data }) => Err(match (code, failures(&data["response"])) {
            (_, failures) if !failures.is_empty() => SendError::Nobody(failures),
            (UNTRUSTED_KEY, _) => SendError::Nobody(vec![Failure::Untrusted]),
            (RATE_LIMIT, _) => SendError::Nobody(vec![Failure::RateLimited { wait: None, challenge: None }]),
            (USER_ERROR, _) if message.to_lowercase().contains("group") => SendError::UnknownGroup,
            (USER_ERROR, _) => SendError::Invalid,
            _ => SendError::Unknown { is_rate_limited: message.contains("[429]") || message.contains("RateLimit") },
        }),
        Err(_) => Err(unknown),
    }
}
