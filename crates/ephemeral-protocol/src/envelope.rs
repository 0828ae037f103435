//! The envelope, its proof, and a request that relays some.

use std::{sync::OnceLock, time::Duration};

use ed25519_dalek::{Signer, SigningKey};
use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use switchyard_canonical as canonical;
use switchyard_model::named_enum;
use utoipa::ToSchema;

use crate::{
    AccountId, ActorId, Code, CommitId, DeviceId, DidUrl, EventId, Fault, MAX_ENVELOPE_BYTES, MAX_RELAY_BYTES,
    MAX_RELAY_SIGNALS, PublicKey, RealmId, Refusal, SKEW, ScopeRef, Sha, Time, from_base64, is_base64, require,
    signing::verifies, to_base64,
};

const SCHEME: &str = "ak.signal_exporter_aead.v1";
const PURPOSE: &str = "ak.signal.v1";
const PROOF_KIND: &str = "detached_jws";
/// `{"alg":"Ed25519"}`
const JWS_HEADER: &str = "eyJhbGciOiJFZDI1NTE5In0";
const NONCE_CHARS: usize = 16;
const CIPHERTEXT_CHARS: std::ops::RangeInclusive<usize> = 22..=62_827;

named_enum! {
    /// All that a station learns of what a signal is for.
    #[schema(as = SignalClass)]
    Class as "class" {
        Setup = "setup",
        Moderation = "moderation",
        Session = "session",
    }
}

impl Class {
    pub const fn longest_life(self) -> Duration {
        Duration::from_secs(match self {
            Self::Setup => 120,
            Self::Moderation => 60,
            Self::Session => 30,
        })
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = SignalHeading)]
pub struct Heading {
    pub realm_id: RealmId,
    pub scope_ref: ScopeRef,
    pub sender_actor_id: ActorId,
    /// A signal without it is refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sender_device_id: Option<DeviceId>,
    pub authority_commit_id: CommitId,
    /// For a circle, and only for one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent_realm_authority_commit_id: Option<CommitId>,
    pub signal_class: Class,
    pub sent_at: Time,
    pub expires_at: Time,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = SignalKeyRef)]
pub struct KeyRef {
    /// An event id or a digest.
    pub group_state_ref: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = SignalKeying)]
pub struct Keying {
    scheme: String,
    purpose: String,
    pub key_ref: KeyRef,
    pub aead_profile: String,
    pub epoch: u64,
    pub nonce: String,
}

impl Keying {
    pub fn new(basis: &crate::Basis, nonce: [u8; 12]) -> Self {
        Self {
            scheme: SCHEME.to_owned(),
            purpose: PURPOSE.to_owned(),
            key_ref: KeyRef { group_state_ref: basis.group_state_ref.to_string() },
            aead_profile: basis.suite.clone(),
            epoch: basis.epoch,
            nonce: to_base64(nonce),
        }
    }

    /// What the cipher authenticates beside the plaintext. It is never sent.
    pub fn associated_data(&self, heading: &Heading) -> String {
        #[derive(Serialize)]
        struct Flat<'a> {
            #[serde(flatten)]
            heading: &'a Heading,
            #[serde(flatten)]
            keying: &'a Keying,
        }
        canonical::to_string(&Flat { heading, keying: self })
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct EncryptedPayload {
    #[serde(flatten)]
    pub keying: Keying,
    pub ciphertext: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = SignalProof)]
pub struct Proof {
    kind: String,
    pub verification_method: DidUrl,
    envelope_digest: Sha,
    jws: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    domain: Option<String>,
    /// A string, or a list of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    audience: Option<Value>,
}

/// `ak.schema.signal_envelope.v1`. Every object is closed, and no member is null.
#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = SignalEnvelope)]
pub struct Envelope {
    #[serde(flatten)]
    pub heading: Heading,
    pub encrypted_payload: EncryptedPayload,
    pub proof: Proof,
}

fn digest_of(heading: &Heading, payload: &EncryptedPayload) -> Sha {
    let mut unsigned = json!(heading);
    unsigned["encrypted_payload"] = json!(payload);
    Sha::of(canonical::text_of(&unsigned))
}

impl Envelope {
    pub fn sign(heading: Heading, payload: EncryptedPayload, method: DidUrl, key: &SigningKey) -> Self {
        let proof = Proof {
            kind: PROOF_KIND.to_owned(),
            verification_method: method,
            envelope_digest: digest_of(&heading, &payload),
            jws: String::new(),
            domain: None,
            audience: None,
        };
        let mut envelope = Self { heading, encrypted_payload: payload, proof };
        let signature = key.sign(envelope.signing_input().as_bytes());
        envelope.proof.jws = format!("{JWS_HEADER}..{}", to_base64(signature.to_bytes()));
        envelope
    }

