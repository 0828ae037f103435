//! What a peer's change means for this store. Nothing here does I/O.

use jiff::Timestamp;
use switchyard_drop_protocol::{Basis, Hex, MAX_FIELD_BYTES, Tier};
use switchyard_model::{DropTerms, check_name};
use switchyard_routing::after;
use switchyard_store::{DepositHead, DepositId, Tombstone};

use super::{
    scope::Scope,
    wire::{Change, Fate, Held},
};
use crate::{
    books::{CLOCK_SKEW, Removal},
    contents::{Contents, OVERHEAD_BYTES},
    ids::NamespaceTag,
};

/// Why a change was left out. Until it has been taken, this store has not caught up.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub(crate) enum Miss {
    #[error("this store is full; raise maxTotalBytes, or free some disk")]
    NoRoom,
    #[error("a deposit is larger than this store takes; raise maxDepositBytes")]
    TooLarge,
    #[error("a deposit lives longer than this store keeps any; raise maxTtl")]
    TooLongLived,
    #[error("a deposit is in a namespace that the peer conceals and this store does not; conceal it")]
    NotConcealed,
    #[error("the reviewer cannot be asked about an open deposit")]
    Unreviewed,
    #[error("a deposit is damaged in the peer's store; take it down there")]
    Damaged,
    #[error("a deposit is not valid, or the two clocks differ by more than ten minutes")]
    Invalid,
}

impl Miss {
    pub(crate) const ALL: [Self; 7] = [
        Self::NoRoom,
        Self::TooLarge,
        Self::TooLongLived,
        Self::NotConcealed,
        Self::Unreviewed,
        Self::Damaged,
        Self::Invalid,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::NoRoom => "no_room",
            Self::TooLarge => "too_large",
            Self::TooLongLived => "too_long_lived",
            Self::NotConcealed => "not_concealed",
            Self::Unreviewed => "unreviewed",
            Self::Damaged => "damaged",
            Self::Invalid => "invalid",
        }
    }
}

