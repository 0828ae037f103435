//! A broker that radios uplink to and downlink from. The adapter is a node of its own there, with the channels' keys.

use std::{sync::Arc, time::Duration};

use prost::Message;
use rumqttc::{
    AsyncClient, ConnectionError, Event, Incoming, MqttOptions, QoS, SubscribeFilter, SubscribeReasonCode,
    TlsConfiguration, Transport,
};
use switchyard_dial::{DialError, trusting};
use switchyard_radio::Outbox;
use switchyard_sdk::{Delivery, Health, Lane, Node, Outcome};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    config::{Broker, Channel, Settings},
    draft::{Draft, PACE, To, fresh_id},
    listener::{Heard, Listener, native_id},
    proto::{BROADCAST, Data, Packet, ServiceEnvelope, node_name, node_number},
};

/// The checkpoint with the number that the adapter chose for itself.
const NODE: &str = "node";
const DEFAULT_HOP_LIMIT: u32 = 3;
const REPLY_TIMEOUT: Duration = Duration::from_secs(10);
/// Far more than an envelope, so that a stranger's message on the topic does not end the connection.
const MAX_MQTT_BYTES: usize = 1 << 20;
/// So many packets in a row that do not decode mean that the key is wrong.
const SUSPICIOUS: u32 = 3;

#[derive(Debug, thiserror::Error)]
pub(crate) enum UplinkError {
    #[error(transparent)]
    Tls(#[from] DialError),
    #[error("cannot use the broker: {0}")]
    Connection(String),
    #[error("the broker refused a subscription; check `topic_root` and this user's rights")]
    Refused,
    #[error("the broker does not answer")]
    Silent,
}

type Result<T> = std::result::Result<T, UplinkError>;
type Events = mpsc::Receiver<Result<Incoming>>;

/// Some of the library's errors quote a whole packet.
fn explain(error: ConnectionError) -> UplinkError {
    UplinkError::Connection(match error {
        ConnectionError::Io(_) | ConnectionError::Tls(_) | ConnectionError::ConnectionRefused(_) => error.to_string(),
        _ => "the connection failed".to_owned(),
    })
}

fn connect(broker: &Broker, settings: &Settings, number: u32) -> Result<(AsyncClient, Events, AbortOnDropHandle<()>)> {
    let mut options = MqttOptions::new(format!("switchyard-{number:08x}"), &broker.host, broker.port);
    options.set_keep_alive(settings.keep_alive).set_max_packet_size(MAX_MQTT_BYTES, MAX_MQTT_BYTES);
    if let Some((name, password)) = &broker.login {
        options.set_credentials(name, password);
    }
    if broker.is_encrypted {
        let tls = trusting(broker.ca_file.as_deref())?.with_no_client_auth();
        options.set_transport(Transport::Tls(TlsConfiguration::Rustls(Arc::new(tls))));
    }
    let ((client, mut connection), (tell, events)) = (AsyncClient::new(options, 8), mpsc::channel(64));
    // A task of its own, since a poll that is cancelled can lose what it has read.
    let poll = async move {
        loop {
            let event = match connection.poll().await {
                Ok(Event::Incoming(packet)) => Ok(packet),
                Ok(Event::Outgoing(_)) => continue,
                Err(error) => Err(explain(error)),
            };
            let has_failed = event.is_err();
            if tell.send(event).await.is_err() || has_failed {
                return;
            }
        }
    };
    Ok((client, events, AbortOnDropHandle::new(tokio::spawn(poll))))
}

pub(crate) async fn run(broker: &Broker, settings: &Settings, listener: &mut Listener, lane: Lane) -> Result<()> {
    let Lane { node, mut deliveries, checkpoints } = lane;
    let known = broker.node.or_else(|| node_number(checkpoints.get(NODE)?));
    let number = known.unwrap_or_else(fresh_id);
    if known.is_none() {
        node.checkpoint(NODE, Some(node_name(number))).await;
    }
    let (client, events, _polling) = connect(broker, settings, number)?;
    let misses = vec![0; settings.channels.len()];
    let mut uplink = Uplink { broker, settings, listener, node: &node, client, events, number, misses };
    tokio::select! {
        biased;
        () = node.draining() => return Ok(()),
        subscribed = uplink.subscribe() => subscribed?,
    }
    let (mut outbox, mut free_at) = (Outbox::default(), Instant::now());
    loop {
        let due = outbox.next(free_at);
        tokio::select! {
            biased;
            delivery = deliveries.next() => match delivery {
                Some(delivery) => outbox.push(delivery, ()),
                None => break outbox.return_unsent(),
            },
            () = sleep_until(due.map_or(free_at, |(_, at)| at)), if due.is_some() => {
                let Some((index, job)) = due.and_then(|(index, _)| Some((index, outbox.get_mut(index)?))) else { continue };
                let outcome = match job.delivery.has_expired() {
                    true => Outcome::rejected("TTL_EXPIRED", "it expired while it waited its turn"),
                    false => uplink.publish(&job.delivery, &mut job.used).await?,
                };
                free_at = if job.used.is_zero() { free_at } else { Instant::now() + PACE.max(2 * job.used) };
                outbox.finish(index, &outcome);
            }
            event = uplink.next_event() => drop(event?),
        }
    }
    Ok(())
}

struct Uplink<'a> {
    broker: &'a Broker,
    settings: &'a Settings,
    listener: &'a mut Listener,
    node: &'a Node,
    client: AsyncClient,
    events: Events,
    number: u32,
    /// For each channel, the packets since the last that decoded.
    misses: Vec<u32>,
}

