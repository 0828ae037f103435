//! One endpoint's share of a lane: the head of its queue, its window and its backoff. No I/O and no clock.

use std::{collections::BTreeMap, time::Duration};

use switchyard_model::{DeliveryId, Priority};
use switchyard_routing::Place;
use switchyard_store::{ReadSize, Ready};
use tokio::time::Instant;

/// Failures in a row after which the endpoint, and not the message, is to blame.
const FAILURES_BEFORE_PAUSE: u32 = 3;
const MAX_FAILURE_PAUSE: Duration = Duration::from_secs(30);
const FIRST_OUTAGE_PAUSE: Duration = Duration::from_millis(100);
const MAX_OUTAGE_PAUSE: Duration = Duration::from_secs(5);
/// Unanswered bytes to one endpoint. One message may be larger.
const WINDOW_BYTES: usize = 4 << 20;

/// Unanswered sends to one endpoint.
#[derive(Debug, Clone, Copy)]
pub(super) struct Window {
    pub(super) size: usize,
    pub(super) for_emergencies: usize,
}

/// What one send takes of its endpoint's window.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Load {
    bytes: usize,
    emergency: Option<Content>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Content {
    Text,
    Files,
}

impl Load {
    pub(super) fn of(ready: &Ready) -> Self {
        let content = if ready.attached_bytes == 0 { Content::Text } else { Content::Files };
        Self { bytes: ready.size(), emergency: (ready.priority == Priority::Emergency).then_some(content) }
    }

    fn emergencies_with(self, content: Content) -> usize {
        usize::from(self.emergency == Some(content))
    }
}

/// The buffer is a true head of the store's queue: every delivery before the horizon that the lane has heard of is in
/// it. Sending from its front therefore keeps both priority and order, however the rest arrives.
#[derive(Debug, Default)]
pub(super) struct EndpointQueue {
    buffer: BTreeMap<Place, Ready>,
    buffered_bytes: usize,
    /// From here on the store may have more. `None` while the lane keeps up.
    horizon: Option<Place>,
    in_flight: usize,
    bytes_in_flight: usize,
    emergency_texts_in_flight: usize,
    emergency_files_in_flight: usize,
    failures: u32,
    outages: u32,
    /// Whether the outage has turned an emergency back. A peer that is nearly full or over its rate still takes those.
    refuses_emergencies: bool,
    paused_until: Option<Instant>,
    /// One message at a time, until one gets through.
    probing: bool,
    has_delivered: bool,
    /// While its budget is spent: until when, and whether emergencies wait too.
    saving: Option<(Instant, bool)>,
}

fn place(ready: &Ready) -> Place {
    (ready.priority, ready.id)
}

impl EndpointQueue {
    /// Takes a handed-off delivery, unless it lies beyond the horizon.
    pub(super) fn offer(&mut self, ready: Ready, capacity: ReadSize) {
        if self.horizon.is_some_and(|horizon| place(&ready) >= horizon) {
            return;
        }
        self.insert(ready);
        while self.buffer.len() > 1 && (self.buffer.len() > capacity.deliveries || self.buffered_bytes > capacity.bytes)
        {
            let Some((evicted, ready)) = self.buffer.pop_last() else { break };
            self.buffered_bytes -= ready.size();
            self.horizon = Some(evicted);
        }
    }

    /// The store has something that the buffer lacks, and it may be anywhere in the order.
    pub(super) fn fall_behind(&mut self) {
        self.forget_buffered();
        self.horizon = Some((Priority::Emergency, DeliveryId(i64::MIN)));
    }

    pub(super) fn holds(&self, id: DeliveryId) -> bool {
        Priority::ALL.iter().any(|&priority| self.buffer.contains_key(&(priority, id)))
    }

    pub(super) fn needs_refill(&self, window: Window) -> bool {
        self.buffer.is_empty() && self.horizon.is_some() && self.in_flight < window.size + window.for_emergencies
    }

