//! MQTT messages as the node's, and back.

use std::time::Duration;

use jiff::Timestamp;
use sha2::{Digest as _, Sha256};
use switchyard_sdk::{Attachment, Inbound, Outbound};

use crate::topic::is_mqtt_string;

/// The type of a message whose payload is its one attachment.
const BINARY: &str = "binary";
const OCTET_STREAM: &str = "application/octet-stream";
const CONTENT_TYPE: &str = "content_type";
/// The node refuses a message with a longer media type or id. Without them, it is still of use.
const MAX_CONTENT_TYPE_BYTES: usize = 255;
const MAX_ID_BYTES: usize = 1024;

/// A message as MQTT carries it. Version 3.1.1 has only the topic and the payload.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Message {
    pub(crate) topic: String,
    pub(crate) payload: Vec<u8>,
    pub(crate) id: Option<String>,
    pub(crate) trail: Option<String>,
    pub(crate) content_type: Option<String>,
    pub(crate) expires_at: Option<Timestamp>,
}

/// The same in every process, so that it can be kept in a checkpoint.
pub(crate) type Digest = u128;

pub(crate) fn digest(name: &str, data: &[u8]) -> Digest {
    let hash = Sha256::new().chain_update((name.len() as u64).to_be_bytes()).chain_update(name).chain_update(data);
    hash.finalize().iter().take(size_of::<Digest>()).fold(0, |digest, byte| digest << 8 | Digest::from(*byte))
}

pub(crate) fn expiry_from_interval(seconds: u32, now: Timestamp) -> Option<Timestamp> {
    // Brokers round down, so 0 can mean that most of a second is left.
    now.checked_add(Duration::from_secs(seconds.max(1).into())).ok()
}

pub(crate) fn interval_until(expiry: Timestamp, now: Timestamp) -> u32 {
    u32::try_from(expiry.duration_since(now).as_secs().max(1)).unwrap_or(u32::MAX)
}

/// Protobuf and packed integers are often valid UTF-8, and the node would remove their control characters from a text.
fn as_text(payload: Vec<u8>) -> Result<String, Vec<u8>> {
    let text = String::from_utf8(payload).map_err(std::string::FromUtf8Error::into_bytes)?;
    let is_binary = text.contains(|each: char| each.is_ascii_control() && !matches!(each, '\t' | '\n' | '\r'));
    if is_binary { Err(text.into_bytes()) } else { Ok(text) }
}

impl Message {
    pub(crate) fn digest(&self) -> Digest {
        digest(&self.topic, &self.payload)
    }

    /// The memory that it holds.
    pub(crate) fn bytes(&self) -> usize {
        let texts = [&self.id, &self.trail, &self.content_type].into_iter().flatten().map(String::len);
        size_of::<Self>() + self.topic.len() + self.payload.len() + texts.sum::<usize>()
    }

    /// `fallback_id` stands in for an id that the publisher did not give.
    pub(crate) fn into_inbound(self, fallback_id: u128) -> Inbound {
        let content_type = self.content_type.filter(|text| text.len() <= MAX_CONTENT_TYPE_BYTES);
        let (kind, body, attachments) = match as_text(self.payload) {
            Ok(text) => ("text", text, Vec::new()),
            Err(binary) => {
                let mime = content_type.clone().unwrap_or_else(|| OCTET_STREAM.to_owned());
                let file = Attachment { filename: "payload.bin".to_owned(), mime, data: binary };
                (BINARY, String::new(), vec![file])
            }
        };
        let id = self.id.filter(|id| (1..=MAX_ID_BYTES).contains(&id.len()));
        Inbound {
            sender: self.topic.clone(),
            endpoint: self.topic,
            kind: kind.to_owned(),
            body,
            attachments,
            id: Some(id.unwrap_or_else(|| format!("{fallback_id:032x}"))),
            // Our own publishes never get here, so the node need not guess at echoes from the text.
            trail: Some(self.trail.unwrap_or_else(|| "0".to_owned())),
            expires_at: self.expires_at,
            native: content_type.map(|text| (CONTENT_TYPE.to_owned(), text.into())).into_iter().collect(),
            // We cannot vouch: any client may publish to a topic, and TLS ends at the broker.
            security: None,
            ..Inbound::default()
        }
    }

