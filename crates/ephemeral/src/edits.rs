//! The cut that follows from a change. No I/O.

use switchyard_engine::{Error, Result};
use switchyard_ephemeral_protocol::{
    AccountId, Basis, Change, CircleEntry, CircleId, Cut, EventId, Member, Origin, SUITE, ScopeName, ScopeRef, Status,
    Time,
};

pub(crate) const MAX_MEMBERS: usize = 256;
const MAX_CIRCLES: usize = 64;

pub(crate) fn ensure(holds: bool, why: impl ToString) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Conflict(why.to_string())) }
}

fn basis(epoch: u64, group_state_ref: &EventId) -> Basis {
    Basis { suite: SUITE.to_owned(), epoch, group_state_ref: group_state_ref.clone(), rekey_pending: false }
}

/// `realm` is the current cut of a circle's realm.
fn newcomer(account: &AccountId, joined: u64, realm: Option<&Cut>) -> Result<Member> {
    let parent_joined = realm.and_then(|realm| realm.member(account)).map(|parent| parent.joined);
    ensure(realm.is_none() || parent_joined.is_some(), format!("{account} is not in the circle's realm"))?;
    Ok(Member { account_id: account.clone(), joined, may_moderate: false, parent_joined })
}

pub(crate) struct Founding<'a> {
    pub(crate) origin: Origin,
    pub(crate) scope: ScopeRef,
    pub(crate) name: ScopeName,
    pub(crate) owner: &'a AccountId,
    pub(crate) group_state_ref: &'a EventId,
}

pub(crate) fn first(founding: Founding<'_>, realm: Option<&Cut>, at: Time) -> Result<Cut> {
    let Founding { origin, scope, name, owner, group_state_ref } = founding;
    Ok(Cut {
        origin,
        scope,
        position: 1,
        previous: None,
        at,
        name,
        status: Status::Active,
        generation: 0,
        owner: owner.clone(),
        members: vec![Member { may_moderate: realm.is_none(), ..newcomer(owner, 1, realm)? }],
        basis: basis(0, group_state_ref),
        circles: Vec::new(),
        handshake: None,
    })
}

fn successor(last: &Cut, at: Time) -> Result<Cut> {
    ensure(last.status != Status::Ended, "it has ended, and can only be deleted")?;
    Ok(Cut { position: last.position + 1, previous: Some(last.id()), at, handshake: None, ..last.clone() })
}

/// A realm's next cut, in which a circle has `status`, or is gone.
pub(crate) fn with_circle(last: &Cut, circle_id: &CircleId, status: Option<Status>, at: Time) -> Result<Cut> {
    let mut cut = successor(last, at)?;
    cut.circles.retain(|entry| entry.circle_id != *circle_id);
    cut.circles.extend(status.map(|status| CircleEntry { circle_id: circle_id.clone(), status }));
    ensure(cut.circles.len() <= MAX_CIRCLES, format!("a realm may have {MAX_CIRCLES} circles")).map(|()| cut)
}

/// Each keeps its membership, unless it is new or that is void.
fn members(cut: &Cut, accounts: &[AccountId], realm: Option<&Cut>) -> Result<Vec<Member>> {
    ensure(accounts.len() <= MAX_MEMBERS, format!("a scope may have {MAX_MEMBERS} members"))?;
    ensure(accounts.contains(&cut.owner), "the owner stays a member; transfer the scope first")?;
    let mut distinct: Vec<_> = accounts.iter().collect();
    distinct.sort();
    distinct.dedup();
    let kept = |account| cut.member(account).filter(|it| realm.is_none_or(|realm| realm.parent_of(it).is_some()));
    distinct.into_iter().map(|it| kept(it).cloned().map_or_else(|| newcomer(it, cut.position, realm), Ok)).collect()
}

