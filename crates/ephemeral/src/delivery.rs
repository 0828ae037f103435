//! From an admitted signal to its subscribers, on this router and on every other.

use std::{sync::Arc, time::Instant};

use futures_util::StreamExt;
use jiff::Timestamp;
use switchyard_engine::{Result, lock};
use switchyard_ephemeral_protocol::{Fault, SenderKey, Signal, require};
use switchyard_store::Digest;

use crate::{
    Relay,
    metrics::Stage,
    queue::Waiting,
    rates::{Bucket, units},
    subscribers::Subscriber,
    terms::Terms,
    view::{View, Wanted},
};

/// Eight of the largest envelopes are half of what NATS takes by default.
const SCATTERED_AT_ONCE: usize = 8;

fn shared_buckets(signal: &Signal) -> [Bucket; 2] {
    [Bucket::Realm(signal.realm_id.clone()), Bucket::Total]
}

impl Relay {
    fn mark_of(&self, signal: &Signal) -> Digest {
        self.engine.keys().digest([signal.digest().as_str()])
    }

    /// For one that has passed every check: it goes on once, if there is room in the rates that it shares.
    pub(crate) fn let_pass(&self, signal: &Signal, terms: &Terms) -> std::result::Result<(), Fault> {
        let (mark, mut seen) = (self.mark_of(signal), lock(&self.seen));
        require(!seen.has(mark, signal.expires_at.get()), Fault::Duplicate)?;
        require(lock(&self.rates).spend(&shared_buckets(signal), units(signal), terms, Instant::now()), Fault::Rate)?;
        seen.note(mark, signal.expires_at.get(), Timestamp::now());
        Ok(())
    }

    pub(crate) fn spread(&self, signals: &[Arc<Signal>]) {
        signals.iter().for_each(|signal| self.deliver_here(signal));
        for some in signals.chunks(SCATTERED_AT_ONCE).filter(|_| self.engine.store().is_shared()) {
            self.engine.scatter(some.iter().map(|signal| signal.text()).collect::<Vec<_>>().join("\n").as_bytes());
        }
    }

    fn deliver_here(&self, signal: &Arc<Signal>) {
        if self.subscribers.count() > 0
            && let Err(fault) = self.deliveries.offer(signal)
        {
            self.metrics.drop(Stage::Delivery, fault, 1);
        }
    }

    /// What another router has let pass counts here too, so that repeats and rates hold across the cluster.
    fn take_overheard(&self, signal: Signal, terms: &Terms) {
        let own = match &signal.sender_device_id {
            Some(device) if signal.sender().station_id == terms.own.id => Bucket::Device(device.clone()),
            _ => Bucket::Peer(signal.sender().station_id.clone()),
        };
        for bucket in shared_buckets(&signal).into_iter().chain([own]) {
            lock(&self.rates).charge(bucket, units(&signal), terms, Instant::now());
        }
        let (mark, mut seen) = (self.mark_of(&signal), lock(&self.seen));
        if !seen.has(mark, signal.expires_at.get()) {
            seen.note(mark, signal.expires_at.get(), Timestamp::now());
            self.deliver_here(&Arc::new(signal));
        }
    }

    /// With the subscribers that each may be for. A cut that is not its scope's has none that the check lets by.
    async fn view_for(&self, signals: Vec<&Arc<Signal>>) -> Result<(View, Vec<Vec<Arc<Subscriber>>>)> {
        let cuts = self.cuts(signals.iter().map(|signal| signal.authority_commit_id.clone()).collect()).await?;
        let audience = |signal: &&Arc<Signal>| {
            let members = cuts.get(&signal.authority_commit_id).into_iter().flat_map(|cut| &cut.members);
            self.subscribers.of(members.map(|member| &member.account_id))
        };
        let audiences: Vec<_> = signals.iter().map(audience).collect();
        let wanted = Wanted::default()
            .accounts(signals.iter().map(|signal| signal.sender()))
            .accounts(audiences.iter().flatten().map(|subscriber| &subscriber.caller.account))
            .signals(signals);
        Ok((self.view(wanted).await?, audiences))
    }

    fn hand_out(
        &self,
        view: &View,
        signal: &Arc<Signal>,
        audience: &[Arc<Subscriber>],
    ) -> std::result::Result<(), Fault> {
        let is_sender = |it: &Subscriber| {
            it.caller.account == *signal.sender() && Some(&it.caller.device) == signal.sender_device_id.as_ref()
        };
        let mut others = audience.iter().filter(|subscriber| !is_sender(subscriber)).peekable();
        if others.peek().is_none() {
            return Ok(());
        }
        let (cut, device) = (view.admit(signal)?, view.authenticate(signal)?);
        let key = Arc::new(SenderKey {
            actor: signal.sender_actor_id.clone(),
            verification_method: signal.envelope().proof.verification_method.clone(),
            public_key_b64u: device.key,
            authorization_ref: device.authorization_ref.clone(),
        });
        let may_have_it = |it: &&Arc<Subscriber>| {
            it.is_authorized_in(view, &self.metrics) && cut.member(&it.caller.account).is_some()
        };
        others.filter(may_have_it).for_each(|subscriber| subscriber.offer(signal, &key, &self.metrics));
        Ok(())
    }
}

pub(crate) async fn deliver(relay: Relay) {
    let mut waiting = Waiting::default();
    loop {
        let batch = waiting.next_batch(&relay.deliveries).await;
        let Ok((view, audiences)) = relay.view_for(batch.iter().map(|(signal, _)| signal).collect()).await else {
            relay.metrics.drop(Stage::Delivery, Fault::Unavailable, batch.len());
            continue;
        };
        for ((signal, until), audience) in batch.iter().zip(&audiences) {
            match relay.hand_out(&view, signal, audience) {
                Err(fault) if !waiting.keeps(signal, *until, fault) => relay.metrics.drop(Stage::Delivery, fault, 1),
                _ => {}
            }
            // A batch is many signatures, and durable traffic shares this thread.
            tokio::task::yield_now().await;
        }
    }
}

pub(crate) async fn overhear(relay: Relay) {
    let mut scattered = relay.engine.scattered();
    while let Some(lines) = scattered.next().await {
        let Ok(terms) = relay.terms() else { continue };
        let signals = lines.split(|byte| *byte == b'\n').filter_map(|line| Signal::parse(line).ok());
        signals.for_each(|signal| relay.take_overheard(signal, &terms));
    }
}