    pub(crate) fn from_outbound(send: &Outbound) -> Self {
        let (payload, content_type) = match &send.attachments[..] {
            [file] if send.kind == BINARY || send.body.is_empty() => {
                (file.data.clone(), Some(file.mime.as_str()).filter(|mime| *mime != OCTET_STREAM))
            }
            files => {
                let text = Some(send.body.as_str()).filter(|body| !body.is_empty());
                let lines: Vec<_> = text.into_iter().chain(files.iter().map(|_| "[attachment omitted]")).collect();
                // A piece of a document is not of the document's type, and nor is one with a quotation or a note.
                let is_as_written = send.part.is_none() && send.reply_to.is_none() && files.is_empty();
                let content_type = send.native.get(CONTENT_TYPE).and_then(|value| value.as_str());
                (lines.join("\n").into_bytes(), content_type.filter(|_| is_as_written))
            }
        };
        Self {
            topic: send.endpoint.clone(),
            payload,
            // The same on every attempt, and different for each destination and part, so that it links no two copies.
            id: send.message_id.as_ref().map(|id| format!("{:032x}", digest(id, &send.corr.to_be_bytes()))),
            trail: send.trail.clone().filter(|trail| is_mqtt_string(trail)),
            content_type: content_type.filter(|text| !text.is_empty() && is_mqtt_string(text)).map(String::from),
            expires_at: send.expires_at,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_beside_text_is_noted_and_a_media_type_cannot_break_the_packet() {
        let file = Attachment { filename: "f".into(), mime: "image/\0png".into(), data: vec![0xff] };
        let captioned = Outbound { body: "look".into(), attachments: vec![file], ..Outbound::default() };
        assert_eq!(Message::from_outbound(&captioned).payload, b"look\n[attachment omitted]");
        let bare = Message::from_outbound(&Outbound { body: String::new(), ..captioned });
        assert_eq!((bare.payload, bare.content_type), (vec![0xff], None));
    }

    #[test]
    fn a_part_has_its_own_id_and_neither_it_nor_a_reply_claims_the_media_type() {
        let native = [(CONTENT_TYPE.to_owned(), "application/json".into())].into();
        let whole = Outbound { body: "{}".into(), message_id: Some("m".into()), native, ..Outbound::default() };
        let part = |number: u32| {
            let part = Some(switchyard_sdk::Part { number, of: 2 });
            Message::from_outbound(&Outbound { corr: i64::from(number) << 48, part, ..whole.clone() })
        };
        let reply = Message::from_outbound(&Outbound { reply_to: Some("earlier".into()), ..whole.clone() });
        assert_eq!(Message::from_outbound(&whole).content_type.as_deref(), Some("application/json"));
        assert_eq!((part(1).content_type, reply.content_type), (None, None));
        assert_ne!(part(1).id, part(2).id);
    }

    #[test]
    fn a_payload_with_control_characters_is_binary_although_it_is_utf_8() {
        let kind = |payload: &[u8]| Message { payload: payload.into(), ..Message::default() }.into_inbound(1).kind;
        assert_eq!([&b"\x08\x01\x12\x02ok"[..], b"A\0", b"\xff"].map(kind), [BINARY; 3]);
        assert_eq!([&b""[..], b"a\tb\r\n", "é".as_bytes()].map(kind), ["text"; 3]);
    }

    #[test]
    fn properties_that_the_node_would_refuse_do_not_cost_the_message() {
        let long = Some("x".repeat(2000));
        let inbound = Message { id: long.clone(), content_type: long, ..Message::default() }.into_inbound(1);
        assert_eq!((inbound.id.unwrap().len(), inbound.native.len()), (32, 0));
    }
}
