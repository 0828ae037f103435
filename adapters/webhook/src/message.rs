//! A message as JSON. What one of these adapters sends, another receives.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use switchyard_sdk::{Attachment, Inbound, Location, Outbound};

const PRIORITIES: [&str; 5] = ["emergency", "high", "normal", "bulk", "background"];

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Data {
    #[serde(skip_deserializing)]
    id: Option<String>,
    #[serde(skip_deserializing)]
    endpoint: String,
    #[serde(skip_serializing)]
    sender: Option<String>,
    kind: Option<String>,
    body: Option<String>,
    priority: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reply_to: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    location: Option<Location>,
    #[serde(skip_serializing_if = "Option::is_none")]
    attachments: Option<Vec<File>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty", skip_deserializing)]
    native: BTreeMap<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trail: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct File {
    filename: String,
    mime: String,
    data: String,
}

pub(crate) fn write(message: &Outbound) -> String {
    let file = |it: &Attachment| File {
        filename: it.filename.clone(),
        mime: it.mime.clone(),
        data: STANDARD.encode(&it.data),
    };
    let data = Data {
        id: message.message_id.clone(),
        endpoint: message.endpoint.clone(),
        sender: None,
        kind: Some(message.kind.clone()),
        body: Some(message.body.clone()),
        priority: message.priority.clone(),
        reply_to: message.reply_to.clone(),
        location: message.location,
        attachments: (!message.attachments.is_empty()).then(|| message.attachments.iter().map(file).collect()),
        native: message.native.clone(),
        trail: message.trail.clone(),
    };
    json!({"type": "message.routed", "timestamp": message.created_at, "data": data}).to_string()
}

/// `sender` is empty unless the body names one. The error is for whoever signed the request.
pub(crate) fn read(body: &[u8], is_plain_text: bool, text_at: Option<&str>) -> Result<Inbound, String> {
    let body = std::str::from_utf8(body).map_err(|_| "the body is not UTF-8")?.trim_start_matches('\u{feff}');
    let data = if is_plain_text {
        Data { body: Some(body.to_owned()), ..Data::default() }
    } else {
        let mut json: Value = serde_json::from_str(body).map_err(|error| format!("the body is not JSON: {error}"))?;
        match text_at {
            Some(pointer) => {
                let text = json.pointer(pointer).filter(|text| !text.is_null());
                let text = text.ok_or_else(|| format!("the body has nothing at {pointer}"))?;
                Data { body: Some(text.as_str().map_or_else(|| text.to_string(), str::to_owned)), ..Data::default() }
            }
            None => {
                let data =
                    json.get_mut("data").filter(|data| data.is_object()).ok_or("the body has no object `data`")?;
                Data::deserialize(data.take()).map_err(|error| format!("`data`: {error}"))?
            }
        }
    };
    if data.priority.as_deref().is_some_and(|priority| !PRIORITIES.contains(&priority)) {
        return Err(format!("`data.priority` must be one of {}", PRIORITIES.join(", ")));
    }
    if data.location.is_some_and(|location| !location.is_on_earth()) {
        return Err("`data.location` needs a latitude from -90 to 90 and a longitude from -180 to 180".to_owned());
    }
    let file = |File { filename, mime, data }| {
        Ok(Attachment {
            filename,
            mime,
            data: STANDARD.decode(data).map_err(|_| "an attachment's data is not base64")?,
        })
    };
    let inbound = Inbound {
        sender: data.sender.unwrap_or_default(),
        kind: data.kind.unwrap_or_else(|| "text".to_owned()),
        body: data.body.unwrap_or_default(),
        attachments: data.attachments.into_iter().flatten().map(file).collect::<Result<_, &str>>()?,
        priority: data.priority,
        reply_to: data.reply_to,
        location: data.location,
        trail: data.trail,
        ..Inbound::default()
    };
    if inbound.body.is_empty()
        && inbound.attachments.is_empty()
        && inbound.location.is_none()
        && inbound.kind != "delete"
    {
        return Err("the message is empty; put its text in `data.body`".to_owned());
    }
    Ok(inbound)
}