/// What this store has under a change's id.
#[derive(Clone, Copy)]
pub(super) enum Here<'a> {
    Nothing,
    Buried,
    Held(&'a DepositHead),
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Step {
    Nothing,
    /// Store these states.
    Advance(DepositHead),
    Erase(DepositHead, Removal),
    /// It never came, and now must not.
    Bury(Tombstone),
    /// Its mailbox is not known until its contents are.
    Fetch(DepositHead),
}

pub(super) fn step(change: &Change, here: Here<'_>, terms: &DropTerms, now: Timestamp) -> Result<Step, Miss> {
    let time = |milliseconds| Timestamp::from_millisecond(milliseconds).map_err(|_| Miss::Invalid);
    let latest_expiry = after(after(now, terms.retention), CLOCK_SKEW);
    Ok(match (&change.fate, here) {
        (_, Here::Buried) => Step::Nothing,
        (Fate::Gone(cause), Here::Held(head)) => Step::Erase(head.clone(), Removal::of_cause(cause)),
        (Fate::Held(held), Here::Held(head)) => {
            let advanced = advance(head.clone(), held);
            if advanced == *head { Step::Nothing } else { Step::Advance(advanced) }
        }
        (_, Here::Nothing) if change.expires_at <= now.as_millisecond() => Step::Nothing,
        (Fate::Gone(cause), Here::Nothing) => {
            let expires_at = time(change.expires_at)?.min(latest_expiry);
            Step::Bury(Removal::of_cause(cause).tombstone(change.id(), None, expires_at))
        }
        (Fate::Held(held), Here::Nothing) => {
            let head = DepositHead {
                id: change.id(),
                mailbox: [0; 16],
                position: 0,
                corrects: held.corrects.map(DepositId::from),
                outlived: None,
                size: held.size,
                share: None,
                once: held.once,
                accepted_at: time(held.accepted_at)?,
                delivered_at: None,
                read_at: None,
                expires_at: time(change.expires_at)?,
            };
            if head.size < OVERHEAD_BYTES || head.accepted_at > after(now, CLOCK_SKEW).min(head.expires_at) {
                return Err(Miss::Invalid);
            } else if head.size > OVERHEAD_BYTES + terms.max_deposit_bytes + 3 * MAX_FIELD_BYTES as u64 {
                return Err(Miss::TooLarge);
            } else if head.expires_at > latest_expiry {
                return Err(Miss::TooLongLived);
            } else if held.is_concealed && !NamespaceTag::of(&head.id).is_concealed(terms) {
                return Err(Miss::NotConcealed);
            }
            Step::Fetch(advance(head, held))
        }
    })
}

/// Each state is reached if either side has reached it, at the earlier time. Nothing else of a deposit ever changes.
fn advance(mut head: DepositHead, theirs: &Held) -> DepositHead {
    let (accepted_at, expires_at) = (head.accepted_at.as_millisecond(), head.expires_at.as_millisecond());
    let earlier = |ours: Option<Timestamp>, theirs: Option<i64>| {
        let theirs = theirs.and_then(|at| Timestamp::from_millisecond(at.min(expires_at).max(accepted_at)).ok());
        ours.into_iter().chain(theirs).min()
    };
    head.delivered_at = earlier(head.delivered_at, theirs.delivered_at);
    head.read_at = earlier(head.read_at, theirs.read_at);
    head.outlived = head.outlived.max(theirs.outlived.map(DepositId::from));
    head
}

/// Whether `contents` are what `head` announced, and what this store would take from the public.
pub(super) fn check(head: &DepositHead, contents: &Contents, scope: &Scope, terms: &DropTerms) -> Result<(), Miss> {
    let is_valid = scope.issuer_of(&head.id).is_some_and(|key| key.issued_to(&head.id, Hex(contents.claim_key)))
        && check_name(&contents.namespace).is_ok()
        && NamespaceTag::named(&contents.namespace) == NamespaceTag::of(&head.id)
        && Tier::ALL.iter().any(|tier| tier.as_str() == contents.tier)
        && Basis::ALL.iter().any(|basis| basis.as_str() == contents.basis)
        && contents.check_texts().is_ok()
        && contents.size() == head.size;
    match (is_valid, contents.payload.len() as u64 <= terms.max_deposit_bytes) {
        (false, _) => Err(Miss::Invalid),
        (true, false) => Err(Miss::TooLarge),
        (true, true) => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use switchyard_drop_protocol::Rule;
    use switchyard_model::NodeId;

    use super::*;
    use crate::ids::IdKey;

    const DAY: i64 = 86_400;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(1_800_000_000 + second).unwrap()
    }

    fn contents() -> Contents {
        Contents {
            claim_key: [2; 32],
            namespace: "default".to_owned(),
            tier: "open".to_owned(),
            basis: "claim".to_owned(),
            measured_by: None,
            scope: None,
            description: None,
            payload: vec![0; 8],
        }
    }

    fn head(change: impl FnOnce(&mut DepositHead)) -> DepositHead {
        let mut head = DepositHead {
            id: IdKey::new([1; 16]).issue(uuid::Uuid::nil(), NamespaceTag::named("default"), Hex([2; 32])),
            mailbox: [0; 16],
            position: 0,
            corrects: None,
            outlived: None,
            size: contents().size(),
            share: None,
            once: false,
            accepted_at: at(0),
            delivered_at: None,
            read_at: None,
            expires_at: at(100),
        };
        change(&mut head);
        head
    }

    fn merge(theirs: &DepositHead, here: Here<'_>) -> Result<Step, Miss> {
        step(&Change::held(theirs, false), here, &DropTerms::default(), at(50))
    }

    #[test]
    fn both_sides_reach_the_same_states_and_then_rest() {
        let ours = head(|head| (head.delivered_at, head.outlived) = (Some(at(9)), Some([7; 32])));
        let theirs = head(|head| (head.delivered_at, head.read_at) = (Some(at(5)), Some(at(6))));
        let both = DepositHead { outlived: Some([7; 32]), ..theirs.clone() };
        assert_eq!(merge(&theirs, Here::Held(&ours)), Ok(Step::Advance(both.clone())));
        assert_eq!(merge(&ours, Here::Held(&theirs)), Ok(Step::Advance(both.clone())));
        for old in [ours, theirs, head(|_| {})] {
            assert_eq!(merge(&old, Here::Held(&both)), Ok(Step::Nothing));
        }
    }

    #[test]
    fn a_peer_changes_nothing_but_states_and_those_within_the_deposits_life() {
        let theirs = head(|head| {
            (head.expires_at, head.once, head.size, head.corrects) = (at(999), true, 9999, Some([3; 32]));
            (head.delivered_at, head.read_at) = (Some(at(-5)), Some(at(500)));
        });
        let advanced = head(|head| (head.delivered_at, head.read_at) = (Some(at(0)), Some(at(100))));
        assert_eq!(merge(&theirs, Here::Held(&head(|_| {}))), Ok(Step::Advance(advanced)));
    }

    #[test]
    fn a_deletion_wins_whichever_comes_first() {
        let (held, removal) = (head(|_| {}), Removal::TakenDown(Rule::Credentials));
        let gone = |until, here| {
            step(&Change::gone(removal.tombstone(held.id, Some(4), at(until))), here, &DropTerms::default(), at(0))
        };
        assert_eq!(gone(100, Here::Held(&held)), Ok(Step::Erase(held.clone(), removal)));
        assert_eq!(gone(100, Here::Nothing), Ok(Step::Bury(removal.tombstone(held.id, None, at(100)))));
        assert_eq!(
            gone(999 * DAY, Here::Nothing),
            Ok(Step::Bury(removal.tombstone(held.id, None, at(30 * DAY + 600))))
        );
        assert_eq!(merge(&held, Here::Buried), Ok(Step::Nothing));
        assert_eq!(merge(&held, Here::Nothing), Ok(Step::Fetch(held)));
    }

    #[test]
    fn only_what_this_store_would_take_is_fetched() {
        let new = |change: fn(&mut DepositHead)| merge(&head(change), Here::Nothing);
        assert_eq!(new(|head| head.expires_at = at(50)), Ok(Step::Nothing));
        assert_eq!(new(|head| head.expires_at = at(31 * DAY)), Err(Miss::TooLongLived));
        assert_eq!(new(|head| head.size = u64::MAX), Err(Miss::TooLarge));
        assert_eq!(new(|head| head.size = 0), Err(Miss::Invalid));
        assert_eq!(new(|head| (head.accepted_at, head.expires_at) = (at(DAY), at(2 * DAY))), Err(Miss::Invalid));
        let concealed = Change::held(&head(|_| {}), true);
        assert_eq!(step(&concealed, Here::Nothing, &DropTerms::default(), at(50)), Err(Miss::NotConcealed));
    }

    #[test]
    fn contents_must_be_those_of_their_id() {
        let scope = Scope::new([1; 16], &[], &[], NodeId([0; 32]), &[]);
        let terms = DropTerms { max_deposit_bytes: 8, ..DropTerms::default() };
        let checked = |more: u64, change: fn(&mut Contents)| {
            let mut contents = contents();
            change(&mut contents);
            check(&head(|head| head.size += more), &contents, &scope, &terms)
        };
        assert_eq!(checked(0, |_| {}), Ok(()));
        assert_eq!(checked(1, |contents| contents.payload.push(0)), Err(Miss::TooLarge));
        assert_eq!(checked(2049, |contents| contents.scope = Some("x".repeat(2049))), Err(Miss::Invalid));
        let faults: [fn(&mut Contents); 5] = [
            |contents| contents.claim_key = [3; 32],
            |contents| contents.namespace = "concealed".to_owned(),
            |contents| contents.tier = "OPEN".to_owned(),
            |contents| contents.basis = "absent".to_owned(),
            |contents| contents.payload.clear(),
        ];
        assert_eq!(faults.map(|fault| checked(0, fault)), [Err(Miss::Invalid); 5]);
    }
}
