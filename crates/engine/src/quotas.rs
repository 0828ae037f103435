//! Charging quotas. Their meters are in the store, and are locked while a batch is judged, so they hold for the cluster.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use jiff::Timestamp;
use switchyard_model::{Envelope, MessageId, Reason};
use switchyard_routing::{Charge, Cost, Fit, Limit, Meter};
use switchyard_store::{Batch, Committed, Digest, MeterState, MeteredTx, NewMessage, Result};
use uuid::Uuid;

use crate::{Engine, Prepared};

/// Locked like a meter, so that two routers do not both find one id free.
const FOREIGN_IDS: Digest = *b"foreign ids\0\0\0\0\0";

/// A [`Charge`] under the keyed hash that the store knows its meter by.
#[derive(Debug, Clone)]
pub(crate) struct Draw {
    pub(crate) meter: Digest,
    pub(crate) limit: Arc<Limit>,
}

/// The meters that a transaction holds.
#[derive(Clone)]
pub(crate) struct Meters {
    meters: HashMap<Digest, Meter>,
    changed: HashSet<Digest>,
    now: Timestamp,
}

impl Meters {
    pub(crate) fn new(states: HashMap<Digest, Vec<u8>>, now: Timestamp) -> Self {
        let meters = states.into_iter().map(|(key, state)| (key, Meter::decode(&state))).collect();
        Self { meters, changed: HashSet::new(), now }
    }

    pub(crate) fn fit(&self, draw: &Draw, cost: Cost) -> Fit {
        self.meters.get(&draw.meter).unwrap_or(&Meter::default()).fit(&draw.limit.rates, cost, self.now)
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.now
    }

    pub(crate) fn change(&mut self, draw: &Draw) -> &mut Meter {
        self.changed.insert(draw.meter);
        self.meters.entry(draw.meter).or_default()
    }

    pub(crate) fn add(&mut self, draw: &Draw, cost: Cost) {
        let now = self.now;
        self.change(draw).add(&draw.limit.rates, cost, now);
    }

    pub(crate) fn changes(&self) -> Vec<MeterState> {
        let changed = self.changed.iter().filter_map(|key| self.meters.get_key_value(key));
        changed.map(|(&key, meter)| MeterState { key, state: meter.encode(), forget_at: meter.clears_at() }).collect()
    }
}

/// What the quotas make of one message.
#[derive(Debug, Clone, Default)]
pub(crate) struct Admission {
    /// The indexes of the copies that are over.
    pub(crate) over: Vec<usize>,
    /// Set if no other copy can go, so that the message is not stored.
    pub(crate) refused_by: Option<Arc<Limit>>,
}

impl Admission {
    pub(crate) fn mark(&self, message: &mut NewMessage) {
        for &index in &self.over {
            if let Some(copy) = message.deliveries.get_mut(index) {
                copy.refused.get_or_insert(Reason::RateLimited);
            }
        }
    }
}

impl Prepared {
    /// Each allowance once, however many of the copies that are not `over` need it.
    fn draws_but<'a>(&'a self, over: &'a [usize]) -> impl Iterator<Item = &'a Draw> {
        let needed = move || self.draws.iter().filter(move |(copy, _)| !over.contains(copy)).map(|(_, draw)| draw);
        let is_first =
            move |(index, draw): &(usize, &Draw)| needed().position(|it| it.meter == draw.meter) == Some(*index);
        needed().enumerate().filter(is_first).map(|(_, draw)| draw)
    }

    fn cost(&self) -> Cost {
        Cost { messages: 1, bytes: self.bytes }
    }

    fn admission(&self, meters: &Meters) -> Admission {
        let spent = self.draws.iter().filter(|(_, draw)| meters.fit(draw, self.cost()) != Fit::Now);
        let (over, limits): (Vec<_>, Vec<_>) = spent.map(|(copy, draw)| (*copy, &draw.limit)).unzip();
        let is_stopped =
            |(index, copy): (usize, &switchyard_store::NewDelivery)| over.contains(&index) || copy.refused.is_some();
        let is_refused = self.message.deliveries.iter().enumerate().all(is_stopped);
        Admission { refused_by: limits.first().filter(|_| is_refused).map(|limit| Arc::clone(limit)), over }
    }
}

/// What `messages` need of each allowance together.
fn totals<'a>(messages: impl Iterator<Item = (&'a Prepared, &'a [usize])>) -> Vec<(&'a Draw, Cost)> {
    let mut totals = HashMap::<Digest, (&Draw, Cost)>::new();
    for (message, over) in messages {
        for draw in message.draws_but(over) {
            let (_, total) = totals.entry(draw.meter).or_insert((draw, Cost { messages: 0, bytes: 0 }));
            *total = Cost { messages: total.messages + 1, bytes: total.bytes + message.bytes };
        }
    }
    totals.into_values().collect()
}

