//! rumqttc's two clients behind one face.
//!
//! Each pair of client and event loop serves one connection. Left to reconnect, rumqttc would repeat or discard
//! publishes on its own, and would write the old connection's acknowledgements to the new one.

mod failure;
mod v3;
mod v5;

use std::time::Duration;

use futures_util::{StreamExt, stream::BoxStream};
use rumqttc::{NetworkOptions, Outgoing, TlsConfiguration, Transport};
use switchyard_sdk::Outcome;

pub(crate) use self::failure::Failure;
use crate::{
    config::{Protocol, Settings},
    message::Message,
    topic::Filter,
};

/// Unanswered publishes, unless the broker allows fewer.
const MAX_IN_FLIGHT: u16 = 128;
/// Room for an acknowledgement of every packet id beside our publishes, so that a request never has to wait.
const REQUESTS: usize = 1 << 17;
/// The most that MQTT can express.
const MAX_PACKET_BYTES: usize = 268_435_455;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// What acknowledges one arrival.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Ticket {
    pub(crate) packet_id: u16,
    /// We subscribe at QoS 1, but may have inherited the session.
    pub(crate) qos_2: bool,
}

pub(crate) struct Arrival {
    /// `None` at QoS 0.
    pub(crate) ticket: Option<Ticket>,
    pub(crate) redelivered: bool,
    /// The broker is replaying it because we subscribed.
    pub(crate) retained: bool,
    pub(crate) message: Message,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Grant {
    Reliable,
    Qos0,
    Refused,
}

/// What the broker said when it accepted the connection.
pub(crate) struct Terms {
    pub(crate) session_present: bool,
    pub(crate) qos_0_only: bool,
    pub(crate) window: usize,
    max_packet_bytes: usize,
}

impl Terms {
    fn new(session_present: bool, receive_maximum: Option<u16>) -> Self {
        // One place stays free, because rumqttc writes no acknowledgement while its window is full.
        let window = receive_maximum.unwrap_or(u16::MAX).clamp(2, MAX_IN_FLIGHT) - 1;
        Self { session_present, qos_0_only: false, window: window.into(), max_packet_bytes: MAX_PACKET_BYTES }
    }
}

pub(crate) enum Event {
    Connected(Terms),
    Arrived(Arrival),
    AckWritten(u16),
    PublishWritten(u16),
    PublishAnswered(u16, Outcome),
    /// One for each filter, in our order.
    Subscribed(Vec<Grant>),
    Unsubscribed,
    Other,
}

impl From<Outgoing> for Event {
    fn from(outgoing: Outgoing) -> Self {
        match outgoing {
            Outgoing::Publish(packet_id) => Self::PublishWritten(packet_id),
            Outgoing::PubAck(packet_id) | Outgoing::PubRec(packet_id) => Self::AckWritten(packet_id),
            _ => Self::Other,
        }
    }
}

type EventStream = BoxStream<'static, Result<Event, Failure>>;

/// Drives the connection, which dropping it closes. Nothing is read or written unless [`next`](Self::next) is awaited.
pub(crate) struct Events {
    stream: EventStream,
    /// How long the broker may leave anything unanswered.
    pub(crate) patience: Duration,
}

impl Events {
    /// Cancelling it loses nothing, unlike rumqttc's own `poll`, whose future the stream keeps.
    pub(crate) async fn next(&mut self) -> Result<Event, Failure> {
        self.stream.next().await.unwrap_or(Err(Failure::Closed))
    }
}

pub(crate) struct Broker {
    pub(crate) client: Client,
    pub(crate) events: Events,
    pub(crate) terms: Terms,
}

impl Broker {
    pub(crate) async fn connect(settings: &Settings) -> Result<Self, Failure> {
        let transport = match &settings.tls {
            Some(files) => Transport::Tls(TlsConfiguration::Rustls(files.load()?)),
            None => Transport::Tcp,
        };
        // Longer than the two intervals after which rumqttc misses the answer to a ping.
        let patience = 3 * settings.keep_alive;
        let mut network = NetworkOptions::new();
        network.set_tcp_nodelay(true);
        network.set_connection_timeout(patience.as_secs());
        let (client, stream) = match settings.protocol {
            Protocol::V3 => v3::open(settings, transport, network),
            Protocol::V5 { session_expiry_secs, receive_maximum } => {
                v5::open(settings, transport, network, session_expiry_secs, receive_maximum)
            }
        };
        let mut events = Events { stream, patience };
        match tokio::time::timeout(CONNECT_TIMEOUT, events.next()).await.unwrap_or(Err(Failure::Silent)) {
            Ok(Event::Connected(terms)) => Ok(Self { client, events, terms }),
            Ok(_) | Err(Failure::Closed | Failure::Protocol) => Err(Failure::Handshake),
            Err(failure) => Err(failure),
        }
    }
}

/// Requests, which go out in order as [`Events`] is driven.
pub(crate) enum Client {
    V3(rumqttc::AsyncClient),
    V5(rumqttc::v5::AsyncClient),
}

impl Client {
    pub(crate) fn subscribe<'a>(&self, filters: impl Iterator<Item = &'a Filter>) -> Result<(), Failure> {
        match self {
            Self::V3(client) => Ok(client.try_subscribe_many(filters.map(v3::subscription))?),
            Self::V5(client) => Ok(client.try_subscribe_many(filters.map(v5::subscription))?),
        }
    }

    pub(crate) fn unsubscribe(&self, filter: &Filter) -> Result<(), Failure> {
        match self {
            Self::V3(client) => Ok(client.try_unsubscribe(filter.as_str())?),
            Self::V5(client) => Ok(client.try_unsubscribe(filter.as_str())?),
        }
    }

    /// [`Failure::TooLarge`] leaves the connection as it was.
    pub(crate) fn publish(&self, message: Message, terms: &Terms) -> Result<(), Failure> {
        match self {
            Self::V3(client) => {
                Ok(client.try_publish(message.topic, rumqttc::QoS::AtLeastOnce, false, message.payload)?)
            }
            Self::V5(client) => v5::publish(client, message, terms),
        }
    }

    pub(crate) fn acknowledge(&self, ticket: Ticket) -> Result<(), Failure> {
        match self {
            Self::V3(client) => Ok(client.try_ack(&v3::acknowledged_by(ticket))?),
            Self::V5(client) => Ok(client.try_ack(&v5::acknowledged_by(ticket))?),
        }
    }

    pub(crate) fn disconnect(&self) -> Result<(), Failure> {
        match self {
            Self::V3(client) => Ok(client.try_disconnect()?),
            Self::V5(client) => Ok(client.try_disconnect()?),
        }
    }
}
