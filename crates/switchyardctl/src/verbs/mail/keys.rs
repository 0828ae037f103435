//! The mnemonic, and the keys that follow from it.

use std::{
    fs::{DirBuilder, File},
    io,
    os::unix::fs::DirBuilderExt,
    path::PathBuf,
};

use anyhow::{Context, Result, anyhow, bail};
use bip39::Mnemonic;
use ed25519_dalek::SigningKey;
use hkdf::Hkdf;
use serde_json::json;
use sha2::Sha256;
use switchyard_durable::Draft;
use switchyard_mail_protocol::{MailId, ParticipantId};
use switchyard_text::{read_at_most, text_of};
use zeroize::Zeroizing;

use crate::{
    contexts,
    output::{self, Format},
    target::{misuse, variable},
};

const MAX_FILE_BYTES: usize = 4 << 10;

pub(super) struct Keys {
    pub(super) participant: SigningKey,
    pub(super) vault: crypto_box::SecretKey,
    pub(super) path: PathBuf,
}

pub(super) fn path(given: Option<PathBuf>) -> Result<PathBuf> {
    let named = given.or_else(|| variable("SWITCHYARD_MAIL_MNEMONIC_FILE").map(PathBuf::from));
    named.or_else(|| contexts::in_user_folder("mail.mnemonic")).ok_or_else(|| misuse("give a --mnemonic-file"))
}

/// The words may be in any case, numbered, and on any number of lines. No error repeats one.
fn parse(text: &str) -> Result<Mnemonic> {
    let words: Vec<_> = text.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()).collect();
    Mnemonic::parse_normalized(&Zeroizing::new(words.join(" ").to_lowercase())).map_err(|error| match error {
        bip39::Error::BadWordCount(count) => anyhow!("it has {count} words, and a mnemonic has 12, 15, 18, 21 or 24"),
        bip39::Error::UnknownWord(place) => anyhow!("word {} is not in the BIP 39 English list", place + 1),
        _ => anyhow!("its checksum is wrong, so a word is mistaken or out of order"),
    })
}

impl Keys {
    fn of(mnemonic: &Mnemonic, path: PathBuf) -> Result<Self> {
        let seed = Zeroizing::new(mnemonic.to_seed_normalized(""));
        let derive = |purpose: &str| {
            let mut key = [0; 32];
            let expanded =
                Hkdf::<Sha256>::new(Some(b"switchyard-mail.v1"), &*seed).expand(purpose.as_bytes(), &mut key);
            expanded.map(|()| key).map_err(|error| anyhow!("cannot derive a key: {error}"))
        };
        Ok(Self { participant: SigningKey::from_bytes(&derive("participant")?), vault: derive("vault")?.into(), path })
    }

    pub(super) fn load(path: PathBuf) -> Result<Self> {
        let bytes = match File::open(&path).and_then(|file| read_at_most(file, MAX_FILE_BYTES)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                bail!("there is no {}; run `switchyardctl mail keygen`, or put your mnemonic there", path.display())
            }
            read => Zeroizing::new(read.with_context(|| format!("cannot read {}", path.display()))?),
        };
        let text = Zeroizing::new(text_of(&bytes).with_context(|| format!("{} is not text", path.display()))?);
        Self::of(&parse(&text).with_context(|| format!("{} is no mnemonic", path.display()))?, path)
    }

    /// The same for one word on every device, and not to be guessed by anybody else.
    pub(super) fn message_id(&self, word: &str) -> Result<MailId> {
        let (hash, _) = Hkdf::<Sha256>::extract(Some(self.participant.as_bytes()), word.as_bytes());
        format!("message:{}", hex::encode(&hash[..16])).parse().map_err(anyhow::Error::msg)
    }

    pub(super) fn id(&self) -> ParticipantId {
        ParticipantId::of(&self.participant.verifying_key())
    }
}

pub(super) fn generate(path: PathBuf, format: Format) -> Result<()> {
    let mnemonic = Mnemonic::from_entropy(&rand::random::<[u8; 32]>())?;
    let folder = path.parent().map_or(Ok(()), |it| DirBuilder::new().recursive(true).mode(0o700).create(it));
    let text = Zeroizing::new(format!("{mnemonic}\n"));
    match folder.and_then(|()| Draft::holding(&path, text.as_bytes())).and_then(Draft::create) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            bail!("{} exists, and a lost mnemonic is a lost mailbox; give another --mnemonic-file", path.display())
        }
        written => written.with_context(|| format!("cannot write {}", path.display()))?,
    }
    output::note(format_args!("Your 24 words are in {}. Keep a copy: nobody can recover them.", path.display()));
    let id = Keys::of(&mnemonic, path)?.id();
    output::print(&format.document(&json!({"id": id}), |_| format!("{id}\n"))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_read_the_same_however_they_were_written_down_and_no_error_shows_one() {
        let mnemonic = Mnemonic::from_entropy(&[7; 16]).unwrap();
        let numbered: String = mnemonic
            .words()
            .enumerate()
            .map(|(place, word)| format!("{place}. {},\r\n", word.to_uppercase()))
            .collect();
        assert_eq!(parse(&numbered).unwrap(), mnemonic);

        let fault = |text: String| parse(&text).unwrap_err().to_string();
        assert!(fault("zoo ".repeat(11)).starts_with("it has 11 words"));
        assert_eq!(fault("zoo zoo zooo ".repeat(4)), "word 3 is not in the BIP 39 English list");
        assert!(fault("zoo ".repeat(12)).contains("checksum"));
    }
}
