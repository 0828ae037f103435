//! Finding the message that holds a dedup key.
//!
//! Keys are hashes, so in an ordinary index each one dirties a page of its own, and SQLite's log takes whole pages. A lone
//! node therefore only appends its keys to `dedup`, keeps the places of the newest in memory, and files them in
//! `dedup_index` a run of neighbours at a time. A place is only a hint: the row that it leads to has the whole key.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Mutex, MutexGuard, PoisonError},
};

use jiff::Timestamp;
use switchyard_model::MessageId;
use uuid::Uuid;

use crate::{
    Digest, Result, Store,
    commit::as_uuids,
    sql::{Pool, Sql, Tx, sql, statements},
};

/// The places that one transaction files.
const RUN: usize = 2048;
/// The rows that one read brings back at a start.
const PAGE: usize = 4096;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Holder {
    pub(crate) message: MessageId,
    pub(crate) fingerprint: i64,
    expires_at: i64,
}

impl Holder {
    pub(crate) fn holds_at(self, now: Timestamp) -> bool {
        self.expires_at > now.as_millisecond()
    }
}

/// The holder of each key, from the rows of [`holders_of`]. One that has expired may still be there, behind its successor.
fn by_key(rows: Vec<(Uuid, Uuid, i64, i64)>) -> HashMap<Digest, Holder> {
    let holder = |(key, id, fingerprint, expires_at): (Uuid, _, _, _)| {
        (key.into_bytes(), Holder { message: MessageId(id), fingerprint, expires_at })
    };
    rows.into_iter().map(holder).collect()
}

/// `unfiled` is absent on Postgres.
fn holders_of(keys: Vec<Digest>, unfiled: Option<&Unfiled>) -> Sql<'static> {
    let select = || sql!("SELECT dedup.key, message_id, fingerprint, expires_at FROM");
    let Some(unfiled) = unfiled else { return select().then(sql!("dedup WHERE key IN ?", as_uuids(keys))) };
    let slots: BTreeSet<_> = keys.iter().map(slot_of).collect();
    let rows: Vec<i64> = {
        let places = &unfiled.lock().places;
        slots.iter().flat_map(|&slot| places.range((slot, 0)..=(slot, i64::MAX))).map(|&(_, row)| row).collect()
    };
    let filed = "json_each(?) CROSS JOIN dedup_index ON slot = value CROSS JOIN dedup ON dedup.id = row UNION ALL";
    select()
        .then(sql!(filed, serde_json::json!(slots).to_string()))
        .then(select())
        .then(sql!("dedup WHERE id IN ? ORDER BY expires_at", rows))
}

/// It is stored, so it must never change.
fn slot_of(key: &Digest) -> i32 {
    key.as_chunks().0.iter().fold(0, |slot, word| slot ^ i32::from_be_bytes(*word))
}

/// The places that `dedup_index` may lack. A place is added before its row commits, and leaves after its filing has.
#[derive(Debug)]
pub(crate) struct Unfiled {
    capacity: usize,
    state: Mutex<Round>,
}

#[derive(Debug)]
struct Round {
    /// Each a slot and a row of `dedup`.
    places: BTreeSet<(i32, i64)>,
    /// Filing goes round the slots, so that each run is from where places have gathered longest.
    next_slot: i32,
}

impl Unfiled {
    pub(crate) async fn load(store: &Pool, capacity: usize) -> Result<Self> {
        let filing = store.fetch::<(i64, i64)>(sql!("SELECT next_slot, first_unfiled FROM dedup_filing")).await?;
        let (next_slot, mut from) = filing.first().copied().unwrap_or_default();
        let mut places = BTreeSet::new();
        loop {
            let page = sql!("SELECT id, key FROM dedup WHERE id >= ? ORDER BY id LIMIT ?", from, PAGE);
            let rows = store.fetch::<(i64, Uuid)>(page).await?;
            let Some((last, _)) = rows.last() else { break };
            from = last + 1;
            places.extend(rows.iter().map(|(row, key)| (slot_of(key.as_bytes()), *row)));
        }
        Ok(Self { capacity, state: Mutex::new(Round { places, next_slot: next_slot as i32 }) })
    }

