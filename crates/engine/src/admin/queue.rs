//! Looking into the queue, and an operator's retry and purge.

use std::collections::BTreeMap;

use jiff::Timestamp;
use switchyard_api::{
    Affected, Attested, DeliveryList, DeliveryStatus, Flow, FlowList, MAX_BATCH, Provenance, QueueCounts, QueueQuery,
    Rights, Selector, Trace,
};
use switchyard_model::{API_ADAPTER, Endpoint, MessageId, Passage, Progress, QueueState, Reason, SecurityMode};
use switchyard_routing::{Treatment, after};
use switchyard_store::{DeliveryRecord, Filter, Tally};

use super::advice;
use crate::{Engine, Error, Result, conveyor::Notice, error::in_range, lock, paging::page};

const DEFAULT_PAGE: u32 = 100;
const MAX_TRACED_DELIVERIES: usize = 10_000;

fn status(record: DeliveryRecord) -> DeliveryStatus {
    let delivery_state = match record.state {
        QueueState::Pending if record.attempts == 0 => Progress::Accepted,
        QueueState::Pending | QueueState::Attempting | QueueState::Failed => Progress::Queued,
        QueueState::Delivered => record.progress.unwrap_or(Progress::Sent),
        QueueState::Expired | QueueState::DeadLetter => Progress::Failed,
    };
    DeliveryStatus {
        id: record.id,
        message_id: record.message_id,
        route: record.route,
        destination: record.destination,
        state: record.state,
        delivery_state,
        reason: record.reason,
        policies: Treatment::read(record.presentation.as_deref()).unwrap_or_default().policies,
        advice: None,
        attempts: record.attempts,
        priority: record.priority,
        next_attempt: record.next_attempt,
        created_at: record.created_at,
        updated_at: record.updated_at,
        expires_at: record.expires_at,
    }
}

pub(super) fn counts(tallies: &[Tally]) -> QueueCounts {
    let mut counts = QueueCounts::new();
    tallies.iter().for_each(|tally| *counts.entry(tally.state).or_default() += tally.total);
    counts
}

/// Postgres takes no NUL in text, and no route has one in its name.
fn route_name(route: Option<&String>) -> Result<Option<&str>> {
    match route {
        Some(route) if route.contains('\0') => Err(Error::BadRequest("route may not hold a NUL character".to_owned())),
        route => Ok(route.map(String::as_str)),
    }
}

fn filter(selector: &Selector) -> Result<Filter<'_>> {
    Ok(Filter {
        state: selector.state,
        id: selector.delivery_id,
        message_id: selector.message_id,
        route: route_name(selector.route.as_ref())?,
        destination: selector.destination.as_ref().map(Endpoint::as_str),
        reason: selector.reason,
        before: None,
    })
}

fn provenance(passage: &Passage) -> Option<Provenance> {
    let attestations = passage.gateways.iter().map(|&(node_id, at)| Attested { node_id, at }).collect();
    Some(Provenance { id: passage.id, origin: passage.gateways.first()?.0, attestations, opened: passage.is_opened() })
}

/// A trace that says only when the message came.
fn blank(id: MessageId, at: Timestamp) -> Trace {
    Trace {
        id,
        security_mode: SecurityMode::Gateway.to_string(),
        created_at: at,
        received_at: at,
        expires_at: at,
        deliveries: Vec::new(),
        source: String::new(),
        kind: String::new(),
        body_bytes: 0,
        attachments: 0,
        hops: 0,
        reply_to: None,
        provenance: None,
        refusal: None,
    }
}

impl Engine {
    fn explained(&self, records: impl IntoIterator<Item = DeliveryRecord>) -> Vec<DeliveryStatus> {
        let adapters = self.known_plugins();
        let explain = |delivery: DeliveryStatus| {
            let advice = delivery.destination.parse().ok().and_then(|to: Endpoint| {
                let is_linked = to.service().is_some() || lock(&self.adapters).is_up(to.lane());
                advice::of_delivery(delivery.state, delivery.reason, &to, adapters.get(to.adapter()), is_linked)
            });
            DeliveryStatus { advice, ..delivery }
        };
        records.into_iter().map(status).map(explain).collect()
    }

    pub async fn flows(&self) -> Result<FlowList> {
        let mut flows = BTreeMap::<_, QueueCounts>::new();
        for tally in self.measure_room().await?.iter().filter(|tally| tally.total > 0) {
            *flows
                .entry((tally.route.clone(), tally.destination.clone()))
                .or_default()
                .entry(tally.state)
                .or_default() += tally.total;
        }
        Ok(FlowList {
            flows: flows
                .into_iter()
                .map(|((route, destination), states)| Flow { route, destination, states })
                .collect(),
        })
    }

    pub async fn queue_counts(&self) -> Result<QueueCounts> {
        Ok(counts(&self.measure_room().await?))
    }

    pub async fn list_deliveries(&self, query: &QueueQuery) -> Result<DeliveryList> {
        let limit = in_range("limit", query.limit.unwrap_or(DEFAULT_PAGE) as usize, 1, MAX_BATCH)?;
        let filter = Filter {
            state: query.state,
            route: route_name(query.route.as_ref())?,
            destination: query.destination.as_ref().map(Endpoint::as_str),
            reason: query.reason,
            before: query.before,
            ..Filter::default()
        };
        let (records, next) = page(self.store.deliveries(&filter, limit + 1).await?, limit, |last| last.id);
        Ok(DeliveryList { deliveries: self.explained(records), next })
    }

