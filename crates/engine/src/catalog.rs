//! The configuration in force: this node's own file, and the resources that the cluster shares.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use switchyard_keys::{Keys, context};
use switchyard_model::{
    AdapterSpec, DropTerms, Kind, LocalConfig, Owner, PublicServiceSpec, Resource, ResourceKey, RetryPolicy, Settings,
    Whole,
};
use switchyard_routing::{RouteTable, Stamp, StampOf};
use switchyard_store::{Store, StoredResource};
use tokio::sync::{Mutex, watch};

use crate::{Engine, Error, Result};

/// A router that has not been heard from for this long is taken for dead.
pub(crate) const ROUTER_SILENCE: Duration = Duration::from_secs(5);
/// For this long, what a dead router's own routes had queued still goes out.
const ROUTER_MEMORY: Duration = Duration::from_secs(300);

/// One consistent view of the configuration. A change replaces it whole.
#[derive(Debug)]
pub struct Served {
    pub local: Arc<LocalConfig>,
    pub(crate) applied: Arc<Applied>,
    pub(crate) resources: BTreeMap<ResourceKey, (Owner, Resource)>,
    pub(crate) routes: RouteTable,
    dead_drop: Option<(ResourceKey, Arc<DropTerms>)>,
}

/// One generation of the resources in the store.
#[derive(Debug)]
pub(crate) struct Applied {
    pub(crate) generation: u64,
    pub(crate) entries: Vec<Entry>,
    /// Names of routes that this version cannot read. What they have queued is left alone.
    pub(crate) unreadable_routes: Vec<String>,
    /// The same of Policies and Quotas. They may have forbidden anything, so every route is held.
    unreadable_rules: Vec<String>,
}

/// An applied resource, as the store holds it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub owner: Owner,
    pub resource: Resource,
    /// Its owner's name for this version.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub revision: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token_sha256: Option<String>,
}

impl Served {
    fn new(local: Arc<LocalConfig>, applied: Arc<Applied>, keys: &Keys) -> Self {
        let mut resources = BTreeMap::new();
        resources
            .extend(applied.entries.iter().map(|entry| (entry.resource.key(), (entry.owner, entry.resource.clone()))));
        for resource in &local.resources {
            if resources.insert(resource.key(), (Owner::File, resource.clone())).is_some() {
                tracing::warn!(resource = %resource.key(), "this node's file hides an applied resource of the same name");
            }
        }
        let mut table =
            RouteTable::new(resources.values().map(|(_, resource)| resource), &local.settings, |of| stamp(keys, of));
        applied.unreadable_rules.iter().for_each(|name| table.hold_all_for(name));
        let dead_drop = dead_drop(&resources);
        Self { local, applied, resources, routes: table, dead_drop }
    }

    /// As it would be with `drafts` in force, whoever owns their names.
    pub(crate) fn with(&self, drafts: &[Resource], keys: &Keys) -> Self {
        let is_kept = |resource: &Resource| {
            drafts.iter().all(|draft| (draft.kind(), draft.name()) != (resource.kind(), resource.name()))
        };
        let resources = self.resources.values().map(|(_, resource)| resource).filter(|it| is_kept(it)).chain(drafts);
        let local = LocalConfig {
            settings: self.settings().clone(),
            resources: resources.cloned().collect(),
            resolved: BTreeMap::new(),
        };
        let unreadable_rules = self.applied.unreadable_rules.clone();
        let applied = Applied { generation: 0, entries: Vec::new(), unreadable_routes: Vec::new(), unreadable_rules };
        Self::new(Arc::new(local), Arc::new(applied), keys)
    }

    /// The terms of the dead drop, if a PublicService opens one.
    pub fn dead_drop(&self) -> Option<&Arc<DropTerms>> {
        self.dead_drop.as_ref().map(|(_, terms)| terms)
    }

    /// The PublicService of a type of which a backbone has one. The node's file comes first.
    pub fn service(&self, r#type: &str) -> Option<&PublicServiceSpec> {
        let first = ResourceKey { kind: Kind::PublicService, name: String::new() };
        let services = self.resources.range(first..).map_while(|(_, (owner, resource))| match resource {
            Resource::PublicService(service) => Some((*owner, &service.spec)),
            _ => None,
        });
        services
            .filter(|(_, spec)| spec.r#type == r#type)
            .min_by_key(|(owner, _)| *owner != Owner::File)
            .map(|(_, spec)| spec)
    }

    /// Whether `resource` is a dead drop that this node ignores for another.
    pub(crate) fn ignores(&self, resource: &Resource) -> bool {
        resource.as_dead_drop().is_some() && self.dead_drop.as_ref().is_some_and(|(key, _)| *key != resource.key())
    }

    pub fn routes(&self) -> &RouteTable {
        &self.routes
    }

    pub fn settings(&self) -> &Settings {
        &self.local.settings
    }

    pub fn owned(&self) -> impl Iterator<Item = (Owner, &Resource)> + Clone {
        self.resources.values().map(|(owner, resource)| (*owner, resource))
    }

    pub(crate) fn whole(&self) -> Whole<'_> {
        Whole::of(self.settings(), self.owned().map(|(_, resource)| resource))
    }

    pub fn adapters(&self) -> impl Iterator<Item = (&str, &AdapterSpec, Owner)> {
        // Adapters sort before every other kind.
        self.resources.values().map_while(|(owner, resource)| {
            resource.as_adapter().map(|adapter| (adapter.metadata.name.as_str(), &adapter.spec, *owner))
        })
    }

    pub fn adapter(&self, name: &str) -> Option<&AdapterSpec> {
        let (_, resource) = self.resources.get(&ResourceKey { kind: Kind::Adapter, name: name.to_owned() })?;
        resource.as_adapter().map(|adapter| &adapter.spec)
    }

