//! What the API server holds, as far as its watches have told. A list replaces a shelf only once it is whole.
//!
//! Objects stay untyped, so that one which this version cannot read is that object's fault and not the whole watch's.

use std::{collections::BTreeMap, sync::Arc};

use futures_util::{StreamExt, stream::BoxStream};
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind},
    runtime::{WatchStreamExt, watcher},
};
use tokio::{sync::mpsc, task::JoinSet};

use crate::{Context, secrets::ADAPTER_SECRET_LABEL, workload::MANAGED_SELECTOR};

const WAITING_CHANGES: usize = 4096;

/// One watched set of objects.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Shelf {
    Adapter,
    Route,
    Policy,
    Quota,
    PublicService,
    FederationPeer,
    /// Secrets that are labelled for adapters. No other is ever read for one.
    OfferedSecret,
    OwnSecret,
    Deployment,
    Claim,
}

impl Shelf {
    /// A large set reaches the routers in this order, so Routes come after all that restricts them.
    pub(crate) const CUSTOM: [Self; 6] =
        [Self::Adapter, Self::Policy, Self::Quota, Self::PublicService, Self::FederationPeer, Self::Route];
    const BUILT_IN: [Self; 4] = [Self::OfferedSecret, Self::OwnSecret, Self::Deployment, Self::Claim];

    /// Its group, version, kind and plural.
    fn names(self) -> (&'static str, &'static str, &'static str, &'static str) {
        let (group, version) = switchyard_model::API_VERSION.split_once('/').unwrap_or_default();
        match self {
            Self::Adapter => (group, version, "Adapter", "adapters"),
            Self::Route => (group, version, "Route", "routes"),
            Self::Policy => (group, version, "Policy", "policies"),
            Self::Quota => (group, version, "Quota", "quotas"),
            Self::PublicService => (group, version, "PublicService", "publicservices"),
            Self::FederationPeer => (group, version, "FederationPeer", "federationpeers"),
            Self::OfferedSecret | Self::OwnSecret => ("", "v1", "Secret", "secrets"),
            Self::Deployment => ("apps", "v1", "Deployment", "deployments"),
            Self::Claim => ("", "v1", "PersistentVolumeClaim", "persistentvolumeclaims"),
        }
    }

    pub(crate) fn kind(self) -> &'static str {
        self.names().2
    }

    pub(crate) fn resource(self) -> ApiResource {
        let (group, version, kind, plural) = self.names();
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural)
    }

    pub(crate) fn api(self, context: &Context) -> Api<DynamicObject> {
        Api::namespaced_with(context.client.clone(), &context.namespace, &self.resource())
    }

    fn watch(self, context: &Context) -> BoxStream<'static, watcher::Result<watcher::Event<DynamicObject>>> {
        let config = match self {
            Self::OfferedSecret => watcher::Config::default().labels(&format!("{ADAPTER_SECRET_LABEL}=true")),
            Self::OwnSecret | Self::Deployment | Self::Claim => watcher::Config::default().labels(MANAGED_SELECTOR),
            _ => watcher::Config::default(),
        };
        watcher(self.api(context), config).default_backoff().boxed()
    }
}

type Objects = BTreeMap<String, Arc<DynamicObject>>;

enum Change {
    Listed(Objects),
    Applied(Box<DynamicObject>),
    Deleted(Box<DynamicObject>),
}

pub(crate) struct Cache {
    shelves: BTreeMap<Shelf, Objects>,
    changes: mpsc::Receiver<(Shelf, Change)>,
    _watches: JoinSet<()>,
}

impl Cache {
    /// Returns once every shelf has been listed in full.
    pub(crate) async fn fill(context: &Context) -> Self {
        let (sender, changes) = mpsc::channel(WAITING_CHANGES);
        let mut watches = JoinSet::new();
        for shelf in Shelf::CUSTOM.into_iter().chain(Shelf::BUILT_IN) {
            watches.spawn(follow(shelf, shelf.watch(context), sender.clone()));
        }
        let expected = watches.len();
        let mut cache = Self { shelves: BTreeMap::new(), changes, _watches: watches };
        while cache.shelves.len() < expected {
            cache.changed().await;
        }
        cache
    }

    /// Waits for news, and takes in all that there is. Nothing is lost if this is dropped.
    pub(crate) async fn changed(&mut self) {
        match self.changes.recv().await {
            Some((shelf, change)) => self.take(shelf, change),
            None => std::future::pending().await,
        }
        self.catch_up();
    }

