//! From a packet to what the node routes, with what earlier packets have told of the mesh.

use std::collections::{BTreeMap, VecDeque};

use futures_util::FutureExt;
use prost::Message;
use serde_json::{Value, json};
use switchyard_sdk::{DIRECT_PREFIX, Inbound, Location, Node, Security};
use tokio::task::coop::unconstrained;

use crate::{
    config::Channel,
    proto::{Data, Packet, Position, Telemetry, User, node_name, port},
};

const MAX_NAMES: usize = 4096;
const MAX_NAME_BYTES: usize = 40;
const MAX_AUTHORS: usize = 4096;

pub(crate) enum Heard<'a> {
    OnChannel { channel: &'a Channel, is_private: bool },
    Directly,
}

#[derive(Default)]
pub(crate) struct Listener {
    names: BTreeMap<u32, [String; 2]>,
    /// Recent texts' ids with their senders, since a reply names only the id.
    authors: VecDeque<(u32, u32)>,
    gauges: BTreeMap<&'static str, f64>,
}

pub(crate) fn native_id(packet_id: u32) -> String {
    format!("{packet_id:08x}")
}

/// Through its shortest digits, so that 4.2 stays 4.2.
fn widened(reading: f32) -> f64 {
    reading.to_string().parse().unwrap_or(f64::NAN)
}

fn readings(payload: &[u8]) -> BTreeMap<&'static str, f64> {
    let Telemetry { device, environment } = Telemetry::decode(payload).unwrap_or_default();
    let (device, environment) = (device.unwrap_or_default(), environment.unwrap_or_default());
    let all = [
        ("battery_level", device.battery_level.map(|percent| percent as f32)),
        ("voltage", device.voltage),
        ("channel_utilization", device.channel_utilization),
        ("air_util_tx", device.air_util_tx),
        ("temperature", environment.temperature),
        ("relative_humidity", environment.relative_humidity),
        ("barometric_pressure", environment.barometric_pressure),
    ];
    all.into_iter().filter_map(|(name, reading)| Some((name, widened(reading.filter(|it| it.is_finite())?)))).collect()
}

fn location(payload: &[u8]) -> Option<Location> {
    let Position { latitude, longitude, altitude } = Position::decode(payload).ok()?;
    let (latitude, longitude) = latitude.zip(longitude).filter(|place| *place != (0, 0))?;
    let degrees = |units: i32| f64::from(units) / 1e7;
    let location =
        Location { latitude: degrees(latitude), longitude: degrees(longitude), altitude: altitude.map(f64::from) };
    location.is_on_earth().then_some(location)
}

impl Listener {
    pub(crate) fn learn_name(&mut self, node: u32, user: &User) {
        if self.names.len() >= MAX_NAMES {
            self.names.pop_first();
        }
        let text = |name: &Vec<u8>| String::from_utf8_lossy(name.get(..MAX_NAME_BYTES).unwrap_or(name)).into_owned();
        self.names.insert(node, [&user.long_name, &user.short_name].map(text));
    }

    pub(crate) fn count(&mut self, gauge: &'static str, node: &Node) {
        *self.gauges.entry(gauge).or_default() += 1.0;
        node.gauges(self.gauges.clone());
    }

    /// What our own radio says of itself.
    pub(crate) fn take_own_telemetry(&mut self, payload: &[u8], node: &Node) {
        self.gauges.extend(readings(payload));
        node.gauges(self.gauges.clone());
    }

    pub(crate) fn take(&mut self, packet: &Packet, data: &Data, heard: &Heard<'_>, node: &Node) {
        if packet.rssi != 0 {
            self.gauges.extend([("rssi", packet.rssi.into()), ("snr", widened(packet.snr))]);
            node.gauges(self.gauges.clone());
        }
        if let (port::USER, Ok(user)) = (data.port, User::decode(&data.payload[..])) {
            self.learn_name(packet.from, &user);
        }
        let Some(inbound) = self.inbound(packet, data, heard) else { return };
        self.authors.drain(..(self.authors.len() + 1).saturating_sub(MAX_AUTHORS));
        self.authors.extend((data.port == port::TEXT).then_some((packet.id, packet.from)));
        // Waiting for room would stop the sending too, and only that empties a full node.
        // Unconstrained, or a task that has merely had its turn would take the node for full.
        match unconstrained(node.reserve(0)).now_or_never() {
            Some(slot) => drop(slot.submit(inbound)),
            None => self.count("dropped_messages", node),
        }
    }

    fn inbound(&self, packet: &Packet, data: &Data, heard: &Heard<'_>) -> Option<Inbound> {
        let sender = node_name(packet.from);
        let (endpoint, channel, encrypted) = match *heard {
            Heard::OnChannel { channel, is_private } => (channel.endpoint.clone(), Some(channel), is_private),
            Heard::Directly => ([DIRECT_PREFIX, &sender].concat(), None, packet.pki_encrypted),
        };
        let routine =
            |kind: &str| Inbound { kind: kind.to_owned(), priority: Some("bulk".to_owned()), ..Inbound::default() };
        let content = match data.port {
            port::TEXT => self.text(data)?,
            port::POSITION if channel?.positions => {
                Inbound { location: Some(location(&data.payload)?), ..routine("location") }
            }
            port::TELEMETRY if channel?.telemetry => {
                let readings = Some(readings(&data.payload)).filter(|readings| !readings.is_empty())?;
                Inbound { body: json!(readings).to_string(), ..routine("telemetry") }
            }
            _ => return None,
        };
        // Whoever has a channel's key can claim any number.
        let security =
            Security { authenticated: packet.pki_encrypted || packet.signed, signed: packet.signed, encrypted };
        let (id, native) = (Some(packet.id).filter(|id| *id != 0).map(native_id), self.facts(packet, data));
        Some(Inbound { endpoint, sender, id, native, security: Some(security), ..content })
    }

    fn text(&self, data: &Data) -> Option<Inbound> {
        let subject = Some(data.reply_id).filter(|id| *id != 0);
        let author = self.authors.iter().rev().find(|(id, _)| Some(*id) == subject);
        Some(Inbound {
            kind: if subject.is_some() && data.emoji != 0 { "reaction" } else { "text" }.to_owned(),
            body: Some(String::from_utf8_lossy(&data.payload).into_owned()).filter(|body| !body.is_empty())?,
            reply_to_native: subject.map(native_id),
            reply_to_sender: author.map(|(_, from)| node_name(*from)),
            ..Inbound::default()
        })
    }

    fn facts(&self, packet: &Packet, data: &Data) -> BTreeMap<String, Value> {
        let (names, over_the_air) = (self.names.get(&packet.from), (packet.rssi != 0).then_some(packet));
        let facts = [
            ("rssi", json!(over_the_air.map(|it| it.rssi))),
            ("snr", json!(over_the_air.map(|it| widened(it.snr)))),
            ("hops", json!(packet.hop_start.checked_sub(packet.hop_limit).filter(|_| packet.hop_start != 0))),
            ("via_mqtt", json!(packet.via_mqtt)),
            ("ok_to_mqtt", json!(data.bitfield.is_some_and(|bits| bits & 1 == 1))),
            ("long_name", json!(names.map(|[long, _]| long))),
            ("short_name", json!(names.map(|[_, short]| short))),
        ];
        facts.into_iter().filter(|(_, fact)| !fact.is_null()).map(|(name, fact)| (name.to_owned(), fact)).collect()
    }
}
