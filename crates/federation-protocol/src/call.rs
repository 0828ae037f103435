//! A request and its answer. Each travels in pieces, so that on one stream it holds up nothing more urgent.

use std::collections::HashMap;

use minicbor::{Decode, Encode};

use crate::{Fault, FileDigest};

const PIECE_BYTES: usize = 16 << 10;
/// Of one request or answer. Twice this may be incomplete at once.
pub const MAX_CALL_BYTES: usize = 16 << 20;
/// Unanswered calls each way.
pub const MAX_CALLS: usize = 16;

#[derive(Clone, PartialEq, Eq, Encode, Decode)]
pub enum Request {
    /// Asks which chunks of a message's files are missing.
    #[n(0)]
    Offer {
        #[n(0)]
        route: String,
        #[n(1)]
        is_sealed: bool,
        #[n(2)]
        files: Vec<FileDigest>,
    },
    #[n(1)]
    Put(#[cbor(n(0), with = "minicbor::bytes")] Vec<u8>),
    /// For a service that is built on the link, such as the dead drop's mirror.
    #[n(2)]
    Exchange {
        #[n(0)]
        service: String,
        #[cbor(n(1), with = "minicbor::bytes")]
        body: Vec<u8>,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub enum Want {
    /// By number.
    #[n(0)]
    Chunks(#[n(0)] Vec<u32>),
    /// The message is to come without this file.
    #[n(1)]
    Nothing,
}

#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub enum Response {
    /// One for each file that was offered.
    #[n(0)]
    Wants(#[n(0)] Vec<Want>),
    #[n(1)]
    Stored,
    /// There is no room for that chunk's file.
    #[n(2)]
    Declined,
    #[n(3)]
    Exchanged(#[cbor(n(0), with = "minicbor::bytes")] Vec<u8>),
    /// It may go better later.
    #[n(4)]
    Failed(#[n(0)] String),
}

#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub struct Piece {
    /// Chosen by the caller.
    #[n(0)]
    pub call: u64,
    #[n(1)]
    pub is_answer: bool,
    #[n(2)]
    is_last: bool,
    #[cbor(n(3), with = "minicbor::bytes")]
    bytes: Vec<u8>,
}

impl Piece {
    pub fn cut(call: u64, is_answer: bool, whole: &[u8]) -> impl Iterator<Item = Self> {
        let count = whole.len().div_ceil(PIECE_BYTES);
        let pieces = whole.chunks(PIECE_BYTES).enumerate();
        pieces.map(move |(index, bytes)| Self { call, is_answer, is_last: index + 1 == count, bytes: bytes.to_vec() })
    }
}

/// The requests and answers that have begun to arrive.
#[derive(Default)]
pub struct Assembly(HashMap<(u64, bool), Vec<u8>>);

impl Assembly {
    /// Gives the whole once its last piece is here.
    pub fn add(&mut self, piece: Piece) -> Result<Option<Vec<u8>>, Fault> {
        let key = (piece.call, piece.is_answer);
        let mut whole = self.0.remove(&key).unwrap_or_default();
        whole.extend(piece.bytes);
        let others: usize = self.0.values().map(Vec::len).sum();
        if whole.len() > MAX_CALL_BYTES || whole.len() + others > 2 * MAX_CALL_BYTES || self.0.len() > 2 * MAX_CALLS {
            return Err(Fault::Malformed);
        }
        if piece.is_last {
            return Ok(Some(whole));
        }
        self.0.insert(key, whole);
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interleaved_pieces_come_together() {
        let (request, answer, mut assembly) = (vec![1; 40_000], vec![2; 3 * PIECE_BYTES], Assembly::default());
        let pieces = Piece::cut(1, false, &request).zip(Piece::cut(1, true, &answer)).flat_map(<[Piece; 2]>::from);
        let wholes: Vec<_> = pieces.filter_map(|piece| assembly.add(piece).unwrap()).collect();
        assert_eq!(wholes, [request.clone(), answer.clone()]);
    }

    #[test]
    fn calls_that_never_end_are_bounded_in_number_and_in_size() {
        let unfinished = |call| Piece { call, is_answer: false, is_last: false, bytes: vec![0; PIECE_BYTES] };
        let (mut many, mut long) = (Assembly::default(), Assembly::default());
        assert_eq!((0..).position(|call| many.add(unfinished(call)).is_err()), Some(2 * MAX_CALLS + 1));
        assert_eq!((0..).position(|_: u32| long.add(unfinished(0)).is_err()), Some(MAX_CALL_BYTES / PIECE_BYTES));
    }
}
