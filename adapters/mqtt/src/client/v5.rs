//! MQTT 5.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use rumqttc::{
    NetworkOptions, Transport,
    v5::{
        self, AsyncClient, ConnectionError, EventLoop, MqttOptions, StateError,
        mqttbytes::{
            self, QoS,
            v5::{
                ConnAck, ConnectReturnCode, Packet, PubAckReason, Publish, PublishProperties, RetainForwardRule,
                SubscribeReasonCode,
            },
        },
    },
};
use switchyard_sdk::Outcome;

use super::{Arrival, Client, Event, EventStream, Failure, Grant, MAX_IN_FLIGHT, REQUESTS, Terms, Ticket};
use crate::{
    config::Settings,
    message::{Message, expiry_from_interval, interval_until},
    topic::Filter,
};

const ID_PROPERTY: &str = "relayfabric-id";
const TRAIL_PROPERTY: &str = "relayfabric-trail";
/// Above what the node takes. The broker discards a larger message without telling us.
const MAX_INCOMING_BYTES: u32 = 16 << 20;

pub(super) fn open(
    settings: &Settings,
    transport: Transport,
    network: NetworkOptions,
    session_expiry_secs: u32,
    receive_maximum: u16,
) -> (Client, EventStream) {
    let mut options = MqttOptions::new(&settings.client_id, &settings.host, settings.port);
    options.set_connection_timeout(network.connection_timeout()).set_network_options(network).set_transport(transport);
    options.set_keep_alive(settings.keep_alive).set_outgoing_inflight_upper_limit(MAX_IN_FLIGHT);
    options.set_clean_start(false).set_session_expiry_interval(Some(session_expiry_secs)).set_manual_acks(true);
    options.set_receive_maximum(Some(receive_maximum)).set_max_packet_size(Some(MAX_INCOMING_BYTES));
    if let Some((username, password)) = &settings.login {
        options.set_credentials(username, password);
    }
    let (client, event_loop) = AsyncClient::new(options, REQUESTS);
    let keep_alive = settings.keep_alive;
    let events = stream::unfold((Box::new(event_loop), None), move |progress| step(progress, keep_alive));
    (Client::V5(client), events.boxed())
}

type Progress = (Box<EventLoop>, Option<Failure>);

/// What was read just before a failure comes out ahead of it, so that no answered publish is repeated.
async fn step(
    (mut event_loop, mut failure): Progress,
    keep_alive: Duration,
) -> Option<(Result<Event, Failure>, Progress)> {
    // A broker may set the interval. If it sets none, rumqttc would ping without a pause.
    if event_loop.options.keep_alive().is_zero() {
        event_loop.options.set_keep_alive(keep_alive);
    }
    if failure.is_none() {
        // Pings are events too, so this ends only a write that the broker does not take, which has no deadline.
        let patience = 3 * keep_alive.max(event_loop.options.keep_alive());
        match tokio::time::timeout(patience, event_loop.poll()).await {
            Ok(Ok(v5::Event::Incoming(packet))) => return Some((Ok(event(packet)), (event_loop, None))),
            Ok(Ok(v5::Event::Outgoing(written))) => return Some((Ok(written.into()), (event_loop, None))),
            Ok(Err(error)) => failure = Some(explain(error)),
            Err(_) => failure = Some(Failure::Stalled),
        }
    }
    let next = match event_loop.state.events.pop_front() {
        Some(v5::Event::Incoming(packet)) => Ok(event(packet)),
        Some(v5::Event::Outgoing(_)) => Ok(Event::Other),
        None => Err(failure.replace(Failure::Closed)?),
    };
    Some((next, (event_loop, failure)))
}

fn event(packet: Packet) -> Event {
    match packet {
        Packet::ConnAck(answer) => Event::Connected(terms(answer)),
        Packet::Publish(publish) => Event::Arrived(arrival(publish)),
        Packet::PubAck(answer) => Event::PublishAnswered(answer.pkid, outcome(answer.reason)),
        Packet::SubAck(answer) => Event::Subscribed(answer.return_codes.into_iter().map(grant).collect()),
        Packet::UnsubAck(_) => Event::Unsubscribed,
        _ => Event::Other,
    }
}

fn terms(ConnAck { session_present, properties, .. }: ConnAck) -> Terms {
    let Some(stated) = properties else { return Terms::new(session_present, None) };
    let usual = Terms::new(session_present, stated.receive_max);
    Terms {
        qos_0_only: stated.max_qos == Some(0),
        max_packet_bytes: stated.max_packet_size.map_or(usual.max_packet_bytes, |bytes| bytes as usize),
        ..usual
    }
}