    /// A caller with no role learns nothing of a message that is not from or for one of its endpoints.
    pub async fn trace(&self, id: MessageId, rights: &Rights) -> Result<Trace> {
        let sees_all = !rights.roles.is_empty();
        let unknown = || Error::NotFound(format!("there is no message {id}; it may be past its retention"));
        let Some(sealed) = self.store.sealed_message(id).await? else {
            let refusal =
                self.refusal(id).await?.filter(|it| sees_all || it.adapter == API_ADAPTER).ok_or_else(unknown)?;
            return Ok(Trace {
                source: format!("{}:#", refusal.adapter),
                refusal: Some(refusal.clone()),
                ..blank(id, refusal.at)
            });
        };
        let mut records =
            self.store.deliveries(&Filter { message_id: Some(id), ..Filter::default() }, MAX_TRACED_DELIVERIES).await?;
        let envelope = self.keys.open_envelope(id, &sealed);
        if !sees_all && !envelope.as_ref().is_ok_and(|envelope| rights.may_use(&envelope.source)) {
            records.retain(|record| record.destination.parse().is_ok_and(|to| rights.may_use(&to)));
        }
        let last_to_expire = records.iter().max_by_key(|record| record.expires_at).ok_or_else(unknown)?;
        let (came_at, expires_at) = (last_to_expire.created_at, last_to_expire.expires_at);
        let served = self.served();
        let modes = records.iter().filter_map(|record| Some(Treatment::read(record.presentation.as_deref())?.security));
        let mode = modes.max().unwrap_or_default();
        let ledger = Trace { expires_at, deliveries: self.explained(records.into_iter().rev()), ..blank(id, came_at) };
        // A damaged envelope is just when an operator asks, and its deliveries say what is wrong.
        let Ok(envelope) = envelope else { return Ok(ledger) };
        let of_peer = envelope.source.is_fed().then(|| envelope.source.to_string());
        let pattern = served.routes.routes_from(&envelope.source).next().map(|(_, pattern)| pattern.to_string());
        Ok(Trace {
            source: of_peer.or(pattern).unwrap_or_else(|| format!("{}:#", envelope.source.adapter())),
            security_mode: envelope.passage.as_ref().map_or(mode, |passage| passage.mode).to_string(),
            provenance: envelope.passage.as_deref().and_then(provenance),
            kind: envelope.kind,
            body_bytes: envelope.body.len() as u64,
            attachments: envelope.attachments.len() as u32,
            hops: envelope.trail.hops,
            reply_to: envelope.reply_to,
            created_at: envelope.created_at,
            ..ledger
        })
    }

    /// Queues deliveries afresh. One that is past its time gets the default TTL again.
    pub async fn retry(&self, selector: &Selector) -> Result<Affected> {
        let can_retry = |state| matches!(state, QueueState::DeadLetter | QueueState::Expired | QueueState::Failed);
        if let Some(state) = selector.state.filter(|&state| !can_retry(state)) {
            return Err(Error::BadRequest(format!(
                "a {state} delivery cannot be retried; pick dead_letter, expired or failed"
            )));
        }
        let (picked, now) = (filter(selector)?, Timestamp::now());
        let names_one = picked.id.is_some() || picked.message_id.is_some();
        let state = picked.state.or((!names_one).then_some(QueueState::DeadLetter));
        let mut groups = self.store.count(&Filter { state, ..picked }).await?;
        groups.retain(|group| can_retry(group.state));
        let orphans = self.orphans_among(groups.iter()).await?;
        let expires_at = after(now, self.served().settings().ttl.default.get());

        let mut affected = Affected { affected: 0, skipped: orphans.iter().map(|group| group.total).sum() };
        for group in groups.iter().filter(|group| !orphans.contains(group)) {
            let filter = Filter { id: picked.id, message_id: picked.message_id, reason: picked.reason, ..group.into() };
            affected.affected += self.store.revive(&filter, now, expires_at).await.map_err(Error::after_write)?;
            if let Ok(destination) = group.destination.parse::<Endpoint>() {
                self.notify(Notice::Work(destination.lane().to_owned()));
            }
        }
        Ok(affected)
    }

    /// Deletes finished deliveries. Those that are still owed become dead letters, so that none vanishes unexplained.
    pub async fn purge(&self, selector: &Selector) -> Result<Affected> {
        let (state, now) = (selector.state.unwrap_or(QueueState::DeadLetter), Timestamp::now());
        let picked = Filter { state: Some(state), ..filter(selector)? };
        let purged = match state {
            QueueState::Attempting => {
                return Err(Error::BadRequest("a delivery that is being attempted cannot be called back".to_owned()));
            }
            QueueState::Pending | QueueState::Failed => {
                let purged = self.store.abandon(&picked, Reason::Purged, now).await;
                purged.inspect(|&purged| self.metrics.count_abandoned(Reason::Purged, purged))
            }
            QueueState::Delivered | QueueState::Expired | QueueState::DeadLetter => {
                self.store.delete(&picked, now).await
            }
        };
        Ok(Affected { affected: purged.map_err(Error::after_write)?, skipped: 0 })
    }
}
