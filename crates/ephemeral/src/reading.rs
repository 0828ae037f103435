//! Reading the authority record. However many ask, signals hold two of the store's connections at most.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use switchyard_engine::{Engine, Error, Result, lock};
use switchyard_ephemeral_protocol::{Account, AccountId, CommitId, CoreId, Cut, ScopeRef, SignedCut};
use switchyard_store::Digest;
use tokio::sync::{mpsc, oneshot};

use crate::{
    Relay,
    books::{Holder, Record},
    chain::Head,
};

const MAX_ASKING: usize = 2048;
const ASKED_AT_ONCE: usize = 256;
/// Of those that nothing else holds.
const CACHED_CUTS: usize = 256;
const CUTS_PER_READ: usize = 16;
const PAGE_BYTES: usize = 1 << 20;

pub(crate) type Rows = Arc<HashMap<Digest, Vec<u8>>>;
pub(crate) type Asked = (Vec<Digest>, oneshot::Sender<Result<Rows>>);

/// Every scope that is held, and this station's accounts, as of `version` or later.
pub(crate) struct Atlas {
    pub(crate) version: i64,
    /// Whose accounts these are. A reload can change it.
    station: CoreId,
    pub(crate) scopes: HashMap<ScopeRef, (Head, Arc<Cut>)>,
    pub(crate) accounts: HashMap<AccountId, Account>,
}

pub(crate) struct Reader {
    asking: mpsc::Sender<Asked>,
    /// A cut's id is its digest, so none can go stale. With the size at which it is next thinned.
    cuts: Mutex<(HashMap<CommitId, Arc<Cut>>, usize)>,
    atlas: tokio::sync::Mutex<Option<Arc<Atlas>>>,
    listing: tokio::sync::Mutex<()>,
}

impl Reader {
    pub(crate) fn new() -> (Self, mpsc::Receiver<Asked>) {
        let (asking, asked) = mpsc::channel(MAX_ASKING);
        (Self { asking, cuts: Mutex::default(), atlas: None.into(), listing: ().into() }, asked)
    }

    pub(crate) fn cached_cut(&self, id: &CommitId) -> Option<Arc<Cut>> {
        lock(&self.cuts).0.get(id).cloned()
    }

    fn cache(&self, id: CommitId, cut: Arc<Cut>) {
        let (cuts, limit) = &mut *lock(&self.cuts);
        if cuts.len() >= *limit {
            cuts.retain(|_, cut| Arc::strong_count(cut) > 1);
            *limit = cuts.len() + CACHED_CUTS;
        }
        cuts.insert(id, cut);
    }
}

/// One statement answers all who asked during the one before. Each answer is read after its question came.
pub(crate) async fn serve(engine: Engine, mut asked: mpsc::Receiver<Asked>) {
    let mut batch = Vec::new();
    while asked.recv_many(&mut batch, ASKED_AT_ONCE).await > 0 {
        let mut keys: Vec<_> = batch.iter().flat_map(|(keys, _)| keys).copied().collect();
        keys.sort_unstable();
        keys.dedup();
        let rows = engine.store().authority_rows(&keys).await;
        let rows = rows.map(|rows| Arc::new(rows.into_iter().collect())).map_err(Error::from);
        for (_, answer) in batch.drain(..) {
            let _given_up = answer.send(rows.clone());
        }
    }
}

impl Relay {
    /// All as of one moment, which is after the call.
    pub(crate) async fn rows(&self, keys: Vec<Digest>) -> Result<Rows> {
        let (answer, answered) = oneshot::channel();
        let busy = || Error::Unavailable("too many are reading the authority record".to_owned());
        self.reader.asking.try_send((keys, answer)).map_err(|_| busy())?;
        answered.await.map_err(|_| busy())?
    }

    pub(crate) fn find<T: Record>(&self, rows: &Rows, name: &impl ToString) -> Option<T> {
        let key = self.key_of::<T>(name);
        self.open(&key, rows.get(&key)?).ok()
    }

    /// Those that are held.
    pub(crate) async fn cuts(&self, mut ids: Vec<CommitId>) -> Result<HashMap<CommitId, Arc<Cut>>> {
        ids.sort_unstable();
        ids.dedup();
        let mut found: HashMap<_, _> =
            ids.iter().filter_map(|id| Some((id.clone(), self.reader.cached_cut(id)?))).collect();
        ids.retain(|id| !found.contains_key(id));
        for ids in ids.chunks(CUTS_PER_READ) {
            let rows = self.rows(ids.iter().map(|id| self.key_of::<SignedCut>(id)).collect()).await?;
            for (id, signed) in ids.iter().filter_map(|id| Some((id, self.find::<SignedCut>(&rows, id)?))) {
                let cut = Arc::new(signed.cut.content);
                self.reader.cache(id.clone(), cut.clone());
                found.insert(id.clone(), cut);
            }
        }
        Ok(found)
    }

    pub(crate) async fn list<T: Record>(&self, parent: Option<Digest>) -> Result<Vec<T>> {
        let _turn = self.reader.listing.lock().await;
        Ok(self.open_all(self.engine.store().list_authority(T::KIND, parent).await?))
    }

    pub(crate) async fn version(&self) -> Result<i64> {
        let _turn = self.reader.listing.lock().await;
        Ok(self.engine.store().authority_version().await?)
    }

    /// Some of the cuts at those positions, from the first on.
    pub(crate) async fn page(&self, scope: &ScopeRef, first: u64, last: u64) -> Result<Vec<SignedCut>> {
        let Some(count) = last.checked_sub(first).map(|more| CUTS_PER_READ.min(more as usize + 1)) else {
            return Ok(Vec::new());
        };
        let (_turn, mut bytes) = (self.reader.listing.lock().await, 0);
        let mut rows =
            self.engine.store().page_authority(SignedCut::KIND, self.parent_key(scope), first as i64, count).await?;
        rows.retain(|(_, sealed)| {
            bytes += sealed.len();
            bytes - sealed.len() < PAGE_BYTES
        });
        rows.iter().map(|(key, sealed)| self.open(key, sealed)).collect()
    }

    pub(crate) async fn atlas(&self) -> Result<Arc<Atlas>> {
        let (terms, mut last) = (self.terms()?, self.reader.atlas.lock().await);
        let version = self.version().await?;
        if let Some(atlas) = last.as_ref().filter(|atlas| atlas.version == version && atlas.station == terms.own.id) {
            return Ok(atlas.clone());
        }
        let heads = self.list::<Head>(None).await?;
        let cuts = self.cuts(heads.iter().filter_map(|head| head.held.clone()).collect()).await?;
        let with_cut = |head: Head| {
            let cut = cuts.get(head.held.as_ref()?)?.clone();
            Some((cut.scope.clone(), (head, cut)))
        };
        let holders = self.list::<Holder>(Some(self.parent_key(&terms.own.id))).await?;
        let atlas = Arc::new(Atlas {
            version,
            station: terms.own.id.clone(),
            scopes: heads.into_iter().filter_map(with_cut).collect(),
            accounts: holders.into_iter().map(|it| (it.account.account_id.clone(), it.account)).collect(),
        });
        Ok(last.insert(atlas).clone())
    }
}
