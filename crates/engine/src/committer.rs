//! The one task that commits. A batch is whatever arrived during the previous commit, so a lone message waits for no
//! timer, and one task keeps each sender's messages in order.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use jiff::{SignedDuration, Timestamp};
use switchyard_api::{Happening, Receipt};
use switchyard_model::Refusal;
use switchyard_routing::after;
use switchyard_store::{Batch, Checkpoint, Committed, Verdict};
use tokio::sync::{MutexGuard, mpsc, oneshot};

use crate::{
    Engine, Error, Prepared, Reservation, Result, events::Settlement, handoff::Outbox, quotas::Fate,
    trimming::enforce_bounds,
};

/// A batch closes once it has this many rows or bytes, which keeps every transaction short.
const BATCH_ROWS: usize = 2048;
const BATCH_BYTES: usize = 8 << 20;
/// Senders bound what they have here themselves, by credit or by the API's budget for bodies.
const WAITING_SUBMISSIONS: usize = 1024;
const RETRY_PAUSE: Duration = Duration::from_millis(200);

#[derive(Debug)]
pub enum Item {
    Message(Prepared),
    /// Made by [`Engine::checkpoint`].
    Checkpoint(Checkpoint),
}

#[derive(Default, Clone, Copy)]
struct Weight {
    rows: usize,
    bytes: usize,
}

impl Weight {
    fn add(&mut self, item: &Item) {
        let (rows, bytes) = match item {
            Item::Message(Prepared { message, .. }) => {
                (message.deliveries.len(), message.sealed.len() + message.attached_bytes)
            }
            Item::Checkpoint(checkpoint) => (1, checkpoint.sealed.as_ref().map_or(0, Vec::len)),
        };
        self.rows += rows;
        self.bytes += bytes;
    }

    fn is_full(self) -> bool {
        self.rows >= BATCH_ROWS || self.bytes >= BATCH_BYTES
    }
}

pub(crate) struct Submission {
    items: Vec<Item>,
    /// An adapter's messages are retried until the store is back, which keeps their order. An API client is told.
    patient: bool,
    reply: oneshot::Sender<Result<Vec<Receipt>>>,
    _room: Arc<Vec<Reservation>>,
}

impl Submission {
    fn prepared(&self) -> impl Iterator<Item = &Prepared> {
        self.items.iter().filter_map(|item| match item {
            Item::Message(prepared) => Some(prepared),
            Item::Checkpoint(_) => None,
        })
    }

    fn prepared_mut(&mut self) -> impl Iterator<Item = &mut Prepared> {
        self.items.iter_mut().filter_map(|item| match item {
            Item::Message(prepared) => Some(prepared),
            Item::Checkpoint(_) => None,
        })
    }

    fn checkpoints(&self) -> impl Iterator<Item = &Checkpoint> {
        self.items.iter().filter_map(|item| match item {
            Item::Checkpoint(checkpoint) => Some(checkpoint),
            Item::Message(_) => None,
        })
    }
}

type Reply = oneshot::Receiver<Result<Vec<Receipt>>>;

async fn receipts_of(reply: Reply) -> Result<Vec<Receipt>> {
    reply.await.map_err(|_| Error::stopping())?
}

/// Resolves once a submission is durable. Dropping it lets the committer give up on what it has not yet stored.
pub struct Ticket(Vec<Reply>);

impl Ticket {
    /// A receipt for each message, in order. Checkpoints get none.
    pub async fn committed(self) -> Result<Vec<Receipt>> {
        let mut receipts = Vec::new();
        for part in self.0 {
            receipts.extend(receipts_of(part).await?);
        }
        Ok(receipts)
    }
}

pub(crate) struct Inbox {
    submissions: mpsc::Sender<Submission>,
    failing: AtomicBool,
}

impl Inbox {
    /// Whether a batch is waiting for the store to come back.
    pub(crate) fn is_failing(&self) -> bool {
        self.failing.load(Ordering::Relaxed)
    }
}

pub(crate) fn channel() -> (Inbox, mpsc::Receiver<Submission>) {
    let (submissions, receiver) = mpsc::channel(WAITING_SUBMISSIONS);
    (Inbox { submissions, failing: AtomicBool::new(false) }, receiver)
}

impl Engine {
    /// Queues `items` to be committed in order, after all that was submitted before, however long the store is down.
    pub async fn submit(&self, items: Vec<Item>, room: Vec<Reservation>) -> Ticket {
        let (room, mut replies) = (Arc::new(room), Vec::new());
        for part in in_parts(items) {
            replies.push(self.enqueue(part, room.clone(), true).await);
        }
        Ticket(replies)
    }

    /// Commits `items` in order, and fails if the store does. Each part waits for the one before it, or it would pass one
    /// that failed and is sent again.
    pub(crate) async fn commit_or_fail(&self, items: Vec<Item>, room: Vec<Reservation>) -> Result<Vec<Receipt>> {
        let (room, mut receipts) = (Arc::new(room), Vec::new());
        for part in in_parts(items) {
            receipts.extend(receipts_of(self.enqueue(part, room.clone(), false).await).await?);
        }
        Ok(receipts)
    }

    async fn enqueue(&self, items: Vec<Item>, room: Arc<Vec<Reservation>>, patient: bool) -> Reply {
        let (reply, committed) = oneshot::channel();
        // If the committer is gone, so is `reply`, and its receiver says so.
        let _stopped = self.committer.submissions.send(Submission { items, patient, reply, _room: room }).await;
        committed
    }
}

