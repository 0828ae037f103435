//! A blocked Bloom filter of the mailboxes that the store has forgotten: 8 MiB, however many there are.
//!
//! It never misses one. It takes about one fresh key in 10,000 for one when it holds three million, and one in 100 at
//! seven million. Those are answered UNKNOWN in place of ABSENT.

use minicbor::{Decode, Encode};
use switchyard_store::Digest;

const BLOCK_INDEX_BITS: u32 = 17;
const BITS_PER_MAILBOX: u32 = 8;

#[derive(Debug, Default, Encode, Decode)]
pub(super) struct Block(#[n(0)] [u64; 8]);

/// The account that holds a mailbox's block. A mailbox is a keyed hash, so its bits serve as they are.
pub(crate) fn block_of(mailbox: &Digest) -> Digest {
    let index = u128::from_be_bytes(*mailbox) >> (128 - BLOCK_INDEX_BITS);
    (u128::from_be_bytes(*b"filter\0\0\0\0\0\0\0\0\0\0") | index).to_be_bytes()
}

/// Each as a word of the block and a mask.
fn bits(mailbox: &Digest) -> impl Iterator<Item = (usize, u64)> {
    let hash = u128::from_be_bytes(*mailbox);
    (0..BITS_PER_MAILBOX).map(move |nth| (hash >> (9 * nth)) as usize % 512).map(|bit| (bit / 64, 1 << (bit % 64)))
}

impl Block {
    pub(super) fn insert(&mut self, mailbox: &Digest) {
        bits(mailbox).for_each(|(word, mask)| self.0[word] |= mask);
    }

    pub(super) fn may_hold(&self, mailbox: &Digest) -> bool {
        bits(mailbox).all(|(word, mask)| self.0[word] & mask != 0)
    }
}