    /// Takes what a read of `asked` found in the store.
    pub(super) fn refill(&mut self, head: Vec<Ready>, asked: ReadSize) {
        let bytes: usize = head.iter().map(|ready| ready.size()).sum();
        let cut_short = head.len() >= asked.deliveries || bytes >= asked.bytes;
        self.horizon = head.last().filter(|_| cut_short).map(place);
        // A message that earlier connections left unanswered may be what killed them. Alone, it takes no others along.
        self.probing |= !self.has_delivered && head.first().is_some_and(|ready| ready.attempts >= 2);
        head.into_iter().for_each(|ready| self.insert(ready));
    }

    fn insert(&mut self, ready: Ready) {
        self.buffered_bytes += ready.size();
        self.buffered_bytes -= self.buffer.insert(place(&ready), ready).map_or(0, |repeat| repeat.size());
    }

    /// The place of the delivery that may be sent now.
    pub(super) fn next(&self, window: Window, now: Instant) -> Option<Place> {
        let (place, ready) = self.buffer.first_key_value()?;
        // Other messages' failures do not hold back a new emergency, and their outage holds back none.
        let is_welcome = self.welcomes(ready.priority);
        let skips_probing = is_welcome && ready.attempts == 0;
        let skips_pause = skips_probing || (is_welcome && self.outages > 0);
        let size = if self.probing && !skips_probing { self.probe_window(ready, window) } else { window.size };
        // After an outage or a failure an emergency is a probe of its own, since the other may be a file on a slow link.
        let follows_no_probe = skips_probing || self.emergency_texts_in_flight == 0;
        let may_overtake = match Load::of(ready).emergency {
            None => false,
            Some(Content::Text) => follows_no_probe,
            // One at a time, which bounds the bytes beyond the window.
            Some(Content::Files) => follows_no_probe && self.emergency_files_in_flight == 0,
        };
        let has_room = (self.in_flight < size && self.bytes_in_flight < WINDOW_BYTES)
            || (may_overtake && window.for_emergencies > 0 && self.in_flight < window.size + window.for_emergencies);
        (has_room && !self.is_waiting(ready.priority, skips_pause, now)).then_some(*place)
    }

    /// Emergencies whose answers will not end an outage must not keep out the probe that can.
    fn probe_window(&self, probe: &Ready, window: Window) -> usize {
        let is_put_off = probe.priority != Priority::Emergency && self.takes_only_emergencies();
        let beside = if is_put_off { self.emergency_texts_in_flight + self.emergency_files_in_flight } else { 0 };
        window.size.min(1 + beside)
    }

    fn takes_only_emergencies(&self) -> bool {
        self.outages > 0 && !self.refuses_emergencies
    }

    fn welcomes(&self, priority: Priority) -> bool {
        priority == Priority::Emergency && !self.refuses_emergencies
    }

    fn is_waiting(&self, priority: Priority, is_exempt_from_pauses: bool, now: Instant) -> bool {
        let saves = |(until, from_all): (Instant, bool)| now < until && (from_all || priority != Priority::Emergency);
        (self.paused_until.is_some_and(|until| now < until) && !is_exempt_from_pauses) || self.saving.is_some_and(saves)
    }

    /// Whether a delivery that is not in the buffer may be sent now.
    pub(super) fn admits(&self, priority: Priority, now: Instant) -> bool {
        !self.is_waiting(priority, self.welcomes(priority), now)
    }

    pub(super) fn buffered(&self) -> impl Iterator<Item = &Ready> {
        self.buffer.values()
    }

    /// For deliveries that have left the store's queue.
    pub(super) fn forget_buffered(&mut self) {
        self.buffer.clear();
        self.buffered_bytes = 0;
    }

    pub(super) fn is_behind(&self) -> bool {
        self.horizon.is_some()
    }

