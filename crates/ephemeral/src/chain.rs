//! Where a scope's chain ends, and what may follow. No I/O.

use serde::{Deserialize, Serialize};
use switchyard_ephemeral_protocol::{CommitId, Cut, Origin, ScopeRef, Standing};

pub(crate) const MAX_SCOPES: usize = 1024;
pub(crate) const MAX_CHAIN_BYTES: u64 = 64 << 20;
/// Of all the chains of one authority.
pub(crate) const MAX_STATION_BYTES: u64 = 1 << 30;

/// The last cut of a scope, as its authority states it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tip {
    pub(crate) scope: ScopeRef,
    pub(crate) origin: Origin,
    pub(crate) position: u64,
    pub(crate) id: CommitId,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Head {
    pub(crate) tip: Tip,
    /// The last cut that is held here, with no gap before it.
    pub(crate) held: Option<CommitId>,
    pub(crate) position: u64,
    /// Its authority has signed two histories. That never heals.
    pub(crate) is_forked: bool,
    pub(crate) bytes: u64,
}

impl Head {
    pub(crate) const fn awaiting(tip: Tip) -> Self {
        Self { tip, held: None, position: 0, is_forked: false, bytes: 0 }
    }

    /// After a cut that this station has written.
    pub(crate) fn at(cut: &Cut, id: CommitId, bytes: u64) -> Self {
        let tip = Tip { scope: cut.scope.clone(), origin: cut.origin.clone(), position: cut.position, id: id.clone() };
        Self { tip, held: Some(id), position: cut.position, is_forked: false, bytes }
    }

    /// `is_held` is whether the tip's cut is among those here.
    pub(crate) fn take_tip(&mut self, tip: Tip, is_held: bool) {
        self.is_forked |= tip.position <= self.position && !is_held;
        self.tip = tip;
    }

    pub(crate) const fn lacks_cuts(&self) -> bool {
        !self.is_forked && self.position < self.tip.position
    }

    /// Whether `cut`, which is verified and of this scope, is now the last that is held.
    pub(crate) fn take_cut(&mut self, cut: &Cut, id: &CommitId, bytes: u64) -> bool {
        if !self.lacks_cuts() || cut.position != self.position + 1 {
            return false;
        }
        self.is_forked = cut.previous != self.held || cut.position == self.tip.position && *id != self.tip.id;
        if !self.is_forked {
            (self.held, self.position, self.bytes) = (Some(id.clone()), cut.position, self.bytes + bytes);
        }
        !self.is_forked
    }

    /// `is_believed` is whether its authority's word still holds. A tip behind what is held is stale too.
    pub(crate) fn standing(&self, is_believed: bool) -> Standing {
        match self.held.as_ref() {
            _ if self.is_forked => Standing::Forked,
            Some(held) if is_believed && *held == self.tip.id => Standing::Current,
            _ => Standing::Stale,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::edits::tests::{after, realm};

    fn tip(cut: &Cut) -> Tip {
        Head::at(cut, cut.id(), 0).tip
    }

    #[test]
    fn a_gap_and_a_step_back_are_stale_and_a_second_history_is_forked_for_good() {
        let first = realm();
        let (second, rival) = (after(&first, "frozen"), after(&first, "archived"));
        let third = after(&second, "active");
        let mut head = Head::awaiting(tip(&third));
        let taken = [&second, &first, &first, &third, &second].map(|cut| head.take_cut(cut, &cut.id(), 1));
        assert_eq!((taken, head.standing(true)), ([false, true, false, false, true], Standing::Stale));

        let mut other = head.clone();
        assert!(head.take_cut(&third, &third.id(), 1));
        assert_eq!([true, false].map(|it| head.standing(it)), [Standing::Current, Standing::Stale]);
        head.take_tip(tip(&second), true);
        assert_eq!(head.standing(true), Standing::Stale);
        head.take_tip(tip(&rival), false);
        head.take_tip(tip(&third), true);
        assert_eq!(head.standing(true), Standing::Forked);

        let stray = after(&rival, "active");
        assert!(!other.take_cut(&stray, &stray.id(), 1) && other.is_forked);
    }
}
