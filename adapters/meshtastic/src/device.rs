//! A radio on a serial port or on TCP.

mod handshake;
mod sending;

use std::time::Duration;

use prost::Message;
use switchyard_radio::{Connection, Framing, LinkError, OpenError, Wire};
use switchyard_sdk::{Deliveries, Health, Lane, Node};
use tokio::time::{Instant, sleep_until, timeout_at};

use self::{handshake::Profile, sending::Sender};
use crate::{
    air::{self, MOST_TRIES},
    config::Settings,
    listener::{Heard, Listener},
    proto::{BROADCAST, FromRadio, Packet, Routing, ToRadio, port},
};

const FRAMING: Framing =
    Framing { to_radio: b"\x94\xc3", from_radio: b"\x94\xc3", is_big_endian: true, max_bytes: 512 };
const REPLY_TIMEOUT: Duration = Duration::from_secs(10);
/// How long an adapter that is stopping waits for acknowledgements.
const LINGER: Duration = Duration::from_secs(5);
const NEW_PRESET: &str = "its modem preset is newer than this adapter, so airtime is reckoned as for LongSlow; upgrade";

#[derive(Debug, thiserror::Error)]
pub(crate) enum DeviceError {
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error(transparent)]
    Link(#[from] LinkError),
    #[error("the radio does not answer; check that it runs Meshtastic, and that no other program has it open")]
    Silent,
    #[error("the radio has restarted")]
    Rebooted,
    #[error("the radio gave no number, or LoRa settings that are out of range; check them in the Meshtastic app")]
    Incomplete,
}

type Result<T> = std::result::Result<T, DeviceError>;

async fn read(wire: &mut Wire) -> Result<FromRadio> {
    Ok(wire.read(|body| FromRadio::decode(body).ok()).await?)
}

async fn write(wire: &mut Wire, frame: ToRadio) -> Result<()> {
    Ok(wire.write(&frame.encode_to_vec()).await?)
}

pub(crate) async fn run(
    connection: &Connection,
    settings: &Settings,
    listener: &mut Listener,
    lane: Lane,
) -> Result<()> {
    let Lane { node, deliveries, .. } = lane;
    let open = async {
        let mut wire = connection.open(FRAMING).await?;
        handshake::greet(&mut wire, listener).await.map(|profile| (wire, profile))
    };
    let (wire, profile) = tokio::select! {
        biased;
        () = node.draining() => return Ok(()),
        opened = open => opened?,
    };
    let mut device =
        Device { wire, sender: Sender::new(&profile, settings), profile: &profile, settings, listener, node: &node };
    let ending = device.carry(deliveries).await;
    device.sender.stop(ending.is_ok());
    ending
}

struct Device<'a> {
    wire: Wire,
    sender: Sender<'a>,
    profile: &'a Profile,
    settings: &'a Settings,
    listener: &'a mut Listener,
    node: &'a Node,
}

impl Device<'_> {
    /// Returns once it has drained.
    async fn carry(&mut self, mut deliveries: Deliveries) -> Result<()> {
        let (mut heard_at, mut asked_at, mut reported) = (Instant::now(), None::<Instant>, None);
        loop {
            let trouble = self.profile.trouble(self.settings).or_else(|| self.sender.trouble());
            let trouble = trouble.or_else(|| (!air::is_known(&self.profile.lora)).then(|| NEW_PRESET.to_owned()));
            if reported.as_ref() != Some(&trouble) {
                let state = if trouble.is_some() { Health::Degraded } else { Health::Healthy };
                let tariffs = self.profile.air.tariffs(self.settings, MOST_TRIES);
                self.node.on_air(state, trouble.clone(), self.settings.capabilities(), tariffs);
                reported = Some(trouble);
            }
            let due = self.sender.next();
            let check_at =
                asked_at.map_or(heard_at + self.sender.patience(self.settings.keep_alive), |at| at + REPLY_TIMEOUT);
            tokio::select! {
                biased;
                delivery = deliveries.next() => match delivery {
                    Some(delivery) => self.sender.take(delivery),
                    None => return self.linger().await,
                },
                () = sleep_until(due.map_or(check_at, |(_, at)| at)), if due.is_some() => {
                    if let Some(packet) = due.and_then(|(index, _)| self.sender.attend(index)) {
                        write(&mut self.wire, ToRadio { packet: Some(packet), ..ToRadio::default() }).await?;
                        // It answers every packet, so this is a probe too.
                        asked_at.get_or_insert_with(Instant::now);
                    }
                }
                frame = read(&mut self.wire) => {
                    (heard_at, asked_at) = (Instant::now(), None);
                    self.take(frame?)?;
                }
                () = sleep_until(check_at) => {
                    if asked_at.replace(Instant::now()).is_some() {
                        return Err(DeviceError::Silent);
                    }
                    write(&mut self.wire, ToRadio { heartbeat: Some(()), ..ToRadio::default() }).await?;
                }
            }
        }
    }

    async fn linger(&mut self) -> Result<()> {
        self.sender.outbox.return_unsent();
        let until = Instant::now() + LINGER;
        while !self.sender.outbox.is_empty()
            && let Ok(frame) = timeout_at(until, read(&mut self.wire)).await
        {
            self.take(frame?)?;
        }
        Ok(())
    }

    fn take(&mut self, frame: FromRadio) -> Result<()> {
        frame.queue_status.iter().for_each(|status| self.sender.queued(status));
        frame.packet.iter().for_each(|packet| self.take_packet(packet));
        // It has forgotten its client, though the port is still open.
        if frame.rebooted { Err(DeviceError::Rebooted) } else { Ok(()) }
    }

    fn take_packet(&mut self, packet: &Packet) {
        let Some(data) = &packet.decoded else { return self.listener.count("undecodable_packets", self.node) };
        let is_own = packet.from == self.profile.number;
        let heard = match data.port {
            port::ROUTING => {
                let error = Routing::decode(&data.payload[..]).ok().and_then(|routing| routing.error);
                return error.into_iter().for_each(|error| self.sender.routed(data.request_id, packet.from, error));
            }
            port::TELEMETRY if is_own => return self.listener.take_own_telemetry(&data.payload, self.node),
            // Our own words can come back off the mesh long afterwards.
            _ if is_own => return,
            // Before its channel, which a direct message gives as 0.
            _ if packet.to == self.profile.number => Heard::Directly,
            _ if packet.to != BROADCAST => return,
            _ => match self.settings.channels.iter().find(|channel| channel.slot == packet.channel) {
                Some(channel) => Heard::OnChannel { channel, is_private: self.profile.is_private(channel.slot) },
                None => return,
            },
        };
        self.listener.take(packet, data, &heard, self.node);
    }
}
