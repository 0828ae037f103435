//! Carries messages both ways over one connection. No packet id and no pending acknowledgement outlives it.

use std::{collections::VecDeque, future::pending, time::Duration};

use switchyard_sdk::{Deliveries, Delivery, Node, Outcome, Receipt, Slot};
use tokio::time::{Instant, MissedTickBehavior, interval};

use crate::{
    client::{Broker, Event, Failure, Ticket},
    config::{Protocol, Settings},
    inbox::{Counts, Inbox},
    message::Message,
    subscriptions::Subscriptions,
    topic::{Filter, is_publishable},
    window::{Flight, Suspicion, Window},
};

const TICK: Duration = Duration::from_secs(1);

pub(crate) enum Ending {
    Drained,
    /// The broker holds messages that only a new connection will bring.
    Overflowed,
}

/// Acknowledgements that we owe the broker, in the order of arrival, each with the commit that it waits for.
#[derive(Default)]
struct Owed(VecDeque<(Ticket, Option<Receipt>)>);

impl Owed {
    /// Any verdict will do: a refused message that stayed unacknowledged would come back for ever.
    async fn next(&mut self) -> Ticket {
        let Some((ticket, receipt)) = self.0.front_mut() else { return pending().await };
        let ticket = *ticket;
        if let Some(receipt) = receipt {
            receipt.await;
        }
        self.0.pop_front();
        ticket
    }
}

pub(crate) struct Connection<'a> {
    broker: Broker,
    settings: &'a Settings,
    node: &'a Node,
    inbox: &'a mut Inbox,
    owed: Owed,
    window: Window<'a>,
    subscriptions: Subscriptions<'a>,
    reported: Counts,
    draining: bool,
}

impl<'a> Connection<'a> {
    pub(crate) fn new(
        broker: Broker,
        settings: &'a Settings,
        node: &'a Node,
        inbox: &'a mut Inbox,
        suspicion: &'a mut Suspicion,
        stale_filters: &'a mut Vec<Filter>,
    ) -> Result<Self, Failure> {
        inbox.open(broker.terms.session_present, Instant::now());
        Ok(Self {
            window: Window::new(broker.terms.window, suspicion),
            subscriptions: Subscriptions::start(&settings.filters, stale_filters, &broker.client, node)?,
            reported: inbox.counts,
            owed: Owed::default(),
            draining: false,
            broker,
            settings,
            node,
            inbox,
        })
    }

    pub(crate) async fn run(mut self, deliveries: &mut Deliveries) -> Result<Ending, Failure> {
        let outcome = self.carry(deliveries).await;
        self.report();
        outcome.inspect_err(|_| self.window.abandon(&mut self.inbox.echoes))?;
        self.disconnect().await?;
        Ok(if self.draining { Ending::Drained } else { Ending::Overflowed })
    }

