use bytes::Bytes;

use crate::framing::{Deframer, Framer};

const LIMIT: usize = 300;

/// The frames, and whether the stream was refused, if it arrives in pieces of that size.
fn frames(stream: &[u8], piece: usize) -> (Vec<Bytes>, bool) {
    let (mut deframer, mut frames) = (Deframer::new(LIMIT), Vec::new());
    let is_refused = stream.chunks(piece).any(|piece| deframer.push(piece, |frame| frames.push(frame)).is_err());
    (frames, is_refused)
}

pub fn check(data: &[u8]) {
    let whole = frames(data, usize::MAX);
    for piece in [1, 3, 7] {
        assert_eq!(frames(data, piece), whole, "frames depend on how their bytes arrive");
    }
    assert!(whole.0.iter().all(|frame| frame.len() <= LIMIT));
    let (mut framer, mut unsent) = (Framer::default(), whole.0.into_iter());
    let batches = std::iter::from_fn(|| Some(framer.batch(|| unsent.next())).filter(|batch| !batch.is_empty()));
    assert!(data.starts_with(&batches.flatten().collect::<Vec<_>>()), "frames are not written as they were read");
}

pub fn seeds() -> Vec<Vec<u8>> {
    vec![b"\0\0\0\x05hello\0\0\0\0\0\0\0\x01!\0\0\x01\x2d".into()]
}
