//! Applying and deleting resources, and reloading the node's own file.

use std::time::Duration;

use switchyard_api::{Applied, Happening, OwnedResource, Principal, Reloaded, ResourceList, Role, WriteOptions};
use switchyard_model::{Kind, LocalConfig, Owner, Resource, ResourceKey, Severity, validate};
use switchyard_store::RouterRecord;
use tokio::time::{Instant, sleep};

use super::{
    hidden::{WrittenSecrets, hide},
    planning::{Owners, Swap, belongs_to, clash, describe, plan_change, routes_in_files, shut_out, warning},
};
use crate::{
    Chore, Engine, Error, Result,
    catalog::{ROUTER_SILENCE, seal},
    conveyor::Notice,
};

/// Writers that lose the race for a generation try again this often.
const SWAP_ATTEMPTS: usize = 50;
const ROLLOUT_DEADLINE: Duration = Duration::from_secs(3);

fn permit(by: &Principal, mut kinds: impl Iterator<Item = Kind>) -> Result<()> {
    let Some(kind) = kinds.find(|kind| !by.rights.has_any(Role::writers_of(*kind))) else { return Ok(()) };
    let roles: Vec<_> = Role::writers_of(kind).iter().chain([&Role::Administrator]).map(|role| role.as_str()).collect();
    Err(Error::Forbidden(format!("to change a resource of the kind {kind} takes the role {}", roles.join(" or "))))
}

/// The generation after a write, and the live routers that do not serve it yet.
pub(super) type Rollout = (u64, Vec<String>);

impl Engine {
    pub async fn resources(&self) -> Result<ResourceList> {
        let served = self.refresh().await?;
        let routes_in_other_files = &routes_in_files(&self.live_routers().await?);
        let (whole, _) = Owners { served: &served, routes_in_other_files }.whole([], |_| false);
        let item = |(owner, resource): &(Owner, Resource)| OwnedResource {
            owner: *owner,
            resource: hide(&self.keys, resource.clone()),
            warnings: whole.hindrances(resource).iter().map(warning).collect(),
        };
        Ok(ResourceList { generation: served.applied.generation, items: served.resources.values().map(item).collect() })
    }

    pub async fn apply(&self, mut resources: Vec<Resource>, options: WriteOptions, by: &Principal) -> Result<Applied> {
        permit(by, resources.iter().map(Resource::kind))?;
        if resources.iter().any(|resource| resource.kind() == Kind::Adapter) {
            let served = self.refresh().await?;
            let known = WrittenSecrets::of(&self.keys, served.applied.entries.iter().map(|entry| &entry.resource));
            resources.iter_mut().try_for_each(|resource| known.reveal(resource))?;
        }
        let (errors, warnings): (Vec<_>, Vec<_>) =
            validate(&resources, Owner::Api).into_iter().partition(|problem| problem.severity == Severity::Error);
        if !errors.is_empty() {
            return Err(Error::Invalid(errors));
        }
        let mut applied = self.change(&resources, &[], options, by).await?;
        applied.warnings.extend(warnings.iter().map(describe));
        Ok(applied)
    }

    pub async fn delete(&self, keys: Vec<ResourceKey>, options: WriteOptions, by: &Principal) -> Result<Applied> {
        self.change(&[], &keys, options, by).await
    }

    pub(super) async fn change(
        &self,
        put: &[Resource],
        delete: &[ResourceKey],
        options: WriteOptions,
        by: &Principal,
    ) -> Result<Applied> {
        permit(by, put.iter().map(Resource::kind).chain(delete.iter().map(|key| key.kind)))?;
        let (applied, (generation, lagging_routers)) =
            self.write(options, &by.name, |owners| plan_change(owners, put, delete)).await?;
        Ok(Applied { generation, lagging_routers, ..applied })
    }

