//! Devices that listen at this router. One that falls behind is let go, and nothing is kept for it.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use jiff::Timestamp;
use switchyard_engine::lock;
use switchyard_ephemeral_protocol::{
    AccountId, Code, DeliveryAuthority, Fault, Frame, Refusal, SenderKey, Signal, SubscribeQuery,
};
use tokio::time::{Instant, sleep_until, timeout};

use crate::{
    DeviceCaller, Relay,
    books::NEWS,
    metrics::{Metrics, Stage},
    queue::Queue,
    view::{View, Wanted},
};

/// It leaves a quarter of the public listener's connections to others.
const MAX_SUBSCRIBERS: usize = 768;
const MAX_PER_DEVICE: usize = 4;
/// Twice the largest relay request. Subscribers share the signals that they wait for.
const MAX_BEHIND_BYTES: usize = 2 << 20;
const BYTES_PER_WRITE: usize = 32 << 10;
const LONGEST_MS: u64 = 600_000;
const CONFIRM_INTERVAL: Duration = Duration::from_secs(5);

pub(crate) struct Subscriber {
    pub(crate) caller: DeviceCaller,
    queue: Queue<(Arc<Signal>, Arc<SenderKey>)>,
    last_line: OnceLock<String>,
}

impl Subscriber {
    fn end(&self, frame: Frame) {
        self.last_line.get_or_init(|| frame.line());
        self.queue.wake();
    }

    fn drain(&self, reason: &str) {
        self.end(Frame::Drain { reconnect_after_ms: None, reason: Some(reason.to_owned()) });
    }

    /// Ends the subscription if it is not.
    pub(crate) fn is_authorized_in(&self, view: &View, metrics: &Metrics) -> bool {
        let is_authorized = view.device(&self.caller.account, &self.caller.device).is_ok();
        if !is_authorized {
            metrics.drop(Stage::Delivery, Fault::Device, self.queue.clear());
            self.end(Frame::Unauthorized { reason: None });
        }
        is_authorized
    }

    pub(crate) fn offer(&self, signal: &Arc<Signal>, key: &Arc<SenderKey>, metrics: &Metrics) {
        if self.last_line.get().is_none()
            && self.queue.push((signal.clone(), key.clone()), signal.text().len()).is_err()
        {
            metrics.drop(Stage::Delivery, Fault::QueueFull, self.queue.clear() + 1);
            metrics.slow_subscribers.inc();
            self.drain("too slow");
        }
    }
}

type ByAccount = HashMap<AccountId, Vec<Arc<Subscriber>>>;

/// With their number.
#[derive(Default)]
pub(crate) struct Subscribers(Mutex<(ByAccount, usize)>);

impl Subscribers {
    pub(crate) fn count(&self) -> usize {
        lock(&self.0).1
    }

    pub(crate) fn of<'a>(&self, accounts: impl Iterator<Item = &'a AccountId>) -> Vec<Arc<Subscriber>> {
        let (by_account, _) = &*lock(&self.0);
        accounts.filter_map(|account| by_account.get(account)).flatten().cloned().collect()
    }

    fn all(&self) -> Vec<Arc<Subscriber>> {
        lock(&self.0).0.values().flatten().cloned().collect()
    }

    /// A device's oldest makes way, since it is most likely a connection that died in silence.
    fn add(&self, subscriber: &Arc<Subscriber>) -> bool {
        let (by_account, count) = &mut *lock(&self.0);
        if *count == MAX_SUBSCRIBERS {
            return false;
        }
        let others = by_account.entry(subscriber.caller.account.clone()).or_default();
        let is_its = |other: &&Arc<Subscriber>| other.caller == subscriber.caller && other.last_line.get().is_none();
        others.iter().filter(is_its).rev().skip(MAX_PER_DEVICE - 1).for_each(|oldest| oldest.drain("replaced"));
        others.push(subscriber.clone());
        *count += 1;
        true
    }

    fn remove(&self, subscriber: &Arc<Subscriber>) {
        let (by_account, count) = &mut *lock(&self.0);
        let mut others = by_account.remove(&subscriber.caller.account).unwrap_or_default();
        others.retain(|other| !Arc::ptr_eq(other, subscriber));
        by_account.extend((!others.is_empty()).then(|| (subscriber.caller.account.clone(), others)));
        *count -= 1;
    }
}

