//! What an event answers, and the tags that say so: NIP-10 for notes, `q` in groups, and NIP-25 for reactions.

use nostr_sdk::{EventId, Kind, PublicKey, Tag, Tags};
use switchyard_nostr::{tag, tags_named};

use crate::config::GROUP_CHAT;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Subject {
    pub(crate) id: EventId,
    pub(crate) author: Option<PublicKey>,
}

fn id_in(values: &[String]) -> Option<EventId> {
    EventId::from_hex(values.first()?).ok()
}

fn marked<'a>(tags: &'a Tags, marker: &str) -> Option<&'a [String]> {
    tags_named(tags, "e").find(|values| values.get(2).is_some_and(|it| it == marker))
}

/// Older clients mark none, and put the root first and the parent last.
fn unmarked(tags: &Tags) -> impl DoubleEndedIterator<Item = &[String]> {
    tags_named(tags, "e").filter(|values| values.get(2).is_none_or(|marker| marker != "mention"))
}

/// The first note of its thread, unless it is that itself.
pub(crate) fn root(tags: &Tags) -> Option<EventId> {
    id_in(marked(tags, "root").or_else(|| unmarked(tags).next())?)
}

pub(crate) fn subject(kind: Kind, tags: &Tags) -> Option<Subject> {
    let quoted = tags_named(tags, "q").next().filter(|_| kind == GROUP_CHAT);
    let by_marker = || marked(tags, "reply").or_else(|| marked(tags, "root")).filter(|_| kind != Kind::Reaction);
    let values = quoted.or_else(by_marker).or_else(|| unmarked(tags).next_back())?;
    let mentioned = tags_named(tags, "p").next_back().and_then(|values| values.first());
    let author = values.iter().skip(2).chain(mentioned).find_map(|word| PublicKey::from_hex(word).ok());
    Some(Subject { id: id_in(values)?, author })
}

/// For an event of `kind` about `subject`, which is an event of `subject_kind` in the thread that began with `root`.
pub(crate) fn tags_for(
    kind: Kind,
    subject: (EventId, PublicKey),
    subject_kind: Kind,
    root: Option<EventId>,
) -> Vec<Tag> {
    let (id, author) = (subject.0.to_hex(), subject.1.to_hex());
    let mut tags = match (kind, root) {
        (Kind::Reaction, _) => vec![tag("e", &[&id, "", &author]), tag("k", &[&subject_kind.to_string()])],
        _ if kind == GROUP_CHAT => vec![tag("q", &[&id, "", &author])],
        (_, Some(root)) => vec![tag("e", &[&root.to_hex(), "", "root"]), tag("e", &[&id, "", "reply", &author])],
        (_, None) => vec![tag("e", &[&id, "", "root", &author])],
    };
    tags.push(tag("p", &[&author]));
    tags
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_of_naming_a_parent_is_read() {
        let [first, parent, ann] = ["aa", "bb", "cc"].map(|digits| digits.repeat(32));
        let read = |kind, tags: &[&[&str]]| {
            let tags = Tags::parse(tags.iter().map(|tag| tag.iter().copied())).unwrap();
            (
                subject(kind, &tags).map(|it| (it.id.to_hex(), it.author.map(|it| it.to_hex()))),
                root(&tags).map(|it| it.to_hex()),
            )
        };
        let answer = (Some((parent.clone(), Some(ann.clone()))), Some(first.clone()));
        assert_eq!(read(Kind::TextNote, &[&["e", &parent, "", "reply", &ann], &["e", &first, "", "root"]]), answer);
        assert_eq!(read(Kind::TextNote, &[&["e", &first], &["e", &parent], &["p", &first], &["p", &ann]]), answer);
        assert_eq!(read(Kind::Reaction, &[&["e", &first, "", "root"], &["e", &parent, "", &ann]]), answer);
        assert_eq!(read(GROUP_CHAT, &[&["q", &parent, "", &ann]]), (answer.0, None));
        assert_eq!(read(Kind::TextNote, &[&["q", &parent], &["e", &first, "", "mention"]]), (None, None));
        assert_eq!(read(Kind::TextNote, &[&["e"], &["e", "nonsense"]]), (None, None));
    }
}
