//! Bounded queues, which refuse what they have no room for.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
    time::Duration,
};

use switchyard_engine::lock;
use switchyard_ephemeral_protocol::{Fault, MAX_RELAY_SIGNALS, Signal};
use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};

const MAX_ITEMS: usize = 1024;
/// How long a signal waits for a cut or a device that a peer may be about to state.
const PATIENCE: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(25);
const MAX_WAITING: usize = 64;

pub(crate) type Signals = Queue<Arc<Signal>>;

pub(crate) struct Queue<T> {
    /// Each with its size, and their sum.
    items: Mutex<(VecDeque<(T, usize)>, usize)>,
    max_bytes: usize,
    news: Notify,
}

impl<T> Queue<T> {
    pub(crate) fn new(max_bytes: usize) -> Self {
        Self { items: Mutex::default(), max_bytes, news: Notify::new() }
    }

    pub(crate) fn for_a_stage() -> Self {
        Self::new(4 << 20)
    }

    pub(crate) fn push(&self, item: T, bytes: usize) -> Result<(), Fault> {
        let (items, held) = &mut *lock(&self.items);
        if items.len() == MAX_ITEMS || *held + bytes > self.max_bytes {
            return Err(Fault::QueueFull);
        }
        items.push_back((item, bytes));
        *held += bytes;
        self.wake();
        Ok(())
    }

    /// The first, and those after it that go with it, in order, until a relay request or `max_bytes` would be full.
    pub(crate) fn take(&self, max_bytes: usize, goes_with: impl Fn(&T, &T) -> bool) -> Vec<T> {
        let ((items, held), mut taken, mut total, mut index) = (&mut *lock(&self.items), Vec::new(), 0, 0);
        while let Some((item, bytes)) = items.get(index).filter(|_| taken.len() < MAX_RELAY_SIGNALS) {
            match taken.first() {
                Some(first) if !goes_with(first, item) => index += 1,
                Some(_) if total + bytes > max_bytes => break,
                _ => {
                    total += bytes;
                    taken.extend(items.remove(index).map(|(item, _)| item));
                }
            }
        }
        *held -= total;
        taken
    }

    /// Returns how many there were.
    pub(crate) fn clear(&self) -> usize {
        std::mem::take(&mut *lock(&self.items)).0.len()
    }

    pub(crate) fn wake(&self) {
        self.news.notify_one();
    }

    pub(crate) async fn woken(&self) {
        self.news.notified().await;
    }

    pub(crate) async fn filled(&self) {
        while lock(&self.items).0.is_empty() {
            self.woken().await;
        }
    }
}

impl Signals {
    /// Its size counts the comma that follows it in a request.
    pub(crate) fn offer(&self, signal: &Arc<Signal>) -> Result<(), Fault> {
        self.push(signal.clone(), signal.text().len() + 1)
    }
}

/// A stage's signals that lack something of the authority record, each with the time at which it is given up.
#[derive(Default)]
pub(crate) struct Waiting(Vec<(Arc<Signal>, Instant)>);

impl Waiting {
    /// Those that wait, and behind them what is new in `queue`.
    pub(crate) async fn next_batch(&mut self, queue: &Signals) -> Vec<(Arc<Signal>, Instant)> {
        if self.0.is_empty() {
            queue.filled().await;
        } else {
            let _or_it_is_time = timeout(RETRY, queue.filled()).await;
        }
        let new = queue.take(usize::MAX, |_, _| true).into_iter().map(|signal| (signal, Instant::now() + PATIENCE));
        self.0.drain(..).chain(new).collect()
    }

    /// Whether it will be tried again.
    pub(crate) fn keeps(&mut self, signal: &Arc<Signal>, until: Instant, fault: Fault) -> bool {
        let keeps = fault.may_pass() && Instant::now() < until && self.0.len() < MAX_WAITING;
        self.0.extend(keeps.then(|| (signal.clone(), until)));
        keeps
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_is_of_one_kind_in_order_and_within_both_limits() {
        let queue = Queue::new(10_000);
        assert_eq!((0..2000).filter(|number| queue.push(*number, 5).is_ok()).count(), MAX_ITEMS);
        let take = |max_bytes| queue.take(max_bytes, |first, other| first % 2 == other % 2);
        assert_eq!((take(15), take(1)), (vec![0, 2, 4], vec![1]));
        assert_eq!(take(usize::MAX).len(), MAX_RELAY_SIGNALS);
        assert_eq!(queue.push(0, 10_000), Err(Fault::QueueFull));
        assert_eq!((queue.clear(), queue.push(0, 10_000)), (MAX_ITEMS - 4 - MAX_RELAY_SIGNALS, Ok(())));
    }
}
