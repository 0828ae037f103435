//! Events that have been signed for deliveries. The node keeps them, so a retry or another copy posts the same bytes.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Mutex,
    time::Duration,
};

use nostr_sdk::{Event, EventId};
use serde::{Deserialize, Serialize};
use serde_json::json;
use switchyard_sdk::{Delivery, Node, Outcome, Status};
use tokio::time::timeout;

use crate::{Refusal, RelayUrl, Relays, lock, now, relays::CHECKPOINT_PATIENCE, short_hash};

const PREFIX: &str = "signed:";
/// Half of an adapter's checkpoints.
const MAX_KEPT: usize = 256;
const RATE_LIMIT_PAUSE: Duration = Duration::from_secs(15);

#[derive(Clone, Serialize, Deserialize)]
struct Kept {
    event: Event,
    id: EventId,
    endpoint: String,
    at: u64,
    #[serde(skip)]
    is_delivered: bool,
}

pub struct Signed {
    kept: Mutex<BTreeMap<String, Kept>>,
    node: Node,
    status: Status,
}

impl Signed {
    pub fn new(checkpoints: &BTreeMap<String, String>, node: &Node, status: &Status) -> Self {
        let own = checkpoints.iter().filter(|(key, _)| key.starts_with(PREFIX));
        let kept = own.filter_map(|(key, json)| Some((key.clone(), serde_json::from_str(json).ok()?))).collect();
        Self { kept: Mutex::new(kept), node: node.clone(), status: status.clone() }
    }

    /// Where one of the latest events was sent.
    pub fn endpoint_of(&self, id: &EventId) -> Option<String> {
        lock(&self.kept).values().find(|kept| kept.id == *id).map(|kept| kept.endpoint.clone())
    }

    /// `sign` gives an event and the id that its readers know it by. It is called only for a delivery that has none yet,
    /// and again, with `true`, if every relay calls that one invalid: its time may be too long ago for them.
    pub async fn publish<F: Future<Output = Option<(Event, EventId)>>>(
        &self,
        delivery: &Delivery,
        (relays, urls): (&Relays, &BTreeSet<RelayUrl>),
        sign: impl Fn(bool) -> F,
    ) -> Outcome {
        let identity = (delivery.corr, &delivery.message_id, &delivery.endpoint, delivery.person(), &delivery.body);
        let key = [PREFIX, &short_hash(&json!(identity).to_string())].concat();
        let mut earlier = lock(&self.kept).get(&key).cloned();
        let mut refusal = Refusal::Invalid;
        for is_second in [false, true] {
            let kept = match earlier.take() {
                Some(kept) => kept,
                None => {
                    let Some((event, id)) = sign(is_second).await else {
                        return Outcome::rejected("PAYLOAD_TOO_LARGE", "it could not be signed or encrypted");
                    };
                    let kept = Kept { event, id, endpoint: delivery.endpoint.clone(), at: now(), is_delivered: false };
                    self.keep(&key, kept.clone()).await;
                    kept
                }
            };
            match relays.publish(urls, &kept.event).await {
                Ok(()) => {
                    lock(&self.kept).get_mut(&key).into_iter().for_each(|kept| kept.is_delivered = true);
                    self.status.set_problem("sending", None);
                    return Outcome::transport_acknowledged().with_native_id(kept.id.to_hex());
                }
                Err(Refusal::Invalid) => {}
                Err(other) => {
                    refusal = other;
                    break;
                }
            }
        }
        let detail = format!("no relay took an event: {refusal}");
        self.status.set_problem("sending", Some(detail.clone()));
        if refusal > Refusal::Unreachable {
            // No relay has it, and an operator's retry should not be bound to it.
            lock(&self.kept).remove(&key);
            timeout(CHECKPOINT_PATIENCE, self.node.checkpoint(key, None)).await.ok();
        }
        match refusal {
            Refusal::RateLimited => Outcome::unavailable(detail).after(RATE_LIMIT_PAUSE),
            Refusal::NoAnswer | Refusal::Failed | Refusal::NeedsAuth | Refusal::Unreachable => Outcome::retry(detail),
            Refusal::Invalid => Outcome::rejected("SEND_FAILED", detail),
            Refusal::NeedsWork | Refusal::Restricted | Refusal::Blocked => Outcome::rejected("POLICY_DENIED", detail),
        }
    }

    async fn keep(&self, key: &str, kept: Kept) {
        let value = json!(kept).to_string();
        let evicted = {
            let mut all = lock(&self.kept);
            let oldest = all.iter().min_by_key(|(_, kept)| (!kept.is_delivered, kept.at)).map(|(key, _)| key.clone());
            let evicted = oldest.filter(|_| all.len() >= MAX_KEPT && !all.contains_key(key));
            evicted.as_ref().and_then(|key| all.remove(key));
            all.insert(key.to_owned(), kept);
            evicted
        };
        let store = async {
            if let Some(key) = evicted {
                drop(self.node.checkpoint(key, None).await);
            }
            self.node.checkpoint(key, Some(value)).await.await
        };
        timeout(CHECKPOINT_PATIENCE, store).await.ok();
    }
}