    pub(crate) fn catch_up(&mut self) {
        for _ in 0..self.changes.len() {
            let Ok((shelf, change)) = self.changes.try_recv() else { break };
            self.take(shelf, change);
        }
    }

    fn take(&mut self, shelf: Shelf, change: Change) {
        match change {
            Change::Listed(objects) => drop(self.shelves.insert(shelf, objects)),
            Change::Applied(object) => self.put(shelf, *object),
            Change::Deleted(object) => {
                if self.get(shelf, &object.name_any()).is_some_and(|held| held.metadata.uid == object.metadata.uid) {
                    self.remove(shelf, &object.name_any());
                }
            }
        }
    }

    /// Also for the answer to a write, so that the next pass does not repeat it before the watch has caught up.
    pub(crate) fn put(&mut self, shelf: Shelf, object: DynamicObject) {
        let version = |object: &DynamicObject| object.metadata.resource_version.as_ref()?.parse::<u128>().ok();
        let held = self.get(shelf, &object.name_any()).and_then(|held| version(held));
        let is_stale = held.zip(version(&object)).is_some_and(|(held, offered)| offered < held);
        if let Some(objects) = self.shelves.get_mut(&shelf).filter(|_| !is_stale) {
            objects.insert(object.name_any(), trimmed(object));
        }
    }

    pub(crate) fn remove(&mut self, shelf: Shelf, name: &str) {
        self.shelves.get_mut(&shelf).and_then(|objects| objects.remove(name));
    }

    pub(crate) fn get(&self, shelf: Shelf, name: &str) -> Option<&Arc<DynamicObject>> {
        self.shelves.get(&shelf)?.get(name)
    }

    /// By name. An Adapter that is being deleted counts as gone, or its objects would be made again as they are collected.
    pub(crate) fn all(&self, shelf: Shelf) -> impl Iterator<Item = &Arc<DynamicObject>> {
        let objects = self.shelves.get(&shelf).into_iter().flat_map(Objects::values);
        objects.filter(move |object| shelf != Shelf::Adapter || object.metadata.deletion_timestamp.is_none())
    }
}

fn trimmed(mut object: DynamicObject) -> Arc<DynamicObject> {
    object.metadata.managed_fields = None;
    Arc::new(object)
}

async fn follow(
    shelf: Shelf,
    mut events: BoxStream<'static, watcher::Result<watcher::Event<DynamicObject>>>,
    changes: mpsc::Sender<(Shelf, Change)>,
) {
    let (mut listing, mut is_failing) = (Objects::new(), false);
    while let Some(event) = events.next().await {
        let change = match event {
            Ok(watcher::Event::Init) => {
                listing.clear();
                continue;
            }
            Ok(watcher::Event::InitApply(object)) => {
                listing.insert(object.name_any(), trimmed(object));
                continue;
            }
            Ok(watcher::Event::InitDone) => Change::Listed(std::mem::take(&mut listing)),
            Ok(watcher::Event::Apply(object)) => Change::Applied(Box::new(object)),
            Ok(watcher::Event::Delete(object)) => Change::Deleted(Box::new(object)),
            Err(error) => {
                if !std::mem::replace(&mut is_failing, true) {
                    tracing::warn!(kind = shelf.kind(), "cannot watch; are the CRDs and the Role installed? {error}");
                }
                continue;
            }
        };
        is_failing = false;
        if changes.send((shelf, change)).await.is_err() {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use watcher::Event::{Init, InitApply, InitDone};

    use super::*;

    #[tokio::test]
    async fn a_list_that_breaks_off_is_never_passed_on() {
        let page = |name| Ok(InitApply(DynamicObject::new(name, &Shelf::Route.resource())));
        let broken = || [Ok(Init), page("deleted since"), Err(watcher::Error::NoResourceVersion)];
        let events = broken().into_iter().chain([Ok(Init), page("a"), page("b"), Ok(InitDone)]).chain(broken());
        let (sender, mut changes) = mpsc::channel(16);

        follow(Shelf::Route, futures_util::stream::iter(events).boxed(), sender).await;

        let Some((_, Change::Listed(listed))) = changes.recv().await else { panic!("the first change is no list") };
        assert_eq!(listed.keys().collect::<Vec<_>>(), ["a", "b"]);
        assert!(changes.recv().await.is_none());
    }
}
