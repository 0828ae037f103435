//! The rounds of a lane whose adapter has tariffs. Its endpoints share one radio, so they do not send from their own
//! queues: each delivery is enrolled in the store, and the lane calls up one at a time from all that wait there.

use std::time::Duration;

use jiff::Timestamp;
use switchyard_api::AirtimeStatus;
use switchyard_model::{DeliveryId, Envelope, Reason};
use switchyard_routing::{
    Fit, Place, after,
    airtime::{Budget, Class, Crowd, Line, Share, Tariffs, going_before},
};
use switchyard_store::{AirCrowd, AirLine, Enrolment, Ready};
use tokio::time::Instant;

use super::{Driver, StoreResult};
use crate::{
    Dispatch,
    clock::Moment,
    dispatch::{Dispatched, Stop},
    lane::{air::Air, part_id, queue::Load},
};

/// What the first estimates take a message to be.
const TYPICAL_BYTES: u64 = 100;
/// A delivery that keeps others waiting may expire, or be purged, without the lane hearing of it.
const LONGEST_REST: Duration = Duration::from_secs(30);

impl Driver {
    fn budget(&self) -> Budget {
        let airtime = self.served.adapter(&self.name).and_then(|spec| spec.airtime.clone()).unwrap_or_default();
        Budget::of(&airtime, self.link.tariffs.as_ref().and_then(|tariffs| tariffs.legal_ms))
    }

    /// Takes up the ledger once the adapter has tariffs, and keeps its status true.
    pub(super) async fn follow_tariffs(&mut self) -> StoreResult {
        match (&self.link.tariffs, &self.air) {
            (Some(tariffs), None) => {
                let saved = self.engine.store.airtime_ledger(&self.name).await?;
                self.air = Some(Air::restore(saved.as_deref(), tariffs.general.cost_ms(TYPICAL_BYTES)));
            }
            (None, Some(_)) => self.air = None,
            (None, None) => return Ok(()),
            (Some(_), Some(_)) => {}
        }
        let Budget { total_ms, reserve_ms } = self.budget();
        let status = self.air.as_ref().zip(self.link.tariffs.as_ref()).map(|(air, tariffs)| AirtimeStatus {
            used_ms: air.ledger.used_ms(air.now()),
            budget_ms: total_ms,
            reserve_ms,
            legal_ms: tariffs.legal_ms.map(u64::from),
        });
        self.report.send_if_modified(|report| std::mem::replace(&mut report.airtime, status) != status);
        Ok(())
    }

    fn share_of(&self, ready: &Ready) -> Share {
        let share = |Envelope { source, sender, .. }: Envelope| {
            let origin = self.served.adapter(source.adapter()).map(|spec| spec.transport_limits(source.adapter()));
            let class = Class::of(ready.priority, origin.is_some_and(|link| link.class.is_radio()));
            Share::new(class, self.engine.keys.short_digest(["share", &self.name, source.adapter(), &sender]))
        };
        // One that does not open is dead-lettered in its turn.
        let envelope = self.engine.keys.open_envelope(ready.message_id, &ready.sealed);
        envelope.map_or(Share::new(Class::of(ready.priority, false), 0), share)
    }

    async fn lines(&self) -> StoreResult<Vec<Line>> {
        let line = |AirLine { share, destination, first }| Line { share: Share(share), destination, first };
        Ok(self.engine.store.air_lines(&self.name, Timestamp::now()).await?.into_iter().map(line).collect())
    }

    async fn crowds_around(&self, arrivals: &[(Share, Place)]) -> StoreResult<Vec<Crowd>> {
        let places: Vec<_> = arrivals.iter().map(|(_, place)| *place).collect();
        let crowd = |AirCrowd { share, place, size }| Crowd { share: Share(share), place, size };
        Ok(self.engine.store.air_crowds(&self.name, &places, Timestamp::now()).await?.into_iter().map(crowd).collect())
    }

    /// Moves what the queues have buffered into the store's lines.
    pub(super) async fn enrol(&mut self) -> StoreResult {
        let Some(air) = &self.air else { return Ok(()) };
        let buffered = self.queues.values().flat_map(|queue| queue.buffered());
        let arrivals: Vec<_> = buffered.map(|ready| (self.share_of(ready), (ready.priority, ready.id))).collect();
        if arrivals.is_empty() {
            return Ok(());
        }
        let ahead = going_before(&self.crowds_around(&arrivals).await?, &arrivals);
        let (now, budget) = (Timestamp::now(), self.budget());
        let enrolment = |(&(share, (_, id)), ahead): (&(Share, Place), u64)| Enrolment {
            id,
            share: share.0,
            expected_at: after(now, air.wait(share.class(), ahead, budget)),
        };
        let enrolments: Vec<_> = arrivals.iter().zip(ahead).map(enrolment).collect();
        self.engine.store.enrol(self.fence, &enrolments, now).await?;
        self.queues.values_mut().for_each(|queue| queue.forget_buffered());
        self.air.iter_mut().for_each(Air::look_now);
        Ok(())
    }

