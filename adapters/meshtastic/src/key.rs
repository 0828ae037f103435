//! A channel's key, and the cipher that packets have on the air and on MQTT.

use aes::{Aes128, Aes256};
use ctr::{
    Ctr32BE,
    cipher::{KeyIvInit, StreamCipher},
};

/// Every radio has it. Its last byte counts the other public keys.
const DEFAULT: [u8; 16] =
    [0xd4, 0xf1, 0xbb, 0x3a, 0x20, 0x29, 0x07, 0x59, 0xf0, 0xbc, 0xff, 0xab, 0xcf, 0x4e, 0x69, 0x01];

#[derive(Clone, Copy)]
pub(crate) enum Key {
    None,
    Short([u8; 16]),
    Long([u8; 32]),
}

fn padded<const N: usize>(psk: &[u8]) -> [u8; N] {
    std::array::from_fn(|index| psk.get(index).copied().unwrap_or(0))
}

impl Key {
    /// `None` if it is too long.
    pub(crate) fn of(psk: &[u8]) -> Option<Self> {
        Some(match *psk {
            [] | [0] => Self::None,
            [number] => Self::Short(padded(&[&DEFAULT[..15], &[number]].concat())),
            _ if psk.len() <= 16 => Self::Short(padded(psk)),
            _ if psk.len() <= 32 => Self::Long(padded(psk)),
            _ => return None,
        })
    }

    fn bytes(&self) -> &[u8] {
        match self {
            Self::None => &[],
            Self::Short(key) => key,
            Self::Long(key) => key,
        }
    }

    pub(crate) fn is_private(&self) -> bool {
        !matches!(self, Self::None) && !self.bytes().starts_with(&DEFAULT[..15])
    }

    pub(crate) fn channel_hash(&self, name: &str) -> u32 {
        name.as_bytes().iter().chain(self.bytes()).fold(0, |hash, byte| hash ^ u32::from(*byte))
    }

    /// Encrypts or decrypts. Nothing shows a wrong key but the nonsense that comes out.
    pub(crate) fn apply(&self, from: u32, id: u32, mut data: Vec<u8>) -> Vec<u8> {
        let nonce: [u8; 16] = padded(&[&u64::from(id).to_le_bytes()[..], &from.to_le_bytes()].concat());
        match self {
            Self::None => {}
            Self::Short(key) => Ctr32BE::<Aes128>::new(key.into(), &nonce.into()).apply_keystream(&mut data),
            Self::Long(key) => Ctr32BE::<Aes256>::new(key.into(), &nonce.into()).apply_keystream(&mut data),
        }
        data
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_key_matches_the_vectors() {
        let key = Key::of(&[1]).unwrap();
        let plain = hex::decode("0801120268694801").unwrap();
        assert_eq!(hex::encode(key.apply(0xa1b2_c3d4, 0x0102_0304, plain)), "2c86a203c911efae");
        assert_eq!(["LongFast", "MediumFast"].map(|name| key.channel_hash(name)), [8, 31]);
    }

    #[test]
    fn only_a_key_of_ones_own_is_private() {
        let is_private = |psk: &[u8]| Key::of(psk).map(|key| key.is_private());
        assert_eq!([&[][..], &[0], &[7], &DEFAULT].map(is_private), [Some(false); 4]);
        assert_eq!([&[9; 16][..], &[9; 20], &[9; 33]].map(is_private), [Some(true), Some(true), None]);
    }
}
