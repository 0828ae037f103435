//! Frames as a byte stream: each is a 4-byte big-endian length and that many bytes.

use std::mem;

use bytes::Bytes;

use crate::Closed;

const HEADER_BYTES: usize = 4;

/// The most that is written at once: small frames share a write, and a more urgent frame waits for no more than this
/// and the end of a frame.
const BATCH_BYTES: usize = 16 << 10;

/// Cuts a sequence of frames into batches.
#[derive(Default)]
pub(crate) struct Framer {
    /// What the last batch had no space for, of its last frame.
    rest: Bytes,
}

impl Framer {
    pub(crate) fn is_mid_frame(&self) -> bool {
        !self.rest.is_empty()
    }

    /// Asks `next` for a frame only when it is about to start it. The batch is empty if there is nothing to write.
    pub(crate) fn batch(&mut self, mut next: impl FnMut() -> Option<Bytes>) -> Vec<u8> {
        let mut batch = Vec::new();
        loop {
            let fits = self.rest.len().min(BATCH_BYTES - batch.len());
            batch.extend_from_slice(&self.rest.split_to(fits));
            if batch.len() + HEADER_BYTES > BATCH_BYTES {
                return batch;
            }
            let Some(frame) = next() else { return batch };
            // The sender refuses frames over `MAX_FRAME_BYTES`, so the length fits.
            batch.extend_from_slice(&(frame.len() as u32).to_be_bytes());
            self.rest = frame;
        }
    }
}

/// Puts frames together from pieces of the stream. It holds at most twice what has arrived of one frame.
pub(crate) struct Deframer {
    limit: usize,
    header: [u8; HEADER_BYTES],
    header_len: usize,
    body: Vec<u8>,
}

impl Deframer {
    pub(crate) fn new(limit: usize) -> Self {
        Self { limit, header: [0; HEADER_BYTES], header_len: 0, body: Vec::new() }
    }

    pub(crate) fn is_mid_frame(&self) -> bool {
        self.header_len > 0
    }

    pub(crate) fn push(&mut self, mut piece: &[u8], mut deliver: impl FnMut(Bytes)) -> Result<(), Closed> {
        loop {
            let header = take(&mut piece, HEADER_BYTES - self.header_len);
            self.header[self.header_len..][..header.len()].copy_from_slice(header);
            self.header_len += header.len();
            if self.header_len < HEADER_BYTES {
                return Ok(());
            }
            let declared = u32::from_be_bytes(self.header) as usize;
            if declared > self.limit {
                return Err(Closed::Oversized { declared, limit: self.limit });
            }

            let body = take(&mut piece, declared - self.body.len());
            let arrived = self.body.len() + body.len();
            if arrived > self.body.capacity() {
                self.body.reserve_exact(declared.min(2 * arrived) - self.body.len());
            }
            self.body.extend_from_slice(body);
            if arrived < declared {
                return Ok(());
            }
            self.header_len = 0;
            deliver(mem::take(&mut self.body).into());
        }
    }
}

fn take<'a>(piece: &mut &'a [u8], most: usize) -> &'a [u8] {
    let (taken, rest) = piece.split_at(most.min(piece.len()));
    *piece = rest;
    taken
}

#[cfg(test)]
mod tests {
    use super::*;

    fn batches(frames: &[Bytes]) -> Vec<Vec<u8>> {
        let (mut framer, mut frames) = (Framer::default(), frames.iter().cloned());
        std::iter::repeat_with(|| framer.batch(|| frames.next())).take_while(|batch| !batch.is_empty()).collect()
    }

    #[test]
    fn small_frames_share_a_batch() {
        assert_eq!(batches(&["ab".into(), "".into(), "c".into()]), [b"\0\0\0\x02ab\0\0\0\0\0\0\0\x01c"]);
    }

    #[test]
    fn frames_survive_any_cut() {
        let lengths = (BATCH_BYTES - 9..BATCH_BYTES + 2).chain([0, 1, 3 * BATCH_BYTES, 0]);
        let frames: Vec<Bytes> = lengths.map(|len| (0..len).map(|at| (at + len) as u8).collect()).collect();
        let batches = batches(&frames);
        assert!(batches.iter().all(|batch| batch.len() <= BATCH_BYTES));
        let stream = batches.concat();
        for cut in [1, 3, 5, 1200, stream.len()] {
            let (mut deframer, mut read) = (Deframer::new(3 * BATCH_BYTES), Vec::new());
            stream.chunks(cut).for_each(|piece| deframer.push(piece, |frame| read.push(frame)).unwrap());
            assert!(read == frames && !deframer.is_mid_frame(), "in pieces of {cut}");
        }
    }

    #[test]
    fn a_declared_length_allocates_nothing() {
        let mut deframer = Deframer::new(1 << 24);
        deframer.push(&[1, 0, 0, 0], drop).unwrap();
        assert_eq!(deframer.body.capacity(), 0);
        deframer.push(&[7; 100], drop).unwrap();
        assert!(deframer.body.capacity() <= 200);

        let refused = Deframer::new(1 << 24).push(&[1, 0, 0, 1], drop);
        assert_eq!(refused, Err(Closed::Oversized { declared: (1 << 24) + 1, limit: 1 << 24 }));
    }
}
