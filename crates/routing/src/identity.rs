//! What makes two arrivals the same message.

use std::borrow::Cow;

use switchyard_model::{Endpoint, Envelope};

/// The facts that a deduplication key is a keyed hash of. Each is scoped to its endpoint.
#[derive(Debug, Clone, Copy)]
pub enum Identity<'a> {
    /// The network's id for a message. It includes the sender, so that nobody can silence another by taking an id.
    Native { source: &'a Endpoint, sender: &'a str, id: &'a str },
    /// All that a message says, and the time that its network gave it.
    Content(&'a Envelope),
    /// A message's place in an API request that had an `Idempotency-Key`.
    Request { source: &'a Endpoint, key: &'a str, position: usize },
    /// The id that a network gave a message that the node sent to it.
    Delivered { destination: &'a Endpoint, id: &'a str },
}

impl<'a> Identity<'a> {
    /// Content alone is never an identity: people and sensors repeat themselves.
    pub fn of(envelope: &'a Envelope, native_id: Option<&'a str>, network_time: bool) -> Option<Self> {
        match native_id.filter(|id| !id.is_empty()) {
            Some(id) => Some(Self::Native { source: &envelope.source, sender: &envelope.sender, id }),
            None => network_time.then_some(Self::Content(envelope)),
        }
    }

    /// The fields to hash, led by the kind of identity.
    pub fn parts(self) -> Vec<Cow<'a, [u8]>> {
        let texts = |texts: &[&'a str]| texts.iter().map(|text| text.as_bytes().into()).collect::<Vec<_>>();
        match self {
            Self::Native { source, sender, id } => texts(&["native", source.as_str(), sender, id]),
            Self::Delivered { destination, id } => texts(&["delivered", destination.as_str(), id]),
            Self::Request { source, key, position } => {
                let mut parts = texts(&["request", source.as_str(), key]);
                parts.push(position.to_string().into_bytes().into());
                parts
            }
            Self::Content(message) => {
                let mut parts =
                    texts(&["content", message.source.as_str(), &message.sender, &message.kind, &message.body]);
                parts.push(message.created_at.as_nanosecond().to_be_bytes().to_vec().into());
                parts.extend(message.attachments.iter().map(|attachment| attachment.chunks.as_flattened().into()));
                parts
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::testing::{NOW, envelope};

    fn same(a: &Envelope, b: &Envelope, id: Option<&str>) -> bool {
        Identity::of(a, id, true).unwrap().parts() == Identity::of(b, id, true).unwrap().parts()
    }

    #[test]
    fn content_alone_is_no_identity() {
        assert!(Identity::of(&envelope("a:x", "ok"), None, false).is_none());
        assert!(Identity::of(&envelope("a:x", "ok"), Some(""), false).is_none());
    }

    #[test]
    fn an_id_outranks_content_within_its_source_and_sender() {
        let first = envelope("a:x", "ok");
        assert!(same(&first, &envelope("a:x", "edited"), Some("1")));
        assert!(!same(&first, &envelope("a:y", "ok"), Some("1")));
        assert!(!same(&first, &Envelope { sender: "n2".to_owned(), ..first.clone() }, Some("1")));
    }

    #[test]
    fn the_same_words_a_moment_later_are_another_message() {
        let first = envelope("a:x", "ok");
        let later = Envelope { created_at: crate::after(NOW, Duration::from_millis(1)), ..first.clone() };
        assert!(same(&first, &first.clone(), None));
        assert!(!same(&first, &later, None));
    }
}
