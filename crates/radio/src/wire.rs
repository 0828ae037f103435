//! Frames with a marker and a length and no checksum, amid boot logs and noise.

use std::{io, pin::Pin, time::Duration};

use bytes::{Buf, BytesMut};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    time::{Instant, timeout, timeout_at},
};

/// A radio writes a frame in one go, so on a serial line one that pauses for this long has lost its end.
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy)]
pub struct Framing {
    pub to_radio: &'static [u8],
    pub from_radio: &'static [u8],
    pub is_big_endian: bool,
    pub max_bytes: usize,
}

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("the radio closed the connection; it may have restarted, or taken another client")]
    Closed,
    #[error("the radio takes no more data")]
    Stalled,
    #[error("the link to the radio failed: {0}")]
    Io(#[from] io::Error),
}

trait Stream: AsyncRead + AsyncWrite + Send {}
impl<T: AsyncRead + AsyncWrite + Send> Stream for T {}

pub struct Wire {
    stream: Pin<Box<dyn Stream>>,
    framing: Framing,
    is_lossy: bool,
    unread: BytesMut,
    heard_at: Instant,
}

impl Wire {
    pub fn reliable(stream: impl AsyncRead + AsyncWrite + Send + 'static, framing: Framing) -> Self {
        Self { stream: Box::pin(stream), framing, is_lossy: false, unread: BytesMut::new(), heard_at: Instant::now() }
    }

    pub fn lossy(stream: impl AsyncRead + AsyncWrite + Send + 'static, framing: Framing) -> Self {
        Self { is_lossy: true, ..Self::reliable(stream, framing) }
    }

    pub async fn write_bytes(&mut self, bytes: &[u8]) -> Result<(), LinkError> {
        Ok(timeout(WRITE_TIMEOUT, self.stream.write_all(bytes)).await.map_err(|_| LinkError::Stalled)??)
    }

    pub async fn write(&mut self, body: &[u8]) -> Result<(), LinkError> {
        let length = body.len() as u16;
        let length = if self.framing.is_big_endian { length.to_be_bytes() } else { length.to_le_bytes() };
        self.write_bytes(&[self.framing.to_radio, &length, body].concat()).await
    }

    /// The next frame that `parse` takes. One that it refuses was noise, and is searched for frames in turn. Cancelling
    /// this loses nothing.
    pub async fn read<T>(&mut self, parse: impl Fn(&[u8]) -> Option<T>) -> Result<T, LinkError> {
        loop {
            if let Some(frame) = self.take(&parse) {
                return Ok(frame);
            }
            self.unread.reserve(self.framing.max_bytes);
            let (is_midway, read) = (self.is_lossy && !self.unread.is_empty(), self.stream.read_buf(&mut self.unread));
            let count =
                if is_midway { timeout_at(self.heard_at + LONGEST_PAUSE, read).await.ok() } else { Some(read.await) };
            match count.transpose()? {
                Some(0) => return Err(LinkError::Closed),
                Some(_) => self.heard_at = Instant::now(),
                None => self.unread.advance(1),
            }
        }
    }

    /// Leaves in `unread` only what may be the start of a frame.
    fn take<T>(&mut self, parse: impl Fn(&[u8]) -> Option<T>) -> Option<T> {
        let Framing { from_radio: marker, is_big_endian, max_bytes, .. } = self.framing;
        loop {
            if !self.unread.starts_with(marker) {
                if marker.starts_with(&self.unread) {
                    return None;
                }
                self.unread.advance(1);
                continue;
            }
            let (length, rest) = self.unread.get(marker.len()..)?.split_first_chunk()?;
            let length =
                usize::from(if is_big_endian { u16::from_be_bytes(*length) } else { u16::from_le_bytes(*length) });
            if length <= max_bytes
                && let Some(frame) = parse(rest.get(..length)?)
            {
                self.unread.advance(marker.len() + 2 + length);
                return Some(frame);
            }
            self.unread.advance(1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FRAMING: Framing = Framing { to_radio: b"<", from_radio: b"\x94\xc3", is_big_endian: true, max_bytes: 16 };

    /// The frames of letters that are found in `bytes`, if they come one at a time.
    async fn frames_in(bytes: &'static [u8]) -> Vec<String> {
        let (ours, mut theirs) = tokio::io::duplex(1);
        tokio::spawn(async move {
            theirs.write_all(bytes).await.unwrap();
            tokio::time::sleep(2 * LONGEST_PAUSE).await;
        });
        let (mut wire, mut frames) = (Wire::lossy(ours, FRAMING), Vec::new());
        let letters =
            |body: &[u8]| body.iter().all(u8::is_ascii_alphabetic).then(|| String::from_utf8_lossy(body).into());
        while let Ok(frame) = wire.read(letters).await {
            frames.push(frame);
        }
        frames
    }

    #[tokio::test(start_paused = true)]
    async fn logs_and_impossible_lengths_are_passed_over() {
        assert_eq!(frames_in(b"boot\r\n\x94\x94\xc3\0\x01a\x94\xc3\xff\xff\x94\xc3\0\x02bc\x94").await, ["a", "bc"]);
    }

    #[tokio::test(start_paused = true)]
    async fn half_a_frame_swallows_none_of_those_after_it() {
        assert_eq!(frames_in(b"\x94\xc3\0\x05ha\x94\xc3\0\x01a\x94\xc3\0\x10ha\x94\xc3\0\x01b").await, ["a", "b"]);
    }
}
