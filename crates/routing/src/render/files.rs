//! Which attachments cross, under which names, and the notes that stand for the others.

use switchyard_model::{Attachment, Envelope, Presentation};

use super::Outlet;
use crate::text::{look_alike, one_line};

const OMITTED: &str = "[attachment omitted]";

/// Replaces each attachment over `max_bytes` with a note.
pub fn shed_large_attachments(envelope: &mut Envelope, max_bytes: u64) {
    for large in envelope.attachments.extract_if(.., |attachment| attachment.size > max_bytes) {
        let (name, size) = (file_name(&large.filename), large.size);
        envelope.notes.push(format!("[dropped {name}: {size} B over {max_bytes} B limit]"));
    }
}

/// Replaces each attachment with the content `chunks`, which the store had no room for, by a note.
pub fn shed_missing_attachment(envelope: &mut Envelope, chunks: &[[u8; 16]]) {
    for missing in envelope.attachments.extract_if(.., |attachment| attachment.chunks == chunks) {
        envelope.notes.push(format!("[dropped {}: cas budget exceeded]", file_name(&missing.filename)));
    }
}

pub(super) fn omit_all(envelope: &mut Envelope) {
    envelope.notes.extend(envelope.attachments.drain(..).map(|_| OMITTED.to_owned()));
}

/// Leaves the attachments that may cross, and returns how many of the others only the transport kept back.
pub(super) fn admit(envelope: &mut Envelope, presentation: &Presentation, outlet: Outlet) -> u32 {
    if !outlet.attachments || presentation.rejects_attachments {
        omit_all(envelope);
    }
    if let Some(max_bytes) = presentation.max_attachment_bytes {
        shed_large_attachments(envelope, max_bytes.into());
    }
    let mut demoted = 0;
    envelope.attachments.retain_mut(|Attachment { filename, mime, .. }| {
        let claimed = one_line(mime);
        (*filename, *mime) = (file_name(filename), media_type(claimed.trim()).to_owned());
        let medium = claimed.trim().split('/').next().unwrap_or_default();
        let media = [("image", outlet.images), ("video", outlet.video)];
        let barred = media.into_iter().find(|(name, crosses)| !crosses && medium.eq_ignore_ascii_case(name));
        if let Some((medium, _)) = barred {
            envelope.notes.push(format!("[{medium} '{filename}' omitted — constrained transport]"));
            demoted += 1;
        }
        barred.is_none()
    });
    demoted
}

/// A note that was written on the way in, whatever file name it quotes.
pub(super) fn clean_note(note: &str) -> String {
    let inside = note.strip_prefix('[').and_then(|note| note.strip_suffix(']')).unwrap_or(note);
    format!("[{}]", unbracketed(inside))
}

/// On one line, and unable to close a note or to open a tag.
fn unbracketed(text: &str) -> String {
    let round = |c: char| match look_alike(c) {
        '[' => '(',
        ']' => ')',
        _ => c,
    };
    one_line(text).chars().map(round).collect()
}

/// Without its folders, which could lead a plugin that saves it astray, and often name the sender.
fn file_name(given: &str) -> String {
    match unbracketed(given.rsplit(['/', '\\']).next().unwrap_or_default()).trim() {
        "" | "." | ".." => "attachment",
        name => name,
    }
    .to_owned()
}

fn media_type(claimed: &str) -> &str {
    let is_token = |text: &str| {
        !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"!#$&^_.+-".contains(&byte))
    };
    let is_parameter = |text: &str| {
        text.trim().split_once('=').is_some_and(|(name, value)| is_token(name) && is_token(value.trim_matches('"')))
    };
    let mut fields = claimed.split(';');
    let essence = fields.next().unwrap_or_default().trim_end();
    match essence.split_once('/') {
        Some((medium, format)) if is_token(medium) && is_token(format) => {
            if fields.all(is_parameter) {
                claimed
            } else {
                essence
            }
        }
        _ => "application/octet-stream",
    }
}
