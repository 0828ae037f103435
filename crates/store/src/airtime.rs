//! The deliveries that wait for a radio, and its ledger.
//!
//! They are deferred as `AIRTIME` until the time at which they are expected to go. Their lane calls each up when its turn
//! comes, sooner or later than that, and expects anew those that have become due.

use jiff::Timestamp;
use switchyard_model::{DeliveryId, Endpoint, Priority};

use crate::{
    Error, Fence, Ready, Result, Store,
    claim::{ready_from, with_envelopes},
    sql::{Sql, sql},
};

/// The oldest of the first classes. Others wait until there are fewer.
const MAX_LINES: usize = 4096;
/// An estimate counts no further: at one every 3 s, this is half a day.
const MAX_CROWDS: usize = 16_384;
/// Delivery ids stay below this, so that a priority above it sorts first.
const ID_BITS: u32 = 48;

type Place = (Priority, DeliveryId);

/// What one share has waiting for one endpoint.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AirLine {
    pub share: i64,
    pub destination: Endpoint,
    pub first: Place,
}

/// Deliveries of one share that count as standing at one place.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AirCrowd {
    pub share: i64,
    pub place: Place,
    pub size: u64,
}

#[derive(Debug, Clone, Copy)]
pub struct Enrolment {
    pub id: DeliveryId,
    /// Its top byte is its class.
    pub share: i64,
    pub expected_at: Timestamp,
}

fn pack((priority, id): Place) -> i64 {
    i64::from(priority.rank()) << ID_BITS | id.0
}

fn unpack(place: i64) -> Option<Place> {
    Some((Priority::from_rank((place >> ID_BITS) as u8)?, DeliveryId(place & ((1 << ID_BITS) - 1))))
}

/// The table `waiting`, of all that waits for `adapter`'s radio.
fn from_waiting(adapter: &str, now: Timestamp) -> Sql<'static> {
    // Once for each of the two partial indexes.
    let rows = |due: &'static str| {
        let rows = "SELECT id, share, destination, priority * CAST(? AS bigint) + id AS place FROM deliveries
                    WHERE destination > ? AND destination < ? AND reason = 'AIRTIME' AND state <> 'attempting'
                      AND share IS NOT NULL AND expires_at + 0 > ? AND";
        sql!(rows, 1_i64 << ID_BITS, format!("{adapter}:"), format!("{adapter};"), now).then(sql!(due))
    };
    sql!("FROM (").then(rows("due_at > 0 UNION ALL")).then(rows("due_at = 0")).then(sql!(") AS waiting"))
}

impl Store {
    /// Has deliveries wait for airtime, unless they have been claimed at `fence` or finished.
    pub async fn enrol(&self, fence: Fence, enrolments: &[Enrolment], now: Timestamp) -> Result<()> {
        let mut tx = self.writer.begin().await?;
        for &Enrolment { id, share, expected_at } in enrolments {
            let update =
                "UPDATE deliveries SET state = 'failed', reason = 'AIRTIME', share = ?, due_at = ?, updated_at = ?
                          WHERE id = ? AND (state = 'pending' OR (state = 'attempting' AND claim < ?))";
            tx.execute(sql!(update, share, expected_at.as_millisecond().max(1), now, id.0, fence.0)).await?;
        }
        tx.commit().await
    }

    pub async fn air_lines(&self, adapter: &str, now: Timestamp) -> Result<Vec<AirLine>> {
        let query = sql!("SELECT share, destination, min(place)")
            .then(from_waiting(adapter, now))
            .then(sql!("GROUP BY share, destination ORDER BY share >> 56, min(place) LIMIT ?", MAX_LINES));
        let line = |(share, destination, place): (i64, String, i64)| {
            Some(AirLine { share, destination: destination.parse().ok()?, first: unpack(place)? })
        };
        Ok(self.reader.fetch(query).await?.into_iter().filter_map(line).collect())
    }

    /// What waits beside `arrivals`, which may be waiting already themselves. All that is before them counts as at the
    /// first one's place and all that is after them as just behind the last, so a long line makes few crowds.
    pub async fn air_crowds(&self, adapter: &str, arrivals: &[Place], now: Timestamp) -> Result<Vec<AirCrowd>> {
        let places = || arrivals.iter().copied().map(pack);
        let (Some(first), Some(last)) = (places().min(), places().max()) else { return Ok(Vec::new()) };
        let ids: Vec<_> = arrivals.iter().map(|(_, id)| id.0).collect();
        let select = "SELECT share, CASE WHEN place < ? THEN ? WHEN place > ? THEN ? ELSE place END AS spot, count(*)";
        let query = sql!(select, first, first, last, last + 1).then(from_waiting(adapter, now)).then(sql!(
            "WHERE NOT (id IN ?) GROUP BY share, spot ORDER BY share >> 56, spot LIMIT ?",
            ids,
            MAX_CROWDS
        ));
        let crowd =
            |(share, place, size): (i64, i64, i64)| Some(AirCrowd { share, place: unpack(place)?, size: size as u64 });
        Ok(self.reader.fetch(query).await?.into_iter().filter_map(crowd).collect())
    }

    /// Makes a delivery that waits for airtime ready to be claimed. `None` means that it waits no longer.
    pub async fn call_up(&self, id: DeliveryId) -> Result<Option<Ready>> {
        let update = "UPDATE deliveries SET state = 'pending', due_at = 0, reason = NULL
                      WHERE id = ? AND reason = 'AIRTIME' AND state IN ('pending', 'failed')";
        if self.writer.execute(sql!(update, id.0)).await? == 0 {
            return Ok(None);
        }
        let row = self.reader.fetch(with_envelopes(sql!("FROM deliveries WHERE id = ?", id.0), 1)).await?.pop();
        row.map(ready_from).transpose()
    }

    pub async fn airtime_ledger(&self, lane: &str) -> Result<Option<String>> {
        Ok(self.reader.column(sql!("SELECT airtime FROM leases WHERE lane = ?", lane)).await?.pop().flatten())
    }

    /// It fails for a holder that has lost the lane, which must then send nothing.
    pub async fn save_airtime_ledger(&self, lane: &str, fence: Fence, ledger: &str) -> Result<()> {
        let save = sql!("UPDATE leases SET airtime = ? WHERE lane = ? AND fence = ?", ledger, lane, fence.0);
        match self.writer.execute(save).await? {
            0 => Err(Error::Unavailable("the lane has another holder".to_owned())),
            _ => Ok(()),
        }
    }
}
