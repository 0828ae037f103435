//! When to make a call again, and when to give up.

use std::time::Duration;

use tokio::time::{Instant, sleep};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// How one attempt failed.
pub(crate) trait Setback {
    fn may_pass(&self) -> bool;
    fn may_have_acted(&self) -> bool;
    /// The pause that the server asked for.
    fn retry_after(&self) -> Option<Duration>;
    /// This failure, after an earlier attempt that may have taken effect.
    fn unresolved(self) -> Self;
}

pub(crate) struct Retries<F> {
    started: Instant,
    patience: Duration,
    on_first_failure: fn(&F),
    pause: Duration,
    is_a_write: bool,
    is_in_doubt: bool,
}

impl<F: Setback> Retries<F> {
    pub(crate) fn new(patience: Duration, on_first_failure: fn(&F)) -> Self {
        let started = Instant::now();
        Self { started, patience, on_first_failure, pause: FIRST_PAUSE, is_a_write: false, is_in_doubt: false }
    }

    pub(crate) fn of_a_write(patience: Duration, on_first_failure: fn(&F)) -> Self {
        Self { is_a_write: true, ..Self::new(patience, on_first_failure) }
    }

    /// Returns when it is time to try again, or gives up. A server that was never reached is more likely a wrong
    /// address than a restart.
    pub(crate) async fn pause_after(&mut self, failure: F, has_connected: bool) -> Result<(), F> {
        let left = self.patience.saturating_sub(self.started.elapsed());
        let asked = failure.retry_after().unwrap_or_default();
        if !failure.may_pass() || !has_connected || left <= asked {
            let is_unresolved = self.is_in_doubt && failure.may_pass() && !failure.may_have_acted();
            return Err(if is_unresolved { failure.unresolved() } else { failure });
        }
        if self.pause == FIRST_PAUSE {
            (self.on_first_failure)(&failure);
        }
        self.is_in_doubt |= self.is_a_write && failure.may_have_acted();
        sleep(self.pause.max(asked).min(left)).await;
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
        Ok(())
    }
}
