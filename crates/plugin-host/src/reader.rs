//! The half of a connection that reads: messages, results and reports.

use std::{collections::HashSet, time::Duration};

use futures_util::{FutureExt, StreamExt};
use jiff::Timestamp;
use switchyard_api::Receipt;
use switchyard_engine::{Incoming, Item, LaneHandle, Prepared, Refused};
use switchyard_model::{Endpoint, MessageId, Refusal};
use switchyard_plugin_protocol::{
    Ack, Cursor, FrameError, Inbound, MAX_CHECKPOINT_KEY_BYTES, MAX_CHECKPOINT_VALUE_BYTES, MAX_CHECKPOINTS,
    PluginFrame,
};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until, timeout, timeout_at},
};

use crate::{
    allowance::Cost,
    connection::{Ending, Session},
    handshake::Frames,
    inflow::{Entry, Inflow},
    lock, translate,
};

/// Frames that go to the committer together, if that many have already arrived.
const FRAMES_PER_TURN: usize = 512;
/// A plugin with a lease answers one every few seconds.
const LEASE_SILENCE: Duration = Duration::from_secs(30);
const PING_SILENCE: Duration = Duration::from_secs(90);
/// A v1 plugin's results queue behind the messages that a full node holds back, and only results can empty the node.
/// While one is due and none comes, this many messages are dead-lettered this often to get at it.
const OVERFLOW_MESSAGES: usize = 64;
const OVERFLOW_INTERVAL: Duration = Duration::from_millis(250);
/// Nothing else is read while a reply's subject is looked up.
const LOOKUP_DEADLINE: Duration = Duration::from_secs(2);
/// Once a connection is over, what is already on its way is still read, for this long and up to this much.
pub(crate) const LAST_WORDS_TIME: Duration = Duration::from_secs(1);
const LAST_WORDS_FRAMES: usize = 8192;
const LAST_WORDS_BYTES: usize = 16 << 20;