/// Anybody on the broker can publish a packet in the clear, so on a private channel that is no member's word.
fn open(packet: &mut Packet, channel: &Channel) -> Option<Data> {
    let Some(encrypted) = packet.encrypted.take() else {
        return packet.decoded.take().filter(|_| !channel.key.is_private());
    };
    let plain = (packet.channel == channel.key.channel_hash(&channel.name))
        .then(|| channel.key.apply(packet.from, packet.id, encrypted));
    Data::decode(&plain?[..]).ok().filter(|data| data.port != 0)
}

impl Uplink<'_> {
    fn topic(&self, channel: &Channel, gateway: &str) -> String {
        format!("{}/2/e/{}/{gateway}", self.broker.topic_root, channel.name)
    }

    fn report(&self) {
        let wrong = self.settings.channels.iter().zip(&self.misses).find(|(_, misses)| **misses >= SUSPICIOUS);
        let trouble =
            wrong.map(|(channel, _)| format!("the packets of {} do not decode; check its psk", channel.endpoint));
        let state = if trouble.is_some() { Health::Degraded } else { Health::Healthy };
        self.node.on_air(state, trouble, self.settings.capabilities(), self.broker.air.tariffs(self.settings, 1));
    }

    /// Radios publish at most once, so there is no session to keep.
    async fn subscribe(&mut self) -> Result<()> {
        let filters = self
            .settings
            .channels
            .iter()
            .map(|channel| SubscribeFilter::new(self.topic(channel, "+"), QoS::AtMostOnce));
        self.client.try_subscribe_many(filters.collect::<Vec<_>>()).map_err(|_| UplinkError::Silent)?;
        let granted = |event| match event {
            Incoming::SubAck(answer) => Some(!answer.return_codes.contains(&SubscribeReasonCode::Failure)),
            _ => None,
        };
        self.answer(granted).await?.then(|| self.report()).ok_or(UplinkError::Refused)
    }

    async fn answer<T>(&mut self, pick: impl Fn(Incoming) -> Option<T>) -> Result<T> {
        let wait = async {
            loop {
                if let Some(answer) = pick(self.next_event().await?) {
                    return Ok(answer);
                }
            }
        };
        timeout(REPLY_TIMEOUT, wait).await.map_err(|_| UplinkError::Silent)?
    }

    /// Takes it in, if it is a packet. Cancelling this loses nothing.
    async fn next_event(&mut self) -> Result<Incoming> {
        let event = self.events.recv().await.ok_or(UplinkError::Silent)??;
        if let Incoming::Publish(message) = &event
            && !message.retain
        {
            self.hear(&message.payload);
        }
        Ok(event)
    }

    fn hear(&mut self, payload: &[u8]) {
        let Ok(ServiceEnvelope { packet: Some(mut packet), channel: name, .. }) = ServiceEnvelope::decode(payload)
        else {
            return self.listener.count("undecodable_packets", self.node);
        };
        // Our own come back on the subscription, and from every radio that has heard them.
        if packet.from == self.number || ![BROADCAST, self.number].contains(&packet.to) {
            return;
        }
        let mut channels = self.settings.channels.iter().zip(&mut self.misses);
        let Some((channel, misses)) = channels.find(|(channel, _)| channel.name.as_bytes() == name) else { return };
        let data = open(&mut packet, channel);
        let before = std::mem::replace(misses, if data.is_some() { 0 } else { misses.saturating_add(1) });
        if (before >= SUSPICIOUS) != (*misses >= SUSPICIOUS) {
            self.report();
        }
        let Some(data) = data else { return self.listener.count("undecodable_packets", self.node) };
        // Only our own radio could vouch for these.
        (packet.pki_encrypted, packet.signed, packet.via_mqtt) = (false, false, true);
        let heard = if packet.to == BROADCAST {
            Heard::OnChannel { channel, is_private: channel.key.is_private() }
        } else {
            Heard::Directly
        };
        self.listener.take(&packet, &data, &heard, self.node);
    }

    async fn publish(&mut self, delivery: &Delivery, used: &mut Duration) -> Result<Outcome> {
        let Draft { to, data } = match Draft::of(delivery, self.settings) {
            Ok(draft) => draft,
            Err(refusal) => return Ok(*refusal),
        };
        let Some(channel) =
            self.settings.channels.iter().enumerate().find(|(place, _)| to == To::Channel(*place)).map(|it| it.1)
        else {
            return Ok(Outcome::rejected("UNSUPPORTED_CAPABILITY", "a direct message needs a radio"));
        };
        let (from, id, hop_limit) = (self.number, fresh_id(), self.settings.hop_limit.unwrap_or(DEFAULT_HOP_LIMIT));
        *used = self.broker.air.time_of(&data, false);
        let encrypted = Some(channel.key.apply(from, id, Data { bitfield: Some(1), ..data }.encode_to_vec()));
        let hash = channel.key.channel_hash(&channel.name);
        let packet = Packet {
            from,
            to: BROADCAST,
            channel: hash,
            encrypted,
            id,
            hop_limit,
            hop_start: hop_limit,
            ..Packet::default()
        };
        let gateway = node_name(from);
        let topic = self.topic(channel, &gateway);
        let envelope =
            ServiceEnvelope { packet: Some(packet), channel: channel.name.clone().into(), gateway: gateway.into() };
        self.client
            .try_publish(topic, QoS::AtLeastOnce, false, envelope.encode_to_vec())
            .map_err(|_| UplinkError::Silent)?;
        self.answer(|event| matches!(event, Incoming::PubAck(_)).then_some(())).await?;
        Ok(Outcome::transport_acknowledged().with_native_id(native_id(id)))
    }
}