    /// Plans a change against the latest generation and makes it, planning again if another writer was first.
    pub(super) async fn write<T>(
        &self,
        options: WriteOptions,
        actor: &str,
        plan: impl Fn(&Owners<'_>) -> Result<(Swap, T)>,
    ) -> Result<(T, Rollout)> {
        let others = self.live_routers().await?;
        let routes_in_other_files = routes_in_files(&others);
        for _ in 0..SWAP_ATTEMPTS {
            let served = self.refresh().await?;
            let generation = served.applied.generation;
            if let Some(expected) = options.if_generation.filter(|&expected| expected != generation) {
                return Err(Error::Conflict(format!(
                    "the generation is {generation}, not {expected}; read the resources again"
                )));
            }
            let (swap, answer) = plan(&Owners { served: &served, routes_in_other_files: &routes_in_other_files })?;
            if swap.put.is_empty() && swap.delete.is_empty() {
                return Ok((answer, (generation, behind(others, generation))));
            }
            swap.check_limits(&served)?;
            if options.dry_run {
                return Ok((answer, (generation, behind(others, generation))));
            }
            let stored: Vec<_> = swap.put.iter().map(|entry| seal(&self.keys, entry)).collect();
            let gone: Vec<_> = swap.delete.iter().map(|key| (key.kind.as_str(), key.name.as_str())).collect();
            if self.store.swap_resources(generation, &stored, &gone, actor).await.map_err(Error::after_write)? {
                self.audit(swap.deeds(actor, &served)).await;
                self.emit(|| Happening::ConfigApplied { restart_required: Vec::new() });
                // The change is made, whatever fails from here on, and every router will come to it by itself.
                let lagging = self.roll_out(generation + 1).await.unwrap_or_else(|_| vec![self.router.clone()]);
                return Ok((answer, (generation + 1, lagging)));
            }
        }
        Err(Error::Unavailable("other writers keep changing the resources; nothing was changed".to_owned()))
    }

    pub(super) async fn live_routers(&self) -> Result<Vec<RouterRecord>> {
        let mut others = self.store.routers_besides(&self.router).await?;
        others.retain(|router| router.silent_for < ROUTER_SILENCE);
        Ok(others)
    }

    /// Waits for the live routers to serve `generation`, and returns those that do not in time.
    async fn roll_out(&self, generation: u64) -> Result<Vec<String>> {
        self.notify(Notice::Resources);
        self.refresh().await?;
        self.abandon_orphans(&self.measure_room().await?).await?;
        let deadline = Instant::now() + ROLLOUT_DEADLINE;
        loop {
            let lagging = behind(self.live_routers().await?, generation);
            if lagging.is_empty() || Instant::now() >= deadline {
                return Ok(lagging);
            }
            sleep(Duration::from_millis(20)).await;
        }
    }

    /// Replaces the node's own configuration, which the caller has read and validated.
    pub async fn reload(&self, mut config: LocalConfig, actor: &str) -> Result<Reloaded> {
        let before = self.refresh().await?;
        for key in config.resources.iter().map(Resource::key) {
            if let Some((owner, _)) = before.resources.get(&key).filter(|(owner, _)| *owner != Owner::File) {
                return Err(Error::Conflict(belongs_to(&key, *owner)));
            }
        }
        // The file may keep a dead drop that it started with.
        let applied = || before.applied.entries.iter().map(|entry| (entry.owner, &entry.resource));
        let mut added = config.resources.iter().filter(|resource| !before.resources.contains_key(&resource.key()));
        if let Some(message) = added.find_map(|resource| clash(resource, applied())) {
            return Err(Error::Conflict(message));
        }
        let mut restart_required = Vec::new();
        if config.settings.data_dir != before.settings().data_dir {
            config.settings.data_dir.clone_from(&before.settings().data_dir);
            restart_required.push("node.data_dir".to_owned());
        }
        if config.settings.federation.listen != before.settings().federation.listen {
            config.settings.federation.listen = before.settings().federation.listen;
            restart_required.push("federation.listen".to_owned());
        }
        let count = |kind| config.resources.iter().filter(|resource| resource.kind() == kind).count() as u64;
        let mut reloaded = Reloaded {
            routes: count(Kind::Route),
            adapters: count(Kind::Adapter),
            warnings: Vec::new(),
            restart_required,
        };
        let served = self.replace_local(config).await?;
        reloaded.warnings = shut_out(&served);
        Chore::new("audit the node's files").report(&self.audit_files(actor).await);
        let daemon = reloaded.restart_required.first().map(|_| "daemon".to_owned());
        self.emit(|| Happening::ConfigApplied { restart_required: Vec::from_iter(daemon) });
        tracing::info!(routes = reloaded.routes, adapters = reloaded.adapters, "reloaded the configuration");
        if let Ok(tallies) = self.measure_room().await
            && let Err(error) = self.abandon_orphans(&tallies).await
        {
            tracing::debug!(%error, "housekeeping will dead-letter what removed routes had queued");
        }
        Ok(reloaded)
    }
}

fn behind(routers: Vec<RouterRecord>, generation: u64) -> Vec<String> {
    routers.into_iter().filter(|router| router.generation < generation).map(|router| router.id).collect()
}
