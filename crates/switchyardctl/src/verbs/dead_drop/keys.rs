//! Making keys, and finding the ones that a command names.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail};
use ed25519_dalek::pkcs8::{EncodePrivateKey, KeypairBytes};
use serde_json::json;
use switchyard_drop_protocol::{ClaimKey, Hex, SigningKey, VerifyingKey};
use switchyard_durable::Draft;
use switchyard_text::{lenient_text_of, read_at_most, read_text};
use zeroize::Zeroizing;

use super::key_text::{self, Key, KeyError};
use crate::{
    output::{self, Format},
    table::Table,
    target::{misuse, variable},
};

const MAX_KEY_FILE_BYTES: usize = 64 << 10;

#[derive(clap::Args)]
pub(crate) struct KeygenArgs {
    /// Where to write it, as PKCS#8 PEM; nothing is overwritten
    file: PathBuf,
}

#[derive(clap::Args)]
pub(crate) struct PubkeyArgs {
    /// A private key's file [env: SWITCHYARD_DROP_KEY_FILE]
    #[arg(short, long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// A public key instead, in any form that `put --to` takes
    #[arg(long, value_name = "KEY", conflicts_with = "key", allow_hyphen_values = true)]
    public: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct KeyArgs {
    /// Your ed25519 private key: PEM, OpenSSH or a hex seed [env: SWITCHYARD_DROP_KEY_FILE]
    #[arg(short, long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// A file with an OpenSSH key's passphrase [env: the passphrase itself in SWITCHYARD_DROP_PASSPHRASE]
    #[arg(long, value_name = "FILE")]
    passphrase_file: Option<PathBuf>,
}

pub(super) fn keygen(format: Format, KeygenArgs { file }: KeygenArgs) -> Result<()> {
    if file == Path::new("-") {
        return Err(misuse("a private key is never printed; name a file for it"));
    }
    // Without the public key, which OpenSSL 3.0 cannot read beside the private one.
    let pair = KeypairBytes { secret_key: rand::random(), public_key: None };
    let pem = pair.to_pkcs8_pem(Default::default()).map_err(|error| anyhow!("cannot encode the key: {error}"))?;
    match Draft::holding(&file, pem.as_bytes()).and_then(Draft::create) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            bail!("{} exists, and a lost key is a lost message; choose another name", file.display())
        }
        written => written.with_context(|| format!("cannot write {}", file.display()))?,
    }
    show(format, &SigningKey::from_bytes(&pair.secret_key).verifying_key())
}

pub(super) fn pubkey(format: Format, PubkeyArgs { key, public }: PubkeyArgs) -> Result<()> {
    if let Some(given) = public {
        return show(format, &public_key(&given)?);
    }
    let path = key_path(key)?;
    let public = read_key(&path).and_then(|key| match key {
        Key::Private(key) => Ok(key.verifying_key()),
        Key::Bare(seed) => Ok(SigningKey::from_bytes(&seed).verifying_key()),
        Key::Locked(key) => Ok(key_text::ssh_public(key.public_key().key_data())?),
        Key::Public(key) => Ok(key),
    });
    show(format, &public.with_context(|| unusable(&path))?)
}

fn show(format: Format, key: &VerifyingKey) -> Result<()> {
    let (public_key, claim_key) = (Hex(key.to_bytes()), ClaimKey::of(key.as_bytes()));
    output::print(&format.document(&json!({"public_key": public_key, "claim_key": claim_key}), |_| {
        Table::headless().row([&"public key", &public_key]).row([&"claim key", &claim_key]).to_string()
    })?)
}

impl KeyArgs {
    pub(super) fn load(self) -> Result<SigningKey> {
        let path = key_path(self.key)?;
        let key = read_key(&path).and_then(|key| match key {
            Key::Private(key) => Ok(key),
            Key::Bare(seed) => Ok(SigningKey::from_bytes(&seed)),
            Key::Locked(key) => unlock(&key, self.passphrase_file.as_deref()),
            Key::Public(_) => bail!("it is a public key, and this needs the private one"),
        });
        key.with_context(|| unusable(&path))
    }
}

fn unlock(key: &ssh_key::PrivateKey, passphrase_file: Option<&Path>) -> Result<SigningKey> {
    let text = match passphrase_file {
        Some(path) => File::open(path)
            .and_then(|file| read_text(file, MAX_KEY_FILE_BYTES))
            .map(Zeroizing::new)
            .with_context(|| format!("cannot read {}", path.display()))?,
        None => variable("SWITCHYARD_DROP_PASSPHRASE")
            .map(Zeroizing::new)
            .context("it has a passphrase; give that with --passphrase-file or in SWITCHYARD_DROP_PASSPHRASE")?,
    };
    // Spaces around it may be part of it, or an editor's.
    let exact = text.trim_end_matches(['\r', '\n']);
    match key_text::unlock(key, exact) {
        Err(KeyError::WrongPassphrase) if exact != exact.trim() => Ok(key_text::unlock(key, exact.trim())?),
        unlocked => Ok(unlocked?),
    }
}

/// A public key, or the name of a file that holds one.
pub(super) fn public_key(given: &str) -> Result<VerifyingKey> {
    let only_public = |key| match key {
        Key::Public(key) => Ok(key),
        Key::Bare(bytes) => Ok(key_text::public(&bytes)?),
        Key::Private(_) | Key::Locked(_) => {
            bail!("it is a private key; `switchyardctl drop pubkey --key FILE` prints its public key")
        }
    };
    let path = Path::new(given);
    match key_text::parse(given) {
        Err(_) if path.exists() => read_key(path).and_then(only_public).with_context(|| unusable(path)),
        // It is not repeated, because it may be a secret.
        Err(KeyError::UnknownForm) => {
            Err(misuse("the public key is not 64 hex digits, an ssh-ed25519 line or the name of an existing file"))
        }
        parsed => parsed
            .map_err(Into::into)
            .and_then(only_public)
            .map_err(|error| misuse(format!("cannot use the public key: {error}"))),
    }
}

fn key_path(flag: Option<PathBuf>) -> Result<PathBuf> {
    let path = flag.or_else(|| variable("SWITCHYARD_DROP_KEY_FILE").map(PathBuf::from));
    let path =
        path.ok_or_else(|| misuse("name your key with --key or SWITCHYARD_DROP_KEY_FILE; `drop keygen` makes one"))?;
    // An error that named this file would print the key.
    if !path.exists() && key_text::parse(&path.to_string_lossy()).is_ok() {
        return Err(misuse("--key takes the name of a file, and not the key itself"));
    }
    Ok(path)
}

fn read_key(path: &Path) -> Result<Key> {
    let bytes = Zeroizing::new(read_at_most(File::open(path)?, MAX_KEY_FILE_BYTES)?);
    Ok(match key_text::parse(&Zeroizing::new(lenient_text_of(&bytes)))? {
        Key::Bare(bytes) if path.extension().is_some_and(|extension| extension == "pub") => {
            Key::Public(key_text::public(&bytes)?)
        }
        key => key,
    })
}

fn unusable(path: &Path) -> String {
    format!("cannot use the key in {}", path.display())
}
