//! A lone node's clock may be wrong until the network sets it. What was accepted meanwhile keeps the life that it had left.

use std::time::Duration;

use jiff::Timestamp;
use switchyard_model::limits::MAX_FEDERATED_TTL;
use switchyard_routing::after;
use tokio::time::Instant;

use crate::{Engine, Result};

/// 2020. A clock that reads less has not been set.
const EARLIEST: Timestamp = Timestamp::constant(1_577_836_800, 0);
/// A smaller step costs no message that it would be worth a pass over the ledger to save.
const LEAST_STEP: Duration = Duration::from_secs(60);

pub fn is_unset(time: Timestamp) -> bool {
    time < EARLIEST
}

/// The clock as it was last compared with the time that has really passed.
pub(crate) struct Reading {
    /// The least that it has read in this run, by its present setting.
    since: Timestamp,
    taken: Moment,
}

/// One moment by the clock, and by the time that really passes.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Moment(pub(crate) Instant, pub(crate) Timestamp);

impl Moment {
    pub(crate) fn now() -> Self {
        Self(Instant::now(), Timestamp::now())
    }

    /// Whether the clock has been put forward since.
    pub(crate) fn was_before_a_step(self) -> bool {
        self.step_until(Self::now()).is_some()
    }

    /// If the clock was put forward between this and a later moment: what it would have read, and by how much.
    fn step_until(self, Self(at, read): Self) -> Option<(Timestamp, Duration)> {
        let expected = after(self.1, at - self.0);
        let step = Duration::try_from(read.duration_since(expected)).ok()?;
        (step >= LEAST_STEP).then_some((expected, step))
    }
}

impl Reading {
    pub(crate) fn new() -> Self {
        let taken @ Moment(_, since) = Moment::now();
        Self { since, taken }
    }
}

impl Engine {
    /// The time, once the ledger has been corrected for any step of the clock. Whatever expires or deletes asks this.
    pub(crate) async fn steady_now(&self) -> Result<Timestamp> {
        if self.store.is_shared() {
            return Ok(Timestamp::now());
        }
        let mut last = self.clock.lock().await;
        let taken @ Moment(_, read) = Moment::now();
        if let Some((expected, step)) = last.taken.step_until(taken) {
            // Runs that came before this one with the clock unset were as far behind, or further.
            let since = if is_unset(last.since) { Timestamp::UNIX_EPOCH } else { last.since };
            self.shift_times(since, expected, step).await?;
            last.since = after(last.since, step);
        }
        *last = Reading { since: last.since.min(read), taken };
        Ok(read)
    }

    /// For what an earlier run left under another setting of the clock. If that run never learned the time, the life of
    /// what it accepted starts again now. If this one has not, no retry waits for a date that it would never reach.
    pub(crate) async fn date_the_undated(&self) -> Result<()> {
        if self.store.is_shared() {
            return Ok(());
        }
        let now = Timestamp::now();
        if is_unset(now) {
            self.store.make_all_retries_due(now).await?;
        } else if let Some(last) = self.store.last_accepted_before(EARLIEST).await? {
            let step = Duration::try_from(now.duration_since(last)).unwrap_or_default();
            self.shift_times(Timestamp::UNIX_EPOCH, last, step).await?;
        }
        Ok(())
    }

    async fn shift_times(&self, since: Timestamp, until: Timestamp, step: Duration) -> Result<()> {
        let keys_until = after(until, self.served().settings().dedup_ttl.get().max(2 * MAX_FEDERATED_TTL));
        let deliveries = self.store.shift_times(since..=until, keys_until, step).await?;
        tracing::info!(
            step_secs = step.as_secs(),
            deliveries,
            "the clock has been set; queued messages keep their life"
        );
        self.wake_lanes();
        Ok(())
    }
}