fn arrival(Publish { dup, qos, retain, topic, pkid, payload, properties }: Publish) -> Arrival {
    let PublishProperties { user_properties, content_type, message_expiry_interval, .. } =
        properties.unwrap_or_default();
    let property = |name| user_properties.iter().find(|(key, _)| key == name).map(|(_, value)| value.clone());
    Arrival {
        ticket: (qos != QoS::AtMostOnce).then_some(Ticket { packet_id: pkid, qos_2: qos == QoS::ExactlyOnce }),
        redelivered: dup,
        retained: retain,
        message: Message {
            topic: String::from_utf8_lossy(&topic).into_owned(),
            payload: payload.to_vec(),
            id: property(ID_PROPERTY),
            trail: property(TRAIL_PROPERTY),
            content_type,
            expires_at: message_expiry_interval.and_then(|seconds| expiry_from_interval(seconds, Timestamp::now())),
        },
    }
}

fn outcome(reason: PubAckReason) -> Outcome {
    let refusal = || format!("the broker refused the message: {reason:?}");
    match reason {
        PubAckReason::Success | PubAckReason::NoMatchingSubscribers => Outcome::transport_acknowledged(),
        PubAckReason::NotAuthorized => Outcome::rejected("POLICY_DENIED", refusal()),
        PubAckReason::TopicNameInvalid => Outcome::rejected("DESTINATION_UNKNOWN", refusal()),
        PubAckReason::PayloadFormatInvalid => Outcome::rejected("UNSUPPORTED_CAPABILITY", refusal()),
        _ => Outcome::retry(refusal()),
    }
}

fn grant(code: SubscribeReasonCode) -> Grant {
    match code {
        SubscribeReasonCode::Success(QoS::AtMostOnce) => Grant::Qos0,
        SubscribeReasonCode::Success(_) => Grant::Reliable,
        _ => Grant::Refused,
    }
}

fn explain(error: ConnectionError) -> Failure {
    match error {
        ConnectionError::Io(error) => error.into(),
        ConnectionError::Tls(error) => error.into(),
        ConnectionError::Timeout(_) => Failure::Silent,
        ConnectionError::ConnectionRefused(code) => match code {
            ConnectReturnCode::BadUserNamePassword | ConnectReturnCode::NotAuthorized => Failure::Login,
            ConnectReturnCode::RefusedProtocolVersion | ConnectReturnCode::UnsupportedProtocolVersion => {
                Failure::Version
            }
            other => Failure::Refused(format!("{other:?}")),
        },
        ConnectionError::MqttState(error) => match error {
            StateError::Io(error) | StateError::Deserialization(mqttbytes::Error::Io(error)) => error.into(),
            StateError::ConnectionAborted => Failure::Closed,
            StateError::AwaitPingResp | StateError::CollisionTimeout => Failure::Silent,
            StateError::ServerDisconnect { reason_code, .. } => Failure::Dismissed(format!("{reason_code:?}")),
            StateError::OutgoingPacketTooLarge { pkt_size, max } => {
                Failure::TooLarge { bytes: pkt_size as usize, limit: max as usize }
            }
            _ => Failure::Protocol,
        },
        _ => Failure::Protocol,
    }
}

pub(super) fn subscription(filter: &Filter) -> mqttbytes::v5::Filter {
    mqttbytes::v5::Filter {
        path: filter.as_str().to_owned(),
        qos: QoS::AtLeastOnce,
        nolocal: true,
        preserve_retain: false,
        retain_forward_rule: RetainForwardRule::Never,
    }
}

pub(super) fn acknowledged_by(ticket: Ticket) -> Publish {
    let qos = if ticket.qos_2 { QoS::ExactlyOnce } else { QoS::AtLeastOnce };
    Publish { pkid: ticket.packet_id, qos, ..Publish::default() }
}

pub(super) fn publish(client: &AsyncClient, message: Message, terms: &Terms) -> Result<(), Failure> {
    let Message { topic, payload, id, trail, content_type, expires_at } = message;
    let named = [(ID_PROPERTY, id), (TRAIL_PROPERTY, trail)].into_iter();
    let properties = PublishProperties {
        user_properties: named.filter_map(|(name, value)| Some((name.to_owned(), value?))).collect(),
        message_expiry_interval: expires_at.map(|expiry| interval_until(expiry, Timestamp::now())),
        content_type,
        ..PublishProperties::default()
    };
    let qos = if terms.qos_0_only { QoS::AtMostOnce } else { QoS::AtLeastOnce };
    // rumqttc would notice only as it writes, and end the connection. Without a packet id, the size is two short.
    let packet = Publish { pkid: 1, ..Publish::new(&topic, qos, payload, Some(properties)) };
    if packet.size() > terms.max_packet_bytes {
        return Err(Failure::TooLarge { bytes: packet.size(), limit: terms.max_packet_bytes });
    }
    Ok(client.try_publish_with_properties(topic, qos, false, packet.payload, packet.properties.unwrap_or_default())?)
}
