//! The rules of linking, applied to the part of the store that one request concerns.

#[cfg(test)]
mod tests;

use std::{collections::HashMap, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use switchyard_engine::{Pair, Person};
use switchyard_routing::{Cost, Fit, Meter, after};

use crate::{
    limits::{Allowance, CODE_LIFETIME, MAX_LINKS, MAX_WRONG_CODES},
    name::skeleton,
};

const ONE: Cost = Cost { messages: 1, bytes: 0 };

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Link {
    /// That of the challenge that it came from.
    pub(crate) id: i64,
    pub(crate) pair: Pair,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Challenge {
    pub(crate) id: i64,
    pub(crate) expires_at: Timestamp,
    pub(crate) state: ChallengeState,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ChallengeState {
    /// The requester, and then the target.
    pub(crate) pair: Pair,
    /// Which sides have yet to send their codes.
    awaited: [bool; 2],
    wrong_codes: u8,
}

impl Challenge {
    pub(crate) fn awaited(&self) -> impl Iterator<Item = &Person> {
        self.state.pair.sides.iter().zip(self.state.awaited).filter_map(|(side, awaited)| awaited.then_some(side))
    }

    fn involves(&self, person: &Person) -> bool {
        self.state.pair.sides.contains(person)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Change {
    EraseAllOf(Person),
    AddLink(Link),
    PutChallenge(Challenge),
    EraseChallenge(i64),
    PutMeter(Allowance, Meter),
    EraseMeter(Allowance),
}

/// Why no challenge was made. None of these depends on anything about a chat request's target.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Declined {
    SameIdentity,
    NameTaken,
    Full,
    TooOften(Duration),
}

/// What came of a code.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Proof {
    Unexpected,
    Wrong,
    AwaitsOtherSide,
    /// Another link took the name while this one waited.
    NameTaken,
    Linked,
}

pub(crate) struct Books {
    pub(crate) now: Timestamp,
    /// The asker's, and those with a name that the asker might be about to get.
    pub(crate) links: Vec<Link>,
    pub(crate) link_count: u64,
    /// The asker's, expired or not.
    pub(crate) challenges: Vec<Challenge>,
    pub(crate) meters: HashMap<Allowance, Meter>,
    /// What the store must do to agree with the above.
    pub(crate) changes: Vec<Change>,
}

impl Books {
    pub(crate) fn link_of(&self, person: &Person) -> Option<&Link> {
        self.links.iter().find(|link| link.pair.sides.contains(person))
    }

    /// Spends one of each allowance, or none. If none, it says how long to wait.
    pub(crate) fn spend(&mut self, allowances: &[Allowance]) -> Result<(), Duration> {
        let fit = |allowance: &Allowance| Some(self.meters.get(allowance)?.fit(&allowance.rates(), ONE, self.now));
        if let Some(Fit::After(wait)) = allowances.iter().filter_map(fit).max() {
            return Err(wait);
        }
        for allowance in allowances {
            let meter = self.meters.entry(allowance.clone()).or_default();
            meter.add(&allowance.rates(), ONE, self.now);
            self.changes.push(Change::PutMeter(allowance.clone(), meter.clone()));
        }
        Ok(())
    }

    /// The request itself has proven its sender. A target who has had enough codes gets none, and the requester is not
    /// told, since that would show that others have asked for that target.
    pub(crate) fn request_from_chat(&mut self, id: i64, pair: Pair) -> Result<(), Declined> {
        let [requester, all, target] = Allowance::of_chat_request(&pair.sides);
        self.admit(&pair, &[requester, all])?;
        if self.spend(&[target]).is_ok() {
            self.challenge(id, pair, [false, true]);
        }
        Ok(())
    }

    /// The operator's word proves neither side.
    pub(crate) fn request_from_api(&mut self, id: i64, pair: Pair) -> Result<(), Declined> {
        self.admit(&pair, &Allowance::of_api_request(&pair.sides))?;
        self.challenge(id, pair, [true, true]);
        Ok(())
    }

    /// A request that is admitted replaces its requester's earlier one.
    fn admit(&mut self, pair: &Pair, allowances: &[Allowance]) -> Result<(), Declined> {
        let [requester, target] = &pair.sides;
        if requester == target {
            return Err(Declined::SameIdentity);
        }
        // To let the target's own name pass as well would tell the requester whose name it is.
        if self.holder_of(&pair.name).is_some_and(|holder| !holder.sides.contains(requester)) {
            return Err(Declined::NameTaken);
        }
        if self.link_count >= MAX_LINKS && self.link_of(requester).is_none() {
            return Err(Declined::Full);
        }
        self.spend(allowances).map_err(Declined::TooOften)?;
        self.erase_challenges(|challenge| challenge.state.pair.sides[0] == *requester);
        Ok(())
    }

    fn challenge(&mut self, id: i64, pair: Pair, awaited: [bool; 2]) {
        let state = ChallengeState { pair, awaited, wrong_codes: 0 };
        self.put(Challenge { id, expires_at: after(self.now, CODE_LIFETIME), state });
    }

    /// `code_of` gives the code that `sender` was sent for a challenge.
    pub(crate) fn prove(&mut self, sender: &Person, code: &str, code_of: impl Fn(i64) -> String) -> Proof {
        let awaits_sender =
            |challenge: &&Challenge| challenge.expires_at > self.now && challenge.awaited().any(|side| side == sender);
        let (mut right, wrong): (Vec<_>, Vec<_>) = (self.challenges.iter().filter(awaits_sender).cloned())
            .partition(|challenge| code_of(challenge.id).as_bytes().ct_eq(code.as_bytes()).into());
        match right.pop() {
            Some(challenge) => self.accept(sender, challenge),
            None if wrong.is_empty() => Proof::Unexpected,
            None => {
                wrong.into_iter().for_each(|challenge| self.count_wrong_code(challenge));
                Proof::Wrong
            }
        }
    }

    fn count_wrong_code(&mut self, mut challenge: Challenge) {
        challenge.state.wrong_codes += 1;
        if challenge.state.wrong_codes < MAX_WRONG_CODES {
            self.put(challenge);
        } else {
            self.erase_challenges(|other| other.id == challenge.id);
        }
    }

    fn accept(&mut self, sender: &Person, mut challenge: Challenge) -> Proof {
        let ChallengeState { pair, awaited, .. } = &mut challenge.state;
        awaited.iter_mut().zip(&pair.sides).for_each(|(awaited, side)| *awaited &= side != sender);
        if awaited.contains(&true) {
            self.put(challenge);
            return Proof::AwaitsOtherSide;
        }
        let link = Link { id: challenge.id, pair: challenge.state.pair };
        let is_replaced = |old: &Pair| old.sides.iter().any(|side| link.pair.sides.contains(side));
        if self.holder_of(&link.pair.name).is_some_and(|holder| !is_replaced(holder)) {
            self.erase_challenges(|other| other.id == link.id);
            return Proof::NameTaken;
        }
        for side in &link.pair.sides {
            self.erase_all_of(side);
            // These codes were wanted. Their counts would outlive an unlink, and tie the two sides by their times.
            for allowance in [Allowance::CodesTo(side.clone()), Allowance::ApiCodesTo(side.clone())] {
                self.meters.remove(&allowance);
                self.changes.push(Change::EraseMeter(allowance));
            }
        }
        self.links.push(link.clone());
        self.changes.push(Change::AddLink(link));
        Proof::Linked
    }

    /// Erases a person's link and the challenges of both its sides, and says whether there was anything.
    pub(crate) fn unlink(&mut self, person: &Person) -> bool {
        let sides = match self.link_of(person) {
            Some(link) => link.pair.sides.to_vec(),
            None if self.challenges.iter().any(|challenge| challenge.involves(person)) => vec![person.clone()],
            None => return false,
        };
        sides.iter().for_each(|side| self.erase_all_of(side));
        true
    }

    /// Adds a link that was verified elsewhere. It replaces none, and is false if it is here already.
    pub(crate) fn adopt(&mut self, link: Link, is_target_linked: bool) -> Result<bool, &'static str> {
        let [requester, target] = &link.pair.sides;
        match self.link_of(requester) {
            _ if requester == target => return Err("both sides are the same identity"),
            Some(own) if own.pair.sides.contains(target) => return Ok(false),
            own if own.is_some() || is_target_linked => return Err("one side has another link here"),
            _ if self.holder_of(&link.pair.name).is_some() => return Err("another link has its name, or one like it"),
            _ if self.link_count >= MAX_LINKS => return Err("the node has as many links as it may"),
            _ => self.changes.push(Change::AddLink(link)),
        }
        Ok(true)
    }

    fn holder_of(&self, name: &str) -> Option<&Pair> {
        self.links.iter().map(|link| &link.pair).find(|pair| skeleton(&pair.name) == skeleton(name))
    }

    fn put(&mut self, challenge: Challenge) {
        self.challenges.retain(|other| other.id != challenge.id);
        self.challenges.push(challenge.clone());
        self.changes.push(Change::PutChallenge(challenge));
    }

    fn erase_challenges(&mut self, is_doomed: impl Fn(&Challenge) -> bool) {
        let doomed = self.challenges.extract_if(.., |challenge| is_doomed(challenge));
        self.changes.extend(doomed.map(|challenge| Change::EraseChallenge(challenge.id)));
    }

    fn erase_all_of(&mut self, person: &Person) {
        self.links.retain(|link| !link.pair.sides.contains(person));
        self.challenges.retain(|challenge| !challenge.involves(person));
        self.changes.push(Change::EraseAllOf(person.clone()));
    }
}