    pub(crate) fn retry_policy(&self, adapter: &str) -> &RetryPolicy {
        self.adapter(adapter).and_then(|spec| spec.retry.as_ref()).unwrap_or(&self.settings().retry)
    }
}

/// A node can start with one in its file while another is applied. The file's wins, then the first by name.
fn dead_drop(resources: &BTreeMap<ResourceKey, (Owner, Resource)>) -> Option<(ResourceKey, Arc<DropTerms>)> {
    let mut all: Vec<_> =
        resources.values().filter_map(|(owner, resource)| Some((*owner, resource.as_dead_drop()?))).collect();
    all.sort_by_key(|(owner, _)| *owner != Owner::File);
    let ((_, winner), hidden) = all.split_first()?;
    for (_, service) in hidden {
        let (ignored, serving) = (&service.metadata.name, &winner.metadata.name);
        tracing::warn!(ignored, serving, "a backbone has one dead drop, and this node ignores a second");
    }
    let key = ResourceKey { kind: Kind::PublicService, name: winner.metadata.name.clone() };
    Some((key, Arc::new(DropTerms::of(&winner.spec))))
}

pub(crate) fn stamp(keys: &Keys, of: StampOf<'_>) -> Stamp {
    Stamp(keys.digest(match of {
        StampOf::Route(name) => ["route stamp", name],
        StampOf::Source(endpoint) => ["source stamp", endpoint.as_str()],
    }))
}

/// Sealed, because an adapter's configuration may name people.
pub(crate) fn seal(keys: &Keys, entry: &Entry) -> StoredResource {
    let (kind, name) = (entry.resource.kind().to_string(), entry.resource.name().to_owned());
    let sealed = keys.seal(&context::resource(&kind, &name), serde_json::json!(entry).to_string().as_bytes());
    StoredResource { kind, name, sealed }
}

pub(crate) fn open(keys: &Keys, kind: &str, name: &str, sealed: &[u8]) -> Option<Entry> {
    serde_json::from_slice(&keys.open(&context::resource(kind, name), sealed).ok()?).ok()
}

async fn read_applied(store: &Store, keys: &Keys) -> Result<Arc<Applied>> {
    let (generation, stored) = store.resources().await?;
    let mut applied =
        Applied { generation, entries: Vec::new(), unreadable_routes: Vec::new(), unreadable_rules: Vec::new() };
    for StoredResource { kind, name, sealed } in stored {
        match open(keys, &kind, &name, &sealed) {
            Some(entry) => applied.entries.push(entry),
            None => {
                tracing::error!(kind, name, "this version cannot read an applied resource, and serves the others");
                match kind.parse() {
                    Ok(Kind::Route) => applied.unreadable_routes.push(name),
                    Ok(Kind::Policy | Kind::Quota) => applied.unreadable_rules.push(name),
                    _ => {}
                }
            }
        }
    }
    Ok(Arc::new(applied))
}

pub(crate) struct Catalog {
    served: watch::Sender<Arc<Served>>,
    /// Orders changes and announcements, so that an older one never replaces a newer.
    changing: Mutex<()>,
}

impl Catalog {
    pub(crate) async fn load(store: &Store, keys: &Keys, local: LocalConfig) -> Result<Self> {
        let served = Served::new(Arc::new(local), read_applied(store, keys).await?, keys);
        Ok(Self { served: watch::Sender::new(Arc::new(served)), changing: Mutex::new(()) })
    }
}

impl Engine {
    pub fn served(&self) -> Arc<Served> {
        self.catalog.served.borrow().clone()
    }

    pub fn watch_served(&self) -> watch::Receiver<Arc<Served>> {
        self.catalog.served.subscribe()
    }

    /// Catches up with the store's generation.
    pub async fn refresh(&self) -> Result<Arc<Served>> {
        if self.store.generation().await? != self.served().applied.generation {
            let _changing = self.catalog.changing.lock().await;
            let (applied, before) = (read_applied(&self.store, &self.keys).await?, self.served());
            if applied.generation != before.applied.generation {
                tracing::info!(generation = applied.generation, "serving a new generation of resources");
                self.catalog.served.send_replace(self.arrange(before.local.clone(), applied).await?);
            }
        }
        Ok(self.served())
    }

    /// Off the threads that renew leases, since many routes and patterns take a while.
    async fn arrange(&self, local: Arc<LocalConfig>, applied: Arc<Applied>) -> Result<Arc<Served>> {
        let engine = self.clone();
        let served = tokio::task::spawn_blocking(move || Arc::new(Served::new(local, applied, &engine.keys)));
        served.await.map_err(|_| Error::stopping())
    }

    pub(crate) async fn replace_local(&self, local: LocalConfig) -> Result<Arc<Served>> {
        let _changing = self.catalog.changing.lock().await;
        let served = self.arrange(Arc::new(local), self.served().applied.clone()).await?;
        // The others hear of a new route first, or they would take what it queues for orphans.
        self.announce(&served).await?;
        self.catalog.served.send_replace(served.clone());
        Ok(served)
    }

    pub(crate) async fn heartbeat(&self) -> Result<()> {
        self.refresh().await?;
        let _changing = self.catalog.changing.lock().await;
        self.announce(&self.served()).await
    }

    pub(crate) async fn announce(&self, served: &Served) -> Result<()> {
        let routes = served.local.resources.iter().filter(|resource| resource.kind() == Kind::Route);
        let routes: Vec<_> = routes.map(Resource::name).collect();
        let keys = self.keys.storage_fingerprints();
        Ok(self.store.announce(&self.router, served.applied.generation, &routes, keys, ROUTER_MEMORY).await?)
    }
}