    async fn carry(&mut self, deliveries: &mut Deliveries) -> Result<(), Failure> {
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let next_bytes = self.inbox.next_bytes();
            let inbound_is_over = self.inbox.is_closed() && next_bytes.is_none() && self.owed.0.is_empty();
            if inbound_is_over && self.window.oldest().is_none() {
                return Ok(());
            }
            let may_publish =
                !self.draining && !inbound_is_over && self.subscriptions.asked_at().is_none() && self.window.has_room();
            tokio::select! {
                event = self.broker.events.next() => self.handle(event?).await?,
                ticket = self.owed.next() => self.broker.client.acknowledge(ticket)?,
                slot = self.node.reserve(next_bytes.unwrap_or(0)), if next_bytes.is_some() => self.submit(slot),
                Some(delivery) = deliveries.next(), if may_publish => self.publish(delivery)?,
                () = self.node.draining(), if !self.draining => {
                    self.draining = true;
                    self.inbox.drain();
                }
                _ = ticks.tick() => self.tick(Instant::now())?,
            }
        }
    }

    async fn handle(&mut self, event: Event) -> Result<(), Failure> {
        match event {
            Event::Arrived(arrival) => self.inbox.push(arrival, self.settings),
            Event::AckWritten(packet_id) => self.inbox.acknowledged(packet_id),
            Event::PublishWritten(packet_id) => {
                self.window.written(packet_id);
                if self.broker.terms.qos_0_only {
                    self.window.answer(packet_id, Outcome::sent());
                }
            }
            Event::PublishAnswered(packet_id, outcome) => self.window.answer(packet_id, outcome),
            Event::Subscribed(grants) => self.subscriptions.subscribed(&grants, &self.broker.client, self.node)?,
            Event::Unsubscribed => self.subscriptions.unsubscribed(&self.broker.client, self.node).await?,
            Event::Connected(_) | Event::Other => {}
        }
        Ok(())
    }

    fn submit(&mut self, slot: Slot) {
        let (ticket, inbound) = self.inbox.pop();
        let receipt = inbound.map(|inbound| slot.submit(inbound));
        self.owed.0.extend(ticket.map(|ticket| (ticket, receipt)));
    }

    fn publish(&mut self, delivery: Delivery) -> Result<(), Failure> {
        if !is_publishable(&delivery.endpoint) {
            let why = "a topic may not be empty, or hold `+`, `#` or a control character";
            delivery.finish(Outcome::rejected("DESTINATION_UNKNOWN", why));
            return Ok(());
        }
        let (message, now) = (Message::from_outbound(&delivery), Instant::now());
        // In version 5 the subscription itself leaves out our own messages.
        let returns = self.settings.protocol == Protocol::V3 && self.settings.subscribes_to(&message.topic);
        let echo = returns.then(|| message.digest());
        match self.broker.client.publish(message, &self.broker.terms) {
            Ok(()) => {
                echo.into_iter().for_each(|digest| self.inbox.echoes.expect(digest, now));
                self.window.push(Flight { delivery, echo, since: now, packet_id: None });
            }
            Err(large @ Failure::TooLarge { .. }) => {
                delivery.finish(Outcome::rejected("PAYLOAD_TOO_LARGE", large.to_string()));
            }
            Err(failure) => return Err(failure),
        }
        Ok(())
    }

    fn tick(&mut self, now: Instant) -> Result<(), Failure> {
        self.inbox.expire_echoes(now);
        self.report();
        // A broker that answers pings and nothing else.
        let unanswered = self.subscriptions.asked_at().or(self.window.oldest());
        if unanswered.is_some_and(|since| now.duration_since(since) > self.broker.events.patience) {
            return Err(Failure::Silent);
        }
        Ok(())
    }

    fn report(&mut self) {
        let counts = self.inbox.counts;
        let before = std::mem::replace(&mut self.reported, counts);
        let (oversize, qos_0) =
            (counts.dropped_oversize - before.dropped_oversize, counts.dropped_qos_0 - before.dropped_qos_0);
        if oversize > 0 {
            tracing::warn!(count = oversize, "dropped messages that are larger than the node takes");
        }
        if qos_0 > 0 {
            tracing::warn!(count = qos_0, "dropped QoS 0 messages that the node had no room for; publish at QoS 1");
        }
        self.node.gauges([
            ("backlog", self.inbox.len() as f64),
            ("dropped_oversize", counts.dropped_oversize as f64),
            ("dropped_qos_0", counts.dropped_qos_0 as f64),
            ("ignored_echo", counts.ignored_echo as f64),
            ("ignored_retained", counts.ignored_retained as f64),
            ("ignored_stray", counts.ignored_stray as f64),
        ]);
    }

    /// Reads on until the broker hangs up. Closing first, with packets unread, would reset the connection and could
    /// cost the broker our last acknowledgements.
    async fn disconnect(&mut self) -> Result<(), Failure> {
        const FAREWELL: Duration = Duration::from_secs(3);
        self.broker.client.disconnect()?;
        let farewell = async {
            while let Ok(event) = self.broker.events.next().await {
                match event {
                    Event::Arrived(arrival) => self.inbox.push(arrival, self.settings),
                    Event::AckWritten(packet_id) => self.inbox.acknowledged(packet_id),
                    _ => {}
                }
            }
        };
        tokio::time::timeout(FAREWELL, farewell).await.ok();
        self.report();
        Ok(())
    }
}
