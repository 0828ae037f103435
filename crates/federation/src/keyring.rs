//! The keys that open what is sealed to this node. A replaced key is kept for as long as anything can be sealed to it.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use switchyard_api::SealingKeys;
use switchyard_engine::{Error, Result, is_unset};
use switchyard_federation_protocol::{Card, OpeningKey, Reach, SealingKey};
use switchyard_model::limits::MAX_FEDERATED_TTL;
use switchyard_routing::{RouteEntry, after};
use tokio::{sync::Mutex, time::Instant};

use crate::{
    Federation, Node,
    records::{self, Kept},
};

const DAY: Duration = Duration::from_secs(86_400);
const ROTATED_AFTER: Duration = DAY.saturating_mul(30);
/// So long an origin can go on sealing while this node is away.
const CARD_LIFE: Duration = DAY.saturating_mul(60);
const RETAINED_FOR: Duration = CARD_LIFE.saturating_add(MAX_FEDERATED_TTL).saturating_add(DAY);
const MAX_RETAINED: usize = 256;
/// Another router's rotation is followed within this.
const TRUSTED_FOR: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
struct Seed {
    seed: [u8; 32],
    /// Which is also when the one before it was replaced.
    made_at: Timestamp,
}

/// The newest first.
#[derive(Default, Serialize, Deserialize)]
struct Seeds(Vec<Seed>);

impl Kept for Seeds {
    const KIND: &'static str = "sealing keys";
}

impl Seeds {
    fn is_due(&self, now: Timestamp) -> bool {
        self.0.first().is_none_or(|newest| after(newest.made_at, ROTATED_AFTER) <= now)
    }

    fn rotated(mut self, now: Timestamp) -> Result<Self> {
        self.0.iter_mut().filter(|seed| is_unset(seed.made_at)).for_each(|seed| seed.made_at = now);
        let replaced_lately = self.0.iter().take_while(|seed| after(seed.made_at, RETAINED_FOR) > now).count();
        self.0.truncate(replaced_lately + 1);
        if self.0.len() > MAX_RETAINED {
            return Err(Error::Conflict(format!(
                "{MAX_RETAINED} replaced keys may still be needed; rotate less often"
            )));
        }
        self.0.insert(0, Seed { seed: rand::random(), made_at: now });
        Ok(self)
    }
}

struct Key {
    seed: [u8; 32],
    id: u64,
    public: SealingKey,
    opening: Arc<OpeningKey>,
}

#[derive(Default)]
struct Loaded {
    seeds: Seeds,
    keys: Vec<Key>,
    at: Option<Instant>,
}

impl Loaded {
    fn take(&mut self, seeds: Seeds) {
        let mut known = std::mem::take(&mut self.keys);
        let expand = |&Seed { seed, .. }: &Seed| {
            known.iter().position(|key| key.seed == seed).map(|index| known.swap_remove(index)).unwrap_or_else(|| {
                let opening = Arc::new(OpeningKey::from_seed(seed));
                Key { seed, id: opening.public().id(), public: opening.public(), opening }
            })
        };
        *self = Self { keys: seeds.0.iter().map(expand).collect(), seeds, at: Some(Instant::now()) };
    }

    fn find(&self, id: u64) -> Option<Arc<OpeningKey>> {
        self.keys.iter().find(|key| key.id == id).map(|key| key.opening.clone())
    }
}

#[derive(Default)]
pub(crate) struct Keyring(Mutex<Loaded>);

impl Node {
    pub(crate) async fn opening_key(&self, id: u64) -> Result<Option<Arc<OpeningKey>>> {
        let mut loaded = self.keyring.0.lock().await;
        if loaded.find(id).is_none() {
            loaded.take(records::get(&self.engine, b"").await?.unwrap_or_default());
        }
        Ok(loaded.find(id))
    }

    async fn sealing_key(&self, now: Timestamp) -> Result<SealingKey> {
        let mut loaded = self.keyring.0.lock().await;
        if loaded.at.is_none_or(|at| at.elapsed() > TRUSTED_FOR) {
            loaded.take(records::get(&self.engine, b"").await?.unwrap_or_default());
        }
        if loaded.seeds.is_due(now) {
            let if_still_due = |seeds: Option<Seeds>| match seeds.unwrap_or_default() {
                seeds if seeds.is_due(now) => seeds.rotated(now),
                seeds => Ok(seeds),
            };
            loaded.take(records::update(&self.engine, b"", if_still_due).await?);
        }
        loaded.keys.first().map(|key| key.public.clone()).ok_or_else(|| Error::Internal("no sealing key".to_owned()))
    }

    /// What this node now tells those that seal into `route`.
    pub(crate) async fn own_card(&self, route: &RouteEntry) -> Result<Card> {
        let (issued_at, outlet) = (self.clock.now().agreed, self.engine.reach_of(&self.engine.served(), route));
        let reach = Reach {
            attachments: outlet.attachments,
            images: outlet.images,
            video: outlet.video,
            max_attachment_bytes: self.engine.max_upload_bytes(),
            max_text_bytes: outlet.max_bytes.map(|bytes| bytes as u64),
        };
        Ok(Card { issued_at, expires_at: after(issued_at, CARD_LIFE), key: self.sealing_key(issued_at).await?, reach })
    }
}

impl Federation {
    pub async fn rotate_sealing_key(&self) -> Result<SealingKeys> {
        let (mut loaded, now) = (self.node.keyring.0.lock().await, self.node.clock.now().agreed);
        let rotate = |seeds: Option<Seeds>| seeds.unwrap_or_default().rotated(now);
        loaded.take(records::update(&self.node.engine, b"", rotate).await?);
        let current = loaded.keys.first().map(|key| format!("{:016x}", key.id)).unwrap_or_default();
        Ok(SealingKeys { current, retained: loaded.keys.len().saturating_sub(1) as u32 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn day(day: u32) -> Timestamp {
        after(Timestamp::constant(1_800_000_000, 0), DAY * day)
    }

    fn after_rotations(times: &[Timestamp]) -> Vec<Timestamp> {
        let seeds = times.iter().fold(Seeds::default(), |seeds, now| seeds.rotated(*now).unwrap());
        seeds.0.iter().map(|seed| seed.made_at).collect()
    }

    #[test]
    fn a_key_is_kept_for_92_days_from_when_it_was_replaced() {
        assert_eq!(after_rotations(&[0, 500, 591].map(day)), [591, 500, 0].map(day));
        assert_eq!(after_rotations(&[0, 500, 592].map(day)), [592, 500].map(day));
    }

    #[test]
    fn setting_the_clock_loses_no_key() {
        assert_eq!(after_rotations(&[Timestamp::UNIX_EPOCH, Timestamp::UNIX_EPOCH, day(0)]).len(), 3);
    }
}
