//! What one destination gets of a message. `docs/transforms.md` gives the order.

mod answers;
mod coordinates;
mod files;
mod layout;
mod location;
mod split;
mod tags;

use std::borrow::Cow;

use jiff::Timestamp;
use switchyard_model::{
    Attachment, Envelope, IdentityMode, Location, NativeMetadata, Period, Presentation, Reason, SenderForm, SenderTag,
    limits::MAX_PARTS,
};
use unicode_segmentation::UnicodeSegmentation;

pub(crate) use self::tags::QUOTE;
use self::{
    answers::Answer,
    layout::{Fields, Frame, Layout},
    split::Text,
    tags::Guard,
};
pub use self::{
    answers::is_amendment,
    files::{shed_large_attachments, shed_missing_attachment},
};
use crate::text::{neutralise, one_line, whole_graphemes};

const ELLIPSIS: &str = "…";
pub(crate) const ANONYMOUS_SUFFIX: &str = " User";
/// Starts the line that says what a message answers.
pub(crate) const ANSWER_MARK: &str = "↳";

/// What a destination can take: its adapter's capabilities, within its transport's limits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Outlet {
    pub attachments: bool,
    pub images: bool,
    pub video: bool,
    pub location: bool,
    pub reactions: bool,
    pub replies: bool,
    /// Whether it can change or delete a message that it has sent, and take a reaction back.
    pub edits: bool,
    /// Whether it can write to one person, outside any endpoint.
    pub direct: bool,
    /// The limit on each part in UTF-8 bytes, sender tag included.
    pub max_bytes: Option<usize>,
}

impl Outlet {
    /// An adapter that takes text and nothing else.
    pub const TEXT: Self =
        Self { attachments: false, location: false, reactions: false, replies: false, edits: false, ..Self::PROGRAM };

    /// This, less what its link cannot carry.
    #[must_use]
    pub fn within(self, link: switchyard_model::TransportLimits) -> Self {
        let max_bytes = self.max_bytes.into_iter().chain(link.max_bytes.map(|bytes| bytes as usize)).min();
        Self { images: self.images && link.images, video: self.video && link.video, max_bytes, ..self }
    }

    /// A program that reads an `api:` endpoint or the dead drop.
    pub const PROGRAM: Self = Self {
        attachments: true,
        images: true,
        video: true,
        location: true,
        reactions: true,
        replies: true,
        edits: true,
        direct: false,
        max_bytes: None,
    };
}

/// What the node knows of the people in a message.
#[derive(Clone, Default)]
pub struct Names<'a> {
    pub route: &'a str,
    /// The sender's alias on the route.
    pub alias: String,
    /// The name on the sender's verified link. It is looked up only in the mode `linked`.
    pub linked: Option<String>,
    /// Set if the message has a `reply_to` that is still known.
    pub subject: Option<Subject>,
}

/// The message that a reply or a reaction is about.
#[derive(Clone, Default)]
pub struct Subject {
    pub adapter: String,
    /// Its sender's alias as this destination has seen it. Without one, only the network may be named.
    pub alias: Option<String>,
    /// Whether its id on the destination's network is known.
    pub has_native_id: bool,
    /// Whether it has the same sender, who may therefore edit or delete it.
    pub is_own: bool,
}

/// All of a message's content that may leave the node.
#[derive(Debug, Default, PartialEq)]
pub struct Rendered {
    pub sender: Option<String>,
    pub kind: String,
    /// At least one, and each within the limit.
    pub parts: Vec<String>,
    /// Their `data` is still in the store.
    pub attachments: Vec<Attachment>,
    pub native: NativeMetadata,
    pub location: Option<Location>,
    pub created_at: Timestamp,
    /// Whether the destination is to show it as a reply or a reaction of its own kind. If not, the text says so.
    pub answers_natively: bool,
    /// Images and video that the transport could not take.
    pub demoted: u32,
}

