//! A recipient's consent, and its end.

use ed25519_dalek::SigningKey;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::{
    ContactNym, DelegationId, Fault, NodeDid, ParticipantId, PassportId, PendingRequest, PublicHandle, RequestId,
    RevocationId, Signed, Subject,
    signing::{Artifact, Signature, check, constant, require, signed},
};

const PURPOSE: &str = "messaging";
const DEFAULT_STALENESS_SECS: u32 = 300;

constant!(PassportSchema = "capability-passport.v1");
constant!(RevocationSchema = "capability-passport-revocation.v1");
constant!(ProfileName = "messaging-receive@v1");
constant!(Capability = "messaging-receive");
constant!(Issuer = "issuer");

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ContactLimits {
    /// Messages in any 24 hours.
    #[serde(rename = "rate/per-day", default, skip_serializing_if = "Option::is_none")]
    pub per_day: Option<u32>,
    #[serde(rename = "body/max-bytes", default, skip_serializing_if = "Option::is_none")]
    pub max_bytes: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    profile: ProfileName,
    #[serde(rename = "request/id")]
    pub request: RequestId,
    pub sender_subjects: Vec<String>,
    pub recipient_routes: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub contact_nym_id: Option<ContactNym>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub public_handle: Option<PublicHandle>,
    purposes: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    max_revocation_staleness_seconds: Option<std::num::NonZeroU32>,
    #[serde(default)]
    pub limits: ContactLimits,
}

impl Profile {
    /// The three scope checks.
    fn covers(&self, sender: &ParticipantId, route: &Subject, handle: Option<&PublicHandle>) -> Result<(), Fault> {
        require(self.sender_subjects.iter().any(|id| id == sender.as_str()), Fault::WrongSender)?;
        let is_listed = Subject::route(route.id()).is_some() && self.recipient_routes.iter().any(|id| id == route.id());
        require(
            is_listed && self.contact_nym_id.as_ref().is_none_or(|nym| nym.as_str() == route.id()),
            Fault::WrongReceiver,
        )?;
        require(
            handle.zip(self.public_handle.as_ref()).is_none_or(|(one, other)| one.is_same_as(other)),
            Fault::WrongHandle,
        )
    }