    fn signing_input(&self) -> String {
        let (heading, proof) = (&self.heading, &self.proof);
        let mut transcript = json!({
            "context": "ak.signal_proof.v1",
            "envelope_digest": proof.envelope_digest,
            "sender_actor_id": heading.sender_actor_id,
            "sender_device_id": heading.sender_device_id,
            "verification_method": proof.verification_method,
            "created_at": heading.sent_at,
            "domain": proof.domain,
            "audience": proof.audience,
        });
        transcript.as_object_mut().into_iter().for_each(|members| members.retain(|_, value| !value.is_null()));
        format!("{JWS_HEADER}.{}", to_base64(canonical::text_of(&transcript)))
    }

    fn signature(&self) -> Option<Vec<u8>> {
        from_base64(self.proof.jws.strip_prefix(JWS_HEADER)?.strip_prefix("..")?).filter(|bytes| bytes.len() == 64)
    }

    /// The first rule of the schema that the types leave open, and that it breaks.
    fn misshapen(&self) -> Option<&'static str> {
        let Self { heading, encrypted_payload: EncryptedPayload { keying, ciphertext }, proof } = self;
        let state = &keying.key_ref.group_state_ref;
        let is_audience =
            |it: &Value| it.is_string() || it.as_array().is_some_and(|all| all.iter().all(Value::is_string));
        let rules = [
            (heading.scope_ref.realm_id() == &heading.realm_id, "scope_ref is of another realm"),
            (
                heading.scope_ref.circle_id().is_some() == heading.parent_realm_authority_commit_id.is_some(),
                "a circle's signal has parent_realm_authority_commit_id, and a realm's has not",
            ),
            (keying.purpose == PURPOSE, "encrypted_payload.purpose is not ak.signal.v1"),
            (
                state.parse::<EventId>().is_ok() || state.parse::<Sha>().is_ok(),
                "group_state_ref is neither an event id nor a digest",
            ),
            (keying.nonce.len() == NONCE_CHARS && is_base64(&keying.nonce), "the nonce is not 12 bytes in base64url"),
            (
                CIPHERTEXT_CHARS.contains(&ciphertext.len()) && is_base64(ciphertext),
                "the ciphertext is not 22 to 62,827 characters of base64url",
            ),
            (proof.kind == PROOF_KIND, "proof.kind is not detached_jws"),
            (
                proof.jws.split_once("..").is_some_and(|(header, signature)| is_base64(header) && is_base64(signature)),
                "proof.jws is not a detached JWS",
            ),
            (proof.audience.as_ref().is_none_or(is_audience), "proof.audience is neither a string nor a list of them"),
        ];
        rules.into_iter().find(|(holds, _)| !holds).map(|(_, broken)| broken)
    }
}

/// Where `given` has something that `kept` has not.
fn first_stray(given: &Value, kept: &Value) -> Option<String> {
    let (Value::Object(given), Value::Object(kept)) = (given, kept) else { return (given != kept).then(String::new) };
    given.iter().find_map(|(name, value)| {
        let below = kept.get(name).map_or(Some(String::new()), |kept| first_stray(value, kept))?;
        Some(format!(".{name}{below}"))
    })
}

/// Takes only what would be written back as it came: no unknown member, no null, and no list in an object's place.
pub(crate) fn closed<T: Serialize + DeserializeOwned>(given: &Value) -> Result<T, String> {
    let typed: T = serde_path_to_error::deserialize(given).map_err(|error| error.to_string())?;
    match first_stray(given, &json!(typed)) {
        Some(path) => Err(format!("the schema does not allow this at {path}")),
        None => Ok(typed),
    }
}

/// Whether it is meant as a signal, and is not encrypted as one.
fn is_plaintext(given: &Value) -> bool {
    let payload = &given["encrypted_payload"];
    let shows_content =
        ["kind", "payload", "plaintext"].iter().any(|name| given.get(name).or(payload.get(name)).is_some());
    shows_content || given.get("realm_id").is_some() && (payload["scheme"] != SCHEME || payload["ciphertext"].is_null())
}

/// An envelope of the right shape and size. It has no `Debug`, so that no log can show who sent it.
pub struct Signal {
    envelope: Envelope,
    text: String,
    digest: Sha,
    /// What its proof signs. Each stage verifies anew, and none need write this again.
    signed: OnceLock<String>,
}

impl std::ops::Deref for Signal {
    type Target = Heading;

    fn deref(&self) -> &Heading {
        &self.envelope.heading
    }
}

impl Signal {
    pub fn parse(json: &[u8]) -> Result<Self, Refusal> {
        let given = canonical::parse_strict(json).map_err(|error| Code::JsonInvalid.because(error))?;
        Self::of(&given, Code::JsonInvalid)
    }

