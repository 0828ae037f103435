//! The authority record at one moment, and what it says of a signal.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use jiff::Timestamp;
use switchyard_engine::Result;
use switchyard_ephemeral_protocol::{
    Account, AccountId, CommitId, CoreId, Cut, Device, DeviceId, Fault, ScopeRef, Signal, Standing, Streams, Time,
    admit, require,
};

use crate::{
    Relay,
    books::{Holder, Word},
    chain::Head,
    terms::Terms,
};

/// What a view is to show.
#[derive(Default)]
pub(crate) struct Wanted {
    scopes: HashSet<ScopeRef>,
    named: Vec<CommitId>,
    accounts: HashSet<AccountId>,
    stations: HashSet<CoreId>,
}

impl Wanted {
    pub(crate) fn scope(mut self, scope: &ScopeRef) -> Self {
        self.scopes.extend(scope.parent().into_iter().chain([scope.clone()]));
        self
    }

    /// Their scopes and cuts, and no device.
    pub(crate) fn signals<'a>(self, signals: impl IntoIterator<Item = &'a Arc<Signal>>) -> Self {
        signals.into_iter().fold(self, |mut wanted, signal| {
            wanted.named.push(signal.authority_commit_id.clone());
            wanted.named.extend(signal.parent_realm_authority_commit_id.clone());
            wanted.scope(&signal.scope_ref)
        })
    }

    pub(crate) fn stations<'a>(mut self, stations: impl IntoIterator<Item = &'a CoreId>) -> Self {
        self.stations.extend(stations.into_iter().cloned());
        self
    }

    pub(crate) fn accounts<'a>(self, accounts: impl IntoIterator<Item = &'a AccountId>) -> Self {
        accounts.into_iter().fold(self, |mut wanted, account| {
            wanted.accounts.insert(account.clone());
            wanted.stations([&account.station_id])
        })
    }
}

pub(crate) struct View {
    pub(crate) terms: Arc<Terms>,
    pub(crate) now: Timestamp,
    heads: HashMap<ScopeRef, Head>,
    words: HashMap<CoreId, Word>,
    pub(crate) accounts: HashMap<AccountId, Account>,
    cuts: HashMap<CommitId, Arc<Cut>>,
}

impl Relay {
    /// All that can change comes from one read, so a circle and its realm are of the same moment.
    pub(crate) async fn view(&self, wanted: Wanted) -> Result<View> {
        let (terms, Wanted { scopes, mut named, accounts, mut stations }) = (self.terms()?, wanted);
        stations
            .extend(named.iter().filter_map(|id| self.reader.cached_cut(id)).map(|it| it.origin.station_id.clone()));
        stations.retain(|station| terms.peers.contains_key(station));
        let (rows, heads) = loop {
            let keys = (scopes.iter().map(|it| self.key_of::<Head>(it)))
                .chain(accounts.iter().map(|it| self.key_of::<Holder>(it)))
                .chain(stations.iter().map(|it| self.key_of::<Word>(it)));
            let rows = self.rows(Vec::from_iter(keys)).await?;
            let heads: Vec<Head> = scopes.iter().filter_map(|scope| self.find(&rows, scope)).collect();
            // A head may name an authority whose word was not asked for.
            let (asked, authorities) = (stations.len(), heads.iter().map(|head| &head.tip.origin.station_id));
            stations.extend(authorities.filter(|it| terms.peers.contains_key(it)).cloned());
            if stations.len() == asked {
                break (rows, heads);
            }
        };
        named.extend(heads.iter().filter_map(|head| head.held.clone()));
        let holders = accounts.into_iter().filter_map(|id| Some((self.find::<Holder>(&rows, &id)?, id)));
        Ok(View {
            accounts: holders.map(|(holder, id)| (id, holder.account)).collect(),
            words: stations.into_iter().filter_map(|id| Some((id.clone(), self.find(&rows, &id)?))).collect(),
            heads: heads.into_iter().map(|head| (head.tip.scope.clone(), head)).collect(),
            cuts: self.cuts(named).await?,
            now: Timestamp::now(),
            terms,
        })
    }
}

impl View {
    /// Until when a peer's word holds, if it has given it under the key that is pinned now.
    pub(crate) fn word_until(&self, station: &CoreId) -> Option<Time> {
        let (word, peer) = (self.words.get(station)?, self.terms.peers.get(station)?);
        (word.key == peer.station.key).then_some(word.until)
    }

    pub(crate) fn believes(&self, station: &CoreId) -> bool {
        *station == self.terms.own.id || self.word_until(station).is_some_and(|until| self.now < until.get())
    }

    pub(crate) fn standing(&self, head: &Head) -> Standing {
        let origin = &head.tip.origin;
        let station = self.terms.peers.get(&origin.station_id).map_or(&self.terms.own, |peer| &peer.station);
        head.standing(station.key == origin.key && self.believes(&origin.station_id))
    }

    /// With the last cut that is held, whatever its standing.
    pub(crate) fn head(&self, scope: &ScopeRef) -> Option<(&Head, &Cut)> {
        let head = self.heads.get(scope)?;
        Some((head, self.cuts.get(head.held.as_ref()?)?))
    }

    fn current(&self, scope: &ScopeRef) -> std::result::Result<&Cut, Fault> {
        let (head, cut) = self.head(scope).ok_or(Fault::UnknownCut)?;
        match self.standing(head) {
            Standing::Current => Ok(cut),
            Standing::Stale => Err(Fault::Stale),
            Standing::Forked => Err(Fault::Forked),
        }
    }

    /// The outer check. It returns the current cut of the signal's scope, all of whose members may have it.
    pub(crate) fn admit(&self, signal: &Signal) -> std::result::Result<&Cut, Fault> {
        signal.check_alone(self.now)?;
        let parent = signal.scope_ref.parent().map(|realm| self.current(&realm)).transpose()?;
        let current = Streams { own: self.current(&signal.scope_ref)?, parent };
        let cut = |id| self.cuts.get(id).map(Arc::as_ref).ok_or(Fault::UnknownCut);
        let parent = signal.parent_realm_authority_commit_id.as_ref().map(cut).transpose()?;
        admit(signal, Streams { own: cut(&signal.authority_commit_id)?, parent }, current).map(|()| current.own)
    }

    pub(crate) fn device(&self, account: &AccountId, id: &DeviceId) -> std::result::Result<&Device, Fault> {
        require(self.believes(&account.station_id), Fault::Stale)?;
        self.accounts.get(account).ok_or(Fault::UnknownDevice)?.authorized(id, self.now)
    }

    /// The device that signed it, if that is authorised now for the very account that it names.
    pub(crate) fn authenticate(&self, signal: &Signal) -> std::result::Result<&Device, Fault> {
        let device = self.device(signal.sender(), signal.check_alone(self.now)?)?;
        signal.check_signature(&device.key).map(|()| device)
    }
}