    /// Takes the next delivery. It fills a place in the window until [`EndpointQueue::landed`].
    pub(super) fn take(&mut self, window: Window, now: Instant) -> Option<Ready> {
        let ready = self.buffer.remove(&self.next(window, now)?)?;
        self.buffered_bytes -= ready.size();
        self.took(Load::of(&ready));
        Some(ready)
    }

    pub(super) fn took(&mut self, load: Load) {
        self.in_flight += 1;
        self.bytes_in_flight += load.bytes;
        self.emergency_texts_in_flight += load.emergencies_with(Content::Text);
        self.emergency_files_in_flight += load.emergencies_with(Content::Files);
    }

    pub(super) fn landed(&mut self, load: Load) {
        self.in_flight = self.in_flight.saturating_sub(1);
        self.bytes_in_flight = self.bytes_in_flight.saturating_sub(load.bytes);
        self.emergency_texts_in_flight =
            self.emergency_texts_in_flight.saturating_sub(load.emergencies_with(Content::Text));
        self.emergency_files_in_flight =
            self.emergency_files_in_flight.saturating_sub(load.emergencies_with(Content::Files));
    }

    /// The endpoint gave a definite answer, so it is alive.
    pub(super) fn answered(&mut self, load: Load) {
        (self.has_delivered, self.failures) = (true, 0);
        // That it takes an emergency says nothing of the less urgent messages that it has put off.
        let may_still_put_off = load.emergency.is_some() && self.takes_only_emergencies();
        if !may_still_put_off {
            self.resume();
            self.probing = false;
        }
    }

    /// A held delivery never reached the endpoint, so a backlog of them must not be gone through as probes.
    pub(super) fn held(&mut self) {
        self.probing = false;
    }

    pub(super) fn resume(&mut self) {
        (self.failures, self.outages, self.refuses_emergencies, self.paused_until) = (0, 0, false, None);
    }

    pub(super) fn failed(&mut self, pause: Duration, now: Instant) {
        (self.failures, self.outages, self.refuses_emergencies) = (self.failures.saturating_add(1), 0, false);
        if self.failures >= FAILURES_BEFORE_PAUSE {
            (self.probing, self.paused_until) = (true, Some(now + pause.min(MAX_FAILURE_PAUSE)));
        }
    }

    /// The delivery goes back to the store, in front of what is buffered.
    pub(super) fn unavailable(&mut self, load: Load, now: Instant) {
        self.refuses_emergencies |= load.emergency.is_some();
        // A whole window that comes back at once is one outage.
        if self.paused_until.is_none_or(|until| until <= now) {
            self.paused_until = Some(now + (FIRST_OUTAGE_PAUSE * (1 << self.outages.min(8))).min(MAX_OUTAGE_PAUSE));
            self.outages = self.outages.saturating_add(1);
        }
        (self.outages, self.probing) = (self.outages.max(1), true);
        self.fall_behind();
    }

    pub(super) fn wakes_at(&self, now: Instant) -> Option<Instant> {
        self.paused_until.into_iter().chain(self.saving.map(|(until, _)| until)).filter(|&until| until > now).min()
    }

    /// The delivery goes back to the store, in front of what is buffered, to wait for the budget.
    pub(super) fn save_until(&mut self, until: Instant, stops_emergencies: bool) {
        self.saving = Some((until, stops_emergencies));
        self.fall_behind();
    }

    /// The budgets may have changed.
    pub(super) fn stop_saving(&mut self) {
        self.saving = None;
    }

    /// Whether dropping it would forget nothing that matters.
    pub(super) fn is_idle(&self, now: Instant) -> bool {
        let is_empty = self.buffer.is_empty() && self.horizon.is_none() && self.in_flight == 0;
        is_empty && self.failures == 0 && !self.probing && self.wakes_at(now).is_none()
    }
}

#[cfg(test)]
mod tests {
    use Priority::{Emergency, Normal};

    use super::*;
    use crate::lane::tests::ready;

