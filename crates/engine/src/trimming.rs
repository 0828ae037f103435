//! Keeping each destination's queue, and each quota's queues together, within their bounds.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use switchyard_model::{Endpoint, Reason};
use switchyard_routing::QueueCap;
use switchyard_store::{Committed, NewMessage};

use crate::{Engine, Result};

pub(crate) async fn enforce_bounds<'a>(
    engine: &Engine,
    committed: impl Iterator<Item = (&'a NewMessage, &'a Committed)>,
) {
    let (served, mut added) = (engine.served(), HashMap::<(&str, &Endpoint), u64>::new());
    for (message, _) in committed.filter(|(_, outcome)| !matches!(outcome, Committed::Duplicate { .. })) {
        for copy in &message.deliveries {
            if copy.refused.is_none() {
                *added.entry((&copy.route, &copy.destination)).or_default() += 1;
            }
        }
    }
    let (max, mut exceeded) = (served.settings().queue.per_destination, HashSet::new());
    for ((route, destination), copies) in added {
        let caps = served.routes.caps(route, destination.as_str()).iter();
        exceeded.extend(caps.filter(|cap| engine.room.committed_under(cap, copies) > cap.max));
        if engine.room.committed(destination, copies) > max
            && let Err(error) = trim(engine, destination, max).await
        {
            tracing::debug!(%error, %destination, "could not trim a full queue; housekeeping will");
        }
    }
    for cap in exceeded {
        if let Err(error) = trim_under(engine, cap).await {
            tracing::debug!(%error, "could not keep a quota's queues within its cap; housekeeping will");
        }
    }
}

pub(crate) async fn trim_under(engine: &Engine, cap: &QueueCap) -> Result<()> {
    let served = engine.served();
    let is_member = |route: &str, destination: &str| served.routes.caps(route, destination).contains(cap);
    let (trimmed, owed) = engine.store.trim_among(is_member, cap.max, Timestamp::now()).await?;
    engine.room.counted_under(cap, owed);
    engine.metrics.count_abandoned(Reason::QueueFull, trimmed);
    Ok(())
}

pub(crate) async fn trim(engine: &Engine, destination: &Endpoint, max: u64) -> Result<()> {
    let (trimmed, owed) = engine.store.trim(destination, max, Timestamp::now()).await?;
    engine.room.counted(destination, owed);
    engine.metrics.count_abandoned(Reason::QueueFull, trimmed);
    Ok(())
}
