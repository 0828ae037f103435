//! Identifiers and times. Each is checked as it is read, and has one spelling.

use std::{fmt, str::FromStr, time::Duration};

use ed25519_dalek::SigningKey;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use switchyard_model::text_type;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{from_base64, to_base64};

const CORE_PREFIX: &str = "ak:did_core:";
const MAX_CORE_ID_BYTES: usize = 512;
const SHA256_SUITE: u8 = 1;
const ED25519_CODEC: [u8; 2] = [0xed, 0x01];

pub(crate) fn is_base64(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

macro_rules! checked {
    ($(#[$meta:meta])* $name:ident, $form:expr, $is_valid:expr) => {
        text_type!($(#[$meta])* $name);

        impl FromStr for $name {
            type Err = &'static str;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                Some(text).filter($is_valid).map(|text| Self(text.to_owned())).ok_or(concat!("expected ", $form))
            }
        }
    };
}

macro_rules! digest_ids {
    ($($name:ident $prefix:literal),+) => {$(
        checked!($name, concat!($prefix, " and 44 characters of base64url"), |text| {
            text.strip_prefix($prefix).is_some_and(|rest| rest.len() == 44 && is_base64(rest))
        });

        impl $name {
            pub fn of(content: impl AsRef<[u8]>) -> Self {
                Self([$prefix, &to_base64([&[SHA256_SUITE], &Sha256::digest(content)[..]].concat())].concat())
            }
        }
    )+};
}

digest_ids!(RealmId "ak:realm:", CircleId "ak:circle:", EventId "ak:event:", CommitId "ak:realm_commit:");

checked!(DeviceId, "ak:device: and a UUIDv7 in lower case", |text| {
    let is_v7 = |uuid: Uuid| uuid.get_version_num() == 7 && uuid.get_variant() == uuid::Variant::RFC4122;
    text.strip_prefix("ak:device:").is_some_and(|rest| rest.parse().is_ok_and(|it| is_v7(it) && it.to_string() == rest))
});

impl DeviceId {
    pub fn random() -> Self {
        Self(format!("ak:device:{}", Uuid::now_v7()))
    }
}

/// Whether it is a method, a colon, and a name with none of `barred`.
fn is_method_and_name(text: &str, barred: &str) -> bool {
    text.split_once(':').is_some_and(|(method, name)| {
        let is_method = method.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit());
        let is_barred = |c: char| c.is_whitespace() || c.is_control() || barred.contains(c);
        !method.is_empty() && is_method && !name.is_empty() && !name.contains(is_barred)
    })
}

checked! {
    /// A principal or a station: the part of its DID that never changes.
    CoreId,
    "an id like ak:did_core:web:example.org",
    |text| text.len() <= MAX_CORE_ID_BYTES
        && text.strip_prefix(CORE_PREFIX).is_some_and(|rest| is_method_and_name(rest, "/?#"))
}

impl CoreId {
    pub fn of_key(key: &PublicKey) -> Self {
        let digits = bs58::encode([&ED25519_CODEC[..], &key.0].concat()).into_string();
        Self(format!("{CORE_PREFIX}key:z{digits}"))
    }

    /// The name of one of its keys.
    pub fn url(&self, fragment: &str) -> DidUrl {
        DidUrl(format!("did:{}#{fragment}", self.0.trim_start_matches(CORE_PREFIX)))
    }
}

checked!(DidUrl, "a DID, a # and a fragment", |text| {
    text.strip_prefix("did:").and_then(|rest| rest.split_once('#')).is_some_and(|(did, fragment)| {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._:-".contains(&byte);
        is_method_and_name(did, "?") && !fragment.is_empty() && fragment.bytes().all(is_plain)
    })
});

impl DidUrl {
    /// What its DID projects to, and its fragment.
    pub fn split(&self) -> Option<(CoreId, &str)> {
        let (did, fragment) = self.0.strip_prefix("did:")?.split_once('#')?;
        let core = match did.split_once(':')? {
            ("key" | "web", _) => did.to_owned(),
            ("webvh", rest) => format!("webvh:{}", rest.split(':').next()?),
            _ => return None,
        };
        Some((format!("{CORE_PREFIX}{core}").parse().ok()?, fragment))
    }
}

checked!(Sha, "sha256: and 64 hex digits in lower case", |text| {
    let digits = text.strip_prefix("sha256:").or(text.strip_prefix("blake3:")).unwrap_or_default();
    digits.len() == 64 && digits.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
});

impl Sha {
    pub fn of(content: impl AsRef<[u8]>) -> Self {
        Self(format!("sha256:{}", hex::encode(Sha256::digest(content))))
    }
}

checked! {
    /// What a realm or a circle is called. Every station that has a member reads it.
    ScopeName,
    "a name of up to 63 letters, digits, '-' and '_'",
    |text| (1..=63).contains(&text.chars().count())
        && text.starts_with(char::is_alphanumeric)
        && text.chars().all(|c| c.is_alphanumeric() || "-_".contains(c))
}

macro_rules! as_text {
    ($($name:ident),+) => {$(
        impl TryFrom<String> for $name {
            type Error = &'static str;

            fn try_from(text: String) -> Result<Self, Self::Error> {
                text.parse()
            }
        }

        impl From<$name> for String {
            fn from(value: $name) -> Self {
                value.to_string()
            }
        }
    )+};
}

as_text!(PublicKey, Time);

/// Ed25519, in base64url. Whether it is a point of the curve is left until it verifies something.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String", into = "String")]
#[schema(as = SignalKey, value_type = String)]
pub struct PublicKey(pub [u8; 32]);

impl PublicKey {
    pub fn of(key: &SigningKey) -> Self {
        Self(key.verifying_key().to_bytes())
    }
}

impl FromStr for PublicKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let key = from_base64(text).and_then(|bytes| bytes.try_into().ok());
        key.map(Self).ok_or("expected an Ed25519 public key in base64url")
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&to_base64(self.0))
    }
}

