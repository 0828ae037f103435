//! Spending rates of sending, and giving back what a backend that was down did not use.

use std::{collections::HashSet, sync::Arc, time::Duration};

use jiff::Timestamp;
use switchyard_model::{Priority, Reason};
use switchyard_routing::{Cost, Fit, LONGEST_DEFERRAL, Place, after};
use switchyard_store::{Digest, Result};

use crate::{
    Engine,
    dispatch::{Dispatched, Stop},
    quotas::{Draw, Meters},
};

/// What one attempt draws on its allowances.
#[derive(Debug)]
pub(crate) struct Bill {
    pub(crate) draws: Vec<Draw>,
    pub(crate) cost: Cost,
}

/// Charges a bill, or says why its delivery must stop. `spent` are the blanket allowances that have stopped another.
fn charge(meters: &mut Meters, spent: &mut HashSet<Digest>, bill: &Bill, place: Place) -> Option<Stop> {
    let Bill { draws, cost } = bill;
    let binding = || draws.iter().filter(|draw| !(draw.limit.exempts_emergency && place.0 == Priority::Emergency));
    // A short message does not pass a long one that waits for the same allowance.
    let least = |draw: &Draw| if spent.contains(&draw.meter) { Fit::After(Duration::from_secs(1)) } else { Fit::Now };
    let worst = binding().map(|draw| (meters.fit(draw, *cost).max(least(draw)), draw)).max_by_key(|(fit, _)| *fit);
    if let Some((Fit::Never, _)) = worst {
        return Some(Stop::GivenUp(Reason::PayloadTooLarge));
    }
    let now = meters.now();
    for draw in binding().filter(|draw| !draw.limit.is_blanket) {
        if let Some(turn) = meters.change(draw).join_line(&draw.limit.rates, *cost, place, now) {
            return Some(Stop::Deferred(turn, Reason::RateLimited));
        }
    }
    match worst {
        Some((Fit::After(wait), draw)) if draw.limit.is_blanket => {
            spent.insert(draw.meter);
            Some(Stop::BudgetSpent { wait, stops_emergencies: !draw.limit.exempts_emergency })
        }
        Some((Fit::After(wait), draw)) => {
            let turn = after(now, wait.min(LONGEST_DEFERRAL));
            meters.change(draw).start_line(&draw.limit.rates, place, turn);
            Some(Stop::Deferred(turn, Reason::RateLimited))
        }
        _ => {
            for draw in draws {
                meters.add(draw, *cost);
                meters.change(draw).leave_line(place);
            }
            None
        }
    }
}

fn meters_of<'a>(bills: impl Iterator<Item = &'a Arc<Bill>>) -> Vec<Digest> {
    bills.flat_map(|bill| &bill.draws).map(|draw| draw.meter).collect()
}

impl Engine {
    /// Stops each of `dispatched` whose bill its allowances have no room for.
    pub(crate) async fn spend_budgets(&self, dispatched: &mut [Dispatched]) -> Result<()> {
        let keys = meters_of(dispatched.iter().flatten().flat_map(|dispatch| &dispatch.bill));
        if keys.is_empty() {
            return Ok(());
        }
        let (tx, states) = self.store.begin_metered(keys).await?;
        let (mut meters, mut spent) = (Meters::new(states, Timestamp::now()), HashSet::new());
        for slot in dispatched {
            if let Ok(dispatch) = slot
                && let Some(bill) = &dispatch.bill
                && let Some(stop) = charge(&mut meters, &mut spent, bill, (dispatch.priority, dispatch.id))
            {
                *slot = Err(stop);
            }
        }
        tx.commit(&meters.changes()).await
    }

    pub(crate) async fn refund(&self, bills: &[Arc<Bill>]) -> Result<()> {
        let (tx, states) = self.store.begin_metered(meters_of(bills.iter())).await?;
        let mut meters = Meters::new(states, Timestamp::now());
        for bill in bills {
            bill.draws.iter().for_each(|draw| meters.change(draw).give_back(bill.cost));
        }
        tx.commit(&meters.changes()).await
    }
}