/// Parts that each fill at most one batch.
fn in_parts(items: Vec<Item>) -> impl Iterator<Item = Vec<Item>> {
    let mut items = items.into_iter().peekable();
    std::iter::from_fn(move || {
        let (mut part, mut weight) = (Vec::new(), Weight::default());
        while let Some(item) = items.next_if(|_| !weight.is_full()) {
            weight.add(&item);
            part.push(item);
        }
        (!part.is_empty()).then_some(part)
    })
}

pub(crate) async fn run(engine: Engine, mut submissions: mpsc::Receiver<Submission>) {
    let mut outbox = Outbox::new();
    while let Some(first) = submissions.recv().await {
        let turn = engine.store.writer_turn().await;
        let (mut batch, mut weight, mut next) = (Vec::new(), Weight::default(), Some(first));
        while let Some(submission) = next {
            submission.items.iter().for_each(|item| weight.add(item));
            batch.push(submission);
            next = if weight.is_full() { None } else { submissions.try_recv().ok() };
        }
        let began = Instant::now();
        let fates = commit(&engine, turn, &mut batch, &mut outbox).await;
        engine.metrics.commit_latency.observe(began.elapsed().as_secs_f64());
        engine.committer.failing.store(false, Ordering::Relaxed);

        // A crash from here on loses only the hand-off, and a sweep makes up for that.
        for (prepared, (admission, _)) in batch.iter_mut().flat_map(Submission::prepared_mut).zip(&fates) {
            admission.mark(&mut prepared.message);
        }
        let stored = || {
            let fated = batch.iter().flat_map(Submission::prepared).zip(&fates);
            fated.filter_map(|(prepared, (_, outcome))| Some((&prepared.message, outcome.as_ref()?)))
        };
        enforce_bounds(&engine, stored()).await;
        // Before the hand-off, so that a watcher hears of a message before its delivery.
        let prepared = batch.iter().flat_map(Submission::prepared);
        let receipts: Vec<_> = prepared.zip(&fates).map(|(prepared, fate)| receipt(&engine, prepared, fate)).collect();
        outbox.hand_off(&engine, stored());

        let mut receipts = receipts.into_iter();
        for submission in batch {
            let receipts = receipts.by_ref().take(submission.prepared().count()).collect();
            let _sender_left = submission.reply.send(Ok(receipts));
        }
    }
}

/// Commits `batch`, from which it removes each submission that it answers with an error.
async fn commit(
    engine: &Engine,
    mut turn: Option<MutexGuard<'_, ()>>,
    batch: &mut Vec<Submission>,
    outbox: &mut Outbox,
) -> Vec<Fate> {
    let mut is_repeat = false;
    while !batch.is_empty() {
        let begun =
            engine.begin_commit(&mut batch.iter_mut().flat_map(Submission::prepared_mut).collect::<Vec<_>>()).await;
        let now = Timestamp::now();
        let prepared: Vec<_> = batch.iter().flat_map(Submission::prepared).collect();
        let attempt = Batch {
            messages: prepared.iter().map(|prepared| &prepared.message).collect(),
            checkpoints: batch.iter().flat_map(Submission::checkpoints).collect(),
            now,
            dedup_until: after(now, engine.served().settings().dedup_ttl.get()),
        };
        let error = match async { engine.commit_metered(begun?, &prepared, &attempt, is_repeat).await }.await {
            Ok(outcomes) => return outcomes,
            Err(error) => error,
        };
        // On a full disk the lanes may still get their smaller writes in.
        turn.take();
        is_repeat = true;
        if !engine.committer.failing.swap(true, Ordering::Relaxed) {
            tracing::warn!(%error, "cannot commit; senders are held back");
        }
        outbox.leave_gaps(attempt.messages.iter().copied());
        let gives_up =
            |submission: &mut Submission| !(submission.patient && error.is_transient()) || submission.reply.is_closed();
        for submission in batch.extract_if(.., gives_up) {
            let _sender_left = submission.reply.send(Err(Error::after_write(error.clone())));
        }
        if !batch.is_empty() {
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }
    Vec::new()
}

fn receipt(engine: &Engine, Prepared { message, source, .. }: &Prepared, (admission, outcome): &Fate) -> Receipt {
    let Some(outcome) = outcome else {
        let limit = admission.refused_by.as_ref().map_or("a quota", |limit| &limit.name);
        return engine.refuse(source.adapter(), Refusal::RateLimited, format!("it is over the rate of {limit}")).into();
    };
    if let Committed::Duplicate { same_fingerprint: false, .. } = outcome {
        let detail = "this Idempotency-Key was used for another message";
        return engine.refuse(source.adapter(), Refusal::IdempotencyConflict, detail).into();
    }
    engine.metrics.ingress.inc();
    if let Committed::Duplicate { of, .. } = outcome {
        engine.metrics.duplicates.inc();
        return Receipt::Duplicate { id: *of };
    }
    tracing::debug!(message_id = %message.id, copies = message.deliveries.len(), "accepted");
    engine.emit(|| {
        let mut routes: Vec<_> = message.deliveries.iter().map(|copy| copy.route.to_string()).collect();
        routes.dedup();
        Happening::Ingress {
            id: message.id,
            protocol: source.adapter().to_owned(),
            sender_masked: "****".to_owned(),
            routes,
        }
    });
    for (copy, verdict) in message.deliveries.iter().filter_map(|copy| Some((copy, Verdict::Abandon(copy.refused?)))) {
        let (route, lane) = (&*copy.route, copy.destination.lane());
        engine.report(Settlement { message: message.id, route, lane, verdict, age: SignedDuration::ZERO });
    }
    Receipt::Accepted { id: message.id }
}
