//! One opening of the backend, and what is kept between two.

use std::{convert::Infallible, time::Duration};

use switchyard_sdk::{Adapter, BackendError, Capabilities, Description, Lane, Status};
use tokio::time::{Instant, sleep, timeout};

use crate::{
    backend::{Backend, Unusable},
    config::Settings,
    receiving::{Inbox, Receiving},
    sending::{Outbox, Sending},
};

const COUNTERS: [&str; 9] = [
    "ignored_messages",
    "disallowed_messages",
    "view_once_messages",
    "malformed_messages",
    "undecryptable_messages",
    "untrusted_senders",
    "dropped_attachments",
    "recipient_failures",
    "receipts",
];
/// What phones show of a long text.
const MAX_TEXT_BYTES: u64 = 64_000;
/// A full node may be waiting for us to send, and that takes another try at the daemon.
const FLUSH_PATIENCE: Duration = Duration::from_secs(5);

pub(crate) struct Signal<B> {
    settings: Settings,
    backend: B,
    inbox: Inbox,
    outbox: Outbox,
    started: Instant,
}

impl<B: Backend> Signal<B> {
    pub(crate) fn new(settings: Settings, backend: B) -> Self {
        Self { settings, backend, inbox: Inbox::default(), outbox: Outbox::default(), started: Instant::now() }
    }

    /// A daemon that answers says nothing of Signal itself, so the gauges say when that was last heard of.
    async fn watch(&self, status: &Status) -> Result<Infallible, Unusable> {
        loop {
            let joined = self.backend.groups().await?;
            let missing = self.settings.groups.iter().filter(|(_, id)| !joined.contains(id));
            let missing: Vec<_> = missing.map(|(name, _)| name.as_str()).collect();
            let problem = format!("the account is not a member of {}", missing.join(", "));
            status.set_problem("groups", (!missing.is_empty()).then_some(problem));
            status.set_up(true);
            let times =
                [("seconds_since_envelope", self.inbox.last_event()), ("seconds_since_send", self.outbox.last_send())];
            for (gauge, time) in times {
                status.set_gauge(gauge, time.unwrap_or(self.started).elapsed().as_secs() as f64);
            }
            sleep(self.settings.keep_alive).await;
        }
    }
}

impl<B: Backend> Adapter for Signal<B> {
    /// Signal will not give them to another copy.
    const SUBMITS_ON_STANDBY: bool = true;

    fn describe(&self) -> Description {
        let capabilities = Capabilities {
            direct_messages: true,
            groups: true,
            attachments: true,
            replies: true,
            reactions: true,
            edits: true,
            receipts: true,
            max_payload: Some(MAX_TEXT_BYTES),
            ..Capabilities::default()
        };
        Description { version: env!("CARGO_PKG_VERSION"), capabilities, window: 1 }
    }

    async fn run(&mut self, Lane { node, deliveries, .. }: Lane) -> Result<(), BackendError> {
        let Self { settings, backend, inbox, outbox, .. } = &*self;
        let status = &Status::new(&node, &COUNTERS);
        let receiving = Receiving { settings, backend, inbox, outbox, status, node: &node };
        let subscription = backend.subscribe().await;
        if subscription.is_err() {
            timeout(FLUSH_PATIENCE, receiving.flush()).await.ok();
        }
        let subscription = subscription?;
        let sending = Sending { settings, backend, outbox, status };
        let sent = async {
            deliveries.send_in_order(&sending).await;
            Ok(())
        };
        let work = async { tokio::try_join!(receiving.run(subscription), sent) };
        tokio::select! {
            outcome = work => Ok(outcome.map(drop)?),
            Err(error) = self.watch(status) => Err(error.into()),
        }
    }
}
