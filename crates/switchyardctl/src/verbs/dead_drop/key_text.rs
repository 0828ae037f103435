//! ed25519 keys as hex, PEM and OpenSSH write them. No error quotes the text.

use base64::{Engine, engine::general_purpose::STANDARD};
use ed25519_dalek::pkcs8::{
    ALGORITHM_OID, DecodePrivateKey, DecodePublicKey, ObjectIdentifier, PrivateKeyInfoRef,
    spki::SubjectPublicKeyInfoRef,
};
use ssh_key::public::KeyData;
use switchyard_drop_protocol::{Hex, SigningKey, VerifyingKey};
use zeroize::Zeroizing;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum KeyError {
    #[error("it is empty")]
    Empty,
    #[error("it is not a key as PEM, in OpenSSH's form or as 64 hex digits")]
    UnknownForm,
    #[error("it holds more than one key")]
    Several,
    #[error("the key is damaged or cut short")]
    Damaged,
    #[error("it is {0} key, and a dead drop takes only ed25519; `switchyardctl drop keygen` makes one")]
    OtherAlgorithm(&'static str),
    #[error("it is encrypted PKCS#8; decrypt it with `openssl pkey -in FILE`, or use an OpenSSH key with a passphrase")]
    EncryptedPem,
    #[error("it is no ed25519 public key; a claim key and a private key look the same, and will not do")]
    NotAPublicKey,
    #[error("the passphrase is wrong")]
    WrongPassphrase,
}

const RSA: KeyError = KeyError::OtherAlgorithm("an RSA");
const ECDSA: KeyError = KeyError::OtherAlgorithm("an ECDSA");
const DSA: KeyError = KeyError::OtherAlgorithm("a DSA");
const OTHER: KeyError = KeyError::OtherAlgorithm("another kind of");

pub(super) enum Key {
    Private(SigningKey),
    /// An OpenSSH key with a passphrase.
    Locked(Box<ssh_key::PrivateKey>),
    Public(VerifyingKey),
    /// A seed or a public key: only its use tells which.
    Bare(Zeroizing<[u8; 32]>),
}

pub(super) fn parse(text: &str) -> Result<Key, KeyError> {
    let lines = text.trim_start_matches('\u{feff}').split(['\r', '\n']).map(str::trim);
    let lines: Vec<_> = lines.filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    let labels = lines.iter().enumerate().filter_map(|(index, line)| {
        Some((index, line.strip_prefix("-----BEGIN ")?.strip_suffix("-----").filter(|label| label.ends_with("KEY"))?))
    });
    match (labels.collect::<Vec<_>>().as_slice(), lines.as_slice()) {
        ([(index, label)], _) => pem(label, &lines[index + 1..]),
        ([], []) => Err(KeyError::Empty),
        ([], [line]) => one_line(line),
        ([], lines) if lines.iter().any(|line| one_line(line).err() == Some(KeyError::UnknownForm)) => {
            Err(KeyError::UnknownForm)
        }
        _ => Err(KeyError::Several),
    }
}

fn one_line(line: &str) -> Result<Key, KeyError> {
    let digits = line.strip_prefix("0x").unwrap_or(line);
    if let Ok(Hex(bytes)) = digits.parse() {
        return Ok(Key::Bare(Zeroizing::new(bytes)));
    }
    // libsodium's secret key: the seed, and then the public key.
    if let Ok(Hex(pair)) = digits.parse() {
        return SigningKey::from_keypair_bytes(&pair).map(Key::Private).map_err(|_| KeyError::Damaged);
    }
    let is_algorithm = |word: &&str| ["ssh-", "ecdsa-sha2-", "sk-"].iter().any(|start| word.starts_with(start));
    let mut words = line.split_whitespace().skip_while(|word| !is_algorithm(word));
    let (Some(algorithm), Some(data)) = (words.next(), words.next()) else { return Err(KeyError::UnknownForm) };
    require_ed25519(algorithm)?;
    let key = ssh_key::PublicKey::from_openssh(&format!("{algorithm} {data}")).map_err(|_| KeyError::Damaged)?;
    ssh_public(key.key_data()).map(Key::Public)
}

fn pem(label: &str, rest: &[&str]) -> Result<Key, KeyError> {
    let bytes = || {
        let end = rest.iter().position(|line| line.starts_with("-----END ")).ok_or(KeyError::Damaged)?;
        STANDARD.decode(Zeroizing::new(rest[..end].concat())).map(Zeroizing::new).map_err(|_| KeyError::Damaged)
    };
    match label {
        "PRIVATE KEY" => {
            let der = bytes()?;
            require_ed25519_oid(PrivateKeyInfoRef::try_from(&der[..]).map_err(|_| KeyError::Damaged)?.algorithm.oid)?;
            SigningKey::from_pkcs8_der(&der).map(Key::Private).map_err(|_| KeyError::Damaged)
        }
        "PUBLIC KEY" => {
            let der = bytes()?;
            let info = SubjectPublicKeyInfoRef::try_from(&der[..]).map_err(|_| KeyError::Damaged)?;
            require_ed25519_oid(info.algorithm.oid)?;
            let key = VerifyingKey::from_public_key_der(&der).map_err(|_| KeyError::Damaged)?;
            public(key.as_bytes()).map(Key::Public)
        }
        "OPENSSH PRIVATE KEY" => {
            let key = ssh_key::PrivateKey::from_bytes(&bytes()?).map_err(|error| match error {
                ssh_key::Error::AlgorithmUnknown | ssh_key::Error::AlgorithmUnsupported { .. } => OTHER,
                _ => KeyError::Damaged,
            })?;
            require_ed25519(key.algorithm().as_str())?;
            if key.is_encrypted() { Ok(Key::Locked(Box::new(key))) } else { ssh_private(&key).map(Key::Private) }
        }
        "ENCRYPTED PRIVATE KEY" => Err(KeyError::EncryptedPem),
        "RSA PRIVATE KEY" | "RSA PUBLIC KEY" => Err(RSA),
        "EC PRIVATE KEY" => Err(ECDSA),
        "DSA PRIVATE KEY" => Err(DSA),
        _ => Err(KeyError::UnknownForm),
    }
}

fn require_ed25519(ssh_algorithm: &str) -> Result<(), KeyError> {
    match ssh_algorithm {
        "ssh-ed25519" => Ok(()),
        "ssh-rsa" | "rsa-sha2-256" | "rsa-sha2-512" => Err(RSA),
        "ssh-dss" => Err(DSA),
        name if name.starts_with("ecdsa-") => Err(ECDSA),
        name if name.starts_with("sk-") => Err(KeyError::OtherAlgorithm("a hardware")),
        _ => Err(OTHER),
    }
}

fn require_ed25519_oid(oid: ObjectIdentifier) -> Result<(), KeyError> {
    match oid.to_string().as_str() {
        _ if oid == ALGORITHM_OID => Ok(()),
        "1.2.840.113549.1.1.1" => Err(RSA),
        "1.2.840.10045.2.1" => Err(ECDSA),
        "1.3.101.110" => Err(KeyError::OtherAlgorithm("an X25519")),
        _ => Err(OTHER),
    }
}

/// Refuses what libsodium refuses. That includes 15 in 16 of the claim keys and seeds that are given by mistake.
pub(super) fn public(bytes: &[u8; 32]) -> Result<VerifyingKey, KeyError> {
    let key = VerifyingKey::from_bytes(bytes).ok();
    key.filter(|key| !key.is_weak() && key.to_edwards().is_torsion_free()).ok_or(KeyError::NotAPublicKey)
}

pub(super) fn ssh_public(key: &KeyData) -> Result<VerifyingKey, KeyError> {
    public(&key.ed25519().ok_or(OTHER)?.0)
}

pub(super) fn unlock(key: &ssh_key::PrivateKey, passphrase: &str) -> Result<SigningKey, KeyError> {
    ssh_private(&key.decrypt(passphrase).map_err(|_| KeyError::WrongPassphrase)?)
}

fn ssh_private(key: &ssh_key::PrivateKey) -> Result<SigningKey, KeyError> {
    let pair = Zeroizing::new(key.key_data().ed25519().ok_or(OTHER)?.to_bytes());
    SigningKey::from_keypair_bytes(&pair).map_err(|_| KeyError::Damaged)
}