/// `YYYY-MM-DDTHH:MM:SS.sssZ`
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String", into = "String")]
#[schema(as = SignalTime, value_type = String)]
pub struct Time(Timestamp);

impl Time {
    pub fn of(time: Timestamp) -> Self {
        Self(Timestamp::from_millisecond(time.as_millisecond()).unwrap_or(time))
    }

    pub fn get(self) -> Timestamp {
        self.0
    }

    #[must_use]
    pub fn plus(self, span: Duration) -> Self {
        Self::of(self.0.checked_add(span).unwrap_or(Timestamp::MAX))
    }
}

impl FromStr for Time {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let time = text.parse().ok().map(Self::of).filter(|time| text.len() == 24 && time.to_string() == text);
        time.ok_or("expected a time like 2026-01-31T23:59:59.000Z")
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3}", self.0)
    }
}

/// The same principal at another station is another account.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AccountId {
    pub principal_id: CoreId,
    pub station_id: CoreId,
}

impl fmt::Display for AccountId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.principal_id, self.station_id)
    }
}

impl FromStr for AccountId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.trim().rsplit_once('@').and_then(|(one, other)| one.parse().ok().zip(other.parse().ok()));
        let (principal_id, station_id) = parts.ok_or("expected an account like ak:did_core:key:…@ak:did_core:web:…")?;
        Ok(Self { principal_id, station_id })
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum ActorId {
    Account { account_id: AccountId },
}

impl ActorId {
    pub fn account(&self) -> &AccountId {
        let Self::Account { account_id } = self;
        account_id
    }
}

impl From<AccountId> for ActorId {
    fn from(account_id: AccountId) -> Self {
        Self::Account { account_id }
    }
}

/// A realm, or a circle in one. As text it is the realm's id, and for a circle a dot and its own.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum ScopeRef {
    Realm { realm_id: RealmId },
    Circle { realm_id: RealmId, circle_id: CircleId },
}

impl ScopeRef {
    pub fn realm_id(&self) -> &RealmId {
        let (Self::Realm { realm_id } | Self::Circle { realm_id, .. }) = self;
        realm_id
    }

    pub fn circle_id(&self) -> Option<&CircleId> {
        if let Self::Circle { circle_id, .. } = self { Some(circle_id) } else { None }
    }

    pub fn own_id(&self) -> &str {
        self.circle_id().map_or(self.realm_id().as_str(), CircleId::as_str)
    }

    pub fn parent(&self) -> Option<Self> {
        self.circle_id().map(|_| Self::Realm { realm_id: self.realm_id().clone() })
    }

    #[must_use]
    pub fn circle(&self, circle_id: CircleId) -> Self {
        Self::Circle { realm_id: self.realm_id().clone(), circle_id }
    }
}

impl fmt::Display for ScopeRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.realm_id())?;
        self.circle_id().map_or(Ok(()), |circle| write!(f, ".{circle}"))
    }
}

impl FromStr for ScopeRef {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(match text.split_once('.') {
            Some((realm, circle)) => Self::Circle { realm_id: realm.parse()?, circle_id: circle.parse()? },
            None => Self::Realm { realm_id: text.parse()? },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_and_a_device_have_one_spelling() {
        assert_eq!("2026-01-01T00:00:00.120Z".parse::<Time>().unwrap().get().subsec_millisecond(), 120);
        for end in ["00Z", "00.0Z", "00.0000Z", "00.000z", "00.000+00:00", "60.000Z", "00,000Z"] {
            assert!(format!("2026-01-01T00:00:{end}").parse::<Time>().is_err(), "{end}");
        }
        assert!("2026-02-30T00:00:00.000Z".parse::<Time>().is_err());
        assert!(DeviceId::random().as_str().parse::<DeviceId>().is_ok());
        for uuid in ["0190000A-0000-7000-8000-000000000001", "01900000-0000-4000-8000-000000000001", &"7".repeat(32)] {
            assert!(format!("ak:device:{uuid}").parse::<DeviceId>().is_err(), "{uuid}");
        }
    }

    #[test]
    fn a_did_projects_to_its_core() {
        let core = |url: &str| url.parse::<DidUrl>().unwrap().split().map(|(core, _)| core.to_string());
        assert_eq!(core("did:key:z6Mk#a").unwrap(), "ak:did_core:key:z6Mk");
        assert_eq!(core("did:web:a.example:east#a").unwrap(), "ak:did_core:web:a.example:east");
        assert_eq!(core("did:webvh:zalice:alice.example#a").unwrap(), "ak:did_core:webvh:zalice");
        assert_eq!(core("did:plc:abc#a"), None);
    }
}
