//! Layer 3: what a participant has decided. Each kind has its own schema, and there is none for a message's headers.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use switchyard_model::named_enum;

use crate::{ContactNym, MailId, ParticipantId, Passport, PassportId, RequestId, Revocation, RevocationId, Subject};

const CAPABILITY: &str = "messaging-receive";

named_enum! {
    Membership as "status" {
        Active = "active",
        Revoked = "revoked",
        Blocked = "blocked",
    }
}

named_enum! {
    Retention as "retention" {
        /// Takes it out of the archive.
        Keep = "keep-local",
        Archive = "archive",
        Delete = "delete",
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum FactTarget {
    #[serde(rename = "message/id")]
    Message(MailId),
    #[serde(rename = "thread/id")]
    Thread(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "schema")]
pub enum Decision {
    #[serde(rename = "messaging.passport-issued.v1")]
    PassportIssued {
        #[serde(rename = "passport/id")]
        passport: PassportId,
        #[serde(rename = "capability/id")]
        capability: String,
        #[serde(rename = "sender/subject")]
        sender: Subject,
        #[serde(rename = "receiver/route")]
        route: Subject,
        purpose: String,
        #[serde(rename = "contact-request/id")]
        request: RequestId,
        #[serde(rename = "contact-nym/id", default, skip_serializing_if = "Option::is_none")]
        nym: Option<ContactNym>,
        #[serde(rename = "expires/at")]
        expires_at: Timestamp,
    },
    #[serde(rename = "messaging.passport-revoked.v1")]
    PassportRevoked {
        #[serde(rename = "passport/id")]
        passport: PassportId,
        #[serde(rename = "capability/id")]
        capability: String,
        #[serde(rename = "revocation/id")]
        revocation: RevocationId,
    },
    #[serde(rename = "messaging.retention-decided.v1")]
    Retention {
        target: FactTarget,
        #[serde(rename = "decision/kind")]
        kind: Retention,
        #[serde(rename = "decided/by")]
        by: ParticipantId,
    },
    #[serde(rename = "messaging.crisis-marked.v1")]
    Crisis {
        target: FactTarget,
        /// `marked` or `cleared`.
        #[serde(rename = "mark/kind")]
        kind: String,
        #[serde(rename = "marked/by")]
        by: ParticipantId,
    },
    #[serde(rename = "messaging.flag.v1")]
    Flag {
        #[serde(rename = "message/id")]
        message: MailId,
        #[serde(rename = "mailbox/id")]
        mailbox: String,
        #[serde(rename = "flag/name")]
        name: String,
        /// `set` or `cleared`.
        #[serde(rename = "flag/state")]
        state: String,
        #[serde(rename = "actor/ref")]
        by: ParticipantId,
        #[serde(rename = "source/device-id", default, skip_serializing_if = "Option::is_none")]
        device: Option<String>,
    },
    #[serde(rename = "relationship-membership-fact.v1")]
    Membership {
        #[serde(rename = "owner/ref")]
        owner: ParticipantId,
        #[serde(rename = "contact/ref")]
        contact: ParticipantId,
        #[serde(rename = "class/id")]
        class: String,
        status: Membership,
        #[serde(rename = "actor/ref")]
        by: ParticipantId,
        #[serde(rename = "tx/id")]
        transaction: String,
    },
}

impl Decision {
    pub fn issued(passport: &Passport, sender: &ParticipantId) -> Option<Self> {
        let profile = passport.profiles().next()?;
        Some(Self::PassportIssued {
            passport: passport.passport_id.clone(),
            capability: CAPABILITY.to_owned(),
            sender: Subject::Participant(sender.clone()),
            route: profile.route()?,
            purpose: "messaging".to_owned(),
            request: profile.request,
            nym: profile.contact_nym_id,
            expires_at: passport.expires_at,
        })
    }

    pub fn revoked(passport: &Passport, revocation: &Revocation) -> Self {
        let (passport, revocation) = (passport.passport_id.clone(), revocation.revocation_id.clone());
        Self::PassportRevoked { passport, capability: CAPABILITY.to_owned(), revocation }
    }

    pub fn crisis(target: FactTarget, is_marked: bool, by: &ParticipantId) -> Self {
        Self::Crisis { target, kind: if is_marked { "marked" } else { "cleared" }.to_owned(), by: by.clone() }
    }

    pub fn read(message: MailId, mailbox: &str, is_read: bool, by: &ParticipantId, device: Option<String>) -> Self {
        let (name, state) = ("read".to_owned(), if is_read { "set" } else { "cleared" }.to_owned());
        Self::Flag { message, mailbox: mailbox.to_owned(), name, state, by: by.clone(), device }
    }

    pub fn membership(owner: &ParticipantId, contact: &ParticipantId, status: Membership, transaction: String) -> Self {
        let (owner, contact, class) = (owner.clone(), contact.clone(), "contacts".to_owned());
        Self::Membership { by: owner.clone(), owner, contact, class, status, transaction }
    }

    /// Whether it sets its flag, makes its mark, or archives its message.
    pub fn is_set(&self) -> bool {
        match self {
            Self::Flag { state: word, .. } | Self::Crisis { kind: word, .. } => word != "cleared",
            Self::Retention { kind, .. } => *kind == Retention::Archive,
            _ => true,
        }
    }

    /// What it is about. Of the facts with one subject only the latest counts, so only that is kept.
    pub fn subject(&self) -> Option<(&'static str, FactTarget)> {
        match self {
            Self::Flag { message, .. } => Some(("read", FactTarget::Message(message.clone()))),
            Self::Crisis { target, .. } => Some(("crisis", target.clone())),
            Self::Retention { target, .. } => Some(("retention", target.clone())),
            _ => None,
        }
    }

    const fn name(&self) -> &'static str {
        match self {
            Self::PassportIssued { .. } => "messaging.passport-issued",
            Self::PassportRevoked { .. } => "messaging.passport-revoked",
            Self::Retention { .. } => "messaging.retention-decided",
            Self::Crisis { .. } => "messaging.crisis-marked",
            Self::Flag { .. } => "messaging.flag",
            Self::Membership { .. } => "relationship-membership",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fact {
    #[serde(flatten)]
    pub decision: Decision,
    #[serde(rename = "schema/v")]
    version: u8,
    #[serde(rename = "event/at")]
    pub at: Timestamp,
    #[serde(rename = "fact/id")]
    pub id: String,
}

impl Fact {
    pub fn new(decision: Decision, at: Timestamp) -> Self {
        let id = format!("fact:{}:{}", decision.name(), hex::encode(rand::random::<[u8; 16]>()));
        Self { decision, version: 1, at, id }
    }
}
