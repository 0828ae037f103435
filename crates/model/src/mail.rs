//! The settings of personal mail.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub const MAIL_TYPE: &str = "mail";
const MAX_DOMAIN_BYTES: usize = 253;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct MailSettings {
    /// The domains of this backbone's own handles. Its peers list them in `mailDomains`.
    pub domains: Vec<String>,
    /// What one participant's messages and outbox may take. By default, 1 GiB.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_mailbox_bytes: Option<u64>,
    /// What one participant's recorded messages may take in the vault. By default, 1 GiB.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_vault_bytes: Option<u64>,
}

/// In lower case, and in its ASCII form.
pub fn is_mail_domain(text: &str) -> bool {
    let is_label = |label: &str| {
        let is_allowed = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
        !label.is_empty() && label.trim_matches('-') == label && label.bytes().all(is_allowed)
    };
    text.len() <= MAX_DOMAIN_BYTES && text.split('.').all(is_label)
}