    const THREE: ReadSize = ReadSize { deliveries: 3, bytes: 1 << 20 };

    fn of(size: usize) -> Window {
        Window { size, for_emergencies: 0 }
    }

    fn send(queue: &mut EndpointQueue, window: usize, now: Instant) -> Vec<i64> {
        std::iter::from_fn(|| queue.take(of(window), now)).map(|ready| ready.id.0).collect()
    }

    fn queue_of(deliveries: &[(i64, Priority)]) -> EndpointQueue {
        let mut queue = EndpointQueue::default();
        deliveries.iter().for_each(|&(id, priority)| queue.offer(ready(id, priority), THREE));
        queue
    }

    #[test]
    fn sends_the_most_urgent_first_within_the_window_and_a_repeat_once() {
        let (mut queue, now) = (queue_of(&[(2, Normal), (1, Normal), (1, Normal), (3, Emergency)]), Instant::now());
        assert_eq!(send(&mut queue, 2, now), [3, 1]);
        queue.landed(Load::of(&ready(1, Normal)));
        assert_eq!(send(&mut queue, 2, now), [2]);
        assert!(!queue.needs_refill(of(9)));
    }

    #[test]
    fn nothing_overtakes_what_did_not_fit_except_a_higher_priority() {
        let (mut queue, now) = (queue_of(&[(1, Normal), (2, Normal), (3, Normal), (4, Normal)]), Instant::now());
        assert_eq!(send(&mut queue, 2, now), [1, 2]);
        queue.offer(ready(5, Normal), THREE);
        queue.offer(ready(6, Emergency), THREE);
        assert_eq!(send(&mut queue, 9, now), [6, 3]);
        assert!(queue.needs_refill(of(9)));
        queue.refill(vec![ready(4, Normal), ready(5, Normal)], THREE);
        queue.offer(ready(7, Normal), THREE);
        assert_eq!(send(&mut queue, 9, now), [4, 5, 7]);
        assert!(!queue.needs_refill(of(9)));
    }

    #[test]
    fn a_failing_endpoint_pauses_then_probes_but_lets_an_emergency_try() {
        let (mut queue, now, pause) =
            (queue_of(&[(1, Normal), (2, Normal), (3, Normal)]), Instant::now(), Duration::from_secs(5));
        (0..3).for_each(|_| queue.failed(pause, now));
        assert_eq!(send(&mut queue, 9, now), [0; 0]);
        assert_eq!(send(&mut queue, 9, now + pause), [1]);
        queue.offer(ready(4, Emergency), THREE);
        assert_eq!(send(&mut queue, 9, now), [4]);
        queue.answered(Load::of(&ready(4, Emergency)));
        assert_eq!(send(&mut queue, 9, now), [2, 3]);
    }

    #[test]
    fn after_an_outage_one_emergency_text_at_a_time_goes_beside_the_probe() {
        let (mut queue, now) = (queue_of(&[(1, Normal)]), Instant::now());
        let (window, later) = (Window { size: 9, for_emergencies: 9 }, now + FIRST_OUTAGE_PAUSE);
        assert_eq!(send(&mut queue, 9, now), [1]);
        queue.unavailable(Load::of(&ready(2, Emergency)), now);
        queue.refill(vec![Ready { attempts: 1, ..ready(2, Emergency) }, ready(3, Emergency)], THREE);
        assert!(queue.take(window, now).is_none());
        let first = queue.take(window, later).unwrap();
        assert!(queue.take(window, later).is_none());
        queue.landed(Load::of(&first));
        assert_eq!(queue.take(window, later).unwrap().id.0, 3);
    }

