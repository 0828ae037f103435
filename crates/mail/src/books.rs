//! The store's rows as typed records. Names reach the store only as keyed hashes, and values only sealed.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use switchyard_engine::{Deed, Error};
use switchyard_keys::context;
use switchyard_store::{Digest, MailFilter, MailRow, MailTable, MailTx};
use tokio::sync::{MutexGuard, SemaphorePermit};

use crate::{
    Mail, MailError, Result,
    error::{bad_request, ensure},
    meter::Meter,
    terms::Terms,
};

/// The owner of what is the node's own.
pub(crate) const NODE: &str = "node";
/// The doorbell of whatever is due.
pub(crate) const WORK: &str = "@mail";
const MAX_PAGE: u32 = 1000;

/// Where a record goes, besides under its name.
#[derive(Default)]
pub(crate) struct Filing {
    /// Removing a participant erases all that is theirs.
    pub(crate) owner: String,
    pub(crate) tag: Option<String>,
    pub(crate) marks: i64,
    /// Without one, it goes to the end of its lists.
    pub(crate) place: Option<i64>,
    pub(crate) due: Option<Timestamp>,
}

impl Filing {
    pub(crate) fn of(owner: impl ToString) -> Self {
        Self { owner: owner.to_string(), ..Self::default() }
    }

    pub(crate) fn until(self, due: Timestamp) -> Self {
        Self { due: Some(due), ..self }
    }
}

pub(crate) trait Record: Serialize + DeserializeOwned {
    const TABLE: MailTable = MailTable::Records;
    const KIND: &'static str;

    /// Unique within its kind. Of several parts, only the last may hold a space.
    fn name(&self) -> String;
    fn filing(&self) -> Filing;
}

/// Among mail's writers, and on SQLite, among all.
type WriterTurn<'a> = (MutexGuard<'a, ()>, Option<MutexGuard<'a, ()>>);

/// One pass over the books. Unless it was begun to change them, it only reads, and not from one snapshot.
pub(crate) struct Books<'a> {
    pub(crate) mail: &'a Mail,
    pub(crate) terms: Terms,
    pub(crate) now: Timestamp,
    pub(crate) tx: MailTx,
    rings: Vec<String>,
    deeds: Vec<Deed>,
    _turn: (Option<SemaphorePermit<'a>>, Option<WriterTurn<'a>>),
}

impl Mail {
    pub(crate) fn terms(&self) -> Result<Terms> {
        Terms::of(&self.engine.served()).ok_or(MailError::Off)
    }

    pub(crate) async fn read(&self) -> Result<Books<'_>> {
        let (terms, _turn) = (self.terms()?, (self.reading.acquire().await.ok(), None));
        let tx = self.engine.store().read_mail();
        Ok(Books { mail: self, terms, now: Timestamp::now(), tx, rings: Vec::new(), deeds: Vec::new(), _turn })
    }

    /// Nothing of it holds unless it is committed.
    pub(crate) async fn change(&self) -> Result<Books<'_>> {
        let (terms, store) = (self.terms()?, self.engine.store());
        let _turn = (None, Some((self.writing.lock().await, store.writer_turn().await)));
        let tx = store.change_mail().await?;
        Ok(Books { mail: self, terms, now: Timestamp::now(), tx, rings: Vec::new(), deeds: Vec::new(), _turn })
    }

    pub(crate) fn hash(&self, what: &str, name: &str) -> Digest {
        self.engine.keys().digest(["mail", what, name])
    }
}

/// Counts something against a limit that holds for the whole cluster.
#[derive(Serialize, Deserialize)]
pub(crate) struct Allowance {
    name: String,
    meter: Meter,
    forget_at: Timestamp,
}

impl Record for Allowance {
    const KIND: &'static str = "allowance";

    fn name(&self) -> String {
        self.name.clone()
    }

    fn filing(&self) -> Filing {
        Filing::of(NODE).until(self.forget_at)
    }
}

pub(crate) fn page_size(limit: Option<u32>) -> Result<usize> {
    let limit = limit.unwrap_or(100);
    ensure((1..=MAX_PAGE).contains(&limit), || bad_request(format!("limit must be from 1 to {MAX_PAGE}")))?;
    Ok(limit as usize)
}

