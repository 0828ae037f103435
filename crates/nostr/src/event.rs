//! Tags as lists of words, and proof of work.

use nostr_sdk::{EventId, Tag, TagKind, Tags, UnsignedEvent};

pub fn tag(name: &str, values: &[&str]) -> Tag {
    Tag::custom(TagKind::custom(name.to_owned()), values.iter().copied())
}

/// Each without its name.
pub fn tags_named<'a>(tags: &'a Tags, name: &'a str) -> impl DoubleEndedIterator<Item = &'a [String]> {
    tags.iter().filter_map(move |tag| tag.as_slice().split_first().filter(|it| it.0 == name).map(|it| it.1))
}

pub fn tag_value<'a>(tags: &'a Tags, name: &'a str) -> Option<&'a str> {
    tags_named(tags, name).find_map(|values| values.first().map(String::as_str))
}

/// Adds a nonce that gives its id so many zero bits (NIP-13). The search starts at random, so that even with none, the
/// same words in the same second are two events.
pub async fn mine(mut event: UnsignedEvent, bits: u8) -> Option<UnsignedEvent> {
    let search = move || {
        for nonce in u64::from(rand::random::<u32>()).. {
            event.tags.push(tag("nonce", &[&nonce.to_string(), &bits.to_string()]));
            let id = EventId::new(&event.pubkey, &event.created_at, &event.kind, &event.tags, &event.content);
            if id.check_pow(bits) {
                event.id = Some(id);
                break;
            }
            event.tags.pop();
        }
        event
    };
    tokio::task::spawn_blocking(search).await.ok()
}
