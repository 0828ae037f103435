//! What a device knows of one realm or circle. No I/O.

use std::{
    collections::{BTreeSet, HashMap},
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use switchyard_ephemeral_protocol::{
    Account, AccountId, CommitId, CoreId, Cut, DeviceState, EventId, Fault, Leaf, ScopeRef, SignedCut, Standing, Time,
    require,
};

use crate::mls::{Epoch, Identity, Package, Snapshot};

/// A signal may name any of these, if its sender had not seen the latest.
const KEPT_CUTS: usize = 16;

/// What is kept on disk. Every cut in it was verified here.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Record {
    cuts: Vec<(CommitId, Cut)>,
    /// `None` while this device has no leaf.
    pub(crate) group: Option<Snapshot>,
    /// Of leaves that are still in the group. No later word brings one back.
    pub(crate) revoked: BTreeSet<EventId>,
}

impl Record {
    pub(crate) fn last(&self) -> Option<&(CommitId, Cut)> {
        self.cuts.last()
    }

    pub(crate) fn position(&self) -> u64 {
        self.last().map_or(0, |(_, cut)| cut.position)
    }

    /// `proposed` is this device's own group of the state that the cut names, if it has one.
    pub(crate) fn take(
        &mut self,
        (scope, signed): (&ScopeRef, &SignedCut),
        me: &Identity,
        packages: &[Package],
        proposed: Option<Snapshot>,
    ) -> Result<()> {
        let cut = signed
            .verified()
            .filter(|cut| cut.scope == *scope)
            .context("a cut is not signed by its realm's authority")?;
        if cut.position <= self.position() {
            return Ok(());
        }
        // An account is not shown what happened while it was out.
        let is_joining = cut.member(&me.leaf.account_id).is_some_and(|member| member.joined == cut.position);
        let follows = match self.last() {
            Some((id, last)) if cut.position == last.position + 1 => cut.previous.as_ref() == Some(id),
            _ => is_joining,
        };
        ensure!(follows, "the scope's history has a gap or a fork, so it cannot be used");

        let (before, handshake) = (self.group.take(), signed.handshake.as_ref());
        let is_named = |group: &Snapshot| group.state_ref == cut.basis.group_state_ref;
        let followed = || me.follow(before.as_ref()?, &handshake?.commit).ok().filter(is_named);
        let joined = || me.join(handshake?.welcome.as_ref()?, packages).ok().filter(is_named);
        self.group = before.clone().filter(is_named).or(proposed.filter(is_named)).or_else(followed).or_else(joined);
        self.cuts.push((cut.id(), cut.clone()));
        self.cuts.drain(..self.cuts.len().saturating_sub(KEPT_CUTS));
        Ok(())
    }
}

/// The record, with what the station last said beside it.
pub(crate) struct Scope {
    pub(crate) record: Record,
    pub(crate) epoch: Option<Epoch>,
    pub(crate) standing: Standing,
    pub(crate) accounts: HashMap<AccountId, Account>,
    /// Of `accounts`.
    pub(crate) version: Option<i64>,
    /// Until when each other station's word on its devices holds.
    pub(crate) stations: HashMap<CoreId, Time>,
    pub(crate) asked_at: Instant,
}

impl Scope {
    pub(crate) fn current(&self) -> Result<&(CommitId, Cut), Fault> {
        require(self.standing != Standing::Forked, Fault::Forked)?;
        self.record.last().filter(|_| self.standing == Standing::Current).ok_or(Fault::Stale)
    }

    pub(crate) fn named(&self, id: &CommitId) -> Result<&Cut, Fault> {
        self.record.cuts.iter().find(|(it, _)| it == id).map(|(_, cut)| cut).ok_or(Fault::UnknownCut)
    }

    /// `None` unless its own station has authorised that very key for that very account.
    pub(crate) fn state_of(&self, leaf: &Leaf, now: Timestamp) -> Option<DeviceState> {
        if self.record.revoked.contains(&leaf.authorization_ref) {
            return Some(DeviceState::Revoked);
        }
        let account = self.accounts.get(&leaf.account_id)?;
        let device = account.device(&leaf.device_id)?;
        (device.key == leaf.key && device.authorization_ref == leaf.authorization_ref)
            .then(|| account.state_of(device, now))
    }

    /// Whether what this scope has of the devices at `station` still holds. `me` is this device's account.
    pub(crate) fn believes(&self, me: &AccountId, station: &CoreId, now: Timestamp) -> bool {
        *station == me.station_id || self.stations.get(station).is_some_and(|until| now < until.get())
    }

    pub(crate) fn is_dead(&self, leaf: &Leaf) -> bool {
        matches!(self.state_of(leaf, Timestamp::now()), Some(DeviceState::Revoked | DeviceState::Fenced))
    }

    pub(crate) fn dead_leaves(&self) -> BTreeSet<EventId> {
        let leaves = self.epoch.iter().flat_map(|epoch| &epoch.leaves);
        leaves.filter(|leaf| self.is_dead(leaf)).map(|leaf| leaf.authorization_ref.clone()).collect()
    }
}
