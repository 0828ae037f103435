//! A PublicService of the type `mail`, and the domains that peers answer for.

use super::Report;
use crate::{
    PublicServiceSpec, is_mail_domain,
    limits::{MAILBOX_BYTES, MAX_MAIL_DOMAINS},
};

impl Report<'_> {
    pub(super) fn mail_domains(&mut self, at: &str, domains: &[String]) {
        for (field, _) in self.listed(at, domains, MAX_MAIL_DOMAINS).into_iter().filter(|(_, it)| !is_mail_domain(it)) {
            self.error(&field, "this is not a domain", "write it in lower-case ASCII, like example.org");
        }
    }

    pub(super) fn mail_service(&mut self, spec: &PublicServiceSpec) {
        self.own_service(spec);
        let Some(mail) = spec.mail.as_ref().filter(|mail| !mail.domains.is_empty()) else {
            return self.error(
                "spec.mail",
                "mail needs a domain for its handles",
                "write mail: {domains: [example.org]}",
            );
        };
        self.mail_domains("spec.mail.domains", &mail.domains);
        self.number("spec.mail.maxMailboxBytes", mail.max_mailbox_bytes, MAILBOX_BYTES);
        self.number("spec.mail.maxVaultBytes", mail.max_vault_bytes, MAILBOX_BYTES);
    }
}
