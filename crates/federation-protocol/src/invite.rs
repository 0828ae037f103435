//! The text that lets one new peer join a node, once.

use std::{fmt, str::FromStr};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jiff::Timestamp;
use minicbor::{Decode, Encode};
use switchyard_model::{NodeId, PeerAddress, limits::MAX_PEER_ADDRESSES};

use crate::{
    decode, encode,
    field::{Field, codec},
    sha256,
};

const PREFIX: &str = "swyinvite1.";
const CHECKSUM_BYTES: usize = 4;
const MAX_TEXT_BYTES: usize = 16 << 10;

#[derive(Clone, PartialEq, Eq, Encode, Decode)]
pub struct Invite {
    #[cbor(n(0), with = "codec")]
    pub backbone: NodeId,
    #[cbor(n(1), with = "codec")]
    pub addresses: Vec<PeerAddress>,
    /// The name of the FederationPeer that it was made for.
    #[n(2)]
    pub peer: String,
    #[cbor(n(3), with = "codec")]
    pub expires_at: Timestamp,
    #[cbor(n(4), with = "codec")]
    pub secret: [u8; 32],
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum InviteError {
    #[error("that is not an invite: one starts with {PREFIX}")]
    NotAnInvite,
    #[error("the invite is cut short or mistyped; copy the whole of it again")]
    Damaged,
}

impl Field for PeerAddress {
    type Wire = String;

    fn to_wire(&self) -> String {
        self.to_string()
    }

    fn from_wire(text: String) -> Option<Self> {
        text.parse().ok()
    }
}

impl fmt::Display for Invite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut bytes = encode(self);
        bytes.extend(sha256(&bytes).into_iter().take(CHECKSUM_BYTES));
        write!(f, "{PREFIX}{}", URL_SAFE_NO_PAD.encode(bytes))
    }
}

impl fmt::Debug for Invite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Invite").field("backbone", &self.backbone).field("peer", &self.peer).finish_non_exhaustive()
    }
}

/// It reads as it comes out of a mail or a chat: wrapped, quoted, amid other text, or with a capital first letter.
impl FromStr for Invite {
    type Err = InviteError;

    fn from_str(text: &str) -> Result<Self, InviteError> {
        if text.len() > MAX_TEXT_BYTES {
            return Err(InviteError::NotAnInvite);
        }
        let is_wrapping = |c: char| c.is_whitespace() || "\"'`<>“”‘’\u{feff}\u{200b}\u{ad}".contains(c);
        let (mut joined, mut ends) = (String::new(), Vec::new());
        for word in text.split(is_wrapping).filter(|word| !word.is_empty()) {
            joined.push_str(word);
            ends.push(joined.len());
        }
        let lower = joined.to_ascii_lowercase();
        let mut starts = lower.match_indices(PREFIX).map(|(start, _)| start + PREFIX.len()).peekable();
        starts.peek().ok_or(InviteError::NotAnInvite)?;
        // Words may follow it, and only the checksum tells them from the rest of a wrapped invite.
        let from = |start: usize| {
            let rest = joined.get(start..)?;
            let run = rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_').unwrap_or(rest.len());
            let shorter = ends.iter().filter_map(|end| end.checked_sub(start)).take_while(|length| *length < run);
            shorter.chain([run]).find_map(|length| Self::from_base64(rest.get(..length)?))
        };
        starts.find_map(from).ok_or(InviteError::Damaged)
    }
}

impl Invite {
    fn from_base64(text: &str) -> Option<Self> {
        let bytes = URL_SAFE_NO_PAD.decode(text).ok()?;
        let (fields, checksum) = bytes.split_last_chunk::<CHECKSUM_BYTES>()?;
        let invite = decode::<Self>(fields).ok().filter(|_| sha256(fields).starts_with(checksum));
        invite.filter(|it| (1..=MAX_PEER_ADDRESSES).contains(&it.addresses.len()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    fn invite() -> Invite {
        let addresses = vec!["backbone.example:4433".parse().unwrap(), "noise://[::1]:4434".parse().unwrap()];
        Invite { backbone: node(1).1, addresses, peer: "hill".to_owned(), expires_at: NOW, secret: [7; 32] }
    }

    #[test]
    fn an_invite_reads_as_people_paste_it() {
        let text = invite().to_string();
        let wrapped = format!("> {}\r\n> {}\r\n", &text[..70], &text[70..]);
        let mail = format!("Hello,\n\nit starts with {PREFIX} Invite: {wrapped}Thanks again\n");
        for pasted in [&text, &wrapped, &mail, &format!("\u{feff}“{text}”."), &text.replacen('s', "S", 1)] {
            assert_eq!(pasted.parse(), Ok(invite()));
        }
    }

    #[test]
    fn a_cut_or_mistyped_invite_is_told_from_other_text() {
        let text = invite().to_string();
        for index in PREFIX.len()..text.len() {
            let typo = if &text[index..=index] == "A" { "B" } else { "A" };
            let mistyped = [&text[..index], typo, &text[index + 1..]].concat();
            assert_eq!([mistyped.parse(), text[..index].parse::<Invite>()], [const { Err(InviteError::Damaged) }; 2]);
        }
        assert_eq!("rf:00".parse::<Invite>(), Err(InviteError::NotAnInvite));
    }
}
