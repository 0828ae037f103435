//! `message-envelope.v1`.

use base64::{Engine, engine::general_purpose::STANDARD};
use ed25519_dalek::SigningKey;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use switchyard_model::named_enum;

use crate::{
    DelegationProof, Did, EnvelopeId, Fault, MAX_ARTIFACT_BYTES, MAX_BODY_BYTES, MAX_INLINE_BYTES, MailId, NymId,
    ParticipantId, Passport, PassportId, PublicHandle, SEND_GRANT, Signed, Subject, digest,
    signing::{Artifact, Signature, check, constant, require, signed},
};

const BY_REFERENCE: &str = "artifact-store:";
const MAX_THREAD_BYTES: usize = 256;
const MAX_POLICY_CHARS: usize = 128;
/// JSON may take six bytes for one of the body.
const MAX_ENVELOPE_BYTES: usize = 6 * MAX_INLINE_BYTES + MAX_ARTIFACT_BYTES;

constant!(Schema = "message-envelope.v1");
constant!(VaultProfile = "agora-vault-entry.v1");

named_enum! {
    #[derive(Default)]
    ContentType as "content type" {
        #[default]
        Plain = "text/plain",
        Markdown = "text/markdown",
        /// An object that names its type in `schema`.
        Json = "application/json",
    }
}

