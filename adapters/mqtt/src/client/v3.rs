//! MQTT 3.1.1, which rumqttc calls v4.

use futures_util::{StreamExt, stream};
use rumqttc::{
    AsyncClient, ConnectReturnCode, ConnectionError, EventLoop, MqttOptions, NetworkOptions, Packet, Publish, QoS,
    StateError, SubscribeFilter, SubscribeReasonCode, Transport, mqttbytes,
};
use switchyard_sdk::Outcome;

use super::{
    Arrival, Client, Event, EventStream, Failure, Grant, MAX_IN_FLIGHT, MAX_PACKET_BYTES, REQUESTS, Terms, Ticket,
};
use crate::{config::Settings, message::Message, topic::Filter};

pub(super) fn open(settings: &Settings, transport: Transport, network: NetworkOptions) -> (Client, EventStream) {
    let mut options = MqttOptions::new(&settings.client_id, &settings.host, settings.port);
    options.set_transport(transport).set_keep_alive(settings.keep_alive).set_inflight(MAX_IN_FLIGHT);
    options.set_clean_session(false).set_manual_acks(true);
    // The broker cannot be told of a limit. A packet over it would end this connection, and then each next one.
    options.set_max_packet_size(MAX_PACKET_BYTES, MAX_PACKET_BYTES);
    if let Some((username, password)) = &settings.login {
        options.set_credentials(username, password);
    }
    let (client, mut event_loop) = AsyncClient::new(options, REQUESTS);
    event_loop.set_network_options(network);
    (Client::V3(client), stream::unfold((Box::new(event_loop), None), step).boxed())
}

type Progress = (Box<EventLoop>, Option<Failure>);

/// What was read just before a failure comes out ahead of it, so that no answered publish is repeated.
async fn step((mut event_loop, mut failure): Progress) -> Option<(Result<Event, Failure>, Progress)> {
    if failure.is_none() {
        match event_loop.poll().await {
            Ok(rumqttc::Event::Incoming(packet)) => return Some((Ok(event(packet)), (event_loop, None))),
            Ok(rumqttc::Event::Outgoing(written)) => return Some((Ok(written.into()), (event_loop, None))),
            Err(error) => failure = Some(explain(error)),
        }
    }
    let next = match event_loop.state.events.pop_front() {
        Some(rumqttc::Event::Incoming(packet)) => Ok(event(packet)),
        Some(rumqttc::Event::Outgoing(_)) => Ok(Event::Other),
        None => Err(failure.replace(Failure::Closed)?),
    };
    Some((next, (event_loop, failure)))
}

fn event(packet: Packet) -> Event {
    match packet {
        Packet::ConnAck(answer) => Event::Connected(Terms::new(answer.session_present, None)),
        Packet::Publish(Publish { dup, qos, retain, topic, pkid, payload }) => Event::Arrived(Arrival {
            ticket: (qos != QoS::AtMostOnce).then_some(Ticket { packet_id: pkid, qos_2: qos == QoS::ExactlyOnce }),
            redelivered: dup,
            retained: retain,
            message: Message { topic, payload: payload.to_vec(), ..Message::default() },
        }),
        Packet::PubAck(answer) => Event::PublishAnswered(answer.pkid, Outcome::transport_acknowledged()),
        Packet::SubAck(answer) => Event::Subscribed(answer.return_codes.into_iter().map(grant).collect()),
        Packet::UnsubAck(_) => Event::Unsubscribed,
        _ => Event::Other,
    }
}

fn grant(code: SubscribeReasonCode) -> Grant {
    match code {
        SubscribeReasonCode::Success(QoS::AtMostOnce) => Grant::Qos0,
        SubscribeReasonCode::Success(_) => Grant::Reliable,
        SubscribeReasonCode::Failure => Grant::Refused,
    }
}

fn explain(error: ConnectionError) -> Failure {
    match error {
        ConnectionError::Io(error)
        | ConnectionError::MqttState(
            StateError::Io(error) | StateError::Deserialization(mqttbytes::Error::Io(error)),
        ) => error.into(),
        ConnectionError::Tls(error) => error.into(),
        ConnectionError::ConnectionRefused(code) => match code {
            ConnectReturnCode::BadUserNamePassword | ConnectReturnCode::NotAuthorized => Failure::Login,
            ConnectReturnCode::RefusedProtocolVersion => Failure::Version,
            other => Failure::Refused(format!("{other:?}")),
        },
        ConnectionError::MqttState(StateError::ConnectionAborted) => Failure::Closed,
        ConnectionError::NetworkTimeout
        | ConnectionError::FlushTimeout
        | ConnectionError::MqttState(StateError::AwaitPingResp | StateError::CollisionTimeout) => Failure::Silent,
        _ => Failure::Protocol,
    }
}

pub(super) fn subscription(filter: &Filter) -> SubscribeFilter {
    SubscribeFilter::new(filter.as_str().to_owned(), QoS::AtLeastOnce)
}

pub(super) fn acknowledged_by(ticket: Ticket) -> Publish {
    let qos = if ticket.qos_2 { QoS::ExactlyOnce } else { QoS::AtLeastOnce };
    Publish { pkid: ticket.packet_id, ..Publish::new("", qos, []) }
}
