//! Marks that a node recognises, and that tell nobody else anything.
//!
//! A trail is shown to destinations, and a source is often one person. If its mark never changed, that mark would
//! link them across every route, an anonymous one included.

use std::fmt;

use siphasher::sip::SipHasher24;
use switchyard_model::{Endpoint, Mark, Trail};

/// What a [`Stamp`] stands for.
#[derive(Debug, Clone, Copy, Hash)]
pub enum StampOf<'a> {
    Route(&'a str),
    Source(&'a Endpoint),
}

/// The secret of one route or source.
#[derive(Clone, Copy)]
pub struct Stamp(pub [u8; 16]);

impl Stamp {
    /// The salt, which should be random, and a keyed hash of it.
    pub fn mark(self, salt: u32) -> Mark {
        Mark { salt, hash: SipHasher24::new_with_key(&self.0).hash(&salt.to_be_bytes()) }
    }

    pub fn is_on(self, trail: &Trail) -> bool {
        trail.marks.iter().any(|&mark| self.mark(mark.salt) == mark)
    }
}

impl fmt::Debug for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Stamp(..)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_bit_of_a_marks_hash_must_match() {
        let (stamp, trail_of) = (Stamp([7; 16]), |mark| Trail { hops: 1, marks: vec![mark] });
        let own = stamp.mark(1);
        assert!(stamp.is_on(&trail_of(own)));
        assert!((0..64).all(|bit| !stamp.is_on(&trail_of(Mark { hash: own.hash ^ 1 << bit, ..own }))));
    }
}