impl ContentType {
    pub fn admits(self, body: &[u8]) -> bool {
        self != Self::Json || serde_json::from_slice::<Value>(body).is_ok_and(|json| json["schema"].is_string())
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Encoding {
    #[serde(rename = "utf-8")]
    Utf8,
    #[serde(rename = "base64")]
    Base64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Body {
    #[serde(rename = "content-type")]
    pub content_type: ContentType,
    encoding: Encoding,
    #[serde(rename = "size/bytes")]
    pub size: usize,
    sha256: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    inline: Option<String>,
    #[serde(rename = "ref", default, skip_serializing_if = "Option::is_none")]
    reference: Option<String>,
}

impl Body {
    /// `referenced` is what came beside the envelope.
    pub fn bytes(&self, referenced: Option<&[u8]>) -> Result<Vec<u8>, Fault> {
        let bytes = match (&self.inline, &self.reference, referenced) {
            (Some(text), None, None) if text.len() > MAX_INLINE_BYTES => return Err(Fault::Malformed),
            (Some(text), None, None) if self.encoding == Encoding::Utf8 => text.clone().into_bytes(),
            (Some(text), None, None) => STANDARD.decode(text).map_err(|_| Fault::Malformed)?,
            (None, Some(reference), Some(bytes)) if reference.starts_with(BY_REFERENCE) => bytes.to_vec(),
            _ => return Err(Fault::Malformed),
        };
        require(bytes.len() <= MAX_BODY_BYTES, Fault::TooLarge)?;
        require(bytes.len() == self.size && digest(&bytes) == self.sha256, Fault::BodyMismatch)?;
        let is_encoded = self.encoding == Encoding::Base64 || str::from_utf8(&bytes).is_ok();
        require(is_encoded && self.content_type.admits(&bytes), Fault::Malformed).map(|()| bytes)
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Authorization {
    #[serde(rename = "passport-ref", default, skip_serializing_if = "Option::is_none")]
    passport_ref: Option<PassportId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub passport: Option<Signed<Passport>>,
    #[serde(rename = "delegation-proof", default, skip_serializing_if = "Option::is_none")]
    pub delegation: Option<DelegationProof>,
}

impl Authorization {
    pub fn passport_id(&self) -> Result<&PassportId, Fault> {
        match (&self.passport_ref, self.passport.as_ref().map(|passport| &passport.passport_id)) {
            (Some(one), Some(other)) if one != other => Err(Fault::Malformed),
            (one, other) => one.as_ref().or(other).ok_or(Fault::Malformed),
        }
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Meta {
    #[serde(rename = "sent/at")]
    sent_at: Timestamp,
    #[serde(rename = "content/digest")]
    content_digest: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recording {
    required: bool,
    #[serde(rename = "artifact/kind")]
    kind: Schema,
    #[serde(rename = "artifact/id")]
    id: String,
    #[serde(rename = "parent/artifact-id", default, skip_serializing_if = "Option::is_none")]
    parent: Option<String>,
    #[serde(rename = "policy/id", default, skip_serializing_if = "Option::is_none")]
    policy: Option<String>,
    #[serde(default)]
    inherited: bool,
    #[serde(rename = "vault/profile", default, skip_serializing_if = "Option::is_none")]
    vault: Option<VaultProfile>,
}

/// What a sender decides of a message.
#[derive(Clone, Serialize, Deserialize)]
pub struct Letter {
    pub id: MailId,
    pub thread: Option<String>,
    pub parent: Option<MailId>,
    pub content_type: ContentType,
    pub is_recorded: bool,
    pub has_recorded_parent: bool,
    pub written_at: Timestamp,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Envelope {
    schema: Schema,
    #[serde(rename = "schema/v")]
    version: u8,
    #[serde(rename = "envelope/id")]
    pub id: EnvelopeId,
    #[serde(rename = "message/id", default, skip_serializing_if = "Option::is_none")]
    message: Option<MailId>,
    #[serde(rename = "parent/message-id", default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<MailId>,
    #[serde(rename = "thread/id", default, skip_serializing_if = "Option::is_none")]
    thread: Option<String>,
    #[serde(rename = "sender/subject")]
    pub sender: Subject,
    #[serde(rename = "receiver/route")]
    pub route: Subject,
    #[serde(rename = "receiver/public-handle", default, skip_serializing_if = "Option::is_none")]
    pub handle: Option<PublicHandle>,
    pub authorization: Authorization,
    pub body: Body,
    meta: Meta,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recording: Option<Recording>,
    signature: Signature,
}

impl Artifact for Envelope {
    const DOMAIN: Option<&'static str> = Some("message-envelope.v1");
    const UNSIGNED: &'static [&'static str] = &["signature"];

    fn signature(&mut self) -> &mut Signature {
        &mut self.signature
    }
}

impl Envelope {
    /// From the nym whose key `proof` names. `None` if the passport names no route.
    pub fn write(
        letter: &Letter,
        text: &str,
        passport: &Signed<Passport>,
        proof: &DelegationProof,
        nym: &SigningKey,
    ) -> Option<Signed<Self>> {
        let (profile, sha256, is_inline) = (passport.profiles().next()?, digest(text), text.len() <= MAX_INLINE_BYTES);
        let recording = letter.is_recorded.then(|| Recording {
            required: true,
            kind: Schema::It,
            id: letter.id.to_string(),
            parent: letter.parent.as_ref().filter(|_| letter.has_recorded_parent).map(MailId::to_string),
            policy: None,
            inherited: letter.has_recorded_parent,
            vault: None,
        });
        let mut envelope = Self {
            schema: Schema::It,
            version: 1,
            id: (&letter.id).into(),
            message: Some(letter.id.clone()),
            parent: letter.parent.clone(),
            thread: letter.thread.clone(),
            sender: Subject::Nym(NymId::of(&nym.verifying_key())),
            route: profile.route()?,
            handle: profile.public_handle,
            authorization: Authorization {
                passport_ref: Some(passport.passport_id.clone()),
                passport: None,
                delegation: Some(proof.clone()),
            },
            body: Body {
                content_type: letter.content_type,
                encoding: Encoding::Utf8,
                size: text.len(),
                inline: is_inline.then(|| text.to_owned()),
                reference: (!is_inline).then(|| format!("{BY_REFERENCE}{sha256}")),
                sha256,
            },
            meta: Meta { sent_at: letter.written_at, content_digest: String::new() },
            recording,
            signature: Signature::default(),
        };
        (envelope.meta.content_digest, envelope.signature.key) =
            (envelope.content_digest(), Some(proof.proxy_key.clone()));
        Some(signed(envelope, nym))
    }

    /// Within the size of any envelope.
    pub fn read(json: &str) -> Result<Signed<Self>, Fault> {
        require(json.len() <= MAX_ENVELOPE_BYTES, Fault::Malformed)?;
        Signed::parse(json.as_bytes())
    }

    fn content_digest(&self) -> String {
        let content = json!({"envelope/id": self.id, "sender/subject": self.sender, "receiver/route": self.route, "body/sha256": self.body.sha256});
        digest(switchyard_canonical::to_string(&content))
    }

    pub fn message_id(&self) -> MailId {
        self.message.clone().unwrap_or_else(|| (&self.id).into())
    }

    pub fn thread(&self) -> String {
        self.thread.clone().unwrap_or_else(|| self.message_id().to_string())
    }

    pub fn sent_at(&self) -> Timestamp {
        self.meta.sent_at
    }

    fn is_well_formed(&self) -> bool {
        let names_itself = |it: &Recording| it.id == self.id.as_str() || it.id == self.message_id().as_str();
        let has_short_policy =
            |it: &Recording| it.policy.as_ref().is_none_or(|id| id.chars().count() <= MAX_POLICY_CHARS);
        self.version == 1
            && self.thread.as_ref().is_none_or(|id| (1..=MAX_THREAD_BYTES).contains(&id.len()))
            && self.recording.as_ref().is_none_or(|it| it.required && names_itself(it) && has_short_policy(it))
    }

    /// The participant that `signer` speaks for as this envelope's sender.
    fn author(&self, signer: &Did, now: Option<Timestamp>) -> Result<ParticipantId, Fault> {
        let author = match &self.authorization.delegation {
            Some(proof) if proof.proxy_key == *signer => proof.principal(SEND_GRANT, now)?,
            Some(_) => return Err(Fault::BadDelegation),
            None => signer.as_participant(),
        };
        let is_own = match &self.sender {
            Subject::Participant(id) => *id == author,
            Subject::Nym(nym) => nym.did() == *signer && self.authorization.delegation.is_some(),
            _ => false,
        };
        require(is_own, Fault::WrongSender).map(|()| author)
    }
}

impl Signed<Envelope> {
    /// Who wrote it. Without `now`, their delegation may have expired since.
    pub fn verify(&self, now: Option<Timestamp>) -> Result<ParticipantId, Fault> {
        require(self.is_well_formed(), Fault::Malformed)?;
        require(self.meta.content_digest == self.content_digest(), Fault::BodyMismatch)?;
        let signer = self.signature.key.as_ref().ok_or(Fault::Malformed)?;
        check(self, &self.signature, signer)?;
        self.author(signer, now)
    }
}
