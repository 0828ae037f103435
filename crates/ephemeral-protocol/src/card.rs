//! What a device hands to its operator to be authorised, and to a scope's owner to be let in. None of it is secret.

use ed25519_dalek::SigningKey;
use serde::{Deserialize, Serialize};

use crate::{AccountId, DeviceId, Leaf, PublicKey, Signable, Signed, from_base64, is_base64, to_base64};

const PREFIX: &str = "sycard1.";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Card {
    pub account_id: AccountId,
    pub device_id: DeviceId,
    pub key: PublicKey,
    /// An MLS message, in base64url.
    pub key_package: String,
}

impl Signable for Card {
    const CONTEXT: &'static str = "switchyard.authority.card.v1";
}

impl Card {
    pub fn leaf(&self) -> Leaf {
        Leaf::new(self.account_id.clone(), self.device_id.clone(), self.key)
    }

    /// It ends in a dot, so that it can be told from the words after it.
    pub fn into_text(self, key: &SigningKey) -> String {
        format!("{PREFIX}{}.", to_base64(switchyard_canonical::to_string(&self.sign(key))))
    }

    /// Each card in `text`, as it comes out of a mail or a chat: wrapped, quoted, or amid other words.
    pub fn find_all(text: &str) -> Result<Vec<Self>, &'static str> {
        let lower = text.to_ascii_lowercase();
        let cards = lower.match_indices(PREFIX).map(|(at, _)| {
            let rest = text[at + PREFIX.len()..].split('.').next().unwrap_or_default();
            let digits: String = rest.chars().filter(|c| is_base64(c.encode_utf8(&mut [0; 4]))).collect();
            let signed = from_base64(&digits).and_then(|json| serde_json::from_slice::<Signed<Self>>(&json).ok());
            let card = signed.filter(|signed| signed.is_by(&signed.content.key)).map(|signed| signed.content);
            card.ok_or("the card is cut short or altered; ask for it again")
        });
        let cards = cards.collect::<Result<Vec<_>, _>>()?;
        if cards.is_empty() { Err("this holds no card; `switchyardctl signals card` prints one") } else { Ok(cards) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_reads_as_people_paste_it_and_not_once_it_is_changed() {
        let key = SigningKey::from_bytes(&[1; 32]);
        let card = Card {
            account_id: "ak:did_core:key:z6Mk@ak:did_core:web:a.example".parse().unwrap(),
            device_id: DeviceId::random(),
            key: PublicKey::of(&key),
            key_package: "AAAA".repeat(40),
        };
        let text = card.clone().into_text(&key);
        let wrapped: String =
            text.as_bytes().chunks(60).map(|it| format!("> {}\r\n", str::from_utf8(it).unwrap())).collect();
        for pasted in [format!("\u{feff}{text}"), format!("Hello.\n{wrapped}Thanks"), text.replacen('s', "S", 1)] {
            assert!(Card::find_all(&pasted).unwrap() == [card.clone()], "{pasted}");
        }
        assert_eq!(Card::find_all(&format!("{text}\n{text}\n")).unwrap().len(), 2);
        let forged = card.into_text(&SigningKey::from_bytes(&[2; 32]));
        assert!([&forged, &text[..text.len() - 9], ""].iter().all(|wrong| Card::find_all(wrong).is_err()));
    }
}
