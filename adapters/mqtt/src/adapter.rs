//! What outlives a connection to the broker.

use std::collections::BTreeMap;

use switchyard_sdk::{Adapter, BackendError, Capabilities, Description, Lane, Node};
use tokio::time::Instant;

use crate::{
    client::Broker,
    config::Settings,
    connection::{Connection, Ending},
    echo::Echoes,
    inbox::Inbox,
    subscriptions,
    window::Suspicion,
};

/// Enough to keep the broker busy while the node commits results.
const DELIVERIES_PER_TOPIC: u32 = 256;
/// The checkpoint that names the last process to use the broker's session.
const HOLDER: &str = "holder";
/// The checkpoint in which a process that stops leaves the echoes that it still expected.
const ECHOES: &str = "echoes";

pub(crate) struct Mqtt {
    settings: Settings,
    process_id: String,
    inbox: Inbox,
    suspicion: Suspicion,
}

impl Mqtt {
    pub(crate) fn new(settings: Settings) -> Self {
        let process_id = format!("{:032x}", rand::random::<u128>());
        Self { settings, process_id, inbox: Inbox::default(), suspicion: Suspicion::default() }
    }

    async fn take_over(&mut self, checkpoints: &BTreeMap<String, String>, node: &Node) {
        if checkpoints.get(HOLDER) != Some(&self.process_id) {
            self.inbox.forget_session();
            self.inbox.echoes = Echoes::restore(checkpoints.get(ECHOES).map_or("", String::as_str), Instant::now());
            node.checkpoint(HOLDER, Some(self.process_id.clone())).await;
        }
        if checkpoints.contains_key(ECHOES) {
            node.checkpoint(ECHOES, None).await;
        }
    }
}

impl Adapter for Mqtt {
    fn describe(&self) -> Description {
        // No `max_payload`: the node would cut a longer text short, and half of a JSON document is of no use.
        let capabilities = Capabilities { groups: true, attachments: true, ..Capabilities::default() };
        Description { version: env!("CARGO_PKG_VERSION"), capabilities, window: DELIVERIES_PER_TOPIC }
    }

    async fn run(&mut self, Lane { node, mut deliveries, checkpoints }: Lane) -> Result<(), BackendError> {
        self.take_over(&checkpoints, &node).await;
        let mut stale = subscriptions::record(&self.settings.filters, &checkpoints, &node).await;
        loop {
            let broker = tokio::select! {
                biased;
                () = node.draining() => break,
                broker = Broker::connect(&self.settings) => broker?,
            };
            tracing::info!(session_resumed = broker.terms.session_present, "connected to the broker");
            let connection =
                Connection::new(broker, &self.settings, &node, &mut self.inbox, &mut self.suspicion, &mut stale)?;
            match connection.run(&mut deliveries).await? {
                Ending::Drained => break,
                Ending::Overflowed => tracing::info!("reconnecting for the messages that the backlog had no room for"),
            }
        }
        if let Some(saved) = self.inbox.echoes.save() {
            node.checkpoint(ECHOES, Some(saved)).await;
        }
        Ok(())
    }
}
