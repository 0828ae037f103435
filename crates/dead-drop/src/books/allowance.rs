//! Room for deposits, which no one source can use up.

use std::collections::BTreeMap;

use minicbor::{Decode, Encode};
use switchyard_model::DropTerms;

/// A source has two shares.
pub(crate) const SOURCE_SHARE_PERCENT: u64 = 2 * 100 / DropTerms::DEPOSITS_PER_ALLOWANCE;

#[derive(Debug, Clone, Default, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Allowance {
    #[n(0)]
    pub(crate) used: u64,
    /// Only those in use. An imported deposit is in none.
    #[n(1)]
    shares: BTreeMap<u8, u64>,
}

impl Allowance {
    /// An empty share takes any one deposit, or the largest payload with its envelope might fit nowhere.
    pub(super) fn share_takes(&self, share: u8, size: u64, limit: u64) -> bool {
        self.shares.get(&share).is_none_or(|used| used + size <= limit / DropTerms::DEPOSITS_PER_ALLOWANCE)
    }

    pub(super) fn add(&mut self, share: Option<u8>, size: u64) {
        self.used += size;
        if let Some(share) = share {
            *self.shares.entry(share).or_default() += size;
        }
    }

    pub(super) fn remove(&mut self, share: Option<u8>, size: u64) {
        self.used = self.used.saturating_sub(size);
        if let Some((share, used)) = share.and_then(|share| self.shares.remove_entry(&share))
            && used > size
        {
            self.shares.insert(share, used - size);
        }
    }
}
