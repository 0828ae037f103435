//! Brings the broker's session in line with `topics`.
//!
//! A session keeps filters that have left the configuration, and cannot be asked for them. So the node keeps a
//! checkpoint for each filter, from before we subscribe until after we unsubscribe.

use std::collections::BTreeMap;

use switchyard_sdk::{Health, Node};
use tokio::time::Instant;

use crate::{
    client::{Client, Failure, Grant},
    config::Configured,
    message::digest,
    topic::Filter,
};

const KEY_PREFIX: &str = "filter/";

fn key(filter: &Filter) -> String {
    format!("{KEY_PREFIX}{:032x}", digest(filter.as_str(), &[]))
}

/// Records the new filters, and returns those that are recorded and no longer configured.
pub(crate) async fn record(filters: &[Configured], checkpoints: &BTreeMap<String, String>, node: &Node) -> Vec<Filter> {
    for Configured { filter, .. } in filters {
        if !checkpoints.contains_key(&key(filter)) {
            node.checkpoint(key(filter), Some(filter.as_str().to_owned())).await;
        }
    }
    let recorded = checkpoints.iter().filter(|(key, _)| key.starts_with(KEY_PREFIX));
    let recorded = recorded.filter_map(|(_, text)| Filter::parse(text.clone()).ok());
    recorded.filter(|old| filters.iter().all(|configured| configured.filter != *old)).collect()
}

/// One request at a time, and all before the first publish: rumqttc does not check that their packet ids are free.
pub(crate) struct Subscriptions<'a> {
    filters: &'a [Configured],
    stale: &'a mut Vec<Filter>,
    asked_at: Option<Instant>,
    trouble: Option<String>,
}

impl<'a> Subscriptions<'a> {
    /// New filters come first, so that a topic that is in both an old one and a new one has no gap.
    pub(crate) fn start(
        filters: &'a [Configured],
        stale: &'a mut Vec<Filter>,
        client: &Client,
        node: &Node,
    ) -> Result<Self, Failure> {
        let mut this = Self { filters, stale, asked_at: Some(Instant::now()), trouble: None };
        if filters.is_empty() {
            this.proceed(client, node)?;
        } else {
            client.subscribe(filters.iter().map(|configured| &configured.filter))?;
        }
        Ok(this)
    }

    /// When the request that is still unanswered was made.
    pub(crate) fn asked_at(&self) -> Option<Instant> {
        self.asked_at
    }

    pub(crate) fn subscribed(&mut self, grants: &[Grant], client: &Client, node: &Node) -> Result<(), Failure> {
        let first =
            |wanted| self.filters.iter().zip(grants).find(|(_, grant)| **grant == wanted).map(|(at, _)| at.index);
        self.trouble = match (first(Grant::Refused), first(Grant::Qos0)) {
            (Some(index), _) => Some(format!("the broker refused the subscription to `topics[{index}]`")),
            (_, Some(index)) => {
                Some(format!("the broker grants `topics[{index}]` only QoS 0, which can lose messages"))
            }
            (None, None) => None,
        };
        self.proceed(client, node)
    }

    pub(crate) async fn unsubscribed(&mut self, client: &Client, node: &Node) -> Result<(), Failure> {
        if let Some(filter) = self.stale.pop() {
            node.checkpoint(key(&filter), None).await;
        }
        self.proceed(client, node)
    }

    fn proceed(&mut self, client: &Client, node: &Node) -> Result<(), Failure> {
        self.asked_at = self.stale.last().map(|_| Instant::now());
        match (self.stale.last(), &self.trouble) {
            (Some(filter), _) => client.unsubscribe(filter)?,
            (None, Some(trouble)) => {
                tracing::warn!("{trouble}");
                node.report(Health::Degraded, Some(trouble.clone()), None);
            }
            (None, None) => node.healthy(),
        }
        Ok(())
    }
}
