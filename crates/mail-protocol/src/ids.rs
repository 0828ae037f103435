//! Identifiers and handles. Each is checked as it is read, so none can hold a space or a control character.

use std::str::FromStr;

use ed25519_dalek::VerifyingKey;
use serde::{Deserialize, Serialize};
use switchyard_model::{NodeId, is_mail_domain, text_type};
use utoipa::ToSchema;

const ED25519_CODEC: [u8; 2] = [0xed, 0x01];
const DID_KEY_CHARS: usize = 56;
const MAX_SLUG_BYTES: usize = 128;
const MAX_LOCAL_PART_BYTES: usize = 64;

fn did_of(key: &[u8; 32]) -> String {
    format!("did:key:z{}", bs58::encode([&ED25519_CODEC[..], key].concat()).into_string())
}

fn key_of(did: &str) -> Option<VerifyingKey> {
    // Decoding takes quadratic time.
    let digits = did.strip_prefix("did:key:z").filter(|_| did.len() == DID_KEY_CHARS)?;
    VerifyingKey::try_from(bs58::decode(digits).into_vec().ok()?.strip_prefix(&ED25519_CODEC)?).ok()
}

fn is_slug(text: &str) -> bool {
    let is_allowed = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b':' | b'-');
    (1..=MAX_SLUG_BYTES).contains(&text.len()) && !text.starts_with([':', '-']) && text.bytes().all(is_allowed)
}

macro_rules! prefixed {
    ($name:ident, $prefix:literal, $form:literal, $is_valid:expr) => {
        text_type!(
            #[doc = concat!("`", $prefix, $form, "`")]
            $name
        );

        impl FromStr for $name {
            type Err = &'static str;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                let is_valid = text.strip_prefix($prefix).is_some_and($is_valid);
                is_valid.then(|| Self(text.to_owned())).ok_or(concat!("expected an id like ", $prefix, $form))
            }
        }
    };
}

macro_rules! key_ids {
    ($($name:ident $prefix:literal),+ $(,)?) => {$(
        prefixed!($name, $prefix, "did:key:z6Mk…", |did| key_of(did).is_some());

        impl $name {
            pub fn of(key: &VerifyingKey) -> Self {
                Self([$prefix, &did_of(key.as_bytes())].concat())
            }

            pub fn did(&self) -> Did {
                Did(self.0.trim_start_matches($prefix).to_owned())
            }
        }
    )+};
}

macro_rules! slug_ids {
    ($($name:ident $prefix:literal),+ $(,)?) => {$(
        prefixed!($name, $prefix, "SLUG", is_slug);

        impl $name {
            pub fn random() -> Self {
                Self(format!("{}{}", $prefix, hex::encode(rand::random::<[u8; 16]>())))
            }

            pub fn slug(&self) -> &str {
                self.0.strip_prefix($prefix).unwrap_or_default()
            }
        }
    )+};
}

key_ids!(Did "", ParticipantId "participant:", NymId "nym:", RoutingId "routing:", NodeDid "node:");
slug_ids!(
    EnvelopeId "message-envelope:",
    MailId "message:",
    RequestId "contact-request:",
    ContactNym "contact-nym:",
    PassportId "passport:capability:",
    RevocationId "passport-revocation:",
    DelegationId "delegation:key:",
);

impl Did {
    pub(crate) fn key(&self) -> Option<VerifyingKey> {
        key_of(&self.0)
    }

    pub fn as_participant(&self) -> ParticipantId {
        ParticipantId(format!("participant:{self}"))
    }
}

impl From<NodeId> for NodeDid {
    fn from(node: NodeId) -> Self {
        Self(format!("node:{}", did_of(&node.0)))
    }
}

impl From<&EnvelopeId> for MailId {
    fn from(id: &EnvelopeId) -> Self {
        Self(format!("message:{}", id.slug()))
    }
}

impl From<&MailId> for EnvelopeId {
    fn from(id: &MailId) -> Self {
        Self(format!("message-envelope:{}", id.slug()))
    }
}