    /// Where its holder is to send.
    pub fn route(&self) -> Option<Subject> {
        self.contact_nym_id.clone().map(Subject::ContactNym).or_else(|| Subject::route(self.recipient_routes.first()?))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Scope {
    profiles: Vec<Value>,
    #[serde(default, skip_serializing)]
    account_namespaces: Option<Value>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Passport {
    schema: PassportSchema,
    pub passport_id: PassportId,
    /// The sender's node.
    pub node_id: NodeDid,
    capability_id: Capability,
    scope: Scope,
    pub issued_at: Timestamp,
    pub expires_at: Timestamp,
    #[serde(rename = "issuer/participant_id")]
    pub issuer: ParticipantId,
    #[serde(rename = "issuer/node_id")]
    pub issuer_node: NodeDid,
    pub revocation_ref: Option<String>,
    signature: Signature,
}

impl Artifact for Passport {
    const DOMAIN: Option<&'static str> = None;
    const UNSIGNED: &'static [&'static str] = &["signature", "issuer_delegation"];

    fn signature(&mut self) -> &mut Signature {
        &mut self.signature
    }
}

impl Passport {
    /// For a new nym that only this sender gets, unless the request was for the node's operators.
    pub fn accepting(
        request: &PendingRequest,
        key: &SigningKey,
        home: NodeDid,
        now: Timestamp,
        until: Timestamp,
    ) -> Signed<Self> {
        let nym = (!request.to.is_operators()).then(ContactNym::random);
        let profile = Profile {
            profile: ProfileName::It,
            request: request.id.clone(),
            sender_subjects: vec![request.participant.to_string()],
            recipient_routes: vec![nym.as_ref().map_or_else(|| home.to_string(), ContactNym::to_string)],
            contact_nym_id: nym,
            public_handle: request.to.as_handle(),
            purposes: vec![PURPOSE.to_owned()],
            max_revocation_staleness_seconds: DEFAULT_STALENESS_SECS.try_into().ok(),
            // None are signed into it, so that they can be lifted without a new request.
            limits: ContactLimits::default(),
        };
        let passport = Self {
            schema: PassportSchema::It,
            passport_id: PassportId::random(),
            node_id: request.node.clone(),
            capability_id: Capability::It,
            scope: Scope { profiles: vec![json!(profile)], account_namespaces: None },
            issued_at: now,
            expires_at: until,
            issuer: ParticipantId::of(&key.verifying_key()),
            revocation_ref: Some(home.to_string()),
            issuer_node: home,
            signature: Signature::default(),
        };
        signed(passport, key)
    }

    /// Those for messaging. Any other grants nothing.
    pub fn profiles(&self) -> impl Iterator<Item = Profile> {
        let known = self.scope.profiles.iter().filter_map(|json| Profile::deserialize(json).ok());
        known.filter(|profile| profile.purposes.iter().any(|purpose| purpose == PURPOSE))
    }

    /// A profile that allows this by itself, or else the first one's fault.
    pub fn profile_for(
        &self,
        sender: &ParticipantId,
        route: &Subject,
        handle: Option<&PublicHandle>,
    ) -> Result<Profile, Fault> {
        let verdicts = self.profiles().map(|profile| profile.covers(sender, route, handle).map(|()| profile));
        verdicts.min_by_key(Result::is_err).unwrap_or(Err(Fault::Malformed))
    }
}

impl Signed<Passport> {
    /// Only the participant's own key counts, so that no node can consent for them.
    pub fn verify(&self) -> Result<(), Fault> {
        self.check_size()?;
        require(self.scope.account_namespaces.is_none() && self.profiles().next().is_some(), Fault::Malformed)?;
        check(self, &self.signature, &self.issuer.did())
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Revocation {
    schema: RevocationSchema,
    pub revocation_id: RevocationId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub passport_id: Option<PassportId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target_id: Option<DelegationId>,
    node_id: NodeDid,
    capability_id: String,
    pub revoked_at: Timestamp,
    signed_by: Issuer,
    #[serde(rename = "issuer/participant_id")]
    pub issuer: ParticipantId,
    signature: Signature,
}

impl Artifact for Revocation {
    const DOMAIN: Option<&'static str> = None;
    const UNSIGNED: &'static [&'static str] = Passport::UNSIGNED;

    fn signature(&mut self) -> &mut Signature {
        &mut self.signature
    }
}

impl Revocation {
    fn new(node_id: NodeDid, capability: &str, key: &SigningKey, now: Timestamp) -> Self {
        Self {
            schema: RevocationSchema::It,
            revocation_id: RevocationId::random(),
            passport_id: None,
            target_id: None,
            node_id,
            capability_id: capability.to_owned(),
            revoked_at: now,
            signed_by: Issuer::It,
            issuer: ParticipantId::of(&key.verifying_key()),
            signature: Signature::default(),
        }
    }

    pub fn of_passport(passport: &Passport, key: &SigningKey, now: Timestamp) -> Signed<Self> {
        let passport_id = Some(passport.passport_id.clone());
        signed(Self { passport_id, ..Self::new(passport.node_id.clone(), "messaging-receive", key, now) }, key)
    }

    pub fn of_delegation(id: DelegationId, home: NodeDid, key: &SigningKey, now: Timestamp) -> Signed<Self> {
        signed(Self { target_id: Some(id), ..Self::new(home, "messaging-send", key, now) }, key)
    }

    pub fn is_of(&self, passport: &Passport) -> bool {
        self.passport_id.as_ref() == Some(&passport.passport_id) && self.issuer == passport.issuer
    }
}

impl Signed<Revocation> {
    pub fn verify(&self) -> Result<(), Fault> {
        self.check_size()?;
        require(self.passport_id.is_some() != self.target_id.is_some(), Fault::Malformed)?;
        check(self, &self.signature, &self.issuer.did())
    }
}
