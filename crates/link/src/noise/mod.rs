//! Noise XX on TCP, which is also what RelayFabric nodes speak.
//!
//! Each Noise message has a 2-byte big-endian length in front. After the handshake their plaintext is one stream of
//! frames, which carry no class.

mod handshake;
mod stream;

pub(crate) use handshake::{StaticKey, initiate, respond};
pub(crate) use stream::{Session, drive};

const LENGTH_BYTES: usize = 2;

/// One message as it goes on the wire. `write` puts at most `capacity` bytes in its buffer, and says how many.
fn wire_message(
    capacity: usize,
    write: impl FnOnce(&mut [u8]) -> Result<usize, snow::Error>,
) -> Result<Vec<u8>, snow::Error> {
    let mut wire = vec![0; LENGTH_BYTES + capacity];
    let length = u16::try_from(write(&mut wire[LENGTH_BYTES..])?).map_err(|_| snow::Error::Input)?;
    wire[..LENGTH_BYTES].copy_from_slice(&length.to_be_bytes());
    wire.truncate(LENGTH_BYTES + usize::from(length));
    Ok(wire)
}
