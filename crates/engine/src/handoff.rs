//! Hand-offs: freshly committed deliveries on their way to a lane, so that it need not read them back.

use std::{collections::HashMap, sync::Arc};

use bytes::Bytes;
use jiff::Timestamp;
use minicbor::{Decode, Encode, bytes::ByteSlice};
use switchyard_model::{DeliveryId, Endpoint, MessageId, Priority};
use switchyard_store::{Committed, NewMessage, Ready};
use uuid::Uuid;

use crate::{Engine, conveyor::Notice};

/// A larger envelope stays in the store, and its lane is told to look there.
const MAX_ENVELOPE_BYTES: usize = 128 << 10;
/// With the above, this keeps a hand-off well under NATS's default limit of 1 MiB.
const HANDOFF_BYTES: usize = 256 << 10;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct HandOff {
    /// Names one run of one router.
    pub(crate) origin: u64,
    /// Counts that run's hand-offs to this lane from 1, so that a missing one shows.
    pub(crate) number: u64,
    pub(crate) deliveries: Vec<(Endpoint, Ready)>,
}

/// Routers of two versions exchange these during an upgrade: add fields only as optional ones at the end.
#[derive(Encode, Decode)]
struct Wire<'a> {
    #[n(0)]
    origin: u64,
    #[n(1)]
    number: u64,
    #[b(2)]
    deliveries: Vec<WireDelivery<'a>>,
}

#[derive(Encode, Decode)]
struct WireDelivery<'a> {
    #[n(0)]
    id: i64,
    #[n(1)]
    message_id: (u64, u64),
    #[b(2)]
    route: &'a str,
    #[b(3)]
    destination: &'a str,
    #[n(4)]
    priority: u8,
    #[n(5)]
    expires_at: i64,
    #[b(6)]
    sealed: &'a ByteSlice,
    #[b(7)]
    presentation: Option<&'a str>,
    #[n(8)]
    attached_bytes: Option<usize>,
}

impl HandOff {
    pub(crate) fn encode(&self) -> Option<Bytes> {
        let deliveries = self.deliveries.iter().map(|(destination, ready)| WireDelivery {
            id: ready.id.0,
            message_id: ready.message_id.0.as_u64_pair(),
            route: &ready.route,
            destination: destination.as_str(),
            priority: ready.priority.rank(),
            expires_at: ready.expires_at.as_millisecond(),
            sealed: (&*ready.sealed).into(),
            presentation: ready.presentation.as_deref(),
            attached_bytes: Some(ready.attached_bytes).filter(|&bytes| bytes > 0),
        });
        minicbor::to_vec(Wire { origin: self.origin, number: self.number, deliveries: deliveries.collect() })
            .ok()
            .map(Bytes::from)
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        let wire: Wire<'_> = minicbor::decode(bytes).ok()?;
        let delivery = |wire: WireDelivery<'_>| {
            let ready = Ready {
                id: DeliveryId(wire.id),
                message_id: MessageId(Uuid::from_u64_pair(wire.message_id.0, wire.message_id.1)),
                route: wire.route.into(),
                presentation: wire.presentation.map(Arc::from),
                priority: Priority::from_rank(wire.priority)?,
                expires_at: Timestamp::from_millisecond(wire.expires_at).ok()?,
                attempts: 0,
                // A copy, so that one waiting delivery does not keep a whole hand-off in memory.
                sealed: Bytes::copy_from_slice(wire.sealed),
                attached_bytes: wire.attached_bytes.unwrap_or(0),
            };
            Some((wire.destination.parse().ok()?, ready))
        };
        let deliveries = wire.deliveries.into_iter().map(delivery).collect::<Option<_>>()?;
        Some(Self { origin: wire.origin, number: wire.number, deliveries })
    }
}

/// Numbers this router's hand-offs.
pub(crate) struct Outbox {
    origin: u64,
    last_number: HashMap<String, u64>,
}

#[derive(Default)]
struct Load {
    deliveries: Vec<(Endpoint, Ready)>,
    bytes: usize,
    /// Something is in the store that this hand-off does not carry.
    incomplete: bool,
}

impl Outbox {
    pub(crate) fn new() -> Self {
        Self { origin: rand::random(), last_number: HashMap::new() }
    }