    fn lock(&self) -> MutexGuard<'_, Round> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The keys of consecutive rows.
    pub(crate) fn add(&self, first_row: i64, keys: Vec<Digest>) {
        self.lock().places.extend(keys.iter().map(slot_of).zip(first_row..));
    }

    fn is_over_capacity(&self) -> bool {
        self.lock().places.len() > self.capacity
    }

    async fn file_a_run(&self, writer: &Pool) -> Result<()> {
        // Taken first, so that no row is added while this looks for the oldest.
        let mut tx = writer.begin().await?;
        let (from, run, oldest) = {
            let Round { places, next_slot } = &*self.lock();
            let run: Vec<_> = places.range((*next_slot, 0)..).take(RUN).copied().collect();
            (*next_slot, run, places.iter().map(|&(_, row)| row).min())
        };
        let to = run.last().filter(|_| run.len() == RUN).map_or(i32::MAX, |&(slot, _)| slot);
        let next_slot = to.wrapping_add(1);
        // These pages are written anyway, so this is when they lose the places of keys that have been forgotten. Rows
        // expire in about their order, so only those ahead of the next to expire are worth a look.
        let forgotten = "DELETE FROM dedup_index WHERE slot BETWEEN ? AND ?
                         AND row < coalesce((SELECT id FROM dedup ORDER BY expires_at LIMIT 1), 9223372036854775807)
                         AND NOT EXISTS (SELECT 1 FROM dedup WHERE id = row)";
        tx.execute(sql!(forgotten, i64::from(from), i64::from(to))).await?;
        let head = "INSERT OR IGNORE INTO dedup_index (slot, row) VALUES ";
        for insert in statements(head, "(?, ?)", &run, |&(slot, row)| [i64::from(slot).into(), row.into()]) {
            tx.execute(insert).await?;
        }
        // A place from a commit that failed may be beyond the last row.
        let progress = "UPDATE dedup_filing SET next_slot = ?,
                        first_unfiled = min(?, (SELECT coalesce(max(id), 0) + 1 FROM dedup))";
        tx.execute(sql!(progress, i64::from(next_slot), oldest.unwrap_or(0))).await?;
        tx.commit().await?;

        let mut round = self.lock();
        round.next_slot = next_slot;
        for place in &run {
            round.places.remove(place);
        }
        Ok(())
    }
}

impl Store {
    pub(crate) fn unfiled(&self) -> Option<&Unfiled> {
        Some(&self.local.as_ref()?.unfiled)
    }

    pub(crate) async fn holders(&self, keys: Vec<Digest>) -> Result<HashMap<Digest, Holder>> {
        if keys.is_empty() {
            return Ok(HashMap::new());
        }
        Ok(by_key(self.reader.fetch(holders_of(keys, self.unfiled())).await?))
    }

    pub(crate) async fn holders_within(&self, tx: &mut Tx, keys: Vec<Digest>) -> Result<HashMap<Digest, Holder>> {
        if keys.is_empty() {
            return Ok(HashMap::new());
        }
        Ok(by_key(tx.fetch(holders_of(keys, self.unfiled())).await?))
    }

    /// Comes before each commit of messages, which is what bounds the places in memory.
    pub(crate) async fn make_room_for_keys(&self) -> Result<()> {
        while let Some(unfiled) = self.unfiled().filter(|unfiled| unfiled.is_over_capacity()) {
            unfiled.file_a_run(&self.writer).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_slot_is_the_four_words_of_its_key_folded_together() {
        let key = 0x8000_0001_0000_0020_0000_0300_0000_4000_u128.to_be_bytes();
        assert_eq!(super::slot_of(&key), -0x7fff_bcdf);
    }
}