/// Who sends, or where a message is sent to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub enum Subject {
    #[serde(rename = "participant/id")]
    Participant(ParticipantId),
    #[serde(rename = "nym/id")]
    Nym(NymId),
    #[serde(rename = "routing-subject/id")]
    Routing(RoutingId),
    #[serde(rename = "node/id")]
    Node(NodeDid),
    #[serde(rename = "contact-nym/id")]
    ContactNym(ContactNym),
}

impl Subject {
    pub fn id(&self) -> &str {
        match self {
            Self::Participant(id) => id.as_str(),
            Self::Nym(id) => id.as_str(),
            Self::Routing(id) => id.as_str(),
            Self::Node(id) => id.as_str(),
            Self::ContactNym(id) => id.as_str(),
        }
    }

    /// One that a passport may list as a route, which a participant's own id is not.
    pub fn route(id: &str) -> Option<Self> {
        id.parse()
            .map(Self::ContactNym)
            .or_else(|_| id.parse().map(Self::Routing))
            .or_else(|_| id.parse().map(Self::Node))
            .ok()
    }
}

text_type! {
    /// `name@domain`, in lower case. `@domain` stands for that backbone's operators.
    Address
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        // As a mail reader copies it.
        let bare = text.strip_suffix('>').and_then(|rest| rest.rsplit_once('<')).map_or(text, |(_, bare)| bare);
        let lower = bare.to_ascii_lowercase();
        let (name, domain) = lower
            .strip_prefix("mailto:")
            .unwrap_or(&lower)
            .split_once('@')
            .ok_or("a handle is like ann@example.org")?;
        let is_word = |word: &str| {
            !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_+".contains(&byte))
        };
        if name.len() > MAX_LOCAL_PART_BYTES || !name.is_empty() && !name.split('.').all(is_word) {
            return Err("before its @, a handle has up to 64 of a-z, 0-9, '-', '_' and '+', with single dots between");
        }
        is_mail_domain(domain)
            .then(|| Self(format!("{name}@{domain}")))
            .ok_or("after its @, a handle has one domain, such as example.org")
    }
}

impl Address {
    pub fn domain(&self) -> &str {
        self.0.split_once('@').unwrap_or_default().1
    }

    pub fn is_operators(&self) -> bool {
        self.0.starts_with('@')
    }

    pub fn as_handle(&self) -> Option<PublicHandle> {
        (!self.is_operators()).then(|| PublicHandle {
            kind: HandleKind::Email,
            value: self.0.clone(),
            attestation_ref: None,
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HandleKind {
    Email,
    Phone,
    Other,
}

/// A handle as an artifact has it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PublicHandle {
    pub kind: HandleKind,
    pub value: String,
    #[serde(rename = "attestation-ref", default, skip_serializing_if = "Option::is_none")]
    pub attestation_ref: Option<String>,
}

impl PublicHandle {
    pub fn address(&self) -> Option<Address> {
        self.value.parse().ok().filter(|address: &Address| self.kind == HandleKind::Email && !address.is_operators())
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.kind == other.kind && self.value.eq_ignore_ascii_case(&other.value)
    }
}

#[cfg(test)]
mod tests {
    use ed25519_dalek::SigningKey;

    use super::*;

    #[test]
    fn the_published_test_key_has_its_published_did() {
        let key = SigningKey::from_bytes(&[0x29; 32]).verifying_key();
        let did = "did:key:z6MkwJFpvJVFe15ygGgYLTYuiPwfhkkDRkMG4eKQFT8g65yE";
        assert_eq!(ParticipantId::of(&key).did().as_str(), did);
        assert_eq!(did.parse::<Did>().unwrap().key(), Some(key));
        assert!(did.parse::<ParticipantId>().is_err() && did[..55].parse::<Did>().is_err());
    }

    #[test]
    fn a_handle_reads_as_people_paste_it_and_can_hold_nothing_else() {
        for text in ["ann@example.org", " Ann@Example.ORG\r\n", "Ann Lee <ann@example.org>", "mailto:ann@example.org"] {
            assert_eq!(text.parse::<Address>().unwrap().as_str(), "ann@example.org");
        }
        for text in ["ann", "a@b@c", "a@b, c@d", "a\r\nBcc: x@y", "аnn@example.org", "a..b@c", "a@", "a@b/c"] {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }
}
