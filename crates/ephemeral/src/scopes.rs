//! Realms and circles: reading any that is held here, and writing those whose authority this station is.

use jiff::Timestamp;
use switchyard_engine::{Error, Result};
use switchyard_ephemeral_protocol::{
    AccountId, Amendment, Change, CircleId, Cut, Handshake, NewScope, Origin, ScopeQuery, ScopeRef, ScopeState,
    ScopeSummary, Scopes, Sha, SignedCut, Standing, StationTerm, Status, Time,
};

use crate::{
    DeviceCaller, Relay,
    books::{Books, Word},
    chain::{Head, MAX_CHAIN_BYTES, MAX_SCOPES, MAX_STATION_BYTES},
    edits::{self, Founding, ensure},
    terms::Terms,
    view::Wanted,
};

const MAX_OWNED: usize = 128;

#[derive(Clone, Copy)]
pub enum Actor<'a> {
    Device(&'a DeviceCaller),
    /// By the name of their credentials.
    Operator(&'a str),
}

impl Actor<'_> {
    fn sees(self, cut: &Cut) -> bool {
        !matches!(self, Self::Device(caller) if cut.member(&caller.account).is_none())
    }
}

/// Whoever is no member cannot tell a scope from one that does not exist.
fn unknown() -> Error {
    Error::NotFound("this station has no such scope for you".to_owned())
}

fn forbidden(why: &str) -> Error {
    Error::Forbidden(why.to_owned())
}

fn done(change: &Change) -> String {
    match change {
        Change::Commit { members, .. } => format!("re-keyed, with {} member(s)", members.len()),
        Change::Reset { .. } => "reset".to_owned(),
        Change::Expel { .. } => "a member expelled".to_owned(),
        Change::Moderator { .. } => "a moderator's grant changed".to_owned(),
        Change::Status { status } => format!("made {status}"),
        Change::Transfer { .. } => "transferred".to_owned(),
    }
}

/// A scope that is full can still be ended or deleted, which for a circle takes a cut of its realm too.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Room {
    Limited,
    ForClosing,
}

impl Relay {
    fn summary(&self, head: &Head, cut: &Cut, realm: Option<&Cut>, standing: Standing) -> ScopeSummary {
        ScopeSummary {
            scope: cut.scope.clone(),
            name: cut.name.clone(),
            status: cut.status.max(realm.map_or(Status::Active, |realm| realm.status)),
            standing,
            rekey_pending: cut.awaits_rekey(realm),
            cut: head.held.as_ref().unwrap_or(&head.tip.id).clone(),
            epoch: cut.basis.epoch,
            owner: cut.owner.clone(),
            members: cut.members.iter().map(|member| member.account_id.clone()).collect(),
            reference: self.reference(&cut.scope),
        }
    }

    pub async fn scopes(&self, actor: Actor<'_>) -> Result<Scopes> {
        let atlas = self.atlas().await?;
        let seen: Vec<_> = atlas.scopes.values().filter(|(_, cut)| actor.sees(cut)).collect();
        let view = self.view(Wanted::default().stations(seen.iter().map(|(_, cut)| &cut.origin.station_id))).await?;
        let realm_of = |cut: &Cut| atlas.scopes.get(&cut.scope.parent()?).map(|(_, realm)| realm.as_ref());
        let summary =
            |(head, cut): &(Head, std::sync::Arc<Cut>)| self.summary(head, cut, realm_of(cut), view.standing(head));
        let mut scopes: Vec<_> = seen.into_iter().map(summary).collect();
        scopes.sort_by_cached_key(|summary| summary.scope.to_string());
        Ok(Scopes { scopes })
    }

    pub async fn scope_state(&self, caller: &DeviceCaller, scope: &ScopeRef, query: &ScopeQuery) -> Result<ScopeState> {
        let (version, view) = (self.version().await?, self.view(Wanted::default().scope(scope)).await?);
        let (head, cut) = view.head(scope).ok_or_else(unknown)?;
        let joined = cut.member(&caller.account).ok_or_else(unknown)?.joined;
        let (members, is_known) = (|| cut.members.iter().map(|it| &it.account_id), query.version == Some(version));
        let wanted = Wanted::default().stations(members().map(|account| &account.station_id));
        let devices = self.view(wanted.accounts(members().filter(|_| !is_known))).await?;
        let peers = devices.terms.peers.keys().filter(|station| cut.has_member_at(station));
        let term = |id: &_| Some(StationTerm { until: devices.word_until(id)?, station_id: Clone::clone(id) });
        Ok(ScopeState {
            standing: view.standing(head),
            cut: head.held.clone().ok_or_else(unknown)?,
            stations: peers.filter_map(term).collect(),
            cuts: self.page(scope, joined.max(query.after.saturating_add(1)), head.position).await?,
            version,
            accounts: (!is_known).then(|| devices.accounts.into_values().collect()),
        })
    }

