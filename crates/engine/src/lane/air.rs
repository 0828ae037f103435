//! What a lane knows of its radio's time. No I/O.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use switchyard_model::DeliveryId;
use switchyard_routing::{
    Fit,
    airtime::{Budget, Class, Ledger, Line, Share, Turns},
};
use tokio::time::Instant;

use crate::is_unset;

/// No message is expected sooner after another, since radios pace themselves and wait for answers.
const LEAST_SPACING: Duration = Duration::from_secs(3);

/// A ledger as the store has it.
#[derive(Default, Serialize, Deserialize)]
struct Saved {
    at: Timestamp,
    entries: Vec<(u64, u64)>,
}

pub(super) struct Air {
    /// The zero of the ledger's clock, which no setting of the machine's moves.
    started: Instant,
    pub(super) ledger: Ledger,
    pub(super) is_saved: bool,
    pub(super) turns: Turns,
    /// Whose delivery is being claimed.
    pub(super) called: Option<Share>,
    /// The delivery whose turn it was when it did not fit, and its cost.
    pub(super) blocked: Option<(DeliveryId, u64)>,
    /// When to look for a delivery to call up.
    pub(super) look_at: Option<Instant>,
    /// What sends have lately taken.
    typical_ms: u64,
}

impl Air {
    /// Time that the clock cannot vouch for has not passed.
    pub(super) fn restore(saved: Option<&str>, typical_ms: u64) -> Self {
        let Saved { at, entries } = saved.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        let elapsed = Duration::try_from(Timestamp::now().duration_since(at)).ok().filter(|_| !is_unset(at));
        let started = Instant::now();
        Self {
            started,
            ledger: Ledger::restore(entries, elapsed.unwrap_or_default()),
            is_saved: true,
            turns: Turns::default(),
            called: None,
            blocked: None,
            look_at: Some(started),
            typical_ms,
        }
    }

    pub(super) fn now(&self) -> u64 {
        self.started.elapsed().as_millis() as u64
    }

    pub(super) fn saved_form(&self, ledger: &Ledger) -> String {
        serde_json::json!(Saved { at: Timestamp::now(), entries: ledger.entries(self.now()) }).to_string()
    }

    pub(super) fn is_due(&self, now: Instant) -> bool {
        self.look_at.is_some_and(|at| at <= now)
    }

    pub(super) fn look_now(&mut self) {
        self.look_at = Some(Instant::now());
    }

    pub(super) fn settle(&mut self, send: DeliveryId, used_ms: Option<u64>) {
        if let Some(ms) = self.ledger.settle(send, used_ms, self.now()) {
            self.is_saved = false;
            self.typical_ms = if ms > 0 { (3 * self.typical_ms + ms) / 4 } else { self.typical_ms };
        }
    }

    /// For how much longer the first of `line` is known not to fit.
    pub(super) fn blocks(&self, line: &Line, budget: Budget) -> Option<Duration> {
        let (_, ms) = self.blocked.filter(|(id, _)| *id == line.first.1)?;
        match self.ledger.fit(budget.limit_for(line.share.class()), ms, self.now()) {
            Fit::After(wait) => Some(wait),
            Fit::Now | Fit::Never => None,
        }
    }

    /// About how long a message of `class` will wait, with `ahead` others going before it.
    pub(super) fn wait(&self, class: Class, ahead: u64, budget: Budget) -> Duration {
        let own_ms = self.blocked.map_or(0, |(_, ms)| ms).max(self.typical_ms);
        let ms = ahead.saturating_mul(self.typical_ms).saturating_add(own_ms);
        let spacing = LEAST_SPACING.max(Duration::from_millis(self.typical_ms));
        let sending = spacing.saturating_mul(u32::try_from(ahead + 1).unwrap_or(u32::MAX));
        self.ledger.time_for(budget.limit_for(class), ms, self.now()).max(sending)
    }
}
