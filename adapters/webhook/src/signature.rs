//! Standard Webhooks' symmetric signatures: HMAC-SHA256 of the id, the time and the body.

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, STANDARD_NO_PAD},
};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

pub(crate) const ID: &str = "webhook-id";
pub(crate) const TIMESTAMP: &str = "webhook-timestamp";
pub(crate) const SIGNATURE: &str = "webhook-signature";
pub(crate) const MIN_SECRET_BYTES: usize = 24;

/// What a signature covers.
#[derive(Clone, Copy)]
pub(crate) struct Signed<'a> {
    pub(crate) id: &'a str,
    pub(crate) timestamp: &'a str,
    pub(crate) body: &'a [u8],
}

/// More than one while a secret is being replaced.
pub(crate) struct Secrets(Vec<Hmac<Sha256>>);

impl Secrets {
    pub(crate) fn parse<'a>(texts: impl IntoIterator<Item = &'a str>) -> Option<Self> {
        let secret = |text: &str| {
            let text = text.trim().trim_start_matches("whsec_").trim_end_matches('=');
            Hmac::new_from_slice(&STANDARD_NO_PAD.decode(text).ok().filter(|key| key.len() >= MIN_SECRET_BYTES)?).ok()
        };
        texts.into_iter().map(secret).collect::<Option<_>>().map(Self)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn macs(&self, Signed { id, timestamp, body }: Signed<'_>) -> impl Iterator<Item = Hmac<Sha256>> {
        let parts = [id.as_bytes(), b".", timestamp.as_bytes(), b".", body];
        self.0.iter().map(move |key| parts.iter().fold(key.clone(), Mac::chain_update))
    }

    pub(crate) fn sign(&self, signed: Signed<'_>) -> String {
        let signatures = self.macs(signed).map(|mac| format!("v1,{}", STANDARD.encode(mac.finalize().into_bytes())));
        signatures.collect::<Vec<_>>().join(" ")
    }

    pub(crate) fn verify(&self, signed: Signed<'_>, header: &str) -> bool {
        let offered: Vec<_> =
            header.split(' ').filter_map(|it| STANDARD.decode(it.strip_prefix("v1,")?).ok()).collect();
        self.macs(signed).any(|mac| offered.iter().any(|signature| mac.clone().verify_slice(signature).is_ok()))
    }
}