pub(crate) struct Reader<'a> {
    session: &'a Session,
    frames: Frames,
    inflow: &'a mut Inflow,
    acks: mpsc::Sender<Vec<Ack>>,
    answers_pings: bool,
    /// When a result last came, or messages were last given up to get at one.
    unblocked_at: Instant,
    /// Each kind of warning is logged once for a connection.
    warned_of: HashSet<&'static str>,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(
        session: &'a Session,
        frames: Frames,
        inflow: &'a mut Inflow,
        acks: mpsc::Sender<Vec<Ack>>,
    ) -> Self {
        Self {
            session,
            frames,
            inflow,
            acks,
            answers_pings: false,
            unblocked_at: Instant::now(),
            warned_of: HashSet::new(),
        }
    }

    /// Dropping this could lose the frame in hand. Cancel `Session::closing` instead.
    pub(crate) async fn run(mut self) -> Ending {
        let ending = match self.serve().await {
            Err(ending) => ending,
            Ok(()) => {
                self.take_last_words().await;
                Ending::Closed
            }
        };
        self.inflow.submit().await;
        ending
    }

    async fn serve(&mut self) -> Result<(), Ending> {
        let (session, acks) = (self.session, self.acks.clone());
        let mut heard_at = Instant::now();
        loop {
            // Made first, so that a measurement that `submit` asks for cannot be missed.
            let room_measured = session.engine.room_measured();
            self.inflow.submit().await;
            if let Some(error) = self.inflow.failure() {
                return Err(Ending::Fault(format!("cannot store its messages: {error}")));
            }
            if !session.agreed.ack {
                self.inflow.take_acks();
            }
            let is_reading = !self.inflow.is_overdrawn();
            let patience = self.patience().filter(|_| is_reading);
            let (is_committing, has_acks) = (self.inflow.is_committing(), self.inflow.has_acks());
            let waits_for_room = self.inflow.waits_for_room();
            let is_blocked = !session.agreed.ack && !is_reading && waits_for_room;
            tokio::select! {
                biased;
                () = session.closing.cancelled() => return Ok(()),
                () = self.inflow.committed(), if is_committing => {}
                // Never awaited alone: a plugin that is busy writing must not keep the node from reading.
                Ok(permit) = acks.reserve(), if has_acks => permit.send(self.inflow.take_acks()),
                frame = self.frames.next(), if is_reading => {
                    self.take_turn(frame).await?;
                    heard_at = Instant::now();
                }
                () = sleep_until(self.unblocked_at + OVERFLOW_INTERVAL), if is_blocked => self.unblock().await,
                () = room_measured, if waits_for_room => {}
                () = sleep_until(heard_at + patience.unwrap_or_default()), if patience.is_some() => {
                    return Err(Ending::Fault(format!("no frame came for {} s", heard_at.elapsed().as_secs())));
                }
            }
            if !is_reading {
                heard_at = Instant::now();
            }
        }
    }

    async fn unblock(&mut self) {
        let Session { engine, adapter, lane, .. } = self.session;
        self.unblocked_at = Instant::now();
        if lane.get().is_some_and(LaneHandle::awaits_answers) && engine.has_disk_room() {
            self.inflow.overflow(OVERFLOW_MESSAGES).await;
            if self.warned_of.insert("overflow") {
                let why = "the node is full, and the plugin's results are stuck behind its messages";
                tracing::warn!(adapter = &**adapter, "dead-lettering some as QUEUE_FULL: {why}");
            }
        }
    }

    /// How long the plugin may stay silent. Some v1 plugins ignore pings, so one must have answered before.
    fn patience(&self) -> Option<Duration> {
        if self.session.agreed.lease {
            return Some(LEASE_SILENCE);
        }
        (self.answers_pings && self.session.is_pinged()).then_some(PING_SILENCE)
    }

    async fn take_turn(&mut self, first: Option<Result<PluginFrame, FrameError>>) -> Result<(), Ending> {
        self.take(first.ok_or(Ending::Closed)??).await;
        for _ in 1..FRAMES_PER_TURN {
            if self.inflow.is_overdrawn() {
                break;
            }
            let Some(frame) = self.frames.next().now_or_never() else { break };
            self.take(frame.ok_or(Ending::Closed)??).await;
        }
        Ok(())
    }

    /// A result that is left unread means a second transmission, and a v1 plugin's message would be lost.
    async fn take_last_words(&mut self) {
        let (deadline, mut bytes) = (Instant::now() + LAST_WORDS_TIME, 0);
        for _ in 0..LAST_WORDS_FRAMES {
            let Ok(Some(Ok(frame))) = timeout_at(deadline, self.frames.next()).await else { return };
            match &frame {
                PluginFrame::Inbound(_) | PluginFrame::Checkpoint { .. } if self.session.agreed.ack => continue,
                PluginFrame::Inbound(inbound) => bytes += inbound.credit_bytes(),
                _ => {}
            }
            self.take(frame).await;
            if bytes >= LAST_WORDS_BYTES {
                return;
            }
        }
    }

    async fn take(&mut self, frame: PluginFrame) {
        let session = self.session;
        match frame {
            PluginFrame::Inbound(inbound) => self.take_inbound(*inbound).await,
            PluginFrame::DeliveryResult(result) => {
                self.unblocked_at = Instant::now();
                session.answered.notify_waiters();
                if let Some(lane) = session.lane.get() {
                    lane.answer(translate::answer(result)).await;
                }
            }
            PluginFrame::Checkpoint { seq, key, value } if session.agreed.ack => {
                let (checkpoint, refusal) = match self.checkpoint(&key, value.as_deref()) {
                    Ok(item) => (Some(item), None),
                    Err(detail) => (None, Some(Receipt::Refused { id: None, reason: Refusal::Malformed, detail })),
                };
                let entry = Entry { seq: Some(seq), message: None, refusal, checkpoint };
                self.inflow.push(entry, Cost { bytes: 0, emergency: false });
            }
            PluginFrame::Health(report) if session.agreed.health => session.update(|p| p.take_health(report)),
            PluginFrame::Gauges { gauges } => session.update(|profile| profile.take_gauges(gauges, Timestamp::now())),
            PluginFrame::Pong => self.answers_pings = true,
            PluginFrame::Drain if session.agreed.lease => session.draining.cancel(),
            _ => {}
        }
    }

    async fn take_inbound(&mut self, mut inbound: Inbound) {
        let cost = Cost { bytes: inbound.credit_bytes() as u64, emergency: inbound.is_emergency() };
        let (seq, checkpoint) = (inbound.seq, inbound.cursor.take().and_then(|cursor| self.cursor(&cursor)));
        let (message, refusal) = match self.prepare(inbound).await {
            Ok(message) => (Some(message), None),
            Err(refused) => {
                if self.warned_of.insert(refused.reason().as_str()) {
                    tracing::warn!(
                        adapter = &*self.session.adapter,
                        "refused a message, and only counts more like it: {refused}"
                    );
                }
                (None, Some(refused.into()))
            }
        };
        self.inflow.push(Entry { seq, message, refusal, checkpoint }, cost);
    }

    async fn prepare(&mut self, mut inbound: Inbound) -> Result<Prepared, Refused> {
        let Session { engine, adapter, echoes, .. } = self.session;
        let source = Endpoint::new(adapter, &inbound.endpoint);
        let source = source.map_err(|error| engine.refuse(adapter, Refusal::Malformed, error.to_string()))?;
        let (answered, its_sender) = (inbound.reply_to_native.take(), inbound.reply_to_sender.take());
        let has_trail = inbound.trail.is_some();
        let mut incoming = translate::incoming(source, inbound);
        if !has_trail {
            let Incoming { source, sender, body, attachments, .. } = &incoming;
            let echo = lock(echoes).returned(source, sender, body, attachments, std::time::Instant::now());
            incoming.trail = echo.unwrap_or_default();
        }
        if let Some(id) = answered.filter(|_| incoming.reply_to.is_none()) {
            let sender = its_sender.as_deref().unwrap_or(&incoming.sender);
            incoming.reply_to = self.message_known_as(&incoming.source, sender, &id).await;
        }
        engine.prepare(incoming)
    }

    /// A reply whose subject cannot be found travels as an ordinary message.
    async fn message_known_as(&mut self, endpoint: &Endpoint, sender: &str, id: &str) -> Option<MessageId> {
        let engine = &self.session.engine;
        self.inflow.submit().await;
        let lookup = async {
            if let Some(known) = engine.message_known_as(endpoint, sender, id).await.ok()? {
                return Some(known);
            }
            // It may answer a message that came just before it, and is not yet stored.
            self.inflow.catch_up().await.then_some(())?;
            engine.message_known_as(endpoint, sender, id).await.ok()?
        };
        timeout(LOOKUP_DEADLINE, lookup).await.ok()?
    }

    fn cursor(&mut self, Cursor { key, value }: &Cursor) -> Option<Item> {
        let outcome = self.checkpoint(key, Some(value));
        if let Err(why) = &outcome
            && self.session.lane.get().is_some()
            && self.warned_of.insert("cursor")
        {
            tracing::warn!(adapter = &*self.session.adapter, "a message is kept without its cursor: {why}");
        }
        outcome.ok()
    }

    fn checkpoint(&self, key: &str, value: Option<&str>) -> Result<Item, String> {
        let Session { engine, adapter, agreed, lane, checkpoint_keys, .. } = self.session;
        let mut keys = lock(checkpoint_keys);
        if !agreed.checkpoints {
            return Err("the checkpoints extension was not agreed".to_owned());
        } else if lane.get().is_none() {
            return Err("only the connection that holds the lane may store a checkpoint".to_owned());
        } else if key.len() > MAX_CHECKPOINT_KEY_BYTES {
            return Err(format!("a checkpoint's key may have at most {MAX_CHECKPOINT_KEY_BYTES} bytes"));
        }
        match value {
            None => drop(keys.remove(key)),
            Some(value) if value.len() > MAX_CHECKPOINT_VALUE_BYTES => {
                return Err(format!("a checkpoint's value may have at most {MAX_CHECKPOINT_VALUE_BYTES} bytes"));
            }
            Some(_) if keys.contains(key) => {}
            Some(_) if keys.len() >= MAX_CHECKPOINTS => {
                return Err(format!("an adapter may have at most {MAX_CHECKPOINTS} checkpoints"));
            }
            Some(_) => drop(keys.insert(key.to_owned())),
        }
        Ok(engine.checkpoint(adapter, key, value))
    }
}
