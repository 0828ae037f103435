//! Proving that one holds the key behind a claim key.

use std::{fmt, str::FromStr};

use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use switchyard_model::named_enum;
use utoipa::{IntoParams, ToSchema};

use crate::{ClaimKey, Hex};

/// The first word of every nonce, so that a signature over one is good for no other protocol.
pub const PROTOCOL: &str = "swarm-store/1";

named_enum! {
    /// What a nonce allows.
    #[derive(Default)]
    Action as "action" {
        #[default]
        Collect = "collect",
        Read = "read",
        Delete = "delete",
    }
}

#[derive(Debug, Clone, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ChallengeQuery {
    /// 64 hex digits.
    #[param(value_type = String)]
    pub claim_key: ClaimKey,
    /// By default, `collect`.
    #[serde(default)]
    #[param(inline, required = false)]
    pub action: Action,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Challenge {
    /// Sign exactly these bytes.
    pub nonce: String,
    #[schema(value_type = String, format = DateTime)]
    #[serde(serialize_with = "crate::to_the_millisecond")]
    pub expires_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    #[serde(serialize_with = "crate::to_the_millisecond")]
    pub as_of: Timestamp,
}

/// `swarm-store/1 store=NAME claim_key=HEX action=ACTION ticket=OPAQUE`. Each value has only one spelling.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Nonce {
    pub store: String,
    pub claim_key: ClaimKey,
    pub action: Action,
    /// Means something only to the store.
    pub ticket: String,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum NonceError {
    #[error("the nonce is not one of {PROTOCOL}")]
    Malformed,
    #[error("the nonce names the store {0}")]
    OtherStore(String),
    #[error("the nonce is for the action {0}")]
    OtherAction(Action),
    #[error("the nonce names another claim key")]
    OtherClaimKey,
}

impl fmt::Display for Nonce {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { store, claim_key, action, ticket } = self;
        write!(f, "{PROTOCOL} store={store} claim_key={claim_key} action={action} ticket={ticket}")
    }
}

impl FromStr for Nonce {
    type Err = NonceError;

    fn from_str(text: &str) -> Result<Self, NonceError> {
        const MAX_BYTES: usize = 1024;
        let mut words = text.split(' ').skip(1);
        let mut value = |name| words.next()?.strip_prefix(name).filter(|v| v.bytes().all(|b| b.is_ascii_graphic()));
        let mut read = || {
            Some(Self {
                store: value("store=")?.to_owned(),
                claim_key: value("claim_key=")?.parse().ok()?,
                action: value("action=")?.parse().ok()?,
                ticket: value("ticket=")?.to_owned(),
            })
        };
        read().filter(|nonce| text.len() <= MAX_BYTES && nonce.to_string() == text).ok_or(NonceError::Malformed)
    }
}

/// The three fields that every collect, read and delete carries.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Proof {
    pub public_key: Hex<32>,
    pub nonce: String,
    pub signature: Hex<64>,
}

impl Proof {
    /// Signs only a nonce that names `store`, `action` and this key. A store that handed out any other could use the
    /// signature elsewhere.
    pub fn sign(key: &SigningKey, nonce: &str, store: &str, action: Action) -> Result<Self, NonceError> {
        let (named, public_key) = (nonce.parse::<Nonce>()?, key.verifying_key().to_bytes());
        if !named.store.eq_ignore_ascii_case(store) {
            return Err(NonceError::OtherStore(named.store));
        }
        if named.action != action {
            return Err(NonceError::OtherAction(named.action));
        }
        if named.claim_key != ClaimKey::of(&public_key) {
            return Err(NonceError::OtherClaimKey);
        }
        let signature = Hex(key.sign(nonce.as_bytes()).to_bytes());
        Ok(Self { public_key: Hex(public_key), nonce: nonce.to_owned(), signature })
    }

    /// Strict verification refuses a key of small order, for which anyone could sign.
    pub fn holds_for(&self, claim_key: ClaimKey) -> bool {
        let signature = Signature::from_bytes(&self.signature.0);
        ClaimKey::of(&self.public_key.0) == claim_key
            && VerifyingKey::from_bytes(&self.public_key.0)
                .is_ok_and(|key| key.verify_strict(self.nonce.as_bytes(), &signature).is_ok())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nonce_for(public_key: &[u8; 32]) -> Nonce {
        let claim_key = ClaimKey::of(public_key);
        Nonce { store: "drop.example".to_owned(), claim_key, action: Action::Collect, ticket: "t".to_owned() }
    }

    #[test]
    fn a_client_signs_only_what_it_asked_for() {
        let key = SigningKey::from_bytes(&[1; 32]);
        let nonce = nonce_for(key.verifying_key().as_bytes());
        let sign = |text: &str| Proof::sign(&key, text, "drop.example", Action::Collect);
        assert!(sign(&nonce.to_string()).unwrap().holds_for(nonce.claim_key));
        for (other, error) in [
            (Nonce { store: "other".to_owned(), ..nonce.clone() }, NonceError::OtherStore("other".to_owned())),
            (Nonce { action: Action::Delete, ..nonce.clone() }, NonceError::OtherAction(Action::Delete)),
            (nonce_for(&[2; 32]), NonceError::OtherClaimKey),
            (Nonce { ticket: "t action=delete".to_owned(), ..nonce.clone() }, NonceError::Malformed),
            (Nonce { ticket: "t\n".to_owned(), ..nonce.clone() }, NonceError::Malformed),
        ] {
            assert_eq!(sign(&other.to_string()), Err(error));
        }
        assert_eq!(sign(&nonce.to_string().replace(PROTOCOL, "ssh")), Err(NonceError::Malformed));
    }

    #[test]
    fn the_identity_point_proves_nothing() {
        // With the identity as both key and commitment, and a zero scalar, the plain equation holds for any message.
        let (mut public_key, mut signature) = ([0; 32], [0; 64]);
        (public_key[0], signature[0]) = (1, 1);
        let nonce = nonce_for(&public_key);
        let proof = Proof { public_key: Hex(public_key), nonce: nonce.to_string(), signature: Hex(signature) };
        assert!(!proof.holds_for(nonce.claim_key));
    }
}
