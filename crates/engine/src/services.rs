//! What the engine lends to the services that are built on it, such as the dead drop.

use std::sync::{Arc, Weak};

use switchyard_keys::Keys;
use switchyard_model::Resource;
use switchyard_store::Store;
use tokio::sync::Notify;

use crate::{Engine, Served, conveyor::Notice, lock};

impl Engine {
    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn keys(&self) -> &Keys {
        &self.keys
    }

    /// Rung when any router has news of `topic`. A ring can be lost, so also look each [`Engine::sweep_interval`].
    pub fn doorbell(&self, topic: &str) -> Arc<Notify> {
        let mut doorbells = lock(&self.doorbells);
        let shared = doorbells.get(topic).and_then(Weak::upgrade).unwrap_or_default();
        doorbells.insert(topic.to_owned(), Arc::downgrade(&shared));
        shared
    }

    pub fn ring(&self, topic: &str) {
        self.notify(Notice::Work(topic.to_owned()));
    }

    /// Resolves once the router has begun to stop.
    pub async fn draining(&self) {
        self.draining.cancelled().await;
    }
}

impl Served {
    /// Whether any route has a destination at `adapter`.
    pub fn routes_to(&self, adapter: &str) -> bool {
        self.resources.values().any(|(_, resource)| {
            matches!(resource, Resource::Route(route) if route.spec.destinations.iter().any(|to| to.adapter() == adapter))
        })
    }
}
