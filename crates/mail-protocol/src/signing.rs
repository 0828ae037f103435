//! What every signed artifact has in common.

use std::ops::Deref;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use ed25519_dalek::{Signer, SigningKey};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use switchyard_model::named_enum;

use crate::{Did, MAX_ARTIFACT_BYTES};

named_enum! {
    /// Why an artifact is refused. It is for the audit log, and a sender is never told.
    Fault as "fault" {
        Malformed = "malformed",
        BodyMismatch = "body-mismatch",
        BadSignature = "signature-invalid",
        BadDelegation = "delegation-invalid",
        DelegationExpired = "delegation-expired",
        UnknownPassport = "passport-unknown",
        PassportExpired = "passport-expired",
        PassportRevoked = "passport-revoked",
        WrongNode = "node-mismatch",
        WrongSender = "sender-mismatch",
        WrongReceiver = "receiver-mismatch",
        WrongHandle = "public-handle-mismatch",
        NotAContact = "contacts-policy-denied",
        TooLarge = "body-limit-exceeded",
        TooOften = "rate-limit-exceeded",
        Conflict = "identity-conflict",
        LineageDropped = "recording-lineage-required",
        ForeignHandle = "handle-not-pinned",
        UnknownRoute = "route-unknown",
        RequestExpired = "request-expired",
    }
}

pub fn to_base64(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

pub fn from_base64(text: &str) -> Option<Vec<u8>> {
    URL_SAFE_NO_PAD.decode(text).ok()
}

pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    format!("sha256:{}", to_base64(Sha256::digest(bytes)))
}

pub(crate) fn require(holds: bool, fault: Fault) -> Result<(), Fault> {
    if holds { Ok(()) } else { Err(fault) }
}

/// A field that has only one value.
macro_rules! constant {
    ($name:ident = $value:literal) => {
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        pub(crate) enum $name {
            #[default]
            #[serde(rename = $value)]
            It,
        }
    };
}
pub(crate) use constant;

constant!(Ed25519 = "ed25519");

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Signature {
    alg: Ed25519,
    #[serde(rename = "key/public", default, skip_serializing_if = "Option::is_none")]
    pub(crate) key: Option<Did>,
    pub(crate) value: String,
}

/// What is signed of `json`: its canonical form, and with a `domain`, a hash of the two.
fn message(domain: Option<&str>, json: &Value) -> Vec<u8> {
    let payload = switchyard_canonical::to_string(json).into_bytes();
    let Some(domain) = domain else { return payload };
    let hash = Sha256::new_with_prefix(b"orbiplex-sig-v1\0").chain_update((domain.len() as u32).to_be_bytes());
    hash.chain_update(domain)
        .chain_update((payload.len() as u64).to_be_bytes())
        .chain_update(payload)
        .finalize()
        .to_vec()
}

pub(crate) fn sign(key: &SigningKey, domain: Option<&str>, json: &Value) -> String {
    to_base64(key.sign(&message(domain, json)).to_bytes())
}

pub(crate) fn verifies(key: &Did, domain: Option<&str>, json: &Value, signature: &str) -> bool {
    let signature = from_base64(signature).and_then(|bytes| ed25519_dalek::Signature::from_slice(&bytes).ok());
    key.key()
        .zip(signature)
        .is_some_and(|(key, signature)| key.verify_strict(&message(domain, json), &signature).is_ok())
}

pub(crate) trait Artifact: Serialize + DeserializeOwned {
    const DOMAIN: Option<&'static str>;
    /// The members that its signature leaves out.
    const UNSIGNED: &'static [&'static str];

    fn signature(&mut self) -> &mut Signature;
}

fn signed_part<T: Artifact>(mut json: Value) -> Value {
    json.as_object_mut().into_iter().for_each(|object| object.retain(|name, _| !T::UNSIGNED.contains(&name.as_str())));
    json
}

/// An artifact with its JSON as it came, since the signature also covers members that this version does not know.
#[derive(Clone, PartialEq)]
pub struct Signed<T> {
    json: Value,
    fields: T,
}

pub(crate) fn signed<T: Artifact>(mut fields: T, key: &SigningKey) -> Signed<T> {
    fields.signature().value = sign(key, T::DOMAIN, &signed_part::<T>(json!(fields)));
    Signed { json: json!(fields), fields }
}

pub(crate) fn check<T: Artifact>(artifact: &Signed<T>, signature: &Signature, key: &Did) -> Result<(), Fault> {
    require(verifies(key, T::DOMAIN, &signed_part::<T>(artifact.json.clone()), &signature.value), Fault::BadSignature)
}

impl<T> Signed<T> {
    pub fn canonical(&self) -> String {
        switchyard_canonical::to_string(&self.json)
    }

    pub(crate) fn check_size(&self) -> Result<(), Fault> {
        require(self.canonical().len() <= MAX_ARTIFACT_BYTES, Fault::Malformed)
    }
}

impl<T: DeserializeOwned> Signed<T> {
    pub fn parse(json: &[u8]) -> Result<Self, Fault> {
        switchyard_canonical::parse(json).and_then(serde_json::from_value).map_err(|_| Fault::Malformed)
    }
}

impl<T> Deref for Signed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.fields
    }
}

impl<T> Serialize for Signed<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json.serialize(serializer)
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Signed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // serde would fill the fields from an array, by position.
        let json = Value::Object(Deserialize::deserialize(deserializer)?);
        Ok(Self { fields: T::deserialize(&json).map_err(serde::de::Error::custom)?, json })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_published_body_has_its_published_digest() {
        assert_eq!(super::digest("Tea from brodziuszka?"), "sha256:MbVB6hHdb5borzEYgokwGe_UBh1Ec0YfbpQpoIlnwNs");
    }
}
