//! A stranger's request for consent.

use ed25519_dalek::SigningKey;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Address, DelegationProof, Fault, MAX_GREETING_CHARS, MAX_NAME_CHARS, ParticipantId, PublicHandle, RequestId,
    SEND_GRANT, SKEW, Signed, Subject,
    signing::{Artifact, Signature, check, constant, require, signed},
};

constant!(Schema = "contact-request.v1");
constant!(Kind = "messaging-contact");
constant!(Capability = "messaging-receive");
constant!(Purpose = "messaging");

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Sender {
    #[serde(rename = "participant/id")]
    id: ParticipantId,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ContactRequest {
    schema: Schema,
    #[serde(rename = "schema/v")]
    version: u8,
    #[serde(rename = "request/id")]
    pub id: RequestId,
    #[serde(rename = "request/kind")]
    kind: Kind,
    #[serde(rename = "sender/subject")]
    sender: Sender,
    /// The sender's node vouches for it.
    #[serde(rename = "sender/handle")]
    pub handle: Option<PublicHandle>,
    #[serde(rename = "sender/display-name", default, skip_serializing_if = "Option::is_none")]
    pub display_name: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub greeting: Option<String>,
    /// Without it, it is for the node's operators.
    #[serde(rename = "recipient/route", default, skip_serializing_if = "Option::is_none")]
    pub route: Option<Subject>,
    #[serde(rename = "requested/capability-id")]
    capability: Capability,
    #[serde(rename = "requested/purposes")]
    purposes: [Purpose; 1],
    #[serde(rename = "issued/at")]
    issued_at: Timestamp,
    #[serde(rename = "expires/at")]
    pub expires_at: Timestamp,
    #[serde(rename = "delegation-proof", default, skip_serializing_if = "Option::is_none")]
    delegation: Option<DelegationProof>,
    #[serde(rename = "proof/signature")]
    signature: Signature,
}

impl Artifact for ContactRequest {
    const DOMAIN: Option<&'static str> = Some("contact-request.v1");
    const UNSIGNED: &'static [&'static str] = &["proof/signature"];

    fn signature(&mut self) -> &mut Signature {
        &mut self.signature
    }
}

impl ContactRequest {
    pub fn write(
        (from, display_name): (&Address, Option<String>),
        greeting: Option<String>,
        route: Subject,
        (issued_at, expires_at): (Timestamp, Timestamp),
        (proof, nym): (&DelegationProof, &SigningKey),
    ) -> Signed<Self> {
        let request = Self {
            schema: Schema::It,
            version: 1,
            id: RequestId::random(),
            kind: Kind::It,
            sender: Sender { id: proof.principal_key.as_participant() },
            handle: from.as_handle(),
            display_name,
            greeting,
            route: Some(route),
            capability: Capability::It,
            purposes: [Purpose::It],
            issued_at,
            expires_at,
            delegation: Some(proof.clone()),
            signature: Signature::default(),
        };
        signed(request, nym)
    }
}

impl Signed<ContactRequest> {
    /// Who asks.
    pub fn verify(&self, now: Timestamp) -> Result<ParticipantId, Fault> {
        self.check_size()?;
        let has_name =
            self.display_name.as_ref().is_none_or(|name| (1..=MAX_NAME_CHARS).contains(&name.chars().count()));
        let has_greeting = self.greeting.as_ref().is_none_or(|text| text.chars().count() <= MAX_GREETING_CHARS);
        require(self.version == 1 && has_name && has_greeting, Fault::Malformed)?;
        require(now.duration_since(self.expires_at) < SKEW, Fault::RequestExpired)?;
        if let Some(proof) = &self.delegation {
            require(proof.principal(SEND_GRANT, Some(now))? == self.sender.id, Fault::WrongSender)?;
        }
        let signer = self.delegation.as_ref().map_or_else(|| self.sender.id.did(), |proof| proof.proxy_key.clone());
        check(self, &self.signature, &signer).map(|()| self.sender.id.clone())
    }
}
