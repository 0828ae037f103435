//! Messages that are about another: whether a destination can show that in its own way, and the words if it cannot.

use switchyard_model::IdentityMode;

use super::{ANSWER_MARK, Outlet, Subject, anonymous};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Answer {
    Reply,
    Reaction,
    ReactionRemoved,
    Edit,
    Deletion,
}

/// Whether a message of this type would change its subject.
pub fn is_amendment(kind: &str) -> bool {
    matches!(Answer::of(kind, true), Some(Answer::Edit | Answer::Deletion))
}

impl Answer {
    pub(super) fn of(kind: &str, has_subject: bool) -> Option<Self> {
        let named = [
            ("reaction", Self::Reaction),
            ("reaction_removed", Self::ReactionRemoved),
            ("edit", Self::Edit),
            ("delete", Self::Deletion),
        ];
        let named = named.into_iter().find(|(name, _)| kind.eq_ignore_ascii_case(name));
        named.map(|(_, answer)| answer).or(has_subject.then_some(Self::Reply))
    }

    pub(super) fn is_native(self, subject: &Subject, outlet: Outlet, is_emoji: bool) -> bool {
        subject.has_native_id
            && match self {
                Self::Reply => outlet.replies,
                Self::Reaction => outlet.reactions && is_emoji,
                Self::ReactionRemoved => outlet.reactions && outlet.edits && is_emoji,
                Self::Edit | Self::Deletion => outlet.edits && subject.is_own,
            }
    }

    /// Whether its native form has no place for a tag.
    pub(super) fn is_bare(self) -> bool {
        !matches!(self, Self::Reply | Self::Edit)
    }

    /// `mode` is `None` where senders are not shown at all.
    pub(super) fn line(self, subject: Option<&Subject>, mode: Option<IdentityMode>) -> String {
        let (what, preposition) = match self {
            Self::Reply => ("reply", "to"),
            Self::Reaction => ("reaction", "to"),
            Self::ReactionRemoved => ("reaction removed", "from"),
            Self::Edit => return format!("{ANSWER_MARK} edited:\n"),
            Self::Deletion => return format!("{ANSWER_MARK} deleted a message\n"),
        };
        let Some((subject, mode)) = subject.zip(mode) else { return format!("{ANSWER_MARK} {what}:\n") };
        let alias = subject.alias.clone().filter(|_| mode != IdentityMode::Anonymous);
        format!("{ANSWER_MARK} {what} {preposition} {}:\n", alias.unwrap_or_else(|| anonymous(&subject.adapter)))
    }
}