pub(crate) fn next(last: &Cut, realm: Option<&Cut>, change: &Change, at: Time) -> Result<Cut> {
    let mut cut = successor(last, at)?;
    let require_member = |account| ensure(last.member(account).is_some(), format!("{account} is not a member"));
    match change {
        Change::Commit { members: accounts, group_state_ref, .. } => {
            cut.members = members(&cut, accounts, realm)?;
            cut.basis = basis(last.basis.epoch + 1, group_state_ref);
        }
        Change::Reset { group_state_ref } => {
            cut.members = members(&cut, std::slice::from_ref(&last.owner), realm)?;
            (cut.basis, cut.generation) = (basis(0, group_state_ref), last.generation + 1);
        }
        Change::Expel { account_id } => {
            require_member(account_id)?;
            ensure(*account_id != last.owner, "the owner stays a member; transfer the scope first")?;
            cut.members.retain(|member| member.account_id != *account_id);
            cut.basis.rekey_pending = true;
        }
        Change::Moderator { account_id, may_moderate } => {
            ensure(realm.is_none(), "a circle's moderators are those of its realm")?;
            require_member(account_id)?;
            let named = cut.members.iter_mut().filter(|member| member.account_id == *account_id);
            named.for_each(|member| member.may_moderate = *may_moderate);
        }
        Change::Status { status } => cut.status = *status,
        Change::Transfer { account_id } => {
            require_member(account_id)?;
            ensure(
                account_id.station_id == last.origin.station_id,
                "an owner's account is at the realm's own station",
            )?;
            let named = cut.members.iter_mut().filter(|member| member.account_id == *account_id);
            named.for_each(|member| member.may_moderate = realm.is_none());
            (cut.owner, cut.generation) = (account_id.clone(), last.generation + 1);
        }
    }
    Ok(cut)
}

#[cfg(test)]
pub(crate) mod tests {
    use ed25519_dalek::SigningKey;
    use switchyard_ephemeral_protocol::{Handshake, PublicKey, Sha};

    use super::*;

    fn account(name: &str) -> AccountId {
        format!("ak:did_core:key:{name}@ak:did_core:web:a.example").parse().unwrap()
    }

    fn at() -> Time {
        Time::of(jiff::Timestamp::UNIX_EPOCH)
    }

    fn founded(realm: Option<&Cut>) -> Cut {
        let (owner, key) = (account("ann"), PublicKey::of(&SigningKey::from_bytes(&[1; 32])));
        let origin = Origin { station_id: owner.station_id.clone(), key, salt: Sha::of("") };
        let whole = ScopeRef::Realm { realm_id: origin.realm_id() };
        let (scope, name) = (realm.map_or(whole.clone(), |_| whole.circle(CircleId::of(""))), "ops".parse().unwrap());
        first(Founding { origin, scope, name, owner: &owner, group_state_ref: &EventId::of("") }, realm, at()).unwrap()
    }

    pub(crate) fn realm() -> Cut {
        founded(None)
    }

    pub(crate) fn after(last: &Cut, status: &str) -> Cut {
        next(last, None, &Change::Status { status: status.parse().unwrap() }, at()).unwrap()
    }

    fn commit(last: &Cut, realm: Option<&Cut>, names: &[&str]) -> Result<Cut> {
        let (members, handshake) =
            (names.iter().map(|it| account(it)).collect(), Handshake { commit: "".into(), welcome: None });
        next(last, realm, &Change::Commit { members, group_state_ref: EventId::of("1"), handshake }, at())
    }

    #[test]
    fn leaving_a_realm_and_joining_again_voids_a_circle_until_its_owner_commits() {
        let realm = commit(&realm(), None, &["ann", "bob"]).unwrap();
        assert!(commit(&founded(Some(&realm)), Some(&realm), &["ann", "eve"]).is_err());
        let circle = commit(&founded(Some(&realm)), Some(&realm), &["ann", "bob", "bob"]).unwrap();
        assert!(circle.members.len() == 2 && !circle.awaits_rekey(Some(&realm)));

        let again = commit(&commit(&realm, None, &["ann"]).unwrap(), None, &["ann", "bob"]).unwrap();
        assert!(circle.awaits_rekey(Some(&again)));
        let mended = commit(&circle, Some(&again), &["ann", "bob"]).unwrap();
        assert!(!mended.awaits_rekey(Some(&again)));
        assert_eq!(mended.members.iter().map(|member| member.joined).collect::<Vec<_>>(), [1, 3]);
    }

    #[test]
    fn a_scope_keeps_its_owner_and_nothing_follows_its_end() {
        assert!(commit(&realm(), None, &["bob"]).is_err());
        assert!(next(&realm(), None, &Change::Expel { account_id: account("ann") }, at()).is_err());
        assert!(commit(&after(&realm(), "ended"), None, &["ann"]).is_err());
    }
}
