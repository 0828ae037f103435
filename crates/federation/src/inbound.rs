//! Takes custody of what a peer sends: judges each arrival, commits them in batches, and only then answers.

mod allowance;
mod envelope;
mod files;
mod judge;
mod parcel;
mod reference;
mod replies;
mod runs;

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use switchyard_api::Receipt;
use switchyard_engine::{Prepared, lock};
use switchyard_federation_protocol::{Answer, Cargo, Extension, encode, v1};
use switchyard_link::Class;
use switchyard_model::{MessageId, Reason, Refusal};
use switchyard_routing::{Cost, Fit};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, mpsc},
    time::{Instant, sleep},
};

pub(crate) use self::{allowance::Allowances, runs::StoppedRuns};
use self::{
    judge::{Accepted, Declined},
    replies::Errand,
    runs::Place,
};
use crate::{link::Link, outbound::Ticket};

/// What may wait to be judged, in each of a link's two inboxes. It is several times what a Switchyard node sends ahead.
const INBOX_BYTES: usize = 24 << 20;
/// What an arrival counts as at the least.
const LEAST_BYTES: usize = 1 << 10;
const BATCH: usize = 256;
/// Opened attachments are in memory until their commit.
const BATCH_BYTES: u64 = 8 << 20;
/// Other links get a turn after so many.
const JUDGED_AT_A_TIME: usize = 16;
/// What would have waited longer for its peer's `acceptRate` is left with the peer.
const LONGEST_WAIT: Duration = Duration::from_secs(50);

pub(crate) struct Arrival {
    ticket: Ticket,
    place: Option<Place>,
    cargo: Vec<u8>,
    left_out: Vec<u8>,
    at: Instant,
}

impl Arrival {
    pub(crate) fn numbered(number: u64, run: Option<u64>, cargo: Vec<u8>, left_out: Vec<u8>) -> Self {
        let place = run.map(|run| Place { run, number });
        Self { ticket: Ticket::Number(number), place, cargo, left_out, at: Instant::now() }
    }

    pub(crate) fn v1(frame: &v1::Frame) -> Self {
        let id = match frame {
            v1::Frame::Envelope { env, .. } => Some(env.id),
            v1::Frame::Sealed { sealed, .. } => sealed.id.parse().ok(),
            _ => None,
        };
        let ticket = Ticket::Id(id.unwrap_or(MessageId(uuid::Uuid::nil())));
        Self {
            ticket,
            place: None,
            cargo: encode(&Cargo::V1(frame.encode())),
            left_out: Vec::new(),
            at: Instant::now(),
        }
    }
}

type Queued = (Arrival, OwnedSemaphorePermit);

/// Arrivals that are judged in their order.
pub(crate) struct Inbox {
    link: Arc<Link>,
    room: Arc<Semaphore>,
    queue: mpsc::UnboundedSender<Queued>,
}

impl Inbox {
    /// With the work of emptying it.
    pub(crate) fn new(link: Arc<Link>) -> (Self, impl Future<Output = ()>) {
        let (queue, mut queued) = mpsc::unbounded_channel::<Queued>();
        let inbox = Self { link: link.clone(), room: Semaphore::new(INBOX_BYTES).into(), queue };
        let work = async move {
            let mut arrivals = Vec::new();
            while queued.recv_many(&mut arrivals, BATCH).await > 0 {
                let _until_answered = link.taking_in.read().await;
                Box::pin(link.take_in(std::mem::take(&mut arrivals))).await;
            }
        };
        (inbox, work)
    }

    pub(crate) fn push(&self, arrival: Arrival) {
        let bytes = (arrival.cargo.len() + arrival.left_out.len()).clamp(LEAST_BYTES, INBOX_BYTES);
        match self.room.clone().try_acquire_many_owned(bytes as u32) {
            Ok(room) => drop(self.queue.send((arrival, room))),
            Err(_) => self.link.answer(vec![(arrival.ticket, self.link.decline(arrival.place, Declined::Busy, false))]),
        }
    }
}

struct Pending {
    ticket: Ticket,
    place: Option<Place>,
    /// Whether it has the next place in the batch's messages.
    has_message: bool,
    is_sealed: bool,
    /// It is stored only as dead letters, and counts as refused.
    is_downgrade: bool,
    errands: Vec<Errand>,
}

/// What has been judged, and is not yet committed.
#[derive(Default)]
struct Batch {
    messages: Vec<Prepared>,
    accepted: Vec<Pending>,
    answers: Vec<(Ticket, Answer)>,
    bytes: u64,
}

impl Link {
    async fn take_in(&self, arrivals: Vec<Queued>) {
        let mut batch = Batch::default();
        for (index, (arrival, _room)) in arrivals.into_iter().enumerate() {
            let (is_sealed, judged) = self.judge(&arrival).await;
            let judged = match judged {
                Ok(accepted) => self.in_its_turn(accepted, &arrival, &mut batch).await,
                declined => declined,
            };
            match judged {
                Ok(Accepted { message, errands, bytes, .. }) => {
                    batch.accepted.push(Pending {
                        ticket: arrival.ticket,
                        place: arrival.place,
                        has_message: message.is_some(),
                        is_downgrade: message
                            .as_ref()
                            .is_some_and(|it| it.is_given_up_as(Reason::SecurityDowngradeRefused)),
                        is_sealed,
                        errands,
                    });
                    batch.messages.extend(message);
                    batch.bytes += bytes;
                }
                Err(declined) => batch.answers.push((arrival.ticket, self.decline(arrival.place, declined, is_sealed))),
            }
            if batch.bytes > BATCH_BYTES {
                self.commit(std::mem::take(&mut batch)).await;
            } else if (index + 1) % JUDGED_AT_A_TIME == 0 {
                tokio::task::yield_now().await;
            }
        }
        self.commit(batch).await;
    }

