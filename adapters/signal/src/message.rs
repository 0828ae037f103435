//! A message from Signal as the node takes it. Nothing in its text or its metadata names a number or an account.

use jiff::Timestamp;
use switchyard_sdk::{DIRECT_PREFIX, Inbound, Security};

use crate::{
    backend::{Message, MessageRef, Purpose},
    config::Settings,
};

const MENTION: &str = "@someone";

fn without_mentions(text: &str, mentions: &[(usize, usize)]) -> String {
    let mut mentions = mentions.to_vec();
    mentions.sort_unstable();
    let (mut plain, mut offset, mut hidden_until) = (String::new(), 0, 0);
    let mut mentions = mentions.into_iter().peekable();
    for character in text.chars() {
        let start = offset;
        offset += character.len_utf16();
        while let Some((first, length)) = mentions.next_if(|(first, _)| *first < offset) {
            plain.push_str(if start < hidden_until { "" } else { MENTION });
            hidden_until = hidden_until.max(first.saturating_add(length));
        }
        if start >= hidden_until {
            plain.push(character);
        }
    }
    plain
}

/// Without its files. The error is the counter for why it does not cross.
pub(crate) fn inbound(message: &Message, settings: &Settings, now: Timestamp) -> Result<Inbound, &'static str> {
    let endpoint = match &message.group {
        Some(id) => settings.groups.iter().find(|(_, it)| *it == id).ok_or("ignored_messages")?.0.clone(),
        None => [DIRECT_PREFIX, &message.sender].concat(),
    };
    let is_sender = |user: &String| *user == message.sender || Some(user) == message.sender_number.as_ref();
    if settings.allowed_users.as_ref().is_some_and(|users| !users.iter().any(is_sender)) {
        return Err("disallowed_messages");
    }
    if message.is_view_once {
        return Err("view_once_messages");
    }
    let (kind, subject) = match &message.purpose {
        Purpose::Say { quoting } => ("text", quoting.as_ref()),
        Purpose::React { to, is_removal } => (if *is_removal { "reaction_removed" } else { "reaction" }, Some(to)),
        Purpose::Edit(subject) => ("edit", Some(subject)),
        Purpose::Delete(subject) => ("delete", Some(subject)),
    };
    if message.text.is_empty() && message.files.is_empty() && kind != "delete" {
        return Err("ignored_messages");
    }
    Ok(Inbound {
        endpoint,
        sender: message.sender.clone(),
        id: Some(message.timestamp.to_string()),
        kind: kind.to_owned(),
        body: without_mentions(&message.text, &message.mentions),
        reply_to_native: subject.map(|it| it.timestamp.to_string()),
        reply_to_sender: subject.and_then(|MessageRef { author, .. }| author.clone()),
        expires_at: message.disappears_after.and_then(|life| now.checked_add(life).ok()),
        security: Some(Security { authenticated: true, signed: false, encrypted: true }),
        trail: Some("0".to_owned()),
        ..Inbound::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mention_is_found_by_utf16_units_and_any_range_is_safe() {
        assert_eq!(without_mentions("🙂 \u{fffc} and \u{fffc}!", &[(9, 1), (3, 1)]), "🙂 @someone and @someone!");
        assert_eq!(without_mentions("hi +12025550100.", &[(3, 12), (5, 2)]), "hi @someone.");
        assert_eq!(without_mentions("a🙂b", &[(2, 1), (9, 9), (3, usize::MAX)]), "a@someone@someone");
    }
}
