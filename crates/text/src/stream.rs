//! Text that may be too long to hold in memory.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use crate::{Unit, decode, unit_of};

const PIECE_BYTES: u64 = 32 << 10;

/// Converts UTF-16 with its mark as it is read, and passes anything else on unchanged.
pub fn as_utf8<'a>(mut input: impl Read + 'a) -> io::Result<Box<dyn BufRead + 'a>> {
    let mut start = Vec::new();
    input.by_ref().take(2).read_to_end(&mut start)?;
    Ok(match unit_of(&start) {
        Some(unit) => Box::new(BufReader::new(Utf16 { input, unit, converted: Cursor::default() })),
        None => Box::new(BufReader::new(Cursor::new(start).chain(input))),
    })
}

struct Utf16<R> {
    input: R,
    unit: Unit,
    converted: Cursor<String>,
}

impl<R: Read> Utf16<R> {
    fn next_piece(&mut self) -> io::Result<String> {
        let mut bytes = Vec::new();
        self.input.by_ref().take(PIECE_BYTES).read_to_end(&mut bytes)?;
        let ends_in_half_a_pair = bytes.last_chunk().is_some_and(|last| (0xd800..0xdc00).contains(&(self.unit)(*last)));
        if ends_in_half_a_pair {
            self.input.by_ref().take(2).read_to_end(&mut bytes)?;
        }
        decode(&bytes, self.unit).ok_or_else(|| io::Error::other("it is UTF-16 that is truncated or damaged"))
    }
}

impl<R: Read> Read for Utf16<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.converted.fill_buf()?.is_empty() {
            self.converted = Cursor::new(self.next_piece()?);
        }
        self.converted.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(saved: &[u8]) -> io::Result<String> {
        io::read_to_string(as_utf8(saved)?)
    }

    #[test]
    fn a_long_text_reads_the_same_wherever_its_pieces_end() {
        for start in ["", "é"] {
            let text = format!("{start}{}", "🚑".repeat(PIECE_BYTES as usize));
            for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
                let saved: Vec<_> = format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect();
                assert!(read(&saved).unwrap() == text);
            }
        }
        for plain in ["", "a", "café"] {
            assert_eq!(read(plain.as_bytes()).unwrap(), plain);
        }
    }

    #[test]
    fn broken_utf16_is_refused() {
        for broken in [b"\xff\xfea".as_slice(), b"\xff\xfe\x00\xd8", b"\xff\xfe\x00\xd8a\0"] {
            assert_eq!(read(broken).unwrap_err().to_string(), "it is UTF-16 that is truncated or damaged");
        }
    }
}
