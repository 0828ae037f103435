//! Following one lane's subject with a throwaway consumer, which is replaced at the first sign of trouble.

use std::time::Duration;

use async_nats::{
    StatusCode, Subscriber,
    jetstream::consumer::{AckPolicy, DeliverPolicy, push},
};
use bytes::Bytes;
use futures_util::{StreamExt, stream::BoxStream};
use switchyard_engine::BusEvent;
use tokio::time::{sleep, timeout};

use crate::{Nats, RETRY_PAUSE};

const HEARTBEAT: Duration = Duration::from_secs(1);
/// With no message and no heartbeat for this long, the consumer is gone.
const SILENCE: Duration = Duration::from_secs(3);
/// The server deletes a consumer that has had no subscriber for this long.
const ABANDONED_AFTER: Duration = Duration::from_secs(5);

pub(crate) fn follow(nats: Nats, subject: String) -> BoxStream<'static, BusEvent> {
    let follower = Follower { nats, subject, subscriber: None };
    futures_util::stream::unfold(follower, async |mut follower| Some((follower.next().await, follower))).boxed()
}

struct Follower {
    nats: Nats,
    subject: String,
    subscriber: Option<Subscriber>,
}

impl Follower {
    async fn next(&mut self) -> BusEvent {
        if let Some(handoff) = self.receive().await {
            return BusEvent::HandOff(handoff);
        }
        self.subscriber = None;
        loop {
            self.nats.link_changes.mark_unchanged();
            match self.consume().await {
                Ok(subscriber) => {
                    self.subscriber = Some(subscriber);
                    return BusEvent::Subscribed;
                }
                Err(error) => tracing::trace!(%error, subject = self.subject, "cannot consume"),
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    async fn receive(&mut self) -> Option<Bytes> {
        let subscriber = self.subscriber.as_mut()?;
        loop {
            let message = tokio::select! {
                message = timeout(SILENCE, subscriber.next()) => message.ok()??,
                _ = self.nats.link_changes.changed() => return None,
            };
            match message.status {
                None => return Some(message.payload),
                Some(StatusCode::IDLE_HEARTBEAT) => {}
                Some(_) => return None,
            }
        }
    }

    async fn consume(&self) -> Result<Subscriber, async_nats::Error> {
        self.nats.ensure_stream().await?;
        let inbox = self.nats.client.new_inbox();
        let subscriber = self.nats.client.subscribe(inbox.clone()).await?;
        let config = push::Config {
            deliver_subject: inbox,
            filter_subject: self.subject.clone(),
            deliver_policy: DeliverPolicy::New,
            ack_policy: AckPolicy::None,
            idle_heartbeat: HEARTBEAT,
            inactive_threshold: ABANDONED_AFTER,
            memory_storage: true,
            ..push::Config::default()
        };
        self.nats.context.create_consumer_on_stream(config, self.nats.stream_name()).await?;
        Ok(subscriber)
    }
}
