//! Transmitting. The radio has no flow control and never retries, so both are done here.

use std::{collections::VecDeque, time::Duration};

use jiff::Timestamp;
use switchyard_radio::{Job, Outbox};
use switchyard_sdk::{Delivery, Node, Outcome};
use tokio::time::{Instant, timeout};

use crate::{
    air::{ATTEMPTS, Air},
    config::Settings,
    frames::{AckCode, Command, Prefix, Reply},
    radio::{Radio, Result},
};

/// The checkpoint with the latest [`Stamps`].
pub(crate) const STAMPS: &str = "stamps";
const REMEMBERED_STAMPS: usize = 32;
/// A node that stays full has no room for checkpoints either, and only sending empties it.
const CHECKPOINT_PATIENCE: Duration = Duration::from_secs(1);
/// Added to twice a packet's own time, which leaves the repeaters theirs.
const PAUSE: Duration = Duration::from_secs(1);
/// Three of the longest are within the node's patience.
const ACK_TIMEOUTS_MS: (u32, u32) = (1000, 18_000);
const BUSY_PAUSE: Duration = Duration::from_secs(10);
const NOT_FOUND: u8 = 2;
const TABLE_FULL: u8 = 3;

/// The time that each recent send was given. Receivers drop a packet with the time and the text of one that they have had,
/// so a repeat keeps its time and no other message shares it.
#[derive(Default)]
pub(crate) struct Stamps(VecDeque<(i64, u32)>);

impl Stamps {
    pub(crate) fn restore(saved: &str) -> Self {
        Self(serde_json::from_str(saved).unwrap_or_default())
    }

    async fn of(&mut self, corr: i64, node: &Node) -> u32 {
        if let Some((_, time)) = self.0.iter().find(|(known, _)| *known == corr) {
            return *time;
        }
        let time =
            (Timestamp::now().as_second() as u32).max(self.0.back().map_or(0, |(_, last)| last.saturating_add(1)));
        self.0.drain(..(self.0.len() + 1).saturating_sub(REMEMBERED_STAMPS));
        self.0.push_back((corr, time));
        // Its commit is not awaited: on a full node it comes only after this message has gone.
        timeout(CHECKPOINT_PATIENCE, node.checkpoint(STAMPS, Some(serde_json::json!(self.0).to_string()))).await.ok();
        time
    }
}

#[derive(Clone, Copy)]
enum To {
    Channel(u8),
    Contact(Prefix),
}

pub(crate) struct Sending {
    to: To,
    /// One for each attempt so far, and any of them counts.
    acks: Vec<AckCode>,
}

pub(crate) struct Sender {
    pub(crate) outbox: Outbox<Sending>,
    pub(crate) free_at: Instant,
    stamps: Stamps,
}

fn addressee(delivery: &Delivery, settings: &Settings) -> Option<To> {
    match delivery.direct_to() {
        Some(key) => hex::decode(key).ok()?.first_chunk().copied().map(To::Contact),
        None => settings.channels.get(&delivery.endpoint).copied().map(To::Channel),
    }
}

impl Sender {
    pub(crate) fn new(stamps: Stamps) -> Self {
        Self { outbox: Outbox::default(), free_at: Instant::now(), stamps }
    }

    pub(crate) fn take(&mut self, delivery: Delivery, settings: &Settings) {
        let Some(to) = addressee(&delivery, settings) else {
            let detail = "it is neither a configured channel nor dm/ and the start of a contact's key";
            return delivery.finish(Outcome::rejected("DESTINATION_UNKNOWN", detail).on_air(Duration::ZERO));
        };
        self.outbox.push(delivery, Sending { to, acks: Vec::new() });
    }

    pub(crate) fn acknowledged(&mut self, code: AckCode) {
        if let Some(index) = self.outbox.position(|job| job.state.acks.contains(&code)) {
            self.outbox.finish(index, &Outcome::destination_acknowledged());
        }
    }

    /// Transmits a job that is due, or ends it.
    pub(crate) async fn attend(&mut self, index: usize, radio: &mut Radio, air: Air, node: &Node) -> Result<()> {
        let Some(job) = self.outbox.get_mut(index) else { return Ok(()) };
        let (text, before) = (job.delivery.body.replace('\0', ""), job.used);
        let outcome =
            if !job.state.acks.is_empty() && (job.state.acks.len() >= ATTEMPTS.into() || job.delivery.has_expired()) {
                // Only its acknowledgements may have been lost.
                Some(Outcome::sent())
            } else if job.delivery.has_expired() {
                Some(Outcome::rejected("TTL_EXPIRED", "it expired while it waited for the radio"))
            } else if text.len() > air.max_text_bytes() {
                Some(Outcome::rejected("PAYLOAD_TOO_LARGE", "the radio would cut it"))
            } else if text.is_empty() {
                Some(Outcome::rejected("UNSUPPORTED_CAPABILITY", "it has no text"))
            } else {
                let time = self.stamps.of(job.delivery.corr, node).await;
                match job.state.to {
                    To::Channel(slot) => Some(to_channel(job, slot, time, &text, radio, air).await?),
                    To::Contact(prefix) => to_contact(job, prefix, time, &text, radio, air).await?,
                }
            };
        if job.used > before {
            self.free_at = Instant::now() + 2 * (job.used - before) + PAUSE;
        }
        outcome.iter().for_each(|outcome| self.outbox.finish(index, outcome));
        Ok(())
    }
}

fn busy() -> Outcome {
    Outcome::unavailable("the radio's queue is full; it will be tried again later").after(BUSY_PAUSE)
}

async fn to_channel(
    job: &mut Job<Sending>,
    index: u8,
    time: u32,
    text: &str,
    radio: &mut Radio,
    air: Air,
) -> Result<Outcome> {
    if !radio.channel_keys.contains_key(&index) {
        return Ok(Outcome::retry("the radio has no channel in that slot"));
    }
    Ok(match radio.ask(Command::SendToChannel { index, time, text }).await? {
        // The slot is known to be there, and a full queue gives the same error.
        Reply::Error(NOT_FOUND | TABLE_FULL) => busy(),
        Reply::Error(_) => Outcome::retry("the radio refused it"),
        _ => {
            job.used += air.to_channel(text.len());
            Outcome::sent()
        }
    })
}

/// `None` while its acknowledgement may still come.
async fn to_contact(
    job: &mut Job<Sending>,
    to: Prefix,
    time: u32,
    text: &str,
    radio: &mut Radio,
    air: Air,
) -> Result<Option<Outcome>> {
    let attempt = job.state.acks.len() as u8;
    // The path may be what fails, so the last attempt floods.
    if let Some(key) = radio.contact(&to).copied().filter(|_| attempt + 1 == ATTEMPTS) {
        radio.ask(Command::ResetPath(key)).await?;
    }
    Ok(match radio.ask(Command::SendDirect { attempt, time, to, text }).await? {
        Reply::Sent { is_flooded, ack, timeout_ms } => {
            job.used += air.direct(text.len(), is_flooded);
            job.due =
                Instant::now() + Duration::from_millis(timeout_ms.clamp(ACK_TIMEOUTS_MS.0, ACK_TIMEOUTS_MS.1).into());
            job.state.acks.push(ack);
            None
        }
        _ if attempt > 0 => Some(Outcome::sent()),
        Reply::Error(TABLE_FULL) => Some(busy()),
        Reply::Error(NOT_FOUND) => Some(Outcome::retry("the radio has no such contact; it needs their advert")),
        _ => Some(Outcome::retry("the radio refused it")),
    })
}