/// Renders a message for one destination.
pub fn render(
    mut envelope: Envelope,
    presentation: &Presentation,
    outlet: Outlet,
    names: &Names<'_>,
) -> Result<Rendered, Reason> {
    // The default layout is no way out, since the template may be there to leave the sender out.
    let layout = presentation.template.as_deref().map(|text| Layout::of(text).ok_or(Reason::Unreadable)).transpose()?;
    let layout = layout.as_deref();
    let shows_sender = presentation.render.tag == SenderTag::Alias && layout.is_none_or(Layout::shows_sender);
    let is_nameless = envelope.passage.as_ref().is_some_and(|passage| passage.sender == SenderForm::Anonymous);
    let mode = shows_sender.then_some(if is_nameless { IdentityMode::Anonymous } else { presentation.identity_mode });
    let guard = Guard::new(layout, presentation.identity_mode == IdentityMode::Linked);
    let sender = mode.map(|mode| match mode {
        IdentityMode::Anonymous => anonymous(envelope.network()),
        IdentityMode::Pseudonymous => names.alias.clone(),
        IdentityMode::Linked => {
            names.linked.as_deref().and_then(|name| guard.honest_name(name)).unwrap_or_else(|| names.alias.clone())
        }
    });

    if let Cow::Owned(body) = neutralise(&envelope.body) {
        envelope.body = body;
    }
    if envelope.kind.contains(|c: char| !c.is_ascii_graphic()) {
        envelope.kind = one_line(&envelope.kind);
    }
    envelope.notes.iter_mut().for_each(|note| *note = files::clean_note(note));
    envelope.native.retain(|key, _| presentation.native_metadata.contains(key));
    let position = location::restrict(&mut envelope, presentation.location, outlet.location)?;
    let demoted = files::admit(&mut envelope, presentation, outlet);

    let Envelope { source, passage, mut kind, mut body, attachments, notes, native, location, reply_to, .. } = envelope;
    let created_at = round_down(envelope.created_at, presentation.timestamp_precision);
    let max_bytes = [outlet.max_bytes, presentation.max_bytes.map(|bytes| bytes as usize)];
    let max_bytes = max_bytes.into_iter().flatten().min().unwrap_or(usize::MAX);
    let is_emoji = notes.is_empty()
        && position.is_none()
        && body.trim().graphemes(true).take(2).count() == 1
        && body.trim().len() <= max_bytes;
    let (answer, subject) = (Answer::of(&kind, reply_to.is_some() || names.subject.is_some()), names.subject.as_ref());
    let answers_natively = answer.zip(subject).is_some_and(|(answer, it)| answer.is_native(it, outlet, is_emoji));
    let parts = if answers_natively && answer.is_some_and(Answer::is_bare) {
        vec![if answer == Some(Answer::Deletion) { "" } else { body.trim() }.to_owned()]
    } else {
        cut_to_chars(&mut body, presentation.render.max_chars as usize);
        guard.defuse(&mut body);
        for line in position.iter().chain(&notes) {
            body.extend([if body.is_empty() { "" } else { "\n" }, line]);
        }
        let in_words = answer.filter(|_| !answers_natively);
        if in_words.is_some_and(|answer| answer != Answer::Reply) {
            kind = "text".to_owned();
        }
        let mut answer = in_words.map(|answer| answer.line(subject, mode)).unwrap_or_default();
        if body.is_empty() {
            answer.pop();
            std::mem::swap(&mut body, &mut answer);
        }
        let sender = sender.as_deref();
        let frame = layout.map_or_else(
            || Frame::tagged(sender),
            |layout| {
                let network = passage.as_ref().map_or(source.adapter(), |passage| &passage.network);
                let route = names.route;
                layout.frame(&Fields { sender, network, route, kind: &kind, time: created_at })
            },
        );
        let max_parts = presentation.max_parts.unwrap_or(1).min(MAX_PARTS) as usize;
        let text = Text { frame: &frame, answer: &answer, body: &body, guard };
        text.fit(max_bytes, max_parts).ok_or(Reason::PayloadTooLarge)?
    };
    Ok(Rendered { sender, kind, parts, attachments, native, location, created_at, answers_natively, demoted })
}

/// Leaves of a message what may cross to a peer that can take `outlet`. The far node gives it its tag and its layout.
pub fn fit_for_peer(envelope: &mut Envelope, presentation: &Presentation, outlet: Outlet) -> Result<(), Reason> {
    envelope.native.retain(|key, _| presentation.native_metadata.contains(key));
    let position = location::restrict(envelope, presentation.location, outlet.location)?;
    files::admit(envelope, presentation, outlet);
    envelope.created_at = round_down(envelope.created_at, presentation.timestamp_precision);
    let Envelope { body, location, .. } = envelope;
    cut_to_chars(body, presentation.render.max_chars as usize);
    if let Some(line) = position.filter(|_| location.is_none()) {
        body.extend([if body.is_empty() { "" } else { "\n" }, &line]);
    }
    let parts = presentation.max_parts.unwrap_or(1).min(MAX_PARTS) as usize;
    let room = presentation.max_bytes.map_or(usize::MAX, |bytes| (bytes as usize).saturating_mul(parts));
    if body.len() > room {
        body.truncate(whole_graphemes(body, room.saturating_sub(ELLIPSIS.len())).len());
        body.push_str(ELLIPSIS);
    }
    Ok(())
}

fn anonymous(adapter: &str) -> String {
    let mut name = [adapter, ANONYMOUS_SUFFIX].concat();
    if let Some(first) = name.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    name
}

fn round_down(time: Timestamp, precision: Option<Period>) -> Timestamp {
    let step = precision.and_then(|precision| i128::try_from(precision.get().as_nanos()).ok());
    let Some(excess) = step.and_then(|step| time.as_nanosecond().checked_rem_euclid(step)) else { return time };
    let rounded = (time.as_nanosecond() - excess).max(Timestamp::MIN.as_nanosecond());
    Timestamp::from_nanosecond(rounded).unwrap_or(Timestamp::MIN)
}

/// The limit counts code points, as the reference implementation does.
fn cut_to_chars(body: &mut String, max_chars: usize) {
    let Some(kept) = max_chars.checked_sub(1) else { return };
    let mut rest = body.char_indices().skip(kept);
    if let (Some((cut, _)), Some(_)) = (rest.next(), rest.next()) {
        body.truncate(whole_graphemes(body, cut).len());
        body.push_str(ELLIPSIS);
    }
}
