//! The engine's [`Bus`] on NATS: hand-offs through a JetStream stream, and notices and ephemeral signals over core NATS.
//!
//! Nothing here is trusted to keep anything. No publish is confirmed and no delivery acknowledged, since the store
//! has every envelope and the lanes see what goes missing. The stream is made again whenever it is found gone.

mod address;
mod consumer;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use async_nats::{
    Client, Event,
    connection::State,
    jetstream::{self, stream},
};
use bytes::Bytes;
use futures_util::{
    StreamExt,
    stream::{BoxStream, once},
};
use switchyard_engine::{Bus, BusEvent};
use tokio::{
    sync::{mpsc, watch},
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

pub use crate::address::NatsFiles;

/// Messages that wait to be written to NATS. One more is dropped.
const OUTBOX: usize = 256;
/// Messages that wait for each subscriber. The client drops what comes after, which shows as a gap.
const SUBSCRIPTION_BUFFER: usize = 256;
/// A hand-off is of no use once a sweep has found its deliveries.
const STREAM_MAX_AGE: Duration = Duration::from_secs(30);
const STREAM_MAX_BYTES: i64 = 128 << 20;
const STREAM_CHECK_INTERVAL: Duration = Duration::from_secs(2);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_millis(250);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It does not quote the URL, which may hold a password.
    #[error("the NATS URL is not valid; write it like nats://user:password@host:4222, with commas between servers")]
    BadUrl,
    #[error("cannot use {} for NATS: {cause}", path.display())]
    File { path: std::path::PathBuf, cause: std::io::Error },
    #[error("cannot set up the NATS client: {0}")]
    Client(#[from] async_nats::ConnectError),
}

pub struct JetStream {
    nats: Nats,
    outbox: mpsc::Sender<(String, Bytes)>,
    /// So that a flood of signals takes no hand-off's place.
    signal_outbox: mpsc::Sender<(String, Bytes)>,
    /// So that a router can say that it lives however many hand-offs wait.
    notice_outbox: mpsc::Sender<(String, Bytes)>,
    _tasks: [AbortOnDropHandle<()>; 4],
}

#[derive(Clone)]
struct Nats {
    client: Client,
    context: jetstream::Context,
    cluster_id: Arc<str>,
    /// Changes at each connection and disconnection.
    link_changes: watch::Receiver<()>,
    has_stream: Arc<AtomicBool>,
}

impl JetStream {
    /// Returns at once, and connects in the background: a router works without NATS.
    pub async fn connect(url: &str, files: NatsFiles, cluster_id: &str, router_name: &str) -> Result<Self, Error> {
        let (servers, options) = address::parse(url).ok_or(Error::BadUrl)?;
        let (changed, link_changes) = watch::channel(());
        let client = files
            .apply(options)
            .await?
            .name(router_name)
            .no_echo()
            .retry_on_initial_connect()
            .reconnect_delay_callback(|attempts| RETRY_PAUSE * attempts.saturating_sub(1).min(8) as u32)
            .connection_timeout(REQUEST_TIMEOUT)
            .ping_interval(Duration::from_secs(2))
            .subscription_capacity(SUBSCRIPTION_BUFFER)
            .client_capacity(OUTBOX)
            .event_callback(move |event| {
                if matches!(event, Event::Connected | Event::Disconnected) {
                    changed.send_replace(());
                }
                tracing::debug!(%event, "NATS");
                std::future::ready(())
            })
            .connect(servers)
            .await?;
        let mut context = jetstream::new(client.clone());
        context.set_timeout(REQUEST_TIMEOUT);
        let nats = Nats { client, context, cluster_id: cluster_id.into(), link_changes, has_stream: Arc::default() };
        let ((outbox, outgoing), (signal_outbox, signals)) = (mpsc::channel(OUTBOX), mpsc::channel(OUTBOX));
        let (notice_outbox, notices) = mpsc::channel(OUTBOX);
        let tasks = [
            tokio::spawn(nats.clone().publish(notices)),
            tokio::spawn(nats.clone().publish(outgoing)),
            tokio::spawn(nats.clone().publish(signals)),
            tokio::spawn(nats.clone().keep_stream()),
        ];
        Ok(Self { nats, outbox, signal_outbox, notice_outbox, _tasks: tasks.map(AbortOnDropHandle::new) })
    }

    fn enqueue(&self, outbox: &mpsc::Sender<(String, Bytes)>, subject: String, payload: Bytes) {
        if self.nats.is_connected() {
            let _dropped = outbox.try_send((subject, payload));
        }
    }

    /// The client subscribes again by itself after an outage.
    fn overhear(&self, subject: String) -> BoxStream<'static, Bytes> {
        let client = self.nats.client.clone();
        let subscriber = once(async move { futures_util::stream::iter(client.subscribe(subject).await) }).flatten();
        subscriber.flatten().map(|message| message.payload).boxed()
    }
}