    /// Waits for the peer's `acceptRate`, which keeps the order and costs the link nothing.
    async fn in_its_turn(
        &self,
        accepted: Accepted,
        arrival: &Arrival,
        batch: &mut Batch,
    ) -> Result<Accepted, Declined> {
        let cost = Cost { messages: accepted.message.is_some().into(), bytes: arrival.cargo.len() as u64 };
        loop {
            if arrival.place.is_some_and(|place| lock(&self.stopped_runs).holds_back(place)) {
                return Err(Declined::Busy);
            }
            match self.spend_allowance(cost, accepted.is_emergency) {
                Fit::Now => return Ok(accepted),
                Fit::Never => {
                    return Err(Declined::refused(
                        Refusal::PayloadTooLarge,
                        "it is larger than the peer's whole acceptRate",
                    ));
                }
                Fit::After(wait) if arrival.at.elapsed() + wait > LONGEST_WAIT => return Err(Declined::Busy),
                Fit::After(wait) => drop(tokio::join!(self.commit(std::mem::take(batch)), sleep(wait))),
            }
        }
    }

    fn decline(&self, place: Option<Place>, declined: Declined, is_sealed: bool) -> Answer {
        let will_come_again = matches!(declined, Declined::Busy | Declined::Refused(Refusal::PeerNotTrusted, _));
        if let Some(place) = place.filter(|_| will_come_again) {
            lock(&self.stopped_runs).stop_at(place);
        }
        let reason = match declined {
            Declined::Busy => return Answer::Busy,
            Declined::Incomplete => return Answer::Incomplete,
            Declined::Refused(reason, detail) => {
                self.node.engine.refuse(
                    switchyard_model::FED_ADAPTER,
                    reason,
                    format!("from the peer {}: {detail}", self.name),
                );
                reason
            }
            Declined::ByEngine(reason) => reason,
        };
        self.node.metrics.count_refusal(reason, is_sealed);
        Answer::Refused(reason.to_string())
    }

    async fn commit(&self, Batch { messages, accepted, mut answers, .. }: Batch) {
        let (metrics, mut taken) = (&self.node.metrics, Vec::new());
        let receipts = if messages.is_empty() { Vec::new() } else { self.node.engine.take_custody(messages).await };
        let mut receipts = receipts.into_iter();
        for Pending { ticket, place, has_message, is_sealed, is_downgrade, errands } in accepted {
            match has_message.then(|| receipts.next().flatten()) {
                Some(None) => answers.push((ticket, self.decline(place, Declined::Busy, is_sealed))),
                Some(Some(Receipt::Refused { reason, .. })) => {
                    answers.push((ticket, self.decline(place, Declined::ByEngine(reason), is_sealed)))
                }
                Some(Some(Receipt::Accepted { .. })) if is_downgrade => {
                    metrics.count_refusal(Refusal::SecurityDowngradeRefused, is_sealed);
                    taken.push((ticket, errands));
                }
                Some(Some(Receipt::Accepted { .. })) => {
                    metrics.messages.received.inc();
                    metrics.sealed.received.inc_by(is_sealed.into());
                    taken.push((ticket, errands));
                }
                Some(Some(Receipt::Duplicate { .. })) | None => taken.push((ticket, errands)),
            }
        }
        // If an errand fails the peer sends again, and the duplicate has it run again.
        let finish = async |(ticket, errands): (Ticket, Vec<Errand>)| {
            (ticket, if self.node.run_errands(errands).await.is_ok() { Answer::Taken } else { Answer::Busy })
        };
        answers.extend(join_all(taken.into_iter().map(finish)).await);
        self.answer(answers);
    }

    /// RelayFabric has no word for anything but custody. What has been here before needs no more of it.
    fn answer(&self, answers: Vec<(Ticket, Answer)>) {
        let put_off = answers.iter().filter(|(_, answer)| matches!(answer, Answer::Busy | Answer::Incomplete));
        self.node.metrics.put_off.inc_by(put_off.count() as u64);
        let mut numbered = Vec::new();
        for (ticket, answer) in answers {
            match (ticket, answer) {
                (Ticket::Number(number), answer) => numbered.push((number, answer)),
                (Ticket::Id(_), Answer::Refused(reason)) if reason != Refusal::RouteLoop.as_str() => {}
                (Ticket::Id(id), Answer::Taken | Answer::Refused(_)) => {
                    self.send(Class::Control, v1::Frame::Ack { id: id.to_string() })
                }
                (Ticket::Id(_), Answer::Busy | Answer::Incomplete) => {}
            }
        }
        if !numbered.is_empty() {
            self.send(Class::Control, Extension::Answers(numbered));
        }
    }
}
