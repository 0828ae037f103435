//! Accepting messages: one transaction for a whole batch.

mod postgres;
mod sqlite;

use std::{collections::HashMap, sync::Arc};

use bytes::Bytes;
use jiff::Timestamp;
use switchyard_model::{DeliveryId, Endpoint, MessageId, Priority, QueueState, Reason};
use uuid::Uuid;

use crate::{
    Error, Result, Store,
    dedup::Holder,
    sql::{Pool, Tx, sql},
};

/// A keyed hash.
pub type Digest = [u8; 16];

#[derive(Debug, Clone, Copy)]
pub struct DedupKey {
    pub key: Digest,
    /// Tells a true repeat from another message under the same key.
    pub fingerprint: i64,
    /// When it is forgotten, if not with the rest of its batch.
    pub until: Option<Timestamp>,
}

#[derive(Debug, Clone)]
pub struct NewMessage {
    pub id: MessageId,
    pub sealed: Bytes,
    /// The size of its attachments, which are stored apart.
    pub attached_bytes: usize,
    pub received_at: Timestamp,
    pub dedup: Option<DedupKey>,
    /// At least one.
    pub deliveries: Vec<NewDelivery>,
}

impl NewMessage {
    fn size(&self) -> usize {
        self.sealed.len() + self.attached_bytes
    }
}

#[derive(Debug, Clone)]
pub struct NewDelivery {
    pub route: Arc<str>,
    pub destination: Endpoint,
    pub presentation: Option<Arc<str>>,
    pub priority: Priority,
    pub expires_at: Timestamp,
    /// Records the delivery as given up from the start.
    pub refused: Option<Reason>,
}

impl NewDelivery {
    /// Its `state`, `due_at` and `finished_at`.
    fn standing(&self, received_at: Timestamp) -> (&'static str, Option<i64>, Option<i64>) {
        match self.refused {
            None => (QueueState::Pending.as_str(), Some(0), None),
            Some(reason) => (crate::claim::state_for(reason).as_str(), None, Some(received_at.as_millisecond())),
        }
    }
}

/// A value that an adapter keeps with the node. `None` deletes it.
#[derive(Debug, Clone)]
pub struct Checkpoint {
    pub lane: Arc<str>,
    pub key: Digest,
    pub sealed: Option<Vec<u8>>,
}

#[derive(Debug)]
pub struct Batch<'a> {
    pub messages: Vec<&'a NewMessage>,
    /// Of two with the same key, the later wins.
    pub checkpoints: Vec<&'a Checkpoint>,
    pub now: Timestamp,
    /// When this batch's dedup keys are forgotten.
    pub dedup_until: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Committed {
    /// With the id of each of its deliveries. Ids grow in the order of the batch.
    Stored(Vec<DeliveryId>),
    /// An earlier attempt at this commit, which seemed to fail, stored it.
    AlreadyStored,
    Duplicate {
        of: MessageId,
        same_fingerprint: bool,
    },
}

/// The deliveries that an insert made, by message.
type Inserted = HashMap<MessageId, Vec<DeliveryId>>;

impl<'a> Batch<'a> {
    /// One statement cannot both insert a key and find it taken, so only the first with each key is tried.
    fn candidates(&self) -> Vec<&'a NewMessage> {
        let mut keys = std::collections::HashSet::with_capacity(self.messages.len());
        self.messages
            .iter()
            .copied()
            .filter(|message| message.dedup.is_none_or(|dedup| keys.insert(dedup.key)))
            .collect()
    }

    /// The keys of what was not inserted.
    fn passed_over(&self, inserted: &Inserted) -> Vec<Digest> {
        keys_of(self.messages.iter().copied().filter(|message| !inserted.contains_key(&message.id)))
    }

    fn outcomes(&self, mut inserted: Inserted, holders: HashMap<Digest, Holder>) -> Result<Vec<Committed>> {
        let outcome = |message: &&NewMessage| match (inserted.remove(&message.id), message.dedup) {
            (Some(deliveries), _) => Ok(Committed::Stored(deliveries)),
            (None, None) => Ok(Committed::AlreadyStored),
            (None, Some(dedup)) => match holders.get(&dedup.key) {
                Some(holder) if holder.message == message.id => Ok(Committed::AlreadyStored),
                Some(&Holder { message: of, fingerprint, .. }) => {
                    Ok(Committed::Duplicate { of, same_fingerprint: fingerprint == dedup.fingerprint })
                }
                None => Err(Error::Unavailable("a dedup key expired during the commit".to_owned())),
            },
        };
        self.messages.iter().map(outcome).collect()
    }
}

pub(crate) fn keys_of<'a>(messages: impl IntoIterator<Item = &'a NewMessage>) -> Vec<Digest> {
    messages.into_iter().filter_map(|message| Some(message.dedup?.key)).collect()
}

impl Store {
    /// Returns what became of each message, in order.
    pub async fn commit(&self, batch: &Batch<'_>) -> Result<Vec<Committed>> {
        self.make_room_for_keys().await?;
        let inserted = match &self.writer {
            Pool::Postgres(pool) => postgres::commit(pool, &batch.candidates(), batch).await?,
            Pool::Sqlite(_) => sqlite::commit(self, batch.candidates(), batch).await?,
        };
        let holders = self.holders(batch.passed_over(&inserted)).await?;
        batch.outcomes(inserted, holders)
    }

    /// [`Self::commit`], as part of a larger transaction.
    pub(crate) async fn insert_within(
        &self,
        tx: &mut Tx,
        batch: &Batch<'_>,
        is_repeat: bool,
    ) -> Result<Vec<Committed>> {
        let inserted = match tx {
            Tx::Postgres(checkout) => {
                postgres::insert(checkout.connection()?, &batch.candidates(), batch, is_repeat).await?
            }
            Tx::Sqlite(_) => sqlite::Rows::of(batch.candidates(), batch)?.insert(self, tx, batch).await?,
        };
        write_checkpoints(tx, &batch.checkpoints).await?;
        let holders = self.holders_within(tx, batch.passed_over(&inserted)).await?;
        batch.outcomes(inserted, holders)
    }

    /// An adapter's checkpoints, as each key's digest and its sealed value.
    pub async fn checkpoints(&self, lane: &str) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
        self.reader.fetch(sql!("SELECT key, sealed FROM checkpoints WHERE lane = ?", lane)).await
    }
}

/// A digest is stored as a `uuid`, Postgres's only fixed-width type of its size.
pub(crate) fn as_uuids(keys: Vec<Digest>) -> Vec<Uuid> {
    keys.into_iter().map(Uuid::from_bytes).collect()
}

async fn write_checkpoints(tx: &mut Tx, checkpoints: &[&Checkpoint]) -> Result<()> {
    let latest: std::collections::BTreeMap<_, _> =
        checkpoints.iter().map(|c| ((&*c.lane, &c.key), &c.sealed)).collect();
    for ((lane, key), sealed) in latest {
        let statement = match sealed {
            Some(sealed) => sql!(
                "INSERT INTO checkpoints (lane, key, sealed) VALUES (?, ?, ?)
                 ON CONFLICT (lane, key) DO UPDATE SET sealed = excluded.sealed",
                lane,
                key.as_slice(),
                sealed.as_slice(),
            ),
            None => sql!("DELETE FROM checkpoints WHERE lane = ? AND key = ?", lane, key.as_slice()),
        };
        tx.execute(statement).await?;
    }
    Ok(())
}