impl Bus for JetStream {
    fn publish(&self, lane: &str, handoff: Bytes) {
        self.enqueue(&self.outbox, self.nats.lane_subject(lane), handoff);
    }

    fn subscribe(&self, lane: &str) -> BoxStream<'static, BusEvent> {
        consumer::follow(self.nats.clone(), self.nats.lane_subject(lane))
    }

    fn broadcast(&self, notice: Bytes) {
        self.enqueue(&self.notice_outbox, self.nats.subject("notice"), notice);
    }

    fn notices(&self) -> BoxStream<'static, Bytes> {
        self.overhear(self.nats.subject("notice"))
    }

    fn scatter(&self, signals: Bytes) {
        self.enqueue(&self.signal_outbox, self.nats.subject("ephemeral"), signals);
    }

    fn scattered(&self) -> BoxStream<'static, Bytes> {
        self.overhear(self.nats.subject("ephemeral"))
    }

    fn is_connected(&self) -> bool {
        self.nats.is_connected()
    }

    fn is_up(&self) -> bool {
        self.nats.is_connected() && self.nats.has_stream.load(Ordering::Relaxed)
    }
}

impl Nats {
    fn is_connected(&self) -> bool {
        self.client.connection_state() == State::Connected
    }

    fn stream_name(&self) -> String {
        format!("SWITCHYARD_{}", self.cluster_id)
    }

    /// A dot would end the subject's token, and no adapter's name has a tilde.
    fn lane_subject(&self, lane: &str) -> String {
        format!("switchyard.{}.lane.{}", self.cluster_id, lane.replace('.', "~"))
    }

    /// One that is outside the stream.
    fn subject(&self, name: &str) -> String {
        format!("switchyard.{}.{name}", self.cluster_id)
    }

    async fn publish(self, mut outgoing: mpsc::Receiver<(String, Bytes)>) {
        while let Some((subject, payload)) = outgoing.recv().await {
            if let Err(error) = self.client.publish(subject, payload).await {
                tracing::debug!(%error, "could not publish to NATS");
            }
        }
    }

    /// An operator's changes to a stream that exists, such as more replicas, are left alone.
    async fn ensure_stream(&self) -> Result<(), String> {
        if !self.is_connected() {
            return Err("it is out of reach, or refuses these credentials".to_owned());
        }
        let config = stream::Config {
            name: self.stream_name(),
            subjects: vec![format!("switchyard.{}.lane.>", self.cluster_id)],
            max_age: STREAM_MAX_AGE,
            max_bytes: STREAM_MAX_BYTES,
            ..stream::Config::default()
        };
        self.context.get_or_create_stream(config).await.map(drop).map_err(|error| format!("JetStream: {error}"))
    }

    async fn keep_stream(mut self) {
        // The first connection is on its way, and is no outage.
        let _not_yet = timeout(REQUEST_TIMEOUT, self.link_changes.changed()).await;
        let mut was_up = None;
        loop {
            let outcome = self.ensure_stream().await;
            self.has_stream.store(outcome.is_ok(), Ordering::Relaxed);
            match &outcome {
                _ if was_up == Some(outcome.is_ok()) => {}
                Ok(()) => tracing::info!(stream = self.stream_name(), "handing off over NATS"),
                Err(cause) => tracing::warn!(cause, "cannot use NATS; lanes poll the store, and nothing is lost"),
            }
            was_up = Some(outcome.is_ok());
            sleep(RETRY_PAUSE).await;
            if outcome.is_ok() {
                let _no_change = timeout(STREAM_CHECK_INTERVAL, self.link_changes.changed()).await;
            }
        }
    }
}
