//! The task that runs a lane. Each round it takes in what has arrived, then makes one write that settles the answers
//! and claims the next sends. Rounds do not overlap, so what it reads from the store and what it is handed never race.

mod answers;
mod radio;

use std::{
    collections::{BTreeSet, HashMap},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use jiff::Timestamp;
use switchyard_api::{AttachmentForm, PluginStatus};
use switchyard_model::{DeliveryId, Endpoint, Reason};
use switchyard_store::{Claimed, Fence, NativeId, ReadSize, Ready, Turn, Verdict};
use tokio::{
    sync::{mpsc, watch},
    time::{Instant, sleep, sleep_until, timeout},
};

use super::{
    Answer, LaneEvent, LaneHandle, Link, Outcome, Sending,
    air::Air,
    flights::{Flight, Flights},
    lease::Lease,
    parts::Parts,
    queue::{EndpointQueue, Load, Window},
};
use crate::{
    Engine, Served,
    budgets::Bill,
    clock::Moment,
    conveyor::Conveyed,
    dispatch::{Dispatched, Stop, Way},
    events::Settlement,
    handoff::{Arrival, Sequences},
};

/// Envelopes that a lane buffers, shared among its busy endpoints; and likewise what one round sends.
const LANE_BYTES: usize = 8 << 20;
const MIN_ENDPOINT_BYTES: usize = 64 << 10;
/// Retries that get a timer. The sweep finds the others.
const RETRY_TIMERS: usize = 256;
const STORE_RETRY_PAUSE: Duration = Duration::from_millis(200);
const CLOSE_DEADLINE: Duration = Duration::from_secs(5);

type StoreResult<T = ()> = switchyard_store::Result<T>;

pub(super) struct Driver {
    engine: Engine,
    name: Arc<str>,
    fence: Fence,
    valid_until: watch::Receiver<Instant>,
    link_changes: watch::Receiver<Link>,
    link: Link,
    answers: mpsc::Receiver<Answer>,
    queues: HashMap<Endpoint, EndpointQueue>,
    sequences: Sequences,
    flights: Flights,
    parts: Parts,
    /// The configuration that the queues' budgets were judged under.
    served: Arc<Served>,
    /// The one that the latest claims were reviewed under.
    reviewed_under: Arc<Served>,
    /// Answered, and not yet committed.
    verdicts: Vec<(DeliveryId, Verdict, Flight)>,
    references: Vec<NativeId>,
    /// The bills of sends that met a backend that was down.
    refunds: Vec<Arc<Bill>>,
    /// Taken from their queues, and not yet sent.
    claiming: Vec<(Endpoint, Ready)>,
    picked: Moment,
    retry_times: BTreeSet<Instant>,
    next_sweep: Instant,
    /// Hand-offs were missed, so no buffer can be trusted.
    missed: bool,
    owed_answers: Arc<AtomicBool>,
    /// While the adapter has tariffs.
    air: Option<Air>,
    report: watch::Sender<PluginStatus>,
}

impl Driver {
    pub(super) fn new(
        engine: Engine,
        name: Arc<str>,
        lease: &Lease,
        handle: &LaneHandle,
        answers: mpsc::Receiver<Answer>,
    ) -> Self {
        let link = handle.link.subscribe();
        let current = link.borrow().clone();
        Self {
            served: engine.served(),
            reviewed_under: engine.served(),
            engine,
            name,
            fence: lease.fence,
            valid_until: lease.watch(),
            link_changes: link,
            link: current,
            answers,
            queues: HashMap::new(),
            sequences: Sequences::default(),
            flights: Flights::default(),
            parts: Parts::default(),
            verdicts: Vec::new(),
            references: Vec::new(),
            refunds: Vec::new(),
            claiming: Vec::new(),
            picked: Moment::now(),
            retry_times: BTreeSet::new(),
            next_sweep: Instant::now(),
            missed: true,
            owed_answers: handle.owed_answers.clone(),
            air: None,
            report: handle.report.clone(),
        }
    }

    /// Returns when the lane's user has gone, or the lease has run out.
    pub(super) async fn run(&mut self, inbox: &mut mpsc::Receiver<Conveyed>, emit: &mpsc::Sender<LaneEvent>) {
        let mut farewells = [LaneEvent::Quiet, LaneEvent::Idle].into_iter().peekable();
        loop {
            let events = match self.round(inbox).await {
                Ok(events) => events,
                Err(error) => {
                    if !error.is_transient() {
                        tracing::error!(adapter = &*self.name, %error, "the lane cannot use the store");
                    }
                    sleep(STORE_RETRY_PAUSE).await;
                    continue;
                }
            };
            // A router that was frozen during the round must not send what its successor may have sent.
            if *self.valid_until.borrow() <= Instant::now() {
                return;
            }
            self.owed_answers.store(!self.flights.is_empty(), Ordering::Relaxed);
            let is_idle = self.flights.is_empty() && self.verdicts.is_empty();
            let is_due = |event: &LaneEvent| self.link.draining && (is_idle || matches!(event, LaneEvent::Quiet));
            let farewells: Vec<_> = std::iter::from_fn(|| farewells.next_if(is_due)).collect();
            for event in events.into_iter().chain(farewells) {
                if emit.send(event).await.is_err() {
                    return;
                }
            }
            if !self.missed && !self.has_work() && self.wait(inbox).await.is_none() {
                return;
            }
        }
    }

    async fn round(&mut self, inbox: &mut mpsc::Receiver<Conveyed>) -> StoreResult<Vec<LaneEvent>> {
        // After a failed write the same one is made again, since it may have committed.
        let (is_repeat, engine) = (!self.claiming.is_empty(), self.engine.clone());
        if !is_repeat {
            self.catch_up(inbox).await?;
            if !self.has_work() {
                return Ok(Vec::new());
            }
        }
        let turn = engine.store.writer_turn().await;
        if !is_repeat {
            self.take_waiting_answers();
            self.take_waiting_handoffs(inbox);
            self.pick();
        }
        let claim: Vec<_> = self.claiming.iter().map(|(_, ready)| ready.id).collect();
        let claimed = self.write(&claim).await?;
        drop(turn);
        if !self.refunds.is_empty() {
            // Taken first: a refund that is lost errs on the side of the limit, and one that is repeated would not.
            engine.refund(&std::mem::take(&mut self.refunds)).await?;
        }
        let mut dispatched = self.dispatch(claimed).await?;
        self.spend_airtime(dispatched.first_mut().and_then(Option::as_mut).map(|(_, called)| called)).await?;

        let mut events = Vec::new();
        if !self.verdicts.is_empty() {
            events.push(LaneEvent::Settled(self.account()));
        }
        let sends = self.launch(dispatched);
        if !sends.is_empty() {
            events.push(LaneEvent::Send(sends));
        }
        Ok(events)
    }

    async fn wait(&mut self, inbox: &mut mpsc::Receiver<Conveyed>) -> Option<()> {
        let now = Instant::now();
        let pauses = self.queues.values().filter_map(|queue| queue.wakes_at(now));
        let look = self.air.as_ref().and_then(|air| air.look_at).filter(|at| *at > now);
        let wake = pauses.chain(look).chain(self.retry_times.first().copied()).fold(self.next_sweep, Instant::min);
        tokio::select! {
            answer = self.answers.recv() => self.take_answer(answer?),
            conveyed = inbox.recv() => self.take_conveyed(conveyed?),
            changed = self.link_changes.changed() => changed.ok()?,
            () = sleep_until(wake) => {}
        }
        Some(())
    }

    fn may_send(&self) -> bool {
        self.link.backend_up && !self.link.draining
    }

    fn has_work(&self) -> bool {
        let (window, now) = (self.window(), Instant::now());
        let is_ready = |queue: &EndpointQueue| match self.air {
            Some(_) => queue.is_behind() || queue.buffered().next().is_some(),
            None => queue.needs_refill(window) || queue.next(window, now).is_some(),
        };
        let is_due = self.air.as_ref().is_some_and(|air| air.is_due(now));
        !self.verdicts.is_empty() || (self.may_send() && (is_due || self.queues.values().any(is_ready)))
    }

    fn window(&self) -> Window {
        // What is only to be enrolled takes no place.
        let size = if self.air.is_some() { usize::MAX / 2 } else { self.link.window };
        Window { size, for_emergencies: self.link.emergency_window }
    }

    fn capacity(&self) -> ReadSize {
        let bytes = (LANE_BYTES / self.queues.len().max(1)).max(MIN_ENDPOINT_BYTES);
        ReadSize { deliveries: (16 * self.link.window).max(256), bytes }
    }

    /// Takes in all that is waiting, and reads from the store what no hand-off brought.
    async fn catch_up(&mut self, inbox: &mut mpsc::Receiver<Conveyed>) -> StoreResult {
        let link = self.link_changes.borrow_and_update().clone();
        if link.backend_up && !self.link.backend_up {
            self.queues.values_mut().for_each(EndpointQueue::resume);
        }
        let is_new_link = std::mem::replace(&mut self.link, link) != self.link;
        let is_reconfigured = !Arc::ptr_eq(&std::mem::replace(&mut self.served, self.engine.served()), &self.served);
        if is_reconfigured {
            self.queues.values_mut().for_each(EndpointQueue::stop_saving);
        }
        if let Some(air) = self.air.as_mut().filter(|_| is_new_link || is_reconfigured) {
            air.blocked = None;
            air.look_now();
        }
        self.follow_tariffs().await?;
        self.take_waiting_answers();
        self.take_waiting_handoffs(inbox);
        let now = Instant::now();
        if self.missed || self.next_sweep <= now || self.retry_times.first().is_some_and(|&due| due <= now) {
            self.sweep(inbox).await?;
        }
        if self.may_pick() {
            self.refill().await?;
        }
        // An answered delivery may belong back in line, where only its verdict puts it.
        if self.air.is_some() && self.may_pick() && self.verdicts.is_empty() {
            self.enrol().await?;
            self.call_next().await?;
        }
        Ok(())
    }

    fn take_waiting_handoffs(&mut self, inbox: &mut mpsc::Receiver<Conveyed>) {
        for _ in 0..inbox.len() {
            let Ok(conveyed) = inbox.try_recv() else { break };
            self.take_conveyed(conveyed);
        }
    }

    fn take_conveyed(&mut self, conveyed: Conveyed) {
        let Conveyed::HandOff(handoff) = conveyed else {
            self.missed = true;
            return;
        };
        match self.sequences.arrive(handoff.origin, handoff.number) {
            Arrival::Stale => {}
            Arrival::AfterGap => {
                self.engine.metrics.gaps.inc();
                self.missed = true;
            }
            Arrival::InOrder => {
                for (destination, ready) in handoff.deliveries {
                    if destination.lane() == &*self.name && !self.flights.contains(ready.id) {
                        let capacity = self.capacity();
                        self.queues.entry(destination).or_default().offer(ready, capacity);
                    }
                }
            }
        }
    }

    /// Finds what no hand-off brought: retries, a predecessor's leftovers, and commits of a router that then died.
    async fn sweep(&mut self, inbox: &mut mpsc::Receiver<Conveyed>) -> StoreResult {
        let now = Instant::now();
        for (id, flight) in self.flights.time_out(self.link.send_timeout, now) {
            self.parts.stop_waiting(id);
            self.judge(id, flight, Outcome::Retry { reason: Reason::PluginUnavailable, after: Duration::ZERO });
        }
        if self.retry_times.first().is_some_and(|&due| due <= now) {
            self.engine.store.make_retries_due(Timestamp::now()).await?;
            self.retry_times.retain(|&due| due > now);
        }
        let heads = self.engine.store.heads(&self.name, self.fence, Timestamp::now()).await?;
        let missed = std::mem::take(&mut self.missed);
        // A hand-off that was on its way during the read is no reason to read its envelopes again.
        self.take_waiting_handoffs(inbox);
        self.queues.retain(|_, queue| !queue.is_idle(now));
        for (destination, head) in heads {
            let queue = self.queues.entry(destination).or_default();
            if missed || !queue.holds(head) {
                queue.fall_behind();
            }
        }
        self.next_sweep = Instant::now() + self.engine.sweep_interval();
        Ok(())
    }

    /// What is to be requeued must be back in the store first, or others would pass it.
    fn may_pick(&self) -> bool {
        let requeuing = self
            .verdicts
            .iter()
            .any(|(_, verdict, _)| matches!(verdict, Verdict::Requeue { .. } | Verdict::Defer(None, _)));
        self.may_send() && !requeuing && !self.missed
    }

    async fn refill(&mut self) -> StoreResult {
        let (window, capacity) = (self.window(), self.capacity());
        let mut read_bytes = 0;
        for (destination, queue) in self.queues.iter_mut().filter(|(_, queue)| queue.needs_refill(window)) {
            let head = self.engine.store.ready(destination, self.fence, capacity, Timestamp::now()).await?;
            self.engine.metrics.envelope_reads.inc_by(head.len() as u64);
            read_bytes += head.iter().map(|ready| ready.size()).sum::<usize>();
            queue.refill(head, capacity);
            if read_bytes >= LANE_BYTES {
                break;
            }
        }
        Ok(())
    }

    /// Moves what may be sent now from the queues to `claiming`, most urgent endpoint first.
    fn pick(&mut self) {
        if !self.may_pick() || self.air.is_some() {
            return;
        }
        self.picked = Moment::now();
        let (window, Moment(now, today)) = (self.window(), self.picked);
        let mut queues: Vec<_> =
            self.queues.iter_mut().filter_map(|entry| Some((entry.1.next(window, now)?, entry))).collect();
        queues.sort_unstable_by_key(|(place, _)| *place);
        let answered: std::collections::HashSet<_> = self.verdicts.iter().map(|(id, ..)| *id).collect();
        let mut bytes = 0;
        for (_, (destination, queue)) in queues {
            while bytes < LANE_BYTES
                && let Some(ready) = queue.take(window, now)
            {
                // Housekeeping records the expiry.
                if ready.expires_at <= today || answered.contains(&ready.id) || self.flights.contains(ready.id) {
                    queue.landed(Load::of(&ready));
                } else {
                    bytes += ready.size();
                    self.claiming.push((destination.clone(), ready));
                }
            }
        }
    }

    async fn write(&self, claim: &[DeliveryId]) -> StoreResult<Vec<Claimed>> {
        let settle: Vec<_> = self.verdicts.iter().map(|(id, verdict, _)| (*id, *verdict)).collect();
        let (lane, fence, references) = (&*self.name, self.fence, &self.references);
        self.engine.store.turn(&Turn { lane, fence, settle: &settle, references, claim, now: Timestamp::now() }).await
    }

    /// Counts and forgets the verdicts, which are now committed.
    fn account(&mut self) -> Vec<DeliveryId> {
        let (now, today) = (Instant::now(), Timestamp::now());
        self.references.clear();
        let mut settled = Vec::with_capacity(self.verdicts.len());
        for (id, verdict, flight) in self.verdicts.drain(..) {
            tracing::debug!(message_id = %flight.message_id, route = &*flight.route, adapter = &*self.name, ?verdict, "settled");
            let (message, age) = (flight.message_id, today.duration_since(flight.received_at));
            self.engine.report(Settlement { message, route: &flight.route, lane: &self.name, verdict, age });
            if let Verdict::RetryAt(due, _) | Verdict::Defer(Some(due), _) = verdict {
                let wait = Duration::try_from(due.duration_since(today)).unwrap_or_default();
                self.retry_times.insert(now + wait + Duration::from_millis(1));
                if self.retry_times.len() > RETRY_TIMERS {
                    self.retry_times.pop_last();
                }
            }
            settled.push(id);
            if matches!(verdict, Verdict::Delivered(_) | Verdict::Abandon(_)) {
                settled.extend(self.parts.finish(id));
            }
        }
        settled
    }

    /// Frees what this round has put off under a configuration that has gone since, and returns whether there was any.
    /// Housekeeping may have looked for it too early.
    async fn free_outdated_holds(&mut self, served: &Arc<Served>) -> StoreResult<bool> {
        let is_put_off = |(_, verdict, _): &(_, Verdict, _)| matches!(verdict, Verdict::Defer(Some(_), _));
        let is_outdated = !Arc::ptr_eq(served, &self.reviewed_under) && self.verdicts.iter().any(is_put_off);
        if is_outdated {
            self.engine.store.release_deferred(Timestamp::now()).await?;
            self.engine.wake_lanes();
            self.missed = true;
        }
        self.reviewed_under = served.clone();
        Ok(is_outdated)
    }

    /// For each of `claiming` that the store let this lane claim, its attempt and what is to become of it.
    async fn dispatch(&mut self, claimed: Vec<Claimed>) -> StoreResult<Vec<Option<(u32, Dispatched)>>> {
        let attempts: HashMap<_, _> = claimed.into_iter().map(|claimed| (claimed.id, claimed.attempt)).collect();
        let served = self.engine.served();
        if self.free_outdated_holds(&served).await? {
            let put_back = |(_, ready): &(Endpoint, Ready)| Some((*attempts.get(&ready.id)?, Err(Stop::Overtaking)));
            return Ok(self.claiming.iter().map(put_back).collect());
        }
        // Only attempts that nobody lived to answer can add up to more than the policy allows.
        let max_attempts = served.retry_policy(&self.name).max_attempts;
        let mut tried = Vec::with_capacity(attempts.len());
        for (destination, ready) in &self.claiming {
            tried.extend(
                attempts.get(&ready.id).filter(|&&attempt| attempt <= max_attempts).map(|_| (destination, ready)),
            );
        }
        let way = Way {
            served: &served,
            outlet: self.link.outlet,
            attachments: AttachmentForm::Inline,
            parts: Some(&self.parts),
        };
        let mut dispatched = self.engine.dispatch(way, &tried).await?.into_iter();
        let outcome = |(_, ready): &(Endpoint, Ready)| match *attempts.get(&ready.id)? {
            attempt if attempt <= max_attempts => Some((attempt, dispatched.next()?)),
            attempt => Some((attempt, Err(Stop::GivenUp(Reason::PluginUnavailable)))),
        };
        Ok(self.claiming.iter().map(outcome).collect())
    }

    /// What was not claimed was settled, purged or trimmed meanwhile.
    fn launch(&mut self, dispatched: Vec<Option<(u32, Dispatched)>>) -> Vec<Sending> {
        let (now, mut sends) = (Instant::now(), Vec::with_capacity(dispatched.len()));
        for ((destination, ready), claim) in std::mem::take(&mut self.claiming).into_iter().zip(dispatched) {
            let load = Load::of(&ready);
            let Some((attempt, dispatch)) = claim else {
                self.queues.entry(destination).or_default().landed(load);
                continue;
            };
            let bill = dispatch.as_ref().ok().and_then(|dispatch| dispatch.bill.clone());
            let received_at = dispatch.as_ref().map_or(Timestamp::UNIX_EPOCH, |dispatch| dispatch.received_at);
            let flight = Flight {
                destination,
                message_id: ready.message_id,
                route: ready.route,
                attempt,
                load,
                received_at,
                bill,
                picked: self.picked,
            };
            match dispatch {
                Ok(dispatch) => {
                    let texts = &dispatch.content.parts;
                    let is_split = self.link.sends_parts && texts.len() > 1;
                    let parts = if is_split { self.parts.launch(ready.id, texts) } else { Vec::new() };
                    self.flights.launch(ready.id, flight, now);
                    sends.push(Sending { dispatch, parts });
                }
                Err(Stop::GivenUp(Reason::TtlExpired)) if flight.picked.was_before_a_step() => {
                    self.judge(ready.id, flight, Outcome::Rejected(Reason::TtlExpired))
                }
                Err(stop) => {
                    let queue = self.queues.entry(flight.destination.clone()).or_default();
                    queue.landed(load);
                    match stop {
                        Stop::BudgetSpent { wait, stops_emergencies } => {
                            queue.save_until(now + wait, stops_emergencies)
                        }
                        Stop::Overtaking => queue.fall_behind(),
                        Stop::GivenUp(_) | Stop::Deferred(..) => {}
                    }
                    self.verdicts.push((ready.id, stop.verdict(), flight));
                }
            }
        }
        sends
    }

    /// Commits the last answers, requeues the rest and frees the lease. If that fails, the next holder's fence does it.
    pub(super) async fn finish(mut self) {
        self.take_waiting_answers();
        let unanswered = self.flights.abort().map(|(id, flight)| (id, Verdict::Requeue { counted: true }, flight));
        self.verdicts.extend(unanswered);
        let unsent = self.claiming.drain(..).map(|(destination, Ready { id, message_id, route, .. })| {
            let flight = Flight {
                destination,
                message_id,
                route,
                attempt: 0,
                load: Load::default(),
                received_at: Timestamp::UNIX_EPOCH,
                bill: None,
                picked: self.picked,
            };
            (id, Verdict::Requeue { counted: false }, flight)
        });
        self.verdicts.extend(unsent);
        let close = async {
            while self.write(&[]).await.is_err() {
                sleep(STORE_RETRY_PAUSE).await;
            }
            self.account();
            self.spend_airtime(None).await?;
            self.engine.store.release_lane(&self.name, self.fence).await
        };
        if !matches!(timeout(CLOSE_DEADLINE, close).await, Ok(Ok(()))) {
            tracing::warn!(adapter = &*self.name, "could not close the lane; what was in flight may be sent again");
        }
    }
}
