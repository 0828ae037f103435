//! The authority record as sealed rows, and changes to it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use switchyard_engine::{Error, Result};
use switchyard_ephemeral_protocol::{Account, CoreId, Cut, DeviceId, PublicKey, ScopeRef, Sha, SignedCut, Time};
use switchyard_keys::context;
use switchyard_store::{AuthorityRow, AuthorityTx, Digest};
use tokio::sync::MutexGuard;

use crate::{Relay, chain::Head};

/// Rung when the record has changed. No endpoint's name starts with a space.
pub(crate) const NEWS: &str = " authority record";

pub(crate) trait Record: Serialize + DeserializeOwned {
    const KIND: &'static str;

    fn name(&self) -> String;
    /// What it is listed under.
    fn parent(&self) -> String;

    fn place(&self) -> i64 {
        0
    }
}

impl Record for Head {
    const KIND: &'static str = "head";

    fn name(&self) -> String {
        self.tip.scope.to_string()
    }

    fn parent(&self) -> String {
        self.tip.origin.station_id.to_string()
    }
}

impl Record for SignedCut {
    const KIND: &'static str = "cut";

    fn name(&self) -> String {
        self.cut.content.id().to_string()
    }

    fn parent(&self) -> String {
        self.cut.content.scope.to_string()
    }

    fn place(&self) -> i64 {
        self.cut.content.position as i64
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Holder {
    pub(crate) account: Account,
    /// The operator's, at the account's own station.
    pub(crate) labels: BTreeMap<DeviceId, String>,
}

impl Record for Holder {
    const KIND: &'static str = "account";

    fn name(&self) -> String {
        self.account.account_id.to_string()
    }

    fn parent(&self) -> String {
        self.account.account_id.station_id.to_string()
    }
}

/// A device of this station that can never be authorised again. It outlasts its account, and says nothing of it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Spent(pub(crate) DeviceId);

impl Record for Spent {
    const KIND: &'static str = "spent";

    fn name(&self) -> String {
        self.0.to_string()
    }

    fn parent(&self) -> String {
        String::new()
    }
}

/// A peer's word that the copies here are its present state.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Word {
    pub(crate) station_id: CoreId,
    pub(crate) key: PublicKey,
    pub(crate) issued_at: Time,
    pub(crate) until: Time,
    pub(crate) roll: Sha,
}

impl Record for Word {
    const KIND: &'static str = "word";

    fn name(&self) -> String {
        self.station_id.to_string()
    }

    fn parent(&self) -> String {
        String::new()
    }
}

impl Relay {
    pub(crate) fn key_of<T: Record>(&self, name: &impl ToString) -> Digest {
        self.engine.keys().digest(["authority", T::KIND, &name.to_string()])
    }

    pub(crate) fn parent_key(&self, parent: &impl ToString) -> Digest {
        self.engine.keys().digest(["authority parent", &parent.to_string()])
    }

    /// What the audit log calls a device, an account or a scope.
    pub(crate) fn reference(&self, id: &impl ToString) -> String {
        format!("{:012x}", self.engine.keys().short_digest(["authority reference", &id.to_string()]) >> 16)
    }

    pub(crate) fn open<T: Record>(&self, key: &Digest, sealed: &[u8]) -> Result<T> {
        let opened = self.engine.keys().open(&context::authority(key), sealed).ok();
        let record = opened.and_then(|json| serde_json::from_slice(&json).ok());
        record.ok_or_else(|| Error::Internal(format!("a stored {} of the authority record is damaged", T::KIND)))
    }

    /// Without those that are damaged, which then count as missing.
    pub(crate) fn open_all<T: Record>(&self, rows: Vec<(Digest, Vec<u8>)>) -> Vec<T> {
        let warn = |error: &Error| tracing::warn!(%error, "leaving it out");
        rows.iter().filter_map(|(key, sealed)| self.open(key, sealed).inspect_err(warn).ok()).collect()
    }

    pub(crate) async fn change(&self) -> Result<Books<'_>> {
        let turn = self.writing.lock().await;
        Ok(Books { relay: self, tx: self.engine.store().change_authority().await?, is_news: false, _turn: turn })
    }
}

/// One transaction. Dropped, it changes nothing.
pub(crate) struct Books<'a> {
    relay: &'a Relay,
    tx: AuthorityTx,
    is_news: bool,
    _turn: MutexGuard<'a, ()>,
}

impl Books<'_> {
    pub(crate) async fn get<T: Record>(&mut self, name: &(impl ToString + Sync)) -> Result<Option<T>> {
        let key = self.relay.key_of::<T>(name);
        Ok(self.tx.get(key).await?.map(|sealed| (key, sealed)).and_then(|row| self.relay.open_all(vec![row]).pop()))
    }

    pub(crate) async fn list<T: Record>(&mut self, station: &CoreId) -> Result<Vec<T>> {
        Ok(self.relay.open_all(self.tx.list(T::KIND, self.relay.parent_key(station)).await?))
    }

    /// Returns its size.
    pub(crate) async fn put<T: Record + Sync>(&mut self, record: &T) -> Result<u64> {
        let (key, json) = (self.relay.key_of::<T>(&record.name()), serde_json::json!(record).to_string());
        let (parent, place) = (self.relay.parent_key(&record.parent()), record.place());
        let sealed = self.relay.engine.keys().seal(&context::authority(&key), json.as_bytes());
        self.tx.put(&AuthorityRow { key, kind: T::KIND, parent, place, sealed }).await?;
        // A renewal comes all the time, and changes nothing that is told to anybody.
        self.is_news |= T::KIND != Word::KIND;
        Ok(json.len() as u64)
    }

    pub(crate) async fn delete<T: Record>(&mut self, name: &(impl ToString + Sync)) -> Result<()> {
        self.is_news = true;
        Ok(self.tx.delete(self.relay.key_of::<T>(name)).await?)
    }

    pub(crate) async fn erase_scope(&mut self, scope: &ScopeRef) -> Result<()> {
        self.tx.delete_all(SignedCut::KIND, self.relay.parent_key(scope)).await?;
        self.delete::<Head>(scope).await
    }

    pub(crate) async fn last_cut(&mut self, head: &Head) -> Result<Option<Cut>> {
        let Some(id) = &head.held else { return Ok(None) };
        Ok(self.get::<SignedCut>(id).await?.map(|signed| signed.cut.content))
    }

    pub(crate) async fn commit(self) -> Result<()> {
        self.tx.commit(self.is_news).await.map_err(Error::after_write)?;
        if self.is_news {
            self.relay.engine.ring(NEWS);
        }
        Ok(())
    }
}