    /// `given` is strict JSON. What is not an envelope is refused as `misfit`.
    pub fn of(given: &Value, misfit: Code) -> Result<Self, Refusal> {
        if is_plaintext(given) {
            return Err(Code::PlaintextForbidden.because(format!("a signal must be encrypted by {SCHEME}")));
        }
        let text = canonical::text_of(given);
        if text.len() > MAX_ENVELOPE_BYTES {
            return Err(Code::PayloadTooLarge.because(format!("an envelope may have {MAX_ENVELOPE_BYTES} bytes")));
        }
        let envelope: Envelope = closed(given).map_err(|why| misfit.because(why))?;
        if let Some(broken) = envelope.misshapen() {
            return Err(misfit.because(broken));
        }
        Ok(Self {
            digest: digest_of(&envelope.heading, &envelope.encrypted_payload),
            envelope,
            text,
            signed: OnceLock::new(),
        })
    }

    pub fn envelope(&self) -> &Envelope {
        &self.envelope
    }

    /// Canonical, as it is passed on.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Of what it has, whatever its proof says.
    pub fn digest(&self) -> &Sha {
        &self.digest
    }

    pub fn sender(&self) -> &AccountId {
        self.sender_actor_id.account()
    }

    /// All that can be checked with no key and no authority record. It returns the device that the proof names.
    pub fn check_alone(&self, now: Timestamp) -> Result<&DeviceId, Fault> {
        let (sent_at, expires_at, proof) = (self.sent_at, self.expires_at, &self.envelope.proof);
        require(sent_at < expires_at && expires_at <= sent_at.plus(self.signal_class.longest_life()), Fault::Lifetime)?;
        require(now < expires_at.get(), Fault::Expired)?;
        require(sent_at.get().duration_since(now) <= SKEW, Fault::Early)?;
        let device = self.sender_device_id.as_ref().ok_or(Fault::Device)?;
        let named = (self.sender().principal_id.clone(), device.as_str());
        require(
            proof.envelope_digest == self.digest && proof.verification_method.split() == Some(named),
            Fault::Proof,
        )?;
        self.envelope.signature().map(|_| device).ok_or(Fault::Proof)
    }

    /// It binds the envelope only together with [`Signal::check_alone`].
    pub fn check_signature(&self, key: &PublicKey) -> Result<(), Fault> {
        let signature = self.envelope.signature().unwrap_or_default();
        require(verifies(key, self.signed.get_or_init(|| self.envelope.signing_input()), &signature), Fault::Signature)
    }
}

/// `ak.schema.signal_relay.v1`, as canonical JSON.
#[derive(ToSchema)]
#[schema(as = SignalRelay)]
pub struct RelayRequest {
    pub realm_id: RealmId,
    #[schema(value_type = Vec<Envelope>, min_items = 1, max_items = 128)]
    pub signals: Vec<Signal>,
}

impl RelayRequest {
    /// What a request has besides its envelopes and a comma after each.
    pub const FRAMING_BYTES: usize = 128;

