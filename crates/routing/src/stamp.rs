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
    /// The salt, which should be random, and half of a keyed hash of it.
    pub fn mark(self, salt: u32) -> Mark {
        let hash = SipHasher24::new_with_key(&self.0).hash(&salt.to_be_bytes());
        Mark(u64::from(salt) << 32 | hash >> 32)
    }

    pub fn is_on(self, trail: &Trail) -> bool {
        trail.marks.iter().any(|&mark| self.mark((mark.0 >> 32) as u32) == mark)
    }
}

impl fmt::Debug for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Stamp(..)")
    }
}
