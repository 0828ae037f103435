//! The daemon's notifications. Any field may be null, missing or new, and none of that costs the rest of the message.

use std::time::Duration;

use serde_json::Value;

use crate::backend::{Event, File, Message, MessageRef, Purpose};

/// The daemon has folded it into the text.
pub(super) const LONG_TEXT: &str = "text/x-signal-plain";

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// Files turn up in attachments, quotes, previews, contacts and stories, each in the same shape.
fn downloads(value: &Value) -> Vec<String> {
    let own = text(&value["id"]).filter(|_| value.get("contentType").is_some());
    let inside = value.as_object().into_iter().flat_map(|fields| fields.values()).chain(list(value));
    own.into_iter().chain(inside.flat_map(downloads)).collect()
}

/// `params` has the envelope, or in manual mode, a `result` that has.
pub(super) fn event(params: &Value, account: &str) -> Event {
    let received = params.get("result").unwrap_or(params);
    let envelope = &received["envelope"];
    let is_number = |account: &str| account.starts_with('+');
    if received["account"].as_str().is_some_and(|other| other != account && is_number(other) && is_number(account)) {
        return Event::Other { downloads: Vec::new() };
    }
    if received["exception"].is_object() {
        return Event::Undecryptable { is_untrusted: received["exception"]["type"] == "UntrustedIdentityException" };
    }
    if envelope["receiptMessage"].is_object() {
        let timestamps = list(&envelope["receiptMessage"]["timestamps"]).filter_map(Value::as_u64).collect();
        return Event::Receipt { timestamps };
    }
    // What the account's owner typed on their phone.
    let synced = &envelope["syncMessage"]["sentMessage"];
    let edit = [&envelope["editMessage"], &synced["editMessage"]].into_iter().find(|edit| edit.is_object());
    let candidates = [edit.map(|edit| &edit["dataMessage"]), Some(&envelope["dataMessage"]), Some(synced)];
    let Some(data) = candidates.into_iter().flatten().find(|data| data.is_object()) else {
        return if envelope.is_object() { Event::Other { downloads: downloads(envelope) } } else { Event::Malformed };
    };
    // Their own conversations with other people are not for the bridge.
    if synced.is_object() && !data["groupInfo"].is_object() {
        return Event::Other { downloads: downloads(envelope) };
    }
    message(envelope, data, edit).map_or(Event::Malformed, |message| Event::Message(Box::new(message)))
}

fn message(envelope: &Value, data: &Value, edit: Option<&Value>) -> Option<Message> {
    let named = |author: &Value, time: &Value| Some(MessageRef { author: text(author), timestamp: time.as_u64()? });
    let (reaction, quote) = (&data["reaction"], &data["quote"]);
    let purpose = if let Some(edit) = edit {
        Purpose::Edit(named(&Value::Null, &edit["targetSentTimestamp"])?)
    } else if data["remoteDelete"].is_object() {
        Purpose::Delete(named(&Value::Null, &data["remoteDelete"]["timestamp"])?)
    } else if reaction.is_object() {
        let to = named(&reaction["targetAuthorUuid"], &reaction["targetSentTimestamp"])?;
        Purpose::React { to, is_removal: reaction["isRemove"] == true }
    } else {
        Purpose::Say { quoting: named(&quote["authorUuid"], &quote["id"]) }
    };
    let range = |it: &Value| {
        Some((usize::try_from(it["start"].as_u64()?).ok()?, usize::try_from(it["length"].as_u64()?).ok()?))
    };
    let file = |it: &Value| File {
        id: text(&it["id"]).unwrap_or_default(),
        name: text(&it["filename"]),
        mime: text(&it["contentType"]).unwrap_or_else(|| "application/octet-stream".to_owned()),
        size: it["size"].as_u64(),
    };
    let said = text(&reaction["emoji"]).or_else(|| text(&data["message"]));
    let captions = list(&data["attachments"]).filter_map(|it| text(&it["caption"]));
    Some(Message {
        sender: text(&envelope["sourceUuid"])?,
        sender_number: text(&envelope["sourceNumber"]),
        // A group that cannot be told must not pass for a direct message.
        group: data["groupInfo"].is_object().then(|| text(&data["groupInfo"]["groupId"]).unwrap_or_default()),
        timestamp: data["timestamp"].as_u64().or(envelope["timestamp"].as_u64())?,
        purpose,
        text: said.into_iter().chain(captions).filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n"),
        mentions: list(&data["mentions"]).filter_map(range).collect(),
        files: list(&data["attachments"]).map(file).filter(|file| file.mime != LONG_TEXT).collect(),
        downloads: downloads(envelope),
        disappears_after: data["expiresInSeconds"].as_u64().filter(|secs| *secs > 0).map(Duration::from_secs),
        is_view_once: data["viewOnce"] == true,
    })
}
