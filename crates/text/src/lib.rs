//! Reading a bounded amount, as text in whichever way it was saved.

mod stream;

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

pub use stream::as_utf8;

const MAX_CREDENTIAL_BYTES: usize = 4 << 10;
const MAX_PEM_BYTES: usize = 1 << 20;

/// Puts two bytes of UTF-16 together.
type Unit = fn([u8; 2]) -> u16;

pub fn read_at_most(input: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > limit {
        return Err(io::Error::other(format!("it is over the limit of {limit} bytes")));
    }
    Ok(bytes)
}

pub fn is_utf16(bytes: &[u8]) -> bool {
    unit_of(bytes).is_some()
}

fn unit_of(bytes: &[u8]) -> Option<Unit> {
    match bytes {
        [0xff, 0xfe, ..] => Some(u16::from_le_bytes),
        [0xfe, 0xff, ..] => Some(u16::from_be_bytes),
        _ => None,
    }
}

fn decode(bytes: &[u8], unit: Unit) -> Option<String> {
    let (pairs, []) = bytes.as_chunks() else { return None };
    char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>().ok()
}

/// UTF-8, or UTF-16 with its mark as PowerShell writes it.
pub fn text_of(bytes: &[u8]) -> Option<String> {
    match unit_of(bytes) {
        Some(unit) => decode(bytes.get(2..)?, unit),
        None => str::from_utf8(bytes).ok().map(|text| text.strip_prefix('\u{feff}').unwrap_or(text).to_owned()),
    }
}

/// For a format in which only ASCII counts, so that notes in a code page may be garbled. Files that were joined have a
/// mark at the start of each part.
pub fn lenient_text_of(bytes: &[u8]) -> String {
    let mut text = text_of(bytes).unwrap_or_else(|| String::from_utf8_lossy(bytes).into_owned());
    text.retain(|c| c != '\u{feff}');
    text
}

/// As [`text_of`], with an error that says what to do.
pub fn read_text(input: impl Read, limit: usize) -> io::Result<String> {
    text_of(&read_at_most(input, limit)?).ok_or_else(|| io::Error::other("it is not text; save it as UTF-8"))
}

/// The text of a file that holds one token or key.
pub fn read_credential(path: &Path) -> io::Result<String> {
    read_text(File::open(path)?, MAX_CREDENTIAL_BYTES)
}

pub fn read_pem(path: &Path) -> io::Result<Vec<u8>> {
    Ok(lenient_text_of(&read_at_most(File::open(path)?, MAX_PEM_BYTES)?).into_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_reads_the_same_however_it_was_saved() {
        let wide = |bytes: fn(u16) -> [u8; 2]| "\u{feff}café".encode_utf16().flat_map(bytes).collect::<Vec<_>>();
        for saved in ["café".into(), "\u{feff}café".into(), wide(u16::to_le_bytes), wide(u16::to_be_bytes)] {
            assert_eq!(read_text(&saved[..], saved.len()).unwrap(), "café");
        }
    }

    #[test]
    fn lenient_text_keeps_its_ascii_and_loses_every_mark() {
        assert_eq!(lenient_text_of(b"\xef\xbb\xbfa caf\xe9\n\xef\xbb\xbfb"), "a caf\u{fffd}\nb");
        assert_eq!(lenient_text_of(b"\xff\xfea\0\xff\xfeb\0"), "ab");
    }

    #[test]
    fn a_refusal_names_its_cause() {
        let refusal = |saved: &[u8]| read_text(saved, 5).unwrap_err().to_string();
        assert_eq!(refusal(b"123456"), "it is over the limit of 5 bytes");
        for not_text in [b"caf\xe9".as_slice(), b"\xff\xfea", b"\xff\xfe\x00\xd8"] {
            assert_eq!(refusal(not_text), "it is not text; save it as UTF-8");
        }
    }
}
