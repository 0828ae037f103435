//! The state of the node, its adapters and its routes.

use std::{
    collections::{BTreeMap, HashMap},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::atomic::Ordering,
};

use jiff::Timestamp;
use switchyard_api::{
    PluginHealth, PluginStatus, RouteList, RouteRender, RouteStatus, RouterStatus, SandboxStatus, Status,
};
use switchyard_model::{Owner, Resource};
use tokio::sync::watch;

use super::planning::fault;
use crate::{Engine, Error, Result, lock};

/// Gauges that an adapter has not repeated for this long are hidden.
const GAUGE_LIFETIME_SECS: u64 = 600;

/// What this router knows of each adapter.
#[derive(Default)]
pub(crate) struct AdapterBook {
    pub(crate) attached: HashMap<String, watch::Receiver<PluginStatus>>,
    pub(crate) elsewhere: HashMap<String, PluginStatus>,
    supervised: HashMap<String, Supervision>,
    sandboxes: HashMap<String, SandboxStatus>,
}

impl AdapterBook {
    pub(crate) fn all(&self) -> HashMap<String, PluginStatus> {
        let here = self.attached.iter().map(|(lane, report)| (lane.clone(), report.borrow().clone()));
        self.elsewhere.clone().into_iter().chain(here).collect()
    }

    /// A number that changes when any lane comes up or goes down.
    pub(crate) fn which_are_up(&self) -> u64 {
        let lanes = self.attached.keys().chain(self.elsewhere.keys().filter(|lane| !self.attached.contains_key(*lane)));
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        lanes.filter(|lane| self.is_up(lane)).fold(0, |all, lane| all ^ hasher.hash_one(lane))
    }

    pub(crate) fn is_up(&self, adapter: &str) -> bool {
        let here = self.attached.get(adapter).map(|report| report.borrow().health);
        here.or_else(|| Some(self.elsewhere.get(adapter)?.health)).is_some_and(|health| health != PluginHealth::Down)
    }
}

#[derive(Default)]
struct Supervision {
    restarts: u32,
    trouble: Option<String>,
}

impl Engine {
    /// The id that this run of this router has in the cluster.
    pub fn router_id(&self) -> &str {
        &self.router
    }

    pub fn is_ready(&self) -> bool {
        self.store_is_up() && !self.draining.is_cancelled()
    }

    /// Refuses to begin something long on a router that is stopping.
    pub fn require_running(&self) -> Result<()> {
        if self.draining.is_cancelled() {
            return Err(Error::Unavailable("this router is stopping; connect again".to_owned()));
        }
        Ok(())
    }

    pub fn store_is_up(&self) -> bool {
        self.room.store_answers.load(Ordering::Relaxed) && !self.committer.is_failing()
    }

    pub async fn status(&self) -> Result<Status> {
        let plugins = self.plugins().await?.into_iter().filter(|(_, status)| status.health != PluginHealth::Disabled);
        let others = self.live_routers().await?.into_iter();
        let served = self.served();
        let this = RouterStatus { id: self.router.clone(), generation: served.applied.generation };
        Ok(Status {
            node: served.settings().node_name.clone(),
            node_id: self.keys.node_id().to_owned(),
            public: served.routes.is_public(),
            plugins: plugins.map(|(name, status)| (name, status.connected)).collect(),
            queue: super::queue::counts(&self.room.tallies()),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            router: this.id.clone(),
            generation: this.generation,
            store: self.store.engine().to_owned(),
            conveyor: self.conveyor_state(),
            admitting: self.admitting(),
            routers: others
                .map(|router| RouterStatus { id: router.id, generation: router.generation })
                .chain([this])
                .collect(),
        })
    }

    pub async fn plugins(&self) -> Result<BTreeMap<String, PluginStatus>> {
        self.measure_room().await?;
        self.read_adapters_elsewhere().await?;
        Ok(self.known_plugins())
    }

