//! All that routes and policies decide about what a destination sees of one copy of a message.

use serde::{Deserialize, Serialize};

use crate::{
    AttachmentRule, IdentityMode, LocationRule, Period, PolicyRules, Render, RouteSpec, SecurityMode, SenderTag,
    Template, TemplatePiece,
};

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A delivery records this as it stood when the message came in, and its row is rewritten at each step. So only what
/// differs from the default is written, under short names. The tests of routing use the long ones.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Presentation {
    #[serde(rename = "id", alias = "identityMode", skip_serializing_if = "is_default")]
    pub identity_mode: IdentityMode,
    #[serde(skip_serializing_if = "is_default")]
    pub render: Render,
    #[serde(skip_serializing_if = "is_default")]
    pub template: Option<String>,
    #[serde(rename = "nm", alias = "nativeMetadata", skip_serializing_if = "is_default")]
    pub native_metadata: Vec<String>,
    /// Of each part, the sender's tag included.
    #[serde(rename = "b", alias = "maxBytes", skip_serializing_if = "is_default")]
    pub max_bytes: Option<u32>,
    /// By default, 1.
    #[serde(rename = "n", alias = "maxParts", skip_serializing_if = "is_default")]
    pub max_parts: Option<u32>,
    #[serde(rename = "ra", alias = "rejectsAttachments", skip_serializing_if = "is_default")]
    pub rejects_attachments: bool,
    #[serde(rename = "ab", alias = "maxAttachmentBytes", skip_serializing_if = "is_default")]
    pub max_attachment_bytes: Option<u32>,
    #[serde(rename = "l", alias = "location", skip_serializing_if = "is_default")]
    pub location: LocationRule,
    #[serde(rename = "t", alias = "timestampPrecision", skip_serializing_if = "is_default")]
    pub timestamp_precision: Option<Period>,
    /// The least that it may be sent to a peer with, whatever becomes of its route meanwhile.
    #[serde(rename = "s", skip_serializing_if = "is_default")]
    pub security: SecurityMode,
    /// The names of the Policies that matched, for a trace.
    #[serde(rename = "p", alias = "policies", skip_serializing_if = "is_default")]
    pub policies: Vec<String>,
    /// A Policy that its route names was not in force, so it has to be judged afresh before it is sent.
    #[serde(skip_serializing_if = "is_default")]
    pub is_unjudged: bool,
}

fn least<T: Ord>(one: Option<T>, other: Option<T>) -> Option<T> {
    one.into_iter().chain(other).min()
}

impl Presentation {
    /// A route's own, under `rules`. Of several limits the strictest holds, and of several templates the first.
    pub fn of<'a>(
        route: &RouteSpec,
        default_location: LocationRule,
        rules: impl Iterator<Item = (&'a str, &'a PolicyRules)> + Clone,
    ) -> Self {
        let each = || rules.clone().map(|(_, rules)| rules);
        let strips_metadata = each().any(|rules| rules.strip_metadata);
        Self {
            identity_mode: each().filter_map(|rules| rules.identity_mode).fold(route.identity_mode, Ord::max),
            render: route.render,
            template: each().find_map(|rules| rules.template.clone()).or_else(|| route.template.clone()),
            native_metadata: if strips_metadata { Vec::new() } else { route.native_metadata.clone() },
            max_bytes: each().filter_map(|rules| rules.max_payload_bytes).min(),
            max_parts: each().filter_map(|rules| rules.max_parts).min(),
            rejects_attachments: each().any(|rules| rules.attachments == Some(AttachmentRule::Reject)),
            max_attachment_bytes: each().filter_map(|rules| rules.max_attachment_bytes).min(),
            location: each().filter_map(|rules| rules.location).max().unwrap_or(default_location),
            timestamp_precision: each().filter_map(|rules| rules.timestamp_precision).max(),
            security: route.mode(),
            policies: rules.clone().map(|(name, _)| name.to_owned()).collect(),
            is_unjudged: false,
        }
    }

    /// Whether the text has a place for the sender.
    pub fn shows_sender(&self) -> bool {
        match self.template.as_deref().map(str::parse::<Template>) {
            Some(Ok(template)) => template.pieces().contains(&TemplatePiece::Sender),
            _ => self.render.tag == SenderTag::Alias,
        }
    }

    /// Whether a destination learns the sender's alias or linked name.
    pub fn names_sender(&self) -> bool {
        self.identity_mode != IdentityMode::Anonymous && self.render.tag != SenderTag::None && self.shows_sender()
    }

    /// This, less whatever `other` would have hidden or cut.
    #[must_use]
    pub fn no_looser_than(&self, other: &Self) -> Self {
        let mut strict = self.clone();
        strict.identity_mode = self.identity_mode.max(other.identity_mode);
        if other.render.tag == SenderTag::None {
            strict.render.tag = SenderTag::None;
        }
        strict.template = match (self.shows_sender(), other.shows_sender()) {
            (false, true) => self.template.clone(),
            (true, false) => other.template.clone(),
            _ => other.template.clone().or(strict.template),
        };
        let max_chars = [self, other].map(|one| one.render.max_chars);
        strict.render.max_chars = max_chars.into_iter().filter(|max| *max > 0).min().unwrap_or(0);
        strict.native_metadata.retain(|key| other.native_metadata.contains(key));
        strict.max_bytes = least(self.max_bytes, other.max_bytes);
        strict.max_parts = least(self.max_parts, other.max_parts);
        strict.rejects_attachments |= other.rejects_attachments;
        strict.max_attachment_bytes = least(self.max_attachment_bytes, other.max_attachment_bytes);
        strict.location = self.location.max(other.location);
        strict.timestamp_precision = self.timestamp_precision.max(other.timestamp_precision);
        strict.security = self.security.max(other.security);
        strict.policies.extend(other.policies.iter().filter(|name| !self.policies.contains(name)).cloned());
        strict
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sender_whom_either_hides_stays_hidden() {
        let layout = |tag, template: Option<&str>, max_chars| Presentation {
            render: Render { tag, max_chars },
            template: template.map(str::to_owned),
            ..Presentation::default()
        };
        let showing = [layout(SenderTag::Alias, None, 0), layout(SenderTag::None, Some("{sender}: {body}"), 90)];
        let hiding = [layout(SenderTag::None, None, 40), layout(SenderTag::Alias, Some("> {body}"), 40)];
        for (shows, hides) in showing.iter().flat_map(|shows| hiding.iter().map(move |hides| (shows, hides))) {
            for both in [shows.no_looser_than(hides), hides.no_looser_than(shows)] {
                assert_eq!((both.shows_sender(), both.render.max_chars), (false, 40), "{shows:?} and {hides:?}");
            }
        }
    }
}