    /// The last cut of a scope that this station may write.
    async fn writable(&self, books: &mut Books<'_>, terms: &Terms, scope: &ScopeRef, actor: Actor<'_>) -> Result<Cut> {
        let head = books.get::<Head>(scope).await?.ok_or_else(unknown)?;
        let cut = books.last_cut(&head).await?.filter(|cut| actor.sees(cut)).ok_or_else(unknown)?;
        let Origin { station_id, key, .. } = &cut.origin;
        ensure(*station_id == terms.own.id, format!("only {station_id} changes this realm; this station has a copy"))?;
        ensure(*key == terms.own.key, "this realm was made under another node key, and can only be deleted")?;
        Ok(cut)
    }

    async fn append(
        &self,
        books: &mut Books<'_>,
        cut: Cut,
        handshake: Option<Handshake>,
        room: Room,
    ) -> Result<(Head, Cut)> {
        let signed = SignedCut::new(cut, handshake, &self.key);
        let (size, cut) = (books.put(&signed).await?, signed.cut.content);
        let others = books.list::<Head>(&cut.origin.station_id).await?;
        let before = others.iter().find(|head| head.tip.scope == cut.scope).map(|head| head.bytes);
        ensure(
            before.is_some() || others.len() < MAX_SCOPES,
            format!("a station may have {MAX_SCOPES} realms and circles"),
        )?;
        let head = Head::at(&cut, cut.id(), before.unwrap_or(0) + size);
        if room == Room::Limited {
            ensure(head.bytes <= MAX_CHAIN_BYTES, "this scope's history has its 64 MiB; end it, and make another")?;
            let total = size + others.iter().map(|head| head.bytes).sum::<u64>();
            ensure(total <= MAX_STATION_BYTES, "this station's scopes have their 1 GiB; delete some")?;
        }
        books.put(&head).await.map(|_| (head, cut))
    }

    async fn audit_scope(&self, actor: Actor<'_>, scope: &ScopeRef, detail: impl ToString) {
        let name = match actor {
            Actor::Device(caller) => format!("device {}", self.reference(&caller.device)),
            Actor::Operator(name) => name.to_owned(),
        };
        self.audit(&name, "scope", scope, detail).await;
    }

    pub async fn create_scope(&self, caller: &DeviceCaller, new: NewScope) -> Result<ScopeSummary> {
        let (terms, actor, owner): (_, _, &AccountId) = (self.terms()?, Actor::Device(caller), &caller.account);
        let owned = self.atlas().await?.scopes.values().filter(|(_, cut)| cut.owner == *owner).count();
        ensure(owned < MAX_OWNED, format!("an account may own {MAX_OWNED} realms and circles"))?;
        // Nobody else can then make a scope of the same id, even once it is deleted.
        let salt = Sha::of(format!("{owner} {}", new.group_state_ref));
        let (mut books, at) = (self.change().await?, Time::of(Timestamp::now()));
        let (origin, scope, realm) = match new.realm_id {
            None => {
                let origin = Origin { station_id: terms.own.id.clone(), key: terms.own.key, salt };
                (origin.clone(), ScopeRef::Realm { realm_id: origin.realm_id() }, None)
            }
            Some(realm_id) => {
                let realm = self.writable(&mut books, &terms, &ScopeRef::Realm { realm_id }, actor).await?;
                if realm.owner != *owner && realm.member(owner).is_none_or(|member| !member.may_moderate) {
                    return Err(forbidden("only a realm's owner and its moderators make circles in it"));
                }
                let circle_id = CircleId::of(salt.as_str());
                self.append(
                    &mut books,
                    edits::with_circle(&realm, &circle_id, Some(Status::Active), at)?,
                    None,
                    Room::Limited,
                )
                .await?;
                (realm.origin.clone(), realm.scope.circle(circle_id), Some(realm))
            }
        };
        ensure(books.get::<Head>(&scope).await?.is_none(), "that group has a scope already")?;
        let founding = Founding { origin, scope, name: new.name, owner, group_state_ref: &new.group_state_ref };
        let (head, cut) =
            self.append(&mut books, edits::first(founding, realm.as_ref(), at)?, None, Room::Limited).await?;
        books.commit().await?;
        self.audit_scope(actor, &cut.scope, "created").await;
        Ok(self.summary(&head, &cut, realm.as_ref(), Standing::Current))
    }