    pub fn text<'a>(realm_id: &RealmId, signals: impl IntoIterator<Item = &'a Signal>) -> String {
        let signals: Vec<_> = signals.into_iter().map(Signal::text).collect();
        format!(r#"{{"realm_id":"{realm_id}","signals":[{}]}}"#, signals.join(","))
    }

    /// One fault refuses it all.
    pub fn parse(body: &[u8]) -> Result<Self, Refusal> {
        let violation = |why: &str| Code::SchemaViolation.because(why);
        if body.len() > MAX_RELAY_BYTES {
            return Err(Code::PayloadTooLarge.because(format!("a request may have {MAX_RELAY_BYTES} bytes")));
        }
        let given = canonical::parse_strict(body).map_err(|error| Code::SchemaViolation.because(error))?;
        let realm_id = given["realm_id"].as_str().and_then(|id| id.parse::<RealmId>().ok());
        let Some((realm_id, items)) = realm_id.zip(given["signals"].as_array()) else {
            return Err(violation("a request has a realm_id and a list of signals"));
        };
        if !(1..=MAX_RELAY_SIGNALS).contains(&items.len()) {
            return Err(violation("a request has 1 to 128 signals"));
        }
        let signals =
            items.iter().map(|item| Signal::of(item, Code::SchemaViolation)).collect::<Result<Vec<_>, _>>()?;
        if signals.iter().any(|signal| signal.realm_id != realm_id) {
            return Err(violation("all signals of a request are of its realm"));
        }
        if Self::text(&realm_id, &signals).as_bytes() != body {
            return Err(violation("the body must be canonical JSON, with no member but realm_id and signals"));
        }
        Ok(Self { realm_id, signals })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Signed with 32 bytes of 7.
    const EXAMPLE: &str = include_str!("example.json");

    fn example() -> Value {
        serde_json::from_str(EXAMPLE).unwrap()
    }

    fn at(second: i64) -> Timestamp {
        "2026-01-01T00:00:00Z".parse::<Timestamp>().unwrap() + jiff::SignedDuration::from_secs(second)
    }

    fn with(pointer: &str, value: Value) -> Result<Signal, Code> {
        let (mut envelope, (parent, name)) = (example(), pointer.rsplit_once('/').unwrap());
        envelope.pointer_mut(parent).unwrap()[name] = value;
        Signal::parse(envelope.to_string().as_bytes()).map_err(|refusal| refusal.code)
    }

    #[test]
    fn the_example_verifies_and_is_signed_again_to_the_byte() {
        let (signal, key) = (Signal::parse(EXAMPLE.as_bytes()).unwrap(), SigningKey::from_bytes(&[7; 32]));
        assert_eq!(signal.text(), EXAMPLE.trim_end());
        assert!(signal.check_alone(at(1)).is_ok() && signal.check_signature(&PublicKey::of(&key)).is_ok());
        let other = PublicKey::of(&SigningKey::from_bytes(&[8; 32]));
        assert_eq!(signal.check_signature(&other), Err(Fault::Signature));

        let Envelope { heading, encrypted_payload, proof } = signal.envelope().clone();
        let again = Envelope::sign(heading, encrypted_payload, proof.verification_method, &key);
        assert_eq!(canonical::to_string(&again), signal.text());
    }

    #[test]
    fn it_lives_from_thirty_seconds_early_until_it_expires() {
        let signal = Signal::parse(EXAMPLE.as_bytes()).unwrap();
        let faults = [-31, -30, 29, 30].map(|second| signal.check_alone(at(second)).err());
        assert_eq!(faults, [Some(Fault::Early), None, None, Some(Fault::Expired)]);
        for end in ["2026-01-01T00:00:30.001Z", "2026-01-01T00:00:00.000Z"] {
            assert_eq!(with("/expires_at", json!(end)).unwrap().check_alone(at(-1)).err(), Some(Fault::Lifetime));
        }
    }

    #[test]
    fn every_object_is_closed_and_has_no_null() {
        let account = json!(["ak:did_core:webvh:zalice", "ak:did_core:web:a.example"]);
        let changes = [
            ("/aad_digest", json!("a")),
            ("/encrypted_payload/aad_digest", json!("a")),
            ("/encrypted_payload/key_ref/algorithm", json!("a")),
            ("/proof/alg", json!("Ed25519")),
            ("/proof/created_at", json!("2026-01-01T00:00:00.000Z")),
            ("/scope_ref/circle_id", json!(crate::CircleId::of(""))),
            ("/scope_ref/kind", json!("sidecar")),
            ("/scope_ref/realm_id", json!(RealmId::of(""))),
            ("/sender_actor_id/x", json!(1)),
            ("/sender_actor_id/account_id", account),
            ("/parent_realm_authority_commit_id", json!(CommitId::of(""))),
            ("/parent_realm_authority_commit_id", Value::Null),
            ("/proof/domain", Value::Null),
            ("/proof/audience", json!([1])),
            ("/proof/jws", json!("a.b.c")),
            ("/encrypted_payload/epoch", json!(-1)),
            ("/encrypted_payload/nonce", json!("A".repeat(15))),
            ("/encrypted_payload/ciphertext", json!("A".repeat(62_828))),
        ];
        for (pointer, value) in changes {
            assert_eq!(with(pointer, value).err(), Some(Code::JsonInvalid), "{pointer}");
        }
        assert!(with("/encrypted_payload/ciphertext", json!("A".repeat(62_827))).is_ok());
    }

    #[test]
    fn what_shows_its_content_is_plaintext() {
        let changes = [
            ("/payload", json!({})),
            ("/kind", json!("ak.typing")),
            ("/encrypted_payload/plaintext", json!("a")),
            ("/encrypted_payload/scheme", json!("none")),
            ("/encrypted_payload", Value::Null),
        ];
        for (pointer, value) in changes {
            assert_eq!(with(pointer, value).err(), Some(Code::PlaintextForbidden), "{pointer}");
        }
    }

    #[test]
    fn the_associated_data_is_flat_and_has_neither_ciphertext_nor_proof() {
        let signal = Signal::parse(EXAMPLE.as_bytes()).unwrap();
        let data = canonical::parse(signal.envelope.encrypted_payload.keying.associated_data(&signal).as_bytes());
        let mut names: Vec<_> = data.unwrap().as_object().unwrap().keys().cloned().collect();
        names.sort();
        let expected = "aead_profile authority_commit_id epoch expires_at key_ref nonce purpose realm_id scheme \
                        scope_ref sender_actor_id sender_device_id sent_at signal_class";
        assert_eq!(names.join(" "), expected);
    }
}
