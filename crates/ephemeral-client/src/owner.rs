//! What a scope's owner does. A new group is on disk before it is proposed, so a lost answer loses no key.

use std::{fmt, str::FromStr};

use anyhow::{Context, Result, bail, ensure};
use switchyard_ephemeral_protocol::{
    AccountId, Amendment, Card, Change, CoreId, Cut, DeviceId, Leaf, NewScope, RealmId, SCOPES_PATH, ScopeName,
    ScopeRef, ScopeSummary,
};

use crate::{
    Device,
    device::unusable,
    folder::{PROPOSED, SCOPES, named},
    mls::Snapshot,
};

/// One device, or all of an account's.
#[derive(Clone)]
pub enum Who {
    Device(DeviceId),
    Account(AccountId),
    /// At whichever station.
    Principal(CoreId),
}

impl FromStr for Who {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let who = text.parse().map(Self::Device).or_else(|_| text.parse().map(Self::Account));
        who.or_else(|_| text.parse().map(Self::Principal)).map_err(|_| "expected the id of a device or of an account")
    }
}

impl fmt::Display for Who {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Device(id) => id.fmt(f),
            Self::Account(id) => id.fmt(f),
            Self::Principal(id) => id.fmt(f),
        }
    }
}

impl Who {
    pub fn is_account(&self, account: &AccountId) -> bool {
        matches!(self, Self::Account(id) if id == account)
            || matches!(self, Self::Principal(id) if *id == account.principal_id)
    }

    pub fn covers(&self, leaf: &Leaf) -> bool {
        self.is_account(&leaf.account_id) || matches!(self, Self::Device(id) if *id == leaf.device_id)
    }
}

impl Device {
    fn propose(&self, group: Snapshot) -> Result<Snapshot> {
        self.folder.write(&named(PROPOSED, &group.state_ref), &group).map(|()| group)
    }

    /// A realm, or with `realm_id` a circle in one. This device is its only member.
    pub async fn create_scope(&mut self, name: ScopeName, realm_id: Option<RealmId>) -> Result<ScopeSummary> {
        let new = NewScope { name, realm_id, group_state_ref: self.propose(self.me.found()?)?.state_ref };
        let made: ScopeSummary = self.station.post(&self.me, (SCOPES_PATH, None), &new).await?;
        self.refresh(&made.scope).await.map(|()| made)
    }

    /// `change` is made from what is known once that is fresh, and is refused if the scope moves on meanwhile.
    async fn amend_with(
        &mut self,
        id: &ScopeRef,
        change: impl FnOnce(&Self) -> Result<Change>,
    ) -> Result<ScopeSummary> {
        self.refresh(id).await?;
        let (after, _) = self.scope(id).and_then(|(scope, _)| scope.current()).map_err(unusable)?;
        let amendment = Amendment { after: Some(after.clone()), change: change(self)? };
        let made = self.station.post(&self.me, (&format!("{SCOPES_PATH}/{id}"), None), &amendment).await?;
        self.refresh(id).await.map(|()| made)
    }

    /// For a change that needs no key of the group.
    pub async fn amend(&mut self, id: &ScopeRef, change: Change) -> Result<ScopeSummary> {
        self.amend_with(id, |_| Ok(change)).await
    }

    fn next_epoch(&self, id: &ScopeRef, cards: &[Card], leaving: &[Who]) -> Result<Change> {
        let (scope, realm) = self.scope(id).map_err(unusable)?;
        let no_leaf = "this device is not in the scope's group; use another of the owner's, or reset the scope";
        let (group, epoch) = scope.record.group.as_ref().zip(scope.epoch.as_ref()).context(no_leaf)?;
        for who in leaving {
            let is_member = |cut: &Cut| cut.members.iter().any(|it| who.is_account(&it.account_id));
            let is_there =
                epoch.leaves.iter().any(|leaf| who.covers(leaf)) || scope.current().is_ok_and(|it| is_member(&it.1));
            ensure!(is_there, "{who} is not in this scope");
            ensure!(!who.covers(&self.me.leaf), "a device cannot remove itself; do it from another");
        }
        let (cut, realm) = (&scope.current().map_err(unusable)?.1, realm.and_then(|realm| realm.record.last()));
        let is_member = |account| {
            cut.member(account).is_some_and(|it| realm.is_none_or(|(_, realm)| realm.parent_of(it).is_some()))
        };
        let mut new: Vec<Card> = Vec::new();
        for card in cards {
            let (leaf, id) = (card.leaf(), &card.device_id);
            ensure!(!scope.is_dead(&leaf), "{id} is revoked");
            ensure!(leaf != self.me.leaf, "{id} is this device, which is in the group already");
            new.extend(new.iter().all(|other| other.leaf() != leaf).then(|| card.clone()));
        }
        let stays: Vec<_> = (epoch.leaves.iter().filter(|leaf| is_member(&leaf.account_id) && !scope.is_dead(leaf)))
            .filter(|leaf| !leaving.iter().any(|who| who.covers(leaf)) && new.iter().all(|card| card.leaf() != **leaf))
            .collect();
        let (group, handshake, leaves) = self.me.commit(group, |leaf| stays.contains(&leaf), &new)?;
        let mut members: Vec<_> = leaves.into_iter().map(|leaf| leaf.account_id).collect();
        members.sort();
        members.dedup();
        Ok(Change::Commit { members, group_state_ref: self.propose(group)?.state_ref, handshake })
    }

    /// Starts the group's next epoch. Revoked devices and those of former members leave too, and an account is a member
    /// for as long as it has a device in the group.
    pub async fn rekey(&mut self, id: &ScopeRef, cards: &[Card], leaving: &[Who]) -> Result<ScopeSummary> {
        let made = self.amend_with(id, |device| device.next_epoch(id, cards, leaving)).await?;
        // A station shows the devices of members alone, so a newcomer's is known only now.
        let Some(dead) = cards.iter().find(|card| self.scope(id).is_ok_and(|(it, _)| it.is_dead(&card.leaf()))) else {
            return Ok(made);
        };
        self.amend_with(id, |device| device.next_epoch(id, &[], &[])).await?;
        bail!("{} is revoked, and was taken out again; any others were added", dead.device_id)
    }

    /// Starts a new group with this device alone, for when no device of the owner has the old one.
    pub async fn reset(&mut self, id: &ScopeRef) -> Result<ScopeSummary> {
        self.amend_with(id, |device| {
            Ok(Change::Reset { group_state_ref: device.propose(device.me.found()?)?.state_ref })
        })
        .await
    }

    pub async fn delete_scope(&mut self, id: &ScopeRef) -> Result<()> {
        self.station.delete(&self.me, &format!("{SCOPES_PATH}/{id}")).await?;
        self.known.remove(id);
        self.folder.remove(&named(SCOPES, id))
    }
}