impl Books<'_> {
    pub(crate) fn key<T: Record>(&self, name: &str) -> Digest {
        self.mail.hash(T::KIND, name)
    }

    /// One that is damaged is an error, and never taken for absent.
    pub(crate) fn open<T: Record>(&self, row: &MailRow) -> Result<T> {
        let json = self.mail.engine.keys().open(&context::mail(&row.key), &row.sealed).ok();
        let damaged =
            || Error::Unavailable(format!("a stored {} is damaged, or is from a newer version", T::KIND)).into();
        json.and_then(|json| serde_json::from_slice(&json).ok()).ok_or_else(damaged)
    }

    pub(crate) async fn placed<T: Record>(&mut self, name: &str) -> Result<Option<(i64, T)>> {
        let row = self.tx.get(T::TABLE, self.key::<T>(name)).await?;
        row.map(|row| Ok((row.place, self.open(&row)?))).transpose()
    }

    pub(crate) async fn get<T: Record>(&mut self, name: &str) -> Result<Option<T>> {
        Ok(self.placed(name).await?.map(|(_, record)| record))
    }

    /// Returns its place.
    pub(crate) async fn put<T: Record>(&mut self, record: &T) -> Result<i64> {
        let (key, Filing { owner, tag, marks, place, due }) = (self.key::<T>(&record.name()), record.filing());
        let json = serde_json::to_vec(record).map_err(|error| Error::Internal(error.to_string()))?;
        let row = MailRow {
            key,
            kind: T::KIND.to_owned(),
            owner: self.mail.hash("owner", &owner),
            tag: tag.map_or(key, |tag| self.mail.hash("tag", &tag)),
            marks,
            place: place.unwrap_or_else(|| self.tx.next_place()),
            due,
            sealed: self.mail.engine.keys().seal(&context::mail(&key), &json),
        };
        if due.is_some_and(|due| due <= self.now) {
            self.ring(WORK.to_owned());
        }
        Ok(self.tx.put(T::TABLE, &row).await.map(|()| row.place)?)
    }

    pub(crate) async fn delete<T: Record>(&mut self, name: &str) -> Result<()> {
        Ok(self.tx.delete(T::TABLE, self.key::<T>(name)).await?)
    }

    pub(crate) fn owned_by(&self, owner: &str) -> MailFilter<'static> {
        MailFilter { owner: Some(self.mail.hash("owner", owner)), ..MailFilter::default() }
    }

    pub(crate) fn tagged(&self, tag: &str) -> MailFilter<'static> {
        MailFilter { tag: Some(self.mail.hash("tag", tag)), ..MailFilter::default() }
    }

    /// Each with its place, and by itself, since one may be damaged.
    pub(crate) async fn scan<T: Record>(
        &mut self,
        filter: MailFilter<'_>,
        limit: usize,
    ) -> Result<Vec<(MailRow, Result<T>)>> {
        let rows = self.tx.list(T::TABLE, &MailFilter { kind: T::KIND, ..filter }, limit).await?;
        let opened = |row: MailRow| (self.open(&row), MailRow { sealed: Vec::new(), ..row });
        Ok(rows.into_iter().map(opened).map(|(record, row)| (row, record)).collect())
    }

    /// The records, and the place of the last.
    pub(crate) async fn page<T: Record>(
        &mut self,
        filter: MailFilter<'_>,
        limit: usize,
    ) -> Result<(Vec<T>, Option<i64>)> {
        let found = self.scan(filter, limit).await?;
        let last = found.last().map(|(row, _)| row.place);
        Ok((found.into_iter().map(|(_, record)| record).collect::<Result<_>>()?, last))
    }

    /// The records, and where the list goes on if it may.
    pub(crate) async fn newest<T: Record>(
        &mut self,
        filter: MailFilter<'_>,
        before: Option<i64>,
        limit: Option<u32>,
    ) -> Result<(Vec<T>, Option<i64>)> {
        let limit = page_size(limit)?;
        let (records, last) = self.page(MailFilter { before, newest_first: true, ..filter }, limit).await?;
        let next = last.filter(|_| records.len() == limit);
        Ok((records, next))
    }

    /// For kinds whose number is limited where they are made.
    pub(crate) async fn all<T: Record>(&mut self, filter: MailFilter<'_>) -> Result<Vec<T>> {
        Ok(self.page(filter, usize::MAX).await?.0)
    }

    pub(crate) async fn count<T: Record>(&mut self, filter: MailFilter<'_>) -> Result<u64> {
        Ok(self.tx.count(T::TABLE, &MailFilter { kind: T::KIND, ..filter }).await?)
    }

    /// Counts one, or else gives the time until there is room for it.
    pub(crate) async fn spend(&mut self, name: String, (limit, window): (u32, Duration)) -> Result<Option<Duration>> {
        let mut meter = self.get::<Allowance>(&name).await?.map(|allowance| allowance.meter).unwrap_or_default();
        if let Err(wait) = meter.spend(limit, window, self.now) {
            return Ok(Some(wait));
        }
        self.put(&Allowance { name, meter, forget_at: self.after(2 * window) }).await.map(|_| None)
    }

    pub(crate) async fn spend_or_refuse(
        &mut self,
        name: String,
        rate: (u32, Duration),
        what: &'static str,
    ) -> Result<()> {
        self.spend(name, rate).await?.map_or(Ok(()), |wait| Err(MailError::TooOften { what, wait }))
    }

    pub(crate) fn after(&self, wait: Duration) -> Timestamp {
        switchyard_routing::after(self.now, wait)
    }

    /// Once it is committed.
    pub(crate) fn ring(&mut self, topic: String) {
        if !self.rings.contains(&topic) {
            self.rings.push(topic);
        }
    }

    /// Likewise.
    pub(crate) fn audit(&mut self, deed: Deed) {
        self.deeds.push(deed);
    }

    pub(crate) async fn commit(self) -> Result<()> {
        let Self { mail, tx, rings, deeds, _turn, .. } = self;
        tx.commit().await.map_err(Error::after_write)?;
        drop(_turn);
        rings.iter().for_each(|topic| mail.engine.ring(topic));
        if !deeds.is_empty() {
            mail.engine.audit(deeds).await;
        }
        Ok(())
    }
}