    pub async fn amend_scope(&self, actor: Actor<'_>, scope: &ScopeRef, amendment: Amendment) -> Result<ScopeSummary> {
        let (terms, Amendment { after, change }) = (self.terms()?, amendment);
        let (mut books, at) = (self.change().await?, Time::of(Timestamp::now()));
        let last = self.writable(&mut books, &terms, scope, actor).await?;
        let mut realm = None;
        if let Some(parent) = scope.parent() {
            realm = Some(self.writable(&mut books, &terms, &parent, actor).await?);
        }
        // Nobody else could ever re-key a circle whose owner has left the realm.
        let is_orphaned = realm.as_ref().is_some_and(|realm| realm.member(&last.owner).is_none());
        let may_claim = |caller: &DeviceCaller| {
            is_orphaned && matches!(&change, Change::Transfer { account_id } if *account_id == caller.account)
        };
        match (actor, &change) {
            (Actor::Device(caller), _) if caller.account != last.owner && !may_claim(caller) => {
                Err(forbidden("only its owner changes a scope"))
            }
            (Actor::Device(_), _) if after.is_none() => Err(Error::BadRequest("a device must give `after`".to_owned())),
            (Actor::Operator(_), Change::Commit { .. } | Change::Reset { .. }) => Err(Error::BadRequest(
                "an operator has no key of the group; only its owner commits or resets".to_owned(),
            )),
            _ => ensure(after.is_none_or(|id| id == last.id()), "the scope has changed meanwhile; try again"),
        }?;
        let next = edits::next(&last, realm.as_ref(), &change, at)?;
        for account in next.members.iter().map(|it| &it.account_id).filter(|it| last.member(it).is_none()) {
            ensure(
                terms.knows(&account.station_id),
                format!("this station has no peer for signals at {}", account.station_id),
            )?;
        }
        let room = if next.status == Status::Ended { Room::ForClosing } else { Room::Limited };
        if let (Some(realm), Some(circle_id)) =
            (realm.as_ref().filter(|_| next.status != last.status), scope.circle_id())
        {
            self.append(&mut books, edits::with_circle(realm, circle_id, Some(next.status), at)?, None, room).await?;
        }
        let detail = done(&change);
        let handshake = if let Change::Commit { handshake, .. } = change { Some(handshake) } else { None };
        let (head, cut) = self.append(&mut books, next, handshake, room).await?;
        books.commit().await?;
        self.audit_scope(actor, scope, detail).await;
        Ok(self.summary(&head, &cut, realm.as_ref(), Standing::Current))
    }

    /// With its history, and a realm with its circles. Peers erase their copies when they next hear from here.
    pub async fn delete_scope(&self, actor: Actor<'_>, scope: &ScopeRef) -> Result<()> {
        let (terms, mut books) = (self.terms()?, self.change().await?);
        let head = books.get::<Head>(scope).await?.ok_or_else(unknown)?;
        if let Actor::Device(caller) = actor {
            let last = books.last_cut(&head).await?.filter(|cut| actor.sees(cut)).ok_or_else(unknown)?;
            if let Some(realm) = scope.parent() {
                self.writable(&mut books, &terms, &realm, actor).await?;
            }
            if last.owner != caller.account {
                return Err(forbidden("only its owner deletes a scope"));
            }
        }
        let authority = &head.tip.origin.station_id;
        ensure(
            !terms.peers.contains_key(authority),
            format!("only {authority} deletes this; this station has a copy"),
        )?;
        // Should it become a peer again, it must state everything anew.
        if let Some(word) = books.get::<Word>(authority).await? {
            books.put(&Word { roll: Sha::of(""), ..word }).await?;
        }
        for other in books.list::<Head>(authority).await?.into_iter().map(|head| head.tip.scope) {
            if other == *scope || other.parent().as_ref() == Some(scope) {
                books.erase_scope(&other).await?;
            }
        }
        // A realm that can no longer be written carries no circle anyway.
        if let Some((parent, circle_id)) = scope.parent().zip(scope.circle_id())
            && let Ok(realm) = self.writable(&mut books, &terms, &parent, Actor::Operator("")).await
            && let Ok(cut) = edits::with_circle(&realm, circle_id, None, Time::of(Timestamp::now()))
        {
            self.append(&mut books, cut, None, Room::ForClosing).await?;
        }
        books.commit().await?;
        self.audit_scope(actor, scope, "deleted").await;
        Ok(())
    }
}
