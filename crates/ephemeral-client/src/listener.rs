//! Following an account's signals, across the ends of subscriptions and the restarts of routers.

use std::{collections::BTreeSet, fs::File, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use jiff::Timestamp;
use switchyard_client::{Events, Failure};
use switchyard_ephemeral_protocol::{Code, DeliveryAuthority, Fault, Frame, Sha, Signal, Time};
use tokio::time::{Instant, sleep_until};

use crate::{
    Device, Discard, Received,
    recipient::{open, signer},
    station::code_of,
};

/// How long before a subscription's end the next is opened, so that nothing falls between them.
const OVERLAP: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub enum Heard {
    /// It has passed every check, and is on record as seen.
    Signal(Box<Received>),
    Discarded(Discard),
    /// Signals arrive from now on.
    Listening,
    /// Signals are lost until the next `Listening`.
    Interrupted(anyhow::Error),
}

pub struct Listener {
    device: Device,
    span: Duration,
    stream: Option<Events>,
    /// The one before, until its end.
    ending: Option<Events>,
    subscribe_at: Instant,
    /// Until then, the same signal comes on two streams.
    overlaps_until: Instant,
    /// `None` until a subscription has worked.
    pause: Option<Duration>,
    shown: BTreeSet<(Time, Sha)>,
    _alone: File,
}

async fn line_of(stream: &mut Option<Events>) -> Result<Vec<u8>, Failure> {
    match stream {
        Some(stream) => stream.next_line().await,
        None => std::future::pending().await,
    }
}

impl Device {
    /// Each subscription lasts `span`, of up to ten minutes. A device has one listener, since each signal is shown once.
    pub fn listen(self, span: Duration) -> Result<Listener> {
        let alone = self.folder.open("listener")?;
        alone.try_lock().ok().context("this device has a listener already")?;
        Ok(Listener {
            device: self,
            span,
            stream: None,
            ending: None,
            subscribe_at: Instant::now(),
            overlaps_until: Instant::now(),
            pause: None,
            shown: BTreeSet::new(),
            _alone: alone,
        })
    }
}

impl Listener {
    async fn check(&mut self, signal: &Signal, told: &DeliveryAuthority) -> Result<Received, Discard> {
        let (me, id) = (self.device.me.leaf.account_id.clone(), &signal.scope_ref);
        let sender = signer(&me, signal, told, Timestamp::now())?;
        let attempt = |device: &Device| open(&me, (signal, &sender), device.scope(id)?, Timestamp::now());
        let has_asked = self.device.freshen(id).await.map_err(|_| Fault::Unavailable)?;
        match attempt(&self.device) {
            // The sender may know of a change that this device has not read yet.
            Err(Discard::Refused(_) | Discard::Leaf) if !has_asked => {
                self.device.refresh(id).await.map_err(|_| Fault::Unavailable)?;
                attempt(&self.device)
            }
            outcome => outcome,
        }
    }

    async fn judge(&mut self, envelope: &serde_json::Value, told: &DeliveryAuthority) -> Result<Heard> {
        let checked = match Signal::of(envelope, Code::SchemaViolation) {
            Ok(signal) => self.check(&signal, told).await,
            Err(_) => Err(Discard::Malformed),
        };
        let received = match checked {
            Ok(received) => received,
            Err(discard) => return Ok(Heard::Discarded(discard)),
        };
        while self.shown.first().is_some_and(|(until, _)| until.get() < Timestamp::now()) {
            self.shown.pop_first();
        }
        let Received { scope, sender, device, expires_at, digest, sequence, .. } = &received;
        let mark = (*expires_at, digest.clone());
        Ok(if self.shown.contains(&mark) {
            Heard::Discarded(Discard::Replay)
        } else if self.device.folder.raise(&format!("heard {scope} {sender} {device}"), |_| *sequence)?.is_none() {
            Heard::Discarded(Discard::StaleSequence)
        } else {
            self.shown.insert(mark);
            Heard::Signal(Box::new(received))
        })
    }

    async fn subscribe(&mut self) -> Result<Option<Heard>> {
        let (now, overlap) = (Instant::now(), OVERLAP.min(self.span / 2));
        match (self.device.station.subscribe(&self.device.me, self.span).await, self.pause) {
            (Ok(stream), _) => {
                // The older stream has ended already, so signals may have been missed.
                let is_late = Instant::now() > self.subscribe_at + overlap;
                self.ending = self.stream.replace(stream);
                (self.subscribe_at, self.pause) = (now + self.span - overlap, Some(FIRST_PAUSE));
                self.overlaps_until = self.ending.as_ref().map_or(now, |_| now + overlap + OVERLAP);
                Ok((self.ending.is_none() || is_late).then_some(Heard::Listening))
            }
            (Err(error), Some(pause)) if code_of(&error) != Some(Code::SignatureInvalid.as_str()) => {
                (self.subscribe_at, self.pause) = (Instant::now() + pause, Some(LONGEST_PAUSE.min(pause * 2)));
                Ok(None)
            }
            (Err(error), _) => Err(error),
        }
    }

    fn interrupted(&mut self, wait: Duration, why: anyhow::Error) -> Heard {
        (self.stream, self.subscribe_at) = (None, Instant::now() + wait);
        Heard::Interrupted(why)
    }

    /// It fails if the first subscription does, if the device is no longer authorised, or if its folder cannot be written.
    pub async fn next(&mut self) -> Result<Heard> {
        loop {
            let (line, is_ending) = tokio::select! {
                // The older stream has the earlier signals.
                biased;
                () = sleep_until(self.subscribe_at) => match self.subscribe().await? {
                    Some(heard) => return Ok(heard),
                    None => continue,
                },
                line = line_of(&mut self.ending) => (line, true),
                line = line_of(&mut self.stream) => (line, false),
            };
            match line.map(|line| Frame::parse(&line)) {
                Ok(Some(Frame::Heartbeat)) => {}
                Ok(None) => return Ok(Heard::Discarded(Discard::Malformed)),
                Ok(Some(Frame::Unauthorized { .. })) => {
                    // The station's refusal of another subscription has the cause that callers act on.
                    self.device.station.subscribe(&self.device.me, self.span).await?;
                    bail!("the station has ended this device's subscription as unauthorised");
                }
                Ok(Some(Frame::Signal { envelope, delivery_authority })) => {
                    match self.judge(&envelope, &delivery_authority).await? {
                        Heard::Discarded(Discard::Replay) if Instant::now() < self.overlaps_until => {}
                        heard => return Ok(heard),
                    }
                }
                Ok(Some(Frame::Drain { .. })) | Err(_) if is_ending => self.ending = None,
                Ok(Some(Frame::Drain { reconnect_after_ms, reason })) => {
                    let why = anyhow!("the station has ended the stream: {}", reason.unwrap_or_default());
                    return Ok(self.interrupted(reconnect_after_ms.map_or(FIRST_PAUSE, Duration::from_millis), why));
                }
                Err(failure) => return Ok(self.interrupted(FIRST_PAUSE, anyhow!("the stream has broken: {failure}"))),
            }
        }
    }
}