    pub(crate) fn hand_off<'a>(
        &mut self,
        engine: &Engine,
        committed: impl Iterator<Item = (&'a NewMessage, &'a Committed)>,
    ) {
        let mut loads = HashMap::<&str, Load>::new();
        let mut doorbells = Vec::new();
        for (message, outcome) in committed {
            let ids = match outcome {
                Committed::Stored(ids) if message.sealed.len() <= MAX_ENVELOPE_BYTES => ids.as_slice(),
                Committed::Stored(_) | Committed::AlreadyStored => &[],
                Committed::Duplicate { .. } => continue,
            };
            for (index, copy) in message.deliveries.iter().enumerate().filter(|(_, copy)| copy.refused.is_none()) {
                let lane = copy.destination.lane();
                if copy.destination.is_pulled() {
                    doorbells.push(lane);
                    continue;
                }
                let load = loads.entry(lane).or_default();
                let Some(&id) = ids.get(index) else {
                    load.incomplete = true;
                    continue;
                };
                let ready = Ready {
                    id,
                    message_id: message.id,
                    route: copy.route.clone(),
                    presentation: copy.presentation.clone(),
                    priority: copy.priority,
                    expires_at: copy.expires_at,
                    attempts: 0,
                    sealed: message.sealed.clone(),
                    attached_bytes: message.attached_bytes,
                };
                let labels = copy.route.len()
                    + copy.destination.as_str().len()
                    + copy.presentation.as_deref().map_or(0, str::len);
                load.bytes += message.sealed.len() + labels + 64;
                load.deliveries.push((copy.destination.clone(), ready));
                if load.bytes >= HANDOFF_BYTES {
                    self.send(engine, lane, std::mem::take(load));
                }
            }
        }
        for (lane, load) in loads.into_iter().filter(|(_, load)| load.incomplete || !load.deliveries.is_empty()) {
            self.send(engine, lane, load);
        }
        doorbells.sort_unstable();
        doorbells.dedup();
        for lane in doorbells {
            engine.notify(Notice::Work(lane.to_owned()));
        }
    }

    /// For a commit whose fate is unknown: the lanes' next hand-offs will send them to the store.
    pub(crate) fn leave_gaps<'a>(&mut self, messages: impl Iterator<Item = &'a NewMessage>) {
        for copy in messages.flat_map(|message| &message.deliveries).filter(|copy| !copy.destination.is_pulled()) {
            self.advance(copy.destination.lane(), 1);
        }
    }

    fn send(&mut self, engine: &Engine, lane: &str, load: Load) {
        // Skipping a number tells the lane to read the store, which keeps what is not carried in its place.
        let number = self.advance(lane, 1 + u64::from(load.incomplete));
        let deliveries = if load.incomplete { Vec::new() } else { load.deliveries };
        engine.convey(lane, HandOff { origin: self.origin, number, deliveries });
    }

    fn advance(&mut self, lane: &str, by: u64) -> u64 {
        let number = self.last_number.entry(lane.to_owned()).or_default();
        *number += by;
        *number
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Arrival {
    InOrder,
    /// One or more before it never came, or came before this lane was opened.
    AfterGap,
    /// Late or repeated. The store has been read since.
    Stale,
}

/// The last hand-off that a lane has seen from each router.
#[derive(Default)]
pub(crate) struct Sequences(HashMap<u64, u64>);

impl Sequences {
    /// Routers come and go. Forgetting one costs a read of the store.
    const REMEMBERED: usize = 1024;

    pub(crate) fn arrive(&mut self, origin: u64, number: u64) -> Arrival {
        if self.0.len() >= Self::REMEMBERED {
            self.0.clear();
        }
        let last = self.0.entry(origin).or_default();
        let arrival = match number.saturating_sub(*last) {
            0 => return Arrival::Stale,
            1 => Arrival::InOrder,
            _ => Arrival::AfterGap,
        };
        *last = number;
        arrival
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hand_off_survives_the_wire_and_a_damaged_one_is_refused() {
        let ready = Ready { presentation: Some("{}".into()), ..crate::lane::tests::ready(7, Priority::Bulk) };
        let handoff = HandOff { origin: u64::MAX, number: 3, deliveries: vec![("a:x".parse().unwrap(), ready)] };
        let bytes = handoff.encode().unwrap();
        assert_eq!(HandOff::decode(&bytes), Some(handoff));
        assert!((0..bytes.len()).all(|length| HandOff::decode(&bytes[..length]).is_none()));
    }

    #[test]
    fn each_router_is_counted_by_itself() {
        use Arrival::*;
        let mut sequences = Sequences::default();
        let arrivals = [(1, 1), (2, 5), (1, 2), (1, 4), (1, 3), (1, 4), (2, 6)].map(|(o, n)| sequences.arrive(o, n));
        assert_eq!(arrivals, [InOrder, AfterGap, InOrder, AfterGap, Stale, Stale, InOrder]);
    }
}
