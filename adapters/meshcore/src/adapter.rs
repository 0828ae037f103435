//! Carrying messages both ways over one connection, and what outlives it.

use std::{collections::BTreeMap, time::Duration};

use switchyard_sdk::{
    Adapter, BackendError, Capabilities, Deliveries, Description, Health, Lane, Node, Outcome, Receipt, Slot,
};
use tokio::time::{Instant, sleep_until};

use crate::{
    air::Air,
    config::Settings,
    frames::{Command, Reply, Source},
    message::{self, Origin},
    radio::{Radio, RadioError, Result},
    sending::{STAMPS, Sender, Stamps},
};

/// How long an adapter that is stopping waits for acknowledgements.
const LINGER: Duration = Duration::from_secs(5);

pub(crate) struct MeshCore {
    settings: Settings,
    /// Of the last message that was fetched, until the node has it.
    receipt: Option<Receipt>,
}

impl MeshCore {
    pub(crate) fn new(settings: Settings) -> Self {
        Self { settings, receipt: None }
    }
}

fn capabilities(max_text_bytes: usize) -> Capabilities {
    let max_payload = Some(max_text_bytes as u64);
    Capabilities { groups: true, direct_messages: true, receipts: true, max_payload, ..Capabilities::default() }
}

impl Adapter for MeshCore {
    /// The radio has deleted what it handed over.
    const SUBMITS_ON_STANDBY: bool = true;

    fn describe(&self) -> Description {
        let capabilities = capabilities(self.settings.max_text_bytes);
        Description { version: env!("CARGO_PKG_VERSION"), capabilities, window: 1 }
    }

    async fn run(&mut self, Lane { node, deliveries, checkpoints }: Lane) -> std::result::Result<(), BackendError> {
        let (radio, air) = tokio::select! {
            biased;
            () = node.draining() => return Ok(()),
            opened = Radio::open(&self.settings) => opened?,
        };
        let stamps = Stamps::restore(checkpoints.get(STAMPS).map_or("", String::as_str));
        let mut sender = Sender::new(stamps);
        let mut link = Link { adapter: self, node: &node, radio, air, gauges: BTreeMap::new() };
        link.report();
        link.carry(&mut sender, deliveries).await?;
        sender.outbox.give_up_waiting(|_| Outcome::sent());
        Ok(())
    }
}

struct Link<'a> {
    adapter: &'a mut MeshCore,
    node: &'a Node,
    radio: Radio,
    air: Air,
    gauges: BTreeMap<&'static str, f64>,
}

impl Link<'_> {
    /// Returns once it has drained.
    async fn carry(&mut self, sender: &mut Sender, mut deliveries: Deliveries) -> Result<()> {
        let mut probe_at = Instant::now();
        loop {
            self.radio.acks.drain(..).for_each(|code| sender.acknowledged(code));
            let (due, receipt) = (sender.outbox.next(sender.free_at), &mut self.adapter.receipt);
            let may_fetch = self.radio.may_have_messages && receipt.is_none();
            tokio::select! {
                biased;
                delivery = deliveries.next() => match delivery {
                    Some(delivery) => sender.take(delivery, &self.adapter.settings),
                    None => return self.linger(sender).await,
                },
                () = sleep_until(due.map_or(probe_at, |(_, at)| at)), if due.is_some() => {
                    sender.attend(due.map_or(0, |(index, _)| index), &mut self.radio, self.air, self.node).await?;
                }
                Some(_) = async { Some(receipt.as_mut()?.await) } => self.adapter.receipt = None,
                () = sleep_until(probe_at) => {
                    self.probe().await?;
                    probe_at = Instant::now() + self.adapter.settings.keep_alive;
                }
                slot = self.node.reserve(0), if may_fetch => self.fetch(slot).await?,
                unasked = self.radio.listen() => drop(unasked?),
            }
        }
    }

    async fn linger(&mut self, sender: &mut Sender) -> Result<()> {
        sender.outbox.return_unsent();
        let until = Instant::now() + LINGER;
        while !sender.outbox.is_empty()
            && matches!(tokio::time::timeout_at(until, self.radio.listen()).await, Ok(Ok(_)))
        {
            self.radio.acks.drain(..).for_each(|code| sender.acknowledged(code));
        }
        Ok(())
    }

    fn report(&self) {
        let Settings { channels, max_text_bytes, .. } = &self.adapter.settings;
        let capabilities = capabilities(self.air.max_text_bytes().min(*max_text_bytes));
        let empty = channels.iter().find(|(_, slot)| !self.radio.channel_keys.contains_key(slot));
        let trouble = empty.map(|(name, slot)| {
            format!("the radio has no channel in slot {slot}, for {name}; add it in the MeshCore app")
        });
        let state = if trouble.is_some() { Health::Degraded } else { Health::Healthy };
        self.node.on_air(state, trouble, capabilities, self.air.tariffs(channels.keys()));
    }

    /// There is no keep-alive and no notice of a restart, and a push can be lost.
    async fn probe(&mut self) -> Result<()> {
        self.radio.ask(Command::Query).await?;
        self.air = self.radio.read_settings(&self.adapter.settings).await?;
        self.report();
        self.radio.may_have_messages = true;
        for command in [Command::CoreStatistics, Command::RadioStatistics] {
            match self.radio.ask(command).await? {
                Reply::Battery { millivolts } => {
                    self.gauges.extend([("battery_volts", f64::from(millivolts) / 1000.0)])
                }
                Reply::Reception { noise, rssi, snr, transmitted_secs } => self.gauges.extend([
                    ("noise_floor", noise.into()),
                    ("rssi", rssi.into()),
                    ("snr", snr),
                    ("transmitted_seconds", transmitted_secs.into()),
                ]),
                _ => {}
            }
        }
        self.node.gauges(self.gauges.clone());
        Ok(())
    }

    async fn fetch(&mut self, slot: Slot) -> Result<()> {
        // Cleared first, since a push may come before the reply.
        self.radio.may_have_messages = false;
        let message = match self.radio.ask(Command::NextMessage).await? {
            Reply::NoMoreMessages => return Ok(()),
            Reply::Message(message) => Some(message),
            Reply::Other => None,
            _ => return Err(RadioError::Confused),
        };
        self.radio.may_have_messages = true;
        let Some(message) = message else { return Ok(()) };
        let (inbound, outcome) = match message.source {
            Source::Channel(index) => {
                let named = self.adapter.settings.channels.iter().find(|(_, slot)| **slot == index);
                let key = self.radio.channel_keys.get(&index).map_or(&[][..], |key| key);
                (named.and_then(|(endpoint, _)| message::inbound(&message, Origin::Channel { endpoint, key })), Ok(()))
            }
            Source::Contact(prefix) => {
                // If the radio fails now, this is the only copy.
                let found = self.radio.find_contact(&prefix).await;
                let key = found.as_ref().ok().and_then(Option::as_ref);
                (message::inbound(&message, Origin::Contact { prefix: &prefix, key }), found.map(drop))
            }
        };
        match inbound {
            Some(inbound) => self.adapter.receipt = Some(slot.submit(inbound)),
            None => *self.gauges.entry("ignored_messages").or_default() += 1.0,
        }
        self.gauges.extend(message.snr.map(|snr| ("snr", snr)));
        self.node.gauges(self.gauges.clone());
        outcome
    }
}
