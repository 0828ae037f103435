//! One connection's messages on their way to the store, in order.
//!
//! ```text
//! push ─▶ waiting for room ─▶ committing ─▶ decided ─▶ take_acks
//! ```
//!
//! Only an emergency may pass what waits for room, and it leaves its cursor behind in the line.

use std::collections::VecDeque;

use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesOrdered};
use switchyard_api::Receipt;
use switchyard_engine::{Engine, Item, Prepared, Reservation};
use switchyard_model::Priority;
use switchyard_plugin_protocol::Ack;
use tokio_util::sync::CancellationToken;

use crate::{
    allowance::{Allowance, Cost},
    translate,
};

/// What one `inbound` or `checkpoint` frame asks for.
#[derive(Default)]
pub(crate) struct Entry {
    pub(crate) seq: Option<u64>,
    pub(crate) message: Option<Prepared>,
    /// Set if the frame is refused. Its cursor still moves on.
    pub(crate) refusal: Option<Receipt>,
    pub(crate) checkpoint: Option<Item>,
}

/// How to answer a frame, and the credit that comes back with the answer.
struct Claim {
    seq: Option<u64>,
    cost: Option<Cost>,
    awaits_receipt: bool,
    receipt: Option<Receipt>,
}

#[derive(Default)]
struct Submission {
    items: Vec<Item>,
    room: Vec<Reservation>,
    claims: Vec<Claim>,
}

impl Submission {
    fn add(&mut self, Entry { seq, message, refusal, checkpoint }: Entry, cost: Option<Cost>) {
        self.claims.push(Claim { seq, cost, awaits_receipt: message.is_some(), receipt: refusal });
        self.items.extend(message.map(Item::Message).into_iter().chain(checkpoint));
    }
}

pub(crate) struct Inflow {
    engine: Engine,
    allowance: Allowance,
    waiting: VecDeque<(Entry, Cost)>,
    waiting_emergencies: usize,
    committing: FuturesOrdered<BoxFuture<'static, switchyard_engine::Result<Vec<Claim>>>>,
    decided: Vec<Claim>,
    failure: Option<switchyard_engine::Error>,
}

fn is_emergency(entry: &Entry) -> bool {
    entry.message.as_ref().is_some_and(|message| message.priority() == Priority::Emergency)
}

impl Inflow {
    pub(crate) fn new(engine: Engine) -> Self {
        Self {
            engine,
            allowance: Allowance::default(),
            waiting: VecDeque::new(),
            waiting_emergencies: 0,
            committing: FuturesOrdered::new(),
            decided: Vec::new(),
            failure: None,
        }
    }

    pub(crate) fn push(&mut self, entry: Entry, cost: Cost) {
        self.allowance.spend(cost);
        self.waiting_emergencies += usize::from(is_emergency(&entry));
        self.waiting.push_back((entry, cost));
    }

    pub(crate) fn is_overdrawn(&self) -> bool {
        self.allowance.is_overdrawn()
    }

    pub(crate) fn waits_for_room(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub(crate) fn is_committing(&self) -> bool {
        !self.committing.is_empty()
    }

    pub(crate) fn has_acks(&self) -> bool {
        !self.decided.is_empty()
    }

    /// Submits all that the node has room for.
    pub(crate) async fn submit(&mut self) {
        let mut submission = Submission::default();
        while let Some((entry, _)) = self.waiting.front() {
            let Some(room) = self.engine.admit(&entry.message) else { break };
            submission.room.push(room);
            self.waiting_emergencies -= usize::from(is_emergency(entry));
            if let Some((entry, cost)) = self.waiting.pop_front() {
                submission.add(entry, Some(cost));
            }
        }
        if self.waiting_emergencies > 0 {
            self.overtake(&mut submission);
        }
        self.commit(submission).await;
    }

    /// Dead-letters up to `count` of the newest messages that wait for room, and returns how many. It is the last
    /// resort for a plugin that cannot be told to send them again, and so has no cursors either.
    pub(crate) async fn overflow(&mut self, count: usize) -> usize {
        let mut submission = Submission::default();
        let mut overflowed = 0;
        for (mut entry, cost) in self.waiting.split_off(self.waiting.len().saturating_sub(count)) {
            self.waiting_emergencies -= usize::from(is_emergency(&entry));
            if let Some(message) = &mut entry.message {
                message.overflow();
                overflowed += 1;
            }
            submission.add(entry, Some(cost));
        }
        self.commit(submission).await;
        overflowed
    }

    async fn commit(&mut self, Submission { items, room, mut claims }: Submission) {
        if claims.is_empty() {
            return;
        }
        let ticket = self.engine.submit(items, room).await;
        let decision = ticket.committed().map(move |receipts| {
            for (claim, receipt) in claims.iter_mut().filter(|claim| claim.awaits_receipt).zip(receipts?) {
                claim.receipt = Some(receipt);
            }
            Ok(claims)
        });
        self.committing.push_back(decision.boxed());
    }

    fn overtake(&mut self, submission: &mut Submission) {
        let mut has_room = true;
        self.waiting.retain_mut(|(entry, cost)| {
            if !has_room || !is_emergency(entry) {
                return true;
            }
            let Some(room) = self.engine.admit(&entry.message) else {
                has_room = false;
                return true;
            };
            submission.room.push(room);
            self.waiting_emergencies -= 1;
            // A cursor that stays keeps the frame's credit, or the line could grow without bound.
            let stays = entry.checkpoint.is_some();
            let message = Entry { seq: entry.seq.take(), message: entry.message.take(), ..Entry::default() };
            submission.add(message, (!stays).then_some(*cost));
            stays
        });
    }

    /// Waits for the oldest submission to commit, if there is one. Nothing is lost if this is dropped.
    pub(crate) async fn committed(&mut self) {
        match self.committing.next().await {
            Some(Ok(claims)) => self.decided.extend(claims),
            Some(Err(error)) => self.failure = Some(error),
            None => {}
        }
    }

    /// Waits for every submission to commit, and says whether there was any.
    pub(crate) async fn catch_up(&mut self) -> bool {
        let was_behind = self.is_committing();
        while self.is_committing() {
            self.committed().await;
        }
        was_behind
    }

    /// Why a submission was given up. An outage of the store is waited out, and is no failure.
    pub(crate) fn failure(&mut self) -> Option<switchyard_engine::Error> {
        self.failure.take()
    }

    /// Every answer that is ready. Taking them gives their credit back.
    pub(crate) fn take_acks(&mut self) -> Vec<Ack> {
        let mut acks = Vec::with_capacity(self.decided.len());
        for Claim { seq, cost, receipt, .. } in self.decided.drain(..) {
            cost.into_iter().for_each(|cost| self.allowance.refund(cost));
            acks.extend(seq.map(|seq| translate::ack(seq, receipt)));
        }
        acks
    }

    /// Stores all that is left, for a plugin that will not send it again. It waits for room until the node stops.
    pub(crate) async fn finish(mut self, adapter: &str, stopping: &CancellationToken) -> switchyard_engine::Result<()> {
        let engine = self.engine.clone();
        while self.waits_for_room() {
            let measured = engine.room_measured();
            self.submit().await;
            if self.waits_for_room() && stopping.run_until_cancelled(measured).await.is_none() {
                let count = self.overflow(usize::MAX).await;
                tracing::warn!(adapter, count, "the node is full and stopping, so it dead-letters these as QUEUE_FULL");
            }
        }
        self.catch_up().await;
        self.failure.map_or(Ok(()), Err)
    }
}