    pub(crate) async fn read_adapters_elsewhere(&self) -> Result<()> {
        let status = |(lane, router, report): (String, String, String)| {
            (
                lane,
                PluginStatus {
                    connected: true,
                    router: Some(router),
                    ..serde_json::from_str(&report).unwrap_or_default()
                },
            )
        };
        let elsewhere = self.store.lanes_elsewhere(&self.router).await?.into_iter().map(status).collect();
        lock(&self.adapters).elsewhere = elsewhere;
        Ok(())
    }

    pub(crate) fn known_plugins(&self) -> BTreeMap<String, PluginStatus> {
        let (served, tallies, now) = (self.served(), self.room.tallies(), Timestamp::now());
        let book = lock(&self.adapters);
        let mut plugins = BTreeMap::new();
        for (name, spec, _) in served.adapters() {
            let here = book.attached.get(name).map(|report| report.borrow().clone());
            let mut status = here.or_else(|| book.elsewhere.get(name).cloned()).unwrap_or_default();
            if let Some(supervision) = book.supervised.get(name) {
                status.restarts = supervision.restarts;
                if let Some(trouble) = &supervision.trouble {
                    // One that crashes again and again is attached for moments at a time, and still is not healthy.
                    if !status.connected || book.attached.contains_key(name) {
                        (status.health, status.detail) = (PluginHealth::Unhealthy, Some(trouble.clone()));
                    }
                }
            }
            status.sandbox = book.sandboxes.get(name).cloned();
            if !spec.enabled {
                status.health = PluginHealth::Disabled;
            }
            let age_secs = status.gauges_at.map_or(0, |at| now.duration_since(at).as_secs().max(0) as u64);
            status.gauges.retain(|_, gauge| {
                gauge.age_secs = age_secs;
                age_secs < GAUGE_LIFETIME_SECS
            });
            plugins.insert(name.to_owned(), status);
        }
        for tally in tallies.iter().filter(|tally| tally.state.is_open()) {
            if let Some(status) = tally.destination.split_once(':').and_then(|(adapter, _)| plugins.get_mut(adapter)) {
                status.queued += tally.total;
            }
        }
        plugins
    }

    /// Records how a supervised adapter is doing. With `trouble`, it shows as unhealthy.
    pub fn report_supervision(&self, adapter: &str, restarts: u32, trouble: Option<String>) {
        let supervised = &mut lock(&self.adapters).supervised;
        if restarts == 0 && trouble.is_none() {
            supervised.remove(adapter);
        } else {
            supervised.insert(adapter.to_owned(), Supervision { restarts, trouble });
        }
    }

    pub fn report_sandbox(&self, adapter: &str, sandbox: Option<SandboxStatus>) {
        let sandboxes = &mut lock(&self.adapters).sandboxes;
        sandboxes.remove(adapter);
        sandboxes.extend(sandbox.map(|sandbox| (adapter.to_owned(), sandbox)));
    }

    pub fn routes(&self) -> RouteList {
        let served = self.served();
        let whole = served.whole();
        let status = |(owner, resource): &(Owner, Resource)| {
            let Resource::Route(route) = resource else { return None };
            let in_force = served.routes.get(&route.metadata.name);
            let policies = in_force.map(|entry| served.routes.policies_on(entry)).unwrap_or_default();
            let hindrances = if in_force.is_some() { Vec::new() } else { whole.hindrances(resource) };
            let refusals = hindrances.iter().filter(|(cause, _)| cause.shuts_out()).map(|(_, problem)| fault(problem));
            Some(RouteStatus {
                name: route.metadata.name.clone(),
                sources: route.spec.sources.clone(),
                destinations: route.spec.destinations.clone(),
                identity_mode: route.spec.identity_mode,
                render: RouteRender { tag: route.spec.render.tag, max_chars: route.spec.render.max_chars },
                policies: policies.into_iter().map(str::to_owned).collect(),
                missing_policies: in_force.map(|entry| entry.missing_policies.clone()).unwrap_or_default(),
                security_mode: route.spec.mode(),
                refusals: refusals.collect(),
                owner: *owner,
            })
        };
        RouteList { routes: served.resources.values().filter_map(status).collect() }
    }
}
