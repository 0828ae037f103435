//! A message as a mail reader wants it. No I/O.

use std::io;

use mail_builder::{MessageBuilder, headers::raw::Raw};
use switchyard_mail_protocol::{Address, MailId, MailSummary};

/// One line, with nothing that a reader would decode into more.
fn inert(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}'), " ").replace("=?", "= ?")
}

fn address(handle: &Address) -> String {
    if handle.is_operators() { format!("operators{handle}") } else { handle.to_string() }
}

fn message_id(id: &MailId) -> String {
    format!("{}@switchyard.invalid", id.slug().replace(':', "_"))
}

/// Every body is plain text, so that no reader takes it for HTML.
pub(super) fn write(summary: &MailSummary, body: &str) -> io::Result<String> {
    let mut message = MessageBuilder::new()
        .message_id(message_id(&summary.id))
        .date(summary.sent_at.min(summary.received_at).as_second().max(0))
        .to(address(&summary.to))
        .subject(inert(&summary.preview))
        .header("X-Switchyard-Id", Raw::new(summary.id.as_str()))
        .header("X-Switchyard-Content-Type", Raw::new(summary.content_type.as_str()))
        .text_body(body);
    message = match &summary.from_name {
        Some(name) => message.from((inert(name), address(&summary.from))),
        None => message.from(address(&summary.from)),
    };
    if let Some(parent) = &summary.parent {
        let root = summary.thread.parse().ok().filter(|root| root != parent);
        let ancestors: Vec<_> = root.iter().chain([parent]).map(message_id).collect();
        message = message.in_reply_to(message_id(parent)).references(ancestors);
    }
    Ok(message.write_to_string()?.replace("\r\n", "\n"))
}
