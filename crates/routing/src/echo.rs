//! Recognises a message that returns over a network that cannot carry its trail.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    mem,
    time::{Duration, Instant},
};

use switchyard_model::{
    Attachment, Endpoint, Trail,
    limits::{ALIAS_LENGTHS, MAX_ALIAS_PREFIX_BYTES},
};

use crate::render::{ANONYMOUS_SUFFIX, ANSWER_MARK, QUOTE};

/// The sender tags at the start of a text. Each gateway adds one, so they count hops across anyone's nodes.
pub fn hops_in_tags(body: &str) -> u8 {
    stacked_tags(body).0
}

/// Their number, whether they are defused or not, and the lines that hold them.
pub(crate) fn stacked_tags(body: &str) -> (u8, &str) {
    let (mut count, mut end, mut read) = (0, 0, 0);
    for line in body.split_inclusive('\n') {
        read += line.len();
        if count < u8::MAX && is_gateway_tag(line.trim_start_matches(QUOTE).trim_end()) {
            (count, end) = (count + 1, read);
        } else if !line.starts_with(ANSWER_MARK) {
            break;
        }
    }
    (count, &body[..end])
}

fn is_gateway_tag(line: &str) -> bool {
    let Some(tag) = line.strip_prefix('[').and_then(|line| line.strip_suffix(']')) else { return false };
    let is_alias = tag.rsplit_once('-').is_some_and(|(prefix, digits)| {
        prefix.len() <= MAX_ALIAS_PREFIX_BYTES
            && u8::try_from(digits.len()).is_ok_and(|length| ALIAS_LENGTHS.contains(&length))
            && digits.bytes().all(|digit| digit.is_ascii_hexdigit())
    });
    is_alias || tag.ends_with(ANONYMOUS_SUFFIX)
}

/// What was lately sent to one adapter's endpoints, as hashes.
///
/// It holds two generations, and the older is forgotten when the newer is full or a minute old.
#[derive(Debug)]
pub struct EchoMemory {
    hasher: RandomState,
    newer: HashMap<u64, Sent>,
    older: HashMap<u64, Sent>,
    newer_since: Instant,
}

#[derive(Debug)]
struct Sent {
    trail: Trail,
    copies: u32,
    /// Who last said the same text here.
    said_by: Option<u64>,
}

impl EchoMemory {
    const GENERATION: Duration = Duration::from_secs(60);
    const GENERATION_ENTRIES: usize = 4096;

    pub fn new(now: Instant) -> Self {
        Self { hasher: RandomState::new(), newer: HashMap::new(), older: HashMap::new(), newer_since: now }
    }

    pub fn sent(&mut self, endpoint: &Endpoint, text: &str, files: &[Attachment], trail: Trail, now: Instant) {
        self.age(now);
        let key = self.key(endpoint, text, files);
        let (copies, said_by) = self.newer.get(&key).map_or((0, None), |earlier| (earlier.copies, earlier.said_by));
        self.newer.insert(key, Sent { trail, copies: copies.saturating_add(1), said_by });
    }

    /// The trail to give `text`, if it is an echo. Each copy that was sent explains one that returns.
    ///
    /// Text without a tag may just as well be a person saying the same thing, so it keeps only the hop count: that
    /// ends a loop, a little later, and does not silence an answer of "ok" to "ok". A loop comes back from the same
    /// sender each time, so another sender starts the count over.
    pub fn returned(
        &mut self,
        endpoint: &Endpoint,
        sender: &str,
        text: &str,
        files: &[Attachment],
        now: Instant,
    ) -> Option<Trail> {
        self.age(now);
        if self.newer.is_empty() && self.older.is_empty() {
            return None;
        }
        let key = self.key(endpoint, text, files);
        let generations = [&mut self.older, &mut self.newer];
        let sent = generations.into_iter().find_map(|sent| sent.get_mut(&key).filter(|sent| sent.copies > 0))?;
        sent.copies -= 1;
        if hops_in_tags(text) > 0 {
            return Some(sent.trail.clone());
        }
        let sender = self.hasher.hash_one(sender);
        let is_same_sender = sent.said_by.replace(sender).is_none_or(|earlier| earlier == sender);
        is_same_sender.then(|| Trail { hops: sent.trail.hops, marks: Vec::new() })
    }

