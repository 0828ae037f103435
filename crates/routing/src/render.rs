//! The text that a destination gets, built in the reference implementation's order.

use jiff::Timestamp;
use switchyard_model::{Attachment, Envelope, IdentityMode, Location, NativeMetadata, Presentation, Reason, SenderTag};

const ELLIPSIS: char = '…';
pub(crate) const ANONYMOUS_SUFFIX: &str = " User";

/// What a destination can take: its adapter's capabilities, within its transport's limits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Outlet {
    pub attachments: bool,
    pub images: bool,
    pub video: bool,
    pub location: bool,
    pub reactions: bool,
    pub replies: bool,
    /// Whether it can write to one person, outside any endpoint.
    pub direct: bool,
    /// The limit on each part in UTF-8 bytes, sender tag included.
    pub max_bytes: Option<usize>,
}

impl Outlet {
    /// A program that reads an `api:` endpoint or the dead drop.
    pub const PROGRAM: Self = Self {
        attachments: true,
        images: true,
        video: true,
        location: true,
        reactions: true,
        replies: true,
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
}

/// All of a message's content that may leave the node.
#[derive(Debug, PartialEq)]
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
    envelope: Envelope,
    presentation: &Presentation,
    outlet: Outlet,
    names: &Names<'_>,
) -> Result<Rendered, Reason> {
    let sender = match (presentation.render.tag, presentation.identity_mode) {
        (SenderTag::None, _) => None,
        (SenderTag::Alias, IdentityMode::Pseudonymous | IdentityMode::Linked) => Some(names.alias.clone()),
        (SenderTag::Alias, IdentityMode::Anonymous) => Some(anonymous(envelope.source.adapter())),
    };
    let Envelope { mut body, mut attachments, mut notes, mut native, kind, created_at, .. } = envelope;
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
    Ok(Rendered {
        sender,
        kind,
        parts: vec![text],
        attachments,
        native,
        location: None,
        created_at,
        answers_natively: false,
        demoted: 0,
    })
}

/// Replaces each attachment over `max_bytes` with a note.
pub fn shed_large_attachments(envelope: &mut Envelope, max_bytes: u64) {
    for large in envelope.attachments.extract_if(.., |attachment| attachment.size > max_bytes) {
        let (name, size) = (large.filename.replace(char::is_control, " "), large.size);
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
