//! Following an `api:` endpoint with a window.
//!
//! Without one, a stream would lease a whole backlog into socket buffers, where its leases would run out unread.

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use switchyard_api::{LeasedDelivery, MAX_BATCH, MAX_LEASE_SECS, Pull, StreamOptions};
use switchyard_model::{DeliveryId, Endpoint, QueueState};
use switchyard_store::Filter;
use tokio::time::{Instant, sleep};

use super::endpoints::endpoint;
use crate::{Engine, Result, error::in_range};

/// A full window looks for room soon, and then less and less often.
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

pub struct Reader {
    engine: Engine,
    endpoint: Endpoint,
    options: StreamOptions,
    /// What it handed out and has not seen settled: the attempt, and when the lease ends.
    unsettled: BTreeMap<DeliveryId, (u32, Instant)>,
}

impl Engine {
    /// Checks that `api:<name>` can be followed. Nothing is leased yet.
    pub async fn reader(&self, name: &str, options: StreamOptions) -> Result<Reader> {
        let endpoint = endpoint(name)?;
        in_range("max", options.max as usize, 1, MAX_BATCH)?;
        in_range("lease_secs", options.lease_secs, 1, MAX_LEASE_SECS)?;
        self.require_running()?;
        self.require_route_to(&endpoint).await?;
        Ok(Reader { engine: self.clone(), endpoint, options, unsettled: BTreeMap::new() })
    }
}

impl Reader {
    /// The next deliveries, or none if it has waited that long for room or for a message.
    pub async fn next(&mut self, wait_secs: u32) -> Result<Vec<LeasedDelivery>> {
        let StreamOptions { max, lease_secs, attachments } = self.options;
        let (deadline, mut pause) = (Instant::now() + Duration::from_secs(wait_secs.into()), FIRST_PAUSE);
        self.engine.require_running()?;
        while self.unsettled.len() >= max as usize {
            if Instant::now() >= deadline {
                return Ok(Vec::new());
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
            self.engine.require_running()?;
            self.forget_settled().await?;
        }
        let pull = Pull { max: max - self.unsettled.len() as u32, wait_secs, lease_secs, attachments };
        let deliveries = self.engine.pull(self.endpoint.name(), &pull).await?.deliveries;
        let until = Instant::now() + Duration::from_secs(lease_secs.into());
        self.unsettled.extend(deliveries.iter().map(|delivery| (delivery.delivery_id, (delivery.attempt, until))));
        Ok(deliveries)
    }

    /// The store is asked, because an acknowledgement may go to any router.
    async fn forget_settled(&mut self) -> Result<()> {
        let mut leased = HashSet::new();
        let mut newest_unchecked = self.unsettled.keys().next_back().copied();
        while let Some(DeliveryId(newest)) = newest_unchecked {
            let filter = Filter {
                state: Some(QueueState::Attempting),
                destination: Some(self.endpoint.as_str()),
                before: Some(DeliveryId(newest + 1)),
                ..Filter::default()
            };
            let page = self.engine.store.deliveries(&filter, MAX_BATCH).await?;
            leased.extend(page.iter().map(|record| (record.id, record.attempts)));
            let oldest_checked = page.last().filter(|_| page.len() == MAX_BATCH).map(|record| record.id);
            newest_unchecked = oldest_checked.and_then(|id| self.unsettled.range(..id).next_back()).map(|(id, _)| *id);
        }
        let now = Instant::now();
        self.unsettled.retain(|&id, &mut (attempt, until)| until > now && leased.contains(&(id, attempt)));
        Ok(())
    }
}