    /// Moves the delivery whose turn it is to `claiming`, or says when to look again.
    pub(super) async fn call_next(&mut self) -> StoreResult {
        if !self.air.as_ref().is_some_and(|air| air.is_due(Instant::now())) {
            return Ok(());
        }
        self.picked = Moment::now();
        let (lines, budget, now) = (self.lines().await?, self.budget(), Instant::now());
        let Some(air) = &mut self.air else { return Ok(()) };
        // One place beyond the window is for emergencies, which need not wait to know all that is in line either.
        let room = (self.link.window + 1).saturating_sub(self.flights.len());
        let is_whole = self.queues.values().all(|queue| !queue.is_behind());
        let may_go = |line: &&Line| {
            let has_room = if line.share.class() == Class::Emergency { room > 0 } else { room > 1 && is_whole };
            has_room && self.queues.get(&line.destination).is_none_or(|queue| queue.admits(line.first.0, now))
        };
        let next = air.turns.next(lines.iter().filter(may_go));
        let wait = next.and_then(|line| air.blocks(line, budget));
        let Some(line) = next.filter(|_| wait.is_none()) else {
            let pauses = self.queues.values().filter_map(|queue| queue.wakes_at(now));
            let rest = wait.map_or(LONGEST_REST, |wait| wait.min(LONGEST_REST));
            air.look_at = (!lines.is_empty()).then(|| pauses.fold(now + rest, Instant::min));
            return Ok(());
        };
        if let Some(ready) = self.engine.store.call_up(line.first.1).await? {
            air.called = Some(line.share);
            self.queues.entry(line.destination.clone()).or_default().took(Load::of(&ready));
            self.claiming.push((line.destination.clone(), ready));
        }
        Ok(())
    }

    /// Each send of a delivery that is still to be made, with the most that it can cost.
    fn costs_of(&self, dispatch: &Dispatch, tariffs: &Tariffs) -> Vec<(DeliveryId, u64)> {
        let Dispatch { id, content, destination, recipient, .. } = dispatch;
        let tariff = tariffs.of(recipient.is_none().then(|| destination.name()));
        let files: u64 = content.attachments.iter().map(|file| file.size).sum();
        let cost = |(number, text): (u8, &String)| {
            let send = if content.parts.len() > 1 { part_id(*id, number) } else { *id };
            (send, tariff.cost_ms(text.len() as u64 + if number == 1 { files } else { 0 }))
        };
        self.parts.unsent(*id, &content.parts).into_iter().map(cost).collect()
    }

    /// Charges the delivery that was called up, or stops it. The ledger is in the store before anything is sent.
    pub(super) async fn spend_airtime(&mut self, called: Option<&mut Dispatched>) -> StoreResult {
        let (Some(air), Some(tariffs)) = (&self.air, &self.link.tariffs) else { return Ok(()) };
        let (mut ledger, now, mut turn) = (air.ledger.clone(), air.now(), None);
        if let (Some(Ok(dispatch)), Some(share)) = (called.as_deref(), air.called) {
            let costs = self.costs_of(dispatch, tariffs);
            let ms = costs.iter().map(|(_, ms)| ms).sum();
            let fit = ledger.fit(self.budget().limit_for(share.class()), ms, now);
            let patience = self.link.send_timeout * costs.len() as u32;
            costs
                .into_iter()
                .filter(|_| fit == Fit::Now)
                .for_each(|(send, ms)| ledger.reserve(send, ms, patience, now));
            turn = Some((share, dispatch.id, ms, fit, dispatch.bill.clone()));
        }
        if !air.is_saved || ledger != air.ledger {
            self.engine.store.save_airtime_ledger(&self.name, self.fence, &air.saved_form(&ledger)).await?;
        }

        let Some(air) = &mut self.air else { return Ok(()) };
        (air.ledger, air.is_saved) = (ledger, true);
        let (Some((share, id, ms, fit, bill)), Some(called)) = (turn, called) else { return Ok(()) };
        air.blocked = matches!(fit, Fit::After(_)).then_some((id, ms));
        *called = Err(match fit {
            Fit::Now => {
                air.turns.serve(share, ms);
                return Ok(());
            }
            Fit::After(wait) => Stop::Deferred(after(Timestamp::now(), wait), Reason::Airtime),
            Fit::Never => Stop::GivenUp(Reason::PayloadTooLarge),
        });
        self.refunds.extend(bill);
        Ok(())
    }
}