    #[test]
    fn an_outage_pauses_emergencies_only_once_it_has_turned_one_back() {
        let (mut queue, now) = (EndpointQueue::default(), Instant::now());
        let (normal, emergency) = (Load::of(&ready(1, Normal)), Load::of(&ready(2, Emergency)));
        queue.unavailable(normal, now);
        queue.refill(vec![Ready { attempts: 1, ..ready(2, Emergency) }, ready(3, Emergency), ready(1, Normal)], THREE);
        assert_eq!(send(&mut queue, 9, now), [2, 3]);
        queue.unavailable(emergency, now);
        assert!(!queue.admits(Emergency, now));
        queue.answered(emergency);
        assert!(queue.admits(Normal, now));
        queue.unavailable(normal, now);
        assert!(queue.admits(Emergency, now) && !queue.admits(Normal, now));
    }

    #[test]
    fn an_emergency_that_is_taken_does_not_end_the_outage_of_other_messages() {
        let (mut queue, now) = (EndpointQueue::default(), Instant::now());
        queue.unavailable(Load::of(&ready(1, Normal)), now);
        queue.refill(vec![ready(1, Normal), ready(2, Normal)], THREE);
        queue.answered(Load::of(&ready(3, Emergency)));
        assert_eq!(send(&mut queue, 9, now), [0; 0]);
        assert_eq!(send(&mut queue, 9, now + FIRST_OUTAGE_PAUSE), [1]);
    }

    #[test]
    fn unanswered_emergencies_do_not_keep_out_the_probe_of_what_was_put_off() {
        let (mut queue, now) = (EndpointQueue::default(), Instant::now());
        queue.unavailable(Load::of(&ready(1, Normal)), now);
        queue.refill(vec![ready(3, Emergency), ready(1, Normal), ready(2, Normal)], THREE);
        assert_eq!(send(&mut queue, 9, now + FIRST_OUTAGE_PAUSE), [3, 1]);
    }

    #[test]
    fn failures_between_delivered_emergencies_are_not_in_a_row() {
        let (mut queue, now, pause) = (queue_of(&[]), Instant::now(), Duration::from_secs(30));
        for _ in 0..FAILURES_BEFORE_PAUSE {
            queue.unavailable(Load::of(&ready(1, Normal)), now);
            queue.answered(Load::of(&ready(2, Emergency)));
            queue.failed(pause, now);
        }
        assert!(queue.admits(Normal, now + MAX_OUTAGE_PAUSE));
    }

    #[test]
    fn one_emergency_with_a_file_at_a_time_passes_a_full_window() {
        let (mut queue, now) = (EndpointQueue::default(), Instant::now());
        let window = Window { size: 1, for_emergencies: 9 };
        let photo = |id| Ready { attached_bytes: 100, ..ready(id, Emergency) };
        queue.took(Load::of(&ready(1, Normal)));
        queue.refill(vec![photo(2), ready(3, Emergency), photo(4)], THREE);
        let taken: Vec<_> = std::iter::from_fn(|| queue.take(window, now)).map(|ready| ready.id.0).collect();
        assert_eq!(taken, [2, 3]);
        queue.landed(Load::of(&photo(2)));
        assert_eq!(queue.take(window, now).unwrap().id.0, 4);
    }

    #[test]
    fn a_probe_that_is_held_opens_the_window() {
        let (mut queue, now) = (EndpointQueue::default(), Instant::now());
        queue.unavailable(Load::default(), now);
        queue.refill((1..=3).map(|id| ready(id, Normal)).collect(), THREE);
        assert_eq!(send(&mut queue, 9, now + FIRST_OUTAGE_PAUSE), [1]);
        queue.landed(Load::of(&ready(1, Normal)));
        queue.held();
        assert_eq!(send(&mut queue, 9, now + FIRST_OUTAGE_PAUSE), [2, 3]);
    }

    #[test]
    fn a_message_that_may_have_killed_the_adapter_goes_alone() {
        let mut queue = EndpointQueue::default();
        queue.refill(vec![Ready { attempts: 2, ..ready(1, Normal) }, Ready { attempts: 2, ..ready(2, Normal) }], THREE);
        assert_eq!(send(&mut queue, 9, Instant::now()), [1]);
    }
}
