//! The vault: what a node seals so that only the participant's mnemonic opens it.

use crypto_box::{PublicKey, SecretKey, aead::OsRng};
use ed25519_dalek::SigningKey;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Address, ContactLimits, DelegationProof, Fault, Membership, ParticipantId, Passport, Revocation, Signed,
    delegation::SNAPSHOT_GRANT,
    from_base64,
    signing::{Artifact, Signature, check, constant, signed},
    to_base64,
};

constant!(Schema = "switchyard-mail-snapshot.v1");

/// A passport that a participant has issued.
#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Grant {
    /// The participant's handle that was asked.
    pub to: Address,
    #[schema(value_type = Object)]
    pub passport: Signed<Passport>,
    #[schema(value_type = Option<Object>)]
    pub revocation: Option<Signed<Revocation>>,
}

impl Grant {
    pub fn is_live(&self, now: Timestamp) -> bool {
        self.revocation.is_none() && now < self.passport.expires_at
    }
}

/// Somebody whom a participant has accepted, revoked or blocked.
#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Contact {
    pub participant: ParticipantId,
    pub handle: Address,
    pub display_name: Option<String>,
    pub status: Membership,
    /// These hold beside those in a passport.
    pub limits: ContactLimits,
    pub grants: Vec<Grant>,
}

/// A passport that a participant was given.
#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct HeldPassport {
    pub to: Address,
    #[schema(value_type = Object)]
    pub passport: Signed<Passport>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    schema: Schema,
    pub version: u64,
    pub taken_at: Timestamp,
    pub contacts: Vec<Contact>,
    pub held: Vec<HeldPassport>,
    #[serde(rename = "delegation-proof")]
    delegation: DelegationProof,
    signature: Signature,
}

impl Artifact for Snapshot {
    const DOMAIN: Option<&'static str> = Some("switchyard-mail-snapshot.v1");
    const UNSIGNED: &'static [&'static str] = &["signature"];

    fn signature(&mut self) -> &mut Signature {
        &mut self.signature
    }
}

impl Snapshot {
    pub fn take(
        version: u64,
        taken_at: Timestamp,
        contacts: Vec<Contact>,
        held: Vec<HeldPassport>,
        (proof, nym): (&DelegationProof, &SigningKey),
    ) -> Signed<Self> {
        let (delegation, signature) = (proof.clone(), Signature::default());
        signed(Self { schema: Schema::It, version, taken_at, contacts, held, delegation, signature }, nym)
    }
}

impl Signed<Snapshot> {
    /// Whose it is. Anybody can seal to a vault, so this is what shows that their home node wrote it.
    pub fn verify(&self) -> Result<ParticipantId, Fault> {
        check(self, &self.signature, &self.delegation.proxy_key)?;
        self.delegation.principal(SNAPSHOT_GRANT, None)
    }
}

/// What is in an entry.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum VaultItem {
    Snapshot(Box<Signed<Snapshot>>),
    Message {
        /// Byte for byte.
        envelope: String,
        /// In base64url, if the envelope refers to it.
        body: Option<String>,
    },
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct VaultEntry {
    pub id: String,
    #[schema(value_type = String, format = DateTime)]
    pub stored_at: Timestamp,
    /// A libsodium sealed box, in base64url.
    pub sealed: String,
}

impl VaultEntry {
    pub fn open(&self, key: &SecretKey) -> Option<VaultItem> {
        serde_json::from_slice(&key.unseal(&from_base64(&self.sealed)?).ok()?).ok()
    }
}

/// An X25519 public key, in base64url.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct VaultKey(String);

impl VaultKey {
    pub fn of(key: &SecretKey) -> Self {
        Self(to_base64(key.public_key()))
    }

    pub fn public_key(&self) -> Option<PublicKey> {
        PublicKey::from_slice(&from_base64(&self.0)?).ok()
    }

    pub fn seal(&self, id: String, item: &VaultItem, stored_at: Timestamp) -> Option<VaultEntry> {
        let sealed = self.public_key()?.seal(&mut OsRng, &serde_json::to_vec(item).ok()?).ok()?;
        Some(VaultEntry { id, stored_at, sealed: to_base64(sealed) })
    }
}
