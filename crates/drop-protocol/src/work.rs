//! The work that is asked of a source over its rate.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

/// The request header that carries a solution.
pub const WORK_HEADER: &str = "proof-of-work";

/// A solution is `challenge`, a colon and any letters or digits, such that the SHA-256 of all that starts with `bits`
/// zero bits. It pays for one deposit.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Work {
    pub challenge: String,
    pub bits: u32,
}

impl Work {
    /// Takes about 2 to the power of `bits` hashes.
    pub fn solve(&self) -> Option<String> {
        (0..u64::MAX).map(|guess| format!("{}:{guess}", self.challenge)).find(|guess| Self::bits_of(guess) >= self.bits)
    }

    /// The zero bits that a solution's hash starts with, up to 64.
    pub fn bits_of(solution: &str) -> u32 {
        let hash = Sha256::digest(solution);
        u64::from_be_bytes(std::array::from_fn(|index| hash[index])).leading_zeros()
    }
}