/// The lines of one stream.
pub struct Subscription {
    relay: Relay,
    subscriber: Arc<Subscriber>,
    heartbeat: Duration,
    /// `None` until the first.
    next_heartbeat: Option<Instant>,
    ends_at: Instant,
    has_ended: bool,
}

impl Relay {
    pub fn subscribe(&self, caller: DeviceCaller, query: &SubscribeQuery) -> Result<Subscription, Refusal> {
        let span = |name: &str, given: Option<u64>, usual, least| match given.unwrap_or(usual) {
            millis if (least..=LONGEST_MS).contains(&millis) => Ok(Duration::from_millis(millis)),
            _ => Err(Code::ParamInvalid.because(format!("{name} must be from {least} to {LONGEST_MS}"))),
        };
        let ends_at = Instant::now() + span("max_duration_ms", query.max_duration_ms, 30_000, 1)?;
        let heartbeat = span("heartbeat_ms", query.heartbeat_ms, 15_000, 100)?;
        if let Some(obstacle) = self.obstacles().pop() {
            return Err(Code::RailUnavailable.because(obstacle));
        }
        let subscriber =
            Arc::new(Subscriber { caller, queue: Queue::new(MAX_BEHIND_BYTES), last_line: OnceLock::new() });
        if !self.subscribers.add(&subscriber) {
            return Err(Code::RailUnavailable.because(format!("this router has its {MAX_SUBSCRIBERS} subscribers")));
        }
        self.metrics.subscribers.inc();
        Ok(Subscription { relay: self.clone(), subscriber, heartbeat, next_heartbeat: None, ends_at, has_ended: false })
    }
}

impl Subscription {
    fn waiting_lines(&self) -> Option<String> {
        let (mut due, now) = (self.subscriber.queue.take(BYTES_PER_WRITE, |_, _| true), Timestamp::now());
        let expired = due.extract_if(.., |(signal, _)| signal.expires_at.get() <= now).count();
        if expired > 0 {
            self.relay.metrics.drop(Stage::Delivery, Fault::Expired, expired);
        } else if due.is_empty() {
            return None;
        }
        self.relay.metrics.pass(Stage::Delivery, due.len());
        let line = |(signal, key): &(Arc<Signal>, Arc<SenderKey>)| {
            let recipient_account_id = self.subscriber.caller.account.clone();
            Frame::signal_line(signal, &DeliveryAuthority { recipient_account_id, key: SenderKey::clone(key) })
        };
        Some(due.iter().map(line).collect())
    }

    /// Whole lines, or `None` at the end.
    pub async fn next(&mut self) -> Option<String> {
        while let Some(due) = self.next_heartbeat.filter(|due| Instant::now() < *due) {
            if self.has_ended {
                return None;
            } else if self.ends_at <= Instant::now() {
                self.subscriber.drain("max_duration_ms");
            }
            if let Some(lines) = self.waiting_lines() {
                return Some(lines);
            } else if let Some(last) = self.subscriber.last_line.get() {
                self.has_ended = true;
                return Some(last.clone());
            }
            tokio::select! {
                () = self.subscriber.queue.woken() => {}
                () = sleep_until(due.min(self.ends_at)) => {}
                () = self.relay.engine.draining() => self.subscriber.drain("this router is stopping"),
            }
        }
        self.next_heartbeat = Some(Instant::now() + self.heartbeat);
        (!self.has_ended).then(|| Frame::Heartbeat.line())
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.relay.subscribers.remove(&self.subscriber);
        self.relay.metrics.subscribers.dec();
    }
}

/// Ends the subscriptions of revoked devices though no signal comes, and all that this router can no longer serve.
pub(crate) async fn dismiss_the_unauthorized(relay: Relay) {
    let doorbell = relay.engine.doorbell(NEWS);
    loop {
        let rung = doorbell.notified();
        let all = relay.subscribers.all();
        if relay.terms().is_err() || !relay.engine.can_scatter() {
            all.iter().for_each(|subscriber| subscriber.drain("this router cannot relay"));
        } else if !all.is_empty()
            && let Ok(view) = relay.view(Wanted::default().accounts(all.iter().map(|it| &it.caller.account))).await
        {
            all.iter().for_each(|subscriber| _ = subscriber.is_authorized_in(&view, &relay.metrics));
        }
        drop(all);
        lock(&relay.seen).forget(Timestamp::now());
        lock(&relay.rates).forget(std::time::Instant::now());
        relay.once(|_| Some(())).await;
        let _or_it_is_time = timeout(CONFIRM_INTERVAL, rung).await;
    }
}
