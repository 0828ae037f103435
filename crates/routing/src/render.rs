//! The text that a destination gets, built in the reference implementation's order.

use switchyard_model::{Attachment, Envelope, IdentityMode, NativeMetadata, Presentation, Reason, SenderTag};

const ELLIPSIS: char = '…';
pub(crate) const ANONYMOUS_SUFFIX: &str = " User";

/// What a destination can take.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Outlet {
    pub attachments: bool,
    /// The limit on the whole text in UTF-8 bytes, sender tag included.
    pub max_bytes: Option<usize>,
}

/// All of a message's content that may leave the node.
#[derive(Debug, PartialEq)]
pub struct Rendered {
    pub sender: Option<String>,
    pub text: String,
    pub attachments: Vec<Attachment>,
    pub native: NativeMetadata,
}

/// Renders a message for one destination. `alias` derives the sender's alias on the route.
pub fn render(
    envelope: Envelope,
    presentation: &Presentation,
    outlet: Outlet,
    alias: impl FnOnce(&Envelope) -> String,
) -> Result<Rendered, Reason> {
    let sender = match (presentation.render.tag, presentation.identity_mode) {
        (SenderTag::None, _) => None,
        (SenderTag::Alias, IdentityMode::Pseudonymous) => Some(alias(&envelope)),
        (SenderTag::Alias, IdentityMode::Anonymous) => Some(anonymous(envelope.source.adapter())),
    };
    let Envelope { mut body, mut attachments, mut notes, mut native, .. } = envelope;
    cut_to_chars(&mut body, presentation.render.max_chars as usize);
    if !outlet.attachments {
        notes.extend(attachments.drain(..).map(|_| "[attachment omitted]".to_owned()));
    }
    for note in notes {
        if !body.is_empty() {
            body.push('\n');
        }
        body.push_str(&note);
    }
    let body_bytes = body.len();
    let mut text = match &sender {
        Some(sender) => ["[", sender, "]\n", &body].concat(),
        None => body,
    };
    if let Some(max_bytes) = outlet.max_bytes.filter(|&max_bytes| text.len() > max_bytes) {
        let cut = text.floor_char_boundary(max_bytes.saturating_sub(ELLIPSIS.len_utf8()));
        // A tag with nothing after it would count as delivered and say nothing.
        if cut <= text.len() - body_bytes {
            return Err(Reason::PayloadTooLarge);
        }
        text.truncate(cut);
        text.push(ELLIPSIS);
    }
    native.retain(|key, _| presentation.native_metadata.contains(key));
    Ok(Rendered { sender, text, attachments, native })
}

/// Replaces each attachment over `max_bytes` with a note.
pub fn shed_large_attachments(envelope: &mut Envelope, max_bytes: u64) {
    for large in envelope.attachments.extract_if(.., |attachment| attachment.data.len() as u64 > max_bytes) {
        let (name, size) = (large.filename.replace(char::is_control, " "), large.data.len());
        envelope.notes.push(format!("[dropped {name}: {size} B over {max_bytes} B limit]"));
    }
}

fn anonymous(adapter: &str) -> String {
    let mut letters = adapter.chars();
    letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters).collect::<String>()
        + ANONYMOUS_SUFFIX
}

fn cut_to_chars(body: &mut String, max_chars: usize) {
    let Some(kept) = max_chars.checked_sub(1) else { return };
    let mut rest = body.char_indices().skip(kept);
    if let (Some((cut, _)), Some(_)) = (rest.next(), rest.next()) {
        body.truncate(cut);
        body.push(ELLIPSIS);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::envelope;

    fn text(envelope: Envelope, presentation: Value, max_bytes: Option<usize>) -> Result<String, Reason> {
        let presentation = serde_json::from_value(presentation).unwrap();
        let outlet = Outlet { attachments: false, max_bytes };
        render(envelope, &presentation, outlet, |_| "SRC-17FA".to_owned()).map(|rendered| rendered.text)
    }

    #[test]
    fn the_tag_follows_the_identity_mode() {
        let ok = || envelope("meshtastic:x", "ok");
        assert_eq!(text(ok(), json!({}), None).unwrap(), "[SRC-17FA]\nok");
        assert_eq!(text(ok(), json!({"identityMode": "anonymous"}), None).unwrap(), "[Meshtastic User]\nok");
        assert_eq!(text(ok(), json!({"render": {"tag": "none"}}), None).unwrap(), "ok");
    }

    #[test]
    fn characters_are_cut_before_notes_and_bytes_after_the_tag() {
        let mut message = envelope("a:x", &"é".repeat(17));
        let file = |size| Attachment { filename: "f\n.png".to_owned(), mime: String::new(), data: vec![0; size] };
        message.attachments = vec![file(5), file(4)];
        shed_large_attachments(&mut message, 4);
        let limited = json!({"render": {"maxChars": 16}});
        assert_eq!(
            text(message.clone(), limited.clone(), None).unwrap(),
            format!("[SRC-17FA]\n{}…\n[dropped f .png: 5 B over 4 B limit]\n[attachment omitted]", "é".repeat(15))
        );
        assert_eq!(text(message.clone(), limited.clone(), Some(19)).unwrap(), "[SRC-17FA]\néé…");
        assert_eq!(text(message, limited.clone(), Some(15)), Err(Reason::PayloadTooLarge));
        assert!(text(envelope("a:x", &"é".repeat(16)), limited, None).unwrap().ends_with('é'));
    }

    #[test]
    fn native_metadata_crosses_only_by_name() {
        let mut message = envelope("a:x", "");
        message.native = serde_json::from_value(json!({"rssi": -90, "node": "!abcd1234"})).unwrap();
        let presentation = Presentation { native_metadata: vec!["rssi".to_owned()], ..Presentation::default() };
        let rendered = render(message, &presentation, Outlet { attachments: true, max_bytes: None }, |_| String::new());
        assert_eq!(json!(rendered.unwrap().native), json!({"rssi": -90}));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn text_fits_and_wastes_less_than_a_character(body in "\\PC{0,60}", max_bytes in 18usize..120) {
            let whole = format!("[SRC-17FA]\n{body}");
            let text = text(envelope("a:x", &body), json!({}), Some(max_bytes)).unwrap();
            if whole.len() <= max_bytes {
                prop_assert_eq!(text, whole);
            } else {
                prop_assert!((max_bytes - 3..=max_bytes).contains(&text.len()));
                prop_assert!(whole.starts_with(text.strip_suffix(ELLIPSIS).unwrap()));
            }
        }
    }
}