    /// Some networks carry an attachment and drop the text beside it.
    fn key(&self, endpoint: &Endpoint, text: &str, files: &[Attachment]) -> u64 {
        self.hasher.hash_one((endpoint, files.first().map_or(text.as_bytes(), |file| &file.data)))
    }

    fn age(&mut self, now: Instant) {
        let age = now.saturating_duration_since(self.newer_since);
        if age >= 2 * Self::GENERATION {
            self.newer.clear();
        }
        if age >= Self::GENERATION || self.newer.len() >= Self::GENERATION_ENTRIES {
            self.older = mem::take(&mut self.newer);
            self.newer_since = now;
        }
    }
}

#[cfg(test)]
mod tests {
    use switchyard_model::Mark;

    use super::*;

    #[test]
    fn only_leading_tags_are_hops() {
        assert_eq!(hops_in_tags("[MQTT-0A1B]\n[Signal User]\n[A-FFFF]\nhello\n[MQTT-0A1B]"), 3);
        assert_eq!(hops_in_tags("[urgent]\n[MQTT-0A1B]\nhello"), 0);
        assert_eq!(hops_in_tags(&"[MQTT-0A1B]\n".repeat(1000)), 255);
    }

    #[test]
    fn defused_tags_and_long_aliases_are_hops_too() {
        assert_eq!(hops_in_tags("[PASADENA-0123456789ABCDEF]\r\n↳ reply:\n> [Api User]\n> [A-0001]\nhello"), 3);
        for no_tag in ["[PASADENAS-0123]", "[A-012]", "[A-0123456789ABCDEF0]", "[A-012G]"] {
            assert_eq!(hops_in_tags(no_tag), 0, "{no_tag}");
        }
    }

    #[test]
    fn an_echo_is_known_once_at_its_own_endpoint_and_for_a_while() {
        let (here, there): (Endpoint, Endpoint) = ("a:x".parse().unwrap(), "a:y".parse().unwrap());
        let (now, trail) = (Instant::now(), Trail { hops: 1, marks: vec![Mark { salt: 7, hash: 7 }] });
        let mut memory = EchoMemory::new(now);
        for text in ["[SRC-17FA]\nok", "ok", "late"] {
            memory.sent(&here, text, &[], trail.clone(), now);
        }
        assert_eq!(memory.returned(&there, "n1", "[SRC-17FA]\nok", &[], now), None);
        assert_eq!(memory.returned(&here, "n1", "[SRC-17FA]\nok", &[], now), Some(trail));
        assert_eq!(memory.returned(&here, "n1", "[SRC-17FA]\nok", &[], now), None);
        assert_eq!(memory.returned(&here, "n1", "ok", &[], now), Some(Trail { hops: 1, marks: Vec::new() }));
        assert_eq!(memory.returned(&here, "n1", "late", &[], now + Duration::from_secs(120)), None);
    }

    #[test]
    fn an_attachment_is_known_by_its_data_whatever_became_of_the_text() {
        let (endpoint, now) = ("a:x".parse().unwrap(), Instant::now());
        let file = |data: &[u8]| [Attachment::new("f".into(), "a/b".into(), data.into())];
        let mut memory = EchoMemory::new(now);
        memory.sent(&endpoint, "[MQTT-0001]\n", &file(b"one"), Trail { hops: 3, marks: Vec::new() }, now);
        assert_eq!(memory.returned(&endpoint, "n1", "", &file(b"two"), now), None);
        assert_eq!(memory.returned(&endpoint, "n1", "", &file(b"one"), now).map(|trail| trail.hops), Some(3));
    }
}