/// Judges `messages` in order. One for which `is_known` holds is a duplicate, and spends nothing.
fn admit_in_turn(messages: &[&Prepared], mut meters: Meters, is_known: impl Fn(&Prepared) -> bool) -> Vec<Admission> {
    let mut admitted_keys = HashSet::new();
    let admit = |message: &&Prepared| {
        let key = message.message.dedup.map(|dedup| dedup.key);
        if is_known(message) || key.is_some_and(|key| admitted_keys.contains(&key)) {
            return Admission::default();
        }
        let admission = message.admission(&meters);
        if admission.refused_by.is_none() {
            message.draws_but(&admission.over).for_each(|draw| meters.add(draw, message.cost()));
            admitted_keys.extend(key);
        }
        admission
    };
    messages.iter().map(admit).collect()
}

/// What became of a message in a commit. One that its quotas refused has no outcome.
pub(crate) type Fate = (Admission, Option<Committed>);

impl Engine {
    pub(crate) fn draw(&self, direction: &str, Charge { limit, key }: Charge) -> Draw {
        Draw { meter: self.keys.digest([b"meter", direction.as_bytes(), limit.name.as_bytes(), &key]), limit }
    }

    /// The transaction that a batch needs, unless a plain commit will do.
    pub(crate) async fn begin_commit(&self, prepared: &mut [&mut Prepared]) -> Result<Option<(MeteredTx, Meters)>> {
        if prepared.iter().all(|it| it.draws.is_empty() && it.attachments.is_empty() && !it.has_foreign_id) {
            return Ok(None);
        }
        let foreign: Vec<_> = prepared.iter().filter(|it| it.has_foreign_id).map(|it| it.message.id).collect();
        let meters = prepared.iter().flat_map(|message| &message.draws).map(|(_, draw)| draw.meter);
        let locks = meters.chain((!foreign.is_empty()).then_some(FOREIGN_IDS)).collect();
        let (mut tx, states) = self.store.begin_metered(locks).await?;
        if !foreign.is_empty() {
            let mut taken = tx.stored(foreign).await?;
            for message in prepared.iter_mut().filter(|it| it.has_foreign_id).map(|it| &mut it.message) {
                if !taken.insert(message.id) {
                    self.give_fresh_id(message);
                }
            }
        }
        Ok(Some((tx, Meters::new(states, Timestamp::now()))))
    }

    /// For a second copy of one message, such as one for another route. Its passage keeps the id that it travels under.
    fn give_fresh_id(&self, message: &mut NewMessage) {
        if let Ok(envelope) = self.keys.open_envelope(message.id, &message.sealed) {
            message.id = MessageId(Uuid::now_v7());
            message.sealed = self.keys.seal_envelope(&Envelope { id: message.id, ..envelope }).into();
        }
    }

    /// Commits `batch`, which holds `prepared`, with their charges and their attachments.
    pub(crate) async fn commit_metered(
        &self,
        begun: Option<(MeteredTx, Meters)>,
        prepared: &[&Prepared],
        batch: &Batch<'_>,
        is_repeat: bool,
    ) -> Result<Vec<Fate>> {
        let Some((mut tx, mut meters)) = begun else {
            return Ok(self
                .store
                .commit(batch)
                .await?
                .into_iter()
                .map(|it| (Admission::default(), Some(it)))
                .collect());
        };
        let wanted = totals(prepared.iter().map(|message| (*message, &[][..])));
        // Usually there is room for all, and then it does not matter yet which are duplicates.
        let admissions = if wanted.iter().all(|(draw, total)| meters.fit(draw, *total) == Fit::Now) {
            vec![Admission::default(); prepared.len()]
        } else {
            let known = tx.known(&batch.messages, batch.now).await?;
            admit_in_turn(prepared, meters.clone(), |message| known.contains(&message.message.id))
        };

        let admitted = || prepared.iter().zip(&admissions).filter(|(_, admission)| admission.refused_by.is_none());
        let marked = |(message, admission): (&&Prepared, &Admission)| {
            (!admission.over.is_empty()).then(|| {
                let mut marked = message.message.clone();
                admission.mark(&mut marked);
                marked
            })
        };
        let marked: Vec<_> = admitted().map(marked).collect();
        let messages =
            admitted().zip(&marked).map(|((message, _), marked)| marked.as_ref().unwrap_or(&message.message));
        let batch = Batch { messages: messages.collect(), checkpoints: batch.checkpoints.clone(), ..*batch };
        let outcomes = tx.insert(&batch, is_repeat).await?;

        let stored = || admitted().zip(&outcomes).filter(|(_, outcome)| matches!(outcome, Committed::Stored(_)));
        for (draw, total) in totals(stored().map(|((message, admission), _)| (*message, &admission.over[..]))) {
            meters.add(draw, total);
        }
        let files = stored().flat_map(|((it, _), _)| it.attachments.iter().map(|chunks| (it.message.id, &chunks[..])));
        let files: Vec<_> = files.collect();
        let left_out = if files.is_empty() { 0 } else { tx.attach(&files, self.max_stored_bytes()).await? };
        tx.commit(&meters.changes()).await?;
        self.metrics.attachments_left_out.inc_by(left_out);

        let mut outcomes = outcomes.into_iter();
        let fate = |admission: Admission| {
            let outcome = if admission.refused_by.is_none() { outcomes.next() } else { None };
            (admission, outcome)
        };
        Ok(admissions.into_iter().map(fate).collect())
    }
}
