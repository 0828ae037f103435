//! From what the radio fetched to what the node routes. No I/O.

use std::collections::BTreeMap;

use serde_json::json;
use sha2::{Digest, Sha256};
use switchyard_sdk::{DIRECT_PREFIX, Inbound, Security};

use crate::frames::{Key, Message};

const PLAIN: u8 = 0;
const ROOM_POST: u8 = 2;
/// With room for a half character at its end.
const MAX_NAME_BYTES: usize = 34;

pub(crate) enum Origin<'a> {
    Channel {
        endpoint: &'a str,
        key: &'a [u8],
    },
    /// `key` is that of the only contact with this prefix.
    Contact {
        prefix: &'a [u8],
        key: Option<&'a Key>,
    },
}

/// The radio may have cut it in the middle of a character.
fn text_of(bytes: &[u8]) -> String {
    let bytes = bytes.split(|byte| *byte == 0).next().unwrap_or_default();
    String::from_utf8_lossy(bytes).trim_end_matches(char::REPLACEMENT_CHARACTER).to_owned()
}

fn split_name(text: &[u8]) -> (&[u8], &[u8]) {
    let at = text.windows(2).take(MAX_NAME_BYTES + 1).position(|pair| pair == b": ");
    at.and_then(|at| text.get(..at).zip(text.get(at + 2..))).unwrap_or((&[], text))
}

/// `None` for what is not chat, such as a repeater's answer to a command.
pub(crate) fn inbound(message: &Message, origin: Origin<'_>) -> Option<Inbound> {
    let (endpoint, scope, sender, text, is_proven) = match (origin, message.text_type) {
        (Origin::Channel { endpoint, key }, PLAIN) => {
            // Anybody can choose any name, so it is kept apart from the keys of contacts.
            let (name, text) = split_name(&message.text);
            (endpoint.to_owned(), key, format!("name:{}", text_of(name)), text, false)
        }
        (Origin::Contact { prefix, key }, PLAIN | ROOM_POST) => {
            let endpoint = [DIRECT_PREFIX, &hex::encode(prefix)].concat();
            let contact = hex::encode(key.map_or(prefix, |key| key));
            if message.text_type == ROOM_POST {
                let (author, text) = message.text.split_first_chunk::<4>()?;
                (endpoint, prefix, format!("{contact}/{}", hex::encode(author)), text, false)
            } else {
                (endpoint, prefix, contact, &message.text[..], key.is_some())
            }
        }
        _ => return None,
    };
    // There is no id. A retry has the same time and text.
    let digest = Sha256::digest([scope, &message.time.to_le_bytes(), &message.text].concat());
    // Its sender's clock can be years off, so that is not the message's time.
    let facts = [("snr", json!(message.snr)), ("hops", json!(message.hops)), ("sender_time", json!(message.time))];
    let native: BTreeMap<_, _> =
        facts.into_iter().filter(|(_, it)| !it.is_null()).map(|(key, it)| (key.into(), it)).collect();
    Some(Inbound {
        endpoint,
        sender,
        kind: "text".to_owned(),
        body: Some(text_of(text)).filter(|body| !body.is_empty())?,
        id: digest.get(..16).map(hex::encode),
        native,
        security: Some(Security { authenticated: is_proven, signed: false, encrypted: is_proven }),
        ..Inbound::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frames::Source;

    fn heard(text_type: u8, text: &[u8], origin: Origin<'_>) -> Option<(String, String, bool)> {
        let message =
            Message { source: Source::Channel(0), snr: None, hops: None, text_type, time: 7, text: text.into() };
        inbound(&message, origin).map(|it| (it.sender, it.body, it.security.unwrap().authenticated))
    }

    #[test]
    fn a_channels_sender_is_only_a_name() {
        let on_channel = |text: &[u8]| heard(PLAIN, text, Origin::Channel { endpoint: "general", key: &[1] }).unwrap();
        let long = "n".repeat(31);
        assert_eq!(on_channel(format!("{long}: a: b").as_bytes()), (format!("name:{long}"), "a: b".into(), false));
        assert_eq!(on_channel(b"no name"), ("name:".into(), "no name".into(), false));
        assert_eq!(on_channel(b"Zo\xc3: a\xffb \xf0\x9f"), ("name:Zo".into(), "a\u{fffd}b ".into(), false));
    }

    #[test]
    fn only_a_known_contacts_own_words_are_authenticated() {
        let (key, prefix) = ([0xab; 32], &[0xab; 6][..]);
        let known = || Origin::Contact { prefix, key: Some(&key) };
        assert_eq!(heard(PLAIN, b"a: b", known()), Some(("ab".repeat(32), "a: b".into(), true)));
        assert_eq!(
            heard(PLAIN, b"hi", Origin::Contact { prefix, key: None }),
            Some(("ab".repeat(6), "hi".into(), false))
        );
        assert_eq!(
            heard(ROOM_POST, b"\0\x01\x02\x03hello", known()),
            Some(("ab".repeat(32) + "/00010203", "hello".into(), false))
        );
        assert_eq!([heard(1, b"OK", known()), heard(ROOM_POST, b"abc", known())], [None, None]);
    }
}
